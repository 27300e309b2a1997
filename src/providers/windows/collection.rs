//! One object's windows, and reading them as members' answers, so that the usual policy and rules apply.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::window::{Values, Window, nanos_of};
use super::{Outlook, Plan, Span, View};
use crate::base::fair::Limit;
use crate::base::moment::Moment;
use crate::base::quantity::Quantity;
use crate::base::text::list_within;
use crate::base::timestamp::Timestamp;
use crate::fleet::ClusterKey;
use crate::fleet::watches::quota;
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Answer, Cause, Coverage, Failure, Items, Sample};
use crate::model::merge::{self, Held, History, HoldOverride, Report, Seen, Tally, Terms};
use crate::scaling::placement::LoadSample;

const NAME_LIST_SIZE: usize = 512;

/// What one member gave on one tick.
pub(super) struct Observation {
    pub seen: Seen<Sampled>,
    pub at: Moment,
    /// What queries and other replicas know of it.
    pub history: History,
    /// Their last value, and its age. It stands in for a member that we have never sampled.
    pub last_value: Option<(Sampled, Duration)>,
    pub hold_override: HoldOverride,
}

/// A nested hub also says how whole its answer is.
#[derive(Clone, Default)]
pub(super) struct Sampled {
    pub values: Values,
    pub coverage: Coverage,
    pub warnings: Vec<String>,
}

impl From<Seen<Sampled>> for Observation {
    fn from(seen: Seen<Sampled>) -> Self {
        Self {
            seen,
            at: Moment::now(),
            history: History::default(),
            last_value: None,
            hold_override: HoldOverride::None,
        }
    }
}

struct MemberRecord {
    window: Window,
    sampled: Option<Timestamp>,
    /// A nested hub's latest `held` sample and its latest `short` one. A mean is no better than the samples in it.
    lacking: BTreeMap<Coverage, (Instant, Vec<String>)>,
    cluster: Option<ClusterKey>,
    seen: Seen<()>,
    /// The first tick in a row that gave no value. It is held from then, as its last sample may be long before.
    lacking_since: Option<Instant>,
    /// Our own, which outlasts an interval in which the answer cache forgets the query.
    history: History,
    hold_override: HoldOverride,
    outlook: Option<Box<Outlook>>,
}

impl MemberRecord {
    fn new() -> Self {
        let (window, history) = (Window::default(), History::default());
        Self {
            window,
            sampled: None,
            lacking: BTreeMap::new(),
            cluster: None,
            seen: Seen::NotServing(None),
            lacking_since: None,
            history,
            hold_override: HoldOverride::None,
            outlook: None,
        }
    }

    fn push(&mut self, at: Instant, sampled: Sampled, age: Duration, plan: &Plan) {
        self.window.push(at, sampled.values, plan.interval, plan.stable_window);
        self.sampled = Some(Timestamp::ago(age));
        if sampled.coverage != Coverage::Whole {
            self.lacking.insert(sampled.coverage, (at, sampled.warnings));
        }
    }

    /// That of the samples in a window of this length.
    fn coverage(&self, length: Duration) -> (Coverage, Vec<String>) {
        let Some(end) = self.window.last_sampled() else { return Default::default() };
        let worst = self.lacking.iter().rev().find(|(_, (at, _))| end - *at < length);
        worst.map_or_else(Default::default, |(coverage, (at, warnings))| {
            let when = if *at < end { "earlier in the window, " } else { "" };
            (*coverage, warnings.iter().map(|warning| format!("{when}{warning}")).collect())
        })
    }

    /// All but its values.
    fn state(&self) -> impl PartialEq + use<> {
        let failure = self.seen.failure().map(|failure| (failure.cause, failure.allows_holding()));
        (self.sampled.is_some(), self.lacking.len(), self.lacking_since.is_some(), failure)
    }
}

