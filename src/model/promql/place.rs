//! Where in an expression its fault is. The parser does not say, so this finds the shortest beginning that no ending mends.

use super::parse::Fault;
use super::token::{self, Token};
use crate::base::text::quoted;

/// Between them, they complete whatever can be cut off.
const ENDINGS: [&str; 9] = ["", " x", " 1m", "[1m]", " \"\"", "=\"\"", " (x)", " (x) (x)", "()"];
const EXCERPT_LENGTH: usize = 24;

/// `check` gives the fault of a text, as it gave `fault` for the whole.
pub(super) fn find(text: &str, fault: &Fault, check: impl Fn(&str) -> Option<Fault>) -> String {
    let tokens = token::split(text);
    let is_sound = |token: &Token<'_>| {
        let beginning = &text[..token.end()];
        let closers = closers(beginning);
        let mut found = ENDINGS.iter().map(|ending| check(&format!("{beginning}{ending}{closers}")));
        match fault {
            // Only a text that parses can show it.
            Fault::Forbidden(_) => found.all(|found| found.as_ref() != Some(fault)),
            // Another fault of meaning may come from the ending.
            _ => found.any(|found| {
                found.is_none_or(|found| {
                    !matches!(found, Fault::Spelling(_) | Fault::Syntax) && found != *fault
                })
            }),
        }
    };
    let (before, culprit) = match tokens.get(tokens.partition_point(is_sound)) {
        Some(token) => (&text[..token.start], token.text),
        None => (text.trim_end(), ""),
    };
    let line = before.rsplit('\n').next().unwrap_or_default();
    let (row, column) = (before.matches('\n').count() + 1, line.chars().count() + 1);
    let excerpt: String =
        line.chars().skip(column.saturating_sub(EXCERPT_LENGTH)).chain(culprit.chars()).collect();
    let at = if culprit.is_empty() { "at its end, after" } else { "at the end of" };
    format!("line {row}, column {column}, {at} {}", quoted(&excerpt))
}

/// What closes the brackets that are open at the end of `text`.
fn closers(text: &str) -> String {
    let mut open = Vec::new();
    for token in token::split(text) {
        match token.text {
            "(" => open.push(')'),
            "[" => open.push(']'),
            "{" => open.push('}'),
            ")" | "]" | "}" => _ = open.pop(),
            _ => {}
        }
    }
    open.into_iter().rev().collect()
}
