//! FleetWorkload as it is stored. Its CRD is generated from these types, doc comments included.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::controllers::common::selector::{LABEL_KEY, LabelSelector};
use crate::scaling::placement::Status;

const FAILOVER: &str = r"^(never|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$";
const API_VERSION: &str = r"^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[a-z0-9]+$";
const NAME: &str = r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$";

/// One replica count for a workload that runs in many members.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "fleetmetrics.dev",
    version = "v1alpha1",
    kind = "FleetWorkload",
    namespaced,
    status = "Status"
)]
#[kube(
    shortname = "fw",
    doc = "The scale of a workload across the fleet. Its total is divided among the members that run it."
)]
#[kube(scale(
    spec_replicas_path = ".spec.replicas",
    status_replicas_path = ".status.replicas",
    label_selector_path = ".status.selector"
))]
#[kube(printcolumn = r#"{"name": "Target", "type": "string", "jsonPath": ".status.target"}"#)]
#[kube(printcolumn = r#"{"name": "Total", "type": "integer", "jsonPath": ".spec.replicas"}"#)]
#[kube(printcolumn = r#"{"name": "Ready Pods", "type": "integer", "jsonPath": ".status.readyReplicas"}"#)]
#[kube(printcolumn = r#"{"name": "Shares", "type": "string", "jsonPath": ".status.shares"}"#)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.spare) || !has(self.failoverAfter) || self.failoverAfter != 'never'",
     "message": "spare cannot go with failoverAfter: never, which is for pods that must not run twice"},
]))]
pub struct Spec {
    /// What is scaled, in this namespace of each member. By default, the Deployment of this object's name.
    pub target_ref: Option<TargetRef>,
    /// The fleet's total. Leave it out if an autoscaler sets it: it is then seeded from what the members run.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub replicas: Option<i32>,
    /// Selects members by their labels; by default, all. One that is deselected is left as it is.
    pub member_selector: Option<LabelSelector>,
    /// The first entry that selects a member applies to it. One that none selects has the defaults.
    #[schemars(length(max = 64))]
    pub placement: Option<Vec<Placement>>,
    /// Takes weights from a FleetMetric, in place of following the HPA's own metrics.
    pub weights_from: Option<WeightsFrom>,
    /// How long a member may be unreachable, or its pods unschedulable, before others get those replicas. From 1s to
    /// 24h, or never for pods that must not run twice. By default 60s.
    #[schemars(pattern(FAILOVER), length(max = 32), extend("x-kubernetes-validations" = [
        {"rule": "self == 'never' || duration(self) >= duration('1s') && duration(self) <= duration('24h')",
         "message": "failoverAfter must be from 1s to 24h, or never"},
    ]))]
    pub failover_after: Option<String>,
    /// What becomes of a member whose target has an HPA or a ScaledObject. Under Conflict, the default, it is not written.
    /// Under Floor its share is that autoscaler's minimum, so it goes on scaling up while the hub is down.
    pub member_autoscalers: Option<MemberAutoscalers>,
    /// Run replicas beyond the total, so that the loss of a member or a group starts no pod.
    pub spare: Option<Spare>,
    /// Plan and report, and write nothing to members.
    pub dry_run: Option<bool>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spare {
    /// member, the default, or the key of a member label such as region. Members with the same value are lost together.
    #[schemars(pattern(LABEL_KEY), length(max = 317))]
    pub for_loss_of: Option<String>,
    /// How much of the total is to be ready after that loss. By default 100.
    #[schemars(range(min = 1, max = 100))]
    pub percent: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum MemberAutoscalers {
    Conflict,
    Floor,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// By default apps/v1.
    #[schemars(pattern(API_VERSION), length(max = 317))]
    pub api_version: Option<String>,
    /// Any kind that has a scale subresource. By default Deployment.
    #[schemars(pattern(r"^[A-Za-z][A-Za-z0-9]*$"), length(max = 63))]
    pub kind: Option<String>,
    /// By default this object's own.
    #[schemars(pattern(NAME), length(max = 253))]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!has(self.minReplicas) || !has(self.maxReplicas) || self.minReplicas <= self.maxReplicas",
     "message": "minReplicas cannot be above maxReplicas"},
]))]
pub struct Placement {
    /// Selects members by their labels, where fleetmetrics.dev/member is the name. By default, all.
    pub members: Option<LabelSelector>,
    /// With 0, a member is drained down to minReplicas. Any other makes all shares go by weight, where they would follow
    /// the load. A member that has none then has 1.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub weight: Option<i32>,
    /// What each member gets first, as far as the total goes. By default 0.
    #[schemars(range(min = 0))]
    pub min_replicas: Option<i32>,
    /// The most that each member gets. By default there is no limit.
    #[schemars(range(min = 0))]
    pub max_replicas: Option<i32>,
    /// A higher tier gets only what the lower ones cannot take. By default 0. With any tier, shares go by weight.
    #[schemars(range(min = 0))]
    pub tier: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WeightsFrom {
    /// A FleetMetric in this namespace. Each member's part of its stable window replaces a weight that is not 0.
    #[schemars(pattern(NAME), length(max = 253))]
    pub fleet_metric: String,
}
