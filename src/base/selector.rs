//! Label selectors in their text form, as `k8s.io/apimachinery` reads and prints them.

use std::collections::BTreeSet;
use std::fmt;
use std::iter::Peekable;
use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::label;
use super::text::quoted;

/// Requirements that must all hold, sorted by key. The empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    pub values: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Exists,
    DoesNotExist,
    Equals,
    DoubleEquals,
    NotEquals,
    In,
    NotIn,
    GreaterThan,
    LessThan,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectorError {
    #[error("expected {expected}, found {}", found.as_deref().map_or("the end".to_owned(), quoted))]
    Unexpected { expected: &'static str, found: Option<String> },
    #[error("{} is not a valid label key", quoted(.0))]
    Key(String),
    #[error("{} is not a valid label value", quoted(.0))]
    Value(String),
    #[error("< and > take an integer, not {}", quoted(.0))]
    NotAnInteger(String),
}

impl Selector {
    /// As in a spec.
    pub fn to_object(&self) -> serde_json::Value {
        let expression = |Requirement { key, operator, values }: &Requirement| {
            let operator = match operator {
                Operator::Exists => "Exists",
                Operator::DoesNotExist => "DoesNotExist",
                Operator::Equals | Operator::DoubleEquals | Operator::In => "In",
                Operator::NotEquals | Operator::NotIn => "NotIn",
                // A spec has none like these, so the API server refuses them.
                Operator::GreaterThan => "Gt",
                Operator::LessThan => "Lt",
            };
            serde_json::json!({"key": key, "operator": operator, "values": values})
        };
        serde_json::json!({"matchExpressions": self.0.iter().map(expression).collect::<Vec<_>>()})
    }

    /// From the form that objects' specs use.
    pub fn from_object(selector: LabelSelector) -> anyhow::Result<Self> {
        let labels = selector
            .match_labels
            .into_iter()
            .flatten()
            .map(|(key, value)| Ok(Requirement::equals(&key, &value)));
        let expressions = selector.match_expressions.into_iter().flatten().map(|expression| {
            let values: BTreeSet<_> = expression.values.into_iter().flatten().collect();
            let operator = match (expression.operator.as_str(), values.is_empty()) {
                ("In", false) => Operator::In,
                ("NotIn", false) => Operator::NotIn,
                ("Exists", true) => Operator::Exists,
                ("DoesNotExist", true) => Operator::DoesNotExist,
                (other, _) => anyhow::bail!(
                    "the operator {} is unknown, or has the wrong number of values",
                    quoted(other)
                ),
            };
            Ok(Requirement { key: expression.key, operator, values })
        });
        let selector: Self = labels.chain(expressions).collect::<anyhow::Result<_>>()?;
        for Requirement { key, values, .. } in &selector.0 {
            anyhow::ensure!(label::is_key(key), SelectorError::Key(key.clone()));
            if let Some(value) = values.iter().find(|value| !label::is_value(value)) {
                anyhow::bail!(SelectorError::Value(value.clone()));
            }
        }
        Ok(selector)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    /// Whether it holds for an object whose labels are given by `value_of`.
    pub fn matches<'a>(&self, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|requirement| requirement.matches(value_of(&requirement.key).into_iter()))
    }

    /// Removes and returns the requirements whose key is `wanted`.
    pub fn take(&mut self, wanted: impl Fn(&str) -> bool) -> Vec<Requirement> {
        self.0.extract_if(.., |requirement| wanted(&requirement.key)).collect()
    }
}

impl Extend<Requirement> for Selector {
    fn extend<I: IntoIterator<Item = Requirement>>(&mut self, requirements: I) {
        self.0.extend(requirements);
        self.0.sort_by(|a, b| a.key.cmp(&b.key));
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        let mut selector = Self::default();
        selector.extend(requirements);
        selector
    }
}

impl Requirement {
    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), operator: Operator::Equals, values: [value.to_owned()].into() }
    }

    /// The one value that the key must have, if the requirement says just that.
    pub fn exact_value(&self) -> Option<&str> {
        self.values.first().filter(|_| self.is_list_of_values() && self.values.len() == 1).map(String::as_str)
    }

    /// Whether the key must have one of `values`.
    pub fn is_list_of_values(&self) -> bool {
        matches!(self.operator, Operator::Equals | Operator::DoubleEquals | Operator::In)
    }

    /// Whether it holds where the key has these values. With several, one is enough to select, and to exclude.
    pub fn matches<'a>(&self, mut present: impl Iterator<Item = &'a str>) -> bool {
        let integer = |text: &str| text.parse::<i64>().ok();
        let bound = || self.values.first().and_then(|value| integer(value));
        match self.operator {
            Operator::Exists => present.next().is_some(),
            Operator::DoesNotExist => present.next().is_none(),
            Operator::Equals | Operator::DoubleEquals | Operator::In => {
                present.any(|v| self.values.contains(v))
            }
            Operator::NotEquals | Operator::NotIn => !present.any(|v| self.values.contains(v)),
            Operator::GreaterThan => present.filter_map(integer).any(|n| bound().is_some_and(|b| n > b)),
            Operator::LessThan => present.filter_map(integer).any(|n| bound().is_some_and(|b| n < b)),
        }
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let mut parser = Parser(tokens(text).peekable());
        let mut requirements = Vec::new();
        while parser.0.peek().is_some() {
            if !requirements.is_empty() {
                parser.expect(",", "a comma")?;
            }
            requirements.push(parser.requirement()?);
        }
        Ok(requirements.into_iter().collect())
    }
}

