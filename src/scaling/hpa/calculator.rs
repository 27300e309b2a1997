//! From one metric's value to the count that it proposes. Amounts are in thousandths, as in the controller.

use super::{Goal, Tolerance};
use crate::base::quantity::Quantity;
use crate::model::answer::{Group, Load};

/// What the controller knows of the scale target.
#[derive(Clone, Copy)]
pub struct Scale {
    /// Its `spec.replicas`.
    pub replicas: u32,
    /// Its `status.replicas`.
    pub observed: u32,
    pub tolerance: Tolerance,
}

/// The items of a reply that are none of the target's pods. The controller counts them all the same.
#[derive(Clone, Copy, Default)]
pub struct Strangers {
    pub pods: i128,
    pub usage: i128,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Proposal {
    pub replicas: u32,
    /// What the value alone would give.
    pub wanted: u32,
    /// Why that is not proposed.
    pub kept: Option<Kept>,
    /// The value against its target.
    pub ratio: f64,
    /// For a metric of pods: their mean, or their utilization in percent.
    pub level: i128,
    /// Those that the ratio is multiplied by.
    pub pods: i128,
    /// Pods that are unready or have no value were taken to speak against the change.
    pub is_corrected: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kept {
    WithinTolerance,
    /// With the pods in doubt, the count would go the other way.
    WrongWay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoCount {
    /// No pod that is ready has a value.
    NoValues,
    /// None of the pods that have one requests the resource.
    NoRequests,
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn round_up(count: f64) -> u32 {
    count.ceil() as u32
}

impl Scale {
    pub fn new(replicas: u32, tolerance: Tolerance) -> Self {
        Self { replicas, observed: replicas, tolerance }
    }

    fn unless_tolerated(self, ratio: f64, wanted: f64, present: u32) -> Proposal {
        let (wanted, kept) =
            (round_up(wanted), self.tolerance.allows(ratio).then_some(Kept::WithinTolerance));
        let replicas = if kept.is_some() { present } else { wanted };
        Proposal { replicas, wanted, kept, ratio, level: 0, pods: 0, is_corrected: false }
    }

    /// For [`Goal::ValuePerReplica`].
    pub fn by_value_per_replica(self, value: i128, each: Quantity) -> Proposal {
        let (value, each) = (value as f64, each.thousandths() as f64);
        self.unless_tolerated(value / (each * f64::from(self.observed)), value / each, self.observed)
    }

    /// For [`Goal::Value`]. Without the count of `ready` pods, there is a proposal only where they do not matter.
    pub fn by_value(self, value: i128, target: Quantity, ready: Option<u32>) -> Option<Proposal> {
        let ratio = value as f64 / target.thousandths() as f64;
        if self.replicas == 0 {
            return Some(Proposal { kept: None, ..self.unless_tolerated(ratio, ratio, round_up(ratio)) });
        }
        let ready = ready.or(self.tolerance.allows(ratio).then_some(self.replicas))?;
        Some(Proposal {
            pods: ready.into(),
            ..self.unless_tolerated(ratio, ratio * f64::from(ready), self.replicas)
        })
    }

    /// For [`Goal::AverageValue`] and [`Goal::Utilization`].
    pub fn by_pods(self, goal: Goal, load: Load, strangers: Strangers) -> Result<Proposal, NoCount> {
        let Load { mut counted, mut usage, unready, missing, .. } = load;
        let (_, first) = level(goal, counted, usage, strangers)?;
        let is_corrected = missing.pods > 0 || unready.pods > 0 && first > 1.0;
        // Pods in doubt are taken to be whatever speaks against the change.
        if first > 1.0 {
            counted = counted + missing + unready;
        } else if first < 1.0 {
            counted = counted + missing;
            usage += goal.busy(missing);
        }
        let (level, ratio) = level(goal, counted, usage, strangers)?;
        let pods = counted.pods + if is_corrected { strangers.pods } else { 0 };
        let proposal = Proposal {
            level,
            pods,
            is_corrected,
            ..self.unless_tolerated(ratio, ratio * pods as f64, self.replicas)
        };
        let change = f64::from(proposal.wanted) - f64::from(self.replicas);
        let turns_round = (first - 1.0) * (ratio - 1.0) < 0.0 || (ratio - 1.0) * change < 0.0;
        Ok(if is_corrected && turns_round {
            Proposal { replicas: self.replicas, kept: Some(Kept::WrongWay), ..proposal }
        } else {
            proposal
        })
    }
}

impl Goal {
    /// What pods without a sample are taken to use, where the others ask for fewer replicas.
    #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
    fn busy(self, Group { pods, requests }: Group) -> i128 {
        match self {
            Self::Utilization(percent) => requests * percent.max(100.0) as i128 / 100,
            Self::AverageValue(each) | Self::Value(each) | Self::ValuePerReplica(each) => {
                pods.saturating_mul(each.thousandths())
            }
        }
    }
}

/// The pods' mean or utilization, rounded down, and the ratio of that to its target.
fn level(goal: Goal, counted: Group, usage: i128, strangers: Strangers) -> Result<(i128, f64), NoCount> {
    let mean = usage
        .saturating_add(strangers.usage)
        .checked_div(counted.pods + strangers.pods)
        .ok_or(NoCount::NoValues)?;
    Ok(match goal {
        Goal::Utilization(target) => {
            let percent =
                usage.saturating_mul(100).checked_div(counted.requests).ok_or(NoCount::NoRequests)?;
            (percent.min(1 << 40), percent as f64 / target)
        }
        Goal::AverageValue(target) | Goal::Value(target) | Goal::ValuePerReplica(target) => {
            (mean, mean as f64 / target.thousandths() as f64)
        }
    })
}
