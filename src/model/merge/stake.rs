//! What a member's share of a workload means for the metric that scales that workload.

use std::time::Duration;

use super::Terms;
use crate::base::moment::Moment;

/// A value that vanishes this close to a member's last pod went with it.
pub(super) const EMPTIED_WITHIN: Duration = Duration::from_mins(5);

/// Of two workloads' stakes in one member, the later variant counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    #[default]
    None,
    /// It was scaled to zero then. To hold what it had would scale the fleet up again.
    Emptied(Moment),
    /// It has a share. If its load left the metric, the HPA would take that out of the others.
    Share,
}

impl Terms {
    #[must_use]
    pub fn with(self, stake: Stake) -> Self {
        if stake == Stake::Share { Self { hold_for: Duration::MAX, has_share: true, ..self } } else { self }
    }
}
