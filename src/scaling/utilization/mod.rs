//! A FleetWorkload's own metrics: the number of the target's pods times their pooled utilization, or their mean.

mod member;
mod propose;

use std::sync::Arc;

pub use member::{Measurement, SampledPod, counts};
pub use propose::{PodGoal, Unit};

use super::hpa::Measure;
use super::placement::{MemberStatus, State, Status};
use crate::base::quantity::Quantity;
use crate::base::text::list_within;
use crate::base::timestamp::Timestamp;
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Answer, Group, Items, Load, Sample};
use crate::model::merge::{Held, MergeError, Outcome, Report, Tally};
use crate::model::query::OnFailure;

const NAME_LIST_SIZE: usize = 400;

/// How the metric's one item is described.
#[derive(Clone, Copy, Default)]
pub struct Described<'a> {
    pub about: About<'a>,
    pub name: &'a str,
}

/// What one member adds to the metric.
struct Part {
    member: Arc<str>,
    is_held: bool,
    load: Load,
    timestamp: Option<Timestamp>,
    /// It is held, and its load may well count in other members too.
    is_replaced: bool,
}

/// Names the members whose part of the value is not simply what their pods use.
fn remarks(parts: &[Part], may_cut: bool) -> Vec<String> {
    let remark = |text: &str, is_meant: &dyn Fn(&&Part) -> bool| {
        let members: Vec<_> = parts.iter().filter(is_meant).map(|part| &part.member).collect();
        (!members.is_empty()).then(|| format!("{text} {}", list_within(members.iter(), ", ", NAME_LIST_SIZE)))
    };
    let unsampled =
        remark("some pods have no sample in", &|part| !part.is_held && part.load.missing.pods > 0);
    let cut = "load that may have moved cannot raise the total, so the held value may be cut for";
    unsampled.into_iter().chain(remark(cut, &|part| may_cut && part.is_replaced)).collect()
}

/// Makes what stands in for each member that has failed cover the pods that it runs now.
fn cover_running_pods(reports: &mut [Report], status: &Status, now: Timestamp) {
    let load_of = |outcome: &Outcome| match outcome {
        Outcome::Answered(answer) | Outcome::Failed(_, Some(Held { answer, .. })) => answer.items.load(),
        _ => None,
    };
    let known = reports.iter().filter_map(|report| load_of(&report.outcome));
    let known = known.fold(Group::default(), |sum, (load, _)| sum + load.all());
    for Report { member, outcome } in reports {
        let running = i128::from(status.member(member).map_or(0, |member| match member.replicas {
            _ if member.state.is_seen() => {
                member.ready_replicas - status.spares_among(&member.name, member.ready_replicas)
            }
            Some(_) => member.ready_replicas.min(member.assigned),
            None => member.assigned,
        }));
        let (last, Outcome::Failed(_, held)) = (load_of(outcome), outcome) else { continue };
        match (last, held) {
            (Some((mut load, at)), Some(held)) if running > load.counted.pods + load.missing.pods => {
                let pods = running - load.counted.pods - load.missing.pods;
                let requests = pods * known.requests.checked_div(known.pods).unwrap_or_default();
                (load.missing, load.unready) = (load.missing + Group { pods, requests }, Group::default());
                held.answer = load.measured_at(at);
            }
            (None, held) if running > 0 => {
                let answer = Load { assumed: running, ..Load::default() }.measured_at(now);
                *held = Some(Held { answer, age: std::time::Duration::ZERO });
            }
            _ => {}
        }
    }
}

/// Makes each member's load the one that its share alone would have.
pub fn leave_out_spares(reports: &mut [Report], status: &Status, measure: &Measure) {
    for Report { member, outcome } in reports.iter_mut().filter(|_| status.spare_replicas.is_some()) {
        if let Outcome::Answered(answer) | Outcome::Failed(_, Some(Held { answer, .. })) = outcome
            && let Some((load, at)) = answer.items.load()
        {
            let items = Items::Load(Box::new((status.without_spares(member, measure, load), at)));
            *answer =
                Arc::new(Answer { items, coverage: answer.coverage, warnings: answer.warnings.clone() });
        }
    }
}

