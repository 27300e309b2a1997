//! What a sound member answers. It is written apart from the server's own parsing and encoding, which it checks.

use std::collections::BTreeMap;

use http::header;
use http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::Refusal;
use crate::base::timestamp::Timestamp;

const CUSTOM: &str = "custom.metrics.k8s.io";
const EXTERNAL: &str = "external.metrics.k8s.io";
const RESOURCE: &str = "metrics.k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExternalProvider {
    PrometheusAdapter,
    /// With one ScaledObject of this name. It lists only a placeholder, and leaves out `metricName`.
    Keda(&'static str),
    Datadog,
}

#[derive(Clone, Debug)]
pub struct Adapter {
    /// By `RESOURCE/METRIC`, then by object.
    pub custom: BTreeMap<String, BTreeMap<String, String>>,
    pub custom_versions: Vec<&'static str>,
    /// By metric: each series' labels and value. With none, the API is not served.
    pub external: BTreeMap<String, Vec<(Value, String)>>,
    pub external_provider: ExternalProvider,
    /// CPU by `pods/NAME` or `nodes/NAME`. Pods are in whichever namespace is asked for, else `default`.
    pub cpu: BTreeMap<String, String>,
    /// Lists of pods then keep to the selector `app=APP`, which those named `APP-…` match.
    pub selects_pods: bool,
    pub resource_versions: Vec<&'static str>,
    /// That of `kube-system`. Without one, the member has no such namespace.
    pub uid: Option<String>,
    /// The modulus of the key that signs its tokens. Without one, it serves no keys.
    pub signing_key: Option<String>,
    /// The present, if not set.
    pub timestamp: Option<Timestamp>,
    /// If set, any other bearer token gets a 401.
    pub token: Option<String>,
    /// The path that all of its URLs begin with.
    pub prefix: String,
    /// Gives each custom metric's object a UID.
    pub has_object_uids: bool,
}

impl Default for Adapter {
    fn default() -> Self {
        Self {
            custom: BTreeMap::new(),
            custom_versions: vec!["v1beta1", "v1beta2"],
            external: BTreeMap::new(),
            external_provider: ExternalProvider::PrometheusAdapter,
            cpu: BTreeMap::new(),
            selects_pods: false,
            resource_versions: Vec::new(),
            uid: Some(format!("uid-{:x}", fastrand::u64(..))),
            signing_key: None,
            timestamp: None,
            token: None,
            prefix: String::new(),
            has_object_uids: false,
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

    #[must_use]
    pub fn with_external(mut self, metric: &str, labels: Value, value: &str) -> Self {
        self.external.entry(metric.into()).or_default().push((labels, value.into()));
        self
    }

    #[must_use]
    pub fn with_cpu(mut self, object: &str, cpu: &str) -> Self {
        self.resource_versions = vec!["v1beta1"];
        self.cpu.insert(object.into(), cpu.into());
        self
    }

    pub fn set(&mut self, metric: &str, object: &str, value: &str) {
        self.custom.entry(metric.into()).or_default().insert(object.into(), value.into());
    }

    /// The APIs that it serves.
    pub fn group_versions(&self) -> Vec<(&'static str, &'static str)> {
        let custom = self.custom_versions.iter().map(|version| (CUSTOM, *version));
        let resource = self.resource_versions.iter().map(|version| (RESOURCE, *version));
        custom.chain(resource).chain((!self.external.is_empty()).then_some((EXTERNAL, "v1beta1"))).collect()
    }

    pub(super) fn answer(&self, request: &Parts) -> Result<Value, Refusal> {
        let sent = request.headers.get(header::AUTHORIZATION);
        if self.token.as_ref().is_some_and(|token| sent.is_none_or(|sent| *sent != format!("Bearer {token}")))
        {
            return Err(Refusal::Unauthorized);
        }
        let path = request.uri.path().strip_prefix(&self.prefix).ok_or(Refusal::NoApi)?;
        let path = percent_decode_str(path).decode_utf8_lossy();
        match path.split('/').skip(1).collect::<Vec<_>>().as_slice() {
            ["api", "v1", "namespaces", "kube-system"] if self.uid.is_some() => Ok(
                json!({"kind": "Namespace", "apiVersion": "v1", "metadata": {"name": "kube-system", "uid": self.uid}}),
            ),
            ["openid", "v1", "jwks"] if self.signing_key.is_some() => {
                let kid = self.signing_key.as_ref().map(|key| format!("id-{key}"));
                Ok(
                    json!({"keys": [{"use": "sig", "kty": "RSA", "kid": kid, "alg": "RS256", "n": self.signing_key, "e": "AQAB"}]}),
                )
            }
            ["apis"] => {
                let group = |(group, version)| {
                    let version = json!({"groupVersion": format!("{group}/{version}"), "version": version});
                    json!({"name": group, "versions": [version], "preferredVersion": version})
                };
                let groups: Value = self.group_versions().into_iter().map(group).collect();
                Ok(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}))
            }
            ["apis", group, version, route @ ..] if self.group_versions().contains(&(group, version)) => {
                match *group {
                    CUSTOM => self.custom(version, route, request.uri.query().unwrap_or_default()),
                    EXTERNAL => self.external(version, route, request.uri.query().unwrap_or_default()),
                    _ => self.resource(version, route, request.uri.query().unwrap_or_default()),
                }
            }
            _ => Err(Refusal::NoApi),
        }
    }

