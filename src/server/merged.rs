//! A merged answer, ready to be sent.

use super::table::TableRequest;
use crate::model::answer::{Coverage, Details};
use crate::model::merge::{self, Json, MergeError, Tally, overflow_warning};
use crate::model::query::{MergeRule, Target};

/// How the caller wants its answer.
#[derive(Clone, Copy)]
pub struct Form {
    pub version: &'static str,
    pub table: Option<TableRequest>,
    pub wants_details: bool,
}

/// A reply's body, and what its headers say of it.
pub struct Merged {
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
}
