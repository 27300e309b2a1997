//! How long something that is under strain is left alone.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::duration::doubled;
use crate::model::answer::Failure;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(32);
/// Without another strike for this long after its pause, it begins anew.
const FORGOTTEN_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone, Debug)]
pub struct Backoff {
    pub failure: Failure,
    pub strikes: u32,
    pub struck_at: Instant,
    until: Instant,
}

/// A call that met a time-out or was told to wait.
#[derive(Clone, Copy)]
pub struct Strike<'a> {
    pub failure: &'a Failure,
    pub began: Instant,
    /// From 0 to 1. It keeps replicas and hubs from coming back together.
    pub jitter: f64,
}

impl Backoff {
    /// One time-out may be chance, and costs nothing. Calls that were underway together count once.
    pub fn after(before: Option<Self>, Strike { failure, began, jitter }: Strike<'_>, now: Instant) -> Self {
        let (strikes, struck_at, until) = match before.filter(|before| !before.is_forgotten(now)) {
            Some(before) if began < before.struck_at => (before.strikes, before.struck_at, before.until),
            Some(before) => (before.strikes.saturating_add(1), now, before.until),
            None => (1, now, now),
        };
        let pause = |times| doubled(FIRST_PAUSE, times, LONGEST_PAUSE);
        let own = strikes.checked_sub(2).map_or(Duration::ZERO, pause).mul_f64(1.0 - jitter / 2.0);
        let asked = failure.retry_after().unwrap_or_default().mul_f64(1.0 + jitter / 4.0);
        let until = until.max(now + own.max(asked).min(LONGEST_PAUSE));
        Self { failure: failure.clone(), strikes, struck_at, until }
    }

    pub fn is_paused(&self, now: Instant) -> bool {
        now < self.until
    }

    pub(super) fn is_forgotten(&self, now: Instant) -> bool {
        now >= self.until + FORGOTTEN_AFTER
    }

    /// An answer to a call that began before the strike says nothing new.
    pub(super) fn is_ended_by_answer(&self, began: Instant) -> bool {
        began >= self.struck_at
    }
}
