//! A member that runs one Deployment: its pods, its metrics-server, and an HPA of its own if it has one.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::json;

use super::{Clock, SYNC_SECONDS};
use crate::model::answer::{Cause, Failure, Load};
use crate::scaling::hpa::{
    Goal, Hpa, Phase, Pod, PodSample, Recommender, Resource, Scale, Strangers, Trouble, TroubleKind,
};
use crate::scaling::placement::{Bounds, Declared, Found, Observed, OwnAutoscaler, Rival, Rule};
use crate::scaling::utilization::SampledPod;

/// Each pod's, in thousandths of a core.
const REQUEST: i64 = 1000;
/// Of that request. A pod at the target is the unit of load.
pub(super) const TARGET_PERCENT: u32 = 50;
/// Of the kubelet, between restarts.
const LONGEST_BACKOFF_SECONDS: u32 = 300;
const SLOW_WRITE_SECONDS: u32 = 2;

/// Of two revisions, which take turns.
static NEW_PODS: LazyLock<[Option<Pod>; 2]> = LazyLock::new(|| {
    let spec = json!({"containers": [{"resources": {"requests": {"cpu": format!("{REQUEST}m")}}}]});
    ["a", "b"].map(|hash| {
        serde_json::from_value(json!({"metadata": {"labels": {"pod-template-hash": hash}}, "spec": spec}))
            .ok()
    })
});

#[derive(Clone, Debug)]
pub struct Member {
    pub name: &'static str,
    pub rule: Rule,
    /// What its own region asks for, in pods at the HPA's target.
    pub demand: f64,
    /// How many pods it can schedule.
    pub room: usize,
    pub start_seconds: u32,
    pub fault: Option<PodFault>,
    pub health: Health,
    pub writes: Writes,
    pub metrics: Metrics,
    pub own_hpa: Option<OwnHpa>,
    pub replicas: u32,
    revision: usize,
    /// The oldest first.
    pods: Vec<Replica>,
    /// A count of the hub's that is on its way, and when it arrives.
    write: Option<(u32, u32)>,
    write_failure: Option<Failure>,
}

/// It has the world's HPA's bounds and `behavior`.
#[derive(Clone, Debug)]
pub struct OwnHpa {
    pub target_percent: u32,
    /// The one that the hub has set.
    minimum: Option<u32>,
    recommender: Recommender,
}

impl Default for OwnHpa {
    fn default() -> Self {
        Self { target_percent: TARGET_PERCENT, minimum: None, recommender: Recommender::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Up,
    /// It answers the hub with 401.
    Refusing,
    /// The hub cannot reach it, and its pods serve on.
    CutOff,
    /// Its pods are gone too.
    Down,
}

/// What keeps pods from running, though the API server answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodFault {
    /// No more than so many can be created.
    Quota(usize),
    /// Each is ready for a few seconds now and then.
    CrashLoop,
    /// The pods stay bound to them.
    DeadNodes,
    /// New ones never get ready, and nothing says why.
    NeverReady,
}

/// What becomes of the hub's writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Quick,
    Slow,
    /// By an admission rule.
    Rejected,
    TimedOut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metrics {
    Whole,
    /// Every third pod has no sample, as when a kubelet cannot be scraped.
    Partial,
    Down,
}

#[derive(Clone, Debug)]
struct Replica {
    pod: Pod,
    revision: usize,
    /// The second in which it gets ready, once it has been scheduled.
    ready_at: Option<u32>,
    sample: Option<PodSample>,
}

impl Member {
    /// With this many pods that have long been ready, and a demand to match.
    pub fn new(name: &'static str, replicas: u32) -> Self {
        let mut member = Self {
            name,
            rule: Rule::default(),
            demand: replicas.into(),
            room: usize::MAX,
            start_seconds: 0,
            fault: None,
            health: Health::Up,
            writes: Writes::Quick,
            metrics: Metrics::Whole,
            own_hpa: None,
            replicas,
            revision: 0,
            pods: Vec::new(),
            write: None,
            write_failure: None,
        };
        member.run_controllers(Clock::long_ago());
        Self { start_seconds: 10, ..member }
    }

    pub fn ready(&self) -> u32 {
        self.pods.iter().map(|one| u32::from(one.pod.is_ready())).sum()
    }

    /// Those that take up room on a node.
    pub fn scheduled(&self) -> u32 {
        self.pods.iter().map(|one| u32::from(one.pod.is_scheduled)).sum()
    }

