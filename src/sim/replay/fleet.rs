//! The hub: an HPA on the FleetWorkload, and the server's own plan between that and the members.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::load::Traffic;
use super::member::{Member, thousandths};
use super::{Manifests, Scenario, Tick};
use crate::base::moment::Moment;
use crate::model::answer::{Cause, Failure};
use crate::model::merge::{HoldOverride, Retention, Terms};
use crate::model::query::{Expect, MemberFilter, MergeRule};
use crate::scaling::hpa::{Recommender, Scale};
use crate::scaling::placement::{
    self, Autoscaler, Bounds, Constraints, LoadSample, MetricParts, Mode, Observed, OwnAutoscaler, Part,
    PlanInput, PlannerState, Reading, Rival, Rule, Status, Verdict, Weights,
};

pub(super) struct Hub<'a> {
    manifests: &'a Manifests,
    pub members: Vec<Member>,
    pub status: Status,
    /// Each member as the plan gets it, before what is seen of it.
    inventory: Vec<placement::Member>,
    /// Under `Floor`, as last written.
    minimums: Vec<u32>,
    /// Each member's last value, and when that was.
    held: Vec<Option<(i128, Instant)>>,
    total: u32,
    recommender: Recommender,
    planner: PlannerState,
    highest_total: u32,
    /// The first message of each reason that is worth a note.
    troubles: BTreeMap<&'static str, String>,
}

impl<'a> Hub<'a> {
    pub fn new(scenario: &'a Scenario, rules: &[Rule], members: Vec<Member>) -> Self {
        let manifests = &scenario.manifests;
        let label = manifests.spec.spare.as_ref().and_then(|spare| spare.label.as_ref());
        let entry = |(name, rule): (&String, &Rule)| placement::Member {
            name: name.as_str().into(),
            constraints: Constraints::new(&manifests.name, name, *rule),
            observed: Observed::NoTarget,
            is_hub: Some(false),
            older_workload: None,
            load: None,
            is_dropped: false,
            is_drained: false,
            group: label
                .and_then(|key| MemberFilter::label_of(scenario.labels.get(name)?, key))
                .map(Into::into),
        };
        Self {
            manifests,
            status: Status::default(),
            inventory: scenario.load.iter().map(|column| &column.name).zip(rules).map(entry).collect(),
            minimums: members.iter().map(|member| member.bounds.0).collect(),
            held: vec![None; members.len()],
            total: members.iter().map(|member| member.replicas).fold(0, u32::saturating_add),
            members,
            recommender: Recommender::default(),
            planner: PlannerState::default(),
            highest_total: 0,
            troubles: BTreeMap::new(),
        }
    }

    pub fn step(&mut self, traffic: &Traffic<'_>, tick: Tick) {
        let is_up = |index: usize| !traffic.is_lost[index];
        for (index, member) in self.members.iter_mut().enumerate().filter(|(index, _)| is_up(*index)) {
            member.start_pods(tick);
            self.held[index] = Some((thousandths(traffic.metric(index)), tick.instant));
        }
        self.autoscale(traffic, tick);
        let sets_minimums = self.manifests.spec.sets_minimums;
        for (index, count) in self.plan(traffic, tick) {
            if sets_minimums {
                self.minimums[index] = count;
            } else {
                self.members[index].scale(count, tick);
            }
        }
        for (index, member) in
            self.members.iter_mut().enumerate().filter(|(index, _)| sets_minimums && is_up(*index))
        {
            member.autoscale(self.manifests, traffic.seen()[index], self.minimums[index], tick);
        }
    }

    /// One sync of the HPA, on members' values and on what the server would hold of those that are lost.
    fn autoscale(&mut self, traffic: &Traffic<'_>, tick: Tick) {
        let Manifests { hpa, target, .. } = self.manifests;
        let overrides =
            traffic.is_lost.contains(&true).then(|| placement::hold_overrides(&self.status.members));
        let value = |(member, held): (&placement::Member, &Option<(i128, Instant)>)| {
            let hold_override = overrides.as_ref().and_then(|all| all.get(&member.name)).copied();
            let terms = Terms {
                expect: Expect::default(),
                retention: Retention::default(),
                rule: MergeRule::Sum,
                is_list: false,
                hold_override: hold_override.unwrap_or(HoldOverride::None),
            };
            held.filter(|(_, at)| tick.instant - *at < terms.hold_for()).map(|(value, _)| value)
        };
        let value = self.inventory.iter().zip(&self.held).filter_map(value).reduce(i128::saturating_add);
        let scale = Scale::new(self.total, hpa.behavior.tolerance);
        let proposal = value.map(|value| scale.by_value_per_replica(value, *target).replicas);
        self.total =
            self.recommender.sync(&hpa.behavior, hpa.bounds(), &[proposal], self.total, tick.instant);
    }

