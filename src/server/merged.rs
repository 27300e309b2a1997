//! A merged answer, ready to be sent.

use crate::model::answer::{Coverage, Details};
use crate::model::merge::{Tally, overflow_warning};
use crate::model::query::MergeRule;

/// A reply's body, and what its headers say of it.
pub(super) struct Merged {
    pub json: Vec<u8>,
    pub rule: MergeRule,
    pub coverage: Coverage,
    pub details: Details,
}

impl Merged {
    pub fn new(tally: &Tally, rule: MergeRule, json: Vec<u8>) -> Self {
        let mut details = tally.details();
        details.remarks.extend(overflow_warning(tally, &json));
        Self { json, rule, coverage: tally.coverage(), details }
    }
}
