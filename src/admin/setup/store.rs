//! Where a hub keeps the kubeconfigs of members that have joined.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::account;
use super::installation::Installation;
use super::listing::Listed;
use crate::admin::remote::{Reference, Remote, decoded, text};
use crate::base::digest::Digest;
use crate::base::label;
use crate::base::selector::Selector;
use crate::cluster::http::{Authorization, Endpoint, Server};
use crate::cluster::kubeconfig::{Guard, Kubeconfig};
use crate::cluster::objects::Collection;

/// On a member's own Secret, with its name. One without it is someone else's.
const JOINED_AS: &str = "fleetmetrics.dev/joined-as";
/// A label of that Secret, and so of the member. It tells `join` when the server has read what it wrote.
pub const DIGEST_LABEL: &str = "fleetmetrics.dev/entry-digest";
const DEFAULT_SHARED: &str = "fleet-metrics-members";
const OWN_KEY: &str = "kubeconfig";

/// Where one member's kubeconfig is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// A Secret to itself, for the `secrets` source.
    Own(Reference),
    /// A key of the Secret that the pods mount.
    Shared(Reference, String),
}

/// A kubeconfig that is on the hub.
pub struct Stored {
    pub name: String,
    pub place: Place,
    /// If it can be read, and is for the account that `join` makes.
    pub endpoint: Option<Endpoint>,
    pub options: Options,
}

/// What `join`'s flags put in our extension.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    pub labels: BTreeMap<String, String>,
    pub prometheus: Option<String>,
    pub drain: bool,
}

pub struct Store {
    /// Where the `secrets` source looks, or would look, with the one to write to first.
    namespaces: Vec<String>,
    selector: String,
    shared: Reference,
    /// `None` if the server reads neither kind.
    writes_own: Option<bool>,
}

pub fn digest(kubeconfig: &str) -> String {
    Digest::of(kubeconfig).short(8)
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own(secret) => secret.fmt(f),
            Self::Shared(secret, key) => write!(f, "the key {key} of {secret}"),
        }
    }
}

impl Place {
    pub fn is_origin_of(&self, listed: &Listed) -> bool {
        match self {
            Self::Own(secret) => {
                listed.status.source == "secrets" && listed.status.origin == secret.to_string()
            }
            Self::Shared(_, key) => listed.status.origin.contains(&format!("/{key}, context ")),
        }
    }

    pub async fn remove(&self, hub: &Remote) -> anyhow::Result<()> {
        match self {
            Self::Own(secret) => hub.delete(secret).await.map(drop),
            Self::Shared(secret, key) => hub.merge(secret, &json!({"data": {key: null}})).await.map(drop),
        }
    }
}

impl Stored {
    fn new(name: &str, place: Place, data: &Value) -> Self {
        let read = || {
            let kubeconfig = Kubeconfig::parse_guarded(&decoded(data)?, &Guard::default()).ok()?;
            let access = kubeconfig.access(None).ok()?;
            (access.namespace.as_deref() == Some(account::NAMESPACE)).then_some(access.endpoint)
        };
        let options = || {
            let mut document: Value = serde_saphyr::from_slice(&decoded(data)?).ok()?;
            serde_json::from_value(document.pointer_mut("/contexts/0/context/extensions/0/extension")?.take())
                .ok()
        };
        Self { name: name.into(), place, endpoint: read(), options: options().unwrap_or_default() }
    }

    pub fn is_at(&self, server: &Server) -> bool {
        self.endpoint.as_ref().is_some_and(|endpoint| endpoint.server == *server)
    }

    pub fn has_token(&self, bearer: &str) -> bool {
        let authorization = self.endpoint.as_ref().and_then(|endpoint| endpoint.authorization.as_ref());
        matches!(authorization, Some(Authorization::Bearer(own)) if own.read().is_ok_and(|own| own == bearer.as_bytes()))
    }
}

impl Store {
    /// `secret` is `--secret`.
    pub fn new(installation: &Installation, secret: Option<&str>) -> Self {
        let paths = installation.values("member-kubeconfig");
        let mut mounts = paths.iter().filter_map(|path| installation.secret_at(path));
        let mounted = mounts.find(|(_, key)| key.is_empty()).map(|(secret, _)| secret);
        let has_source = installation.sources().iter().any(|source| source == "secrets");
        let writes_own = if secret.is_some() {
            Some(false)
        } else if !installation.is_found() || has_source && !(installation.is_hosted() && mounted.is_some()) {
            Some(true)
        } else {
            mounted.as_ref().map(|_| false)
        };
        let mut namespaces = installation.member_namespaces();
        namespaces.sort_by_key(|namespace| *namespace != installation.namespace);
        let named = |name| Reference::secret(&installation.namespace, name);
        Self {
            namespaces: if has_source { namespaces } else { vec![installation.namespace.clone()] },
            selector: installation.value("member-secret-selector").unwrap_or_default(),
            shared: secret.map(named).or(mounted).unwrap_or_else(|| named(DEFAULT_SHARED)),
            writes_own,
        }
    }

