//! How far each member may go towards its share just now.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use super::Found;
use super::shares::sum;
use crate::base::duration::doubled;

const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);
/// A drift is over when nobody else has changed the count for this long.
const CALM_AFTER: Duration = Duration::from_mins(5);
/// One change is a slip.
const CONTESTED_FROM: u32 = 2;

/// Raises at once, and lowers only as far as leaves `needed` pods ready. `members` has each with its share.
pub(super) fn counts(members: &[(&Found, u32)], needed: u32) -> Vec<u32> {
    let mut counts: Vec<_> = members.iter().map(|(found, share)| found.replicas.max(*share)).collect();
    let mut spare =
        sum(members.iter().map(|(found, _)| found.ready_at(found.replicas))).saturating_sub(needed);
    let mut order: Vec<_> = (0..members.len()).filter(|index| counts[*index] > members[*index].1).collect();
    // A member that is being emptied is what someone is waiting for.
    order.sort_by_key(|index| (members[*index].1 > 0, Reverse(counts[*index] - members[*index].1)));
    for index in order {
        let (found, share) = members[index];
        let (ready, mut too_low) = (found.ready_at(found.replicas), share);
        let is_enough = |count| ready - found.ready_at(count) <= spare;
        let count = &mut counts[index];
        if is_enough(share) {
            *count = share;
        }
        while *count - too_low > 1 {
            let middle = count.midpoint(too_low);
            *(if is_enough(middle) { &mut *count } else { &mut too_low }) = middle;
        }
        spare -= ready - found.ready_at(*count);
    }
    counts
}

/// Changes that someone else makes to one member's count. Each is put back more slowly than the last.
#[derive(Clone, Copy, Default)]
pub(super) struct DriftBackoff {
    /// The count that we last saw or wrote.
    pub expected: Option<u32>,
    /// How many there have been, and when the last was.
    changes: Option<(u32, Instant)>,
}

impl DriftBackoff {
    pub fn see(&mut self, replicas: u32, now: Instant) {
        self.changes.take_if(|(_, at)| now.duration_since(*at) >= CALM_AFTER);
        if self.expected.replace(replicas).is_some_and(|expected| expected != replicas) {
            self.changes = Some((self.changes.map_or(1, |(count, _)| count.saturating_add(1)), now));
        }
    }

    /// While there is a drift: until when it is not written, and when the drift counts as over.
    pub fn times(&self) -> Option<(Instant, Instant)> {
        let (count, at) = self.changes?;
        let pause = doubled(FIRST_PAUSE, count.checked_sub(CONTESTED_FROM)?, LONGEST_PAUSE);
        Some((at + pause, at + CALM_AFTER))
    }
}
