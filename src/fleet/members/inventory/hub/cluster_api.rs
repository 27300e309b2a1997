//! Cluster API's kubeconfig Secrets, with the labels and marks of their Clusters.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::discovered::Discovered;
use super::kubeconfig_secret::with_kubeconfig;
use super::secrets::{Fetched, Heading, Secrets, completed};
use super::{MemberSource, Metadata, Trouble, current, secrets};
use crate::cluster::kubeconfig::Guard;
use crate::cluster::objects::{ApiServer, Key, Object, Objects, State};
use crate::fleet::members::inventory::MemberSpec;

const API: &str = "clusters.cluster.x-k8s.io";
const NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const SUFFIX: &str = "-kubeconfig";

#[derive(PartialEq, Deserialize, Serialize)]
struct Cluster {
    metadata: Metadata,
}

impl Object for Cluster {
    const IS_METADATA: bool = true;
}

/// What is known of the Clusters.
#[derive(PartialEq)]
enum Clusters {
    Listed(BTreeMap<String, Metadata>),
    NotServed,
}

pub struct ClusterApi {
    guard: Guard,
    secrets: Secrets,
    watch: Discovered<Cluster>,
    /// The last that was learned.
    clusters: Option<Clusters>,
    hindrance: Option<Arc<str>>,
}

#[derive(PartialEq)]
pub struct Entry {
    cluster: Option<Metadata>,
    secret: (Metadata, Fetched),
}

impl ClusterApi {
    /// Secrets are not selected by their type, since the provider for AKS writes Opaque ones.
    pub fn new(guard: Guard, hub: &ApiServer, namespace: &str) -> Self {
        Self {
            guard,
            secrets: Secrets::watch(hub, secrets::collection(Some(namespace)).with_labels(NAME_LABEL)),
            watch: Discovered::new(hub, "cluster.x-k8s.io", "clusters", namespace),
            clusters: None,
            hindrance: None,
        }
    }

    /// Labels that have been read outlast any failure. Until then, only a lasting answer will do.
    async fn read_clusters(&mut self) -> Result<(), Trouble> {
        let read = self.watch.read(|state| {
            if matches!(state, State::Absent) {
                return Ok(Clusters::NotServed);
            }
            let all = current(state, API)?.iter();
            Ok(Clusters::Listed(all.map(|(key, one)| (key.name.clone(), one.metadata.clone())).collect()))
        });
        let read = read.await.unwrap_or_else(|failure| Err(Trouble::undiscovered(API, &failure)));
        self.hindrance = None;
        match (read, &self.clusters) {
            (Err(trouble), None) => return Err(trouble),
            (Err(Trouble::Loading), _) => {}
            (Err(Trouble::Unreadable(why)), _) => self.hindrance = Some(why),
            (Ok(clusters), _) => self.clusters = Some(clusters),
        }
        Ok(())
    }
}

fn cluster_name(secret: &Key) -> Option<&str> {
    secret.name.strip_suffix(SUFFIX)
}

/// A cluster's CA keys have the same label, so only the name tells its kubeconfig. The providers for EKS and GKE label
/// a second one, for people, as if it were that of a cluster `NAME-user`; but a real cluster may be called so too.
fn is_member(
    key: &Key,
    heading: &Heading,
    all: &Objects<Heading>,
    clusters: Option<&BTreeMap<String, Metadata>>,
) -> bool {
    let label = heading.metadata.about.labels.get(NAME_LABEL);
    let Some(name) = cluster_name(key).filter(|name| label.is_some_and(|label| label == name)) else {
        return false;
    };
    let Some(stem) = name.strip_suffix("-user") else { return true };
    let twin = all.get(&Key { name: format!("{stem}{SUFFIX}"), ..key.clone() });
    let shares_owner =
        heading.controller().is_some() && twin.and_then(Heading::controller) == heading.controller();
    !shares_owner && clusters.is_none_or(|clusters| clusters.contains_key(name))
}

impl MemberSource for ClusterApi {
    const NAME: &'static str = "cluster-api";
    type Entry = Entry;

    async fn list(&mut self) -> Result<Vec<(Key, Entry)>, Trouble> {
        let has_clusters = self.read_clusters().await;
        let listed = if let Some(Clusters::Listed(listed)) = &self.clusters { Some(listed) } else { None };
        // Read in any case, or a change that is never taken would wake us in a tight loop.
        let secrets = self.secrets.read(|key, heading, all| is_member(key, heading, all, listed)).await?;
        has_clusters?;
        let entry = |(key, secret)| {
            let cluster = listed.zip(cluster_name(&key)).and_then(|(listed, name)| listed.get(name)).cloned();
            (key, Entry { cluster, secret })
        };
        Ok(secrets.into_iter().map(entry).collect())
    }

    fn hindrance(&self) -> Option<Arc<str>> {
        self.secrets.hindrance().or(self.hindrance.clone())
    }

    async fn changed(&self) {
        tokio::select! {
            () = self.secrets.changed() => {}
            () = self.watch.changed() => {}
        }
    }

    fn translate(&self, key: &Key, entry: &Entry) -> MemberSpec {
        let (name, (about, fetched)) = (cluster_name(key).unwrap_or(&key.name), &entry.secret);
        let mut member = entry.cluster.clone().unwrap_or_default().member(name, Self::NAME, "Secret", key);
        about.describe(&mut member);
        completed(member, fetched, |member, secret| with_kubeconfig(member, secret, &["value"], &self.guard))
    }
}
