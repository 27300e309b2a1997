//! Merging custom metrics by described object, and writing them in either version.

use std::io::Write;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::combine::combine;
use super::{Contribution, MergeError, encode_list};
use crate::base::timestamp::Timestamp;
use crate::model::answer::Sample;
use crate::model::answer::custom::{Item, in_order};
use crate::model::query::{Api, MergeRule};

const TYPICAL_ITEM_SIZE: usize = 220;

pub(super) fn reply(
    contributions: &[Contribution],
    rule: MergeRule,
    version: &str,
) -> Result<Vec<u8>, MergeError> {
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

    let mut forms: Vec<Option<Box<Form>>> = contributions.iter().map(|_| None).collect();
    // The first contributor describes the object for all.
    let write = |json: &mut Vec<u8>, (&(first, _), rest): (&(usize, bool), &[(usize, bool)])| {
        let (item, member) = (items[first], members[first]);
        let sample = combine(rule, item.sample(), rest.iter().map(|(place, _)| items[*place].sample()))?;
        let form = match &mut forms[member] {
            Some(form) if form.about_id == item.about_id() => form,
            other => other.insert(
                Form::new(item, (rule == MergeRule::None).then(|| &contributions[member]), version)?.into(),
            ),
        };
        Ok(form.write(json, item.name, sample)?)
    };
    let api_version = format!("{}/{version}", Api::Custom.group());
    encode_list("MetricValueList", &api_version, groups.filter_map(<[_]>::split_first), write, expected_size)
}

/// An item's JSON without its name and sample, encoded once for all of a member's items that share it.
struct Form {
    about_id: u32,
    before_name: Vec<u8>,
    after_name: Vec<u8>,
    window_key: &'static str,
    /// The last timestamp and window, and the JSON from them up to the value.
    times: Option<(Option<Timestamp>, Option<i64>)>,
    before_value: Vec<u8>,
}

impl Form {
    fn new(item: Item<'_>, labelled_as: Option<&Contribution>, version: &str) -> serde_json::Result<Self> {
        let (about, is_v1beta1) = (item.about(), version == "v1beta1");
        let (mut before_name, mut after_name) = (br#"{"describedObject":{"#.to_vec(), Vec::new());
        let is_set = |(_, value): &(&str, &str)| !value.is_empty();
        for (key, value) in [("kind", about.kind), ("namespace", about.namespace)].into_iter().filter(is_set)
        {
            field(&mut before_name, key, value)?;
            before_name.push(b',');
        }
        before_name.extend(br#""name":"#);
        let rest = [
            ("uid", about.uid),
            ("apiVersion", about.api_version),
            ("resourceVersion", about.resource_version),
            ("fieldPath", about.field_path),
        ];
        for (key, value) in rest.into_iter().filter(is_set) {
            after_name.push(b',');
            field(&mut after_name, key, value)?;
        }
        after_name.extend(if is_v1beta1 { &b"},"[..] } else { br#"},"metric":{"# });
        field(&mut after_name, if is_v1beta1 { "metricName" } else { "name" }, about.metric)?;
        after_name.extend(br#","selector":"#);
        let selector = if about.selector.is_empty() { "null" } else { about.selector };
        if let Some(from) = labelled_as {
            let mut selector = serde_json::from_str::<Option<LabelSelector>>(selector)?.unwrap_or_default();
            from.label(selector.match_labels.get_or_insert_default());
            serde_json::to_writer(&mut after_name, &selector)?;
        } else {
            after_name.extend(selector.as_bytes());
        }
        after_name.extend(if is_v1beta1 { &b","[..] } else { b"}," });
        let window_key = if is_v1beta1 { "window" } else { "windowSeconds" };
        Ok(Self {
            about_id: item.about_id(),
            before_name,
            after_name,
            window_key,
            times: None,
            before_value: Vec::new(),
        })
    }

    fn write(&mut self, json: &mut Vec<u8>, name: &str, sample: Sample) -> serde_json::Result<()> {
        let times = (sample.timestamp, sample.window_seconds);
        if self.times.replace(times) != Some(times) {
            self.before_value.clear();
            field(&mut self.before_value, "timestamp", &sample.timestamp)?;
            if let Some(window) = sample.window_seconds {
                self.before_value.push(b',');
                field(&mut self.before_value, self.window_key, &window)?;
            }
            self.before_value.extend(br#","value":""#);
        }
        json.extend_from_slice(&self.before_name);
        serde_json::to_writer(&mut *json, name)?;
        json.extend_from_slice(&self.after_name);
        json.extend_from_slice(&self.before_value);
        write!(json, "{}\"}}", sample.value).map_err(serde_json::Error::io)
    }
}

fn field(json: &mut Vec<u8>, key: &str, value: &(impl serde::Serialize + ?Sized)) -> serde_json::Result<()> {
    serde_json::to_writer(&mut *json, key)?;
    json.push(b':');
    serde_json::to_writer(json, value)
}