    fn custom(&self, version: &str, route: &[&str], query: &str) -> Result<Value, Refusal> {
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
            _ => return Err(Refusal::NoApi),
        };
        let values = self.custom.get(&format!("{resource}/{metric}"));
        let values = values.ok_or_else(|| Refusal::no_metric(metric, resource))?;
        let item = |(object, value): (&String, &String)| {
            let mut described = json!({"kind": kind_of(resource), "namespace": namespace, "name": object, "apiVersion": "/v1"});
            if self.has_object_uids {
                described["uid"] = format!("uid-{object}").into();
            }
            let mut item = json!({"describedObject": described, "timestamp": self.now(), "value": value});
            match version {
                "v1beta1" => (item["metricName"], item["selector"]) = (metric.into(), Value::Null),
                _ => item["metric"] = json!({"name": metric, "selector": null}),
            }
            item
        };
        let prefix = self.pod_prefix(query);
        let is_asked = |object: &str| name == object || name == "*" && object.starts_with(&prefix);
        let items: Vec<_> = values.iter().filter(|(object, _)| is_asked(object)).map(item).collect();
        if items.is_empty() && name != "*" {
            return Err(Refusal::no_series(metric, resource, name));
        }
        Ok(list("MetricValueList", CUSTOM, version, &items))
    }

    fn external(&self, version: &str, route: &[&str], query: &str) -> Result<Value, Refusal> {
        let (kind, is_keda) =
            ("ExternalMetricValueList", matches!(self.external_provider, ExternalProvider::Keda(_)));
        let metric = match *route {
            [] if is_keda => {
                return Ok(resource_list(EXTERNAL, version, [("externalmetrics", true, kind)].into_iter()));
            }
            [] => {
                return Ok(resource_list(
                    EXTERNAL,
                    version,
                    self.external.keys().map(|name| (name.as_str(), true, kind)),
                ));
            }
            ["namespaces", _, metric] => metric,
            _ => return Err(Refusal::NoApi),
        };
        let lacking = match self.external_provider {
            ExternalProvider::PrometheusAdapter => Refusal::no_metric(metric, ""),
            ExternalProvider::Datadog => Refusal::DatadogNoMetric(metric.into()),
            ExternalProvider::Keda(own) => match selected(query, "scaledobject.keda.sh/name") {
                None => return Err(Refusal::KedaUnnamed),
                Some(name) if name != own => return Err(Refusal::KedaNoScaledObject(name)),
                Some(_) => Refusal::KedaNoMetric(metric.into()),
            },
        };
        let series = self.external.get(metric).ok_or(lacking)?;
        let name = if is_keda { "" } else { metric };
        let item = |(labels, value): &(Value, String)| json!({"metricName": name, "metricLabels": labels, "timestamp": self.now(), "value": value});
        Ok(list(kind, EXTERNAL, version, &series.iter().map(item).collect::<Vec<_>>()))
    }

    fn resource(&self, version: &str, route: &[&str], query: &str) -> Result<Value, Refusal> {
        let (namespace, resource, name) = match *route {
            [] => {
                return Ok(resource_list(
                    RESOURCE,
                    version,
                    [("nodes", false, "NodeMetrics"), ("pods", true, "PodMetrics")].into_iter(),
                ));
            }
            ["namespaces", namespace, "pods", ref name @ ..] => (Some(namespace), "pods", name.first()),
            ["pods"] => (Some("default"), "pods", None),
            ["nodes", ref name @ ..] => (None, "nodes", name.first()),
            _ => return Err(Refusal::NoApi),
        };
        let objects = self
            .cpu
            .iter()
            .filter_map(|(key, cpu)| Some((key.strip_prefix(resource)?.strip_prefix('/')?, cpu)));
        let prefix = self.pod_prefix(query);
        let objects = objects.filter(|(object, _)| object.starts_with(&prefix));
        let mut items =
            objects.filter(|(object, _)| name.is_none_or(|name| name == object)).map(|(object, cpu)| {
                let usage = json!({"cpu": cpu, "memory": "65536Ki"});
                let (key, value) = if resource == "pods" {
                    ("containers", json!([{"name": "main", "usage": usage}]))
                } else {
                    ("usage", usage)
                };
                let metadata = json!({"name": object, "namespace": namespace, "labels": {"name": object}});
                json!({"metadata": metadata, "timestamp": self.now(), "window": "15.02s", key: value})
            });
        let kind = format!("{}Metrics", kind_of(resource));
        let Some(name) = name else {
            return Ok(list(&format!("{kind}List"), RESOURCE, version, &items.collect::<Vec<_>>()));
        };
        let mut item = items
            .next()
            .ok_or_else(|| Refusal::NoObject { resource: resource.into(), name: (*name).into() })?;
        (item["kind"], item["apiVersion"]) = (kind.into(), format!("{RESOURCE}/{version}").into());
        Ok(item)
    }

    fn pod_prefix(&self, query: &str) -> String {
        selected(query, "app").filter(|_| self.selects_pods).map(|app| app + "-").unwrap_or_default()
    }

    fn now(&self) -> Timestamp {
        self.timestamp.unwrap_or_else(Timestamp::now)
    }
}

/// The value that a request's `labelSelector` asks of a label.
fn selected(query: &str, label: &str) -> Option<String> {
    let (_, selector) = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == "labelSelector")?;
    selector.split(',').find_map(|term| term.strip_prefix(label)?.strip_prefix('=')).map(str::to_owned)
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
