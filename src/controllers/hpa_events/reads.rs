//! Which queries an HPA makes, as far as its spec tells.

use crate::base::selector::Selector;
use crate::model::query::{Query, Target};
use crate::providers::outcomes::signature;
use crate::scaling::hpa::{Metric, Source};

/// One metric of an HPA.
pub(super) struct Read<'a> {
    /// As the Event calls it.
    pub name: String,
    pub signature: u64,
    pub source: &'a Source,
}

impl<'a> Read<'a> {
    /// `None` for a metric that no query can be made of.
    pub fn of(namespace: &str, metric: &'a Metric) -> Option<Self> {
        let (source, signature) = (&metric.source, signature(&metric.partial_query(namespace)?));
        Some(Self { name: source.to_string(), signature, source })
    }

    /// For a query with this signature. Where the selector of the target's `pods` is unknown, any selector counts.
    pub fn is_asked_by(&self, query: &Query, pods: Option<&Selector>) -> bool {
        let selects = |asked: &Selector| pods.map_or(!asked.is_empty(), |pods| pods == asked);
        match (self.source, &query.target) {
            (Source::Object(object, _), Target::Custom(target)) => {
                object.group_kind().is_served_as(&target.resource)
            }
            (Source::Pods(_), Target::Custom(target)) => target.resource == "pods" && selects(&query.objects),
            (Source::Resource { .. }, _) => selects(query.selector()),
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::query::Api;

    fn is_read(metric: &Value, api: Api, url: &str, pods: Option<&str>) -> bool {
        let spec = Metric::of(&serde_json::from_value(metric.clone()).unwrap()).unwrap();
        let (read, query) =
            (Read::of("shop", &spec).unwrap(), Query::from_url(api, url).unwrap().asked_by_hpa());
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
