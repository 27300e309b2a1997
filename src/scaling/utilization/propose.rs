//! The value for which an `Object` metric proposes what the metric of pods would in one cluster. Values are in thousandths.

use crate::base::quantity::Quantity;
use crate::model::answer::{Group, Load};
use crate::scaling::hpa::{Goal, Measure, NoCount, Proposal, Scale, Strangers, Tolerance};

/// What an HPA asks of each of a FleetWorkload's pods.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PodGoal {
    pub each: Quantity,
    pub unit: Unit,
    pub tolerance: Tolerance,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Of pods' requests.
    Percent,
    /// That of the samples.
    Amount,
}

impl Unit {
    pub fn of(measure: &Measure) -> Self {
        if measure.is_percent() { Self::Percent } else { Self::Amount }
    }

    /// For so many pods like those that are counted, of which there are some.
    pub(in crate::scaling) fn total(self, load: &Load, pods: i128) -> i128 {
        match self {
            Self::Percent => pods * (load.usage * 100 / load.counted.requests).min(1 << 40) * 1000,
            Self::Amount => load.usage.saturating_mul(pods) / load.counted.pods.max(1),
        }
    }
}

impl PodGoal {
    /// The value at which an HPA stays at `current`.
    pub(super) fn keeping(self, current: u32) -> i128 {
        self.each.thousandths().saturating_mul(current.into())
    }

    /// What an HPA makes of an Object metric with this value.
    pub fn proposal(self, value: i128, current: u32) -> u32 {
        Scale::new(current, self.tolerance).by_value_per_replica(value, self.each).replicas
    }

    /// What it would propose for these pods in one cluster.
    pub fn by_pods(self, load: Load, current: u32) -> Result<Proposal, NoCount> {
        let goal = match self.unit {
            Unit::Percent => Goal::Utilization(self.each.thousandths() as f64 / 1000.0),
            Unit::Amount => Goal::AverageValue(self.each),
        };
        Scale::new(current, self.tolerance).by_pods(goal, load, Strangers::default())
    }

    /// What these pods use at the target.
    fn usage_of(self, Group { pods, requests }: Group) -> i128 {
        match self.unit {
            Unit::Percent => (requests * self.each.thousandths() + 99_999) / 100_000,
            Unit::Amount => pods.saturating_mul(self.each.thousandths()),
        }
    }
}

/// `current` is the workload's total, and `shares` what its members' add up to. `None` if no pod has a usable sample,
/// unless there is rightly none.
pub fn value(mut load: Load, unit: Unit, goal: Option<PodGoal>, current: u32, shares: u32) -> Option<i128> {
    if load.counted.requests == 0 {
        return (current == 0 && load.all().pods + load.assumed == 0).then_some(0);
    }
    let Some(goal) = goal.filter(|_| current > 0) else {
        // A 0 would empty the fleet for good, since no pod would be left to measure.
        let pods = load.counted.pods + load.missing.pods + load.assumed;
        return Some(unit.total(&load, pods).max(1));
    };
    if load.assumed > 0 {
        let requests = load.assumed * load.all().requests.checked_div(load.all().pods).unwrap_or_default();
        let assumed = Group { pods: load.assumed, requests };
        (load.counted, load.usage) =
            (load.counted + assumed, load.usage.saturating_add(goal.usage_of(assumed)));
    }
    let plain = unit.total(&load, load.counted.pods);
    let shares = shares.max(current);
    let Proposal { replicas, level, pods, .. } = goal.by_pods(load, shares).ok()?;
    // Pods beyond the total raise it, though their utilization is on target, but only as far as they are seen to be busy.
    let seen = Load { counted: load.counted, usage: load.usage, ..Load::default() };
    let busy = goal.by_pods(seen, current).ok()?.wanted;
    let replicas = if replicas <= shares { replicas.min(busy.max(current)) } else { replicas };
    let replicas = replicas.max(1);
    let exact = goal.keeping(replicas);
    // The truest value that does it. A count within the HPA's own tolerance of the present one has none.
    let candidates = [
        plain.max(1),
        pods.saturating_mul(level) * if unit == Unit::Percent { 1000 } else { 1 },
        exact,
        (exact + 1 - goal.keeping(1)).max(0),
    ];
    Some(candidates.into_iter().find(|value| goal.proposal(*value, current) == replicas).unwrap_or(exact))
}
