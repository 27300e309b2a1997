//! A sample that we take through a member's own API server, under the limits and the back-off that a query has.

use tokio::time::Instant;

use crate::base::fair::{Limit, Tenant};
use crate::cluster::objects::ApiServer;
use crate::fleet::{Backoff, Cluster, Fleet, Strike};
use crate::model::answer::Failure;

/// One object's samples of one member.
pub(super) struct Direct {
    tenant: Tenant,
    /// How many a sample makes at once.
    calls: usize,
    is_strain: fn(&Failure) -> bool,
    backoff: Option<Backoff>,
}

impl Direct {
    pub fn of_prometheus(namespace: &str) -> Self {
        Self { tenant: Tenant::objects_in(namespace), calls: 1, is_strain: Failure::is_strain, backoff: None }
    }

    /// A pod that is slow is no reason to leave the others alone, so only the API server's own word counts.
    pub fn of_pods(namespace: &str) -> Self {
        Self {
            calls: 16,
            is_strain: |failure| failure.retry_after().is_some(),
            ..Self::of_prometheus(namespace)
        }
    }

    /// `None` without an `api`, as when no entry of the cluster fits.
    pub async fn sample<T, F: Future<Output = Result<Option<T>, Failure>>>(
        &mut self,
        (fleet, cluster): (&Fleet, &Cluster),
        api: Option<Result<ApiServer, Failure>>,
        take: impl FnOnce(ApiServer) -> F,
    ) -> Result<Option<T>, Failure> {
        let (Some(api), began) = (api.transpose()?, Instant::now()) else { return Ok(None) };
        if let Some(backoff) = self.backoff.as_ref().filter(|backoff| backoff.is_paused(began)) {
            return Err(backoff.failure.clone());
        }
        let crowded = || Failure::crowded(Limit::Calls);
        let sampled = match fleet.permit(&self.tenant, self.calls * cluster.call_weight()) {
            Ok(permit) => {
                let api = ApiServer { budget: api.budget.paid_by(self.tenant.owner()), ..api };
                permit.claim.guard(Box::pin(take(api))).await.unwrap_or_else(|| Err(crowded()))
            }
            Err(_) => Err(crowded()),
        };
        let (failure, before) = (sampled.as_ref().err(), self.backoff.take());
        if let Some(limit) = failure.and_then(|failure| failure.crowded_at) {
            fleet.limits.refusals.count(limit, &self.tenant);
        }
        self.backoff = failure.filter(|failure| (self.is_strain)(failure)).map(|failure| {
            Backoff::after(before, Strike { failure, began, jitter: fastrand::f64() }, Instant::now())
        });
        sampled
    }
}