pub(super) struct Collection {
    pub plan: Plan,
    /// Those of its plan.
    pub terms: Terms,
    members: BTreeMap<Arc<str>, MemberRecord>,
    /// Every member has had its first try.
    pub has_begun: bool,
    /// Nothing is collected while a limit has no room for it.
    pub over_limit: Option<Limit>,
}

/// How a collection is doing. Its messages hold no ages, so they change only when something has happened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// The object cannot be collected as it is written.
    Unusable(String),
    OverLimit(String),
    Starting,
    Collecting(String),
    Failed(String),
    NoData(String),
}

pub struct Snapshot {
    pub progress: Progress,
    pub stable: Option<Quantity>,
    pub panic: Option<Quantity>,
    pub forecast: Option<Forecast>,
}

pub struct Forecast {
    pub value: Option<Quantity>,
    pub members: Vec<(Arc<str>, Outlook)>,
}

impl Collection {
    pub fn new(plan: Plan, terms: Terms) -> Self {
        Self { plan, terms, members: BTreeMap::new(), has_begun: false, over_limit: None }
    }

    /// Returns whether more than a value has changed.
    pub fn record(&mut self, member: Arc<str>, at: Instant, observation: Observation) -> bool {
        let Observation { seen, history, last_value, hold_override, .. } = observation;
        let (record, terms) =
            (self.members.entry(member).or_insert_with(MemberRecord::new), self.terms.with(hold_override));
        let before = record.state();
        record.hold_override = hold_override;
        record.history.note(&seen, observation.at, terms.expect_for());
        record.history = record.history.merged(history);
        let seen = seen.and_then(|sampled| {
            record.push(at, sampled, Duration::ZERO, &self.plan);
            Seen::Value(())
        });
        if matches!(seen, Seen::Value(())) {
            record.lacking_since = None;
        } else if record.history.is_rightly_empty(terms)
            || seen.failure().is_some_and(|why| !why.allows_holding() && hold_override != HoldOverride::Share)
        {
            // Its load is counted elsewhere, and must not go on counting here when it is back.
            (record.window, record.sampled, record.lacking_since) = (Window::default(), None, Some(at));
            record.lacking.clear();
        } else if let Some((sampled, age)) = last_value.filter(|_| record.sampled.is_none()) {
            let then = at.checked_sub(age).unwrap_or(at);
            record.push(then, sampled, age, &self.plan);
            record.lacking_since = Some(then);
        } else {
            record.lacking_since.get_or_insert(at);
        }
        // A cause's wording can change with each try, and status should not.
        let kind =
            |seen: &Seen<()>| seen.failure().map(|why| (why.cause, why.allows_holding(), discriminant(seen)));
        if kind(&seen).is_none() || kind(&seen) != kind(&record.seen) {
            record.seen = seen;
        }
        record.state() != before
    }

    /// Says which cluster a member now is. One that was another has no sample yet, like one that is new.
    pub fn identify(&mut self, member: &str, cluster: ClusterKey) {
        if !self.is(member, cluster) {
            let seen = Seen::Failed(Failure::new(Cause::Stale, "it has no sample yet"));
            self.members.insert(member.into(), MemberRecord { seen, ..MemberRecord::new() });
        }
        if let Some(record) = self.members.get_mut(member) {
            record.cluster = Some(cluster);
        }
    }

    pub fn is(&self, member: &str, cluster: ClusterKey) -> bool {
        self.members.get(member).and_then(|record| record.cluster).is_some_and(|known| known.is_same(cluster))
    }

    pub fn is_failing(&self, member: &str) -> bool {
        self.members.get(member).is_some_and(|record| matches!(record.seen, Seen::Failed(_)))
    }

    pub fn knows(&self, member: &str) -> bool {
        self.members.contains_key(member)
    }

    pub fn keep_only(&mut self, is_member: impl Fn(&str) -> bool) {
        self.members.retain(|name, _| is_member(name));
    }

