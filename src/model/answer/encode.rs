//! Writing items as a member might have sent them, so that they can be stored and then read like any reply.

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::custom::ItemWriter;
use super::{Items, external, resource};
use crate::model::query::{MemberQuery, Target};

impl Items {
    /// The inverse of [`Self::parse`], for items that are not [`Self::NotFound`].
    pub fn to_reply(&self, member_query: &MemberQuery) -> serde_json::Result<Box<RawValue>> {
        let api = member_query.target.api();
        let version = api.versions().first().unwrap_or(&"");
        let api_version = format!("{}/{version}", api.group());
        let (kind, items) = match &member_query.target {
            Target::Custom(_) => ("MetricValueList", self.custom_items(version)?),
            Target::External(_) => {
                ("ExternalMetricValueList", joined(self.external().iter().map(external_item)))
            }
            Target::Resource(target) if target.name.is_some() => {
                let mut item = self.resource().last().map(resource_item).unwrap_or_default();
                (item["kind"], item["apiVersion"]) = (target.measured.kind().into(), api_version.into());
                return to_raw_value(&item);
            }
            Target::Resource(target) => {
                (target.measured.list_kind(), joined(self.resource().iter().map(resource_item)))
            }
        };
        RawValue::from_string(format!(
            r#"{{"kind":"{kind}","apiVersion":"{api_version}","items":[{items}]}}"#
        ))
    }

    fn custom_items(&self, version: &str) -> serde_json::Result<String> {
        let (mut writer, mut json) = (ItemWriter::new(version), Vec::new());
        for item in self.custom() {
            json.extend((!json.is_empty()).then_some(b','));
            writer.write(&mut json, item, item.sample(), |_| Ok(None))?;
        }
        String::from_utf8(json).map_err(serde::ser::Error::custom)
    }
}

fn joined(items: impl Iterator<Item = Value>) -> String {
    items.map(|item| item.to_string()).collect::<Vec<_>>().join(",")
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
            let member_query = MemberQuery::for_adapter(&Query::from_url(api, url).unwrap(), Via::default());
            let items = Items::parse(&member_query, reply.to_string().as_bytes(), usize::MAX).unwrap();
            assert_eq!(
                serde_json::from_str::<Value>(items.to_reply(&member_query).unwrap().get()).unwrap(),
                reply
            );
        }
    }
}
