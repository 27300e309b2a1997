//! One object's windows, and reading them as members' answers, so that the usual policy and rules apply.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::window::{Values, Window};
use super::{Plan, Span, View};
use crate::base::quantity::Quantity;
use crate::base::text::list_within;
use crate::base::timestamp::Timestamp;
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Answer, Coverage, Failure, Items, Sample};
use crate::model::merge::{self, Held, Outcome, Report, Tally};

const NAME_LIST_SIZE: usize = 512;

/// What one member gave on one tick.
pub(super) enum Observation {
    /// A nested hub also says how whole its answer is.
    Values(Values, Coverage, Vec<String>),
    /// It has no such value.
    Absent,
    Failed(Failure),
}

#[derive(Default)]
struct MemberRecord {
    window: Window,
    sampled: Option<Timestamp>,
    coverage: Coverage,
    warnings: Vec<String>,
    /// With the time of the first in a row.
    failure: Option<(Failure, Instant)>,
}

pub(super) struct Collection {
    pub plan: Plan,
    hold_for: Duration,
    members: BTreeMap<Arc<str>, MemberRecord>,
    /// Every member has had its first try.
    pub has_begun: bool,
}

/// How a collection is doing. Its messages hold no ages, so they change only when something has happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The object cannot be collected as it is written.
    Unusable(String),
    Starting,
    Collecting(String),
    Failed(String),
    NoData(String),
}

pub struct Snapshot {
    pub progress: Progress,
    pub stable: Option<Quantity>,
    pub panic: Option<Quantity>,
}

impl Collection {
    pub fn new(plan: Plan, hold_for: Duration) -> Self {
        Self { plan, hold_for, members: BTreeMap::new(), has_begun: false }
    }

    /// Returns whether more than a value has changed.
    pub fn record(&mut self, member: Arc<str>, at: Instant, observation: Observation) -> bool {
        let record = self.members.entry(member).or_default();
        let state = |record: &MemberRecord| {
            (
                record.sampled.is_some(),
                record.coverage,
                record.failure.as_ref().map(|(failure, _)| failure.cause),
            )
        };
        let before = state(record);
        match observation {
            Observation::Values(values, coverage, warnings) => {
                record.window.push(at, values, self.plan.interval, self.plan.stable_window);
                (record.sampled, record.failure) = (Some(Timestamp::now()), None);
                (record.coverage, record.warnings) = (coverage, warnings);
            }
            // Load that has moved to another member must not go on counting here.
            Observation::Absent => *record = MemberRecord::default(),
            // A cause's wording can change with each try, and status should not.
            Observation::Failed(failure) if before.2 == Some(failure.cause) => {}
            Observation::Failed(failure) if !failure.allows_holding() => {
                *record = MemberRecord { failure: Some((failure, at)), ..MemberRecord::default() };
            }
            Observation::Failed(failure) => {
                record.failure = Some((failure, record.failure.take().map_or(at, |(_, since)| since)));
            }
        }
        state(record) != before
    }

    pub fn is_failing(&self, member: &str) -> bool {
        self.members.get(member).is_some_and(|record| record.failure.is_some())
    }

    pub fn knows(&self, member: &str) -> bool {
        self.members.contains_key(member)
    }

    pub fn keep_only(&mut self, is_member: impl Fn(&str) -> bool) {
        self.members.retain(|name, _| is_member(name));
    }

    /// Each member's mean, as its answer about the object `name`.
    pub fn reports(&self, view: View, name: &str, about: About<'_>) -> Vec<Report> {
        let report = |(member, record): (&Arc<str>, &MemberRecord)| {
            let answer = self.sample(record, view).map(|sample| {
                let items = List::of_one(about, name, sample).map_or(Items::NotFound, Items::Custom);
                Arc::new(Answer { items, coverage: record.coverage, warnings: record.warnings.clone() })
            });
            let outcome = match &record.failure {
                None => Outcome::Answered(answer.unwrap_or_default()),
                // From the failure and not the last sample, which may be a long interval before it.
                Some((failure, since)) => {
                    let held = answer
                        .zip(record.window.last_sampled())
                        .map(|(answer, at)| Held { answer, age: at.elapsed() });
                    Outcome::Failed(failure.clone(), held.filter(|_| since.elapsed() < self.hold_for))
                }
            };
            Report { member: Arc::clone(member), outcome }
        };
        self.members.iter().map(report).collect()
    }

    fn sample(&self, record: &MemberRecord, view: View) -> Option<Sample> {
        let length = self.plan.window(view.span);
        let mean = record.window.mean(view.series, length, self.plan.average)?;
        let window_seconds = i64::try_from(mean.span.as_secs().max(1)).ok();
        Some(Sample { value: Quantity::from_nanos(mean.nanos), timestamp: record.sampled, window_seconds })
    }