const SPACES: [char; 4] = [' ', '\t', '\r', '\n'];
const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '<', '>'];

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_start_matches(SPACES);
        let length = match text.find(|c| SPACES.contains(&c) || SYMBOLS.contains(&c)) {
            Some(0) if text.starts_with("==") || text.starts_with("!=") => 2,
            Some(0) => 1,
            end => end.unwrap_or(text.len()),
        };
        let token;
        (token, text) = text.split_at(length);
        (!token.is_empty()).then_some(token)
    })
}

struct Parser<I: Iterator>(Peekable<I>);

impl<'a, I: Iterator<Item = &'a str>> Parser<I> {
    fn requirement(&mut self) -> Result<Requirement, SelectorError> {
        let negated = self.0.next_if_eq(&"!").is_some();
        let key = self.word().ok_or_else(|| self.unexpected("a label key"))?.to_owned();
        if !label::is_key(&key) {
            return Err(SelectorError::Key(key));
        }
        let operator = match self.0.peek().copied() {
            _ if negated => Operator::DoesNotExist,
            None | Some(",") => Operator::Exists,
            Some("=") => Operator::Equals,
            Some("==") => Operator::DoubleEquals,
            Some("!=") => Operator::NotEquals,
            Some("in") => Operator::In,
            Some("notin") => Operator::NotIn,
            Some(">") => Operator::GreaterThan,
            Some("<") => Operator::LessThan,
            Some(_) => return Err(self.unexpected("one of =, ==, !=, in, notin, <, >")),
        };
        Ok(Requirement { key, operator, values: self.operands(operator)? })
    }

    fn operands(&mut self, operator: Operator) -> Result<BTreeSet<String>, SelectorError> {
        if matches!(operator, Operator::Exists | Operator::DoesNotExist) {
            return Ok(BTreeSet::new());
        }
        self.0.next();
        if matches!(operator, Operator::In | Operator::NotIn) {
            self.expect("(", "an opening parenthesis")?;
            let mut values = BTreeSet::from([self.value()?]);
            while self.0.next_if_eq(&",").is_some() {
                values.insert(self.value()?);
            }
            self.expect(")", "a comma or a closing parenthesis")?;
            return Ok(values);
        }
        let value = self.value()?;
        if matches!(operator, Operator::GreaterThan | Operator::LessThan) && value.parse::<i64>().is_err() {
            return Err(SelectorError::NotAnInteger(value));
        }
        Ok([value].into())
    }

    /// A value that is left out is the empty one.
    fn value(&mut self) -> Result<String, SelectorError> {
        let value = self.word().unwrap_or_default().to_owned();
        if label::is_value(&value) { Ok(value) } else { Err(SelectorError::Value(value)) }
    }

    fn word(&mut self) -> Option<&'a str> {
        self.0.next_if(|token| !token.starts_with(SYMBOLS))
    }

    fn expect(&mut self, symbol: &'static str, described: &'static str) -> Result<(), SelectorError> {
        self.0.next_if_eq(&symbol).map(drop).ok_or_else(|| self.unexpected(described))
    }

    fn unexpected(&mut self, expected: &'static str) -> SelectorError {
        SelectorError::Unexpected { expected, found: self.0.peek().map(|token| (*token).to_owned()) }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_with_commas(f, &self.0)
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, between, after) = match self.operator {
            Operator::Exists => ("", "", ""),
            Operator::DoesNotExist => ("!", "", ""),
            Operator::Equals => ("", "=", ""),
            Operator::DoubleEquals => ("", "==", ""),
            Operator::NotEquals => ("", "!=", ""),
            Operator::In => ("", " in (", ")"),
            Operator::NotIn => ("", " notin (", ")"),
            Operator::GreaterThan => ("", ">", ""),
            Operator::LessThan => ("", "<", ""),
        };
        write!(f, "{before}{}{between}", self.key)?;
        write_with_commas(f, &self.values)?;
        f.write_str(after)
    }
}

fn write_with_commas(
    f: &mut fmt::Formatter<'_>,
    items: impl IntoIterator<Item: fmt::Display>,
) -> fmt::Result {
    let mut items = items.into_iter().enumerate();
    items.try_for_each(|(index, item)| write!(f, "{}{item}", if index == 0 { "" } else { "," }))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::{rows, seeded};

    #[test]
    fn parses_and_prints_as_kubernetes_does() {
        for [input, want] in rows(include_str!("../../tests/data/label-selectors.tsv")) {
            let got = input.parse::<Selector>().map_or("ERROR".to_owned(), |parsed| parsed.to_string());
            assert_eq!(got, want, "{input:?}");
        }
    }

    #[test]
    fn each_operator_matches_none_one_or_several_values() {
        let present: [&[&str]; 3] = [&[], &["2"], &["2", "x"]];
        for (text, want) in [
            ("a", [false, true, true]),
            ("!a", [true, false, false]),
            ("a=x", [false, false, true]),
            ("a!=x", [true, true, false]),
            ("a in (2,3)", [false, true, true]),
            ("a notin (2,3)", [true, false, false]),
            ("a>1", [false, true, true]),
            ("a<2", [false, false, false]),
        ] {
            let selector: Selector = text.parse().unwrap();
            let got = present.map(|values| selector.requirements()[0].matches(values.iter().copied()));
            assert_eq!(got, want, "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_printed_form_reads_back_the_same(
            parts in prop::collection::vec(
                "![a-c]|(x\\.y/)?[a-c] ?(|[=!]?= ?[a-z]?|[<>][0-9]| (not)?in ?\\(([a-c]?, ?){0,3}[a-c]?\\))", 0..5)
        ) {
            let selector: Selector = parts.join(",").parse().unwrap();
            prop_assert_eq!(selector.requirements().len(), parts.len());
            prop_assert_eq!(selector.to_string().parse(), Ok(selector));
        }
    }
}
