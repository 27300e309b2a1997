//! Keeping one source's part of the inventory current.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tracing::{info, warn};

use super::{MemberSource, Trouble};
use crate::cluster::objects::Key;
use crate::fleet::members::inventory::parts::Part;
use crate::fleet::members::inventory::{Inventory, MemberSpec, Unloaded, member_name};
use crate::model::answer::{Cause, Failure};
use crate::runtime::{Next, Singleton};

/// Changes come by watch. This is for what is waited for, or has failed.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// So that a burst of changes makes few rosters.
const SETTLE_TIME: Duration = Duration::from_millis(50);

pub struct Follower<S: MemberSource> {
    source: S,
    /// Of the source, if it is confined to one.
    namespace: Option<String>,
    part: Part,
    /// `None` until it has loaded once.
    members: Option<BTreeMap<Key, Translated<S::Entry>>>,
    trouble: Option<Arc<str>>,
}

type Translated<Entry> = (Entry, Arc<MemberSpec>);

impl<S: MemberSource> Follower<S> {
    pub fn new(source: S, namespace: Option<&str>, part: Part) -> Self {
        Self { source, namespace: namespace.map(str::to_owned), part, members: None, trouble: None }
    }

    fn translate(&mut self, entries: Vec<(Key, S::Entry)>) {
        let mut before = self.members.take().unwrap_or_default();
        let translate = |(key, entry): (Key, S::Entry)| {
            let spec = match before.remove(&key) {
                Some((old, spec)) if old == entry => spec,
                old => {
                    let mut spec = self.source.translate(&key, &entry);
                    // It is still the cluster that it was, and so its last answers can stand in.
                    if let Some((_, old)) =
                        old.as_ref().filter(|(_, old)| spec.is_misdescribed && !old.is_misdescribed)
                    {
                        let MemberSpec { endpoint, exclusion, .. } = spec;
                        spec = MemberSpec { exclusion, endpoint, ..MemberSpec::clone(old) };
                    }
                    let spec = Arc::new(spec);
                    if let Err(cause) = &spec.endpoint
                        && self.part.would_ask(&spec)
                        && old.is_none_or(|(_, old)| old.endpoint != spec.endpoint)
                    {
                        warn!(member = %spec.name, origin = %spec.origin, %cause, "a member cannot be asked");
                    }
                    spec
                }
            };
            (key, (entry, spec))
        };
        self.members = Some(entries.into_iter().map(translate).collect());
    }

    fn unloaded(&self, why: &str) -> Unloaded {
        let name: Vec<_> = ["source", S::NAME].into_iter().chain(self.namespace.as_deref()).collect();
        Unloaded {
            name: member_name(&name.join(".")),
            source: S::NAME,
            origin: self
                .namespace
                .as_ref()
                .map_or_else(|| "the hub".into(), |name| format!("namespace {name}")),
            failure: Failure::new(Cause::Configuration, &format!("the source never loaded: {why}")),
        }
    }
}

impl<S: MemberSource> Singleton for Follower<S> {
    const NEEDS_LEADER: bool = false;

    /// The hub's failure is no error of the loop's: a back-off would delay the members that join once it is back.
    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let listed = Box::pin(self.source.list()).await;
        let (mut inventory, was_loaded) = (Inventory::default(), self.members.is_some());
        let trouble = match listed {
            Err(Trouble::Loading) => return Ok(Next::After(RETRY_INTERVAL)),
            Err(Trouble::Unreadable(cause)) => {
                inventory.unloaded.extend((!was_loaded).then(|| self.unloaded(&cause)));
                Some(cause)
            }
            Ok(entries) => {
                self.translate(entries);
                self.source.hindrance()
            }
        };
        let (source, namespace) = (S::NAME, self.namespace.as_deref().unwrap_or_default());
        match &trouble {
            _ if trouble == self.trouble && (was_loaded || trouble.is_some()) => {}
            Some(cause) => {
                warn!(source, namespace, %cause, "an inventory cannot be read; any members that it gave stay");
            }
            None => info!(source, namespace, "an inventory is loaded"),
        }
        self.trouble = trouble;
        inventory.members = self.members.iter().flatten().map(|(_, (_, spec))| Arc::clone(spec)).collect();
        self.part.publish(inventory);
        Ok(Next::After(if self.trouble.is_some() { RETRY_INTERVAL } else { 30 * RETRY_INTERVAL }))
    }

    async fn woken(&self) {
        self.source.changed().await;
        tokio::time::sleep(SETTLE_TIME).await;
    }
}
