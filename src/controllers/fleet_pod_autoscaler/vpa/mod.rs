//! Keeping a VerticalPodAutoscaler in one member: `observe` decides and does no I/O, `apply` acts, and a `Keeper`
//! repeats the two.

mod apply;
mod keeper;
mod observe;
mod overlay;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

pub use apply::Site;
pub use keeper::Keeper;
pub use observe::{Action, Live, Reason, observe};

pub use crate::base::label::INSTALLATION_LABEL;
use crate::cluster::objects::{Collection, Object, tree_size};

/// The annotation with the spec that we last wrote, which tells our fields from those of others.
const APPLIED_ANNOTATION: &str = "fleetmetrics.dev/applied";
/// The annotation with the member that it was made for. Two entries can reach one cluster without our knowing.
const MEMBER_ANNOTATION: &str = "fleetmetrics.dev/member";
const API_VERSION: &str = "autoscaling.k8s.io/v1";

pub fn collection(namespace: Option<&str>) -> Collection {
    Collection::new(API_VERSION, namespace, "verticalpodautoscalers")
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Vpa {
    metadata: Metadata,
    spec: Value,
    status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<String>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
struct Status {
    recommendation: Option<Recommendation>,
}

/// As in the member's VPA.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Recommendation {
    #[serde(default)]
    container_recommendations: Vec<ContainerRecommendation>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ContainerRecommendation {
    #[serde(skip_serializing_if = "Option::is_none")]
    container_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<Resources>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lower_bound: Option<Resources>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upper_bound: Option<Resources>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uncapped_target: Option<Resources>,
}

type Resources = BTreeMap<String, Amount>;

/// A quantity, which may have been a bare integer.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
struct Amount(String);

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer)
            .map(|value| Self(value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
    }
}

impl Object for Vpa {
    const IS_TENANTS: bool = true;

    fn weight(&self) -> usize {
        tree_size(&serde_json::to_string(self).unwrap_or_default())
    }
}

impl Vpa {
    pub fn made_for(&self) -> Option<&str> {
        self.metadata.annotations.get(MEMBER_ANNOTATION).map(String::as_str)
    }

    fn applied(&self) -> Value {
        let text = self.metadata.annotations.get(APPLIED_ANNOTATION);
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Its spec once `wanted` is applied.
    fn updated_spec(&self, wanted: &Value) -> Value {
        overlay::overlay(&self.spec, &self.applied(), wanted)
    }
}

/// How a member's VPA stands.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Report {
    /// What is being done about it: Create, Update, Delete, Wait or NoAction.
    pub action: Action,
    /// InSync, or why it is not.
    pub reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recommendation: Option<Recommendation>,
}

impl Report {
    pub fn new(action: Action, reason: Reason) -> Self {
        Self { action, reason, message: None, recommendation: None }
    }

    pub fn saying(self, message: impl std::fmt::Display) -> Self {
        Self { message: Some(message.to_string()), ..self }
    }
}
