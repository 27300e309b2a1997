//! Each member's need: the count that the HPA would choose if it ran in that member alone.
//!
//! That HPA keeps a count of its own. If it went by the member's, every replica that we add for another reason would
//! come within its tolerance and be needed from then on.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::divide::in_proportion;
use super::idle::IdleLearner;
use super::{IdleUsage, Pass, PlanInput, State, Status};
use crate::base::quantity::Quantity;
use crate::model::answer::{Group, Load};
use crate::model::merge::{Outcome, Report};
use crate::scaling::hpa::{Behavior, Hpa, Measure, Proposal, Recommender, Scale, Tolerance};
use crate::scaling::utilization::{PodGoal, Unit};

/// The HPA that scales a workload.
#[derive(Clone)]
pub struct Autoscaler {
    pub hpa: Arc<Hpa>,
    /// The latest.
    pub reading: Option<Arc<Reading>>,
}

/// Members' parts of those of an HPA's metrics that are totals of ours.
pub struct Reading {
    /// When it began.
    pub at: Instant,
    pub metrics: Vec<MetricParts>,
}

pub struct MetricParts {
    pub name: String,
    /// If it is one of the workload's own.
    pub measure: Option<Measure>,
    pub is_forecast: bool,
    /// For each replica.
    pub target: Quantity,
    /// A member that has no value is not among them. `None` if the query failed.
    pub parts: Option<HashMap<Arc<str>, Part>>,
}

#[derive(Clone, Copy, Debug)]
pub enum Part {
    /// Of one of the workload's own metrics.
    Pods(Load, Unit),
    /// In thousandths.
    Value(i128),
    /// The member has failed, and any value is a held one.
    Unknown,
}

#[derive(Clone)]
pub(super) struct Need {
    pub count: u32,
    /// What its load asks for, with no tolerance or `behavior`.
    pub wanted: u32,
    /// The metric that asks for most is a forecast.
    pub is_forecast: bool,
    recommender: Recommender,
}

/// How the readings have been.
#[derive(Clone, Default)]
pub(super) struct Readings {
    pub last_at: Option<Instant>,
    /// The last one gave needs.
    pub gives_needs: bool,
    /// Since when there has been no HPA, or no metric that counts.
    lacking_since: Option<Instant>,
    /// The HPA's scale-down window. It outlasts the HPA.
    window: Option<Duration>,
    /// Why the last one gave no needs, or left a metric out.
    pub remark: Option<String>,
    /// The metrics that several members have had parts of, when all that ran pods had.
    proven: Vec<String>,
    /// A metric was left out because one member alone has it.
    has_single_source: bool,
    /// A member without pods shows its demand, and may stay without them.
    pub can_wake: bool,
    /// For each of the workload's own metrics, by its name in the status: what a pod uses while idle.
    idle: Vec<(String, IdleLearner, Option<i128>)>,
}

impl Readings {
    /// It is learned all the time, so that the first spares teach it, and stored only while there are spares.
    pub fn idle_usage(&self, input: &PlanInput<'_>) -> Vec<IdleUsage> {
        let usage = |(metric, _, estimate): &(String, _, Option<i128>)| {
            Some(IdleUsage { metric: metric.clone(), per_pod: (*estimate)?.try_into().ok()? })
        };
        match input.spare {
            None => Vec::new(),
            Some(_) if self.last_at.is_none() => input.before.idle_usage.clone().unwrap_or_default(),
            Some(_) => self.idle.iter().filter_map(usage).collect(),
        }
    }

    fn learn_idle_usage(&mut self, reading: &Reading, before: &Status) {
        let mut known = std::mem::take(&mut self.idle);
        for (metric, measure) in reading.metrics.iter().filter_map(|it| Some((it, it.measure.as_ref()?))) {
            let name = IdleUsage::name_of(measure);
            let learner =
                known.iter().position(|(other, ..)| *other == name).map(|at| known.swap_remove(at).1);
            let mut learner = learner.unwrap_or_default();
            let estimate = learner.see(metric, before.idle_usage_of(measure));
            self.idle.push((name, learner, estimate));
        }
    }

    pub fn window(&self) -> Duration {
        self.window.unwrap_or(Behavior::default().down_window)
    }
}

impl Need {
    fn new(count: u32) -> Self {
        Self { count, wanted: 0, is_forecast: false, recommender: Recommender::default() }
    }
}

