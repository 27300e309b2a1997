//! One member's recent samples. Only real samples are averaged: a gap is never a zero. Nothing here does I/O.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use super::Average;

/// In billionths. Only Knative's samples use the second.
pub type Values = [i128; 2];

/// Knative's: the weight that a window's worth of older samples is allowed, and the least decay for each second.
const WEIGHT_BEYOND_WINDOW: f64 = 0.0001;
const LEAST_DECAY: f64 = 0.2;

#[derive(Default)]
pub struct Window {
    samples: VecDeque<Point>,
    began: Option<Instant>,
}

struct Point {
    at: Instant,
    values: Values,
    /// The interval that it was taken at, in milliseconds, so that a change of interval does not skew the mean.
    weight: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Mean {
    pub nanos: i128,
    /// The time that its samples stand for.
    pub span: Duration,
}

impl Window {
    /// In bytes, when it is full. One sample more can be in it, since ticks are not evenly spaced at first.
    pub fn size_of(samples: usize) -> usize {
        size_of::<Point>() * (samples + 1).next_power_of_two()
    }

    pub fn push(&mut self, at: Instant, values: Values, interval: Duration, keep: Duration) {
        let at = self.last_sampled().map_or(at, |last| at.max(last));
        while self.samples.pop_front_if(|old| at - old.at >= keep).is_some() {}
        self.samples.push_back(Point {
            at,
            values,
            weight: interval.as_millis().max(1).try_into().unwrap_or(u32::MAX),
        });
        self.began.get_or_insert(at);
    }

    pub fn last_sampled(&self) -> Option<Instant> {
        self.samples.back().map(|point| point.at)
    }

    /// Over the `length` that ends at the last sample, so that a member's window stands still while it is held.
    pub fn mean(&self, series: usize, length: Duration, average: Average) -> Option<Mean> {
        let end = self.last_sampled()?;
        let aged = self
            .samples
            .iter()
            .rev()
            .filter_map(|point| Some((end - point.at, point.weight, *point.values.get(series)?)));
        let samples = aged.take_while(|(age, ..)| *age < length);
        let (oldest_age, oldest_weight, _) = samples.clone().last()?;
        // A sample stands for the interval before it, but the first one for no time before we began.
        let span =
            (oldest_age + Duration::from_millis(oldest_weight.into())).min(length).min(end - self.began?);
        let nanos = match average {
            // Divided one by one, so that no sum can overflow.
            Average::Linear => {
                let weighted = samples.map(|(_, weight, nanos)| (i128::from(weight), nanos));
                let total: i128 = weighted.clone().map(|(weight, _)| weight).sum();
                let (whole, rest) = weighted.fold((0, 0), |(whole, rest), (weight, nanos)| {
                    (whole + nanos / total * weight, rest + nanos % total * weight)
                });
                whole + rest / total + (rest % total).signum()
            }
            Average::WeightedExponential => {
                let decay =
                    LEAST_DECAY.max(1.0 - WEIGHT_BEYOND_WINDOW.powf(1.0 / length.as_secs_f64().ceil()));
                let weighted = samples
                    .map(|(age, _, nanos)| ((1.0 - decay).powf(age.as_secs_f64()), nanos as f64 / 1e9));
                let (weights, sum) =
                    weighted.fold((0.0, 0.0), |(weights, sum), (w, n)| (weights + w, sum + w * n));
                nanos_of(sum / weights)?
            }
        };
        Some(Mean { nanos, span })
    }
}

/// To six decimals, which hides the noise of floats. `None` for what is no number, or an absurd one.
#[expect(clippy::cast_possible_truncation, reason = "the value is rounded and in range")]
pub fn nanos_of(value: f64) -> Option<i128> {
    (value.abs() < 1e24).then(|| (value * 1e6).round() as i128 * 1000)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean of `(second, value)` samples over `seconds`, in a window that keeps a minute.
    fn mean(samples: impl IntoIterator<Item = (u64, i128)>, seconds: u64, average: Average) -> f64 {
        let (mut window, start) = (Window::default(), Instant::now());
        for (second, value) in samples {
            window.push(
                start + Duration::from_secs(second),
                [value * 1_000_000_000, 0],
                Duration::from_secs(1),
                Duration::from_mins(1),
            );
        }
        window.mean(0, Duration::from_secs(seconds), average).unwrap().nanos as f64 / 1e9
    }

    #[test]
    fn knatives_worked_examples_hold_with_no_zeros_and_no_dilution() {
        let burst = || (0..60).map(|second| (second, if second < 54 { 10 } else { 100 }));
        let rising = || (0..5).zip(1..=5);
        for (got, want) in [
            (mean([(0, 10), (1, 20), (2, 30)], 60, Average::Linear), 20.0),
            (mean(burst(), 60, Average::Linear), 19.0),
            (mean(burst(), 6, Average::Linear), 100.0),
            (mean(burst(), 60, Average::WeightedExponential), 76.407_142),
            (mean([(0, 15), (3, 30)], 60, Average::Linear), 22.5),
            (mean(rising().chain([(8, 7)]), 5, Average::Linear), 6.0),
            (mean(rising(), 3, Average::Linear), 4.0),
            (mean(rising(), 10, Average::Linear), 3.0),
            (mean([(0, 10), (1, 10), (2, 10)], 60, Average::WeightedExponential), 10.0),
            (mean([0, 15, 30, 45].map(|second| (second, 30)), 60, Average::Linear), 30.0),
            (mean([(0, 99), (60, 1)], 600, Average::Linear), 1.0),
            (mean([(0, 7), (1, 9)], 1, Average::WeightedExponential), 9.0),
        ] {
            assert!((got - want).abs() < 1e-6, "{got} is not {want}");
        }
    }

    #[test]
    fn samples_weigh_as_their_intervals_and_span_no_more_than_has_passed() {
        let (mut window, start, seconds) = (Window::default(), Instant::now(), Duration::from_secs);
        for second in 0..10 {
            window.push(start + seconds(second), [10, 0], seconds(1), seconds(60));
        }
        window.push(start + seconds(19), [100, 0], seconds(10), seconds(60));
        assert_eq!(window.mean(0, seconds(60), Average::Linear), Some(Mean { nanos: 55, span: seconds(19) }));
        assert_eq!(window.mean(0, seconds(5), Average::Linear), Some(Mean { nanos: 100, span: seconds(5) }));
    }

    #[test]
    fn an_empty_window_has_no_mean_and_the_largest_values_do_not_overflow() {
        let (mut window, minute) = (Window::default(), Duration::from_mins(1));
        assert_eq!(window.mean(0, minute, Average::Linear), None);
        for _ in 0..3 {
            window.push(Instant::now(), [i128::MAX, 0], minute, minute);
        }
        assert_eq!(window.mean(0, minute, Average::Linear).unwrap().nanos, i128::MAX);
    }
}
