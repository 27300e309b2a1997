//! Taking spare pods out of a member's load.
//!
//! Spares serve their part of the traffic, so that part of their usage still counts. What a pod uses merely by running
//! must not. For memory that is taken to be all of it. For other metrics it is learned, from how the fleet's usage
//! changes when pods come or go.

use super::need::resized;
use super::status::IdleUsage;
use super::{MetricParts, Part, Status};
use crate::model::answer::Load;
use crate::scaling::hpa::{Measure, Resource};

/// A change of fewer than one pod in so many is lost in the noise.
const LEAST_CHANGE: i128 = 10;
/// A change of pods is measured when it has ended, or after so many readings.
const LONGEST_CHANGE: i128 = 4;
/// The estimate is the median of so many measurements, so it follows a release and not one accident.
const MEASUREMENTS: usize = 3;

#[derive(Clone, Copy, Debug)]
struct Usage {
    pods: i128,
    total: i128,
}

/// What a leader has seen of one metric.
#[derive(Clone, Default)]
pub(super) struct IdleLearner {
    last: Option<Usage>,
    /// How usage changed in the last two readings with no change of pods.
    steps: [i128; 2],
    /// While the number of pods changes: the usage before that, and how many readings ago that was.
    before: Option<(Usage, i128)>,
    /// The oldest first.
    measured: Vec<i128>,
}

impl IdleLearner {
    /// Returns the estimate for one pod, given the last.
    pub fn see(&mut self, metric: &MetricParts, estimate: Option<i128>) -> Option<i128> {
        if self.measured.is_empty() {
            self.measured.extend(estimate);
        }
        let usage = fleet_usage(metric).filter(|(_, is_overloaded)| !is_overloaded).map(|(usage, _)| usage);
        if let Some((last, usage)) = std::mem::replace(&mut self.last, usage).zip(usage) {
            self.compare(last, usage);
        } else {
            (self.before, self.steps) = (None, [0; 2]);
        }
        let mut sorted = self.measured.clone();
        sorted.sort_unstable();
        Some(sorted.get(sorted.len().checked_sub(1)? / 2)?.midpoint(sorted[sorted.len() / 2]))
    }

    fn compare(&mut self, last: Usage, usage: Usage) {
        let (has_settled, mean) = (last.pods == usage.pods, usage.total / usage.pods.max(1));
        let Some((before, age)) = self.before.take().or((!has_settled).then_some((last, 0))) else {
            self.steps = [self.steps[1], usage.total - last.total];
            return self.measured.iter_mut().for_each(|idle| *idle = mean.min(*idle));
        };
        if !has_settled && age + 1 < LONGEST_CHANGE {
            self.before = Some((before, age + 1));
            return;
        }
        // Load that was on the move is taken to have gone on. One step alone is no trend.
        let ([one, other], change) = (self.steps, usage.pods - before.pods);
        let trend = 0.clamp(one.min(other), one.max(other));
        if change.abs() * LEAST_CHANGE >= before.pods.max(1) {
            self.measured.drain(..self.measured.len().saturating_sub(MEASUREMENTS - 1));
            self.measured.push(((usage.total - before.total - trend * (age + 1)) / change).min(mean).max(0));
        }
    }
}

/// With whether pods are above their target. Those may be throttled, so that more pods get more done.
fn fleet_usage(metric: &MetricParts) -> Option<(Usage, bool)> {
    let (mut fleet, mut of_unit) = (Load::default(), None);
    for part in metric.parts.as_ref()?.values() {
        let Part::Pods(load, unit) = part else { return None };
        (fleet, of_unit) = (fleet + *load, Some(*unit));
    }
    let Load { counted, usage, .. } = fleet;
    let unit = of_unit.filter(|_| counted.requests > 0)?;
    let is_overloaded = unit.total(&fleet, 10) > metric.target.thousandths().saturating_mul(11);
    Some((Usage { pods: counted.pods, total: usage }, is_overloaded))
}

impl IdleUsage {
    pub(super) fn name_of(measure: &Measure) -> String {
        format!("{} {}", measure.name(), measure.qualifier()).trim_end().into()
    }
}

impl Status {
    /// How many of a member's `pods` are spares.
    pub fn spares_among(&self, member: &str, pods: u32) -> u32 {
        self.member(member)
            .map_or(0, |member| member.spare.unwrap_or(0).min(pods.saturating_sub(member.assigned)))
    }

    pub(super) fn idle_usage_of(&self, measure: &Measure) -> Option<i128> {
        let (all, name) = (self.idle_usage.as_ref()?, IdleUsage::name_of(measure));
        all.iter().find(|idle| idle.metric == name).map(|idle| idle.per_pod.max(0).into())
    }

    /// The load that a member would have with its share alone.
    pub fn without_spares(&self, member: &str, measure: &Measure, load: Load) -> Load {
        let spares = i128::from(self.spares_among(member, load.all().pods.try_into().unwrap_or(u32::MAX)));
        if spares == 0 || load.counted.pods == 0 {
            return load;
        }
        let running = load.counted.pods + load.missing.pods;
        let serving = (spares - load.unready.pods).clamp(0, running - 1);
        let idle = match measure.resource() {
            // A standby that runs only spares has no memory that counts.
            Some((Resource::Memory, _)) if spares == load.all().pods => return Load::default(),
            Some((Resource::Memory, _)) => load.usage,
            _ => load.usage.min(self.idle_usage_of(measure).unwrap_or(0) * load.counted.pods),
        };
        resized(Load { usage: load.usage - idle * serving / running, ..load }, -spares)
    }
}
