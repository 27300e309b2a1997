//! From members' outcomes to one reply: the failure policy, then the merge rule. Nothing here does I/O.

mod combine;
mod custom;
mod policy;

pub use policy::{Contribution, Held, Outcome, Report, Tally};

use crate::query::{MergeRule, Target};
use crate::syntax::quantity::QuantityError;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    #[error("{0}")]
    NotFound(String),
    /// Names the members that failed, and why.
    #[error("{0}")]
    Unavailable(String),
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
pub fn reply(tally: &Tally, target: &Target, rule: MergeRule, version: &str) -> Result<Vec<u8>, MergeError> {
    let contributions = tally.contributions()?;
    if tally.item_count() == 0 {
        return Err(MergeError::NotFound(target.not_found_message()));
    }
    match target {
        Target::Custom(_) => custom::reply(contributions, rule, version),
    }
}

/// The JSON of a Kubernetes list. `expected_size` saves growing the buffer.
fn encode_list(
    kind: &str,
    api_version: &str,
    items: impl Iterator<Item = Result<impl serde::Serialize, MergeError>>,
    expected_size: usize,
) -> Result<Vec<u8>, MergeError> {
    let mut json =
        format!(r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{{}},"items":["#).into_bytes();
    json.reserve(expected_size);
    for (index, item) in items.enumerate() {
        if index > 0 {
            json.push(b',');
        }
        serde_json::to_writer(&mut json, &item?)?;
    }
    json.extend_from_slice(b"]}\n");
    Ok(json)
}

#[cfg(test)]
mod tests;
