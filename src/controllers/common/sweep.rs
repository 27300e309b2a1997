//! Undoing in members what no object wants any more. Each member has a singleton of its own, so that none delays
//! another, and one that is down is swept when it answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tracing::warn;

use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::{Cluster, Fleet, Roster};
use crate::model::answer::{Cause, Failure};
use crate::runtime::{Leadership, Meter, Next, Singleton, run_singleton};

pub const INTERVAL: Duration = Duration::from_mins(1);
/// After a failure; and after a change, for a write that was still under way.
const SOON: Duration = Duration::from_secs(2);

pub trait Sweeper: Send + Sync + 'static {
    /// What it does, for the log.
    const WORK: &'static str;

    fn fleet(&self) -> &Fleet;

    fn trigger(&self) -> &Trigger;

    /// Returns how soon the next is due with no news.
    fn sweep(
        &self,
        cluster: &Cluster,
        roster: &Roster,
    ) -> impl Future<Output = Result<Duration, Failure>> + Send;

    /// For a cluster that has left the inventory, with the last roster that had it.
    fn sweep_departed(&self, _cluster: &Cluster) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// Nothing is swept until the objects have been listed.
#[derive(Default)]
pub struct Trigger {
    is_listed: AtomicBool,
    changes: watch::Sender<()>,
}

impl Trigger {
    /// Something may have become unwanted.
    pub fn fire(&self) {
        self.changes.send_replace(());
    }

    pub fn listed(&self) {
        if !self.is_listed.swap(true, Ordering::Relaxed) {
            self.fire();
        }
    }
}

/// Keeps a sweep for each cluster, and starts it anew when the cluster's entries change.
pub async fn run_sweeps<S: Sweeper>(
    sweeper: Arc<S>,
    meter: Meter,
    leadership: Leadership,
) -> anyhow::Result<()> {
    let (mut rosters, mut tasks) = (sweeper.fleet().watch_roster(), JoinSet::new());
    let mut running: HashMap<Arc<str>, (Vec<Arc<MemberSpec>>, AbortHandle)> = HashMap::new();
    let mut last = Arc::<Roster>::default();
    loop {
        let (roster, mut before) = (Arc::clone(&rosters.borrow_and_update()), std::mem::take(&mut running));
        for cluster in &roster.clusters {
            let specs: Vec<_> = cluster.entries.iter().map(|entry| Arc::clone(&entry.spec)).collect();
            let is_unchanged = before.get(&cluster.name).is_some_and(|(old, _)| *old == specs);
            let kept = if is_unchanged { before.remove(&cluster.name) } else { None };
            let sweep = kept.unwrap_or_else(|| {
                let mut changes = sweeper.trigger().changes.subscribe();
                changes.mark_changed();
                let sweep = Sweep {
                    sweeper: Arc::clone(&sweeper),
                    member: Arc::clone(&cluster.name),
                    changes,
                    failures: 0,
                };
                let (meter, leadership) = (meter.clone(), leadership.clone());
                (specs, tasks.spawn(async move { match run_singleton(sweep, &meter, &leadership).await {} }))
            });
            running.insert(Arc::clone(&cluster.name), sweep);
        }
        for (_, task) in before.values() {
            task.abort();
        }
        for index in
            (0..last.clusters.len()).filter(|index| !running.contains_key(&last.clusters[*index].name))
        {
            let (sweeper, last, leadership) = (Arc::clone(&sweeper), Arc::clone(&last), leadership.clone());
            tasks.spawn(async move {
                _ = leadership.while_held(Box::pin(sweeper.sweep_departed(&last.clusters[index]))).await;
            });
        }
        last = roster;
        loop {
            tokio::select! {
                changed = rosters.changed() => break changed?,
                Some(ended) = tasks.join_next() => anyhow::ensure!(!ended.is_err_and(|why| why.is_panic()), "a sweep panicked"),
            }
        }
    }
}

struct Sweep<S> {
    sweeper: Arc<S>,
    member: Arc<str>,
    changes: watch::Receiver<()>,
    /// In a row.
    failures: u32,
}

impl<S: Sweeper> Singleton for Sweep<S> {
    const NEEDS_LEADER: bool = true;

    /// A failure is no error of the loop's: a back-off would keep a member that is back waiting.
    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let (has_changed, roster) =
            (self.changes.borrow_and_update().has_changed(), self.sweeper.fleet().roster());
        let cluster = roster.clusters.iter().find(|cluster| cluster.name == self.member);
        let Some(cluster) = cluster.filter(|_| self.sweeper.trigger().is_listed.load(Ordering::Relaxed))
        else {
            return Ok(Next::After(INTERVAL));
        };
        let swept = Box::pin(self.sweeper.sweep(cluster, &roster)).await;
        if let Some(cause) = swept.as_ref().err().filter(|_| self.failures == 0) {
            warn!(member = %self.member, %cause, "cannot {}; trying again", S::WORK);
        }
        self.failures = if swept.is_err() { self.failures.saturating_add(1) } else { 0 };
        Ok(Next::After(match swept {
            // It may never have been given the role, or be under strain.
            Err(failure)
                if failure.is_strain() || !matches!(failure.cause, Cause::Unreachable | Cause::Status) =>
            {
                INTERVAL.min(SOON.saturating_mul(self.failures))
            }
            Ok(wait) if !has_changed => wait,
            _ => SOON,
        }))
    }

    async fn woken(&self) {
        _ = self.changes.clone().changed().await;
    }
}
