//! Weights that follow members' load, and not its noise.
//!
//! The parts that are in force change only when the measured ones have stayed clearly apart from them.

use std::collections::VecDeque;
use std::time::Duration;

use crate::base::moment::Moment;

/// What parts add up to. If all are zero there is no load, and the plain weights apply.
pub const WHOLE: f64 = 1_000_000.0;
pub(super) const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Of a member's part, or of an equal one if that is more. It is the HPA's own tolerance.
const BAND: f64 = 0.1;
/// For a while after a change, it takes this much to undo it.
const REVERSAL_BAND: f64 = 0.3;
const REVERSAL_WINDOW: Duration = Duration::from_mins(5);
/// Looks that agree this closely show a load that has come to rest.
const REST_BAND: f64 = 0.02;
const LOOKS_AT_REST: usize = 4;
/// A load that never rests is followed by the mean of this many.
const MOST_LOOKS: usize = 30;
const LEAST_OF_EQUAL_PART: f64 = 0.1;

/// One member that may be given replicas.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// `None` while it has no value.
    pub load: Option<f64>,
    pub in_force: Option<u32>,
}

#[derive(Clone, Default)]
pub(super) struct Damper {
    /// The looks in a row that were apart from the parts in force.
    looks: VecDeque<(Moment, Vec<f64>)>,
    /// The last change: when, and by how much for each member.
    last_change: Option<(Moment, Vec<f64>)>,
}

fn measured(demands: &[Demand]) -> Option<Vec<f64>> {
    let loads = || demands.iter().filter_map(|demand| demand.load).map(|load| load.max(0.0));
    let (total, share) = (loads().reduce(|a, b| a + b)?, loads().count() as f64 / demands.len() as f64);
    let last = |demand: &Demand| f64::from(demand.in_force.unwrap_or_default());
    let kept: f64 = demands.iter().filter(|demand| demand.load.is_none()).map(last).sum();
    let room = (WHOLE - kept).max(WHOLE * LEAST_OF_EQUAL_PART * share);
    let part = |demand: &Demand| match demand.load {
        None => last(demand),
        Some(load) if total > 0.0 => room * load.max(0.0) / total,
        Some(_) => 0.0,
    };
    Some(demands.iter().map(part).collect())
}

/// `band` is given a member's place, and by how much `new` is above `old` for it.
fn are_apart(old: &[f64], new: &[f64], band: impl Fn(usize, f64) -> f64) -> bool {
    let equal = WHOLE / old.len() as f64;
    old.iter()
        .zip(new)
        .enumerate()
        .any(|(place, (old, new))| (new - old).abs() > band(place, new - old) * old.max(equal))
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "a part is from 0 to a million")]
fn rounded(part: f64) -> u32 {
    part.round() as u32
}

impl Damper {
    /// The parts that are in force from now on, in the same order. `None` while there have never been any.
    pub fn parts(&mut self, demands: &[Demand], now: Moment) -> Option<Vec<u32>> {
        let has_any = demands.iter().any(|demand| demand.in_force.is_some());
        let old: Vec<_> =
            demands.iter().map(|demand| f64::from(demand.in_force.unwrap_or_default())).collect();
        let parts = match measured(demands) {
            Some(new) if has_any => self.damp(&old, new, now).unwrap_or(old),
            Some(new) => new,
            None => Some(old).filter(|_| has_any)?,
        };
        Some(parts.into_iter().map(rounded).collect())
    }

    fn damp(&mut self, old: &[f64], new: Vec<f64>, now: Moment) -> Option<Vec<f64>> {
        self.looks.retain(|(_, look)| look.len() == old.len());
        self.last_change
            .take_if(|(at, change)| now.since(*at) >= REVERSAL_WINDOW || change.len() != old.len());
        let last_change = self.last_change.as_ref().map(|(_, change)| change);
        let band = |place: usize, by: f64| {
            if last_change.is_some_and(|last| last[place] * by < 0.0) { REVERSAL_BAND } else { BAND }
        };
        if !are_apart(old, &new, band) {
            self.looks.clear();
            return None;
        } else if self.looks.back().is_some_and(|(at, _)| now.since(*at) < LOOK_EVERY) {
            return None;
        }
        let is_at_rest = self.looks.len() + 1 >= LOOKS_AT_REST
            && self
                .looks
                .iter()
                .rev()
                .take(LOOKS_AT_REST - 1)
                .all(|(_, look)| !are_apart(look, &new, |_, _| REST_BAND));
        let accepted = if is_at_rest {
            new
        } else {
            self.looks.push_back((now, new));
            let mean = |place| {
                self.looks.iter().map(|(_, look): &(_, Vec<f64>)| look[place]).sum::<f64>()
                    / MOST_LOOKS as f64
            };
            (self.looks.len() >= MOST_LOOKS).then(|| (0..old.len()).map(mean).collect())?
        };
        self.looks.clear();
        are_apart(old, &accepted, band).then(|| {
            self.last_change = Some((now, accepted.iter().zip(old).map(|(new, old)| new - old).collect()));
            accepted
        })
    }
}

/// No part counts as less than a tenth of an equal one, or a member with no pods could never be given any.
pub(super) fn weights(parts: &[u32]) -> Option<Vec<u32>> {
    let total: f64 = parts.iter().copied().map(f64::from).sum();
    let least = rounded(total * LEAST_OF_EQUAL_PART / parts.len().max(1) as f64).max(1);
    (total > 0.0).then(|| parts.iter().map(|part| least.max(*part)).collect())
}
