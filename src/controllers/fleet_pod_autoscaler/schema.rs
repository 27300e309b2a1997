//! FleetPodAutoscaler as it is stored. Its CRD is generated from these types, doc comments included.

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::controllers::common::selector::LabelSelector;
use crate::controllers::fleet_pod_autoscaler::vpa;
use crate::fleet::watches::replicas::AutoscalerKind;
use crate::model::condition::Condition;

const QUANTITY: &str = r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";

/// The autoscaler of this name and namespace in each member, added up; and optionally a VPA in each.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "fleetmetrics.dev",
    version = "v1alpha1",
    kind = "FleetPodAutoscaler",
    namespaced,
    status = "Status"
)]
#[kube(shortname = "fpa", doc = "The fleet-wide view of the same-named autoscaler in each member.")]
#[kube(printcolumn = r#"{"name": "Desired", "type": "integer", "jsonPath": ".status.desiredScale"}"#)]
#[kube(printcolumn = r#"{"name": "Actual", "type": "integer", "jsonPath": ".status.actualScale"}"#)]
#[kube(
    printcolumn = r#"{"name": "Terminating", "type": "integer", "jsonPath": ".status.replicasTerminating"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(
    printcolumn = r#"{"name": "VPA", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"VPAReady\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    #[serde(default)]
    pub source: AutoscalerKind,
    /// Selects members by their labels; by default, all.
    pub member_selector: Option<LabelSelector>,
    /// A VerticalPodAutoscaler to keep in each selected member. The server needs --allow-vpa.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "vpa_schema")]
    pub vpa: Option<Value>,
}

/// The policies may hold fields that are newer than we are. They are passed on as they stand.
fn vpa_schema(_: &mut SchemaGenerator) -> Schema {
    let open = |properties: Value| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
    let one_of = |names: &[&str]| json!({"type": "string", "enum": names});
    let name = json!({"type": "string", "minLength": 1, "maxLength": 253});
    let amounts = json!({"type": "object", "additionalProperties": {"x-kubernetes-int-or-string": true, "pattern": QUANTITY}});
    let mut mode = one_of(&["Off", "Initial", "Recreate", "InPlaceOrRecreate", "InPlace", "Auto"]);
    mode["description"] =
        "By default Off, which only recommends. Recreate, InPlaceOrRecreate and Auto evict pods.".into();
    let mut container = open(json!({
        "containerName": name,
        "mode": one_of(&["Auto", "Off"]),
        "minAllowed": amounts,
        "maxAllowed": amounts,
        "controlledResources": {"type": "array", "items": name},
        "controlledValues": one_of(&["RequestsAndLimits", "RequestsOnly"]),
    }));
    container["required"] = json!(["containerName"]);
    let containers = json!({"type": "array", "maxItems": 128, "items": container,
                            "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["containerName"]});
    json_schema!({"type": "object", "required": ["targetRef"], "properties": {
        "targetRef": {"type": "object", "required": ["kind", "name"],
                      "properties": {"apiVersion": name, "kind": name, "name": name}},
        "updatePolicy": open(json!({"updateMode": mode, "minReplicas": {"type": "integer", "format": "int32", "minimum": 1}})),
        "resourcePolicy": open(json!({"containerPolicies": containers})),
    }})
}

/// Totals leave out what is not known, and are unset if nothing is. They are whole only while Ready is True.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub observed_generation: Option<i64>,
    /// The kind that the numbers were read from.
    #[schemars(with = "Option<String>")]
    pub source: Option<AutoscalerKind>,
    pub desired_scale: Option<i64>,
    pub actual_scale: Option<i64>,
    /// Pods that are running and being deleted.
    pub replicas_terminating: Option<i64>,
    /// Each selected member, by name.
    #[serde(default)]
    pub members: Vec<MemberStatus>,
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_scale: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual_scale: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas_terminating: Option<i32>,
    /// It has no such autoscaler, which is no error.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub absent: bool,
    /// It cannot be read. Any numbers are the last that were.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
    /// Why it is stale, or why a number is missing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vpa: Option<vpa::Report>,
}
