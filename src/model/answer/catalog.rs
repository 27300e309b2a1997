//! A member's list of metrics, from its discovery document.

use std::borrow::Cow;

use serde::Deserialize;

use super::Failure;
use super::json::{self, Expected, Text};
use crate::model::query::{Api, is_safe_segment};

/// A list never gates a query, so cutting it loses little, and it keeps one member from swamping the hub's discovery.
const MAX_ENTRIES: usize = 20_000;
const MAX_NAME_LENGTH: usize = 320;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry {
    /// `RESOURCE/METRIC`, or an external metric.
    pub name: Box<str>,
    pub namespaced: bool,
}

/// Sorted entries.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Catalog(Vec<Entry>);

#[derive(Deserialize)]
struct WireEntry<'a> {
    #[serde(borrow, default)]
    name: Text<'a>,
    namespaced: Option<bool>,
}

impl Catalog {
    /// Reads an `APIResourceList`, and keeps the entries that can be queried and whose subject is `wanted`.
    pub fn parse(api: Api, body: &[u8], wanted: impl Fn(&str) -> bool) -> Result<Self, Failure> {
        let mut entries = Vec::new();
        let expected = Expected { kind: "APIResourceList", api_version: &|_| true, entries: "resources" };
        json::read_list(json::text(body)?, &expected, |entry: WireEntry<'_>| {
            if entries.len() < MAX_ENTRIES
                && subject(api, &entry.name).is_some_and(|subject| wanted(&subject))
            {
                entries
                    .push(Entry { name: (*entry.name).into(), namespaced: entry.namespaced == Some(true) });
            }
            Ok(())
        })?;
        entries.sort_unstable();
        entries.dedup();
        entries.shrink_to_fit();
        Ok(Self(entries))
    }

    pub fn of_namespaced(names: impl Iterator<Item = String>) -> Self {
        let mut entries: Vec<_> = names.map(|name| Entry { name: name.into(), namespaced: true }).collect();
        entries.sort_unstable();
        Self(entries)
    }

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }
}

/// What a query for this entry would have as its subject, if there can be such a query.
fn subject(api: Api, name: &str) -> Option<Cow<'_, str>> {
    match api {
        _ if name.len() > MAX_NAME_LENGTH => None,
        Api::Custom => name
            .split_once('/')
            .filter(|(a, b)| is_safe_segment(a) && is_safe_segment(b))
            .map(|_| name.into()),
        Api::External => is_safe_segment(name).then(|| format!("external/{name}").into()),
        // Its two resources are always listed.
        Api::Resource => None,
    }
}
