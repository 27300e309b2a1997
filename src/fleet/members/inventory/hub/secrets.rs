//! Reading only the Secrets that are needed: their metadata is watched, and the wanted ones are fetched by name.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{MemberSource, Metadata, Trouble, current};
use crate::cluster::objects::{ApiServer, Collection, Key, Mirror, Object, Objects};
use crate::fleet::members::inventory::MemberSpec;

const CONCURRENT_READS: usize = 16;
/// For one round of reads. What is left over waits for the next.
const ROUND_TIME: Duration = Duration::from_secs(20);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// A Secret without its data.
#[derive(PartialEq, Deserialize, Serialize)]
pub(super) struct Heading {
    pub metadata: HeadingMetadata,
}

#[derive(PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HeadingMetadata {
    pub resource_version: String,
    #[serde(default)]
    owner_references: Vec<Owner>,
    #[serde(flatten)]
    pub about: Metadata,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Owner {
    uid: String,
    controller: Option<bool>,
}

impl Heading {
    /// The UID of the object that manages the Secret.
    pub fn controller(&self) -> Option<&str> {
        let mut owners = self.metadata.owner_references.iter();
        owners.find(|owner| owner.controller == Some(true)).map(|owner| owner.uid.as_str())
    }
}

impl Object for Heading {
    const IS_METADATA: bool = true;
}

/// Its values are in base64. Go may write an empty one as null.
#[derive(PartialEq, Deserialize)]
pub struct Secret {
    #[serde(default)]
    pub data: BTreeMap<String, Option<String>>,
}

/// Or why it cannot be had.
pub type Fetched = Result<Arc<Secret>, Arc<str>>;

impl Secret {
    pub fn of(fetched: &Fetched) -> anyhow::Result<&Self> {
        fetched.as_deref().map_err(|why| anyhow!("{why}"))
    }

    pub fn bytes(&self, key: &str) -> anyhow::Result<Vec<u8>> {
        let encoded = self.data.get(key).with_context(|| format!("its Secret has no key {key}"))?;
        BASE64_STANDARD
            .decode(encoded.as_deref().unwrap_or_default())
            .ok()
            .with_context(|| format!("{key} is not base64"))
    }

    pub fn text(&self, key: &str) -> anyhow::Result<String> {
        let text = String::from_utf8(self.bytes(key)?).ok().with_context(|| format!("{key} is not UTF-8"))?;
        Ok(text.trim().into())
    }

    fn size(&self) -> usize {
        self.data.iter().map(|(key, value)| key.len() + value.as_ref().map_or(0, String::len)).sum()
    }
}

pub(super) fn collection(namespace: Option<&str>) -> Collection {
    Collection::new("v1", namespace, "secrets")
}

/// The data of the wanted Secrets, each with the version that it was fetched for.
pub(super) struct Cache {
    hub: ApiServer,
    known: HashMap<Key, (Option<String>, Fetched)>,
    is_behind: bool,
    /// The first in a run of rounds that were left behind.
    pub failure: Option<Arc<str>>,
}

impl Cache {
    pub fn new(hub: ApiServer) -> Self {
        Self { hub, known: HashMap::new(), is_behind: false, failure: None }
    }

    /// `wanted` has each Secret's version, unless that cannot be told. A read that fails keeps the last good data.
    pub async fn refresh(&mut self, wanted: &HashMap<Key, Option<String>>) {
        let Self { hub, known, failure, .. } = self;
        known.retain(|key, _| wanted.contains_key(key));
        let outdated = |known: &HashMap<Key, (Option<String>, Fetched)>| -> Vec<Key> {
            let is_outdated = |key, version: &Option<_>| {
                version.is_some() && known.get(key).is_none_or(|(had, _)| had != version)
            };
            wanted
                .iter()
                .filter(|(key, version)| is_outdated(*key, version))
                .map(|(key, _)| key.clone())
                .collect()
        };
        let mut size: usize = known.values().flat_map(|(_, secret)| secret).map(|secret| secret.size()).sum();
        let mut reads =
            stream::iter(outdated(known)).map(|key| fetch(hub, key)).buffer_unordered(CONCURRENT_READS);
        let store = async {
            while let Some((key, fetched)) = reads.next().await {
                let version = wanted.get(&key).cloned().flatten();
                let Ok(secret) = &fetched else {
                    *failure = failure.take().or(fetched.clone().err());
                    known.entry(key).or_insert((None, fetched));
                    continue;
                };
                size -= known.remove(&key).and_then(|(_, old)| old.ok()).map_or(0, |old| old.size());
                if size + secret.size() > hub.max_size {
                    known.insert(key, (version, Err(format!("its source's Secrets are over {} bytes in all", hub.max_size).into())));
                } else {
                    size += secret.size();
                    known.insert(key, (version, fetched));
                }
            }
        };
        _ = timeout(ROUND_TIME, store).await;
        self.is_behind = !outdated(known).is_empty();
        self.failure.take_if(|_| !self.is_behind);
    }

