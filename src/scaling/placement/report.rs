//! Saying why: for a share that is not the plain one, and for a workload that is not ready.

use std::time::Duration;

use super::demand::WHOLE;
use super::shares::{Candidate, Shares};
use super::total::Total;
use super::{Found, MemberStatus, Mode, Observed, Pass, State, Weights};
use crate::base::text::list_within;
use crate::model::condition::{STARTING, Truth};
use crate::model::merge::{HoldOverride, MemberOverrides};

const MESSAGE_SIZE: usize = 900;
/// Fixed weights are reported once a member's need has been so many percent above its share for so long.
const IMBALANCE: (u64, Duration) = (30, Duration::from_mins(5));

/// The `Ready` condition.
#[derive(Debug, PartialEq, Eq)]
pub struct Verdict {
    pub status: Truth,
    pub reason: &'static str,
    pub message: String,
}

impl Verdict {
    pub fn not_ready(reason: &'static str, message: impl Into<String>) -> Self {
        Self { status: Truth::False, reason, message: message.into() }
    }
}

/// What members' shares mean for the metrics that scale the workload.
pub fn hold_overrides(members: &[MemberStatus]) -> MemberOverrides {
    let hold_override = |member: &MemberStatus| match member.emptied_at {
        _ if member.is_replaced() => Some(HoldOverride::FailedOver),
        Some(at) => Some(HoldOverride::Emptied(at.into())),
        None => (member.assigned > 0 || member.replicas > Some(0)).then_some(HoldOverride::Share),
    };
    members.iter().filter_map(|member| Some((member.name.as_str().into(), hold_override(member)?))).collect()
}

