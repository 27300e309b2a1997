//! Which series a selector may read, and the matcher that keeps it to those.

use std::str::FromStr;

use promql_parser::label::{MatchOp, Matcher};
use regex::bytes::RegexBuilder;

use super::parse::regex_matcher;
use crate::base::text::quoted;

/// On a compiled expression. One that is larger is left to Prometheus.
const MAX_REGEX_SIZE: usize = 32 << 10;

/// The label that holds a series' namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamespaceLabel(String);

/// How series say whose they are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenancy {
    pub label: NamespaceLabel,
    /// A series also belongs to the namespace that its target named, which Prometheus keeps in `exported_LABEL`.
    pub trusts_exported: bool,
}

pub(super) struct Scope<'a> {
    pub tenancy: &'a Tenancy,
    pub namespace: &'a str,
}

impl Scope<'_> {
    /// A selector's own matchers stay, so it can only select less. Returns whether ours had to be added.
    /// `absent` copies a selector's `=` matchers into its result, so there ours is a regular expression.
    pub fn restrict(&self, matchers: &mut Vec<Matcher>, is_in_absent: bool) -> Result<bool, String> {
        let (label, namespace) = (&*self.tenancy.label.0, self.namespace);
        let (exported, pattern) = (format!("exported_{label}"), regex::escape(namespace).replace("\\-", "-"));
        let is_pinned = |name: &str| {
            matchers.iter().filter(|one| one.name == name).any(|one| match one.op {
                MatchOp::Equal => one.value == namespace,
                MatchOp::Re(_) => one.value == pattern,
                MatchOp::NotEqual | MatchOp::NotRe(_) => false,
            })
        };
        // Such a selector would find nothing, and under `or` or `absent` that passes for a number.
        let ruling_out =
            |name: &str, value| matchers.iter().find(|one| one.name == name && rules_out(one, value));
        let is_by_exported = self.tenancy.trusts_exported && is_pinned(&exported);
        if let Some(foreign) = ruling_out(if is_by_exported { &exported } else { label }, namespace) {
            return Err(format!(
                "{foreign} can match nothing, since only the namespace {} is read",
                quoted(namespace)
            ));
        }
        if is_by_exported || is_pinned(label) {
            return Ok(false);
        }
        if let Some(other) = ruling_out(&exported, "") {
            let remedy = if self.tenancy.trusts_exported {
                format!("write {exported}={} for series about it", quoted(namespace))
            } else {
                "the server has --prometheus-trust-exported-namespace=false".into()
            };
            return Err(format!(
                "{other} is meant for series of another namespace than {0}: {remedy}. For its own, add {label}={0}",
                quoted(namespace)
            ));
        }
        let plain = || Ok(Matcher::new(MatchOp::Equal, label, namespace));
        matchers.push(if is_in_absent { regex_matcher(label, &pattern) } else { plain() }?);
        Ok(true)
    }
}

/// False too where it cannot be told.
fn rules_out(matcher: &Matcher, value: &str) -> bool {
    let matches = || {
        // Folding the case of Unicode's classes can take seconds, so no flag may switch those on.
        let has_plain_groups =
            matcher.value.split("(?").skip(1).all(|rest| rest.starts_with(':') || rest.starts_with("i)"));
        let mut whole = RegexBuilder::new(&format!("^(?s:{})$", matcher.value));
        let whole =
            has_plain_groups.then(|| whole.unicode(false).size_limit(MAX_REGEX_SIZE).build().ok())??;
        Some(whole.is_match(value.as_bytes()))
    };
    match matcher.op {
        MatchOp::Equal | MatchOp::NotEqual => !matcher.is_match(value),
        MatchOp::Re(_) => matches() == Some(false),
        MatchOp::NotRe(_) => matches() == Some(true),
    }
}

impl FromStr for NamespaceLabel {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-/".contains(c));
        if is_plain
            && name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && !name.starts_with("__")
        {
            Ok(Self(name.into()))
        } else {
            Err("not a label's name")
        }
    }
}

impl Default for Tenancy {
    fn default() -> Self {
        Self { label: NamespaceLabel("namespace".into()), trusts_exported: true }
    }
}
