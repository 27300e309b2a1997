//! Holds the quick parser against the plain one, for the unit tests and the `pattern` fuzz target.

use super::{List, Reader, pattern};
use crate::model::answer::Failure;
use crate::model::query::CustomTarget;

/// What each parser makes of the same text.
#[derive(Debug)]
pub struct Readings {
    /// `None` if it gave up, which leaves the values, or the refusal, to the plain one.
    pub quick: Option<List>,
    pub plain: Result<List, Failure>,
}

impl Readings {
    /// As the reply to a query for all pods of a namespace, of every namespace, and for one pod.
    pub fn of(text: &str, max_weight: usize) -> [Self; 3] {
        [(Some("shop"), None), (None, None), (Some("shop"), Some("p"))].map(|(namespace, name)| {
            let target = CustomTarget {
                namespace: namespace.map(Into::into),
                resource: "pods".into(),
                name: name.map(Into::into),
                metric: "rps".into(),
            };
            let reader = || Reader { target: &target, list: List::default(), max_weight };
            Self { quick: pattern::read(text, reader()), plain: reader().read(text) }
        })
    }

    pub fn agree(&self) -> bool {
        self.quick.is_none() || self.quick.as_ref() == self.plain.as_ref().ok()
    }
}