    /// Every place that a member of this name may have.
    pub fn places(&self, name: &str) -> Vec<Place> {
        let secret = if label::is_namespace(name) {
            format!("fleet-metrics-member-{name}")
        } else {
            // No name that is used as it is has a dot, so these cannot be taken for one.
            let plain = name.to_lowercase().replace(['_', '.'], "-");
            format!("fleet-metrics-member-{plain}.{}", Digest::of(name).short(4))
        };
        let own = self.namespaces.iter().map(|namespace| Place::Own(Reference::secret(namespace, &secret)));
        own.chain([Place::Shared(self.shared.clone(), format!("{name}.yaml"))]).collect()
    }

    /// Where `join` puts it.
    pub fn place(&self, name: &str) -> anyhow::Result<Place> {
        let is_wanted = |place: &Place| Some(matches!(place, Place::Own(_))) == self.writes_own;
        self.places(name).into_iter().find(is_wanted).context(
            "the server would not see the member: it has no --member-source=secrets, and mounts no Secret of members. \
             Add secrets to the chart's members.sources",
        )
    }

    /// The labels that a member at `place` has from its Secret, which the server's selector must match.
    pub fn labels(&self, place: &Place) -> anyhow::Result<BTreeMap<String, String>> {
        let mut labels = BTreeMap::new();
        if let Place::Own(_) = place {
            let selector: Selector =
                self.selector.parse().context("the server's --member-secret-selector")?;
            for wanted in selector.requirements().iter().filter(|wanted| !wanted.matches(std::iter::empty()))
            {
                labels.insert(
                    wanted.key.clone(),
                    wanted.values.first().map_or("true", String::as_str).to_owned(),
                );
            }
            ensure!(
                selector.matches(|key| labels.get(key).map(String::as_str)),
                "cannot make a Secret that matches the server's --member-secret-selector={selector}"
            );
        }
        Ok(labels)
    }

    /// The Secret, with only this member in it.
    pub fn manifest(&self, name: &str, place: &Place, kubeconfig: &str) -> anyhow::Result<Value> {
        let (Place::Own(secret) | Place::Shared(secret, _)) = place;
        let mut metadata = json!({"name": secret.name, "namespace": secret.namespace});
        let key = match place {
            Place::Own(_) => {
                metadata["labels"] = json!(self.labels(place)?);
                metadata["labels"][DIGEST_LABEL] = json!(digest(kubeconfig));
                metadata["annotations"] = json!({JOINED_AS: name});
                OWN_KEY
            }
            Place::Shared(_, key) => key,
        };
        let data = json!({key: BASE64_STANDARD.encode(kubeconfig)});
        Ok(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}))
    }

    pub async fn write(
        &self,
        hub: &Remote,
        name: &str,
        place: &Place,
        kubeconfig: &str,
    ) -> anyhow::Result<()> {
        let manifest = self.manifest(name, place, kubeconfig)?;
        let Place::Shared(secret, _) = place else { return hub.apply(&manifest).await };
        if hub.get(secret).await?.is_none() {
            match hub.post(&Collection::new("v1", secret.namespace.as_deref(), "secrets"), &manifest).await {
                // Another join has made it meanwhile.
                Err(failure) if failure.status == Some(409) => {}
                made => return made.map(drop).with_context(|| format!("cannot create {secret} in {hub}")),
            }
        }
        hub.merge(secret, &json!({"data": manifest["data"]})).await.map(drop)
    }

    /// What is stored for one member.
    pub async fn find(&self, hub: &Remote, name: &str) -> anyhow::Result<Vec<Stored>> {
        let mut found = Vec::new();
        for place in self.places(name) {
            let (Place::Own(reference) | Place::Shared(reference, _)) = &place;
            let Some(secret) = hub.get(reference).await? else { continue };
            let data = match &place {
                Place::Own(_) if secret["metadata"]["annotations"][JOINED_AS] != name => {
                    bail!("{reference} was not written by join, so it is left alone")
                }
                Place::Own(_) => Some(&secret["data"][OWN_KEY]),
                Place::Shared(_, key) => secret["data"].get(key),
            };
            found.extend(data.map(|data| Stored::new(name, place.clone(), data)));
        }
        Ok(found)
    }

    pub async fn all(&self, hub: &Remote) -> anyhow::Result<Vec<Stored>> {
        let mut all = Vec::new();
        for namespace in &self.namespaces {
            let secrets = Collection::new("v1", Some(namespace), "secrets").with_labels(&self.selector);
            for secret in hub.list(&secrets).await? {
                let metadata = &secret["metadata"];
                let name = metadata["annotations"][JOINED_AS].as_str().unwrap_or(text(&metadata["name"]));
                let place = Place::Own(Reference::secret(namespace, text(&metadata["name"])));
                all.push(Stored::new(name, place, &secret["data"][OWN_KEY]));
            }
        }
        let shared = hub.get(&self.shared).await?.unwrap_or_default();
        for (key, data) in shared["data"].as_object().into_iter().flatten() {
            let place = Place::Shared(self.shared.clone(), key.clone());
            all.push(Stored::new(key.strip_suffix(".yaml").unwrap_or(key), place, data));
        }
        Ok(all)
    }
}
