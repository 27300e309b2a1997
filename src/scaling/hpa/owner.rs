//! The controller that owns an object.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// From `ownerReferences`. An object that has no controller has the default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(from = "Option<Vec<Reference>>")]
pub struct Owner {
    pub kind: OwnerKind,
    pub name: Arc<str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum OwnerKind {
    Deployment,
    ReplicaSet,
    StatefulSet,
    /// A Job or a DaemonSet, whose pods are nobody's replicas.
    Unscaled,
    #[default]
    Other,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    api_version: String,
    kind: String,
    name: String,
    controller: bool,
}

impl OwnerKind {
    pub fn of(api_version: &str, kind: &str) -> Self {
        match (api_version.split('/').next(), kind) {
            (Some("apps"), "Deployment") => Self::Deployment,
            (Some("apps"), "ReplicaSet") => Self::ReplicaSet,
            (Some("apps"), "StatefulSet") => Self::StatefulSet,
            (_, "Job" | "DaemonSet") => Self::Unscaled,
            _ => Self::Other,
        }
    }
}

impl From<Option<Vec<Reference>>> for Owner {
    fn from(references: Option<Vec<Reference>>) -> Self {
        let controller = references.into_iter().flatten().find(|one| one.controller).unwrap_or_default();
        Self { kind: OwnerKind::of(&controller.api_version, &controller.kind), name: controller.name.into() }
    }
}
