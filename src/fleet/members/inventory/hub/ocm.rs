//! Open Cluster Management's ManagedClusters, each with the token of a ManagedServiceAccount.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::secrets::{Fetched, Secret, Secrets};
use super::{MemberSource, Metadata, Trouble, current, secrets};
use crate::cluster::http::{Authorization, Endpoint, Material, Server, Trust};
use crate::cluster::kubeconfig;
use crate::cluster::objects::{ApiServer, Collection, Key, Mirror, Object};
use crate::fleet::members::inventory::MemberSpec;
use crate::model::query::encode_path;

const API: &str = "managedclusters.cluster.open-cluster-management.io";

/// The user server of the cluster-proxy add-on. It ends TLS, so a member's own CA says nothing of it.
#[derive(Clone)]
pub struct ClusterProxy {
    pub server: Server,
    pub trust: Trust,
}

/// Its fields are untyped, so that a bad one costs only this cluster.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct ManagedCluster {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    hub_accepts_client: Value,
    managed_cluster_client_configs: Value,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Status {
    conditions: Value,
}

impl Object for ManagedCluster {
    /// Whether it is available does not matter: that is about its agent's lease, and its workloads may be running.
    fn is_kept(&self) -> bool {
        let holds = |kind: &str| {
            let mut conditions = self.status.conditions.as_array().into_iter().flatten();
            conditions.any(|condition| condition["type"] == kind && condition["status"] == "True")
        };
        self.metadata.deletion_timestamp.is_none()
            && self.spec.hub_accepts_client == true
            && holds("HubAcceptedManagedCluster")
            && holds("ManagedClusterJoined")
    }
}

pub struct Ocm {
    /// Without one, members are dialled directly.
    proxy: Option<ClusterProxy>,
    account: String,
    clusters: Mirror<ManagedCluster>,
    last_clusters: Option<BTreeMap<String, ManagedCluster>>,
    hindrance: Option<Arc<str>>,
    tokens: Secrets,
}

impl Ocm {
    /// An account's Secret has its name, in the cluster's namespace. Selecting by that lets a role name it alone.
    pub fn new(proxy: Option<ClusterProxy>, account: &str, hub: &ApiServer) -> Self {
        let clusters = Collection::new("cluster.open-cluster-management.io/v1", None, "managedclusters");
        let tokens = secrets::collection(None).with_fields(&format!("metadata.name={account}"));
        Self {
            proxy,
            account: account.into(),
            clusters: Mirror::start(hub.clone(), clusters),
            last_clusters: None,
            hindrance: None,
            tokens: Secrets::watch(hub, tokens),
        }
    }

    fn endpoint(&self, name: &str, cluster: &ManagedCluster, secret: &Fetched) -> anyhow::Result<Endpoint> {
        let secret = Secret::of(secret)?;
        let token = secret.text("token")?;
        ensure!(!token.is_empty(), "its Secret's token is empty");
        if let Some(ClusterProxy { server, trust }) = &self.proxy {
            return Ok(Endpoint {
                trust: trust.clone(),
                authorization: Some(Authorization::Bearer(Material::inline(token))),
                ..Endpoint::anonymous(format!("{server}{}", encode_path(&[name])).parse()?)
            });
        }
        let is_given = |value: &Value| value.as_str().is_some_and(|text| !text.is_empty());
        let mut addresses = cluster.spec.managed_cluster_client_configs.as_array().into_iter().flatten();
        let address = addresses
            .find(|address| is_given(&address["url"]))
            .context("it has no URL in spec.managedClusterClientConfigs, and --ocm-proxy-url is not set")?;
        let (published, own) = (&address["caBundle"], json!(secret.data.get("ca.crt")));
        let authority = if is_given(published) { published } else { &own };
        let cluster = json!({"server": address["url"], "certificate-authority-data": authority});
        kubeconfig::endpoint_of(&cluster, &json!({"token": token}))
    }
}

impl MemberSource for Ocm {
    const NAME: &'static str = "ocm";
    type Entry = (ManagedCluster, Fetched);

    async fn list(&mut self) -> Result<Vec<(Key, Self::Entry)>, Trouble> {
        let listed = self.clusters.read(|state| {
            Ok(current(state, API)?.iter().map(|(key, one)| (key.name.clone(), one.clone())).collect())
        });
        // Tokens go on rotating while the clusters cannot be read.
        let trouble = listed.map(|listed| self.last_clusters = Some(listed)).err();
        let clusters = self.last_clusters.as_ref();
        let tokens =
            self.tokens.read(|key, _, _| clusters.is_some_and(|all| all.contains_key(&key.namespace))).await;
        self.hindrance = match trouble {
            Some(Trouble::Unreadable(why)) if clusters.is_some() => Some(why),
            Some(trouble) => return Err(trouble),
            None => None,
        };
        let mut tokens: HashMap<_, _> =
            tokens?.into_iter().map(|(key, (_, secret))| (key.namespace, secret)).collect();
        let entry = |(name, cluster): (&String, &ManagedCluster)| {
            let lacking = || {
                let account = &self.account;
                Err(format!(
                    "the Secret {name}/{account} does not exist: create a ManagedServiceAccount of that name"
                )
                .into())
            };
            let key = Key { namespace: String::new(), name: name.clone() };
            (key, (cluster.clone(), tokens.remove(name).unwrap_or_else(lacking)))
        };
        Ok(clusters.into_iter().flatten().map(entry).collect())
    }

    fn hindrance(&self) -> Option<Arc<str>> {
        self.hindrance.clone().or(self.tokens.hindrance())
    }

    async fn changed(&self) {
        tokio::select! {
            () = self.clusters.changed() => {}
            () = self.tokens.changed() => {}
        }
    }

    fn translate(&self, key: &Key, (cluster, secret): &Self::Entry) -> MemberSpec {
        let member = cluster.metadata.member(&key.name, Self::NAME, "ManagedCluster", key);
        member.with_endpoint(self.endpoint(&key.name, cluster, secret))
    }
}
