//! Merging custom metrics by described object, and writing them in either version.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::value::RawValue;

use super::combine::combine;
use super::{Contribution, MergeError, encode_list};
use crate::answer::Sample;
use crate::answer::custom::Item;
use crate::query::{Api, MergeRule};

const TYPICAL_ITEM_SIZE: usize = 220;

pub(super) fn reply(
    contributions: &[Contribution],
    rule: MergeRule,
    version: &str,
) -> Result<Vec<u8>, MergeError> {
    let mut items: Vec<(&Item, &Contribution)> = contributions
        .iter()
        .flat_map(|from| from.answer.items.custom().iter().map(move |item| (item, from)))
        .collect();
    // Stable, so members stay in name order; and quick, as each member's items are sorted already.
    items.sort_by(|(a, _), (b, _)| a.key().cmp(&b.key()));
    let groups = items.chunk_by(|(a, _), (b, _)| rule != MergeRule::None && a.key() == b.key());
    let expected_size = groups.clone().count() * TYPICAL_ITEM_SIZE;
    let merged = groups.filter_map(<[_]>::split_first).map(|(&(item, from), rest)| {
        let selector = match rule {
            MergeRule::None => Some(Cow::Owned(labelled(item, from)?)),
            _ => item.about.selector.as_deref().map(Cow::Borrowed),
        };
        let sample = combine(rule, item.sample, rest.iter().map(|(item, _)| item.sample))?;
        Ok(Merged { item, selector, sample, is_v1beta1: version == "v1beta1" })
    });
    encode_list("MetricValueList", &format!("{}/{version}", Api::Custom.group()), merged, expected_size)
}

fn labelled(item: &Item, from: &Contribution) -> serde_json::Result<Box<RawValue>> {
    let mut selector: LabelSelector =
        serde_json::from_str(item.about.selector.as_deref().map_or("{}", RawValue::get))?;
    from.label(selector.match_labels.get_or_insert_default());
    serde_json::value::to_raw_value(&selector)
}

struct Merged<'a> {
    /// The first contributor's, which describes the object for all.
    item: &'a Item,
    selector: Option<Cow<'a, RawValue>>,
    sample: Sample,
    is_v1beta1: bool,
}

#[derive(serde::Serialize)]
struct Metric<'a> {
    name: &'a str,
    selector: Option<&'a RawValue>,
}

struct DescribedObject<'a>(&'a Item);

impl Serialize for Merged<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let metric = Metric { name: &self.item.about.metric, selector: self.selector.as_deref() };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("describedObject", &DescribedObject(self.item))?;
        if self.is_v1beta1 {
            map.serialize_entry("metricName", metric.name)?;
            map.serialize_entry("selector", &metric.selector)?;
        } else {
            map.serialize_entry("metric", &metric)?;
        }
        map.serialize_entry("timestamp", &self.sample.timestamp)?;
        if let Some(window) = self.sample.window_seconds {
            map.serialize_entry(if self.is_v1beta1 { "window" } else { "windowSeconds" }, &window)?;
        }
        map.serialize_entry("value", &self.sample.value)?;
        map.end()
    }
}

impl Serialize for DescribedObject<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Item { name, about, .. } = self.0;
        let fields: [(&str, &str); 7] = [
            ("kind", &about.kind),
            ("namespace", &about.namespace),
            ("name", name),
            ("uid", &about.uid),
            ("apiVersion", &about.api_version),
            ("resourceVersion", &about.resource_version),
            ("fieldPath", &about.field_path),
        ];
        serializer.collect_map(fields.into_iter().filter(|(_, value)| !value.is_empty()))
    }
}