    /// Each member's mean, as its answer about the object `name`.
    pub fn reports(&self, view: View, name: &str, about: About<'_>, terms: Terms) -> Vec<Report> {
        let now = Moment::now();
        let report = |(member, record): (&Arc<str>, &MemberRecord)| {
            let answer = self.sample(record, view).map(|sample| {
                let (coverage, warnings) = record.coverage(self.plan.window(view.span));
                let items = List::of_one(about, name, sample).map_or(Items::NotFound, Items::Custom);
                Arc::new(Answer { items, coverage, warnings })
            });
            let seen = record.seen.clone().and_then(|()| Seen::Value(answer.clone().unwrap_or_default()));
            let terms = terms.with(record.hold_override);
            let last_value = || {
                let is_young = record.lacking_since?.elapsed() < terms.hold_for();
                Some(Held { answer: answer?, age: record.window.last_sampled()?.elapsed() })
                    .filter(|_| is_young)
            };
            Report {
                member: Arc::clone(member),
                outcome: record.history.outcome(seen, terms, now, last_value),
            }
        };
        self.members.iter().map(report).collect()
    }

    /// The mean of each member whose latest sample has a value.
    pub fn fresh(&self, span: Span) -> impl Iterator<Item = (&Arc<str>, LoadSample)> {
        let fresh = self.members.iter().filter(|(_, record)| matches!(record.seen, Seen::Value(())));
        fresh.filter_map(move |(member, record)| {
            let mean = self.sample(record, View { metric: "", series: 0, span })?.value.nanos() as f64;
            Some((member, LoadSample { mean, at: record.window.last_sampled()?.into_std() }))
        })
    }

    fn sample(&self, record: &MemberRecord, view: View) -> Option<Sample> {
        let length = self.plan.window(view.span);
        let mean = record.window.mean(view.series, length, self.plan.average)?;
        let window_seconds = i64::try_from(mean.span.as_secs().max(1)).ok();
        let outlook = record
            .outlook
            .as_ref()
            .filter(|_| matches!(view.span, Span::Forecast) && self.plan.forecast.is_some());
        let nanos = outlook
            .and_then(|outlook| nanos_of(outlook.load()?))
            .map_or(mean.nanos, |load| load.max(mean.nanos));
        Some(Sample { value: Quantity::from_nanos(nanos), timestamp: record.sampled, window_seconds })
    }

    /// The member's last sample, unless it has failed since.
    pub fn latest(&self, member: &str) -> Option<f64> {
        let record = self.members.get(member).filter(|record| matches!(record.seen, Seen::Value(())))?;
        Some(record.window.mean(0, self.plan.interval, self.plan.average)?.nanos as f64 / 1e9)
    }

    /// Returns whether it is of another kind than the last.
    pub fn set_outlook(&mut self, member: &str, outlook: Outlook) -> bool {
        let (Some(record), kind) = (self.members.get_mut(member), discriminant(&outlook)) else {
            return false;
        };
        record.outlook.replace(Box::new(outlook)).is_none_or(|old| discriminant(&*old) != kind)
    }

    /// Each member's. There are none unless the plan has a forecast.
    pub fn outlooks(&self) -> Vec<(Arc<str>, Outlook)> {
        let members = self.members.iter().filter(|_| self.plan.forecast.is_some());
        members
            .map(|(name, record)| (Arc::clone(name), record.outlook.as_deref().cloned().unwrap_or_default()))
            .collect()
    }

    fn tally(&self, span: Span) -> Tally {
        Tally::new(
            self.plan.on_failure,
            self.reports(View { metric: "", series: 0, span }, "", About::default(), self.terms),
        )
    }

    pub fn value(&self, span: Span) -> Option<Quantity> {
        merge::single_value(&self.tally(span), self.plan.rule).ok().flatten().filter(|_| self.has_begun)
    }

    pub fn progress(&self) -> Progress {
        if let Some(limit) = self.over_limit {
            return Progress::OverLimit(quota::explain(limit));
        } else if !self.has_begun {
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
mod tests;
