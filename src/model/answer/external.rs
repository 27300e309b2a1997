//! A member's `ExternalMetricValueList`.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{self, Expected, List, Text};
use super::{Failure, Labels, Sample, status_message};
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

/// KEDA answers 500 both when it is broken and when it lacks the ScaledObject. Only the message tells which.
pub fn is_absent_scaled_object(status: &[u8]) -> bool {
    let message = status_message(status).unwrap_or_default().to_ascii_lowercase();
    let mut after_kind = ["scaledobject.keda.sh \"", "scaledobjects.keda.sh \""]
        .into_iter()
        .filter_map(|kind| message.split_once(kind));
    after_kind
        .any(|(_, rest)| rest.split_once('"').is_some_and(|(_name, rest)| rest.starts_with(" not found")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_kedas_words_for_a_missing_scaled_object_mean_absence() {
        for (message, want) in [
            (
                r#"rpc error: code = Unknown desc = error getting scalers ScaledObject.keda.sh "w" not found"#,
                true,
            ),
            (r#"scaledobjects.keda.sh "w" not found"#, true),
            (r#"ScaledObject.keda.sh "w" is broken: Secret "s" not found"#, false),
            ("queue not found", false),
        ] {
            let status = serde_json::json!({"message": message}).to_string();
            assert_eq!(is_absent_scaled_object(status.as_bytes()), want, "{message}");
        }
    }
}
