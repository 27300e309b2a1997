//! Cluster API's kubeconfig Secrets, with the labels and marks of their Clusters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::discovered::Discovered;
use super::kubeconfig_secret::with_kubeconfig;
use super::secrets::{Fetched, Heading, Secrets, completed};
use super::{MemberSource, Metadata, Trouble, current, secrets};
use crate::cluster::kubeconfig::Guard;
use crate::cluster::objects::{ApiServer, Key, Object, Objects, State};
use crate::fleet::members::inventory::MemberSpec;
use crate::scaling::hpa::Condition;

const API: &str = "clusters.cluster.x-k8s.io";
const NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const SUFFIX: &str = "-kubeconfig";

#[derive(Clone, PartialEq, Deserialize, Serialize)]
struct Cluster {
    metadata: Metadata,
    status: Option<Status>,
}

impl Object for Cluster {}

/// Whether a Cluster's control plane has been initialized. One that has been moved or restored has no status at first.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(from = "WireStatus")]
struct Status(Option<bool>);

/// The fields of `v1beta1` and `v1beta2`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    phase: String,
    control_plane_ready: bool,
    initialization: Option<Initialization>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Initialization {
    control_plane_initialized: bool,
}

impl From<WireStatus> for Status {
    fn from(status: WireStatus) -> Self {
        let condition =
            status.conditions.iter().flatten().find(|one| one.r#type == "ControlPlaneInitialized");
        let signs = [
            condition.map(|condition| condition.truth() == Some(true)),
            status.initialization.map(|so_far| so_far.control_plane_initialized),
            status.control_plane_ready.then_some(true),
            matches!(&*status.phase, "Pending" | "Provisioning").then_some(false),
        ];
        Self(signs.into_iter().flatten().max())
    }
}

/// What is known of the Clusters.
#[derive(PartialEq)]
enum Clusters {
    Listed(BTreeMap<String, Cluster>),
    NotServed,
}

pub struct ClusterApi {
    guard: Guard,
    secrets: Secrets,
    watch: Discovered<Cluster>,
    /// The last that was learned.
    clusters: Option<Clusters>,
    /// The Secrets of the last list. A member stays one while its status is lost and worked out again.
    members: BTreeSet<Key>,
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
            members: BTreeSet::new(),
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
            Ok(Clusters::Listed(all.map(|(key, one)| (key.name.clone(), one.clone())).collect()))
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
    clusters: Option<&BTreeMap<String, Cluster>>,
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
        // The Secret is written before the first machine exists.
        let is_being_created = |key: &Key| {
            let status = listed.zip(cluster_name(key)).and_then(|(listed, name)| listed.get(name)?.status);
            status == Some(Status(Some(false))) && !self.members.contains(key)
        };
        // Read in any case, or a change that is never taken would wake us in a tight loop.
        let secrets = self
            .secrets
            .read(|key, heading, all| is_member(key, heading, all, listed) && !is_being_created(key))
            .await?;
        has_clusters?;
        self.members = secrets.iter().map(|(key, _)| key.clone()).collect();
        let entry = |(key, secret)| {
            let cluster = listed.zip(cluster_name(&key)).and_then(|(listed, name)| listed.get(name));
            let cluster = cluster.map(|cluster| cluster.metadata.clone());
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_status_that_says_so_makes_a_cluster_uninitialized() {
        let condition = |truth| json!([{"type": "ControlPlaneInitialized", "status": truth}]);
        for (status, wanted) in [
            (json!({}), None),
            (json!({"phase": "Provisioning"}), Some(false)),
            (json!({"phase": "Provisioned", "conditions": condition("False")}), Some(false)),
            (json!({"initialization": {"infrastructureProvisioned": true}}), Some(false)),
            (json!({"phase": "Provisioning", "conditions": condition("True")}), Some(true)),
            (
                json!({"initialization": {"controlPlaneInitialized": true}, "conditions": condition("Unknown")}),
                Some(true),
            ),
        ] {
            assert_eq!(Status::deserialize(&status).unwrap().0, wanted, "{status}");
        }
    }
}
