//! A merged answer, ready to be sent.

use crate::model::answer::Coverage;
use crate::model::merge::Tally;
use crate::model::query::MergeRule;

/// A reply's body, and what its headers say of it.
pub(super) struct Merged {
    pub json: Vec<u8>,
    pub rule: MergeRule,
    pub coverage: Coverage,
    pub warnings: Vec<String>,
}

impl Merged {
    pub fn new(tally: &Tally, rule: MergeRule, json: Vec<u8>) -> Self {
        Self { json, rule, coverage: tally.coverage(), warnings: tally.warnings() }
    }
}
