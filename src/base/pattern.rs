//! Globs over metric names, and settings that are chosen by them.

use std::fmt::Display;
use std::str::FromStr;

use super::text::quoted;

/// A glob over a query's subject, such as `pods/http_*`. It ignores case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(glob::Pattern);

impl Pattern {
    pub fn matches(&self, subject: &str) -> bool {
        self.0.matches_with(subject, glob::MatchOptions { case_sensitive: false, ..Default::default() })
    }
}

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains(['/', '*', '?', '[']) {
            return Err(format!("the pattern {} can match nothing: write RESOURCE/METRIC", quoted(text)));
        }
        // Go, and so the rest of Kubernetes, negates a class with ^.
        glob::Pattern::new(&text.replace("[^", "[!"))
            .map(Self)
            .map_err(|error| format!("the pattern {} is invalid: {}", quoted(text), error.msg))
    }
}

/// One `[PATTERN=]VALUE` flag.
#[derive(Clone, Debug)]
pub struct Choice<T> {
    pattern: Option<Pattern>,
    value: T,
}

impl<T: FromStr<Err: Display>> FromStr for Choice<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (pattern, value) = match text.rsplit_once('=') {
            Some((pattern, value)) => (Some(pattern.parse()?), value),
            None => (None, text),
        };
        Ok(Self { pattern, value: value.parse().map_err(|error: T::Err| error.to_string())? })
    }
}

/// The value of the first pattern that matches; else the first value without a pattern; else the default.
pub fn choose<T: Copy + Default>(choices: &[Choice<T>], subject: &str) -> T {
    let matching = choices.iter().find(|choice| choice.pattern.as_ref().is_some_and(|p| p.matches(subject)));
    matching
        .or_else(|| choices.iter().find(|choice| choice.pattern.is_none()))
        .map_or_else(T::default, |c| c.value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_matching_pattern_wins_over_a_bare_value() {
        let choices = ["9", "pods/s[0-9]*=1", "PODS/*=2", "*/a=b=3"].map(|text| text.parse().unwrap());
        for (subject, want) in [("pods/s0-x", 1), ("Pods/sx", 2), ("nodes/a=b", 3), ("nodes/heat", 9)] {
            assert_eq!(choose::<u8>(&choices, subject), want, "{subject}");
        }
    }

    #[test]
    fn a_pattern_without_a_resource_is_refused() {
        assert!("queue_depth=1".parse::<Choice<u8>>().unwrap_err().contains("RESOURCE/METRIC"));
    }
}
