//! The value for which an `AverageValue` target proposes what a `Utilization` target would. Values are in thousandths.

use super::load::{Group, Load};

/// What an HPA asks of the metric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Goal {
    /// In percent.
    pub target: f64,
    /// Below the target, and above it.
    pub tolerance: [f64; 2],
}

#[expect(clippy::cast_possible_truncation, reason = "casts saturate, and these are far from that")]
fn whole(number: f64) -> i128 {
    number as i128
}

/// Rounded down to a percent, as the HPA does.
fn utilization(usage: i128, Group { requests, .. }: Group) -> i128 {
    (usage * 100).checked_div(requests).unwrap_or_default().min(1 << 40)
}

impl Goal {
    fn tolerates(self, ratio: f64) -> bool {
        1.0 - self.tolerance[0] <= ratio && ratio <= 1.0 + self.tolerance[1]
    }

    /// The value at which an HPA stays at `current`.
    pub(super) fn keeping(self, current: u32) -> i128 {
        whole((self.target * 1000.0).round()) * i128::from(current)
    }

    /// What an HPA makes of an Object metric with this value.
    pub fn proposal(self, value: i128, current: u32) -> i128 {
        let target = (self.target * 1000.0).round();
        if self.tolerates(value as f64 / (target * f64::from(current))) {
            current.into()
        } else {
            whole((value as f64 / target).ceil())
        }
    }

    /// What it would propose under `Utilization`, with the pods times their utilization that it went by.
    fn by_utilization(self, load: Load, current: u32) -> (i128, i128) {
        let Load { mut counted, mut usage, unready, missing, .. } = load;
        let first = utilization(usage, counted) as f64 / self.target;
        let is_corrected = missing.pods > 0 || unready.pods > 0 && first > 1.0;
        // Pods in doubt are taken to be whatever speaks against the change.
        if first > 1.0 {
            counted = counted + missing + unready;
        } else if first < 1.0 {
            counted = counted + missing;
            usage += missing.requests * whole(self.target.max(100.0)) / 100;
        }
        let percent = utilization(usage, counted);
        let ratio = percent as f64 / self.target;
        let (count, current) = (whole((ratio * counted.pods as f64).ceil()), i128::from(current));
        let points_back =
            (first - 1.0) * (ratio - 1.0) < 0.0 || (ratio - 1.0) * ((count - current) as f64) < 0.0;
        (
            if self.tolerates(ratio) || is_corrected && points_back { current } else { count },
            counted.pods * percent * 1000,
        )
    }
}

/// `current` is the workload's total. `None` if there are pods, and none of them has a usable sample.
pub fn value(mut load: Load, goal: Option<Goal>, current: u32) -> Option<i128> {
    if let Some(goal) = goal.filter(|_| load.assumed > 0) {
        let known = load.counted + load.unready + load.missing;
        let requests = load.assumed * known.requests.checked_div(known.pods).unwrap_or(1000);
        load.counted = load.counted + Group { pods: load.assumed, requests };
        load.usage += whole((requests as f64 * goal.target / 100.0).ceil());
    }
    if load.counted.requests == 0 {
        return (load.counted.pods + load.unready.pods + load.missing.pods == 0).then_some(0);
    }
    let plain = load.counted.pods * utilization(load.usage, load.counted) * 1000;
    let Some(goal) = goal else { return Some(plain) };
    let ((wanted, corrected), target) =
        (goal.by_utilization(load, current), whole((goal.target * 1000.0).round()));
    let exact = wanted.saturating_mul(target);
    // The truest value that does it. A count within the HPA's own tolerance of the present one has none.
    let candidates = [plain, corrected, exact, exact.saturating_sub(target - 1).max(0)];
    Some(candidates.into_iter().find(|value| goal.proposal(*value, current) == wanted).unwrap_or(exact))
}
