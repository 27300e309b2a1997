//! Merging custom metrics by described object.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::combine::combine;
use super::{Contribution, Json, MergeError};
use crate::model::answer::custom::{ItemWriter, in_order};
use crate::model::query::{Api, MergeRule};

const TYPICAL_ITEM_SIZE: usize = 260;

pub(super) fn reply(
    contributions: &[Contribution],
    rule: MergeRule,
    version: &str,
) -> Result<Json, MergeError> {
    let count = contributions.iter().map(|from| from.answer.items.count()).sum();
    let (mut items, mut members) = (Vec::with_capacity(count), Vec::with_capacity(count));
    for (member, from) in contributions.iter().enumerate() {
        items.extend(from.answer.items.custom());
        members.resize(items.len(), member);
    }
    // Members stay in name order. It is quick, as each member's items are sorted already.
    let order = in_order(&items);
    let groups = order.chunk_by(|_, (_, repeats)| *repeats && rule != MergeRule::None);
    let expected_size = groups.clone().count() * TYPICAL_ITEM_SIZE;

    let mut writers: Vec<_> = contributions.iter().map(|_| ItemWriter::new(version)).collect();
    // The first contributor describes the object for all.
    let write = |json: &mut Vec<u8>, (&(first, _), rest): (&(usize, bool), &[(usize, bool)])| {
        let (item, member) = (items[first], members[first]);
        let sample = combine(rule, item.sample(), rest.iter().map(|(index, _)| items[*index].sample()))?;
        let relabel = |selector: &str| {
            (rule == MergeRule::None).then(|| labelled(selector, &contributions[member])).transpose()
        };
        Ok(writers[member].write(json, item, sample, relabel)?)
    };
    let api_version = format!("{}/{version}", Api::Custom.group());
    Json::of_list(
        "MetricValueList",
        &api_version,
        groups.filter_map(<[_]>::split_first),
        write,
        expected_size,
    )
}

fn labelled(selector: &str, from: &Contribution) -> serde_json::Result<String> {
    let mut selector = serde_json::from_str::<Option<LabelSelector>>(selector)?.unwrap_or_default();
    from.label(selector.match_labels.get_or_insert_default());
    serde_json::to_string(&selector)
}
