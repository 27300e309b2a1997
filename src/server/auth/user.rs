//! A caller's identity.

use std::collections::BTreeMap;

use crate::base::fair::Tenant;

pub const MASTERS: &str = "system:masters";
const ANONYMOUS: &str = "system:anonymous";
const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub uid: Option<String>,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    pub(super) fn anonymous() -> Self {
        Self { name: ANONYMOUS.into(), groups: vec![UNAUTHENTICATED.into()], ..Self::default() }
    }

    /// The aggregator sends some of its own requests without groups, and relies on this one.
    pub(super) fn authenticated(mut self) -> Self {
        if self.name != ANONYMOUS && !self.is_in(AUTHENTICATED) && !self.is_in(UNAUTHENTICATED) {
            self.groups.push(AUTHENTICATED.into());
        }
        self
    }

    pub fn is_authenticated(&self) -> bool {
        self.is_in(AUTHENTICATED) || self.name != ANONYMOUS && !self.is_in(UNAUTHENTICATED)
    }

    pub fn tenant(&self, namespace: &str) -> Tenant {
        if self.is_authenticated() { Tenant::new(&self.name, namespace) } else { Self::stranger() }
    }

    /// All who are not authenticated are one tenant, whatever they ask about.
    pub fn stranger() -> Tenant {
        Tenant::new(ANONYMOUS, "")
    }

    pub(super) fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }
}
