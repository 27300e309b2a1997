//! When in each interval a member is refreshed. A fleet is spread over the whole interval, but in small groups, since
//! waking the process for a single call costs several times what the call does.

use std::time::Duration;

const BETWEEN_GROUPS: Duration = Duration::from_millis(500);

/// A share of the interval, below one.
#[derive(Clone, Copy)]
pub struct RefreshSlot(f64);

impl RefreshSlot {
    pub fn random() -> Self {
        Self(fastrand::f64())
    }

    /// How long until it next comes, by a `clock` that all members share. At most one `interval`.
    pub fn wait(self, clock: Duration, interval: Duration) -> Duration {
        let share = interval.mul_f64(self.0);
        let head_start = share.saturating_sub(remainder(share, BETWEEN_GROUPS));
        interval.saturating_sub(remainder(clock.saturating_add(head_start), interval))
    }
}

fn remainder(whole: Duration, step: Duration) -> Duration {
    Duration::from_nanos_u128(whole.as_nanos().checked_rem(step.as_nanos()).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    const INTERVAL: Duration = Duration::from_secs(30);

    #[test]
    fn a_fleet_is_spread_over_the_interval_in_small_groups() {
        let mut groups = BTreeMap::<Duration, usize>::new();
        for member in 0..1000 {
            let clock = Duration::from_micros(member * 7);
            *groups.entry(clock + RefreshSlot(member as f64 / 1000.0).wait(clock, INTERVAL)).or_default() +=
                1;
        }
        assert!(groups.keys().copied().eq((1..=60).map(|group| group * BETWEEN_GROUPS)), "{groups:?}");
        assert!(groups.values().all(|size| (16..=17).contains(size)), "{groups:?}");
    }

    #[test]
    fn a_slow_refresh_does_not_move_the_slot() {
        let slot = RefreshSlot(0.4);
        let first = slot.wait(Duration::ZERO, INTERVAL);
        let ended = first + Duration::from_millis(1234);
        assert_eq!(ended + slot.wait(ended, INTERVAL), first + INTERVAL);
    }

    #[test]
    fn no_wait_exceeds_the_interval() {
        for interval in [Duration::ZERO, Duration::from_millis(1), Duration::from_hours(1_000_000)] {
            assert!(RefreshSlot(0.99).wait(Duration::from_secs(7), interval) <= interval);
        }
    }
}
