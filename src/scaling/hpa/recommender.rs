//! From what an HPA's metrics propose to its next count.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::behavior::{Behavior, Policy, Rate};

/// The longest period that the API allows a policy.
const LONGEST_PERIOD: Duration = Duration::from_mins(30);

/// What one sync of the controller makes of its metrics, before `behavior` has its say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    /// It leaves a target at zero alone, unless it may scale to zero itself.
    Disabled,
    AboveMax,
    BelowMin,
    /// No metric gives a count.
    NoCount,
    /// The metrics that work would scale down, but another fails.
    MetricFails,
    /// The most that a metric asks for.
    Recommended(u32),
}

/// What the controller remembers of one HPA.
#[derive(Clone, Debug, Default)]
pub struct Recommender {
    /// The oldest first. It is empty only before the first sync.
    recommendations: VecDeque<(Instant, u32)>,
    changes: VecDeque<(Instant, i64)>,
}

impl Choice {
    /// `None` among the `proposals` is a metric that fails.
    pub fn new(proposals: &[Option<u32>], current: u32, (min, max): (u32, u32)) -> Self {
        match proposals.iter().flatten().max() {
            _ if current == 0 && min > 0 => Self::Disabled,
            _ if current > max => Self::AboveMax,
            _ if current < min => Self::BelowMin,
            None => Self::NoCount,
            Some(count) if *count < current && proposals.contains(&None) => Self::MetricFails,
            Some(count) => Self::Recommended(*count),
        }
    }

    /// The count that the HPA heads for.
    pub fn count(self, current: u32, (min, max): (u32, u32)) -> u32 {
        match self {
            Self::Disabled | Self::NoCount | Self::MetricFails => current,
            Self::AboveMax => max,
            Self::BelowMin => min,
            Self::Recommended(count) => count.min(max).max(min),
        }
    }
}

impl Recommender {
    /// One sync of the controller. Returns the count that it writes, or `current`.
    pub fn sync(
        &mut self,
        behavior: &Behavior,
        bounds: (u32, u32),
        proposals: &[Option<u32>],
        current: u32,
        now: Instant,
    ) -> u32 {
        // So an HPA that is new, or whose controller has restarted, does not scale down for a whole window.
        if self.recommendations.is_empty() {
            self.recommendations.push_back((now, current));
        }
        let choice = match Choice::new(proposals, current, bounds) {
            Choice::Recommended(count) => {
                let stable = self.stabilize(behavior, count, current, now);
                Choice::Recommended(self.limit(behavior, stable, current, now))
            }
            other => other,
        };
        let next = choice.count(current, bounds);
        while self.changes.pop_front_if(|(at, _)| now - *at >= LONGEST_PERIOD).is_some() {}
        if next != current && behavior.rates.is_some() {
            self.changes.push_back((now, i64::from(next) - i64::from(current)));
        }
        next
    }

    fn stabilize(&mut self, behavior: &Behavior, count: u32, current: u32, now: Instant) -> u32 {
        let Behavior { down_window, up_window, .. } = *behavior;
        while self.recommendations.pop_front_if(|(at, _)| now - *at >= down_window.max(up_window)).is_some() {
        }
        let within = |window| {
            self.recommendations
                .iter()
                .rev()
                .take_while(move |(at, _)| now - *at < window)
                .map(|(_, count)| *count)
        };
        let (lowest, highest) =
            (within(up_window).fold(count, u32::min), within(down_window).fold(count, u32::max));
        // Of equal ones, only the latest matters.
        self.recommendations.pop_back_if(|(_, last)| *last == count);
        self.recommendations.push_back((now, count));
        if behavior.rates.is_some() { current.clamp(lowest, highest) } else { highest }
    }

    fn limit(&self, behavior: &Behavior, count: u32, current: u32, now: Instant) -> u32 {
        let Some([down, up]) = &behavior.rates else { return count.min(current.saturating_mul(2).max(4)) };
        let (Rate { policies, takes_least }, sign) = if count > current { (up, 1.0) } else { (down, -1.0) };
        let allowed_change = |&Policy { is_percent, value, period }: &Policy| {
            let recent = self.changes.iter().filter(|(at, _)| now - *at < period).map(|(_, change)| change);
            let (start, step) = (f64::from(current) - recent.sum::<i64>() as f64, sign * f64::from(value));
            let reach = if is_percent { start * (1.0 + step / 100.0) } else { start + step };
            sign * (if sign > 0.0 { reach.ceil() } else { reach.trunc() } - f64::from(current))
        };
        let chosen =
            policies.iter().map(allowed_change).reduce(if *takes_least { f64::min } else { f64::max });
        #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
        let most = chosen.unwrap_or_default() as u32;
        count.clamp(current.saturating_sub(most), current.saturating_add(most))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_count_wins_within_the_limits_and_a_failure_stops_only_a_fall() {
        for (asked, present, want) in [
            (&[Some(4), Some(7)][..], 5, 7),
            (&[Some(4), None], 5, 5),
            (&[Some(7), None], 5, 7),
            (&[Some(70)], 5, 20),
            (&[Some(0)], 5, 2),
            (&[None], 30, 20),
            (&[Some(7)], 0, 0),
        ] {
            assert_eq!(Choice::new(asked, present, (2, 20)).count(present, (2, 20)), want, "{asked:?}");
        }
    }

    #[test]
    fn a_count_falls_only_once_every_higher_recommendation_has_left_the_window() {
        let (mut recommender, start, mut count) = (Recommender::default(), Instant::now(), 10);
        let proposals = [2, 2, 2, 6, 2, 2, 2, 2, 2, 30, 30, 30];
        let counts = proposals.into_iter().zip(0..).map(|(proposal, minute)| {
            let now = start + Duration::from_mins(minute);
            count = recommender.sync(&Behavior::default(), (1, 12), &[Some(proposal)], count, now);
            count
        });
        assert_eq!(counts.collect::<Vec<_>>(), [10, 10, 10, 10, 10, 6, 6, 6, 2, 4, 8, 12]);
    }
}
