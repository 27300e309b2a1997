//! Which cluster a member is. What we know is kept under this, so a name can neither lose it nor inherit it.

use crate::base::digest::Digest;
use crate::cluster::http::Server;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ClusterId(Digest);

impl ClusterId {
    pub fn of_uid(uid: &str) -> Self {
        Self(Digest::of(format!("uid\n{uid}")))
    }

    /// For a member that has no UID, or none of its own.
    pub fn of_address(name: &str, server: Option<&Server>, shared_uid: Option<&str>) -> Self {
        let server = server.map(ToString::to_string).unwrap_or_default();
        Self(Digest::of(format!("address\n{name}\n{server}\n{}", shared_uid.unwrap_or_default())))
    }
}
