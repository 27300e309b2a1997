//! The whole loop in simulated time: load, pods, the metric, an HPA, the total, and back to pods.
//!
//! The plan and the metric are the server's own code. The members, their load and the HPA are models.

mod autoscaler;
mod cluster;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

pub use cluster::{Cluster, Health};

use crate::base::moment::Moment;
use crate::controllers::fleet_workload::schema::{State, Status};
use crate::model::answer::Answer;
use crate::model::merge::{self, Held, History, Report, Seen, Terms};
use crate::model::query::{MergeRule, OnFailure};
use crate::scaling::placement::{Constraints, Member, Mode, Observed, PlanInput, PlannerState, Weights};
use crate::scaling::utilization::{Described, Goal, Group, Load};
use crate::scaling::{placement, utilization};
use autoscaler::{Autoscaler, TARGET};

const SECOND: Duration = Duration::from_secs(1);
/// Each pod's, in thousandths of a core.
const REQUEST: i128 = 1000;
const STABLE_WINDOW_SECONDS: usize = 60;

pub struct World {
    /// In name order.
    pub clusters: Vec<Cluster>,
    pub traffic: Traffic,
    pub has_weights_from: bool,
    /// Each member's load is measured wrongly by up to this share, anew every 15 s.
    pub noise: f64,
    pub failover_after: Option<Duration>,
    pub total: u32,
    pub status: Status,
    pub second: u32,
    /// `None` while no replica leads.
    pub leader: Option<PlannerState>,
    /// How many more writes the leader makes before it dies, if it is to.
    pub dies_after: Option<usize>,
    autoscaler: Autoscaler,
    readings: Vec<Readings>,
    rng: fastrand::Rng,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// A global balancer spreads it over all ready pods.
    FollowsPods,
    /// It stays in its region while that has a ready pod.
    Regional,
}

/// What the server has of one member.
#[derive(Clone, Default)]
struct Readings {
    history: History,
    last: Option<(Arc<Answer>, Moment)>,
    error: f64,
    window: VecDeque<f64>,
}

