//! Weights that follow members' load, and not its noise.
//!
//! A window's mean makes noise smooth, so it looks like a real change for a while. The parts that are in force
//! therefore follow the measured ones quickly only when those are far off or quite still, and otherwise by their trend.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// What parts add up to. If all are zero there is no load, and the plain weights apply.
pub const WHOLE: f64 = 1_000_000.0;
pub(super) const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Bands are shares of a member's part, or of an equal one if that is more. This is the HPA's own tolerance.
const NEAR: f64 = 0.1;
const FAR: f64 = 0.3;
/// For this long after a change, it takes twice as much to undo it.
const REVERSAL_WINDOW: Duration = Duration::from_mins(5);
/// A look needs new samples. So many looks that agree so closely show a load that has come to rest: one that is far off, and one that is not.
const RESTS: [(usize, f64); 2] = [(4, 0.02), (9, 0.001)];
/// A load that is far off and never rests is followed by its mean, once that is level over this many.
const MOST_LOOKS: usize = 30;
const TREND_TIME: Duration = Duration::from_mins(3);
const LEAST_OF_EQUAL_PART: f64 = 0.1;

/// A member's part of the FleetMetric that weights come from.
#[derive(Clone, Copy, Debug)]
pub struct LoadSample {
    pub mean: f64,
    /// That of the latest sample in the mean.
    pub at: Instant,
}

/// One member that may be given replicas.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// `None` while it has no value.
    pub load: Option<LoadSample>,
    pub in_force: Option<u32>,
}

#[derive(Clone, Default)]
pub(super) struct Damper {
    /// The latest first. They, and the trend, begin anew with each change.
    looks: VecDeque<Vec<f64>>,
    /// An exponential mean, as of the last look.
    trend: Option<(Instant, Vec<f64>)>,
    /// The last change: when, and by how much for each member.
    last_change: Option<(Instant, Vec<f64>)>,
    /// The time of the oldest of the members' samples, at the last look.
    sampled_at: Option<Instant>,
}

fn measured(demands: &[Demand]) -> Option<Vec<f64>> {
    let loads = || demands.iter().filter_map(|demand| demand.load).map(|load| load.mean.max(0.0));
    let (total, share) = (loads().reduce(|a, b| a + b)?, loads().count() as f64 / demands.len() as f64);
    let last = |demand: &Demand| f64::from(demand.in_force.unwrap_or_default());
    let kept: f64 = demands.iter().filter(|demand| demand.load.is_none()).map(last).sum();
    let room = (WHOLE - kept).max(WHOLE * LEAST_OF_EQUAL_PART * share);
    let part = |demand: &Demand| match demand.load {
        None => last(demand),
        Some(load) if total > 0.0 => room * load.mean.max(0.0) / total,
        Some(_) => 0.0,
    };
    Some(demands.iter().map(part).collect())
}

/// `band` is given a member's index, and by how much `new` is above `old` for it.
fn are_apart(old: &[f64], new: &[f64], band: impl Fn(usize, f64) -> f64) -> bool {
    let equal = WHOLE / old.len() as f64;
    old.iter()
        .zip(new)
        .enumerate()
        .any(|(index, (old, new))| (new - old).abs() > band(index, new - old) * old.max(equal))
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a part is from 0 to a million")]
fn rounded(part: f64) -> u32 {
    part.round() as u32
}

impl Damper {
    /// The parts that are in force from now on, in the same order. `None` while there have never been any.
    pub fn parts(&mut self, demands: &[Demand], now: Instant) -> Option<Vec<u32>> {
        let has_any = demands.iter().any(|demand| demand.in_force.is_some());
        let old: Vec<_> =
            demands.iter().map(|demand| f64::from(demand.in_force.unwrap_or_default())).collect();
        // To look twice at the same samples would take their noise for a load that has come to rest.
        let sampled_at = demands.iter().filter_map(|demand| Some(demand.load?.at)).min();
        let parts = match measured(demands) {
            Some(_) if has_any && sampled_at <= self.sampled_at => old,
            Some(new) if has_any => self.damp(&old, new, sampled_at, now).unwrap_or(old),
            Some(new) => new,
            None => Some(old).filter(|_| has_any)?,
        };
        Some(parts.into_iter().map(rounded).collect())
    }

    fn damp(
        &mut self,
        old: &[f64],
        new: Vec<f64>,
        sampled_at: Option<Instant>,
        now: Instant,
    ) -> Option<Vec<f64>> {
        if self.trend.as_ref().is_some_and(|(_, trend)| trend.len() != old.len()) {
            *self = Self::default();
        }
        self.last_change
            .take_if(|(at, change)| now.duration_since(*at) >= REVERSAL_WINDOW || change.len() != old.len());
        let (looked_at, trend) = self.trend.get_or_insert_with(|| (now, old.to_vec()));
        if now.duration_since(*looked_at) < LOOK_EVERY {
            return None;
        }
        let weight =
            now.duration_since(std::mem::replace(looked_at, now)).div_duration_f64(TREND_TIME).min(NEAR);
        for (trend, new) in trend.iter_mut().zip(&new) {
            *trend += weight * (new - *trend);
        }
        self.sampled_at = sampled_at;
        self.looks.push_front(new);
        self.looks.truncate(MOST_LOOKS);

        let (looks, last_change) = (&self.looks, self.last_change.as_ref().map(|(_, change)| change));
        let is_off = |parts: &[f64], band: f64| {
            are_apart(old, parts, |index, by| {
                if last_change.is_some_and(|last| last[index] * by < 0.0) { 2.0 * band } else { band }
            })
        };
        let rests = |(count, band): (usize, f64)| {
            looks.len() >= count
                && looks.iter().take(count).all(|look| !are_apart(look, &looks[0], |_, _| band))
        };
        let mean = |from: usize| {
            let half = || looks.iter().skip(from).take(MOST_LOOKS / 2);
            (0..old.len())
                .map(|index| half().map(|look| look[index]).sum::<f64>() / half().count() as f64)
                .collect::<Vec<_>>()
        };
        // A window that is still filling, as after a failover, passes through parts that were never true.
        let has_level_mean =
            || looks.len() == MOST_LOOKS && !are_apart(&mean(0), &mean(MOST_LOOKS / 2), |_, _| NEAR);
        let accepted = if is_off(&looks[0], FAR) && rests(RESTS[0])
            || is_off(&looks[0], NEAR) && rests(RESTS[1])
        {
            looks[0].clone()
        } else if looks.iter().all(|look| is_off(look, FAR)) && has_level_mean() && is_off(&mean(0), FAR) {
            mean(0)
        } else {
            Some(trend.clone()).filter(|trend| {
                is_off(trend, NEAR) && is_off(&looks[0], NEAR) && !is_off(&looks[0], FAR)
                    || is_off(trend, FAR)
            })?
        };
        let change = accepted.iter().zip(old).map(|(new, old)| new - old).collect();
        *self = Self { last_change: Some((now, change)), sampled_at, ..Self::default() };
        Some(accepted)
    }
}

/// No part counts as less than a tenth of an equal one, or a member with no pods could never be given any.
pub(super) fn weights(parts: &[u32]) -> Option<Vec<u32>> {
    let total: f64 = parts.iter().copied().map(f64::from).sum();
    let least = rounded(total * LEAST_OF_EQUAL_PART / parts.len().max(1) as f64).max(1);
    (total > 0.0).then(|| parts.iter().map(|part| least.max(*part)).collect())
}
