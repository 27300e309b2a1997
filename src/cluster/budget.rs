//! A bound on the replies that are in memory at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// This much of each reply is not counted, so that no crowd of large replies can shut out the usual small ones.
const EXEMPT: usize = 64 * 1024;

pub struct Budget {
    free: AtomicUsize,
}

/// One reply's part of the budget, given back on drop.
pub struct Reservation {
    budget: Arc<Budget>,
    charged: usize,
}

impl Budget {
    pub fn new(size: usize) -> Arc<Self> {
        Arc::new(Self { free: size.into() })
    }

    pub fn reserve(self: &Arc<Self>) -> Reservation {
        Reservation { budget: Arc::clone(self), charged: 0 }
    }
}

impl Reservation {
    /// A reply may grow only while it leaves as much free as it has, so some room always remains for a smaller one.
    pub fn resize(&mut self, size: usize) -> bool {
        let (before, after) = (self.charged, size.saturating_sub(EXEMPT));
        let charge =
            |free: usize| (free + before).checked_sub(after).filter(|left| after < before || *left >= after);
        let fits = after == before
            || self.budget.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, charge).is_ok();
        if fits {
            self.charged = after;
        }
        fits
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn endless_replies_stay_within_the_budget_and_leave_room_for_small_ones() {
        let budget = Budget::new(64 * MIB);
        let mut endless: Vec<_> = std::iter::repeat_with(|| budget.reserve()).take(20).collect();
        for size in 1..64 {
            for reservation in &mut endless {
                reservation.resize(size * MIB);
            }
        }
        assert!((32 * MIB..64 * MIB).contains(&endless.iter().map(|reservation| reservation.charged).sum()));
        assert!(budget.reserve().resize(MIB));
        assert!(!budget.reserve().resize(30 * MIB));
        drop(endless);
        assert!(budget.reserve().resize(30 * MIB));
    }
}
