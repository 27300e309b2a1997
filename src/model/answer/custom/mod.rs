//! A member's `MetricValueList`, in either version.

#[cfg(any(test, feature = "fuzzing"))]
pub mod differential;
mod list;
mod plain;
mod pull;
mod wire;
mod write;

use std::borrow::Cow;

pub use list::{About, Item, List, in_order};
pub use write::ItemWriter;

use super::{Failure, Sample, json};
use crate::base::text::quoted;
use crate::base::timestamp::Timestamp;
use crate::model::query::{CustomTarget, MergeRule};
use wire::WireItem;

const TYPICAL_ITEM_SIZE: usize = 180;
const MAX_SELECTOR_LENGTH: usize = 64 * 1024;

/// The items come out sorted, one for each object, unless the member is a hub that was told not to merge.
pub(super) fn parse(
    target: &CustomTarget,
    nested_rule: Option<MergeRule>,
    body: &[u8],
    max_weight: usize,
) -> Result<List, Failure> {
    let mut reader = Reader {
        target,
        list: List::default(),
        max_weight,
        last_time: None,
        expected: body.len() / TYPICAL_ITEM_SIZE,
    };
    wire::read(json::text(body)?, |item| reader.add(item)).map_err(Failure::invalid)?;
    let mut list = reader.list;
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
    /// Roughly how many items there are.
    expected: usize,
    /// Most items repeat the last one's timestamp.
    last_time: Option<(Cow<'a, str>, Timestamp)>,
}

impl<'a> Reader<'a> {
    fn add(&mut self, wire: &WireItem<'a>) -> Result<(), String> {
        self.list.describe(Self::about(self.target, wire)?)?;
        let timestamp = wire.timestamp.clone().map(|text| self.timestamp(text)).transpose()?;
        let sample =
            Sample { value: json::quantity_of(wire.value)?, timestamp, window_seconds: wire.window_seconds };
        self.list.push(Self::name(self.target, &wire.name)?, &wire.uid, sample)?;
        if self.list.len() == 2 {
            self.list.make_room(self.expected);
        }
        json::check_weight(self.list.weight(), self.max_weight)
    }

    fn timestamp(&mut self, text: Cow<'a, str>) -> Result<Timestamp, String> {
        if let Some((_, known)) = self.last_time.as_ref().filter(|(last, _)| *last == text) {
            return Ok(*known);
        }
        let parsed = text.parse::<Timestamp>().map_err(|error| error.to_string())?;
        self.last_time = Some((text, parsed));
        Ok(parsed)
    }

    fn name<'b>(target: &'b CustomTarget, given: &'b str) -> Result<&'b str, String> {
        match target.name.as_deref() {
            Some(asked) if given == asked || given.is_empty() => Ok(asked),
            Some(_) => Err("an item describes another object".into()),
            None if given.is_empty() => Err("an item names no object".into()),
            None => Ok(given),
        }
    }

    /// Fills in what the member left out, so that items from different adapters merge.
    fn about<'b>(target: &'b CustomTarget, wire: &'b WireItem<'_>) -> Result<About<'b>, String> {
        let WireItem { kind, api_version, namespace, resource_version, field_path, metric, selector, .. } =
            wire;
        let namespace = match target.sole_namespace() {
            Some(asked) if asked.is_empty() || namespace.is_empty() || asked == namespace => asked,
            Some(asked) => return Err(format!("an item is not in the namespace {}", quoted(asked))),
            None => namespace,
        };
        if selector.len() > MAX_SELECTOR_LENGTH {
            return Err(format!("a selector is longer than {MAX_SELECTOR_LENGTH} bytes"));
        }
        let metric: &str = if metric.is_empty() { &target.metric } else { metric };
        Ok(About { namespace, kind, api_version, resource_version, field_path, metric, selector })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::model::answer::{Failure, Items};
    use crate::model::query::{Api, MemberQuery, Query, Via};

    fn parse_within(name: &str, body: &str, max_weight: usize) -> Result<Vec<String>, Failure> {
        let query = Query::from_url(Api::Custom, &format!("namespaces/shop/pods/{name}/rps")).unwrap();
        let items =
            Items::parse(&MemberQuery::for_adapter(&query, Via::default()), body.as_bytes(), max_weight)?;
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
