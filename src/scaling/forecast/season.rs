//! What the load did next at this point of past hours, days or weeks.

use super::history::History;

pub(super) struct Period {
    pub name: &'static str,
    minutes: usize,
    /// How many past ones are compared.
    count: usize,
}

/// The short daily one follows a change of the clocks or of habits within two days.
pub(super) const SEASONS: [Period; 4] = [
    Period { name: "hourly", minutes: 60, count: 24 },
    Period { name: "daily", minutes: 1440, count: 14 },
    Period { name: "daily", minutes: 1440, count: 3 },
    Period { name: "weekly", minutes: 7 * 1440, count: 4 },
];
const MOST_COUNTED: usize = 24;
/// A past peak is scaled by the level now against the level then. These are the minutes that a level is a mean of.
pub(super) const LEVELS: [f32; 2] = [1440.0, 30.0];
/// A past level near zero says nothing of how large a peak would be now.
const MOST_GROWTH: f32 = 10.0;

/// Exponential means, one for each of `LEVELS`.
#[derive(Clone, Copy, Default)]
pub(super) struct Level {
    sums: [f32; LEVELS.len()],
    weights: [f32; LEVELS.len()],
}

impl Level {
    pub fn push(&mut self, load: Option<f32>) {
        let Some(load) = load else { return };
        for ((sum, weight), minutes) in self.sums.iter_mut().zip(&mut self.weights).zip(LEVELS) {
            *sum += (load - *sum) / minutes;
            *weight += (1.0 - *weight) / minutes;
        }
    }

    fn mean(&self, index: usize) -> Option<f32> {
        (self.sums[index] > f32::MIN_POSITIVE).then(|| self.sums[index] / self.weights[index])
    }
}

pub(super) struct Season {
    minutes: usize,
    /// The level as it was one period ago, two periods ago, and so on.
    levels: Vec<Level>,
}

impl Season {
    pub fn new(period: &Period) -> Self {
        Self { minutes: period.minutes, levels: vec![Level::default(); period.count] }
    }

    /// For each of `LEVELS`: the usual peak within `horizon` minutes, or 0 if there is none to tell.
    pub fn step(&mut self, history: &History, level: &Level, horizon: usize) -> [f32; LEVELS.len()] {
        let (mut peaks, mut counts) = ([[0.0; MOST_COUNTED]; LEVELS.len()], [0; LEVELS.len()]);
        for (then, periods) in self.levels.iter_mut().zip(1..) {
            let ago = periods * self.minutes;
            then.push(history.ago(ago));
            let Some(peak) = history.peak_after(ago, horizon) else { continue };
            for (index, count) in counts.iter_mut().enumerate() {
                if let Some((now, then)) = level.mean(index).zip(then.mean(index)) {
                    peaks[index][*count] = peak * (now / then).min(MOST_GROWTH);
                    *count += 1;
                }
            }
        }
        std::array::from_fn(|index| usual(&mut peaks[index][..counts[index]]))
    }
}

/// The median, but never the highest, so that one odd day is not repeated.
fn usual(peaks: &mut [f32]) -> f32 {
    let Some(second_highest) = peaks.len().checked_sub(2) else { return 0.0 };
    *peaks.select_nth_unstable_by(second_highest.min(peaks.len() / 2), f32::total_cmp).1
}
