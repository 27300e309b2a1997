//! A member that runs one Deployment.

use crate::base::moment::Moment;
use crate::model::answer::{Cause, Failure};
use crate::scaling::placement::{Found, Observed, Removal, Rule};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub name: &'static str,
    pub rule: Rule,
    /// What its own region asks for, in pods at the HPA's target.
    pub demand: f64,
    /// How many pods it can schedule.
    pub room: usize,
    pub start_seconds: u32,
    pub health: Health,
    pub has_own_hpa: bool,
    pub replicas: u32,
    pods: Vec<Pod>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Up,
    /// The hub cannot reach it, and its pods serve on.
    CutOff,
    /// Its pods are gone too.
    Down,
}

/// Those that are further along sort first, as a ReplicaSet keeps them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Pod {
    Ready,
    Starting { seconds_left: u32 },
    Unschedulable(Moment),
}

impl Cluster {
    /// With this many ready pods, and a demand to match.
    pub fn new(name: &'static str, replicas: u32) -> Self {
        Self {
            name,
            rule: Rule::default(),
            demand: replicas.into(),
            room: usize::MAX,
            start_seconds: 10,
            health: Health::Up,
            has_own_hpa: false,
            replicas,
            pods: vec![Pod::Ready; replicas as usize],
        }
    }

    fn count(&self, counts: impl Fn(&Pod) -> bool) -> u32 {
        self.pods.iter().map(|pod| u32::from(counts(pod))).sum()
    }

    pub fn ready(&self) -> u32 {
        self.count(|pod| *pod == Pod::Ready)
    }

    pub fn scale(&mut self, replicas: u32) {
        self.replicas = replicas;
        self.pods.truncate(replicas as usize);
    }

    /// One second of its controllers and kubelets.
    pub(super) fn step(&mut self, now: Moment) {
        self.pods.resize(
            if self.health == Health::Down { 0 } else { self.replicas as usize },
            Pod::Unschedulable(now),
        );
        for (index, pod) in self.pods.iter_mut().enumerate() {
            *pod = match *pod {
                Pod::Unschedulable(_) if index < self.room => {
                    Pod::Starting { seconds_left: self.start_seconds }
                }
                Pod::Starting { seconds_left } => seconds_left
                    .checked_sub(1)
                    .map_or(Pod::Ready, |seconds_left| Pod::Starting { seconds_left }),
                other => other,
            };
        }
        self.pods.sort();
    }

    pub(super) fn observed(&self) -> Observed {
        if self.health != Health::Up {
            return Observed::Failed(Failure::new(Cause::Unreachable, "cannot connect"));
        }
        let since = |pod: &Pod| if let Pod::Unschedulable(since) = pod { Some(*since) } else { None };
        Observed::Found(Found {
            replicas: self.replicas,
            conflicting_hpa: self.has_own_hpa.then(|| "theirs".into()),
            pods: self.count(|_| true),
            scheduled: self.count(|pod| since(pod).is_none()),
            ready: self.ready(),
            unschedulable_since: self.pods.iter().filter_map(since).min(),
            removal: Removal::UnreadyFirst,
            ..Found::default()
        })
    }
}