    fn seen(&self, index: usize, traffic: &Traffic<'_>, tick: Tick) -> placement::Member {
        let (entry, member) = (self.inventory[index].clone(), &self.members[index]);
        if traffic.is_lost[index] {
            return placement::Member {
                observed: Observed::Failed(Failure::new(Cause::Unreachable, "it is lost")),
                ..entry
            };
        }
        let mut found = member.found();
        found.rival = self.manifests.spec.sets_minimums.then(|| {
            let (own_minimum, maximum) = member.bounds;
            let bounds = Ok(Bounds { minimum: self.minimums[index], own_minimum, maximum, is_marked: true });
            Rival::Autoscaler(OwnAutoscaler {
                is_scaled_object: false,
                name: Arc::clone(&entry.name),
                bounds,
            })
        });
        let load = Some(LoadSample { mean: traffic.seen()[index], at: tick.instant });
        placement::Member { observed: Observed::Found(found), load, ..entry }.under_floor()
    }

    /// One pass of the leader. Returns its writes.
    fn plan(&mut self, traffic: &Traffic<'_>, tick: Tick) -> Vec<(usize, u32)> {
        let Manifests { spec, hpa, target, forecast, .. } = self.manifests;
        let parts = self.inventory.iter().zip(&self.held).map(|(member, held)| {
            let fresh = held.filter(|(_, at)| *at == tick.instant);
            (Arc::clone(&member.name), fresh.map_or(Part::Unknown, |(value, _)| Part::Value(value)))
        });
        let parts = Some(parts.collect());
        let metric = MetricParts {
            name: String::new(),
            measure: None,
            is_forecast: forecast.is_some(),
            target: *target,
            parts,
        };
        let reading = Some(Arc::new(Reading { at: tick.instant, metrics: vec![metric] }));
        let input = PlanInput {
            total: Some(self.total),
            failover_after: spec.failover_after,
            mode: Mode::Write,
            weights: match spec.weights_from {
                Some(_) => Weights::Measured,
                None if spec.follows_load => Weights::Needs,
                None => Weights::Plain,
            },
            spare: spec.spare.as_ref(),
            autoscaler: Some(Autoscaler { hpa: Arc::clone(hpa), reading }),
            members: (0..self.members.len()).map(|index| self.seen(index, traffic, tick)).collect(),
            unknown_names: Vec::new(),
            are_sources_loaded: true,
            do_others_answer: false,
            before: &self.status,
            now: tick.instant,
            wall_time: (Moment::EARLIEST + Duration::from_secs(tick.second.unsigned_abs())).into(),
        };
        let decision = placement::plan(&input, &mut self.planner);
        self.status = Status::default().decided(&decision);
        self.highest_total = self.highest_total.max(self.total);
        let Verdict { reason, message, .. } = decision.verdict;
        if matches!(reason, "Imbalanced" | "Unplaced" | "NoSpare") && !traffic.is_lost.contains(&true) {
            self.troubles.entry(reason).or_insert(message);
        }
        decision.writes
    }

    /// What may explain a surprising result.
    pub fn notes(&self) -> Vec<String> {
        let Manifests { hpa, metric, target, .. } = self.manifests;
        let troubles = self
            .troubles
            .iter()
            .map(|(reason, message)| format!("the FleetWorkload was {reason} at times: {message}"));
        let at_bound = if self.highest_total <= hpa.min_replicas.max(1) {
            Some(format!(
                "the total never rose above minReplicas. Is the load in the unit of {metric}, of which a pod takes {target}?"
            ))
        } else {
            (self.highest_total >= hpa.max_replicas).then(|| "the total reached the HPA's maxReplicas".into())
        };
        troubles.chain(at_bound).collect()
    }
}
