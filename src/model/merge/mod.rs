//! From members' outcomes to one reply: the failure policy, then the merge rule. Nothing here does I/O.

mod combine;
mod custom;
mod expect;
mod external;
mod json;
mod overflow;
mod policy;
mod resource;
mod terms;

pub use expect::{Change, History, Seen};
pub use json::Json;
pub use overflow::overflow_warning;
pub use policy::{Contribution, Held, LONG_HOLD, Outcome, Report, Tally, long_hold_advice};
pub use terms::{HoldOverride, MemberOverrides, Retention, Terms};

use crate::base::quantity::{Quantity, QuantityError};
use crate::base::table::Table;
use crate::model::query::{MergeRule, ResourceTarget, Target};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    #[error("{0}")]
    NotFound(String),
    /// Names the members that failed, and why.
    #[error("{0}")]
    Unavailable(String),
    /// A pod or node that was asked for by name is in several members.
    #[error("{0}")]
    Ambiguous(String),
    #[error("the merged value is {0}")]
    Arithmetic(#[from] QuantityError),
    #[error("the reply cannot be encoded: {0}")]
    Encoding(String),
}

impl From<serde_json::Error> for MergeError {
    fn from(error: serde_json::Error) -> Self {
        Self::Encoding(error.to_string())
    }
}

/// The JSON reply to a query for `target`, in the API's `version`.
pub fn reply(tally: &Tally, target: &Target, rule: MergeRule, version: &str) -> Result<Json, MergeError> {
    let contributions = found(tally, target)?;
    match target {
        Target::Custom(_) => custom::reply(contributions, rule, version),
        Target::External(_) => external::reply(contributions, rule, version),
        Target::Resource(target) => resource::reply(contributions, target, version),
    }
}

/// The merged value, where each member has at most one.
pub fn single_value(tally: &Tally, rule: MergeRule) -> Result<Option<Quantity>, MergeError> {
    let mut samples = tally.contributions()?.iter().flat_map(|from| from.answer.items.samples());
    Ok(samples
        .next()
        .map(|first| combine::combine(rule, first, samples))
        .transpose()?
        .map(|merged| merged.value))
}

/// Resource metrics as the rows of a table. The other APIs have no such form.
pub fn rows(tally: &Tally, target: &Target, version: &str) -> Result<Option<Table>, MergeError> {
    let Target::Resource(resource) = target else { return Ok(None) };
    resource::table(found(tally, target)?, resource, version).map(Some)
}

/// The answers to merge, unless the reply is a 503 or a 404.
fn found<'a>(tally: &'a Tally, target: &Target) -> Result<&'a [Contribution], MergeError> {
    let contributions = tally.contributions()?;
    let may_be_empty =
        matches!(target, Target::External(_) | Target::Resource(ResourceTarget { name: None, .. }));
    if tally.item_count() > 0 || may_be_empty && tally.has_list() {
        return Ok(contributions);
    }
    Err(MergeError::NotFound(target.not_found_message()))
}

#[cfg(test)]
mod tests;
