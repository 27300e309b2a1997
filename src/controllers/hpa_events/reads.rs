//! Which queries an HPA makes, as far as its spec tells.

use k8s_openapi::api::autoscaling::v2::{CrossVersionObjectReference, MetricIdentifier, MetricSpec};
use serde::{Deserialize, Serialize};

use crate::base::fair::id_of;
use crate::base::selector::Selector;
use crate::cluster::objects::Object;
use crate::model::query::{Api, GroupKind, Params, Query, Target};

#[derive(PartialEq, Deserialize, Serialize)]
pub struct Hpa {
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(PartialEq, Deserialize, Serialize)]
pub struct Metadata {
    pub uid: String,
}

#[derive(PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub scale_target_ref: CrossVersionObjectReference,
    #[serde(default)]
    pub metrics: Vec<MetricSpec>,
}

impl Object for Hpa {}

/// One metric of an HPA.
pub struct Read<'a> {
    /// As the Event calls it.
    pub name: String,
    pub signature: u64,
    subject: Subject<'a>,
}

/// What is left to compare once signatures are equal.
enum Subject<'a> {
    Nothing,
    Object(&'a CrossVersionObjectReference),
    Pods,
}

/// The part of a query that an HPA's spec fixes: all but the resource's plural and the selector of pods.
pub fn signature(query: &Query) -> u64 {
    let (name, metric, series) = match &query.target {
        Target::Custom(target) => (target.name.as_deref(), &*target.metric, Some(query.selector())),
        Target::External(target) => (None, &*target.metric, Some(query.selector())),
        Target::Resource(target) => (target.name.as_deref(), target.measured.resource(), None),
    };
    let rest = format!("{series:?}{:?}", query.options);
    id_of((query.target.api(), query.target.namespace(), name, metric, rest))
}

impl<'a> Read<'a> {
    /// `None` for a metric that no query can be made of.
    pub fn of(namespace: &str, spec: &'a MetricSpec) -> Option<Self> {
        let read = |name, api: Api, route: &[&str], metric: Option<&MetricIdentifier>, subject| {
            let labels = metric.and_then(|metric| metric.selector.clone()).unwrap_or_default();
            let params = form_urlencoded::Serializer::new(String::new())
                .append_pair(api.options_parameter(), &Selector::from_object(labels).ok()?.to_string())
                .finish();
            let route = [&["namespaces", namespace], route].concat();
            let query = Query::parse(api, &route, &Params::decode(&params)).ok()?;
            Some(Self { name, signature: signature(&query), subject })
        };
        if let Some(of) = &spec.object {
            let (object, metric) = (&of.described_object, &*of.metric.name);
            let name = format!("{metric} of {}/{}", object.kind, object.name);
            let (route, subject) = match &*object.kind {
                "Namespace" => (vec!["metrics", metric], Subject::Nothing),
                _ => (vec!["objects", &object.name, metric], Subject::Object(object)),
            };
            read(name, Api::Custom, &route, Some(&of.metric), subject)
        } else if let Some(of) = &spec.pods {
            let name = &of.metric.name;
            read(name.clone(), Api::Custom, &["pods", "*", name], Some(&of.metric), Subject::Pods)
        } else if let Some(of) = &spec.external {
            // client-go asks for it in lower case.
            let name = &of.metric.name;
            read(name.clone(), Api::External, &[&name.to_lowercase()], Some(&of.metric), Subject::Nothing)
        } else {
            let of_container = spec.container_resource.as_ref().map(|of| &of.name);
            let name = spec.resource.as_ref().map(|of| &of.name).or(of_container)?;
            read(name.clone(), Api::Resource, &["pods"], None, Subject::Pods)
        }
    }

    pub fn is_of_pods(&self) -> bool {
        matches!(self.subject, Subject::Pods)
    }

    /// For a query with this signature. Where the selector of the target's `pods` is unknown, any selector counts.
    pub fn is_asked_by(&self, query: &Query, pods: Option<&Selector>) -> bool {
        let selects = |asked: &Selector| pods.map_or(!asked.is_empty(), |pods| pods == asked);
        match (&self.subject, &query.target) {
            (Subject::Object(object), Target::Custom(target)) => {
                GroupKind::new(object.api_version.as_deref(), &object.kind).is_served_as(&target.resource)
            }
            (Subject::Pods, Target::Custom(target)) => target.resource == "pods" && selects(&query.objects),
            (Subject::Pods, _) => selects(query.selector()),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn is_read(metric: &Value, api: Api, url: &str, pods: Option<&str>) -> bool {
        let spec = serde_json::from_value(metric.clone()).unwrap();
        let (read, query) = (Read::of("shop", &spec).unwrap(), Query::from_url(api, url).unwrap());
        read.signature == signature(&query)
            && read.is_asked_by(&query, pods.map(|text| text.parse().unwrap()).as_ref())
    }

    #[test]
    fn an_object_metric_is_only_the_query_with_its_namespace_kind_series_and_options() {
        let metric = json!({"type": "Object", "object": {"target": {"type": "Value"},
            "describedObject": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "name": "front"},
            "metric": {"name": "rps", "selector": {"matchLabels": {"a": "1", "fleetmetrics.dev/merge": "max"}}}}});
        let url = "namespaces/shop/ingresses.networking.k8s.io/front/rps?metricLabelSelector=a=1,fleetmetrics.dev/merge=max";
        assert!(is_read(&metric, Api::Custom, url, None));
        for (from, to) in [
            ("shop", "other"),
            ("ingresses", "ingressclasses"),
            (".networking.k8s.io", ""),
            ("front", "back"),
            ("a=1", "a=2"),
            ("max", "max,fleetmetrics.dev/member=west"),
        ] {
            assert!(!is_read(&metric, Api::Custom, &url.replace(from, to), None), "{to}");
        }
    }

    #[test]
    fn the_other_types_are_read_as_the_controller_asks_for_them() {
        let target = json!({"type": "AverageValue"});
        let external = json!({"type": "External", "external": {"metric": {"name": "Lag"}, "target": target}});
        assert!(is_read(&external, Api::External, "namespaces/shop/lag", None));
        let own = json!({"type": "Object", "object": {"metric": {"name": "rps"}, "target": target,
                         "describedObject": {"kind": "Namespace", "name": "other"}}});
        assert!(is_read(&own, Api::Custom, "namespaces/shop/metrics/rps", None));
        assert!(!is_read(&own, Api::Custom, "namespaces/other/metrics/rps", None));
        let pods = json!({"type": "Pods", "pods": {"metric": {"name": "rps"}, "target": target}});
        let cpu = json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
        for (metric, api, path) in [(pods, Api::Custom, "pods/*/rps"), (cpu, Api::Resource, "pods")] {
            let url = format!("namespaces/shop/{path}?labelSelector=app=web");
            let found = [Some("app=web"), Some("app=db"), None].map(|pods| is_read(&metric, api, &url, pods));
            assert_eq!(found, [true, false, true], "{path}");
        }
    }
}
