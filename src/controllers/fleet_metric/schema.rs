//! FleetMetric as it is stored. Its CRD is generated from these types, doc comments included.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::controllers::common::selector::{LabelSelector, no_reserved_keys};
use crate::model::condition::Condition;
use crate::model::promql;

const DURATION: &str = r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$";
/// One segment of a path: no slash, percent sign or control character, and not only dots.
const SEGMENT: &str = r"^\.*[^./%\x00-\x1f\x7f][^/%\x00-\x1f\x7f]*$";
const PATH: &str = r"^(/\.*[A-Za-z0-9_~:@-][A-Za-z0-9._~:@-]*)*/?(\?[^\x00-\x1f\x7f]*)?$";
/// A metric's name, which in Prometheus 3 may hold dots and more.
const METRIC: &str = r#"^[^\x00-\x20\x7f{}"\\]+$"#;

/// Samples one number across the fleet, and keeps a stable and a panic window of it.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "fleetmetrics.dev",
    version = "v1alpha1",
    kind = "FleetMetric",
    namespaced,
    status = "FleetMetricStatus"
)]
#[kube(
    doc = "One number, sampled across the fleet and served as the custom metrics stable, panic and forecast."
)]
#[kube(printcolumn = r#"{"name": "Stable", "type": "string", "jsonPath": ".status.stable"}"#)]
#[kube(printcolumn = r#"{"name": "Panic", "type": "string", "jsonPath": ".status.panic"}"#)]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "[has(self.object), has(self.pods), has(self.external), has(self.scrape), has(self.prometheus)].exists_one(given, given)",
     "message": "give exactly one of object, pods, external, scrape and prometheus"},
    {"rule": "duration(self.stableWindow) >= duration('6s') && duration(self.stableWindow) <= duration('1h')",
     "message": "stableWindow must be from 6s to 1h"},
    {"rule": "!has(self.panicWindow) || duration(self.panicWindow) >= duration('1s') \
              && duration(self.panicWindow) <= duration(self.stableWindow)",
     "message": "panicWindow must be from 1s to stableWindow"},
    {"rule": "!has(self.interval) || duration(self.interval) >= duration('1s') && (has(self.panicWindow) \
              ? duration(self.interval) <= duration(self.panicWindow) \
              : duration(self.interval) + duration(self.interval) + duration(self.interval) + duration(self.interval) \
              <= duration(self.stableWindow))",
     "message": "interval must be from 1s to panicWindow, which by default is a quarter of stableWindow"},
    {"rule": "!has(self.forecast) || has(self.prometheus)",
     "message": "forecast needs the source prometheus, which has the history"},
]))]
pub struct FleetMetricSpec {
    /// From 6s to 1h.
    #[serde(default = "default_stable_window")]
    #[schemars(pattern(DURATION), length(max = 32))]
    pub stable_window: String,
    /// From 1s to stableWindow; by default a quarter of it.
    #[schemars(pattern(DURATION), length(max = 32))]
    pub panic_window: Option<String>,
    /// The time between samples, from 1s to panicWindow; by default a third of it.
    #[schemars(pattern(DURATION), length(max = 32))]
    pub interval: Option<String>,
    /// How members' means are merged.
    #[serde(default = "default_merge")]
    #[schemars(extend("enum" = ["sum", "avg", "max", "min"]))]
    pub merge: String,
    /// What becomes of a member whose latest sample failed.
    #[serde(default = "default_on_failure")]
    #[schemars(extend("enum" = ["hold", "skip", "fail"]))]
    pub on_failure: String,
    /// Which members have failed if they have no value: those that had one lately, all, or none. By default the
    /// server's --expect chooses.
    #[schemars(extend("enum" = ["recent", "all", "none"]))]
    pub expect: Option<String>,
    /// Selects members by their labels; by default, all.
    pub member_selector: Option<LabelSelector>,
    /// A custom metric of one object in this namespace.
    pub object: Option<ObjectSource>,
    /// The total of a custom metric over a member's pods.
    pub pods: Option<PodsSource>,
    /// The total of an external metric's series.
    pub external: Option<ExternalSource>,
    /// Prometheus text from a sample of a Service's ready pods. The server needs --allow-scrape.
    pub scrape: Option<ScrapeSource>,
    /// PromQL, put to each member's Prometheus. The server needs --prometheus-service, unless members name their own.
    pub prometheus: Option<PrometheusSource>,
    /// Raises the metric forecast above stable before a rise that each member's past foretells.
    pub forecast: Option<Forecast>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Forecast {
    /// How long a pod takes to start, from 1m to 1h.
    #[schemars(pattern(DURATION), length(max = 32), extend("x-kubernetes-validations" = [
        {"rule": "duration(self) >= duration('1m') && duration(self) <= duration('1h')",
         "message": "ahead must be from 1m to 1h"},
    ]))]
    pub ahead: String,
}

