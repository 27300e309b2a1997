//! The way to a member. It is replaced when the member's credentials are, and what is known of the member stays.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::call::NotFound;
use super::dialer::Dialer;
use crate::cluster::objects::within;
use crate::fleet::{Member, Strike};
use crate::model::answer::Failure;
use crate::model::query::{Api, PerApi};

pub(in crate::fleet) struct Connection<D> {
    pub member: Arc<Member>,
    pub dialer: D,
    /// It is held only while its API server answers, so each failure must find out whether it does.
    pub is_karmadas: bool,
    /// Has an API's discovery read ahead of time.
    pub reprobe: PerApi<Notify>,
    /// Ends its background work.
    pub retired: CancellationToken,
}

impl<D: Dialer> Connection<D> {
    pub fn new(member: Arc<Member>, dialer: D, is_karmadas: bool) -> Arc<Self> {
        Arc::new(Self {
            member,
            dialer,
            is_karmadas,
            reprobe: PerApi::default(),
            retired: CancellationToken::new(),
        })
    }

    /// Fails unless the 404 came from behind the member's own API server.
    pub async fn confirm(&self, NotFound { wording, denies_known_api }: NotFound) -> Result<(), Failure> {
        if !denies_known_api && self.member.read(|state| state.believes(wording)) {
            return Ok(());
        }
        let checked = Box::pin(self.dialer.check_api_server()).await;
        self.member.apply(|locked, _| locked.state.on_api_server_check(checked.is_ok(), Some(wording)));
        checked
    }

    /// Finds out whether the strain that a call met is on the whole member.
    pub async fn check_strain(self: Arc<Self>, api: Api, timeout: Duration) {
        let began = Instant::now();
        let checked = self.retired.run_until_cancelled(within(timeout, self.dialer.check_api_server())).await;
        let strain = checked.and_then(Result::err).filter(Failure::is_strain);
        let strike = strain.as_ref().map(|failure| Strike { failure, began, jitter: fastrand::f64() });
        self.member.apply(|locked, now| locked.state.on_strain_check(strike, now));
        if strain.is_some_and(|failure| failure.is_timeout()) {
            self.reprobe[api].notify_one();
        }
    }

    /// It takes at most a fifth of `timeout`, which fits in the time that a query waits on top of that.
    pub async fn look_into(&self, failure: &Failure, timeout: Duration) {
        if self.is_karmadas && self.member.apply(|locked, now| locked.state.on_failed_request(failure, now)) {
            let checked = Box::pin(within(timeout / 5, self.dialer.check_api_server())).await;
            self.member.apply(|locked, _| locked.state.on_api_server_check(checked.is_ok(), None));
        }
    }
}
