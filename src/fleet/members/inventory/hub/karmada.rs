//! Karmada's Clusters, and the Secrets that they name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, ensure};
use futures::FutureExt;
use futures::future::select_all;
use http::{HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::secrets::{Cache, Fetched, Heading, Secret};
use super::{MemberSource, Metadata, Trouble, current, secrets};
use crate::base::label;
use crate::base::text::quoted;
use crate::cluster::http::Endpoint;
use crate::cluster::kubeconfig::{self, Node};
use crate::cluster::objects::{ApiServer, Collection, Key, Mirror, Object};
use crate::fleet::members::inventory::MemberSpec;
use crate::model::answer::{Cause, Failure};

/// With Secrets in more namespaces than this, the rest share one watch of all namespaces.
const MAX_NAMESPACE_WATCHES: usize = 16;

/// Its fields are untyped, so that a bad one costs only this Cluster.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Cluster {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    api_endpoint: Value,
    secret_ref: Value,
    #[serde(rename = "insecureSkipTLSVerification")]
    insecure: Value,
    #[serde(rename = "proxyURL")]
    proxy_url: Value,
    proxy_header: Value,
}

/// The rest of a Cluster's status is large, and changes all the time.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Status {
    conditions: Value,
}

impl Object for Cluster {
    fn is_kept(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
    }
}

pub struct Karmada {
    hub: ApiServer,
    clusters: Mirror<Cluster>,
    /// By namespace; `None` is all of them.
    headings: BTreeMap<Option<String>, Mirror<Heading>>,
    cache: Cache,
    /// Clusters come from an aggregated API, which can be down while Secrets are not.
    last_clusters: Option<Vec<(Key, Cluster)>>,
    hindrance: Option<Arc<str>>,
}

impl Karmada {
    pub fn new(hub: &ApiServer) -> Self {
        let clusters =
            Mirror::start(hub.clone(), Collection::new("cluster.karmada.io/v1alpha1", None, "clusters"));
        Self {
            hub: hub.clone(),
            clusters,
            headings: BTreeMap::new(),
            cache: Cache::new(hub.clone()),
            last_clusters: None,
            hindrance: None,
        }
    }

    fn watch_namespaces_of(&mut self, secrets: &[Key]) {
        let namespaces: BTreeSet<_> = secrets.iter().map(|key| Some(key.namespace.clone())).collect();
        let mut scopes = Vec::from_iter(namespaces);
        if scopes.len() > MAX_NAMESPACE_WATCHES {
            // We may lack the right to the wide one, so the watches that serve the most Clusters stay.
            scopes.sort_by_cached_key(|scope| {
                Reverse(secrets.iter().filter(|key| Some(&key.namespace) == scope.as_ref()).count())
            });
            scopes.sort_by_key(|scope| !self.headings.contains_key(scope));
            scopes.splice(MAX_NAMESPACE_WATCHES.., [None]);
        }
        self.headings.retain(|scope, _| scopes.contains(scope));
        for scope in scopes {
            self.headings.entry(scope).or_insert_with_key(|scope| {
                Mirror::start(self.hub.clone(), secrets::collection(scope.as_deref()))
            });
        }
    }

    /// `None` if it does not exist.
    fn version_of(&self, secret: &Key) -> Result<Option<String>, Trouble> {
        let headings =
            self.headings.get(&Some(secret.namespace.clone())).or_else(|| self.headings.get(&None));
        headings.ok_or(Trouble::Loading)?.peek(|state| {
            Ok(current(state, "Secrets")?
                .get(secret)
                .map(|heading| heading.metadata.resource_version.clone()))
        })
    }

    fn secret(&self, cluster: &Cluster) -> Fetched {
        let key = cluster.secret_key().ok_or("it has no valid spec.secretRef")?;
        self.cache.get(&key).unwrap_or_else(|| match self.version_of(&key) {
            Err(Trouble::Unreadable(why)) => Err(why),
            Ok(None) => Err(format!("its Secret {}/{} does not exist", key.namespace, key.name).into()),
            _ => Err("its Secret has not been read yet".into()),
        })
    }
}

impl MemberSource for Karmada {
    const NAME: &'static str = "karmada";
    type Entry = (Cluster, Fetched);

