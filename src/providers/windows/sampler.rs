//! The task that takes one object's samples.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::collection::{Collection, Observation};
use super::method::{Evaluating, Method, Querying, Scraping};
use super::{Plan, Progress, SampleSource};
use crate::base::duration::doubled;
use crate::cluster::objects::Key;
use crate::fleet::held::overrides::MetricId;
use crate::fleet::{ClusterKey, Fleet, Roster};
use crate::model::answer::{Cause, Failure};
use crate::model::merge::Seen;
use crate::model::query::MemberFilter;
use crate::runtime::Queue;

/// A member that has failed is tried again after this long, however long the interval, and then ever less often.
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Sampler {
    fleet: Arc<Fleet>,
    collection: Arc<Mutex<Collection>>,
    plan: Plan,
    key: Key,
    changes: Arc<Queue>,
    progress: Progress,
}

/// Samples are stamped with the time that they were due, so that a window always holds the same number of them.
struct Ticks {
    due: Instant,
    interval: Duration,
    is_first: bool,
}

impl Ticks {
    async fn next(&mut self) -> Instant {
        sleep_until(self.due).await;
        // Ticks that were missed are a gap.
        while self.due + self.interval <= Instant::now() {
            self.due += self.interval;
        }
        // The second comes early by a random amount, which spreads objects over the interval.
        let share = if std::mem::take(&mut self.is_first) { 1.0 - fastrand::f64() * 0.9 } else { 1.0 };
        let next = self.due + self.interval.mul_f64(share);
        std::mem::replace(&mut self.due, next)
    }
}

/// Whether another try is cheap for the member, and may end otherwise.
fn may_pass(failure: &Failure) -> bool {
    let is_about_question = matches!(failure.cause, Cause::TooLarge | Cause::Invalid | Cause::Overloaded)
        || matches!(failure.status, Some(400 | 422));
    !failure.is_strain() && !is_about_question
}

impl Sampler {
    pub fn new(fleet: Arc<Fleet>, collection: Arc<Mutex<Collection>>, key: Key, changes: Arc<Queue>) -> Self {
        let plan = collection.lock().plan.clone();
        Self { fleet, collection, plan, key, changes, progress: Progress::Starting }
    }

    /// Runs for ever. If the fleet is still starting, the objects' first samples keep their spacing from when it is ready.
    pub async fn run(mut self, start: Instant, kind: &str) {
        let delay = start.saturating_duration_since(Instant::now());
        _ = self.fleet.watch_roster().wait_for(|roster| roster.is_ready).await;
        let ticks = Ticks { due: Instant::now() + delay, interval: self.plan.interval, is_first: true };
        let (fleet, plan) = (Arc::clone(&self.fleet), self.plan.clone());
        let served_as = MetricId::of_own(&self.key.namespace, kind, &self.key.name);
        match &plan.source {
            SampleSource::Query(query) => {
                Box::pin(self.sample(&Querying::new(&fleet, query, &plan, served_as), ticks)).await;
            }
            SampleSource::Scrape { namespace, scrape } => {
                Box::pin(self.sample(&Scraping::new(&fleet, namespace, scrape, &plan, served_as), ticks))
                    .await;
            }
            SampleSource::Prometheus(promql) => {
                let method = Evaluating::new(&fleet, promql, &plan, served_as);
                Box::pin(self.sample(&method, ticks)).await;
            }
        }
    }

