//! Handing members' autoscalers their own minimums back, once no FleetWorkload sets them.
//!
//! Each such autoscaler has our label, so a sweep finds it whatever has been deleted or has crashed meanwhile. The
//! finalizer only makes a deletion wait for that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use crate::cluster::objects::{ApiServer, Key};
use crate::controllers::common::sweep::{INTERVAL, Sweeper, Trigger};
use crate::fleet::watches::minimum::{self, ScalerKind};
use crate::fleet::{Cluster, Fleet, Roster};
use crate::model::answer::Failure;
use crate::model::query::MemberFilter;
use crate::providers::workload::ResolvedSpec;
use crate::scaling::hpa::Target;

pub(super) const FINALIZER: &str = "fleetmetrics.dev/own-min-replicas";
/// So that a deletion takes under a minute.
const LONGEST_WAIT: Duration = Duration::from_secs(50);
/// Where no minimum is set, only a member that is restored from a backup brings one.
const IDLE_INTERVAL: Duration = Duration::from_mins(10);
/// How long, and how often, a member that has left is tried with the credentials that it had.
const DEPARTURE: (Duration, Duration) = (Duration::from_hours(1), Duration::from_secs(5));

pub struct Minimums {
    fleet: Arc<Fleet>,
    allows_scale: bool,
    trigger: Trigger,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    wants: BTreeMap<Key, Want>,
    /// The workloads that have the finalizer and want nothing, and since when.
    releasing: HashMap<Key, Instant>,
    /// Where minimums may have been set, for members that grant rights only by namespace. The hub's namespaces bound it.
    namespaces: BTreeSet<String>,
    /// When each member's last whole sweep began.
    swept: HashMap<Arc<str>, Instant>,
}

/// The autoscalers whose minimums a workload sets.
#[derive(Clone, PartialEq)]
pub(super) enum Want {
    Of(Target, MemberFilter),
    /// A spec that cannot be read is no reason to lower anything in its namespace.
    Unknown,
}

impl Want {
    pub fn of(spec: &anyhow::Result<ResolvedSpec>, has_finalizer: bool) -> Option<Self> {
        match spec {
            Ok(spec) => spec.sets_minimums.then(|| Self::Of(spec.target.clone(), spec.members.clone())),
            Err(_) => has_finalizer.then_some(Self::Unknown),
        }
    }
}

impl Minimums {
    pub fn new(fleet: Arc<Fleet>, allows_scale: bool) -> Arc<Self> {
        Arc::new(Self { fleet, allows_scale, trigger: Trigger::default(), known: Mutex::default() })
    }

    pub(super) fn observe(&self, key: &Key, want: Option<Want>, has_finalizer: bool) {
        let (want, mut known) = (want.filter(|_| self.allows_scale), self.known.lock());
        let (old, since) = (known.wants.remove(key), known.releasing.remove(key));
        let is_releasing = has_finalizer && want.is_none();
        if old.is_some() && old != want || is_releasing && since.is_none() {
            self.trigger.fire();
        }
        if has_finalizer && !known.namespaces.contains(&key.namespace) {
            known.namespaces.insert(key.namespace.clone());
        }
        known.releasing.extend(is_releasing.then(|| (key.clone(), since.unwrap_or_else(Instant::now))));
        known.wants.extend(want.map(|want| (key.clone(), want)));
    }

