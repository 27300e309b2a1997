//! How an autoscaler names an object.

use k8s_openapi::api::autoscaling::v2::CrossVersionObjectReference;
use serde::{Deserialize, Serialize};

use crate::model::query::GroupKind;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

impl From<&CrossVersionObjectReference> for Target {
    fn from(CrossVersionObjectReference { api_version, kind, name }: &CrossVersionObjectReference) -> Self {
        Self { api_version: api_version.clone().unwrap_or_default(), kind: kind.clone(), name: name.clone() }
    }
}

impl Target {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn group_kind(&self) -> GroupKind {
        GroupKind::new(Some(&self.api_version), &self.kind)
    }

    pub fn is_of_kind(&self, kind: &str) -> bool {
        self.kind.eq_ignore_ascii_case(kind)
    }

    /// In whichever version. An HPA may leave the group out, and have the kind in lower case.
    pub fn is_same(&self, other: &Self) -> bool {
        self.is_of_kind(&other.kind)
            && self.name == other.name
            && (self.group() == other.group() || self.api_version.is_empty() || other.api_version.is_empty())
    }
}