impl MetricParts {
    /// From the reports behind one of a workload's own metrics.
    pub fn of_pods(reports: &[Report], unit: Unit) -> HashMap<Arc<str>, Part> {
        let part = |outcome: &Outcome| match outcome {
            Outcome::Answered(answer) => answer.items.load().map(|(load, _)| Part::Pods(load, unit)),
            _ => None,
        };
        let parts =
            reports.iter().map(|one| (Arc::clone(&one.member), part(&one.outcome).unwrap_or(Part::Unknown)));
        parts.collect()
    }

    /// For a member that has `replicas` beside its spares, and whose own HPA would stand at `count`. `None` if it cannot be told.
    fn proposal(
        &self,
        (member, status): (&str, &Status),
        replicas: u32,
        count: u32,
        tolerance: Tolerance,
    ) -> Option<Proposal> {
        let scale = Scale::new(count, tolerance);
        let own = |load| self.measure.as_ref().map_or(load, |of| status.without_spares(member, of, load));
        match self.parts.as_ref()?.get(member) {
            Some(Part::Pods(load, unit)) if own(*load).all().pods > 0 => {
                let goal = PodGoal { each: self.target, unit: *unit, tolerance };
                goal.by_pods(resized(own(*load), i128::from(count) - i128::from(replicas)), count).ok()
            }
            Some(Part::Value(value)) => Some(scale.by_value_per_replica(*value, self.target)),
            Some(Part::Pods(..)) | None if replicas == 0 => Some(scale.by_value_per_replica(0, self.target)),
            _ => None,
        }
    }
}

/// The same usage on `change` more pods. Those that are not ready are the first to go.
pub(super) fn resized(load: Load, change: i128) -> Load {
    let with = |group: Group, pods: i128| Group {
        pods,
        requests: (group.requests * pods).checked_div(group.pods).unwrap_or_default(),
    };
    let running = load.counted.pods + load.missing.pods;
    if load.counted.pods == 0 {
        return load;
    }
    let unready = (load.unready.pods + change.min(0)).max(0);
    let pods = (running + change + load.unready.pods - unready).max(1);
    // Only counted pods have a usage, so they must keep their part of those that run.
    let counted = ((2 * load.counted.pods * pods + running) / (2 * running)).max(1);
    Load {
        counted: with(load.counted, counted),
        usage: load.usage * counted * running / (load.counted.pods * pods),
        unready: with(load.unready, unready),
        missing: with(load.missing, pods - counted),
        ..load
    }
}

