//! How an HPA would have done on each candidate, beside one that has no forecast and plain headroom instead.

use std::collections::VecDeque;

use super::CANDIDATES;

/// The last is the HPA with no forecast.
type Each<T> = [T; CANDIDATES + 1];

/// An HPA's default scale-down window.
const WINDOW_MINUTES: usize = 5;
/// What a pod is taken to serve, as a multiple of its target.
const CAPACITY: f32 = 1.2;
/// The multiples of its pods at which the HPA with no forecast is scored.
const HEADROOMS: [f64; 6] = [1.0, 1.1, 1.25, 1.5, 2.0, 3.0];
/// Scores are mostly of the last week.
const DECAY: f64 = 1.0 - 1.0 / (7.0 * 1440.0);
const LEAST_MINUTES: usize = 360;
/// A loss of less than this share of the load is not worth any pods.
const NEGLIGIBLE: f64 = 1e-4;
/// A candidate's score is its unserved load times its pods to this power, so 26% more pods must halve the loss.
const COST_EXPONENT: i32 = 3;
/// A score must be below this. That of plain headroom is 1 at best.
const WORTHWHILE: f64 = 0.9;

pub(super) struct Trial {
    /// From a rise of the metric until pods are ready for it.
    lag: usize,
    last_load: f32,
    /// The latest first.
    metrics: VecDeque<Each<f32>>,
    pods: VecDeque<Each<f32>>,
    minutes: usize,
    offered: f64,
    cost: Each<f64>,
    unserved: Each<f64>,
    unserved_with_headroom: [f64; HEADROOMS.len()],
}

impl Trial {
    pub fn new(lag: usize) -> Self {
        Self {
            lag,
            last_load: 0.0,
            metrics: VecDeque::with_capacity(WINDOW_MINUTES),
            pods: VecDeque::with_capacity(lag + 1),
            minutes: 0,
            offered: 0.0,
            cost: [0.0; _],
            unserved: [0.0; _],
            unserved_with_headroom: [0.0; _],
        }
    }

    pub fn step(&mut self, load: Option<f32>, candidates: &[f32; CANDIDATES]) {
        self.last_load = load.unwrap_or(self.last_load);
        self.metrics.truncate(WINDOW_MINUTES - 1);
        self.metrics.push_front(std::array::from_fn(|at| {
            self.last_load.max(candidates.get(at).copied().unwrap_or(0.0))
        }));
        let pods =
            std::array::from_fn(|at| self.metrics.iter().map(|metrics| metrics[at]).fold(0.0, f32::max));
        self.pods.truncate(self.lag);
        self.pods.push_front(pods);
        let (Some(load), Some(asked), Some(kept)) = (load, self.pods.get(self.lag), self.pods.get(1)) else {
            return;
        };
        let served = |at: usize| f64::from(CAPACITY * asked[at].min(kept[at]));
        let (load, add) = (f64::from(load), |sum: &mut f64, more: f64| *sum = *sum * DECAY + more.max(0.0));
        self.minutes += 1;
        add(&mut self.offered, load);
        for (at, (cost, unserved)) in self.cost.iter_mut().zip(&mut self.unserved).enumerate() {
            add(cost, pods[at].into());
            add(unserved, load - served(at));
        }
        for (unserved, headroom) in self.unserved_with_headroom.iter_mut().zip(HEADROOMS) {
            add(unserved, load - served(CANDIDATES) * headroom);
        }
    }

    /// The best candidate that is worthwhile: its index, its unserved load beside headroom's, and its pods.
    pub fn best(&self) -> Option<(usize, f64, f64)> {
        let negligible = NEGLIGIBLE * self.offered;
        let result = |index: usize| {
            let pods = self.cost[index] / self.cost[CANDIDATES];
            (index, (self.unserved[index] + negligible) / self.unserved_at(pods, negligible), pods)
        };
        let score = |(_, unserved, pods): &(usize, f64, f64)| unserved * pods.powi(COST_EXPONENT);
        let worthwhile =
            (0..CANDIDATES).map(result).filter(|it| self.minutes >= LEAST_MINUTES && score(it) < WORTHWHILE);
        worthwhile.min_by(|a, b| score(a).total_cmp(&score(b)))
    }

    /// It falls about exponentially with headroom, so it is interpolated in that way.
    fn unserved_at(&self, headroom: f64, negligible: f64) -> f64 {
        let above = HEADROOMS.partition_point(|known| *known < headroom).clamp(1, HEADROOMS.len() - 1);
        let part =
            ((headroom - HEADROOMS[above - 1]) / (HEADROOMS[above] - HEADROOMS[above - 1])).clamp(0.0, 1.0);
        let [low, high] = [above - 1, above].map(|at| self.unserved_with_headroom[at] + negligible);
        low * (high / low).powf(part)
    }
}
