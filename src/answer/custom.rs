//! A member's `MetricValueList`, in either version.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, Expected, List, Text};
use super::{Failure, Sample};
use crate::query::{Api, CustomTarget, MergeRule};
use crate::syntax::text::quoted;
use crate::syntax::timestamp::Timestamp;

const MAX_SELECTOR_LENGTH: usize = 64 * 1024;

#[derive(Debug)]
pub struct Item {
    pub name: Box<str>,
    pub about: Arc<About>,
    pub sample: Sample,
}

/// The rest of an item. It is nearly always the same throughout a reply, so neighbours share it.
#[derive(Debug, Default)]
pub struct About {
    pub kind: String,
    pub api_version: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub field_path: String,
    pub metric: String,
    /// A valid `LabelSelector`.
    pub selector: Option<Box<RawValue>>,
}

impl Item {
    /// What items are merged and sorted by.
    pub fn key(&self) -> (&str, &str) {
        (&self.about.namespace, &self.name)
    }
}

impl About {
    /// Its texts, in the order of [`Reader::texts`].
    fn texts(&self) -> [&str; 8] {
        let Self { kind, api_version, namespace, uid, resource_version, field_path, metric, selector } = self;
        let selector = selector.as_deref().map_or("", RawValue::get);
        [kind, api_version, namespace, uid, resource_version, field_path, metric, selector]
    }
}

/// The fields of v1beta1 and v1beta2 together. They differ only in where they keep the same things.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireItem<'a> {
    #[serde(borrow)]
    described_object: WireObject<'a>,
    #[serde(borrow)]
    metric: Option<WireMetric<'a>>,
    #[serde(borrow, default)]
    metric_name: Text<'a>,
    #[serde(borrow)]
    selector: Option<&'a RawValue>,
    timestamp: Option<Timestamp>,
    #[serde(alias = "window")]
    window_seconds: Option<i64>,
    #[serde(borrow)]
    value: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct WireObject<'a> {
    kind: Text<'a>,
    api_version: Text<'a>,
    namespace: Text<'a>,
    name: Text<'a>,
    uid: Text<'a>,
    resource_version: Text<'a>,
    field_path: Text<'a>,
}

#[derive(Deserialize)]
struct WireMetric<'a> {
    #[serde(borrow, default)]
    name: Text<'a>,
    #[serde(borrow)]
    selector: Option<&'a RawValue>,
}

/// The items come out sorted, one for each object, unless the member is a hub that was told not to merge.
pub(super) fn parse(
    target: &CustomTarget,
    rule_for_hub: Option<MergeRule>,
    body: &[u8],
    max_weight: usize,
) -> Result<List<Item>, Failure> {
    let mut reader = Reader { target, list: List::new(), max_weight };
    let expected =
        Expected { kind: "MetricValueList", api_version: &|v| Api::Custom.owns(v), entries: "items" };
    json::read_list(body, &expected, |item| reader.add(&item))?;
    let mut list = reader.list;
    if rule_for_hub == Some(MergeRule::None) {
        list.items.sort_by(|a, b| a.key().cmp(&b.key()));
    } else if target.name.is_some() && list.items.len() > 1 {
        return Err(Failure::invalid(format_args!("{} items for one object", list.items.len())));
    } else {
        // Of several items for one object the last counts, as it would for an HPA in that member.
        list.items.reverse();
        list.items.sort_by(|a, b| a.key().cmp(&b.key()));
        list.items.dedup_by(|a, b| a.key() == b.key());
    }
    list.items.shrink_to_fit();
    Ok(list)
}

struct Reader<'a> {
    target: &'a CustomTarget,
    list: List<Item>,
    max_weight: usize,
}

impl Reader<'_> {
    fn add(&mut self, wire: &WireItem<'_>) -> Result<(), String> {
        let name: Box<str> = self.name(&wire.described_object.name)?.into();
        let texts = self.texts(wire)?;
        let (about, about_weight) = match self.list.items.last().filter(|last| last.about.texts() == texts) {
            Some(last) => (Arc::clone(&last.about), 0),
            None => (Arc::new(about(texts)?), size_of::<About>() + texts.map(str::len).iter().sum::<usize>()),
        };
        let value = json::quantity(wire.value)?;
        let sample = Sample { value, timestamp: wire.timestamp, window_seconds: wire.window_seconds };
        let on_heap = name.len() + about_weight;
        self.list.push(Item { name, about, sample }, on_heap, self.max_weight)
    }

    fn name<'a>(&'a self, given: &'a str) -> Result<&'a str, String> {
        match self.target.name.as_deref() {
            Some(asked) if given == asked || given.is_empty() => Ok(asked),
            Some(_) => Err("an item describes another object".into()),
            None if given.is_empty() => Err("an item names no object".into()),
            None => Ok(given),
        }
    }

    /// Fills in what the member left out, so that items from different adapters merge.
    fn texts<'a>(&'a self, wire: &'a WireItem<'_>) -> Result<[&'a str; 8], String> {
        let WireObject { kind, api_version, namespace, uid, resource_version, field_path, .. } =
            &wire.described_object;
        let namespace = match self.target.sole_namespace() {
            Some(asked) if asked.is_empty() || namespace.is_empty() || asked == &**namespace => asked,
            Some(asked) => return Err(format!("an item is not in the namespace {}", quoted(asked))),
            None => namespace,
        };
        let (metric, selector) = wire
            .metric
            .as_ref()
            .map_or((&wire.metric_name, wire.selector), |metric| (&metric.name, metric.selector));
        let metric: &str = if metric.is_empty() { &self.target.metric } else { metric };
        let selector = selector.map_or("", RawValue::get);
        Ok([kind, api_version, namespace, uid, resource_version, field_path, metric, selector])
    }
}

