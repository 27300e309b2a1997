//! A member's `MetricValueList`, in either version.

#[cfg(any(test, feature = "fuzzing"))]
pub mod differential;
mod list;
mod pattern;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;
use serde_json::value::RawValue;

pub use list::{About, Item, List, in_order};

use super::json::{self, Expected, Text};
use super::{Failure, Sample};
use crate::base::text::quoted;
use crate::base::timestamp::Timestamp;
use crate::model::query::{Api, CustomTarget, MergeRule};

const MAX_SELECTOR_LENGTH: usize = 64 * 1024;
const EXPECTED: Expected<'_> =
    Expected { kind: "MetricValueList", api_version: &|version| Api::Custom.owns(version), entries: "items" };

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
    #[serde(borrow)]
    timestamp: Option<Text<'a>>,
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
    nested_rule: Option<MergeRule>,
    body: &[u8],
    max_weight: usize,
) -> Result<List, Failure> {
    let reader = || Reader { target, list: List::default(), max_weight };
    let text = json::text(body)?;
    let mut list = pattern::read(text, reader()).map_or_else(|| reader().read(text), Ok)?;
    if target.name.is_some() && list.len() > 1 && nested_rule != Some(MergeRule::None) {
        return Err(Failure::invalid(format_args!("{} items for one object", list.len())));
    }
    list.sort(nested_rule == Some(MergeRule::None));
    Ok(list)
}

struct Reader<'a> {
    target: &'a CustomTarget,
    list: List,
    max_weight: usize,
}

impl Reader<'_> {
    fn read(mut self, text: &str) -> Result<List, Failure> {
        json::read_list(text, &EXPECTED, |item| self.add(&item).map(drop)).map(|()| self.list)
    }

    fn add(&mut self, wire: &WireItem<'_>) -> Result<Sample, String> {
        let about = Self::about(self.target, wire)?;
        if self.list.last_about() != Some(about) {
            check_selector(about.selector)?;
            self.list.describe(about)?;
        }
        let timestamp = wire.timestamp.as_deref().map(timestamp).transpose()?;
        let sample =
            Sample { value: json::quantity(wire.value)?, timestamp, window_seconds: wire.window_seconds };
        self.add_alike(&wire.described_object.name, sample).map(|()| sample)
    }

    /// Adds an item that is about the same as the last.
    fn add_alike(&mut self, name: &str, sample: Sample) -> Result<(), String> {
        self.list.push(Self::name(self.target, name)?, sample)?;
        json::check_weight(self.list.weight(), self.max_weight)
    }

    fn name<'a>(target: &'a CustomTarget, given: &'a str) -> Result<&'a str, String> {
        match target.name.as_deref() {
            Some(asked) if given == asked || given.is_empty() => Ok(asked),
            Some(_) => Err("an item describes another object".into()),
            None if given.is_empty() => Err("an item names no object".into()),
            None => Ok(given),
        }
    }

    /// Fills in what the member left out, so that items from different adapters merge.
    fn about<'a>(target: &'a CustomTarget, wire: &'a WireItem<'_>) -> Result<About<'a>, String> {
        let WireObject { kind, api_version, namespace, uid, resource_version, field_path, .. } =
            &wire.described_object;
        let namespace = match target.sole_namespace() {
            Some(asked) if asked.is_empty() || namespace.is_empty() || asked == &**namespace => asked,
            Some(asked) => return Err(format!("an item is not in the namespace {}", quoted(asked))),
            None => namespace,
        };
        let (metric, selector) = wire
            .metric
            .as_ref()
            .map_or((&wire.metric_name, wire.selector), |metric| (&metric.name, metric.selector));
        let metric: &str = if metric.is_empty() { &target.metric } else { metric };
        let selector = selector.map_or("", RawValue::get);
        Ok(About { namespace, kind, api_version, uid, resource_version, field_path, metric, selector })
    }
}

fn timestamp(text: &str) -> Result<Timestamp, String> {
    text.parse::<Timestamp>().map_err(|error| error.to_string())
}

/// A selector that a client cannot decode would cost it every member's items.
fn check_selector(json: &str) -> Result<(), String> {
    if json.len() > MAX_SELECTOR_LENGTH {
        return Err(format!("a selector is longer than {MAX_SELECTOR_LENGTH} bytes"));
    }
    let is_sound = json.is_empty() || serde_json::from_str::<LabelSelector>(json).is_ok();
    if is_sound { Ok(()) } else { Err("a selector is malformed".into()) }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::model::answer::{Failure, Items};
    use crate::model::query::{Api, Query, Question, Via};

    fn parse_within(name: &str, body: &str, max_weight: usize) -> Result<Vec<String>, Failure> {
        let query = Query::from_url(Api::Custom, &format!("namespaces/shop/pods/{name}/rps")).unwrap();
        let items =
            Items::parse(&Question::for_adapter(&query, Via::default()), body.as_bytes(), max_weight)?;
        Ok(items.custom().map(|i| format!("{}/{}={}", i.namespace, i.name, i.sample().value)).collect())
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
