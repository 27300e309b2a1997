//! The last four weeks of one series, a value for each minute.

use std::collections::VecDeque;

pub const MINUTES: usize = 28 * 1440;

/// The latest first. NaN is a gap, which halves the size.
pub(super) struct History {
    values: VecDeque<f32>,
    known: usize,
}

impl Default for History {
    fn default() -> Self {
        Self { values: VecDeque::with_capacity(MINUTES + 1), known: 0 }
    }
}

impl History {
    pub fn push(&mut self, load: Option<f32>) {
        if self.values.len() > MINUTES {
            self.known -= usize::from(self.values.pop_back().is_some_and(|oldest| !oldest.is_nan()));
        }
        self.known += usize::from(load.is_some());
        self.values.push_front(load.unwrap_or(f32::NAN));
    }

    pub fn known(&self) -> usize {
        self.known
    }

    pub fn ago(&self, minutes: usize) -> Option<f32> {
        self.values.get(minutes).copied().filter(|value| !value.is_nan())
    }

    /// The highest value in the `length` minutes after the one that is `minutes` ago.
    pub fn peak_after(&self, minutes: usize, length: usize) -> Option<f32> {
        (minutes.saturating_sub(length)..minutes).filter_map(|ago| self.ago(ago)).reduce(f32::max)
    }
}