fn about(texts: [&str; 8]) -> Result<About, String> {
    let [kind, api_version, namespace, uid, resource_version, field_path, metric, selector] =
        texts.map(str::to_owned);
    let selector = (!selector.is_empty()).then(|| checked_selector(selector)).transpose()?;
    Ok(About { kind, api_version, namespace, uid, resource_version, field_path, metric, selector })
}

/// A selector that a client cannot decode would cost it every member's items.
fn checked_selector(json: String) -> Result<Box<RawValue>, String> {
    if json.len() > MAX_SELECTOR_LENGTH {
        return Err(format!("a selector is longer than {MAX_SELECTOR_LENGTH} bytes"));
    }
    serde_json::from_str::<LabelSelector>(&json)
        .and_then(|_| RawValue::from_string(json))
        .map_err(|_| "a selector is malformed".into())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::answer::{Failure, Items};
    use crate::query::{Api, Query, Question, Via};

    fn parse_within(name: &str, body: &str, max_weight: usize) -> Result<Vec<String>, Failure> {
        let query = Query::from_url(Api::Custom, &format!("namespaces/shop/pods/{name}/rps")).unwrap();
        let items =
            Items::parse(&Question::for_adapter(&query, Via::default()), body.as_bytes(), max_weight)?;
        Ok(items
            .custom()
            .iter()
            .map(|i| format!("{}/{}={}", i.about.namespace, i.name, i.sample.value))
            .collect())
    }

    fn list(items: &Value) -> String {
        json!({"kind": "MetricValueList", "apiVersion": "custom.metrics.k8s.io/v1beta2", "items": items})
            .to_string()
    }

    fn parse(name: &str, items: &Value) -> Result<Vec<String>, Failure> {
        parse_within(name, &list(items), usize::MAX)
    }

    fn item(name: &str, value: impl Into<Value>) -> Value {
        json!({"describedObject": {"name": name}, "value": value.into()})
    }

    #[test]
    fn reads_what_go_reads() {
        let items = json!([item("c", " 1k "), item("b", 1.5), item("a\"", Value::Null), item("c", "2")]);
        assert_eq!(parse("*", &items).unwrap(), ["shop/a\"=0", "shop/b=1500m", "shop/c=2"]);
        assert_eq!(parse("*", &Value::Null), Ok(Vec::new()));
    }

    #[test]
    fn anything_else_is_a_failure_that_says_why() {
        let elsewhere = json!({"describedObject": {"name": "a", "namespace": "bank"}, "value": "1"});
        for (items, why) in [
            (json!([item("a", "-9223372036854775808m")]), "NaN"),
            (json!([item("a", "many")]), "\"many\""),
            (json!([item("a", "1e99")]), "largest"),
            (json!([item("b", "1")]), "another object"),
            (json!([item("a", "1"), item("a", "2")]), "2 items"),
            (json!([elsewhere]), "namespace"),
            (json!([{"describedObject": {"name": "a"}}]), "missing field `value`"),
            (json!([{"describedObject": {}, "value": "1", "timestamp": "noon"}]), "timestamp"),
            (json!([{"describedObject": {}, "value": "1", "selector": {"matchLabels": 1}}]), "selector"),
            (json!({}), "array"),
        ] {
            let failure = parse("a", &items).unwrap_err().to_string();
            assert!(failure.contains(why), "{failure}");
        }
        let sound = list(&json!([item("a", "1")]));
        for body in
            ["", "<html>", "[]", &sound[1..], &format!("{sound}x"), &sound.replace("MetricValue", "Pod")]
        {
            assert!(parse_within("a", body, usize::MAX).is_err(), "{body}");
        }
        assert!(parse_within("a", &sound, 10).unwrap_err().to_string().contains("memory"));
    }
}
