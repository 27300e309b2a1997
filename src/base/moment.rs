//! The wall clock in milliseconds, for times that other processes must understand.

use std::num::NonZeroU64;
use std::ops::Add;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

/// Since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Moment(NonZeroU64);

impl Moment {
    pub const EARLIEST: Self = Self(NonZeroU64::MIN);

    pub fn now() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        // A test that pauses tokio's clock and advances it moves this one along.
        #[cfg(test)]
        let since_epoch =
            since_epoch + tokio::time::Instant::now().into_std().duration_since(std::time::Instant::now());
        Self(NonZeroU64::new(millis(since_epoch)).unwrap_or(NonZeroU64::MIN))
    }

    /// Zero if it is not after `earlier`.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.get().saturating_sub(earlier.0.get()))
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, later_by: Duration) -> Self {
        Self(self.0.saturating_add(millis(later_by)))
    }
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
