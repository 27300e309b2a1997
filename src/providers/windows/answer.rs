//! Answering a query from what this replica has collected, with no call to any member.

use serde_json::Value;

use super::Collectors;
use crate::base::text::list_within;
use crate::model::answer::Coverage;
use crate::model::merge::MergeError;
use crate::model::query::{CustomTarget, Query};
use crate::server::merged::{Form, Merged};

const MAX_WARNINGS: usize = 8;
const CAUSE_LIST_SIZE: usize = 1024;

/// Each object is merged under its own rule and policy. In a list, one that has no value is left out and named.
pub fn answer(
    collectors: &Collectors,
    query: &Query,
    target: &CustomTarget,
    form: Form,
) -> Result<Merged, MergeError> {
    let (mut found, mut unavailable) = (Vec::new(), Vec::new());
    for (name, tally) in collectors.read(query, target)? {
        let merged = tally
            .map_err(MergeError::Unavailable)
            .and_then(|(tally, rule)| Merged::new(&tally, &query.target, rule, form));
        match merged {
            Ok(merged) => found.push(merged),
            Err(MergeError::NotFound(_)) => {}
            Err(error) => unavailable.push(format!("{} {name}: {error}", collectors.served.kind)),
        }
    }
    let causes = list_within(unavailable.iter(), "; ", CAUSE_LIST_SIZE);
    let mut found = found.into_iter();
    let Some(mut all) = found.next() else {
        return Err(if causes.is_empty() {
            MergeError::NotFound(query.target.not_found_message())
        } else {
            MergeError::Unavailable(causes)
        });
    };
    if found.len() > 0 {
        let mut list: Value = serde_json::from_slice(&all.json.to_vec())?;
        for next in found {
            let mut more: Value = serde_json::from_slice(&next.json.to_vec())?;
            if let Some((items, more)) = list["items"].as_array_mut().zip(more["items"].as_array_mut()) {
                items.append(more);
            }
            all.details.without_value = None;
            all.coverage = all.coverage.max(next.coverage);
            all.details.absorb(next.details, MAX_WARNINGS);
        }
        all.json = serde_json::to_vec(&list)?.into();
    }
    if !causes.is_empty() {
        all.coverage = Coverage::Short;
        all.details.remarks.push(format!("left out: {causes}"));
    }
    Ok(all)
}
