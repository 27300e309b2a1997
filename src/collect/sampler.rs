//! The task that takes one object's samples.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::collection::{Collection, Observation};
use super::scrape::Scraper;
use super::{Plan, Progress, Scrape, Source};
use crate::answer::{Answer, Cause, Failure};
use crate::controller::{Key, Queue};
use crate::fleet::Fleet;
use crate::inventory::MemberSpec;
use crate::merge::{Outcome, Report};
use crate::query::{MemberFilter, MergeRule, Options, Query, Target, Via};
use crate::remote::ApiServer;
use crate::syntax::quantity::Quantity;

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

impl Sampler {
    pub fn new(fleet: Arc<Fleet>, collection: Arc<Mutex<Collection>>, key: Key, changes: Arc<Queue>) -> Self {
        let plan = collection.lock().plan.clone();
        Self { fleet, collection, plan, key, changes, progress: Progress::Starting }
    }

    /// Runs for ever. If the fleet is still starting, the objects' first samples keep their spacing from when it is ready.
    pub async fn run(mut self, start: Instant) {
        let delay = start.saturating_duration_since(Instant::now());
        _ = self.fleet.watch_roster().wait_for(|roster| roster.is_ready).await;
        let ticks = Ticks { due: Instant::now() + delay, interval: self.plan.interval, is_first: true };
        match self.plan.source.clone() {
            Source::Query(query) => self.query(*query, ticks).await,
            Source::Scrape { namespace, scrape } => Box::pin(self.scrape(&namespace, &scrape, ticks)).await,
        }
    }

    fn update(&mut self, change: impl FnOnce(&mut Collection)) {
        let mut collection = self.collection.lock();
        change(&mut collection);
        let progress = collection.progress();
        if progress != self.progress {
            self.progress = progress;
            self.changes.push(self.key.clone());
        }
    }

    async fn query(&mut self, mut query: Query, mut ticks: Ticks) {
        // A hub below must add up its pods, whatever we then do with its total.
        let is_total = matches!(&query.target, Target::Custom(target) if target.name.is_none());
        query.options = Options {
            merge: Some(if is_total { MergeRule::Sum } else { self.plan.rule }),
            on_failure: Some(self.plan.on_failure),
            members: MemberFilter::by_labels(&self.plan.members),
        };
        loop {
            let at = ticks.next().await;
            let via = Via::origin(&self.fleet.settings.id);
            let reports = Box::pin(self.fleet.poll(&query, via)).await;
            self.update(|collection| {
                let asked: HashSet<_> = reports.iter().map(|report| Arc::clone(&report.member)).collect();
                collection.keep_only(|member| asked.contains(member));
                for Report { member, outcome } in reports {
                    let observation = match outcome {
                        Outcome::Answered(answer) => total(&answer),
                        Outcome::Failed(failure, _) => Observation::Failed(failure),
                    };
                    collection.record(member, at, observation);
                }
                collection.has_begun = true;
            });
        }
    }

    /// Each member is scraped at its own pace, so that one that hangs costs the others no sample.
    async fn scrape(&mut self, namespace: &str, scrape: &Scrape, mut ticks: Ticks) {
        let (limit, young_for) = (self.fleet.settings.member_timeout, self.plan.stable_window);
        let (mut idle, mut running) = (HashMap::new(), FuturesUnordered::new());
        let (mut busy, mut first_round) = (HashSet::new(), None);
        loop {
            tokio::select! {
                at = ticks.next() => {
                    let members = self.members_to_scrape(scrape, at);
                    idle.retain(|name, _| members.contains_key(name));
                    first_round.get_or_insert_with(|| members.keys().cloned().collect::<HashSet<_>>());
                    for (name, api) in members.into_iter().filter(|(name, _)| busy.insert(Arc::clone(name))) {
                        let mut scraper = idle.remove(&name).unwrap_or_else(|| Scraper::new(namespace, scrape, limit, young_for));
                        running.push(async move { (name, at, scraper.observe(&api).await, scraper) });
                    }
                }
                Some((name, at, observation, scraper)) = running.next() => {
                    busy.remove(&name);
                    first_round.get_or_insert_default().remove(&name);
                    idle.insert(Arc::clone(&name), scraper);
                    self.update(|collection| {
                        // It may have left meanwhile.
                        if collection.knows(&name) {
                            collection.record(name, at, observation);
                        }
                    });
                }
            }
            if first_round.as_ref().is_some_and(HashSet::is_empty) && self.progress == Progress::Starting {
                self.update(|collection| collection.has_begun = true);
            }
        }
    }

    /// Brings the collection's members in line with the fleet's, and returns those that can be reached.
    fn members_to_scrape(&mut self, scrape: &Scrape, at: Instant) -> HashMap<Arc<str>, ApiServer> {
        let (roster, filter, subject) =
            (self.fleet.roster(), MemberFilter::by_labels(&self.plan.members), scrape.subject());
        let fits = |spec: &MemberSpec| spec.wants(&subject) && spec.covers(Some(&self.key.namespace));
        let (mut reachable, mut failed) =
            (HashMap::new(), roster.missing(&filter, fits).collect::<HashMap<_, _>>());
        for cluster in roster.clusters.iter().filter(|cluster| roster.selects(cluster, &filter)) {
            match self.fleet.api_of(cluster, fits) {
                Some(Ok(api)) => drop(reachable.insert(Arc::clone(&cluster.name), api)),
                Some(Err(failure)) => drop(failed.insert(Arc::clone(&cluster.name), failure)),
                None => {}
            }
        }
        self.update(|collection| {
            collection.keep_only(|member| reachable.contains_key(member) || failed.contains_key(member));
            let newcomers = reachable.keys().filter(|name| !collection.knows(name));
            failed.extend(
                newcomers.map(|name| (Arc::clone(name), Failure::new(Cause::Stale, "it has no sample yet"))),
            );
            for (name, failure) in failed {
                collection.record(name, at, Observation::Failed(failure));
            }
        });
        reachable
    }
}

fn total(answer: &Answer) -> Observation {
    let mut values = answer.items.samples().map(|sample| sample.value).peekable();
    if values.peek().is_none() {
        return Observation::Absent;
    }
    match values.try_fold(Quantity::default(), Quantity::checked_add) {
        Ok(total) => Observation::Values([total.nanos(), 0], answer.coverage, answer.warnings.clone()),
        Err(error) => Observation::Failed(Failure::invalid(format_args!("its total is {error}"))),
    }
}
