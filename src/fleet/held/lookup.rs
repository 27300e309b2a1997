//! Setting what was seen of members beside what we remember of them, and making any absence known.

use std::sync::Arc;

use tracing::{info, warn};

use super::overrides::{MetricId, MetricOverrides};
use crate::base::fair::Tenant;
use crate::base::moment::Moment;
use crate::base::text::printable;
use crate::fleet::{Cluster, Entry, Fleet};
use crate::model::answer::Cause;
use crate::model::merge::{Change, Held, History, HoldOverride, Outcome, Seen, Terms};
use crate::model::query::{Expect, MemberQuery, OnFailure};

/// One query's view of the answer cache.
pub struct HeldLookup {
    fleet: Arc<Fleet>,
    /// The query as an adapter gets it, under which histories are kept, and as a nested hub does.
    forms: [Arc<MemberQuery>; 2],
    terms: Terms,
    pub(in crate::fleet) policy: OnFailure,
    /// Whose share it all counts against.
    pub tenant: Tenant,
    /// What a FleetWorkload's HPA would be reading.
    pub metric: Option<MetricId>,
}

/// For a caller that keeps samples of its own, and may have started too late to take any.
#[derive(Default)]
pub struct LookedUp {
    pub history: History,
    pub last_value: Option<Held>,
    pub hold_override: HoldOverride,
}

impl HeldLookup {
    pub(in crate::fleet) fn new(
        fleet: &Arc<Fleet>,
        forms: [Arc<MemberQuery>; 2],
        (terms, policy): (Terms, OnFailure),
        metric: Option<MetricId>,
    ) -> Self {
        let tenant = Tenant::objects_in(forms[0].target.namespace().unwrap_or_default());
        Self { fleet: Arc::clone(fleet), tenant, forms, terms, policy, metric }
    }

    /// For values that the caller gets in a way of its own. It must [`Self::hold`] them too.
    pub fn of_samples(
        fleet: &Arc<Fleet>,
        member_query: MemberQuery,
        terms: (Terms, OnFailure),
        metric: MetricId,
    ) -> Self {
        let member_query = Arc::new(member_query);
        Self::new(fleet, [Arc::clone(&member_query), member_query], terms, Some(metric))
    }

    pub(in crate::fleet) fn form(&self, is_nested: bool) -> &Arc<MemberQuery> {
        &self.forms[usize::from(is_nested)]
    }

    pub fn hold(&self, cluster: &Cluster, seen: &Seen, now: Moment) {
        if let Seen::Value(answer) = seen {
            self.fleet.cache.hold(cluster.key, &self.forms[0], answer, Some(&self.tenant), now);
        }
    }

    /// In the same order.
    pub fn outcomes(
        &self,
        clusters: &[&Cluster],
        seen: Vec<Seen>,
        now: Moment,
    ) -> impl Iterator<Item = Outcome> {
        let hold_overrides = self.hold_overrides();
        let keys = clusters
            .iter()
            .zip(&seen)
            .map(|(cluster, seen)| (cluster.key, seen, self.terms.with(hold_overrides.of(&cluster.name))));
        let noted = self.fleet.cache.note(&self.forms[0], keys, Some(&self.tenant), now);
        let all = clusters.iter().zip(seen).zip(noted);
        all.map(move |((cluster, seen), noted)| {
            self.judge(cluster, seen, noted, hold_overrides.of(&cluster.name), now)
        })
    }

    pub fn note(&self, cluster: &Cluster, seen: &Seen, now: Moment) -> Option<LookedUp> {
        let hold_override = self.hold_overrides().of(&cluster.name);
        let noted = self
            .fleet
            .cache
            .note(
                &self.forms[0],
                [(cluster.key, seen, self.terms.with(hold_override))].into_iter(),
                Some(&self.tenant),
                now,
            )
            .pop()?;
        let last_value = match self.judge(cluster, seen.clone(), noted, hold_override, now) {
            Outcome::Failed(_, held) => held.filter(|held| held.answer.items.count() > 0),
            _ => None,
        };
        Some(LookedUp { history: noted.0, last_value, hold_override })
    }

    fn hold_overrides(&self) -> MetricOverrides {
        self.metric.as_ref().map(|metric| self.fleet.hold_overrides.of(metric)).unwrap_or_default()
    }

    fn last_value(&self, cluster: &Cluster, hold_override: HoldOverride, now: Moment) -> Option<Held> {
        // Under another policy nothing stands in, so nothing may count as a hold.
        let hold_for = self.policy.stand_in(Some(self.terms.with(hold_override).hold_for()))?;
        self.fleet.cache.held(cluster.key, &self.forms, hold_for, now)
    }

    fn judge(
        &self,
        cluster: &Cluster,
        seen: Seen,
        (history, change): (History, Change),
        hold_override: HoldOverride,
        now: Moment,
    ) -> Outcome {
        let outcome = history.outcome(seen, self.terms.with(hold_override), now, || {
            self.last_value(cluster, hold_override, now)
        });
        let Some(Entry { member, .. }) = cluster.entries.first() else { return outcome };
        let (member_query, name) = (&self.forms[0], &cluster.name);
        let query = || printable(member_query.tail());
        match (&outcome, change) {
            (Outcome::Failed(failure, _), _) if failure.cause == Cause::Absent => {
                member.counters.load().failures(Cause::Absent).inc();
                if member.apply(|locked, now| locked.state.on_absent(member_query, failure, now)) {
                    warn!(member = %name, query = %query(), "a member lacks a value that is expected of it");
                }
            }
            (_, Change::Gained | Change::GivenUp | Change::Released) => {
                let was_missed = member.apply(|locked, _| locked.state.on_no_longer_absent(member_query));
                if change == Change::GivenUp && (was_missed || self.terms.expect == Expect::Recent) {
                    warn!(member = %name, query = %query(), "a member's value is no longer expected");
                } else if was_missed && change == Change::Gained {
                    info!(member = %name, query = %query(), "a member has its value again");
                }
            }
            _ => {}
        }
        outcome
    }
}
