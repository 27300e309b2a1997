//! The hub: an HPA, a FleetWorkload, and the server's own plan and metric between them and the members.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::member::TARGET_PERCENT;
use super::{Clock, Health, Member, Metrics, SYNC_DELAY, SYNC_SECONDS};
use crate::base::fair::Tenant;
use crate::base::quantity::Quantity;
use crate::cluster::objects::Key;
use crate::fleet::held::overrides::MetricId;
use crate::fleet::{Cluster, Fleet, Settings};
use crate::model::WORKLOAD_KIND;
use crate::model::merge::{Report, Retention, single_value};
use crate::model::query::{MergeRule, Options};
use crate::providers::windows::Average;
use crate::providers::windows::window::Window;
use crate::providers::workload::Evaluation;
use crate::scaling::hpa::{Hpa, Measure, Recommender, Resource};
use crate::scaling::placement::{
    self, Autoscaler, Constraints, LoadSample, MetricParts, Mode, Observed, PlanInput, PlannerState, Reading,
    Status, Weights,
};
use crate::scaling::utilization::{PodGoal, Unit, counts};

const STABLE_WINDOW: Duration = Duration::from_mins(1);

pub struct Hub {
    /// Otherwise it goes by members' weights.
    pub follows_load: bool,
    /// With `weightsFrom`: the seconds between its FleetMetric's samples.
    pub sample_interval: Option<u32>,
    pub failover_after: Option<Duration>,
    /// It has `memberAutoscalers: Floor`.
    pub sets_minimums: bool,
    pub spare: Option<placement::Spare>,
    pub total: u32,
    pub status: Status,
    /// `None` while no replica of the server runs.
    pub leader: Option<PlannerState>,
    /// How many more writes the leader makes before it dies, if it is to.
    pub dies_after: Option<usize>,
    recommender: Recommender,
    /// What it holds outlives a replica, as it does in the shared Secret.
    fleet: Arc<Fleet>,
    key: Key,
    clusters: Vec<Cluster>,
    windows: Vec<Window>,
    /// The leader's latest, and when the next is due.
    reading: Option<(Arc<Reading>, u32)>,
    /// What the last pass saw, and when the next is due with no news.
    last_pass: Option<(u32, Vec<Observed>, Option<Instant>)>,
}

fn goal(hpa: &Hpa) -> PodGoal {
    let percent = Quantity::from_nanos(i128::from(TARGET_PERCENT) * 1_000_000_000);
    PodGoal { each: percent, unit: Unit::Percent, tolerance: hpa.behavior.tolerance }
}

impl Hub {
    pub fn new(members: &[Member]) -> Self {
        let settings = Settings::one_off(Vec::new(), Duration::ZERO);
        Self {
            follows_load: true,
            sample_interval: None,
            sets_minimums: false,
            spare: None,
            failover_after: Some(Duration::from_mins(1)),
            total: members.iter().map(|member| member.replicas).sum(),
            status: Status::default(),
            leader: Some(PlannerState::default()),
            dies_after: None,
            recommender: Recommender::default(),
            fleet: Fleet::new(Settings {
                retention: Retention::default(),
                max_held_size: 1 << 20,
                ..settings
            }),
            key: Key { namespace: "shop".into(), name: "web".into() },
            clusters: members.iter().map(|member| Cluster::named(member.name)).collect(),
            windows: members.iter().map(|_| Window::default()).collect(),
            reading: None,
            last_pass: None,
        }
    }

    /// The FleetMetric takes a sample of each member's load, if one is due.
    pub(super) fn sample(&mut self, members: &[Member], loads: &[f64], clock: Clock) {
        let Some(interval) = self.sample_interval.filter(|every| clock.second.is_multiple_of(*every)) else {
            return;
        };
        for ((member, window), load) in members.iter().zip(&mut self.windows).zip(loads) {
            if self.leader.is_none()
                || member.health != Health::Up
                || member.metrics == Metrics::Down
                || member.ready() == 0
            {
                *window = Window::default();
            } else {
                #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
                let values = [(load * 1e9) as i128, 0];
                window.push(
                    clock.instant().into(),
                    values,
                    Duration::from_secs(interval.into()),
                    STABLE_WINDOW,
                );
            }
        }
    }

