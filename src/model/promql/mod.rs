//! PromQL as a source: confining an expression to one namespace, and reading Prometheus's reply.
//!
//! What is sent is printed from the tree that was confined, and is never the text that a tenant wrote.

mod confine;
mod newer;
mod parse;
mod reply;
mod scope;
mod service;
mod token;

use std::fmt;

use promql_parser::parser::value::ValueType;

pub use reply::{Labelled, error_message, matrix, sample};
pub use scope::{NamespaceLabel, Tenancy};
pub use service::PrometheusService;

use crate::base::text::printable;
use confine::Confiner;
use scope::Scope;

/// In bytes. The CRD has the same bound.
pub const MAX_LENGTH: usize = 4096;
/// Parsing recurses, and this bounds how deep.
const MAX_TOKENS: usize = 1024;

/// An expression that can read only the series of one namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Confined(String);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refused(String);

impl Confined {
    pub fn new(text: &str, tenancy: &Tenancy, namespace: &str) -> Result<Self, Refused> {
        let tokens = token::split(text);
        if text.len() > MAX_LENGTH || tokens.len() > MAX_TOKENS {
            return Err(Refused(format!("it is longer than {MAX_LENGTH} bytes or {MAX_TOKENS} tokens")));
        }
        let confiner = Confiner {
            scope: Scope { tenancy, namespace },
            smoothing: parse::smoothing(&tokens).map_err(Refused)?,
        };
        let mut tree = parse::parse(text).map_err(|why| Refused(printable(&why)))?;
        confiner.confine(&mut tree).map_err(|why| Refused(printable(&why)))?;
        if let kind @ (ValueType::Matrix | ValueType::String) = tree.value_type() {
            return Err(Refused(format!(
                "its result is a {kind}, and must be an instant vector or a scalar"
            )));
        }
        // The printer is no part of what we trust: its text must give the same tree, in which nothing is left to confine.
        let printed = tree.to_string();
        let is_faithful = parse::parse(&printed)
            .is_ok_and(|mut again| confiner.confine(&mut again) == Ok(0) && again == tree);
        if !is_faithful {
            return Err(Refused("it cannot be confined to a namespace without changing its meaning".into()));
        }
        Ok(Self(printed))
    }

    /// As one series, so that the size of a range's reply does not depend on the tenant.
    fn added_up(&self) -> String {
        let is_scalar = parse::parse(&self.0).is_ok_and(|tree| tree.value_type() == ValueType::Scalar);
        if is_scalar { self.0.clone() } else { format!("sum({})", self.0) }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Confined {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests;
