//! Merging external metrics. An HPA adds up the items, so they must add up to the rule applied to members' totals.

use std::collections::BTreeMap;

use serde::Serialize;

use super::combine::combine;
use super::json::serialized;
use super::{Contribution, Json, MergeError};
use crate::base::quantity::{Quantity, QuantityError};
use crate::base::timestamp::Timestamp;
use crate::model::answer::Sample;
use crate::model::answer::external::Item;
use crate::model::query::{Api, MEMBER_LABEL, MergeRule, ORIGIN_LABEL};

struct Series<'a> {
    metric: &'a str,
    labels: BTreeMap<String, String>,
    sample: Sample,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WireItem<'a> {
    metric_name: &'a str,
    metric_labels: BTreeMap<String, String>,
    timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    window: Option<i64>,
    value: Quantity,
}

pub(super) fn reply(
    contributions: &[Contribution],
    rule: MergeRule,
    version: &str,
) -> Result<Json, MergeError> {
    let mut merged = Vec::new();
    match rule {
        MergeRule::Sum => {
            let items = contributions.iter().flat_map(|from| from.answer.items.external());
            merged = totals_by(items, |item| &item.labels)?;
        }
        MergeRule::None => {
            for from in contributions {
                // A nested hub has already made one item of each of its own members.
                let below = |item: &'_ Item| {
                    [MEMBER_LABEL, ORIGIN_LABEL].map(|key| item.labels.get(key).map(str::to_owned))
                };
                for mut total in totals_by(from.answer.items.external().iter(), below)? {
                    from.label(&mut total.labels);
                    merged.push(total);
                }
            }
        }
        MergeRule::Avg | MergeRule::Max | MergeRule::Min => {
            let totals =
                contributions.iter().map(|from| totals_by(from.answer.items.external().iter(), |_| ()));
            merged.extend(fold(rule, totals.collect::<Result<Vec<_>, _>>()?.into_iter().flatten())?);
        }
    }
    let items = merged.into_iter().map(|Series { metric, labels, sample }| {
        let Sample { value, timestamp, window_seconds: window } = sample;
        Ok(WireItem { metric_name: metric, metric_labels: labels, timestamp, window, value })
    });
    Json::of_list(
        "ExternalMetricValueList",
        &format!("{}/{version}", Api::External.group()),
        items,
        serialized,
        0,
    )
}

/// The sum of each group of items with an equal key, in the keys' order.
fn totals_by<'a, K: Ord>(
    items: impl Iterator<Item = &'a Item>,
    key: impl Fn(&'a Item) -> K,
) -> Result<Vec<Series<'a>>, QuantityError> {
    let mut groups: BTreeMap<K, Vec<&Item>> = BTreeMap::new();
    for item in items {
        groups.entry(key(item)).or_default().push(item);
    }
    let series =
        |item: &'a Item| Series { metric: &item.metric, labels: item.labels.to_map(), sample: item.sample };
    groups
        .into_values()
        .filter_map(|group| fold(MergeRule::Sum, group.into_iter().map(series)).transpose())
        .collect()
}

/// One series for several, with the labels that they all have.
fn fold<'a>(
    rule: MergeRule,
    mut all: impl Iterator<Item = Series<'a>>,
) -> Result<Option<Series<'a>>, QuantityError> {
    let Some(Series { metric, mut labels, sample }) = all.next() else { return Ok(None) };
    let rest = all.map(|next| {
        labels.retain(|key, value| next.labels.get(key) == Some(value));
        next.sample
    });
    let sample = combine(rule, sample, rest)?;
    Ok(Some(Series { metric, labels, sample }))
}