    async fn list(&mut self) -> Result<Vec<(Key, Self::Entry)>, Trouble> {
        self.headings.values_mut().for_each(|headings| headings.read(|_| ()));
        let listed: Result<Vec<_>, _> = self.clusters.read(|state| {
            let all = current(state, "clusters.cluster.karmada.io")?.iter();
            Ok(all.map(|(key, cluster)| (key.clone(), cluster.clone())).collect())
        });
        let clusters = match (listed, &self.last_clusters) {
            (Err(Trouble::Unreadable(why)), Some(last)) => {
                self.hindrance = Some(why);
                last.clone()
            }
            (listed, _) => {
                self.hindrance = None;
                self.last_clusters.insert(listed?).clone()
            }
        };
        let secrets: Vec<_> = clusters.iter().filter_map(|(_, cluster)| cluster.secret_key()).collect();
        self.watch_namespaces_of(&secrets);
        let mut versions = HashMap::new();
        for secret in secrets {
            match self.version_of(&secret) {
                Err(Trouble::Loading) => return Err(Trouble::Loading),
                Ok(None) => {}
                Ok(version) => _ = versions.insert(secret, version),
                Err(Trouble::Unreadable(why)) => {
                    self.hindrance.get_or_insert(why);
                    versions.insert(secret, None);
                }
            }
        }
        self.cache.refresh(&versions).await;
        let entry = |(key, cluster)| {
            let secret = self.secret(&cluster);
            (key, (cluster, secret))
        };
        Ok(clusters.into_iter().map(entry).collect())
    }

    fn hindrance(&self) -> Option<Arc<str>> {
        self.hindrance.clone().or(self.cache.failure.clone())
    }

    async fn changed(&self) {
        let own = [self.clusters.changed().boxed(), self.cache.retry_due().boxed()];
        select_all(self.headings.values().map(|headings| headings.changed().boxed()).chain(own)).await;
    }

    fn translate(&self, key: &Key, (cluster, secret): &Self::Entry) -> MemberSpec {
        let member = cluster.metadata.member(&key.name, Self::NAME, "Cluster", key);
        let mut conditions = cluster.status.conditions.as_array().into_iter().flatten();
        match conditions.find(|condition| condition["type"] == "Ready") {
            Some(ready) if ready["status"] == "True" => member.with_endpoint(cluster.spec.endpoint(secret)),
            other => {
                let reason = other.and_then(|ready| ready["reason"].as_str()).unwrap_or("no reason given");
                let failure =
                    Failure::new(Cause::NotReady, &format!("Karmada marks it not ready ({reason})"));
                MemberSpec { endpoint: Err(failure), ..member }
            }
        }
    }
}

impl Cluster {
    fn secret_key(&self) -> Option<Key> {
        let field =
            |name| self.spec.secret_ref[name].as_str().filter(|text| !text.is_empty()).map(str::to_owned);
        Some(Key {
            namespace: field("namespace").filter(|name| label::is_namespace(name))?,
            name: field("name")?,
        })
    }
}

impl Spec {
    fn endpoint(&self, secret: &Fetched) -> anyhow::Result<Endpoint> {
        ensure!(self.api_endpoint.as_str().is_some_and(|url| !url.is_empty()), "it has no spec.apiEndpoint");
        let (secret, is_insecure) = (Secret::of(secret)?, self.insecure == true);
        // As in Karmada, the key must be there, and one that is empty stands for the system's roots.
        let authority = secret.data.get("caBundle").filter(|_| !is_insecure);
        ensure!(is_insecure || authority.is_some(), "its Secret has no caBundle");
        let cluster = json!({"server": self.api_endpoint, "certificate-authority-data": authority,
                             "insecure-skip-tls-verify": is_insecure, "proxy-url": self.proxy_url});
        let token = secret.text("token")?;
        ensure!(!token.is_empty(), "its Secret's token is empty");
        let mut endpoint = kubeconfig::endpoint_of(&cluster, &json!({"token": token}))?;
        if let Some(proxy) = &mut endpoint.proxy {
            proxy.headers = headers(Node::new(&self.proxy_header)).context("spec.proxyHeader")?;
        }
        Ok(endpoint)
    }
}

/// A comma separates a header's values.
fn headers(map: Node<'_>) -> anyhow::Result<Vec<(HeaderName, HeaderValue)>> {
    let mut headers = Vec::new();
    for name in map.keys() {
        for value in map.text(name)?.unwrap_or_default().split(',') {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
            let (name, mut value) = header.with_context(|| format!("{} is no valid header", quoted(name)))?;
            value.set_sensitive(true);
            headers.push((name, value));
        }
    }
    Ok(headers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::http::Trust;

    #[test]
    fn an_empty_bundle_is_the_systems_roots_and_a_missing_one_an_error() {
        let spec = Spec { api_endpoint: "https://east".into(), ..Spec::default() };
        let trust = |data| {
            let secret = serde_json::from_value(json!({"data": data})).unwrap();
            spec.endpoint(&Ok(secret)).map(|endpoint| endpoint.trust).ok()
        };
        for empty in [json!(""), Value::Null] {
            assert_eq!(trust(json!({"token": "dA==", "caBundle": empty})), Some(Trust::SystemRoots));
        }
        assert_eq!(trust(json!({"token": "dA=="})), None);
    }
}