    /// `None` unless its finalizer is to go. Then, whether these members have been swept, or waited for long enough.
    pub(super) fn is_released<'a>(
        &self,
        key: &Key,
        mut members: impl Iterator<Item = &'a str>,
    ) -> Option<bool> {
        let known = self.known.lock();
        let since = *known.releasing.get(key)?;
        let is_swept = |member: &str| known.swept.get(member).is_some_and(|at| *at >= since);
        Some(since.elapsed() >= LONGEST_WAIT || members.all(is_swept))
    }

    /// Returns how many minimums stay.
    async fn hand_back(
        &self,
        cluster: &Cluster,
        is_selected: impl Fn(&MemberFilter) -> bool,
    ) -> Result<usize, Failure> {
        let is_wanted = |key: &Key, scaled: &Target| {
            let (known, first) =
                (self.known.lock(), Key { namespace: key.namespace.clone(), name: String::new() });
            let mut wants =
                known.wants.range(first..).take_while(|(other, _)| other.namespace == key.namespace);
            wants.any(|(_, want)| match want {
                Want::Of(target, members) => target.is_same(scaled) && is_selected(members),
                Want::Unknown => true,
            })
        };
        let mark = self.fleet.settings.id.mark();
        let sweep = async |server: &ApiServer, kind: ScalerKind, namespace: Option<&str>| {
            match minimum::hand_back(server, (kind, &kind.marked(namespace, Some(&mark))), is_wanted).await {
                Ok((done, staying)) => {
                    for Key { namespace, name } in done {
                        info!(member = %cluster.name, ?namespace, ?name, "handed an autoscaler its own minimum back");
                    }
                    Ok(Some(staying))
                }
                Err(failure) if failure.status == Some(403) => Ok(None),
                Err(failure) => Err(failure),
            }
        };
        let (mut staying, mut failure) = (0, None);
        for (scope, kind) in
            cluster.scopes().into_iter().flat_map(|scope| ScalerKind::ALL.map(|kind| (scope, kind)))
        {
            let Some(server) = self.fleet.api_of(cluster, |spec| spec.covers(scope)).transpose()? else {
                continue;
            };
            let mut results = vec![sweep(&server, kind, scope).await];
            if scope.is_none() && results == [Ok(None)] {
                let namespaces = self.known.lock().namespaces.clone();
                for namespace in &namespaces {
                    results.push(sweep(&server, kind, Some(namespace)).await);
                }
            }
            staying += results.iter().flatten().flatten().sum::<usize>();
            failure = failure.or(results.into_iter().find_map(Result::err));
        }
        failure.map_or(Ok(staying), Err)
    }

    /// Whether any minimum has been set since this process began.
    fn is_in_use(&self) -> bool {
        !self.known.lock().namespaces.is_empty()
    }
}

impl Sweeper for Minimums {
    const WORK: &'static str = "hand autoscalers their own minimums back";

    fn fleet(&self) -> &Fleet {
        &self.fleet
    }

    fn trigger(&self) -> &Trigger {
        &self.trigger
    }

    async fn sweep(&self, cluster: &Cluster, roster: &Roster) -> Result<Duration, Failure> {
        if !self.allows_scale && !self.is_in_use() {
            return Ok(IDLE_INTERVAL);
        }
        let began = Instant::now();
        // A source that has not loaded may hold the entry, and the labels, that select this cluster.
        let is_selected =
            |members: &MemberFilter| roster.selects(cluster, members) || !roster.unloaded.is_empty();
        let staying = self.hand_back(cluster, is_selected).await?;
        self.known.lock().swept.insert(Arc::clone(&cluster.name), began);
        Ok(if staying > 0 || self.is_in_use() { INTERVAL } else { IDLE_INTERVAL })
    }

    async fn sweep_departed(&self, cluster: &Cluster) {
        self.known.lock().swept.remove(&cluster.name);
        let ((longest, pause), began, mut last_failure) = (DEPARTURE, Instant::now(), None);
        while self.is_in_use() && began.elapsed() < longest {
            let roster = self.fleet.roster();
            if roster
                .clusters
                .iter()
                .any(|other| other.key.is_same(cluster.key) || other.name == cluster.name)
            {
                return;
            }
            if roster.unloaded.is_empty() {
                last_failure = self.hand_back(cluster, |_| false).await.err();
                // Its account goes when it leaves, and `leave` has handed the minimums back by then.
                if last_failure.as_ref().is_none_or(|failure| failure.status == Some(401)) {
                    return;
                }
            }
            sleep(pause).await;
        }
        if let Some(cause) = last_failure {
            warn!(member = %cluster.name, %cause, "it has left, and its autoscalers may keep the minimums that we set");
        }
    }
}
