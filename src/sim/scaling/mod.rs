//! The whole loop in simulated time: load, pods, the metric, an HPA, the total, and back to pods.
//!
//! The plan, the metric and what is held are the server's own code, and the HPAs are its model of them. The members and
//! their load are simulated. A world without a hub runs an HPA in each member, to compare with.

mod hub;
mod member;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub use hub::Hub;
pub use member::{Health, Member, Metrics, OwnHpa, PodFault, Writes};

use crate::base::moment::Moment;
use crate::base::timestamp::Timestamp;
use crate::scaling::hpa::Hpa;

/// Of HPAs, and of metrics-server.
const SYNC_SECONDS: u32 = 15;
/// HPAs sync this long after metrics-server has scraped.
const SYNC_DELAY: u32 = 7;
/// What a pod can serve, as a multiple of its target.
const CAPACITY: f64 = 1.25;
/// The pods that members begin with are older than the HPA's rules for young ones.
const FIRST_SECOND: u32 = 3600;

#[derive(Clone, Copy)]
struct Clock {
    second: u32,
}

pub struct World {
    /// In name order.
    pub members: Vec<Member>,
    pub hub: Option<Hub>,
    pub hpa: Hpa,
    pub traffic: Traffic,
    /// Each member's load is measured wrongly by up to this share, anew at each scrape.
    pub noise: f64,
    pub totals: Totals,
    clock: Clock,
    errors: Vec<f64>,
    rng: fastrand::Rng,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// A global balancer spreads it over all ready pods.
    FollowsPods,
    /// It stays in its region while that has a ready pod.
    Regional,
}

/// So far, in seconds of one pod.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub pods: f64,
    pub demand: f64,
    pub unserved: f64,
}

impl Clock {
    fn long_ago() -> Self {
        Self { second: 0 }
    }

    fn elapsed(self) -> Duration {
        Duration::from_secs(self.second.into())
    }

    fn instant(self) -> Instant {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        *START + self.elapsed()
    }

    fn moment(self) -> Moment {
        Moment::EARLIEST + self.elapsed()
    }

    fn timestamp(self) -> Timestamp {
        self.moment().into()
    }
}

impl World {
    /// With one HPA, on a hub.
    pub fn new(members: Vec<Member>, traffic: Traffic, seed: u64) -> Self {
        Self {
            hub: Some(Hub::new(&members)),
            errors: vec![0.0; members.len()],
            members,
            hpa: Hpa { min_replicas: 1, max_replicas: 1000, ..Hpa::default() },
            traffic,
            noise: 0.0,
            totals: Totals::default(),
            clock: Clock { second: FIRST_SECOND },
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// The same members, load and noise, with an HPA in each member and no hub.
    #[must_use]
    pub fn with_an_hpa_in_each_member(&self) -> Self {
        let mut members = self.members.clone();
        for member in &mut members {
            member.own_hpa = member.own_hpa.take().or(Some(OwnHpa::default()));
        }
        Self {
            members,
            hub: None,
            hpa: self.hpa.clone(),
            errors: self.errors.clone(),
            rng: self.rng.clone(),
            ..*self
        }
    }

    pub fn second(&self) -> u32 {
        self.clock.second - FIRST_SECOND
    }

    /// What each member is really asked to serve, in pods at the target.
    pub fn loads(&self) -> Vec<f64> {
        let stays = |member: &Member| {
            if self.traffic == Traffic::Regional && member.ready() > 0 { member.demand } else { 0.0 }
        };
        let roaming: f64 = self.members.iter().map(|member| member.demand - stays(member)).sum();
        let ready = self.members.iter().map(Member::ready).sum::<u32>().max(1);
        self.members
            .iter()
            .map(|member| stays(member) + roaming * f64::from(member.ready()) / f64::from(ready))
            .collect()
    }

    /// One second of the members and the HPAs.
    pub fn pass_time(&mut self) {
        let clock = self.clock;
        self.members.iter_mut().for_each(|member| member.run_controllers(clock));
        let mut loads = self.loads();
        for (member, load) in self.members.iter().zip(&loads) {
            self.totals.pods += f64::from(member.scheduled());
            self.totals.demand += member.demand;
            self.totals.unserved += member.demand - load.min(CAPACITY * f64::from(member.ready()));
        }
        let phase = clock.second % SYNC_SECONDS;
        for ((member, load), error) in self.members.iter_mut().zip(&mut loads).zip(&mut self.errors) {
            if phase == 0 {
                *error = self.noise * (2.0 * self.rng.f64() - 1.0);
                member.scrape(*load * (1.0 + *error), clock);
            } else if phase == SYNC_DELAY {
                member.autoscale(&self.hpa, clock);
            }
            *load *= 1.0 + *error;
        }
        if let Some(hub) = &mut self.hub {
            hub.sample(&self.members, &loads, clock);
            if phase == SYNC_DELAY {
                hub.autoscale(&self.hpa, &self.members, clock);
            }
        }
    }

    /// The server's part of that second.
    pub fn reconcile(&mut self) {
        if let Some(hub) = &mut self.hub {
            hub.reconcile(&self.hpa, &mut self.members, self.clock);
        }
        self.clock.second += 1;
    }

    pub fn run_for(&mut self, seconds: u32) {
        for _ in 0..seconds {
            self.pass_time();
            self.reconcile();
        }
    }
}

#[cfg(test)]
mod floor;
#[cfg(test)]
mod parity;
#[cfg(test)]
mod tests;
