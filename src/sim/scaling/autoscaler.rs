//! A model of the HPA controller, for an Object metric with an `AverageValue` target and the default behaviour.

use std::collections::VecDeque;

const PERIOD: u32 = 15;
const SCALE_DOWN_WINDOW: u32 = 300;
const TOLERANCE: f64 = 0.1;
pub(super) const TARGET: u32 = 50;

#[derive(Default)]
pub(super) struct Autoscaler {
    /// With the second in which each was made.
    proposals: VecDeque<(u32, u32)>,
}

impl Autoscaler {
    /// The new total. `read` gives no value if the metric fails.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "casts saturate")]
    pub fn step(&mut self, second: u32, total: u32, read: impl FnOnce() -> Option<f64>) -> u32 {
        let Some(value) = second.is_multiple_of(PERIOD).then(read).flatten() else { return total };
        let wanted = value / f64::from(TARGET);
        let proposal =
            if (wanted / f64::from(total) - 1.0).abs() <= TOLERANCE { total } else { wanted.ceil() as u32 };
        self.proposals.retain(|(at, _)| second - at < SCALE_DOWN_WINDOW);
        self.proposals.push_back((second, proposal));
        let highest = self.proposals.iter().map(|(_, proposal)| *proposal).max().unwrap_or(total);
        highest.clamp(1, (2 * total).max(4))
    }
}
