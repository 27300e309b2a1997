//! What a sound member answers. It is written apart from the server's own parsing and encoding, which it checks.

use std::collections::BTreeMap;

use http::request::Parts;
use http::{StatusCode, header};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::server::ApiError;
use crate::syntax::timestamp::Timestamp;

const CUSTOM: &str = "custom.metrics.k8s.io";

#[derive(Clone, Debug)]
pub struct Adapter {
    /// By `RESOURCE/METRIC`, then by object.
    pub custom: BTreeMap<String, BTreeMap<String, String>>,
    pub custom_versions: Vec<&'static str>,
    /// That of `kube-system`. Without one, the member has no such namespace.
    pub uid: Option<String>,
    /// The present, if not set.
    pub timestamp: Option<Timestamp>,
    /// If set, any other bearer token gets a 401.
    pub token: Option<String>,
    /// The path that all of its URLs begin with.
    pub prefix: String,
}

impl Default for Adapter {
    fn default() -> Self {
        Self {
            custom: BTreeMap::new(),
            custom_versions: vec!["v1beta1", "v1beta2"],
            uid: Some(format!("uid-{:x}", fastrand::u64(..))),
            timestamp: None,
            token: None,
            prefix: String::new(),
        }
    }
}

impl Adapter {
    /// With one more value of the custom metric `RESOURCE/METRIC`.
    #[must_use]
    pub fn with(mut self, metric: &str, object: &str, value: &str) -> Self {
        self.set(metric, object, value);
        self
    }

    pub fn set(&mut self, metric: &str, object: &str, value: &str) {
        self.custom.entry(metric.into()).or_default().insert(object.into(), value.into());
    }

    /// The APIs that it serves.
    pub fn group_versions(&self) -> Vec<(&'static str, &'static str)> {
        self.custom_versions.iter().map(|version| (CUSTOM, *version)).collect()
    }

    pub(super) fn answer(&self, request: &Parts) -> Result<Value, ApiError> {
        let sent = request.headers.get(header::AUTHORIZATION);
        if self.token.as_ref().is_some_and(|token| sent.is_none_or(|sent| *sent != format!("Bearer {token}")))
        {
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, "Unauthorized"));
        }
        let path = request.uri.path().strip_prefix(&self.prefix).ok_or_else(ApiError::no_such_route)?;
        let path = percent_decode_str(path).decode_utf8_lossy();
        match path.split('/').skip(1).collect::<Vec<_>>().as_slice() {
            ["api", "v1", "namespaces", "kube-system"] if self.uid.is_some() => Ok(
                json!({"kind": "Namespace", "apiVersion": "v1", "metadata": {"name": "kube-system", "uid": self.uid}}),
            ),
            ["apis", CUSTOM, version, route @ ..] if self.custom_versions.contains(version) => {
                self.custom(version, route)
            }
            _ => Err(ApiError::no_such_route()),
        }
    }

    fn custom(&self, version: &str, route: &[&str]) -> Result<Value, ApiError> {
        let (namespace, resource, name, metric) = match *route {
            [] => {
                let is_namespaced =
                    |name: &str| !name.starts_with("nodes/") && !name.starts_with("namespaces/");
                let entries =
                    self.custom.keys().map(|name| (name.as_str(), is_namespaced(name), "MetricValueList"));
                return Ok(resource_list(CUSTOM, version, entries));
            }
            ["namespaces", name, "metrics", metric] => (None, "namespaces", name, metric),
            ["namespaces", namespace, resource, name, metric] => (Some(namespace), resource, name, metric),
            [resource, name, metric] => (None, resource, name, metric),
            _ => return Err(ApiError::no_such_route()),
        };
        let values = self.custom.get(&format!("{resource}/{metric}")).into_iter().flatten();
        let items = values.filter(|(object, _)| name == "*" || name == *object).map(|(object, value)| {
            let object = json!({"kind": kind_of(resource), "namespace": namespace, "name": object, "apiVersion": "/v1"});
            let mut item = json!({"describedObject": object, "timestamp": self.now(), "value": value});
            match version {
                "v1beta1" => (item["metricName"], item["selector"]) = (metric.into(), Value::Null),
                _ => item["metric"] = json!({"name": metric, "selector": null}),
            }
            item
        });
        let items: Vec<_> = items.collect();
        if items.is_empty() {
            return Err(ApiError::new(StatusCode::NOT_FOUND, format!("no metric {metric} for {resource}")));
        }
        Ok(list("MetricValueList", CUSTOM, version, &items))
    }

    fn now(&self) -> Timestamp {
        self.timestamp.unwrap_or_else(Timestamp::now)
    }
}

fn kind_of(resource: &str) -> &str {
    match resource {
        "pods" => "Pod",
        "services" => "Service",
        "nodes" => "Node",
        "namespaces" => "Namespace",
        other => other,
    }
}

fn list(kind: &str, group: &str, version: &str, items: &[Value]) -> Value {
    json!({"kind": kind, "apiVersion": format!("{group}/{version}"), "metadata": {}, "items": items})
}

fn resource_list<'a>(
    group: &str,
    version: &str,
    entries: impl Iterator<Item = (&'a str, bool, &'a str)>,
) -> Value {
    let entries = entries.map(|(name, namespaced, kind)| {
        json!({"name": name, "singularName": "", "namespaced": namespaced, "kind": kind, "verbs": ["get"]})
    });
    let (group_version, resources) = (format!("{group}/{version}"), entries.collect::<Value>());
    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": group_version, "resources": resources})
}
