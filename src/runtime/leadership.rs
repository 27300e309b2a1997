//! Whether this replica may write.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

const FOR_EVER: Duration = Duration::from_hours(24 * 365 * 20);

/// It runs out by the clock, so it ends in time even if the task that renews it is stuck. The default never leads.
#[derive(Clone, Default)]
pub struct Leadership(watch::Sender<Option<Instant>>, Arc<AtomicU64>);

impl Leadership {
    /// For a replica that holds no election.
    pub fn assume(&self) {
        self.hold_until(Some(Instant::now() + FOR_EVER));
    }

    pub(super) fn hold_until(&self, end: Option<Instant>) {
        self.1.fetch_add(u64::from(!self.is_held()), Ordering::Relaxed);
        self.0.send_replace(end);
    }

    /// It stays the same only for as long as this replica leads without a break.
    pub fn term(&self) -> u64 {
        self.1.load(Ordering::Relaxed)
    }

    fn end(&self) -> Option<Instant> {
        self.0.borrow().filter(|end| Instant::now() < *end)
    }

    pub fn is_held(&self) -> bool {
        self.end().is_some()
    }

    pub(super) async fn gained(&self) {
        // We hold the sender, so the channel cannot close.
        _ = self.0.subscribe().wait_for(|end| end.is_some_and(|end| Instant::now() < end)).await;
    }

    pub(super) async fn lost(&self) {
        let mut changes = self.0.subscribe();
        while let Some(end) = self.end() {
            _ = timeout_at(end, changes.changed()).await;
        }
    }

    /// `None` if this replica does not lead, or stops leading meanwhile; `work` is then dropped.
    pub async fn while_held<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.lost() => None,
            done = work => Some(done),
        }
    }
}
