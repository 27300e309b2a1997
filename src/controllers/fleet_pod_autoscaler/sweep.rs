//! Removing the VPAs of ours that no object wants. It stands in for a finalizer, which would stick while a member is
//! down. Each member has a singleton of its own, so that none delays another.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tracing::{info, warn};

use super::plan::Plan;
use super::schema::Status;
use crate::cluster::objects::{ApiServer, Collection, Key};
use crate::controllers::fleet_pod_autoscaler::vpa::{self, Action, Live, OWNER_LABEL, Site, Vpa};
use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::{Cluster, Fleet, Roster};
use crate::model::answer::{Cause, Failure};
use crate::model::query::MemberFilter;
use crate::runtime::{Leadership, Meter, Next, Singleton, Stored, run_singleton};

const INTERVAL: Duration = Duration::from_mins(1);
/// After a failure; and after a change, for a VPA whose creation was still under way.
const SOON: Duration = Duration::from_secs(2);

pub struct Sweeps {
    fleet: Arc<Fleet>,
    hub: ApiServer,
    wants: Mutex<HashMap<Key, Want>>,
    is_listed: AtomicBool,
    /// Marked whenever a VPA may have become unwanted.
    changes: watch::Sender<()>,
}

/// Where an object wants its VPA.
#[derive(Clone, PartialEq)]
pub(super) struct Want(MemberFilter);

impl Want {
    /// A spec that cannot be read is no reason to delete anything.
    pub fn of(object: &Stored<Status>) -> Option<Self> {
        let plan = object.spec().and_then(|spec| Plan::of(&spec));
        plan.map_or(Some(MemberFilter::default()), |plan| plan.vpa.map(|_| plan.members)).map(Self)
    }

    /// Whether it wants this VPA, which was found through `cluster`.
    fn includes(&self, vpa: &Vpa, cluster: &Cluster, roster: &Roster) -> bool {
        let is_origin =
            |other: &&Cluster| other.entries.iter().any(|entry| Some(&*entry.spec.name) == vpa.made_for());
        let mut same_cluster = std::iter::once(cluster).chain(roster.clusters.iter().filter(is_origin));
        // A source that has not loaded may hold the entry, and the labels, that select this cluster.
        same_cluster.any(|cluster| roster.selects(cluster, &self.0)) || !roster.unloaded.is_empty()
    }
}

impl Sweeps {
    pub fn new(fleet: Arc<Fleet>, hub: ApiServer) -> Arc<Self> {
        Arc::new(Self {
            fleet,
            hub,
            wants: Mutex::default(),
            is_listed: false.into(),
            changes: watch::Sender::default(),
        })
    }

    pub(super) fn observe(&self, key: Key, new: Option<Want>) {
        let mut wants = self.wants.lock();
        let old = wants.remove(&key);
        if old.is_some() && old != new {
            self.changes.send_replace(());
        }
        wants.extend(new.map(|want| (key, want)));
    }

    pub(super) fn listed(&self) {
        if !self.is_listed.swap(true, Ordering::Relaxed) {
            self.changes.send_replace(());
        }
    }

    /// Keeps a sweep for each cluster, and starts it anew when the cluster's entries change.
    pub async fn run(self: Arc<Self>, meter: Meter, leadership: Leadership) -> anyhow::Result<()> {
        let (mut rosters, mut tasks) = (self.fleet.watch_roster(), JoinSet::new());
        let mut running: HashMap<Arc<str>, (Vec<Arc<MemberSpec>>, AbortHandle)> = HashMap::new();
        loop {
            let (roster, mut before) =
                (Arc::clone(&rosters.borrow_and_update()), std::mem::take(&mut running));
            for cluster in &roster.clusters {
                let specs: Vec<_> = cluster.entries.iter().map(|entry| Arc::clone(&entry.spec)).collect();
                let is_unchanged = before.get(&cluster.name).is_some_and(|(old, _)| *old == specs);
                let kept = if is_unchanged { before.remove(&cluster.name) } else { None };
                let sweep = kept.unwrap_or_else(|| {
                    let sweep = Sweep::new(&self, Arc::clone(&cluster.name));
                    let (meter, leadership) = (meter.clone(), leadership.clone());
                    (specs, tasks.spawn(async move { run_singleton(sweep, &meter, &leadership).await }))
                });
                running.insert(Arc::clone(&cluster.name), sweep);
            }
            for (_, task) in before.values() {
                task.abort();
            }
            loop {
                tokio::select! {
                    changed = rosters.changed() => break changed?,
                    Some(Err(ended)) = tasks.join_next() => anyhow::ensure!(ended.is_cancelled(), "a sweep panicked"),
                }
            }
        }
    }