    pub fn is_rolling_out(&self) -> bool {
        self.pods.iter().any(|one| one.revision != self.revision)
    }

    pub fn roll_out(&mut self) {
        self.revision += usize::from(!self.is_rolling_out());
    }

    /// By the hub.
    pub(super) fn write(&mut self, count: u32, clock: Clock) {
        self.write_failure = None;
        if let Some(own) = &mut self.own_hpa {
            own.minimum = Some(count);
            return;
        }
        match self.writes {
            Writes::Quick => self.scale(count),
            Writes::Slow => self.write = Some((count, clock.second + SLOW_WRITE_SECONDS)),
            Writes::Rejected => self.write_failure = Some(Failure::new(Cause::Status, "answered 422")),
            Writes::TimedOut => self.write_failure = Some(Failure::timeout(Duration::from_secs(3))),
        }
    }

    /// In a rollout, each revision loses pods in proportion.
    pub fn scale(&mut self, replicas: u32) {
        let before = std::mem::replace(&mut self.replicas, replicas);
        if replicas < before {
            let old = self.pods.iter().filter(|one| one.revision != self.revision).count();
            let most = if old > 0 { self.most_pods() } else { replicas as usize };
            let excess = self.pods.len().saturating_sub(most);
            let of_old = (excess * old).checked_div(self.pods.len()).unwrap_or_default();
            self.remove(of_old, false);
            self.remove(excess - of_old, true);
        }
    }

    /// With the default `maxSurge`.
    fn most_pods(&self) -> usize {
        (self.replicas + self.replicas.div_ceil(4)) as usize
    }

    /// As a ReplicaSet does: those that are furthest from ready first, and then the newest.
    fn remove(&mut self, count: usize, of_current_revision: bool) {
        for _ in 0..count {
            let all = self.pods.iter().enumerate();
            let own = all.filter(|(_, one)| (one.revision == self.revision) == of_current_revision);
            if let Some((index, _)) = own.max_by_key(|(_, one)| (!one.pod.is_scheduled, !one.pod.is_ready()))
            {
                self.pods.remove(index);
            }
        }
    }

    /// One second of its API server, controllers, scheduler and kubelets.
    pub(super) fn run_controllers(&mut self, clock: Clock) {
        if self.health == Health::Down {
            (self.pods, self.write) = (Vec::new(), None);
            return;
        }
        if let Some((count, _)) = self.write.take_if(|(_, at)| *at <= clock.second) {
            self.scale(count);
        }
        let (wanted, revision) = (self.replicas as usize, self.revision);
        if self.is_rolling_out() {
            let ready = self.pods.iter().filter(|one| one.pod.is_ready()).count();
            let unready =
                self.pods.iter().filter(|one| one.revision != revision && !one.pod.is_ready()).count();
            // The default `maxUnavailable` is a quarter too.
            self.remove(unready + ready.saturating_sub(wanted - wanted / 4), false);
        }
        let current = self.pods.iter().filter(|one| one.revision == revision).count();
        self.remove(current.saturating_sub(wanted), true);
        let quota = if let Some(PodFault::Quota(pods)) = self.fault { pods } else { usize::MAX };
        let added =
            wanted.saturating_sub(current).min(self.most_pods().min(quota).saturating_sub(self.pods.len()));
        let new = NEW_PODS[revision % 2].iter().cycle().take(added);
        self.pods.extend(new.map(|pod| Replica { pod: pod.clone(), revision, ready_at: None, sample: None }));

        let (mut room, now) = (self.room.saturating_sub(self.scheduled() as usize), clock.timestamp());
        for Replica { pod, ready_at, .. } in &mut self.pods {
            if !pod.is_scheduled && room > 0 {
                (room, *ready_at) = (room - 1, Some(clock.second + self.start_seconds));
                (pod.is_scheduled, pod.trouble, pod.phase) = (true, None, Phase::Running);
                (pod.started, pod.ready) = (Some(now), Some((Some(false), Some(now))));
            } else if !pod.is_scheduled {
                pod.trouble.get_or_insert_with(|| Trouble::new(TroubleKind::Blocked, "Unschedulable").into());
                continue;
            }
            let fails = match self.fault {
                Some(PodFault::CrashLoop) => clock.second % LONGEST_BACKOFF_SECONDS >= 5,
                fault => fault == Some(PodFault::DeadNodes),
            };
            if fails && pod.trouble.is_none() {
                (pod.ready, *ready_at) = (Some((Some(false), Some(now))), Some(clock.second));
                pod.trouble = Some(Trouble::new(TroubleKind::Failing, "no longer ready").into());
            }
            let may_start = !fails && self.fault != Some(PodFault::NeverReady);
            if ready_at.take_if(|at| *at <= clock.second && may_start).is_some() {
                (pod.ready, pod.trouble) = (Some((Some(true), Some(now))), None);
            }
        }
    }

