//! What the gate hands to a route.

use http::HeaderMap;
use tokio::time::Instant;

use super::listener::Connection;
use crate::base::fair::{Claim, Tenant};
use crate::model::query::Params;

/// A request that has passed.
pub(super) struct Admitted<'a> {
    pub headers: &'a HeaderMap,
    pub params: Params,
    pub tenant: &'a Tenant,
    /// When the caller stops waiting.
    pub deadline: Instant,
    /// Its place among the requests in flight, if it needs one.
    pub slot: Option<Claim>,
    pub connection: Option<Connection>,
}
