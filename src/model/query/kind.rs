//! Matching the kind that an HPA names to the resource that it then asks for, without the hub's discovery.

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GroupKind {
    group: String,
    /// In lower case.
    kind: String,
}

impl GroupKind {
    pub fn new(api_version: Option<&str>, kind: &str) -> Self {
        let (group, _) = api_version.and_then(|version| version.split_once('/')).unwrap_or_default();
        Self { group: group.into(), kind: kind.to_lowercase() }
    }

    /// `resource` is `plural` or `plural.group`. A plural begins as its kind does, whatever becomes of the ending:
    /// `policies`, `indices`, `ingresses`.
    pub fn is_served_as(&self, resource: &str) -> bool {
        let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
        let stem = self.kind.get(..self.kind.len().saturating_sub(2)).unwrap_or(&self.kind);
        group == self.group && plural.starts_with(stem) && plural.len() <= self.kind.len() + 2
    }
}
