//! The metrics `cpu` and `memory`: the number of the target's pods times their pooled utilization in percent.

mod load;
mod propose;
mod serve;

pub use load::{Group, Load};
pub use propose::Goal;
pub use serve::Utilization;

use super::plan::Observed;
use super::schema::{MemberStatus, State, Status};
use crate::base::quantity::Quantity;
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Items, Sample};
use crate::model::merge::{Held, MergeError, Outcome, Report, Tally};
use crate::model::query::OnFailure;

/// How the metric's one item is described.
#[derive(Clone, Copy, Default)]
pub struct Described<'a> {
    pub about: About<'a>,
    pub name: &'a str,
}

/// Members in conflict are left out, and so are those that had no part, even while they cannot say so again.
pub fn counts(observed: Option<&Observed>, member: Option<&MemberStatus>) -> bool {
    match observed {
        Some(Observed::Found(found)) => found.rival.is_none(),
        Some(Observed::NoKind | Observed::NoTarget) => false,
        _ => member.is_none_or(|member| {
            member.assigned > 0 || member.state == State::FailedOver || member.replicas.is_none()
        }),
    }
}

/// How many replicas run twice over, because a full member cannot schedule them.
pub fn added_elsewhere(status: &Status) -> u32 {
    let assigned = status.members.iter().fold(0, |sum: u32, member| sum.saturating_add(member.assigned));
    assigned.saturating_sub(status.replicas.unwrap_or(u32::MAX))
}

/// From members' [`Load`]s to a tally whose values add up to the metric.
pub fn pool(
    mut reports: Vec<Report>,
    policy: OnFailure,
    status: &Status,
    goal: Option<Goal>,
    item: Described<'_>,
) -> Result<Tally, MergeError> {
    for Report { member, outcome } in &mut reports {
        let share = status.member(member).map_or(0, |member| member.assigned);
        if let Outcome::Failed(_, held) = outcome
            && held.as_ref().is_none_or(|held| held.answer.items.count() == 0)
            && goal.is_some()
            && share > 0
        {
            let answer = Load { assumed: share.into(), ..Load::default() }.to_answer();
            *held = Some(Held { answer, age: std::time::Duration::ZERO });
        }
    }
    let mut tally = Tally::new(policy, reports);
    let parts = tally
        .contributions()?
        .iter()
        .map(|part| (Load::of_answer(&part.answer), part.answer.items.timestamps().min().flatten()));
    let parts: Vec<_> = parts.collect();
    let fleet = parts.iter().fold(Load::default(), |sum, (load, _)| sum.plus(*load));
    let no_sample = || {
        MergeError::Unavailable(
            "none of the target's pods is ready, has a request above 0 and has a sample".into(),
        )
    };
    let current = status.replicas.unwrap_or_default();
    let mut value = propose::value(fleet, goal, current).ok_or_else(no_sample)?;
    // A failed-over member's held pods have been started again elsewhere. They may keep the total, but must not raise it.
    let is_replaced =
        |member: &str| status.member(member).is_some_and(|member| member.state == State::FailedOver);
    let others = tally
        .contributions()?
        .iter()
        .zip(&parts)
        .filter(|(part, _)| !(part.is_held && is_replaced(&part.member)));
    let others = others.fold(Load::default(), |sum, (_, (load, _))| sum.plus(*load));
    if let Some(goal) = goal.filter(|_| others != fleet) {
        value = value
            .min(goal.keeping(current).max(propose::value(others, Some(goal), current).unwrap_or_default()));
    }

    // Each member's part goes by its usage, so that the unmerged items add up to the same.
    let usage_of = |load: &Load| {
        load.usage as f64 + load.assumed as f64 * fleet.usage.max(1) as f64 / fleet.counted.pods.max(1) as f64
    };
    let (mut left, mut usage_left) = (value, parts.iter().map(|(load, _)| usage_of(load)).sum::<f64>());
    let items = parts.iter().enumerate().map(|(place, (load, timestamp))| {
        #[expect(clippy::cast_possible_truncation, reason = "it is clamped")]
        let fair = ((left as f64 * usage_of(load) / usage_left).round() as i128).clamp(0, left);
        let part = if place + 1 == parts.len() { left } else { fair };
        (left, usage_left) = (left - part, usage_left - usage_of(load));
        let sample = Sample {
            value: Quantity::from_nanos(part.saturating_mul(1_000_000)),
            timestamp: *timestamp,
            window_seconds: None,
        };
        List::of_one(item.about, item.name, sample).map_or(Items::NotFound, Items::Custom)
    });
    tally.replace_items(items);
    Ok(tally)
}

#[cfg(test)]
mod tests;