fn default_stable_window() -> String {
    "60s".into()
}

fn default_merge() -> String {
    "sum".into()
}

fn default_on_failure() -> String {
    "hold".into()
}

fn default_path() -> String {
    "/metrics".into()
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(self.resource in ['namespaces', 'nodes', 'persistentvolumes'])", "message": "resource must be namespaced"},
    {"rule": "self.name != '*'", "message": "name must be one object's"},
]))]
pub struct ObjectSource {
    /// A plural, with its group if it has one: services, ingresses.networking.k8s.io.
    #[schemars(pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"), length(max = 320))]
    pub resource: String,
    #[schemars(pattern(SEGMENT), length(max = 253))]
    pub name: String,
    #[schemars(pattern(SEGMENT), length(max = 512))]
    pub metric: String,
    #[schemars(extend("x-kubernetes-validations" = no_reserved_keys()))]
    pub metric_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodsSource {
    /// By default, every pod in this namespace.
    pub selector: Option<LabelSelector>,
    #[schemars(pattern(SEGMENT), length(max = 512))]
    pub metric: String,
    #[schemars(extend("x-kubernetes-validations" = no_reserved_keys()))]
    pub metric_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExternalSource {
    #[schemars(pattern(SEGMENT), length(max = 512))]
    pub metric: String,
    #[schemars(extend("x-kubernetes-validations" = no_reserved_keys()))]
    pub metric_selector: Option<LabelSelector>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct ScrapeSource {
    /// The Service in this namespace whose selector finds the pods.
    #[schemars(pattern(r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"), length(max = 63))]
    pub service: String,
    /// By default, http. The member's API server does not check a pod's certificate.
    #[schemars(extend("enum" = ["http", "https"]))]
    pub scheme: Option<String>,
    /// The port on the pods.
    #[schemars(range(min = 1, max = 65535))]
    pub port: i32,
    /// It may have a query string.
    #[serde(default = "default_path")]
    #[schemars(pattern(PATH), length(min = 1, max = 512))]
    pub path: String,
    /// Its series are added up.
    #[schemars(pattern(METRIC), length(max = 512))]
    pub metric: String,
    /// For a counter: take its increase per second.
    #[serde(default)]
    pub rate: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct PrometheusSource {
    /// An instant query, whose series are added up. Every selector in it is confined to this namespace.
    #[schemars(length(min = 1, max = promql::MAX_LENGTH))]
    pub query: String,
}

/// Knative's Metric has the same status, without the values.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "Written by the leader. Autoscalers read live values from the metrics API instead.")]
pub struct FleetMetricStatus {
    pub observed_generation: Option<i64>,
    /// The stable window's value, as of at most 30 s ago.
    pub stable: Option<String>,
    /// The panic window's, likewise.
    pub panic: Option<String>,
    /// With a forecast: the load to be ready for, likewise.
    pub forecast: Option<String>,
    /// How the forecasts of the first 100 members stand.
    pub forecasts: Option<Vec<MemberForecast>>,
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberForecast {
    pub member: String,
    /// How many hours of its history have values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_hours: Option<i64>,
    /// The one in use: hourly, daily or weekly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// How well it has done in its own trial, or why it adds nothing.
    pub message: String,
}