    pub fn get(&self, key: &Key) -> Option<Fetched> {
        self.known.get(key).map(|(_, fetched)| fetched.clone())
    }

    /// Completes when a read that failed should be tried again.
    pub async fn retry_due(&self) {
        if !self.is_behind {
            std::future::pending::<()>().await;
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn fetch(hub: &ApiServer, key: Key) -> (Key, Fetched) {
    let fetched = match hub.object(collection(Some(&key.namespace)).path_of(&[&key.name])).await {
        Ok(Some(secret)) => Ok(Arc::new(secret)),
        Ok(None) => Err("its Secret has just been deleted".into()),
        Err(failure) => Err(format!("cannot read its Secret: {failure}").into()),
    };
    (key, fetched)
}

/// A collection of Secrets, and the data of those that are wanted.
pub(super) struct Secrets {
    headings: Mirror<Heading>,
    cache: Cache,
}

impl Secrets {
    pub fn watch(hub: &ApiServer, collection: Collection) -> Self {
        Self { headings: Mirror::start(hub.clone(), collection), cache: Cache::new(hub.clone()) }
    }

    /// `is_wanted` also gets all the others. A Secret that is not wanted is never fetched.
    pub async fn read(
        &mut self,
        is_wanted: impl Fn(&Key, &Heading, &Objects<Heading>) -> bool,
    ) -> Result<Vec<(Key, (Metadata, Fetched))>, Trouble> {
        let (versions, wanted): (HashMap<_, _>, Vec<_>) = self.headings.read(|state| {
            let all = current(state, "Secrets")?;
            let wanted = all.iter().filter(|(key, heading)| is_wanted(key, heading, all));
            Ok(wanted
                .map(|(key, Heading { metadata })| {
                    (
                        (key.clone(), Some(metadata.resource_version.clone())),
                        (key.clone(), metadata.about.clone()),
                    )
                })
                .unzip())
        })?;
        self.cache.refresh(&versions).await;
        let entry = |(key, about)| {
            let secret =
                self.cache.get(&key).unwrap_or_else(|| Err("its Secret has not been read yet".into()));
            (key, (about, secret))
        };
        Ok(wanted.into_iter().map(entry).collect())
    }

    pub fn hindrance(&self) -> Option<Arc<str>> {
        self.cache.failure.clone()
    }

    pub async fn changed(&self) {
        tokio::select! {
            () = self.headings.changed() => {}
            () = self.cache.retry_due() => {}
        }
    }
}

/// What `complete` makes of the member. If its Secret cannot be had, so cannot the name and labels that may be in it.
pub(super) fn completed(
    member: MemberSpec,
    fetched: &Fetched,
    complete: impl FnOnce(MemberSpec, &Secret) -> MemberSpec,
) -> MemberSpec {
    match Secret::of(fetched) {
        Ok(secret) => complete(member, secret),
        Err(error) => MemberSpec { is_misdescribed: true, ..member }.with_endpoint(Err(error)),
    }
}

/// A way to describe one member in one Secret.
pub trait Format: Send + Sync + 'static {
    const SOURCE: &'static str;

    fn select(&self, secrets: Collection) -> Collection;

    fn complete(&self, member: MemberSpec, secret: &Secret) -> MemberSpec;
}

/// The Secrets of one format in one namespace.
pub struct InSecrets<F> {
    format: F,
    secrets: Secrets,
}

impl<F: Format> InSecrets<F> {
    pub fn new(format: F, hub: &ApiServer, namespace: &str) -> Self {
        Self { secrets: Secrets::watch(hub, format.select(collection(Some(namespace)))), format }
    }
}

impl<F: Format> MemberSource for InSecrets<F> {
    const NAME: &'static str = F::SOURCE;
    type Entry = (Metadata, Fetched);

    async fn list(&mut self) -> Result<Vec<(Key, Self::Entry)>, Trouble> {
        self.secrets.read(|_, _, _| true).await
    }

    fn hindrance(&self) -> Option<Arc<str>> {
        self.secrets.hindrance()
    }

    async fn changed(&self) {
        self.secrets.changed().await;
    }

    fn translate(&self, key: &Key, (about, fetched): &Self::Entry) -> MemberSpec {
        let member = about.member(&key.name, F::SOURCE, "Secret", key);
        completed(member, fetched, |member, secret| self.format.complete(member, secret))
    }
}
