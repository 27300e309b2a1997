//! A member's list of metrics, from its discovery document.

use serde::Deserialize;

use super::Failure;
use super::json::{self, Expected, Text};
use crate::query::{Api, is_safe_segment};

/// A list never gates a query, so cutting it loses little, and it keeps one member from swamping the hub's discovery.
const MAX_ENTRIES: usize = 20_000;
const MAX_NAME_LENGTH: usize = 320;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry {
    /// `RESOURCE/METRIC`.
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
        json::read_list(body, &expected, |entry: WireEntry<'_>| {
            if entries.len() < MAX_ENTRIES && is_queryable(api, &entry.name) && wanted(&entry.name) {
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

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }
}

fn is_queryable(api: Api, name: &str) -> bool {
    name.len() <= MAX_NAME_LENGTH
        && match api {
            Api::Custom => {
                name.split_once('/').is_some_and(|(a, b)| is_safe_segment(a) && is_safe_segment(b))
            }
        }
}
