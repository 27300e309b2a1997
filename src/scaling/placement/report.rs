//! Saying why: for a share that is not the plain one, and for a workload that is not ready.

use super::demand::WHOLE;
use super::shares::{Candidate, Shares};
use super::{MemberStatus, Mode, Observed, PlanInput, State, Weights};
use crate::base::text::list_within;
use crate::model::condition::{STARTING, Truth};
use crate::model::merge::{HoldOverride, MemberOverrides};

const MESSAGE_SIZE: usize = 900;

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
        _ if member.state == State::FailedOver => Some(HoldOverride::FailedOver),
        Some(at) => Some(HoldOverride::Emptied(at.into())),
        None => (member.assigned > 0 || member.replicas > Some(0)).then_some(HoldOverride::Share),
    };
    members.iter().filter_map(|member| Some((member.name.as_str().into(), hold_override(member)?))).collect()
}

/// Gives each active member the reasons for its share.
pub(super) fn explain(
    rows: &mut [MemberStatus],
    candidates: &[Candidate],
    shares: &Shares,
    contested: &[bool],
) {
    let is_any = |wanted: State| rows.iter().any(|row| row.state == wanted);
    let (has_failover, has_full) = (is_any(State::FailedOver), is_any(State::Full));
    let first_tier = candidates
        .iter()
        .filter(|candidate| candidate.state.is_managed())
        .map(|candidate| candidate.constraints.rule.tier)
        .min();
    for (index, row) in rows.iter_mut().enumerate().filter(|(_, row)| row.state == State::Active) {
        let (rule, share) = (candidates[index].constraints.rule, row.assigned);
        let reasons = [
            (contested[index], "someone else keeps changing its count".into()),
            (rule.weight == 0, "its weight is 0".into()),
            (share == rule.floor && share > 0, "at its minReplicas".into()),
            (share == rule.cap, "at its maxReplicas".into()),
            (
                Some(rule.tier) > first_tier,
                format!("tier {} gets only what lower tiers cannot take", rule.tier),
            ),
            (
                row.load_part > Some(0),
                format!(
                    "it has {:.0}% of the load",
                    f64::from(row.load_part.unwrap_or_default()) * 100.0 / WHOLE
                ),
            ),
            (
                share > shares.plain[index],
                format!(
                    "{} are for members that {}",
                    share.saturating_sub(shares.plain[index]),
                    if has_full { "are full" } else { "cannot be written" }
                ),
            ),
            (has_failover && share > 0 && rule.weight > 0, "it shares in what was failed over".into()),
        ];
        let reasons: Vec<String> =
            reasons.into_iter().filter_map(|(holds, reason)| holds.then_some(reason)).collect();
        row.message = (!reasons.is_empty()).then(|| reasons.join("; "));
    }
}

impl PlanInput<'_> {
    /// The first thing that is wrong, from what stops everything to what soon passes.
    pub(super) fn verdict(
        &self,
        rows: &[MemberStatus],
        shares: &Shares,
        contested: &[bool],
        has_weights: bool,
    ) -> Verdict {
        let naming = |reason, is_meant: &dyn Fn(usize, &MemberStatus) -> bool| {
            let meant = rows.iter().enumerate().filter(|(index, row)| is_meant(*index, row));
            let said = meant.map(|(_, row)| {
                format!(
                    "member {}: {}",
                    row.name,
                    row.message.as_deref().unwrap_or("its share is not written yet")
                )
            });
            let said: Vec<_> = said.collect();
            (!said.is_empty())
                .then(|| Verdict::not_ready(reason, list_within(said.iter(), "; ", MESSAGE_SIZE)))
        };
        let in_state = |reason, state| naming(reason, &|_, row| row.state == state);
        let unless =
            |is_fine: bool, reason, message: &str| (!is_fine).then(|| Verdict::not_ready(reason, message));
        let are_all =
            |is_meant: fn(&Observed) -> bool| self.members.iter().all(|member| is_meant(&member.observed));
        let is_unwritten = |index: usize, row: &MemberStatus| {
            row.state.is_managed()
                && (row.replicas != Some(row.assigned)
                    || self.members[index].found().is_some_and(|found| found.is_writing))
        };
        let unwritten = rows
            .iter()
            .enumerate()
            .filter(|(index, row)| is_unwritten(*index, row))
            .map(|(_, row)| &row.name);
        let unwritten: Vec<_> = unwritten.collect();

        let troubles = [
            unless(!rows.is_empty(), "NoMembers", "no member is selected"),
            unless(
                !are_all(|seen| *seen == Observed::NoKind),
                "UnknownKind",
                "no selected member serves the kind and apiVersion of targetRef",
            ),
            naming("NoScale", &|index, _| self.members[index].observed == Observed::NoScale),
            unless(
                !are_all(|seen| matches!(seen, Observed::NoKind | Observed::NoTarget)),
                "TargetNotFound",
                "no selected member has the target",
            ),
            if let Weights::Unavailable(why) = &self.weights {
                Some(Verdict::not_ready("WeightsUnavailable", why))
            } else {
                None
            },
            unless(
                self.mode != Mode::NotAllowed,
                "NotAllowed",
                "the server needs --allow-scale to write to members",
            ),
            unless(self.mode != Mode::DryRun, "DryRun", "nothing is written while dryRun is set"),
            in_state("Refused", State::Refused),
            in_state("FailedOver", State::FailedOver),
            in_state("Conflict", State::Conflict),
            (!has_weights).then(|| Verdict {
                status: Truth::Unknown,
                reason: STARTING,
                message: "its FleetMetric has no sample yet".into(),
            }),
            unless(
                self.total.is_some(),
                "NotSeeded",
                "spec.replicas is set once every source of members has loaded, every selected member has answered, and they run more than 0",
            ),
            in_state("Full", State::Full),
            naming("Contested", &|index, row| contested[index] && row.state == State::Active),
            naming("Unreachable", &|index, row| {
                row.state == State::Unreachable
                    && (row.replicas.is_none() || row.assigned > shares.plain[index] || shares.unplaced > 0)
            }),
            unless(
                shares.unplaced == 0,
                "Unplaced",
                &format!("no member can take {} of the replicas", shares.unplaced),
            ),
            unless(
                unwritten.is_empty(),
                "Moving",
                &format!("not yet at their shares: {}", list_within(unwritten.iter(), ", ", MESSAGE_SIZE)),
            ),
        ];
        troubles.into_iter().flatten().next().unwrap_or_else(|| Verdict {
            status: Truth::True,
            reason: "Placed",
            message: in_state("", State::Unreachable).map(|named| named.message).unwrap_or_default(),
        })
    }
}
