//! The routes and types of each API version.

use serde_json::{Value, json};

use crate::model::query::{Api, Measured};
use crate::server::members;

pub(super) struct Description {
    pub group: &'static str,
    pub version: &'static str,
    /// What its schemas' names begin with: the Go package, as for any other server of this API.
    package: &'static str,
    pub kinds: Vec<(&'static str, Value)>,
    pub operations: Vec<Operation>,
}

pub(super) struct Operation {
    pub path: &'static str,
    pub id: &'static str,
    pub action: &'static str,
    pub kind: &'static str,
    pub returns: &'static str,
    pub selectors: &'static [&'static str],
}

impl Operation {
    fn get(path: &'static str, id: &'static str, kind: &'static str) -> Self {
        Self { path, id, action: "get", kind, returns: kind, selectors: &[] }
    }

    fn list(path: &'static str, id: &'static str, kind: &'static str, returns: &'static str) -> Self {
        Self { path, id, action: "list", kind, returns, selectors: &["labelSelector", "fieldSelector"] }
    }
}

impl Description {
    pub fn schema_name(&self, kind: &str) -> String {
        format!("{}.{}.{kind}", self.package, self.version)
    }
}

pub(super) fn all(apis: &[Api]) -> Vec<Description> {
    let versions = apis.iter().flat_map(|api| api.versions().iter().map(move |version| (api, *version)));
    let described = versions.map(|(api, version)| match api {
        Api::Custom => custom(version),
        Api::External => external(version),
        Api::Resource => resource(version),
    });
    described.chain([fleet_members()]).collect()
}

fn custom(version: &'static str) -> Description {
    let reference = ["kind", "namespace", "name", "uid", "apiVersion", "resourceVersion", "fieldPath"];
    let expression = object([("key", text()), ("operator", text()), ("values", array(&text()))]);
    let selector = object([("matchLabels", map(&text())), ("matchExpressions", array(&expression))]);
    let mut fields = vec![
        ("describedObject", object(reference.map(|field| (field, text())))),
        ("timestamp", timestamp()),
        ("value", quantity()),
    ];
    if version == "v1beta1" {
        fields.extend([("metricName", text()), ("selector", selector), ("window", seconds())]);
    } else {
        fields.extend([
            ("metric", object([("name", text()), ("selector", selector)])),
            ("windowSeconds", seconds()),
        ]);
    }
    let (kind, selectors) = ("MetricValueList", &["labelSelector", "metricLabelSelector"]);
    let routes = [
        ("namespaces/{namespace}/{resource}/{name}/{metric}", "readNamespacedCustomMetric"),
        ("namespaces/{namespace}/metrics/{metric}", "readCustomMetricOfNamespace"),
        ("{resource}/{name}/{metric}", "readCustomMetric"),
    ];
    Description {
        group: Api::Custom.group(),
        version,
        package: "io.k8s.metrics.pkg.apis.custom_metrics",
        kinds: vec![(kind, list(&object(fields)))],
        operations: routes.map(|(path, id)| Operation { selectors, ..Operation::get(path, id, kind) }).into(),
    }
}

fn external(version: &'static str) -> Description {
    let item = object([
        ("metricName", text()),
        ("metricLabels", map(&text())),
        ("timestamp", timestamp()),
        ("window", seconds()),
        ("value", quantity()),
    ]);
    let (kind, path) = ("ExternalMetricValueList", "namespaces/{namespace}/{metric}");
    Description {
        group: Api::External.group(),
        version,
        package: "io.k8s.metrics.pkg.apis.external_metrics",
        kinds: vec![(kind, list(&item))],
        operations: vec![Operation::list(path, "listNamespacedExternalMetric", kind, kind)],
    }
}

