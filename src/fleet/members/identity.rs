//! Which cluster a member is. What we know is kept under this, so a name can neither lose it nor inherit it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::digest::Digest;
use crate::cluster::http::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub struct ClusterId(u128);

#[derive(Clone, Copy, Debug)]
pub struct ClusterKey {
    pub id: ClusterId,
    /// What its id was before its UID was known. For several entries without a UID, what it is if the first one goes.
    pub address: ClusterId,
    /// That second case, in which all is remembered under both.
    pub is_kept_twice: bool,
}

impl ClusterKey {
    pub fn new(id: ClusterId, address: ClusterId) -> Self {
        Self { id, address, is_kept_twice: false }
    }

    /// Those that its answers and histories are written under.
    pub fn written_ids(self) -> impl Iterator<Item = ClusterId> {
        std::iter::once(self.id).chain(self.is_kept_twice.then_some(self.address))
    }

    /// It is the same too if one of the two is from before its UID was known.
    pub fn is_same(self, other: Self) -> bool {
        self.id == other.id || self.id == other.address || self.address == other.id
    }
}

impl ClusterId {
    pub fn of_uid(uid: &str) -> Self {
        Self::of(&format!("uid\n{uid}"))
    }

    /// For a member that has no UID.
    pub fn of_address(name: &str, server: Option<&Server>) -> Self {
        Self::of(&format!("address\n{name}\n{}", server.map(ToString::to_string).unwrap_or_default()))
    }

    /// For a `distinct` member, whose UID others may have too.
    pub fn of_both(address: Self, uid: &str) -> Self {
        Self::of(&format!("both\n{:x}\n{uid}", address.0))
    }

    /// Replicas of every release must agree on it.
    fn of(description: &str) -> Self {
        Self(Digest::of(description).to_u128())
    }
}

impl From<ClusterId> for String {
    fn from(id: ClusterId) -> Self {
        format!("{:032x}", id.0)
    }
}

impl TryFrom<String> for ClusterId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

/// What is left to tell a member's cluster by, where some member withholds its UID.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Evidence {
    /// Digests of the keys that sign its service accounts' tokens. A cluster has several while it changes them.
    pub keys: Vec<Arc<str>>,
    /// Entries in different groups have kept giving different values. A group goes by its first entry's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_group: Option<ClusterId>,
}

impl Evidence {
    /// With whatever it lacks taken from `other`.
    pub fn or(&self, other: &Self) -> Self {
        let keys = if self.keys.is_empty() { &other.keys } else { &self.keys };
        Self { keys: keys.clone(), value_group: self.value_group.or(other.value_group) }
    }
}

/// What replicas tell each other of members, since one that is down cannot say who it is. The maps go by address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identities {
    pub uids: BTreeMap<ClusterId, Arc<str>>,
    /// Every member that withholds its UID is in here, even with no evidence.
    pub evidence: BTreeMap<ClusterId, Evidence>,
}
