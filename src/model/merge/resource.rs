//! Pod and node metrics. They are not merged: each item says which member it is from.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::json::serialized;
use super::{Contribution, Json, MergeError};
use crate::base::quantity::{Quantity, QuantityError};
use crate::base::table::{Column, Row, Table};
use crate::base::text::{list_within, printable, quoted};
use crate::base::timestamp::Timestamp;
use crate::model::answer::Labels;
use crate::model::answer::resource::{Item, Usage};
use crate::model::query::{Api, MEMBER_LABEL, ORIGIN_LABEL, ResourceTarget, STATE_LABEL};

/// `karmadactl top` reads it.
const KARMADA_ANNOTATION: &str = "resource.karmada.io/query-from-cluster";
const TYPICAL_ITEM_SIZE: usize = 450;
const MEMBER_LIST_SIZE: usize = 1024;
/// Members choose the resources' names, and each becomes a cell of every row.
const MAX_USAGE_COLUMNS: usize = 16;

type Sourced<'a> = (&'a Item, &'a Contribution);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WireItem<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    api_version: Option<&'a str>,
    metadata: WireMetadata<'a>,
    timestamp: Option<Timestamp>,
    window: &'a str,
    #[serde(flatten)]
    usage: &'a Usage,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WireMetadata<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    namespace: &'a str,
    creation_timestamp: Option<Timestamp>,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    labels: &'a Labels,
    annotations: BTreeMap<String, String>,
}

impl<'a> WireItem<'a> {
    fn in_list((item, from): Sourced<'a>) -> Self {
        let Item { namespace, name, labels, timestamp, window, usage, .. } = item;
        let mut annotations = item.annotations.to_map();
        from.label(&mut annotations);
        annotations.retain(|key, value| key != STATE_LABEL || value == "held");
        annotations.insert(KARMADA_ANNOTATION.into(), from.member.to_string());
        let metadata =
            WireMetadata { name, namespace, creation_timestamp: item.created, labels, annotations };
        Self { kind: None, api_version: None, metadata, timestamp: *timestamp, window, usage }
    }

    fn alone(sourced: Sourced<'a>, target: &ResourceTarget, api_version: &'a str) -> Self {
        Self { kind: Some(target.measured.kind()), api_version: Some(api_version), ..Self::in_list(sourced) }
    }
}

/// The member, and below a hub the member there.
fn whereabouts((item, from): Sourced<'_>) -> String {
    let below = item.annotations.get(ORIGIN_LABEL).or(item.annotations.get(MEMBER_LABEL));
    below.map_or_else(|| from.member.to_string(), |below| format!("{}/{}", from.member, printable(below)))
}

/// By namespace, name and member.
fn sorted<'a>(
    contributions: &'a [Contribution],
    target: &ResourceTarget,
) -> Result<Vec<Sourced<'a>>, MergeError> {
    let mut items: Vec<Sourced<'a>> = contributions
        .iter()
        .flat_map(|from| from.answer.items.resource().iter().map(move |item| (item, from)))
        .collect();
    items.sort_by_key(|(item, _)| (&item.namespace, &item.name));
    match (&target.name, items.as_slice()) {
        (Some(name), [_, _, ..]) => Err(MergeError::Ambiguous(format!(
            "{} {} is in several members: {}. Pick one with labelSelector={MEMBER_LABEL}=NAME, or list them all with \
             fieldSelector=metadata.name={name}",
            target.measured.kind(),
            quoted(name),
            list_within(items.iter().copied().map(whereabouts), ", ", MEMBER_LIST_SIZE),
        ))),
        _ => Ok(items),
    }
}

pub(super) fn reply(
    contributions: &[Contribution],
    target: &ResourceTarget,
    version: &str,
) -> Result<Json, MergeError> {
    let (items, api_version) =
        (sorted(contributions, target)?, format!("{}/{version}", Api::Resource.group()));
    if let (Some(_), [only]) = (&target.name, items.as_slice()) {
        return Ok(serde_json::to_vec(&WireItem::alone(*only, target, &api_version))?.into());
    }
    let expected_size = items.len() * TYPICAL_ITEM_SIZE;
    let items = items.into_iter().map(|sourced| Ok(WireItem::in_list(sourced)));
    Json::of_list(target.measured.list_kind(), &api_version, items, serialized, expected_size)
}

/// The columns of metrics-server, and the member.
pub(super) fn table(
    contributions: &[Contribution],
    target: &ResourceTarget,
    version: &str,
) -> Result<Table, MergeError> {
    let (items, api_version) =
        (sorted(contributions, target)?, format!("{}/{version}", Api::Resource.group()));
    let mut resources = BTreeSet::from(["cpu", "memory"]);
    for (name, _) in items.iter().flat_map(|(item, _)| item.usage.parts()).flat_map(Labels::iter) {
        resources.extend((resources.len() < MAX_USAGE_COLUMNS).then_some(name));
    }
    let rows = items.iter().map(|&(item, from)| {
        let mut cells = vec![item.name.to_string()];
        for resource in &resources {
            cells.push(
                total(&item.usage, resource)?.map_or_else(|| "<unknown>".into(), |sum| sum.to_string()),
            );
        }
        cells.extend([item.window.to_string(), whereabouts((item, from))]);
        let object: Value = serde_json::to_value(WireItem::alone((item, from), target, &api_version))?;
        Ok(Row { cells, object })
    });
    let names = resources.iter().copied().chain(["Window", "Member"]);
    let columns = [Column::name()].into_iter().chain(names.map(Column::new)).collect();
    Ok(Table { columns, rows: rows.collect::<Result<_, MergeError>>()? })
}

/// `None` if nothing reports the resource, which is not the same as using none.
fn total(usage: &Usage, resource: &str) -> Result<Option<Quantity>, QuantityError> {
    let mut texts = usage.parts().filter_map(|part| part.get(resource));
    texts.try_fold(None, |sum: Option<Quantity>, text| {
        sum.unwrap_or_default().checked_add(text.parse()?).map(Some)
    })
}
