//! A member's `PodMetrics` and `NodeMetrics`, alone or in a list.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::value::RawValue;

use super::json::{self, Expected, List, Text};
use super::{Failure, Labels};
use crate::base::duration;
use crate::base::timestamp::Timestamp;
use crate::model::query::{Api, Measured, ResourceTarget};

#[derive(Debug)]
pub struct Item {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub created: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Labels,
    pub timestamp: Option<Timestamp>,
    /// A valid Go duration.
    pub window: Box<str>,
    pub usage: Usage,
}

/// Valid quantities by resource name, spelled as the member spelled them.
#[derive(Debug, Serialize)]
pub enum Usage {
    #[serde(rename = "usage")]
    Node(Labels),
    #[serde(rename = "containers")]
    Pod(Box<[Container]>),
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Container {
    name: Box<str>,
    #[serde(default, deserialize_with = "quantities")]
    usage: Labels,
}

impl Usage {
    /// That of the container with this name, or else all its parts.
    pub fn of<'a>(&'a self, container: Option<&'a str>) -> impl Iterator<Item = &'a Labels> {
        let containers = if let Self::Pod(containers) = self { &containers[..] } else { &[] };
        let named = containers.iter().filter(move |one| Some(&*one.name) == container).map(|one| &one.usage);
        self.parts().filter(move |_| container.is_none()).chain(named)
    }

    /// The node's, or each container's.
    pub fn parts(&self) -> impl Iterator<Item = &Labels> {
        let (node, containers) = match self {
            Self::Node(usage) => (Some(usage), &[][..]),
            Self::Pod(containers) => (None, &containers[..]),
        };
        node.into_iter().chain(containers.iter().map(|container| &container.usage))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireItem<'a> {
    #[serde(borrow, default)]
    kind: Text<'a>,
    #[serde(borrow, default)]
    api_version: Text<'a>,
    #[serde(borrow)]
    metadata: WireMetadata<'a>,
    timestamp: Option<Timestamp>,
    window: Option<Box<str>>,
    #[serde(default, deserialize_with = "quantities")]
    usage: Labels,
    containers: Option<Box<[Container]>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireMetadata<'a> {
    name: Box<str>,
    #[serde(borrow, default)]
    namespace: Text<'a>,
    creation_timestamp: Option<Timestamp>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    annotations: Labels,
}

fn quantities<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    let usage = Option::<BTreeMap<Box<str>, &RawValue>>::deserialize(deserializer)?.unwrap_or_default();
    let checked = usage
        .into_iter()
        .map(|(name, raw)| json::quantity(raw).map(|_| (name, json::quantity_text(raw.get()).into())));
    checked.collect::<Result<BTreeMap<_, _>, _>>().map(Labels::from).map_err(de::Error::custom)
}

pub(super) fn parse(target: &ResourceTarget, body: &[u8], max_weight: usize) -> Result<List<Item>, Failure> {
    let mut list = List::new();
    let mut add = |wire: WireItem<'_>| {
        let item = item(target, wire)?;
        // The caller may have been authorized for this field selector alone, so it is not left to the member.
        if !target.fields.matches(&item.namespace, &item.name) {
            return Ok(());
        }
        let maps = item.usage.parts().chain([&item.labels, &item.annotations]);
        let on_heap = maps.map(|map| size_of::<Container>() + map.weight()).sum::<usize>();
        let names = if let Usage::Pod(containers) = &item.usage {
            containers.iter().map(|c| c.name.len()).sum()
        } else {
            0
        };
        let texts = item.namespace.len() + item.name.len() + item.window.len();
        list.push(item, on_heap + names + texts, max_weight)
    };
    if target.name.is_some() {
        let wire: WireItem<'_> = json::item(json::text(body)?).map_err(Failure::invalid)?;
        if &*wire.kind != target.measured.kind() || !Api::Resource.owns(&wire.api_version) {
            return Err(Failure::invalid(format_args!("expected a {}", target.measured.kind())));
        }
        add(wire).map_err(Failure::invalid)?;
    } else {
        let expected = Expected {
            kind: target.measured.list_kind(),
            api_version: &|v| Api::Resource.owns(v),
            entries: "items",
        };
        json::read_list(json::text(body)?, &expected, |raw: &RawValue| add(json::item(raw.get())?))?;
    }
    list.items.shrink_to_fit();
    Ok(list)
}

fn item(target: &ResourceTarget, wire: WireItem<'_>) -> Result<Item, String> {
    let WireMetadata { name, namespace, creation_timestamp: created, labels, annotations } = wire.metadata;
    let is_other = |asked: Option<&str>, given: &str| asked.is_some_and(|asked| asked != given);
    if name.is_empty()
        || is_other(target.name.as_deref(), &name)
        || is_other(target.namespace.as_deref(), &namespace)
    {
        return Err("an item describes an object that was not asked for".into());
    }
    let window = wire.window.unwrap_or_else(|| "0s".into());
    duration::parse(&window).map_err(|error| format!("a window is {error}"))?;
    let usage = match target.measured {
        Measured::Nodes => Usage::Node(wire.usage),
        Measured::Pods => Usage::Pod(wire.containers.unwrap_or_default()),
    };
    Ok(Item {
        namespace: (*namespace).into(),
        name,
        created,
        labels,
        annotations,
        timestamp: wire.timestamp,
        window,
        usage,
    })
}
