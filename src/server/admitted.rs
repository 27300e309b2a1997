//! What the gate hands to a route.

use http::HeaderMap;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::listener::HangUp;
use crate::model::query::Params;

/// A request that has passed.
pub(super) struct Admitted<'a> {
    pub headers: &'a HeaderMap,
    pub params: Params,
    /// When the caller stops waiting.
    pub deadline: Instant,
    /// Its place among the requests in flight, if it needs one.
    pub slot: Option<OwnedSemaphorePermit>,
    pub connection: Option<HangUp>,
}