    fn tally(&self, span: Span) -> Tally {
        Tally::new(
            self.plan.on_failure,
            self.reports(View { metric: "", series: 0, span }, "", About::default()),
        )
    }

    pub fn value(&self, span: Span) -> Option<Quantity> {
        merge::single_value(&self.tally(span), self.plan.rule).ok().flatten().filter(|_| self.has_begun)
    }

    pub fn progress(&self) -> Progress {
        if !self.has_begun {
            return Progress::Starting;
        }
        let tally = self.tally(Span::Stable);
        match merge::single_value(&tally, self.plan.rule) {
            Ok(Some(_)) => Progress::Collecting(tally.describe_failures()),
            Ok(None) if self.members.is_empty() => {
                Progress::NoData("no selected member can be asked for this source".into())
            }
            Ok(None) => Progress::NoData(format!(
                "no value in {}",
                list_within(self.members.keys(), ", ", NAME_LIST_SIZE)
            )),
            Err(error) => Progress::Failed(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::controllers::fleet_metric::collect::{Average, SampleSource};
    use crate::model::query::{Api, MergeRule, OnFailure, Query};

    const SECOND: Duration = Duration::from_secs(1);

    fn collection(on_failure: OnFailure) -> Collection {
        let plan = Plan {
            source: SampleSource::Query(Query::from_url(Api::Custom, "nodes/n/heat").unwrap().into()),
            members: crate::base::selector::Selector::default(),
            stable_window: 60 * SECOND,
            panic_window: 2 * SECOND,
            interval: SECOND,
            average: Average::Linear,
            rule: MergeRule::Sum,
            on_failure,
        };
        Collection { has_begun: true, ..Collection::new(plan, 10 * SECOND) }
    }

    fn value(units: i128) -> Observation {
        Observation::Values([units * 1_000_000_000, 0], Coverage::Whole, Vec::new())
    }

    fn failure() -> Observation {
        Observation::Failed(Failure::timeout(SECOND))
    }

    /// Samples east and west for some seconds, and then reads the stable and panic values.
    async fn run(
        collection: &mut Collection,
        seconds: u32,
        fleet: impl Fn() -> [Observation; 2],
    ) -> [Option<String>; 2] {
        for _ in 0..seconds {
            tokio::time::advance(SECOND).await;
            for (member, observation) in ["east", "west"].into_iter().zip(fleet()) {
                collection.record(member.into(), Instant::now(), observation);
            }
        }
        [Span::Stable, Span::Panic].map(|span| collection.value(span).map(|value| value.to_string()))
    }

    fn both(value: &str) -> [Option<String>; 2] {
        [Some(value.into()), Some(value.into())]
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_member_is_held_past_the_panic_window_skipped_or_fatal() {
        for (policy, want) in
            [(OnFailure::Hold, both("70")), (OnFailure::Skip, both("30")), (OnFailure::Fail, [None, None])]
        {
            let mut collection = collection(policy);
            run(&mut collection, 3, || [value(30), value(40)]).await;
            assert_eq!(run(&mut collection, 5, || [value(30), failure()]).await, want, "{policy:?}");
            assert_eq!(
                run(&mut collection, 5, || [failure(), failure()]).await[0].is_some(),
                policy == OnFailure::Hold
            );
            assert_eq!(run(&mut collection, 6, || [failure(), failure()]).await, [None, None]);
            assert!(matches!(collection.progress(), Progress::Failed(why) if why.contains("member west")));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_interval_is_still_held_but_a_cluster_that_is_not_ready_never_is() {
        let mut collection = collection(OnFailure::Hold);
        run(&mut collection, 1, || [value(30), value(40)]).await;
        tokio::time::advance(30 * SECOND).await;
        assert_eq!(run(&mut collection, 1, || [value(30), failure()]).await, both("70"));
        let not_ready = || Observation::Failed(Failure::new(crate::model::answer::Cause::NotReady, ""));
        assert_eq!(run(&mut collection, 1, || [value(30), not_ready()]).await, both("30"));
    }

    #[tokio::test(start_paused = true)]
    async fn load_that_moves_between_members_is_not_counted_twice() {
        let mut collection = collection(OnFailure::Hold);
        run(&mut collection, 9, || [value(30), Observation::Absent]).await;
        assert_eq!(run(&mut collection, 1, || [Observation::Absent, value(30)]).await, both("30"));
        assert_eq!(
            run(&mut collection, 1, || [Observation::Absent, Observation::Absent]).await,
            [None, None]
        );
        assert_eq!(collection.progress(), Progress::NoData("no value in east, west".into()));
    }
}