    /// One sync of the HPA.
    pub(super) fn autoscale(&mut self, hpa: &Hpa, members: &[Member], clock: Clock) {
        let cpu = |evaluation: &Evaluation<'_>, reports| {
            single_value(&evaluation.pool(reports).ok()?, MergeRule::Sum).ok()?
        };
        let value = self.leader.as_ref().and_then(|_| self.measure(hpa, members, clock, cpu));
        let proposal = value
            .map(|value| goal(hpa).proposal(value.thousandths(), self.status.replicas.unwrap_or_default()));
        self.total =
            self.recommender.sync(&hpa.behavior, hpa.bounds(), &[proposal], self.total, clock.instant());
    }

    fn measure<T>(
        &self,
        hpa: &Hpa,
        members: &[Member],
        clock: Clock,
        finish: impl FnOnce(&Evaluation<'_>, Vec<Report>) -> Option<T>,
    ) -> Option<T> {
        let evaluation = Evaluation {
            fleet: &self.fleet,
            key: &self.key,
            measure: &Measure::Utilization(Resource::Cpu, None),
            status: &self.status,
            goal: Some(goal(hpa)),
            options: &Options::default(),
            tenant: &Tenant::objects_in(&self.key.namespace),
            now: clock.moment(),
        };
        let all = self.clusters.iter().zip(members);
        let asked =
            all.filter(|(_, member)| counts(Some(&member.observed(hpa)), self.status.member(member.name)));
        let reports =
            evaluation.reports(asked.map(|(cluster, member)| (cluster, member.sampled_pods())).collect());
        finish(&evaluation, reports.ok()?)
    }

    /// A pass of the leader, if it has news or has asked for one.
    pub(super) fn reconcile(&mut self, hpa: &Hpa, members: &mut [Member], clock: Clock) {
        if self.leader.is_none() {
            (self.last_pass, self.reading) = (None, None);
        } else if self.reading.as_ref().is_none_or(|(_, due)| *due <= clock.second)
            || Some(self.total) > self.status.replicas
        {
            let parts = self.measure(hpa, members, clock, |_, reports| {
                Some(MetricParts::of_pods(&reports, Unit::Percent))
            });
            let metrics = vec![MetricParts {
                name: "cpu".into(),
                measure: Some(Measure::Utilization(Resource::Cpu, None)),
                is_forecast: false,
                target: goal(hpa).each,
                parts,
            }];
            // A reading is as likely to come before a member's own HPA would sync as after, so the two are made to meet.
            let due = clock.second + SYNC_SECONDS - (clock.second - SYNC_DELAY) % SYNC_SECONDS;
            (self.last_pass, self.reading) =
                (None, Some((Arc::new(Reading { at: clock.instant(), metrics }), due)));
        }
        let Some(planner) = &mut self.leader else {
            return;
        };
        let (observed, now): (Vec<_>, _) =
            (members.iter().map(|member| member.observed(hpa)).collect(), clock.instant());
        let is_calm = |(total, seen, due): &(u32, Vec<_>, Option<_>)| {
            *total == self.total && *seen == observed && due.is_none_or(|due| now < due)
        };
        if self.last_pass.as_ref().is_some_and(is_calm) {
            return;
        }
        let member = |((member, observed), window): ((&Member, &Observed), &Window)| placement::Member {
            name: member.name.into(),
            constraints: Constraints::new("shop/web", member.name, member.rule),
            observed: observed.clone(),
            is_hub: Some(false),
            older_workload: None,
            is_dropped: false,
            is_drained: false,
            group: None,
            load: window
                .mean(0, STABLE_WINDOW, Average::Linear)
                .zip(window.last_sampled())
                .map(|(mean, at)| LoadSample { mean: mean.nanos as f64, at: at.into_std() }),
        };
        let all = members.iter().zip(&observed).zip(&self.windows).map(member);
        let input = PlanInput {
            total: Some(self.total),
            failover_after: self.failover_after,
            mode: Mode::Write,
            weights: match self.sample_interval {
                Some(_) => Weights::Measured,
                None if self.follows_load => Weights::Needs,
                None => Weights::Plain,
            },
            autoscaler: Some(Autoscaler {
                hpa: Arc::new(hpa.clone()),
                reading: self.reading.as_ref().map(|(reading, _)| Arc::clone(reading)),
            }),
            spare: self.spare.as_ref(),
            unknown_names: Vec::new(),
            members: all
                .map(|member| if self.sets_minimums { member.under_floor() } else { member })
                .collect(),
            are_sources_loaded: true,
            do_others_answer: false,
            before: &self.status,
            now,
            wall_time: clock.timestamp(),
        };
        let decision = placement::plan(&input, planner);
        let status = self.status.clone().decided(&decision);
        // A write of the status brings another pass.
        self.last_pass = (status == self.status && decision.writes.is_empty()).then_some((
            self.total,
            observed,
            decision.due,
        ));
        self.set_status(status);
        for (index, count) in decision.writes {
            if self.dies_after.take_if(|left| *left == 0).is_some() {
                self.leader = None;
                break;
            }
            self.dies_after = self.dies_after.map(|left| left - 1);
            members[index].write(count, clock);
        }
    }

    /// A change of the spec brings a pass.
    pub fn edit(&mut self) {
        self.last_pass = None;
    }

    fn set_status(&mut self, status: Status) {
        let Key { namespace, name } = &self.key;
        let (metrics, overrides) =
            ([MetricId::of_own(namespace, WORKLOAD_KIND, name)], placement::hold_overrides(&status.members));
        self.fleet.hold_overrides.set(name, &metrics, &metrics, &Arc::new(overrides));
        self.status = status;
    }
}