fn resource(version: &'static str) -> Description {
    let usage = ("usage", map(&quantity()));
    let containers = ("containers", array(&object([("name", text()), usage.clone()])));
    let [node, pod] =
        [usage, containers].map(|field| kind([("timestamp", text()), ("window", text()), field]));
    let (nodes, pods) = (Measured::Nodes, Measured::Pods);
    Description {
        group: Api::Resource.group(),
        version,
        package: "io.k8s.metrics.pkg.apis.metrics",
        kinds: vec![
            (nodes.list_kind(), list(&node)),
            (nodes.kind(), node),
            (pods.list_kind(), list(&pod)),
            (pods.kind(), pod),
        ],
        operations: vec![
            Operation::list("nodes", "listNodeMetrics", nodes.kind(), nodes.list_kind()),
            Operation::get("nodes/{name}", "readNodeMetrics", nodes.kind()),
            Operation::list("pods", "listPodMetricsForAllNamespaces", pods.kind(), pods.list_kind()),
            Operation::list(
                "namespaces/{namespace}/pods",
                "listNamespacedPodMetrics",
                pods.kind(),
                pods.list_kind(),
            ),
            Operation::get("namespaces/{namespace}/pods/{name}", "readNamespacedPodMetrics", pods.kind()),
        ],
    }
}

fn fleet_members() -> Description {
    let about = |description: &str| described(description, text());
    let api = object([
        ("name", about("Its short name, as the APIS column shows it.")),
        ("version", about("The version in which the member is asked.")),
        ("hub", described("Whether the member is itself a hub.", json!({"type": "boolean"}))),
    ]);
    let error = object([
        ("time", about("When it happened.")),
        ("cause", about("Its kind in one word, such as timeout or credentials.")),
        ("message", about("What went wrong.")),
    ]);
    let absent_values = "The number of queries to which it lacks an expected value.";
    let status = object([
        ("source", about("The kind of source that lists it.")),
        ("origin", about("Where in that source.")),
        ("server", about("The URL of its API server.")),
        ("clusterUID", about("The UID of its kube-system namespace, by which duplicates are found.")),
        ("drained", json!({"type": "boolean", "description": "It is to run no share of any FleetWorkload."})),
        ("state", about("Ready, Degraded, Failed, Pending, Duplicate, Excluded or Refused.")),
        ("reason", about("Why it is not Ready.")),
        ("heldSince", about("The time of the oldest answer that is standing in for it.")),
        ("duplicateOf", about("The name under which its cluster counts.")),
        ("apis", described("The metrics APIs that it serves.", array(&api))),
        ("absentValues", described(absent_values, json!({"type": "integer"}))),
        (
            "sharing",
            about("Whether this replica shares held answers with the others: working, failing or off."),
        ),
        ("latency", about("How long the last call that succeeded took.")),
        ("lastSuccessTime", about("When a call to it last succeeded.")),
        ("lastError", described("The last call that failed.", error)),
    ]);
    let member = described(
        "A member cluster, as the replica of fleet-metrics that answers sees it. It is read-only, and cannot be watched.",
        kind([("status", described("How the member is doing.", status))]),
    );
    Description {
        group: members::GROUP,
        version: members::VERSION,
        package: "dev.fleetmetrics.status",
        kinds: vec![(members::LIST_KIND, list(&member)), (members::KIND, member)],
        operations: vec![
            Operation::list("fleetmembers", "listFleetMember", members::KIND, members::LIST_KIND),
            Operation::get("fleetmembers/{name}", "readFleetMember", members::KIND),
        ],
    }
}

fn described(description: &str, mut schema: Value) -> Value {
    schema["description"] = description.into();
    schema
}

fn text() -> Value {
    json!({"type": "string"})
}

fn seconds() -> Value {
    json!({"type": "integer", "format": "int64", "description": "The longest window of any contributor, in seconds."})
}

fn timestamp() -> Value {
    json!({"type": "string", "format": "date-time", "description": "The oldest contributor's."})
}

fn quantity() -> Value {
    json!({"type": "string", "description": "A Kubernetes quantity."})
}

fn array(items: &Value) -> Value {
    json!({"type": "array", "items": items})
}

fn map(values: &Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

fn object(fields: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    json!({"type": "object", "properties": fields.into_iter().collect::<Value>()})
}

/// An object with the fields that every Kubernetes kind has, and these.
fn kind(fields: impl IntoIterator<Item = (&'static str, Value)>) -> Value {
    let common = [
        ("kind", described("The object's kind.", text())),
        ("apiVersion", described("The group and version of its API.", text())),
        ("metadata", described("Standard metadata, such as its name and labels.", json!({"type": "object"}))),
    ];
    object(common.into_iter().chain(fields))
}

fn list(item: &Value) -> Value {
    kind([("items", array(item))])
}
