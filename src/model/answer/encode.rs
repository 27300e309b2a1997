//! Writing items as a member might have sent them, so that they can be stored and then read like any reply.

use serde_json::{Value, json};

use super::{Items, custom, external, resource};
use crate::model::query::{Question, Target};

impl Items {
    /// The inverse of [`Self::parse`], for items that are not [`Self::NotFound`].
    pub fn to_reply(&self, question: &Question) -> Value {
        let (kind, mut items): (_, Vec<_>) = match &question.target {
            Target::Custom(_) => ("MetricValueList", self.custom().map(custom_item).collect()),
            Target::External(_) => {
                ("ExternalMetricValueList", self.external().iter().map(external_item).collect())
            }
            Target::Resource(target) => {
                (target.measured.list_kind(), self.resource().iter().map(resource_item).collect())
            }
        };
        let (mut reply, kind) = match &question.target {
            Target::Resource(target) if target.name.is_some() => {
                (items.pop().unwrap_or_default(), target.measured.kind())
            }
            _ => (json!({"items": items}), kind),
        };
        let api = question.target.api();
        reply["kind"] = kind.into();
        reply["apiVersion"] = format!("{}/{}", api.group(), api.versions().first().unwrap_or(&"")).into();
        reply
    }
}

fn custom_item(item: custom::Item<'_>) -> Value {
    let (about, sample) = (item.about(), item.sample());
    let fields = [
        ("kind", about.kind),
        ("apiVersion", about.api_version),
        ("namespace", about.namespace),
        ("name", item.name),
        ("uid", about.uid),
        ("resourceVersion", about.resource_version),
        ("fieldPath", about.field_path),
    ];
    json!({
        "describedObject": fields.into_iter().filter(|(_, text)| !text.is_empty()).collect::<Value>(),
        "metric": {"name": about.metric, "selector": serde_json::from_str::<Value>(about.selector).ok()},
        "timestamp": sample.timestamp, "windowSeconds": sample.window_seconds, "value": sample.value,
    })
}

fn external_item(external::Item { metric, labels, sample }: &external::Item) -> Value {
    json!({"metricName": metric, "metricLabels": labels, "timestamp": sample.timestamp,
           "window": sample.window_seconds, "value": sample.value})
}

fn resource_item(item: &resource::Item) -> Value {
    let mut json = json!(item.usage);
    json["metadata"] = json!({"name": item.name, "namespace": item.namespace, "creationTimestamp": item.created,
                              "labels": item.labels, "annotations": item.annotations});
    (json["timestamp"], json["window"]) = (json!(item.timestamp), json!(item.window));
    json
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::query::{Api, Query, Via};

    #[test]
    fn every_field_of_every_kind_of_item_comes_back() {
        let time = "2026-01-01T00:00:00Z";
        let object = json!({"kind": "Pod", "apiVersion": "/v1", "namespace": "a", "name": "é\"", "uid": "u",
                            "resourceVersion": "7", "fieldPath": "f"});
        let custom = json!({"describedObject": object, "metric": {"name": "m", "selector": {"matchLabels": {"k": "v"}}},
                            "timestamp": time, "windowSeconds": 60, "value": "32Mi"});
        let external = json!({"metricName": "m", "metricLabels": {"k": "v"}, "timestamp": time, "window": 5, "value": "1500m"});
        let metadata = json!({"name": "n", "namespace": "", "creationTimestamp": time, "labels": {"k": "v"}, "annotations": {"x": "y"}});
        let node = json!({"kind": "NodeMetrics", "apiVersion": "metrics.k8s.io/v1beta1", "metadata": metadata,
                          "timestamp": time, "window": "15s", "usage": {"cpu": "100m"}});
        let pod = json!({"metadata": metadata, "timestamp": time, "window": "15s",
                         "containers": [{"name": "c", "usage": {"memory": "64Ki"}}]});
        let list = |api: Api, kind, item| json!({"kind": kind, "apiVersion": format!("{}/{}", api.group(), api.versions()[0]), "items": [item]});
        for (api, url, reply) in [
            (Api::Custom, "namespaces/a/pods/*/m", list(Api::Custom, "MetricValueList", custom)),
            (Api::External, "namespaces/a/m", list(Api::External, "ExternalMetricValueList", external)),
            (Api::Resource, "pods", list(Api::Resource, "PodMetricsList", pod)),
            (Api::Resource, "nodes/n", node),
        ] {
            let question = Question::for_adapter(&Query::from_url(api, url).unwrap(), Via::default());
            let items = Items::parse(&question, reply.to_string().as_bytes(), usize::MAX).unwrap();
            assert_eq!(items.to_reply(&question), reply);
        }
    }
}
