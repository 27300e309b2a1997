//! A merged answer, ready to be sent.

use serde_json::Value;

use super::table::TableRequest;
use crate::base::text::list_within;
use crate::fleet::Gathered;
use crate::model::answer::{Coverage, Details};
use crate::model::merge::{self, Json, MergeError, Tally, overflow_warning};
use crate::model::query::{MergeRule, Target};

const MAX_WARNINGS: usize = 8;
const CAUSE_LIST_SIZE: usize = 1024;

/// How the caller wants its answer.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub version: &'static str,
    pub table: Option<TableRequest>,
    pub wants_details: bool,
}

/// A reply's body, and what its headers say of it.
pub(super) struct Merged {
    pub json: Json,
    pub rule: MergeRule,
    pub coverage: Coverage,
    pub details: Details,
}

impl Merged {
    pub fn new(tally: &Tally, target: &Target, rule: MergeRule, form: Form) -> Result<Self, MergeError> {
        let json = if let Some(table) = form.table
            && let Some(rows) = merge::rows(tally, target, form.version)?
        {
            table.encode(rows).into()
        } else {
            merge::reply(tally, target, rule, form.version)?
        };
        let mut details = tally.details();
        details.remarks.extend(overflow_warning(tally, &json));
        if form.wants_details {
            details.without_value = tally.without_value();
        }
        Ok(Self { json, rule, coverage: tally.coverage(), details })
    }

    /// Each object is merged under its own rule and policy. In a list, one that has no value is left out and named.
    pub fn of_each(
        objects: Vec<(String, Result<Gathered, String>)>,
        target: &Target,
        form: Form,
    ) -> Result<Self, MergeError> {
        let (mut found, mut unavailable) = (Vec::new(), Vec::new());
        for (name, gathered) in objects {
            let merged = gathered
                .map_err(MergeError::Unavailable)
                .and_then(|one| Self::new(&one.tally, target, one.rule, form));
            match merged {
                Ok(merged) => found.push(merged),
                Err(MergeError::NotFound(_)) => {}
                Err(error) => unavailable.push(format!("{name}: {error}")),
            }
        }
        let causes = list_within(unavailable.iter(), "; ", CAUSE_LIST_SIZE);
        let mut found = found.into_iter();
        let Some(mut all) = found.next() else {
            return Err(if causes.is_empty() {
                MergeError::NotFound(target.not_found_message())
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
}
