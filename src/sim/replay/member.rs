//! One member's pods, and the HPA that it may have of its own.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Manifests, Scenario, Tick};
use crate::scaling::hpa::{Recommender, Scale};
use crate::scaling::placement::{Found, Removal, Shortfall};

#[derive(Clone)]
pub(super) struct Member {
    pub replicas: u32,
    pub ready: u32,
    /// When some will be ready, and how many. The oldest first.
    starting: VecDeque<(Instant, u32)>,
    start_up: Duration,
    /// Those of its own HPA.
    pub bounds: (u32, u32),
    recommender: Recommender,
}

/// As the HPA reads it. It is kept small enough to be added up and multiplied.
#[expect(clippy::cast_possible_truncation, reason = "it is clamped")]
pub(super) fn thousandths(load: f64) -> i128 {
    (load * 1000.0).ceil().clamp(0.0, 1e18) as i128
}

impl Member {
    /// With what its own HPA would have settled on for this load.
    pub fn new(scenario: &Scenario, bounds: (u32, u32), load: f64) -> Self {
        let Manifests { hpa, target, .. } = &scenario.manifests;
        let wanted =
            Scale::new(0, hpa.behavior.tolerance).by_value_per_replica(thousandths(load), *target).wanted;
        let replicas = wanted.clamp(bounds.0, bounds.1);
        let (starting, recommender) = Default::default();
        Self { replicas, ready: replicas, starting, start_up: scenario.start_up, bounds, recommender }
    }

    pub fn start_pods(&mut self, tick: Tick) {
        while let Some((_, count)) = self.starting.pop_front_if(|(at, _)| *at <= tick.instant) {
            self.ready += count;
        }
    }

    /// The youngest go first.
    pub fn scale(&mut self, replicas: u32, tick: Tick) {
        if replicas > self.replicas {
            self.starting.push_back((tick.instant + self.start_up, replicas - self.replicas));
        }
        let mut surplus = self.replicas.saturating_sub(replicas);
        while surplus > 0
            && let Some((at, count)) = self.starting.pop_back()
        {
            self.starting.extend((count > surplus).then(|| (at, count - surplus)));
            surplus = surplus.saturating_sub(count);
        }
        (self.replicas, self.ready) = (replicas, self.ready - surplus);
    }

    /// One sync of its own HPA, whose minimum may have been raised.
    pub fn autoscale(
        &mut self,
        Manifests { hpa, target, .. }: &Manifests,
        load: f64,
        minimum: u32,
        tick: Tick,
    ) {
        let proposal = Scale::new(self.replicas, hpa.behavior.tolerance)
            .by_value_per_replica(thousandths(load), *target);
        let bounds = (self.bounds.0.max(minimum), self.bounds.1);
        let next = self.recommender.sync(
            &hpa.behavior,
            bounds,
            &[Some(proposal.replicas)],
            self.replicas,
            tick.instant,
        );
        self.scale(next, tick);
    }

    pub fn found(&self) -> Found {
        let Self { replicas, ready, .. } = *self;
        let shortfall = Shortfall { starting: replicas - ready, ..Shortfall::default() };
        Found {
            replicas,
            pods: replicas,
            ready,
            shortfall,
            removal: Removal::UnreadyFirst,
            ..Found::default()
        }
    }
}
