//! The runtime for background work: keyed reconcilers, singletons, and the leadership that gates their writes.

mod keyed;
mod leadership;
mod lease;
mod meter;
pub mod reload;
mod singleton;
mod stored;
pub mod tasks;
pub mod threads;

use crate::base::duration::doubled;
use std::time::Duration;

pub use keyed::{Queue, Reconciler, run_keyed};
pub use leadership::Leadership;
pub use lease::{Elector, LeaseSettings};
pub use meter::{Meter, Meters};
pub use singleton::{Singleton, run_singleton};
pub use stored::{NoRoom, Stored, StoredStatus};

const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);

/// What a pass that did not fail asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// A key waits for its next trigger. A singleton runs again at once.
    Done,
    /// Again after a back-off, as if it had failed.
    Requeue,
    After(Duration),
}

/// Doubles with each failure in a row.
#[derive(Default)]
struct Backoff {
    failures: u32,
}

impl Backoff {
    /// How long to wait after this result, if it asks for another pass.
    fn after(&mut self, result: &anyhow::Result<Next>, first: Duration) -> Option<Duration> {
        let failures = std::mem::take(&mut self.failures);
        match result {
            Ok(Next::Done) => None,
            Ok(Next::After(wait)) => Some(*wait),
            Ok(Next::Requeue) | Err(_) => {
                self.failures = failures.saturating_add(1);
                Some(doubled(first, failures, LONGEST_BACKOFF))
            }
        }
    }
}