impl Pass<'_> {
    pub(super) fn has_needs(&self) -> bool {
        self.memories.iter().any(|memory| memory.need.is_some())
    }

    /// Returns whether needs have just ended, so that the shares that they gave should become the proportions.
    pub(super) fn update_needs(&mut self, total: u32, readings: &mut Readings) -> bool {
        let (input, now) = (self.input, self.input.now);
        readings.window = input.autoscaler.as_ref().map(|of| of.hpa.behavior.down_window).or(readings.window);
        let had_needs = input.before.members.iter().any(|before| before.needed.is_some());
        for (row, memory) in self.rows.iter().zip(&mut self.memories) {
            if row.state == State::Absent || total == 0 {
                memory.need = None;
            } else if memory.need.is_none() && had_needs {
                let stored = input.before.member(&row.name).and_then(|before| before.needed);
                let own = row.replicas.map(|count| count - input.before.spares_among(&row.name, count));
                memory.need = stored.or(own).map(Need::new);
            }
        }
        match &input.autoscaler {
            Some(Autoscaler { hpa, reading: Some(reading) }) if total > 0 => {
                if readings.last_at.replace(reading.at) != Some(reading.at) {
                    self.take_reading(hpa, reading, readings);
                }
            }
            Some(_) => {}
            None => {
                readings.lacking_since.get_or_insert(now);
                (readings.gives_needs, readings.remark) = (false, None);
            }
        }
        // An HPA that is deleted and made again must move no pod.
        let lapse_at = readings.lacking_since.map(|since| since + readings.window());
        self.due.extend(lapse_at);
        let have_lapsed = lapse_at.is_some_and(|at| at <= now) && self.has_needs();
        if have_lapsed {
            self.memories.iter_mut().for_each(|memory| memory.need = None);
        }
        // Needs that cannot be checked must not stand in the way of someone who lowers the total.
        if !readings.gives_needs && input.before.replicas > Some(total) {
            let mut needs: Vec<_> =
                self.memories.iter_mut().filter_map(|memory| memory.need.as_mut()).collect();
            let counts = in_proportion(total, &needs.iter().map(|need| need.count).collect::<Vec<_>>());
            needs.iter_mut().zip(counts).for_each(|(need, count)| need.count = count);
        }
        for (row, memory) in self.rows.iter_mut().zip(&self.memories) {
            row.needed = memory.need.as_ref().map(|need| need.count);
        }
        have_lapsed && !readings.has_single_source
    }

    /// The metrics that every member with pods has a part of, or that have failed.
    fn metrics_that_count<'r>(&self, reading: &'r Reading, readings: &mut Readings) -> Vec<&'r MetricParts> {
        let (mut remarks, proven) = (Vec::new(), std::mem::take(&mut readings.proven));
        readings.has_single_source = false;
        let counts = |metric: &&MetricParts| {
            let (name, is_proven) = (&metric.name, proven.contains(&metric.name));
            let mut running =
                self.input.members.iter().filter(|one| one.found().is_some_and(|it| it.replicas > 0));
            let Some(parts) = &metric.parts else {
                remarks.push(format!("{name} cannot be read"));
                readings.proven.extend(is_proven.then(|| name.clone()));
                return true;
            };
            let lacking = running.find(|member| !parts.contains_key(&member.name));
            remarks.extend(lacking.map(|member| format!("member {} has no value of {name}", member.name)));
            // A newcomer that has no value yet must not cost the others their needs.
            let counts = lacking.is_none() || is_proven;
            readings.proven.extend((counts && parts.len() > 1).then(|| name.clone()));
            readings.has_single_source |= !counts && parts.len() == 1;
            counts
        };
        let metrics: Vec<_> = reading.metrics.iter().filter(counts).collect();
        readings.gives_needs = metrics.iter().any(|metric| metric.parts.is_some());
        readings.lacking_since = metrics.is_empty().then(|| readings.lacking_since.unwrap_or(self.input.now));
        let none = reading.metrics.is_empty().then(|| "no metric of the HPA is a total of ours".into());
        readings.remark = remarks.into_iter().next().or(none);
        metrics
    }

    fn take_reading(&mut self, hpa: &Hpa, reading: &Reading, readings: &mut Readings) {
        readings.learn_idle_usage(reading, self.input.before);
        let metrics = self.metrics_that_count(reading, readings);
        if !readings.gives_needs {
            return;
        }
        let mut parts = metrics.iter().flat_map(|metric| metric.parts.iter().flat_map(HashMap::values));
        readings.can_wake = hpa.min_replicas == 0 && parts.any(|part| matches!(part, Part::Value(_)));
        for ((member, row), memory) in self.input.members.iter().zip(&self.rows).zip(&mut self.memories) {
            let Some(replicas) = member.found().map(|found| found.replicas) else { continue };
            let replicas = replicas - self.input.before.spares_among(&member.name, replicas);
            let need = memory.need.get_or_insert_with(|| Need::new(replicas));
            let should_run =
                replicas > 0 || self.input.follows_load() && self.input.part_of_total(member).is_some();
            let least = u32::from(should_run && !readings.can_wake);
            let current = if row.state == State::Conflict { replicas } else { need.count.max(least) };
            let propose = |metric: &MetricParts, count| {
                metric.proposal((&member.name, self.input.before), replicas, count, hpa.behavior.tolerance)
            };
            let proposals: Vec<_> = metrics.iter().map(|metric| propose(metric, current)).collect();
            need.wanted =
                proposals.iter().flatten().map(|proposal| proposal.wanted).max().unwrap_or(need.wanted);
            let asks_most =
                |proposal: &Option<Proposal>| proposal.as_ref().is_some_and(|it| it.wanted == need.wanted);
            need.is_forecast =
                metrics.iter().zip(&proposals).all(|(metric, it)| metric.is_forecast || !asks_most(it));
            let counts = metrics.iter().zip(proposals).map(|(metric, proposal)| {
                // Fixed weights never give it its need, so that must not stand above a count that would do.
                let would_do = !self.input.follows_load()
                    && propose(metric, replicas).is_some_and(|proposal| proposal.replicas <= replicas);
                Some(proposal?.replicas.min(if would_do { replicas } else { u32::MAX }))
            });
            let counts: Vec<_> = counts.collect();
            // A limit on the rate of growth does not apply to pods that it has already.
            let current = current.max(counts.iter().flatten().max().map_or(0, |count| replicas.min(*count)));
            let bounds = (least, hpa.max_replicas.max(least));
            need.count = need.recommender.sync(&hpa.behavior, bounds, &counts, current, reading.at);
        }
    }
}
