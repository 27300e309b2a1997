//! The shapes of discovery documents.

use serde::Serialize;
use serde_json::{Value, json};

use crate::server::members;

pub(super) struct Group<'a> {
    pub name: &'static str,
    /// The preferred one comes first.
    pub versions: &'static [&'static str],
    /// Sorted by name.
    pub resources: Vec<Resource<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Resource<'a> {
    name: &'a str,
    singular_name: &'static str,
    namespaced: bool,
    kind: &'static str,
    verbs: &'static [&'static str],
}

impl<'a> Resource<'a> {
    pub fn new(name: &'a str, namespaced: bool, kind: &'static str, verbs: &'static [&'static str]) -> Self {
        Self { name, singular_name: "", namespaced, kind, verbs }
    }

    /// The resource, and the subresource if it is one.
    fn split(&self) -> (&'a str, Option<&'a str>) {
        self.name.split_once('/').map_or((self.name, None), |(parent, sub)| (parent, Some(sub)))
    }
}

pub(super) fn members_group() -> Group<'static> {
    let resource = Resource::new(members::RESOURCE, false, members::KIND, &["get", "list"]);
    let resources = vec![Resource { singular_name: "fleetmember", ..resource }];
    Group { name: members::GROUP, versions: &[members::VERSION], resources }
}

fn group_fields(group: &Group<'_>) -> Value {
    let listed = |version| json!({"groupVersion": format!("{}/{version}", group.name), "version": version});
    let versions: Vec<_> = group.versions.iter().map(listed).collect();
    json!({"name": group.name, "preferredVersion": versions.first(), "versions": versions})
}

pub(super) fn group_list(groups: &[Group<'_>]) -> Value {
    json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups.iter().map(group_fields).collect::<Value>()})
}

pub(super) fn group(group: &Group<'_>) -> Value {
    let mut document = group_fields(group);
    (document["kind"], document["apiVersion"]) = ("APIGroup".into(), "v1".into());
    document
}

// The long lists below have types of their own: as a `Value`, each entry would take a kilobyte.

pub(super) fn resource_list<'a>(group: &'a Group<'_>, version: &str) -> impl Serialize + 'a {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct ResourceList<'a> {
        kind: &'static str,
        api_version: &'static str,
        group_version: String,
        resources: &'a [Resource<'a>],
    }
    let group_version = format!("{}/{version}", group.name);
    ResourceList { kind: "APIResourceList", api_version: "v1", group_version, resources: &group.resources }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DiscoveryList<'a> {
    kind: &'static str,
    api_version: String,
    metadata: Value,
    items: Vec<GroupDiscovery<'a>>,
}

#[derive(Serialize)]
struct GroupDiscovery<'a> {
    metadata: Value,
    versions: Vec<VersionDiscovery<'a>>,
}

#[derive(Serialize)]
struct VersionDiscovery<'a> {
    version: &'static str,
    freshness: &'static str,
    resources: Vec<ResourceDiscovery<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResourceDiscovery<'a> {
    resource: &'a str,
    /// Empty for the mere parent of subresources, which clients then do not list.
    response_kind: Kind,
    scope: &'static str,
    singular_resource: &'static str,
    verbs: &'static [&'static str],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    subresources: Vec<SubresourceDiscovery<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SubresourceDiscovery<'a> {
    subresource: &'a str,
    response_kind: Kind,
    verbs: &'static [&'static str],
}

#[derive(Default, Serialize)]
struct Kind {
    group: &'static str,
    version: &'static str,
    kind: &'static str,
}

pub(super) fn aggregated<'a>(groups: &[Group<'a>], format_version: &str) -> impl Serialize + 'a {
    let items = groups.iter().map(|group| GroupDiscovery {
        metadata: json!({"name": group.name}),
        versions: group.versions.iter().map(|version| version_discovery(group, version)).collect(),
    });
    DiscoveryList {
        kind: "APIGroupDiscoveryList",
        api_version: format!("apidiscovery.k8s.io/{format_version}"),
        metadata: json!({}),
        items: items.collect(),
    }
}

fn version_discovery<'a>(group: &Group<'a>, version: &'static str) -> VersionDiscovery<'a> {
    let kind = |entry: &Resource<'_>| Kind { group: group.name, version, kind: entry.kind };
    let families = group.resources.chunk_by(|a, b| a.split().0 == b.split().0);
    let resources = families.filter_map(|family| {
        let first = family.first()?;
        let itself = family.iter().find(|entry| entry.split().1.is_none());
        let subresources = family.iter().filter_map(|entry| {
            Some(SubresourceDiscovery {
                subresource: entry.split().1?,
                response_kind: kind(entry),
                verbs: entry.verbs,
            })
        });
        Some(ResourceDiscovery {
            resource: first.split().0,
            response_kind: itself.map(kind).unwrap_or_default(),
            scope: if first.namespaced { "Namespaced" } else { "Cluster" },
            singular_resource: first.singular_name,
            verbs: itself.map_or(&[], |itself| itself.verbs),
            subresources: subresources.collect(),
        })
    });
    VersionDiscovery { version, freshness: "Current", resources: resources.collect() }
}
