//! Whether a tool that applies manifests claims an object's count, and so would set it on its next run.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::base::text::escape;

/// The name that our own writes go by.
pub const FIELD_MANAGER: &str = "fleet-metrics";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_NAME_LENGTH: usize = 64;

/// An entry of `managedFields`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Manager {
    manager: String,
    operation: String,
    subresource: String,
    fields_v1: Manifest,
}

/// Or the set of its fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    #[serde(alias = "f:spec")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(alias = "f:replicas")]
    replicas: Option<IgnoredAny>,
}

/// Whoever creates an object owns its defaults too, so only an apply shows that a manifest has the count.
pub fn claimant(managers: &[Manager], annotations: &BTreeMap<String, String>) -> Option<Arc<str>> {
    let claims = |one: &&Manager| {
        one.operation == "Apply"
            && one.subresource.is_empty()
            && one.manager != FIELD_MANAGER
            && one.fields_v1.spec.replicas.is_some()
    };
    managers.iter().find(claims).map(|one| escape(&one.manager, MAX_NAME_LENGTH).into()).or_else(|| {
        let applied: Manifest = serde_json::from_str(annotations.get(LAST_APPLIED)?).ok()?;
        applied.spec.replicas.map(|_| "a client-side apply".into())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_manifest_with_the_count_in_it_is_a_claim() {
        let of = |manager, operation, field: &str, applied: &str| {
            let entry =
                json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": {field: {}}}});
            claimant(&[Manager::deserialize(entry).unwrap()], &[(LAST_APPLIED.into(), applied.into())].into())
        };
        assert_eq!(of("helm", "Apply", "f:replicas", "").as_deref(), Some("helm"));
        assert_eq!(of("helm", "Apply", "f:template", r#"{"spec": {}}"#), None);
        assert_eq!(of("kubectl-create", "Update", "f:replicas", ""), None);
        assert_eq!(of(FIELD_MANAGER, "Apply", "f:replicas", ""), None);
        assert!(of("argocd-controller", "Update", "f:template", r#"{"spec": {"replicas": 1}}"#).is_some());
    }
}