impl World {
    pub fn new(clusters: Vec<Cluster>, traffic: Traffic, seed: u64) -> Self {
        Self {
            total: clusters.iter().map(|cluster| cluster.replicas).sum(),
            readings: vec![Readings::default(); clusters.len()],
            clusters,
            traffic,
            has_weights_from: false,
            noise: 0.0,
            failover_after: Some(Duration::from_mins(1)),
            status: Status::default(),
            second: 0,
            leader: Some(PlannerState::default()),
            dies_after: None,
            autoscaler: Autoscaler::default(),
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    fn now(&self) -> Moment {
        Moment::EARLIEST + self.second * SECOND
    }

    /// What each member really serves, in pods at the target.
    pub fn loads(&self) -> Vec<f64> {
        let stays = |cluster: &Cluster| {
            if self.traffic == Traffic::Regional && cluster.ready() > 0 { cluster.demand } else { 0.0 }
        };
        let roaming: f64 = self.clusters.iter().map(|cluster| cluster.demand - stays(cluster)).sum();
        let ready = self.clusters.iter().map(Cluster::ready).sum::<u32>().max(1);
        self.clusters
            .iter()
            .map(|cluster| stays(cluster) + roaming * f64::from(cluster.ready()) / f64::from(ready))
            .collect()
    }

    /// One second of the members and the HPA.
    pub fn pass_time(&mut self) {
        self.second += 1;
        let now = self.now();
        self.clusters.iter_mut().for_each(|cluster| cluster.step(now));
        for (index, load) in self.loads().into_iter().enumerate() {
            let readings = &mut self.readings[index];
            if self.second.is_multiple_of(15) {
                readings.error = self.noise * (2.0 * self.rng.f64() - 1.0);
            }
            if self.clusters[index].health != Health::Up || self.clusters[index].ready() == 0 {
                readings.window.clear();
            } else {
                readings.window.push_front(load * (1.0 + readings.error));
                readings.window.truncate(STABLE_WINDOW_SECONDS);
            }
        }
        let mut autoscaler = std::mem::take(&mut self.autoscaler);
        self.total = autoscaler.step(self.second, self.total, || self.cpu());
        self.autoscaler = autoscaler;
    }

    /// One pass of the leader, if there is one.
    pub fn reconcile(&mut self) {
        let member = |(cluster, readings): (&Cluster, &Readings)| Member {
            name: cluster.name.into(),
            constraints: Constraints::new("shop/web", cluster.name, cluster.rule),
            observed: cluster.observed(),
            is_hub: Some(false),
            older_workload: None,
            load: (!readings.window.is_empty())
                .then(|| readings.window.iter().sum::<f64>() / readings.window.len() as f64),
        };
        let input = PlanInput {
            total: Some(self.total),
            failover_after: self.failover_after,
            mode: Mode::Write,
            weights: if self.has_weights_from { Weights::Measured } else { Weights::Plain },
            members: self.clusters.iter().zip(&self.readings).map(member).collect(),
            are_sources_loaded: true,
            do_others_answer: false,
            before: &self.status,
            now: self.now(),
        };
        let Some(planner) = &mut self.leader else { return };
        let decision = placement::plan(&input, planner);
        self.status = Status::default().decided(&decision);
        for (index, count) in decision.writes {
            if self.dies_after.take_if(|left| *left == 0).is_some() {
                self.leader = None;
                break;
            }
            self.dies_after = self.dies_after.map(|left| left - 1);
            self.clusters[index].scale(count);
        }
    }

    /// The metric that the HPA reads, unless it fails.
    #[expect(clippy::cast_possible_truncation, reason = "loads are small")]
    fn cpu(&mut self) -> Option<f64> {
        let (now, hold_overrides, loads) =
            (self.now(), placement::hold_overrides(&self.status.members), self.loads());
        let (mut reports, mut added_elsewhere) = (Vec::new(), utilization::added_elsewhere(&self.status));
        for ((cluster, readings), load) in self.clusters.iter().zip(&mut self.readings).zip(loads) {
            let observed = cluster.observed();
            if !utilization::counts(Some(&observed), self.status.member(cluster.name)) {
                continue;
            }
            let seen = match observed {
                Observed::Found(found) => {
                    let is_full =
                        self.status.member(cluster.name).is_some_and(|member| member.state == State::Full);
                    let left_out =
                        if is_full { added_elsewhere.min(found.pods - found.scheduled) } else { 0 };
                    added_elsewhere -= left_out;
                    let [counted, unready] = [found.ready, found.pods - found.ready - left_out]
                        .map(|pods| Group { pods: pods.into(), requests: REQUEST * i128::from(pods) });
                    let usage = (load * f64::from(TARGET) / 100.0 * REQUEST as f64).round() as i128;
                    let (answer, _) = readings
                        .last
                        .insert((Load { counted, usage, unready, ..Load::default() }.to_answer(), now));
                    Seen::Value(Arc::clone(answer))
                }
                Observed::Failed(failure) => Seen::Failed(failure),
                _ => continue,
            };
            let terms = Terms::default().with(hold_overrides.get(cluster.name).copied().unwrap_or_default());
            readings.history.note(&seen, now, terms.expect_for());
            let held = readings.last.clone().map(|(answer, at)| Held { answer, age: now.since(at) });
            let outcome = readings
                .history
                .outcome(seen, terms, now, || held.filter(|held| held.age < terms.hold_for()));
            reports.push(Report { member: cluster.name.into(), outcome });
        }
        let goal = Goal { target: TARGET.into(), tolerance: [0.1; 2] };
        let tally =
            utilization::pool(reports, OnFailure::Hold, &self.status, Some(goal), Described::default())
                .ok()?;
        Some(merge::single_value(&tally, MergeRule::Sum).ok()??.nanos() as f64 / 1e9)
    }
}

#[cfg(test)]
mod tests;
