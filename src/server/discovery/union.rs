//! The union of members' lists of metrics.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::render::{Group, Resource};
use crate::fleet::{Roster, Service};
use crate::model::answer::catalog::Catalog;
use crate::model::query::{Api, CLUSTER_SCOPED, Measured, PerApi};

/// The hub holds all of discovery in memory, and hands it to every client.
const MAX_ENTRIES: usize = 50_000;
/// Older clients take an empty list for a failure. The slash keeps the hub's controllers away from it.
const CUSTOM_PLACEHOLDER: &str = "placeholders.fleetmetrics.dev/none";
/// The one that KEDA and other Go adapters use.
const EXTERNAL_PLACEHOLDER: &str = "externalmetrics";

/// The different lists that members have, shortest first, so that a huge one is the one to be cut.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Catalogs(PerApi<Vec<Arc<Catalog>>>);

impl Catalogs {
    pub fn of(roster: &Roster, own: &Arc<Catalog>) -> Self {
        Self(PerApi::from_fn(|api| {
            let mut seen = HashSet::new();
            let served = roster.entries().filter_map(|entry| match &entry.facts.apis[api] {
                Service::Serving(serving) => Some(&serving.catalog),
                _ => None,
            });
            let mut catalogs: Vec<_> =
                served.filter(|catalog| seen.insert(Arc::as_ptr(catalog))).cloned().collect();
            catalogs.extend((api == Api::Custom).then(|| Arc::clone(own)));
            catalogs.sort_by_key(|catalog| catalog.entries().len());
            catalogs
        }))
    }

    pub fn group(&self, api: Api) -> Group<'_> {
        let resources = match api {
            Api::Custom => self.custom(),
            Api::External => self.external(),
            Api::Resource => [Measured::Nodes, Measured::Pods]
                .map(|of| Resource::new(of.resource(), of == Measured::Pods, of.kind(), &["get", "list"]))
                .into(),
        };
        Group { name: api.group(), versions: api.versions(), resources }
    }

    /// Sorted, and never empty.
    fn names(&self, api: Api, placeholder: &'static str) -> BTreeSet<&str> {
        let mut names = BTreeSet::new();
        for entry in self.0[api].iter().flat_map(|catalog| catalog.entries()) {
            if names.len() < MAX_ENTRIES && *entry.name != *CUSTOM_PLACEHOLDER {
                names.insert(&*entry.name);
            }
        }
        if names.is_empty() { [placeholder].into() } else { names }
    }

    fn external(&self) -> Vec<Resource<'_>> {
        let names = self.names(Api::External, EXTERNAL_PLACEHOLDER).into_iter();
        names.map(|name| Resource::new(name, true, "ExternalMetricValueList", &["get"])).collect()
    }

    /// The hub refuses a list in which one resource has two scopes, so members' disagreements are settled here.
    fn custom(&self) -> Vec<Resource<'_>> {
        fn resource(name: &str) -> &str {
            name.split('/').next().unwrap_or_default()
        }
        let entries = self.0[Api::Custom].iter().flat_map(|catalog| catalog.entries());
        let namespaced = entries.filter(|entry| entry.namespaced).map(|entry| resource(&entry.name));
        let namespaced: HashSet<_> = namespaced.filter(|name| !CLUSTER_SCOPED.contains(name)).collect();
        let names = self.names(Api::Custom, CUSTOM_PLACEHOLDER).into_iter();
        names
            .map(|name| Resource::new(name, namespaced.contains(resource(name)), "MetricValueList", &["get"]))
            .collect()
    }
}