    /// Each member is sampled at its own pace, so that a slow one costs the others no sample.
    async fn sample<M: Method>(&mut self, method: &M, mut ticks: Ticks) {
        let (mut rosters, filter) = (self.fleet.watch_roster(), MemberFilter::by_labels(&self.plan.members));
        let (mut idle, mut busy, mut running) = (HashMap::new(), HashSet::new(), FuturesUnordered::new());
        let (mut first_round, mut retry_at, mut retries) = (None::<HashSet<_>>, None, HashMap::new());
        loop {
            let (at, is_tick) = tokio::select! {
                            at = ticks.next() => (at, true),
                            _ = rosters.changed(), if first_round.is_some() => (Instant::now(), false),
                            () = sleep_until(retry_at.unwrap_or_else(Instant::now)), if retry_at.is_some() => (Instant::now(), false),
                            Some((name, cluster, at, observation, state)) = running.next() => {
                                let observation: Observation = observation;
                                busy.remove(&name);
                                if matches!(&observation.seen, Seen::Failed(why) if may_pass(why)) {
                                    let tries = retries.entry(Arc::clone(&name)).or_insert(0);
                                    let pause = doubled(RETRY_INTERVAL, *tries, self.plan.interval);
            *tries = tries.saturating_add(1);
                                    let at = Some(Instant::now() + pause).filter(|_| self.plan.interval > 2 * pause);
                                    retry_at = retry_at.into_iter().chain(at).min();
                                } else {
                                    retries.remove(&name);
                                }
                                let first_round = first_round.get_or_insert_default();
                                first_round.remove(&name);
                                idle.insert(Arc::clone(&name), state);
                                self.record(name, cluster, at, observation, first_round.is_empty());
                                continue;
                            }
                        };
            retry_at = None;
            let roster = Arc::clone(&rosters.borrow_and_update());
            let due = self.align(method, &roster, &filter, at, is_tick);
            idle.retain(|name, _| self.collection.lock().knows(name));
            retries.retain(|name, _| self.collection.lock().knows(name));
            for index in
                due.into_iter().filter(|index| busy.insert(Arc::clone(&roster.clusters[*index].name)))
            {
                let (roster, name) = (Arc::clone(&roster), Arc::clone(&roster.clusters[index].name));
                let mut state = idle.remove(&name).unwrap_or_else(|| method.state());
                running.push(async move {
                    let cluster = &roster.clusters[index];
                    (name, cluster.key, at, method.observe(cluster, &mut state).await, state)
                });
            }
            self.collection.lock().has_begun |= first_round.get_or_insert_with(|| busy.clone()).is_empty();
            self.publish();
        }
    }

    /// Brings the collection's members in line with the fleet's. Returns the indices in the roster of those to sample:
    /// on a tick all, and otherwise those that are new or have failed.
    fn align(
        &self,
        method: &impl Method,
        roster: &Roster,
        filter: &MemberFilter,
        at: Instant,
        is_tick: bool,
    ) -> Vec<usize> {
        let clusters = roster.clusters.iter().enumerate();
        let asked =
            clusters.filter(|(_, cluster)| method.concerns(cluster) && roster.selects(cluster, filter));
        let mut asked: HashMap<_, _> = asked.map(|(index, cluster)| (&*cluster.name, index)).collect();
        let missing: HashMap<_, _> =
            roster.missing(filter, |spec| method.fits(spec)).chain(roster.misnamed(filter)).collect();
        let mut collection = self.collection.lock();
        collection.keep_only(|member| asked.contains_key(member) || missing.contains_key(member));
        for (name, failure) in missing {
            collection.record(name, at, Seen::Failed(failure).into());
        }
        asked.retain(|name, index| {
            let entries = &roster.clusters[*index].entries;
            let is_barred = entries.iter().any(|entry| entry.spec.endpoint.is_err());
            collection.identify(name, roster.clusters[*index].key);
            is_tick || is_barred || collection.is_failing(name)
        });
        asked.into_values().collect()
    }

    fn record(
        &mut self,
        member: Arc<str>,
        cluster: ClusterKey,
        at: Instant,
        observation: Observation,
        has_tried_all: bool,
    ) {
        let mut collection = self.collection.lock();
        // It may have left meanwhile, or another cluster may have taken its name.
        let is_news = collection.is(&member, cluster) && collection.record(member, at, observation);
        let has_just_begun = has_tried_all && !std::mem::replace(&mut collection.has_begun, true);
        drop(collection);
        if is_news || has_just_begun {
            self.publish();
        }
    }

    fn publish(&mut self) {
        let progress = self.collection.lock().progress();
        if progress != self.progress {
            self.progress = progress;
            self.changes.push(self.key.clone());
        }
    }
}
