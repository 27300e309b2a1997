//! The routes and types of each API version.

use serde_json::{Value, json};

use crate::query::Api;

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

impl Description {
    pub fn schema_name(&self, kind: &str) -> String {
        format!("{}.{}.{kind}", self.package, self.version)
    }
}

pub(super) fn all(apis: &[Api]) -> Vec<Description> {
    let versions = apis.iter().flat_map(|api| api.versions().iter().map(move |version| (api, *version)));
    let described = versions.map(|(api, version)| match api {
        Api::Custom => custom(version),
    });
    described.collect()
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
        operations: routes
            .map(|(path, id)| Operation { path, id, action: "get", kind, returns: kind, selectors })
            .into(),
    }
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

fn list(item: &Value) -> Value {
    object([
        ("kind", text()),
        ("apiVersion", text()),
        ("metadata", json!({"type": "object"})),
        ("items", array(item)),
    ])
}
