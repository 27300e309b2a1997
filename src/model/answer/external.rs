//! A member's `ExternalMetricValueList`.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, Expected, List, Text};
use super::{Failure, Labels, Sample};
use crate::base::timestamp::Timestamp;
use crate::model::query::{Api, ExternalTarget};

/// One series.
#[derive(Debug)]
pub struct Item {
    pub metric: Box<str>,
    pub labels: Labels,
    pub sample: Sample,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireItem<'a> {
    #[serde(borrow, default)]
    metric_name: Text<'a>,
    #[serde(default)]
    metric_labels: Labels,
    timestamp: Option<Timestamp>,
    window: Option<i64>,
    #[serde(borrow)]
    value: &'a RawValue,
}

/// Every item counts, even with another's labels, since an HPA in that member would add them all up.
pub(super) fn parse(target: &ExternalTarget, body: &[u8], max_weight: usize) -> Result<List<Item>, Failure> {
    let mut list = List::new();
    let expected = Expected {
        kind: "ExternalMetricValueList",
        api_version: &|v| Api::External.owns(v),
        entries: "items",
    };
    json::read_list(json::text(body)?, &expected, |raw: &RawValue| {
        let WireItem { metric_name, metric_labels: labels, timestamp, window, value } =
            json::item(raw.get())?;
        let metric: Box<str> = if metric_name.is_empty() { &target.metric } else { &*metric_name }.into();
        let sample = Sample { value: json::quantity(value)?, timestamp, window_seconds: window };
        let on_heap = metric.len() + labels.weight();
        list.push(Item { metric, labels, sample }, on_heap, max_weight)
    })?;
    list.items.shrink_to_fit();
    Ok(list)
}