    /// Our copy of the objects may be behind, so the hub has the last word.
    async fn want_on_hub(&self, key: &Key) -> anyhow::Result<Option<Want>> {
        let objects =
            Collection::new("fleetmetrics.dev/v1alpha1", Some(&key.namespace), "fleetpodautoscalers");
        let listed = self
            .hub
            .list::<Stored<Status>>(&objects.with_fields(&format!("metadata.name={}", key.name)))
            .await;
        let listed =
            listed.map_err(|failure| anyhow::anyhow!("{failure}"))?.context("its CRD is not installed")?;
        Ok(listed.get(key).and_then(Want::of))
    }
}

struct Sweep {
    all: Arc<Sweeps>,
    member: Arc<str>,
    changes: watch::Receiver<()>,
    /// In a row.
    failures: u32,
}

impl Singleton for Sweep {
    const NEEDS_LEADER: bool = true;

    /// A failure is no error of the loop's: a back-off would keep a member that is back waiting.
    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let has_changed = self.changes.borrow_and_update().has_changed();
        if !self.all.is_listed.load(Ordering::Relaxed) {
            return Ok(Next::After(INTERVAL));
        }
        let failure = Box::pin(self.sweep()).await.err();
        if let Some(cause) = failure.as_ref().filter(|_| self.failures == 0) {
            warn!(member = %self.member, %cause, "cannot sweep up VPAs; trying again");
        }
        self.failures = if failure.is_some() { self.failures.saturating_add(1) } else { 0 };
        Ok(Next::After(match failure.map(|failure| failure.cause) {
            // It may never have been given the role.
            Some(Cause::Credentials | Cause::Configuration) => {
                INTERVAL.min(SOON.saturating_mul(self.failures))
            }
            None if !has_changed => INTERVAL,
            _ => SOON,
        }))
    }

    async fn woken(&self) {
        _ = self.changes.clone().changed().await;
    }
}

impl Sweep {
    fn new(all: &Arc<Sweeps>, member: Arc<str>) -> Self {
        let mut changes = all.changes.subscribe();
        changes.mark_changed();
        Self { all: Arc::clone(all), member, changes, failures: 0 }
    }

    async fn sweep(&self) -> Result<(), Failure> {
        let (fleet, roster) = (&self.all.fleet, self.all.fleet.roster());
        let Some(cluster) = roster.clusters.iter().find(|cluster| cluster.name == self.member) else {
            return Ok(());
        };
        let (owner, mut result) = (fleet.settings.id.mark(), Ok(()));
        for namespace in cluster.scopes() {
            let Some(server) = fleet.api_of(cluster, |spec| spec.covers(namespace)).transpose()? else {
                continue;
            };
            let ours = vpa::collection(namespace).with_labels(&format!("{OWNER_LABEL}={owner}"));
            let Some(listed) = server.list::<Vpa>(&ours).await? else { continue };
            for (key, vpa) in listed.iter() {
                let is_wanted =
                    |want: Option<&Want>| want.is_some_and(|want| want.includes(vpa, cluster, &roster));
                if is_wanted(self.all.wants.lock().get(key)) {
                    continue;
                }
                let live = Live::Present(vpa.clone().into());
                let action = vpa::observe(None, &live, &owner, None).map(|report| report.action);
                let unsure = |error| Failure::new(Cause::Status, &format!("cannot read the hub: {error:#}"));
                if action != Some(Action::Delete)
                    || is_wanted(self.all.want_on_hub(key).await.map_err(unsure)?.as_ref())
                {
                    continue;
                }
                let site = Site {
                    server: server.clone(),
                    member: self.member.to_string(),
                    key: key.clone(),
                    owner: owner.clone(),
                };
                // One that cannot be deleted must not shield the rest.
                match site.apply(Action::Delete, None, &live).await {
                    Ok(_) => {
                        info!(member = %self.member, namespace = ?key.namespace, name = ?key.name, "swept up a VPA");
                    }
                    Err(failure) => result = Err(failure),
                }
            }
        }
        result
    }
}
