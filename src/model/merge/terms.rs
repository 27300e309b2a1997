//! For how long a query holds a member, and expects a value of it.
//!
//! An HPA never scales down on a metric that is missing, but it ignores our warnings. So a total must not go short with
//! time, and errs towards too many replicas instead. Nothing else has a safe side, and is soon let go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crate::base::moment::Moment;
use crate::model::query::{Expect, MergeRule};

const BRIEF_HOLD: Duration = Duration::from_mins(5);
const BRIEF_EXPECTATION: Duration = Duration::from_mins(15);
const TOTAL_EXPECTATION: Duration = Duration::from_hours(24);
const LONGEST_IDLE: Duration = Duration::from_hours(1);

/// `--hold-for` and `--expect-for`, where they are given.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub hold_for: Option<Duration>,
    pub expect_for: Option<Duration>,
}

/// What a FleetWorkload does with a member, as far as it matters to the metrics that scale it. Of two workloads'
/// overrides for one member, the later variant counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HoldOverride {
    #[default]
    None,
    /// It was scaled to zero then. To hold what it had would scale the fleet up again.
    Emptied(Moment),
    /// Its replicas have been started elsewhere, and its load is expected to follow them.
    FailedOver,
    /// It runs pods, or is to. If its load left the metric, the HPA would take that out of the others.
    Share,
}

/// One workload's, by member.
pub type MemberOverrides = HashMap<Arc<str>, HoldOverride>;

/// How one query treats a member that fails or has no value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub expect: Expect,
    pub retention: Retention,
    pub rule: MergeRule,
    /// The answer has a value for each of many objects.
    pub is_list: bool,
    pub hold_override: HoldOverride,
}

impl Retention {
    /// For all but a total.
    pub fn brief_hold(self) -> Duration {
        self.hold_for.unwrap_or(BRIEF_HOLD)
    }

    /// For all but a total.
    pub fn brief_expectation(self) -> Duration {
        self.expect_for.unwrap_or(BRIEF_EXPECTATION)
    }

    pub fn total_expectation(self) -> Duration {
        self.expect_for.unwrap_or(TOTAL_EXPECTATION)
    }

    /// For how long a query is remembered while nobody asks it.
    pub fn idle_for(self) -> Duration {
        self.total_expectation().min(LONGEST_IDLE)
    }
}

impl Terms {
    #[must_use]
    pub fn with(self, hold_override: HoldOverride) -> Self {
        Self { hold_override, ..self }
    }

    pub fn hold_for(self) -> Duration {
        match self.hold_override {
            HoldOverride::Share => Duration::MAX,
            HoldOverride::None | HoldOverride::Emptied(_) if self.is_total() => {
                self.retention.hold_for.unwrap_or(Duration::MAX)
            }
            _ => self.retention.brief_hold(),
        }
    }

    /// For a member that fails after answering without a value. It may have got one since, so that is soon too old.
    pub fn hold_nothing_for(self) -> Duration {
        Self { is_list: true, ..self }.hold_for()
    }

    pub fn expect_for(self) -> Duration {
        match (self.is_total(), self.hold_override) {
            (true, HoldOverride::Share) => Duration::MAX,
            (true, _) => self.retention.total_expectation(),
            (false, _) => self.retention.brief_expectation(),
        }
    }

    fn is_total(self) -> bool {
        self.rule.adds_up() && !self.is_list
    }
}