/// From members' [`Load`]s to a tally whose values add up to the metric.
pub fn pool(
    mut reports: Vec<Report>,
    policy: OnFailure,
    status: &Status,
    (unit, goal): (Unit, Option<PodGoal>),
    item: Described<'_>,
    now: Timestamp,
) -> Result<Tally, MergeError> {
    cover_running_pods(&mut reports, status, now);
    // Where shares follow the load, the others get what moves to them with no higher total.
    let may_have_moved = |member: &MemberStatus| {
        member.is_replaced() || member.state == State::Unreachable && status.follows_load == Some(true)
    };
    let mut tally = Tally::new(policy, reports);
    let parts = tally.contributions()?.iter().map(|part| Part {
        member: Arc::clone(&part.member),
        is_held: part.is_held,
        load: part.answer.items.load().map(|(load, _)| load).unwrap_or_default(),
        timestamp: part.answer.items.load().map(|(_, at)| at),
        is_replaced: part.is_held && status.member(&part.member).is_some_and(may_have_moved),
    });
    let parts: Vec<_> = parts.collect();
    let load_of = |is_wanted: &dyn Fn(&Part) -> bool| {
        parts.iter().filter(|part| is_wanted(part)).fold(Load::default(), |sum, part| sum + part.load)
    };
    let (fleet, running) = (load_of(&|_| true), load_of(&|part| !part.is_replaced));
    let no_sample = || {
        let problem = match unit {
            Unit::Percent => "none of the target's pods is ready, has a request above 0 and has a sample",
            Unit::Amount => "none of the target's pods is ready and has a sample",
        };
        MergeError::Unavailable(
            format!("{problem}: {}", tally.describe_failures()).trim_end_matches([':', ' ']).into(),
        )
    };
    let (current, shares) = (status.replicas.unwrap_or_default(), status.sum_of_shares());
    let mut value = propose::value(fleet, unit, goal, current, shares).ok_or_else(no_sample)?;
    let mut of_running = value;
    // Replaced pods may keep the total, but must not raise it. What is cut comes off their part.
    if running != fleet {
        let alone = propose::value(running, unit, goal, current, shares).unwrap_or_default();
        value = goal.map_or(value, |goal| value.min(goal.keeping(current).max(alone)));
        of_running = alone.min(value);
    }

    // Each member's part goes by its usage, so that the unmerged items add up to the same.
    let usage_of = |part: &Part| {
        let of_one_pod = fleet.usage.max(1) as f64 / fleet.counted.pods.max(1) as f64;
        let unsampled = part.load.assumed + if goal.is_none() { part.load.missing.pods } else { 0 };
        part.load.usage as f64 + unsampled as f64 * of_one_pod
    };
    let mut amounts = [(false, of_running), (true, value - of_running)].map(|(is_replaced, amount)| {
        apportion(amount, parts.iter().filter(|part| part.is_replaced == is_replaced).map(usage_of).collect())
    });
    let items = parts.iter().map(|part| {
        let amount = amounts[usize::from(part.is_replaced)].next().unwrap_or_default();
        let sample = Sample {
            value: Quantity::from_nanos(amount.saturating_mul(1_000_000)),
            timestamp: part.timestamp,
            window_seconds: None,
        };
        List::of_one(item.about, item.name, sample).map_or(Items::NotFound, Items::Custom)
    });
    tally.replace_items(items);
    tally.remarks.extend(remarks(&parts, goal.is_some()));
    Ok(tally)
}

/// One amount for each of `weights`, which together make exactly `left`.
fn apportion(mut left: i128, weights: Vec<f64>) -> impl Iterator<Item = i128> {
    let (count, mut weight_left) = (weights.len(), weights.iter().sum::<f64>());
    weights.into_iter().enumerate().map(move |(index, weight)| {
        #[expect(clippy::cast_possible_truncation, reason = "it is clamped")]
        let fair = ((left as f64 * weight / weight_left).round() as i128).clamp(0, left);
        let amount = if index + 1 == count { left } else { fair };
        (left, weight_left) = (left - amount, weight_left - weight);
        amount
    })
}

#[cfg(test)]
mod tests;
