//! The last four weeks of one series, a value for each minute.

use std::collections::VecDeque;

pub const MINUTES: usize = 28 * 1440;

/// The upper half of an `f32`, which is within 0.4% of it. NaN is a gap.
#[derive(Clone, Copy)]
struct Packed(u16);

impl Packed {
    fn new(load: Option<f32>) -> Self {
        let bits = load.map_or(f32::NAN, |load| load.min(1e38)).to_bits();
        Self((bits.saturating_add(1 << 15) >> 16) as u16)
    }

    fn get(self) -> Option<f32> {
        Some(f32::from_bits(u32::from(self.0) << 16)).filter(|value| !value.is_nan())
    }
}

/// The latest first.
pub(super) struct History {
    values: VecDeque<Packed>,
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
            self.known -= usize::from(self.values.pop_back().and_then(Packed::get).is_some());
        }
        self.known += usize::from(load.is_some());
        self.values.push_front(Packed::new(load));
    }

    pub fn known(&self) -> usize {
        self.known
    }

    pub fn ago(&self, minutes: usize) -> Option<f32> {
        self.values.get(minutes)?.get()
    }

    /// The highest value in the `length` minutes after the one that is `minutes` ago.
    pub fn peak_after(&self, minutes: usize, length: usize) -> Option<f32> {
        (minutes.saturating_sub(length)..minutes).filter_map(|ago| self.ago(ago)).reduce(f32::max)
    }
}