impl Pass<'_> {
    fn is_contested(&self, index: usize) -> bool {
        self.memories[index].drift.times().is_some()
    }

    /// A cap or the HPA's `maxReplicas` keeps it below its need.
    fn is_held_back(&self, index: usize) -> bool {
        let (row, need) = (&self.rows[index], self.memories[index].need.as_ref());
        self.input.follows_load()
            && row.state == State::Active
            && self.input.members[index].constraints.rule.weight > 0
            && need.is_some_and(|need| need.count > row.assigned)
    }

    /// Gives each active member the reasons for its share.
    pub(super) fn explain(&mut self, candidates: &[Candidate], shares: &Shares) {
        let is_any = |wanted: State| self.rows.iter().any(|row| row.state == wanted);
        let (has_failover, has_stuck) =
            (is_any(State::FailedOver), is_any(State::Full) || is_any(State::Unhealthy));
        let managed = candidates.iter().filter(|candidate| candidate.state.is_managed());
        let first_tier = managed.map(|candidate| candidate.constraints.rule.tier).min();
        let (follows_load, now) = (self.input.follows_load(), self.input.now);
        for (index, candidate) in candidates.iter().enumerate() {
            let (row, rule) = (&self.rows[index], self.input.members[index].constraints.rule);
            let (share, needed) =
                (row.assigned, self.memories[index].need.as_ref().map_or(0, |need| need.count));
            let is_hot = self.input.weights == Weights::Plain
                && row.state == State::Active
                && rule.weight > 0
                && u64::from(needed) * 100 > u64::from(share) * (100 + IMBALANCE.0);
            let hot_since = &mut self.memories[index].hot_since;
            *hot_since = is_hot.then(|| hot_since.unwrap_or(now));
            self.due.extend(hot_since.map(|since| since + IMBALANCE.1));
            if row.state != State::Active {
                continue;
            }
            let is_later_tier = Some(candidate.constraints.rule.tier) > first_tier;
            let (for_others, load_part) = (
                shares.assigned[index].saturating_sub(shares.plain[index]),
                row.load_part.unwrap_or_default(),
            );
            let planned = self.counts[index] - share;
            let beyond_share =
                row.min_replicas.and(row.replicas).unwrap_or_default().saturating_sub(row.count());
            let reasons: [(bool, &dyn Fn() -> String); 13] = [
                (self.is_contested(index), &|| {
                    format!(
                        "someone else keeps changing its {}",
                        if row.min_replicas.is_some() { "minimum" } else { "count" }
                    )
                }),
                (rule.weight == 0, &|| {
                    if row.drained.is_some() { "it is drained" } else { "its weight is 0" }.into()
                }),
                (planned > 0 && self.input.mode != Mode::Write, &|| format!("it would keep {planned} spare")),
                (beyond_share > 0, &|| format!("its own autoscaler runs {beyond_share} more")),
                (share == rule.floor && share > 0, &|| "at its minReplicas".into()),
                (share == rule.cap, &|| "at its maxReplicas".into()),
                (is_hot || self.is_held_back(index), &|| {
                    format!("its load needs {needed} replicas, and its share is {share}")
                }),
                (row.kept_replicas == Some(share) && share > needed, &|| {
                    "it keeps this count for now".into()
                }),
                (is_later_tier && follows_load, &|| "it ran no pods at first, so it is a standby".into()),
                (is_later_tier && !follows_load, &|| {
                    format!("tier {} gets only what lower tiers cannot take", rule.tier)
                }),
                (load_part > 0, &|| {
                    format!("it has {:.0}% of the load", f64::from(load_part) * 100.0 / WHOLE)
                }),
                (for_others > 0, &|| {
                    format!(
                        "{for_others} are for members that {}",
                        if has_stuck { "have stuck pods" } else { "cannot be written" }
                    )
                }),
                (has_failover && share > 0 && rule.weight > 0, &|| {
                    "it shares in what was failed over".into()
                }),
            ];
            let reasons: Vec<_> =
                reasons.iter().filter(|(holds, _)| *holds).map(|(_, reason)| reason()).collect();
            self.rows[index].message = (!reasons.is_empty()).then(|| reasons.join("; "));
        }
    }

    /// What keeps anything from being written.
    fn obstacle(&self) -> Option<Verdict> {
        let (input, members) = (self.input, &self.input.members);
        let are_all =
            |is_meant: fn(&Observed) -> bool| members.iter().all(|member| is_meant(&member.observed));
        let unknown_member =
            self.unknown_member().filter(|_| members.is_empty() || input.mode != Mode::Write);
        let obstacles = [
            unknown_member,
            unless(!members.is_empty(), "NoMembers", "no member is selected"),
            unless(
                !are_all(|seen| *seen == Observed::NoKind),
                "UnknownKind",
                "no selected member serves the kind and apiVersion of targetRef",
            ),
            self.naming("NoScale", &|index, _| members[index].observed == Observed::NoScale),
            unless(
                !are_all(|seen| matches!(seen, Observed::NoKind | Observed::NoTarget)),
                "TargetNotFound",
                "no selected member has the target",
            ),
            if let Weights::Unavailable(why) = &input.weights {
                Some(Verdict::not_ready("WeightsUnavailable", why))
            } else {
                None
            },
            unless(
                input.mode != Mode::NotAllowed,
                "NotAllowed",
                "the server needs --allow-scale to write to members",
            ),
            unless(input.mode != Mode::DryRun, "DryRun", "nothing is written while dryRun is set"),
        ];
        obstacles.into_iter().flatten().next()
    }

    fn unknown_member(&self) -> Option<Verdict> {
        let names = list_within(self.input.unknown_names.iter(), ", ", MESSAGE_SIZE);
        unless(names.is_empty(), "UnknownMember", &format!("no member has the name {names}"))
    }

    fn naming(
        &self,
        reason: &'static str,
        is_meant: &dyn Fn(usize, &MemberStatus) -> bool,
    ) -> Option<Verdict> {
        let meant = self.rows.iter().enumerate().filter(|(index, row)| is_meant(*index, row));
        let said = meant.map(|(_, row)| {
            format!(
                "member {}: {}",
                row.name,
                row.message.as_deref().unwrap_or("its share is not written yet")
            )
        });
        let said: Vec<_> = said.collect();
        unless(said.is_empty(), reason, &list_within(said.iter(), "; ", MESSAGE_SIZE))
    }

    /// The first thing that is wrong, from what stops everything to what soon passes. `unfollowed` is why a metric of
    /// the HPA's does not count in full.
    pub(super) fn verdict(
        &self,
        total: &Total,
        shares: &Shares,
        has_weights: bool,
        (unfollowed, lack_of_spares): (Option<&str>, Option<String>),
    ) -> Verdict {
        let Self { input, rows, memories, .. } = self;
        let in_state = |reason, state| self.naming(reason, &|_, row| row.state == state);
        let unwritten = rows.iter().zip(&input.members).zip(&self.counts).filter(|((row, member), count)| {
            let is_set = |found: &Found| {
                !found.is_writing
                    && found.setting() == found.setting_for(**count)
                    && found.replicas >= found.setting()
            };
            row.state.is_managed() && !member.found().is_some_and(is_set)
        });
        let unwritten: Vec<_> = unwritten.map(|((row, _), _)| &row.name).collect();
        let troubles = [
            self.obstacle(),
            in_state("Refused", State::Refused),
            in_state("FailedOver", State::FailedOver),
            self.naming("Unreachable", &|index, _| {
                input.members[index].is_dropped && input.are_sources_loaded
            }),
            in_state("Unhealthy", State::Unhealthy),
            in_state("Full", State::Full),
            self.unknown_member(),
            in_state("Conflict", State::Conflict),
            (!has_weights).then(|| Verdict {
                status: Truth::Unknown,
                reason: STARTING,
                message: "its FleetMetric has no sample yet".into(),
            }),
            unless(
                input.total == Some(total.count),
                "NotSeeded",
                "spec.replicas is set once every source of members has loaded and every selected member has answered",
            ),
            self.naming("Contested", &|index, row| self.is_contested(index) && row.state == State::Active),
            self.naming("Unreachable", &|index, row| {
                row.state == State::Unreachable
                    && (row.replicas.is_none() || row.assigned > shares.plain[index] || shares.unplaced > 0)
            }),
            unless(
                shares.unplaced == 0,
                "Unplaced",
                &format!("no member can take {} of the replicas", shares.unplaced),
            ),
            lack_of_spares.map(|why| Verdict::not_ready("NoSpare", why)),
            self.naming("Imbalanced", &|index, _| {
                memories[index].hot_since.is_some_and(|since| since + IMBALANCE.1 <= input.now)
            }),
            unless(
                unwritten.is_empty(),
                "Moving",
                &format!("not yet at their shares: {}", list_within(unwritten.iter(), ", ", MESSAGE_SIZE)),
            ),
        ];
        troubles.into_iter().flatten().next().unwrap_or_else(|| {
            let unfollowed = unfollowed
                .filter(|_| input.follows_load())
                .map(|why| format!("shares may not follow the load: {why}"));
            let named =
                self.naming("", &|index, row| row.state == State::Unreachable || self.is_held_back(index));
            let remarks = named.map(|named| named.message).into_iter().chain(unfollowed);
            let remarks: Vec<_> = remarks.chain(claims(rows.iter())).collect();
            Verdict { status: Truth::True, reason: "Placed", message: remarks.join("; ") }
        })
    }
}

/// A warning that names those of `members` whose count a tool claims.
pub fn claims<'a>(members: impl Iterator<Item = &'a MemberStatus>) -> Option<String> {
    let named: Vec<_> =
        members.filter_map(|it| Some(format!("{} in {}", it.claimed_by.as_ref()?, it.name))).collect();
    (!named.is_empty()).then(|| {
        format!(
            "take replicas out of the target's manifest, or its next apply resets the count or fails: it is claimed by {}",
            list_within(named.iter(), ", ", MESSAGE_SIZE / 2)
        )
    })
}

fn unless(is_fine: bool, reason: &'static str, message: &str) -> Option<Verdict> {
    (!is_fine).then(|| Verdict::not_ready(reason, message))
}
