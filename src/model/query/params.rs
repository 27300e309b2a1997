//! The query string.

use std::time::Duration;

use super::QueryError;
use crate::base::duration;
use crate::base::selector::{Operator, Requirement, Selector};
use crate::base::text::quoted;

const MAX_SELECTOR_LENGTH: usize = 8 * 1024;

#[derive(Debug, Default)]
pub struct Params(Vec<(String, String)>);

impl FromIterator<(String, String)> for Params {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl Params {
    pub fn decode(query_string: &str) -> Self {
        form_urlencoded::parse(query_string.as_bytes()).into_owned().collect()
    }

    /// The first value, as in Go.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn wants_watch(&self) -> bool {
        self.get("watch").is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    pub fn refuse_watch(&self) -> Result<(), QueryError> {
        if self.wants_watch() { Err(QueryError::NoWatch) } else { Ok(()) }
    }

    /// How long the caller will wait, if it says.
    pub fn timeout(&self) -> Result<Option<Duration>, QueryError> {
        let Some(text) = self.get("timeout").filter(|text| !text.is_empty()) else { return Ok(None) };
        let timeout = duration::parse(text).map_err(|error| invalid("timeout", text, error))?;
        Ok(Some(timeout).filter(|timeout| !timeout.is_zero()))
    }

    pub fn selector(&self, name: &str) -> Result<Selector, QueryError> {
        let text = self.selector_text(name)?;
        text.parse().map_err(|error| invalid(name, text, error))
    }

    pub fn fields(&self) -> Result<FieldSelector, QueryError> {
        let text = self.selector_text("fieldSelector")?;
        let terms = text.split(',').filter(|term| !term.is_empty());
        let requirements =
            terms.map(|term| field(term).map_err(|error| invalid("fieldSelector", text, error)));
        requirements.collect::<Result<_, _>>().map(FieldSelector)
    }

    fn selector_text(&self, name: &str) -> Result<&str, QueryError> {
        let text = self.get(name).unwrap_or_default();
        if text.len() > MAX_SELECTOR_LENGTH {
            return Err(QueryError::Invalid(format!("{name} is longer than {MAX_SELECTOR_LENGTH} bytes")));
        }
        Ok(text)
    }
}

fn invalid(name: &str, text: &str, error: impl std::fmt::Display) -> QueryError {
    QueryError::Invalid(format!("invalid {name} {}: {error}", quoted(text)))
}

/// Requirements on `metadata.name` and `metadata.namespace`, the only fields that metrics have.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldSelector(pub Selector);

const NAME_FIELD: &str = "metadata.name";
const NAMESPACE_FIELD: &str = "metadata.namespace";

impl FieldSelector {
    pub fn matches(&self, namespace: &str, name: &str) -> bool {
        self.0.matches(|field| Some(if field == NAME_FIELD { name } else { namespace }))
    }

    pub(super) fn for_name(name: &str) -> Self {
        Self([Requirement::equals(NAME_FIELD, name)].into_iter().collect())
    }

    pub fn exact_name(&self) -> Option<&str> {
        self.0
            .requirements()
            .iter()
            .filter(|requirement| requirement.key == NAME_FIELD)
            .find_map(Requirement::exact_value)
    }

    /// A route that names its object allows only a selector that says the same.
    pub(super) fn check_against(&self, name: &str) -> Result<(), QueryError> {
        if self.0.is_empty() || self.exact_name() == Some(name) {
            return Ok(());
        }
        Err(QueryError::Invalid(format!("fieldSelector must match {NAME_FIELD} to {}", quoted(name))))
    }
}

fn field(term: &str) -> Result<Requirement, String> {
    let operators = [("!=", Operator::NotEquals), ("==", Operator::Equals), ("=", Operator::Equals)];
    let ((key, value), operator) = operators
        .into_iter()
        .find_map(|(symbol, operator)| Some((term.split_once(symbol)?, operator)))
        .ok_or("each term needs =, == or !=")?;
    if key != NAME_FIELD && key != NAMESPACE_FIELD {
        return Err(format!("the field {} is neither {NAME_FIELD} nor {NAMESPACE_FIELD}", quoted(key)));
    }
    if value.contains(['=', '\\']) {
        return Err(format!("{} is not a name", quoted(value)));
    }
    Ok(Requirement { operator, ..Requirement::equals(key, value) })
}
