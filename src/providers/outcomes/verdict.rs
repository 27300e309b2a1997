//! How an answer stood, in the words of an Event.

use crate::base::digest::Digest;
use crate::base::text::{escape, list_within};
use crate::model::answer::{Cause, Coverage, Details, FailedMember};

/// Leaves room in a note for the metric's name.
const VERDICT_SIZE: usize = 800;

/// How an answer, or all of an HPA's answers, stood.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub coverage: Coverage,
    pub text: String,
    /// The same while the same members fail for the same causes, on every replica.
    pub gist: Digest,
    /// The text may give the age of a hold, ours or a nested hub's, and so goes out of date.
    pub has_age: bool,
}

impl Verdict {
    pub fn new(coverage: Coverage, details: &Details) -> Self {
        let state = |failed: &FailedMember| if failed.held_age.is_some() { "held" } else { "left out" };
        let members = details
            .failed
            .iter()
            .map(|one| format!("member {} is {}: {}", one.member, state(one), one.message));
        // However many members fail, there is room for how to end a long hold.
        let remarks_size = if details.failed.is_empty() { VERDICT_SIZE } else { VERDICT_SIZE / 2 };
        let remarks = escape(&list_within(details.remarks.iter(), "; ", remarks_size), remarks_size + 20);
        let members = list_within(members, "; ", VERDICT_SIZE.saturating_sub(remarks.len()));
        let lines: Vec<_> = [members, remarks].into_iter().filter(|line| !line.is_empty()).collect();
        let text = escape(&lines.join("; "), VERDICT_SIZE + 60);
        // An Event that is counted again keeps its text, so that must match but for the ages and times in it, and for
        // the way in which a connection failed.
        let is_unreachable = |one: &FailedMember| one.cause.as_deref() == Some(Cause::Unreachable.name());
        let names: Vec<_> = details.failed.iter().map(|one| (&one.member, &one.cause, state(one))).collect();
        let messages = details.failed.iter().filter(|one| !is_unreachable(one)).map(|one| &one.message);
        let words: Vec<_> = details.remarks.iter().chain(messages).collect();
        let words = list_within(words.iter(), "; ", VERDICT_SIZE).replace(|c: char| c.is_ascii_digit(), "");
        let has_age = coverage != Coverage::Whole && !details.remarks.is_empty();
        Self { coverage, text, gist: Digest::of(format!("{names:?}{words}")), has_age }
    }
}
