//! The value for which an `AverageValue` target proposes what a `Utilization` target would. Values are in thousandths.

use crate::base::quantity::Quantity;
use crate::model::answer::{Group, Load};
use crate::scaling::hpa::{Goal, NoCount, Proposal, Scale, Strangers, Tolerance};

/// What an HPA asks of `cpu` or `memory`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UtilizationGoal {
    pub percent: Quantity,
    pub tolerance: Tolerance,
}

impl UtilizationGoal {
    /// The value at which an HPA stays at `current`.
    pub(super) fn keeping(self, current: u32) -> i128 {
        self.percent.thousandths() * i128::from(current)
    }

    /// What an HPA makes of an Object metric with this value.
    pub fn proposal(self, value: i128, current: u32) -> u32 {
        Scale::new(current, self.tolerance).by_value_per_replica(value, self.percent).replicas
    }

    /// What it would propose for these pods in one cluster, under `Utilization`.
    pub fn by_utilization(self, load: Load, current: u32) -> Result<Proposal, NoCount> {
        let goal = Goal::Utilization(self.percent.thousandths() as f64 / 1000.0);
        Scale::new(current, self.tolerance).by_pods(goal, load, Strangers::default())
    }
}

/// `current` is the workload's total, and `shares` what its members' add up to. `None` if no pod has a usable sample,
/// unless there is rightly none.
pub fn value(mut load: Load, goal: Option<UtilizationGoal>, current: u32, shares: u32) -> Option<i128> {
    if load.counted.requests == 0 {
        return (current == 0 && load.all().pods + load.assumed == 0).then_some(0);
    }
    let percent = |load: &Load| (load.usage * 100 / load.counted.requests).min(1 << 40);
    let Some(goal) = goal.filter(|_| current > 0) else {
        // A 0 would empty the fleet for good, since no pod would be left to measure.
        let pods = load.counted.pods + load.missing.pods + load.assumed;
        return Some((pods * percent(&load) * 1000).max(1));
    };
    if load.assumed > 0 {
        let requests = load.assumed * load.all().requests.checked_div(load.all().pods).unwrap_or_default();
        load.counted = load.counted + Group { pods: load.assumed, requests };
        load.usage += (requests * goal.percent.thousandths() + 99_999) / 100_000;
    }
    let plain = load.counted.pods * percent(&load) * 1000;
    let shares = shares.max(current);
    let Proposal { replicas, level, pods, .. } = goal.by_utilization(load, shares).ok()?;
    // Pods beyond the total raise it, though their utilization is on target, but only as far as they are seen to be busy.
    let seen = Load { counted: load.counted, usage: load.usage, ..Load::default() };
    let busy = goal.by_utilization(seen, current).ok()?.wanted;
    let replicas = if replicas <= shares { replicas.min(busy.max(current)) } else { replicas };
    let replicas = replicas.max(1);
    let exact = goal.keeping(replicas);
    // The truest value that does it. A count within the HPA's own tolerance of the present one has none.
    let candidates = [plain.max(1), pods * level * 1000, exact, (exact + 1 - goal.keeping(1)).max(0)];
    Some(candidates.into_iter().find(|value| goal.proposal(*value, current) == replicas).unwrap_or(exact))
}
