//! The merge rules, on samples.

use std::num::NonZeroUsize;

use crate::base::quantity::QuantityError;
use crate::model::answer::Sample;
use crate::model::query::MergeRule;

/// One sample for several, which come in member-name order. It has the oldest timestamp and the longest window.
pub(super) fn combine(
    rule: MergeRule,
    first: Sample,
    rest: impl Iterator<Item = Sample>,
) -> Result<Sample, QuantityError> {
    let (mut merged, mut count) = (first, NonZeroUsize::MIN);
    for next in rest {
        count = count.saturating_add(1);
        merged = Sample {
            value: match rule {
                MergeRule::Sum | MergeRule::Avg | MergeRule::None => merged.value.checked_add(next.value)?,
                MergeRule::Max if next.value.nanos() > merged.value.nanos() => next.value,
                MergeRule::Min if next.value.nanos() < merged.value.nanos() => next.value,
                MergeRule::Max | MergeRule::Min => merged.value,
            },
            timestamp: merged.timestamp.into_iter().chain(next.timestamp).min(),
            window_seconds: merged.window_seconds.max(next.window_seconds),
        };
    }
    if rule == MergeRule::Avg {
        merged.value = merged.value.divided_by(count);
    }
    Ok(merged)
}