    /// Its ready pods share the `load`.
    pub(super) fn scrape(&mut self, load: f64, clock: Clock) {
        #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
        let each = (load / f64::from(self.ready().max(1)) * f64::from(TARGET_PERCENT) / 100.0
            * REQUEST as f64)
            .round() as i128;
        let (at, window) = (Some(clock.timestamp()), Duration::from_secs(SYNC_SECONDS.into()));
        for (index, Replica { pod, sample, .. }) in self.pods.iter_mut().enumerate() {
            let is_scraped = pod.is_scheduled
                && pod.trouble.is_none()
                && (self.metrics != Metrics::Partial || index % 3 != 2);
            *sample =
                is_scraped.then(|| PodSample { usage: if pod.is_ready() { each } else { 0 }, at, window });
        }
    }

    /// One sync of its own HPA, which has a `Utilization` target.
    pub(super) fn autoscale(&mut self, hpa: &Hpa, clock: Clock) {
        let Some(own) = self.own_hpa.as_mut().filter(|_| self.health != Health::Down) else { return };
        let mut load = Load::default();
        for Replica { pod, sample, .. } in &self.pods {
            load.add_pod(
                pod.group(*sample, true, clock.timestamp()),
                pod.request(Resource::Cpu, None).unwrap_or_default(),
            );
        }
        let (scale, goal) =
            (Scale::new(self.replicas, hpa.behavior.tolerance), Goal::Utilization(own.target_percent.into()));
        let proposal =
            scale.by_pods(goal, load, Strangers::default()).ok().filter(|_| self.metrics != Metrics::Down);
        let proposals = [proposal.map(|proposal| proposal.replicas)];
        let bounds = (own.minimum.unwrap_or(hpa.min_replicas), hpa.max_replicas);
        let count = own.recommender.sync(&hpa.behavior, bounds, &proposals, self.replicas, clock.instant());
        self.scale(count);
    }

    fn failure(&self) -> Option<Failure> {
        match self.health {
            Health::Up => None,
            Health::Refusing => Some(Failure::new(Cause::Credentials, "answered 401")),
            Health::CutOff | Health::Down => Some(Failure::new(Cause::Unreachable, "cannot connect")),
        }
    }

    /// What the hub's watches show.
    pub(super) fn observed(&self, hpa: &Hpa) -> Observed {
        self.failure().map_or_else(
            || {
                let pods: Vec<_> = self.pods.iter().map(|one| &one.pod).collect();
                let mut found = Found {
                    write_failure: self.write_failure.clone(),
                    may_retry: self.write_failure.is_some() && self.write.is_none(),
                    rival: self.own_hpa.as_ref().map(|own| {
                        let (own_minimum, maximum) = hpa.bounds();
                        let minimum = own.minimum.unwrap_or(own_minimum);
                        let bounds =
                            Ok(Bounds { minimum, own_minimum, maximum, is_marked: own.minimum.is_some() });
                        Rival::Autoscaler(OwnAutoscaler {
                            is_scaled_object: false,
                            name: "theirs".into(),
                            bounds,
                        })
                    }),
                    ..Found::of_pods(
                        &Declared { replicas: self.replicas, ..Declared::default() },
                        &pods,
                        Some("deployments"),
                    )
                };
                if let Some((count, _)) = self.write {
                    (found.ready, found.replicas, found.is_writing) = (found.ready_at(count), count, true);
                }
                Observed::Found(found)
            },
            Observed::Failed,
        )
    }

    /// What the hub gets when it asks for samples.
    pub(super) fn sampled_pods(&self) -> Result<Vec<SampledPod>, Failure> {
        let is_down = self.metrics == Metrics::Down && self.scheduled() > 0;
        let failure = self.failure().or_else(|| is_down.then(|| Failure::new(Cause::Status, "answered 503")));
        let sampled =
            |one: &Replica| SampledPod { name: String::new(), pod: one.pod.clone(), sample: one.sample };
        failure.map_or_else(|| Ok(self.pods.iter().map(sampled).collect()), Err)
    }
}
