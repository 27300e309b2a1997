//! The way to a member. It is replaced when the member's credentials are, and what is known of the member stays.

use std::sync::Arc;

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Member;
use crate::model::query::PerApi;

pub(super) struct Connection<D> {
    pub member: Arc<Member>,
    pub dialer: D,
    /// Has an API's discovery read ahead of time.
    pub reprobe: PerApi<Notify>,
    /// Ends its background work.
    pub retired: CancellationToken,
}

impl<D> Connection<D> {
    pub fn new(member: Arc<Member>, dialer: D) -> Arc<Self> {
        Arc::new(Self { member, dialer, reprobe: PerApi::default(), retired: CancellationToken::new() })
    }
}
