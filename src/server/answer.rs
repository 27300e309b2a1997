//! Answering a query: parse, ask a provider, merge, reply.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use futures::{StreamExt, stream};
use http::{HeaderValue, header};
use tokio::time::{Instant, sleep};

use super::admitted::Admitted;
use super::merged::{Form, Merged};
use super::table::TableRequest;
use super::{ApiError, JSON, Server, reply};
use crate::base::fair::Tenant;
use crate::fleet::Gathered;
use crate::model::answer::{COVERAGE_HEADER, DETAILS_HEADER, RULE_HEADER, warning};
use crate::model::query::{Api, Query, Target, Via};
use crate::providers::{Provided, Request};

/// At most this much of the caller's time is kept back for merging and for the way home.
const LONGEST_RESERVE: Duration = Duration::from_secs(1);
/// Answers that weigh more are merged off the runtime's threads, where they cannot delay discovery.
const INLINE_MERGE_WEIGHT: usize = 256 * 1024;
/// With and without `--use-service-account-credentials`.
const HPA_CONTROLLERS: [&str; 2] =
    ["system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:kube-controller-manager"];
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
const RECHECK_TIMEOUT: Duration = Duration::from_secs(30);
const RECHECKS_AT_ONCE: usize = 4;

impl Server {
    pub(super) async fn answer(
        &self,
        api: Api,
        version: &'static str,
        route: &[&str],
        via: Via,
        request: Admitted<'_>,
    ) -> Result<Response, ApiError> {
        let query = Query::parse(api, route, &request.params)?;
        let query =
            if HPA_CONTROLLERS.contains(&request.tenant.user()) { query.asked_by_hpa() } else { query };
        let table = TableRequest::negotiate(&request, api == Api::Resource)?;
        self.ready_roster()?;
        let wants_details = request.headers.contains_key(DETAILS_HEADER);
        let form = Form { version, table, wants_details };
        let merged = self.merge(&query, via, request.deadline, request.tenant, form).await;
        self.note(&query, &merged, Some(request.tenant));
        let Merged { json, rule, coverage, mut details } = merged?;

        let mut response = reply(table.map_or(JSON, |form| form.content_type), self.body(json, request)?);
        let headers = response.headers_mut();
        headers.insert(COVERAGE_HEADER, HeaderValue::from_static(coverage.name()));
        headers.insert(RULE_HEADER, HeaderValue::from_static(rule.name()));
        for text in details.warnings() {
            headers.append(header::WARNING, warning::to_header(&text));
        }
        if wants_details {
            details.sharing = Some(self.fleet.sharing.state().name().into());
            headers.extend(details.to_header().map(|value| (DETAILS_HEADER, value)));
        }
        self.metrics.answers(api, coverage).inc();
        Ok(response)
    }

    /// Makes the queries that `hpa-events` has lost sight of, for ever.
    pub async fn recheck(self: Arc<Self>) -> anyhow::Result<()> {
        let Some(outcomes) = &self.outcomes else { return std::future::pending().await };
        let ask = |query: Arc<Query>| {
            let server = Arc::clone(&self);
            async move {
                let version = query.target.api().versions().first().copied().unwrap_or_default();
                let tenant = Tenant::objects_in(query.target.namespace().unwrap_or_default());
                let (via, deadline) =
                    (Via::origin(&server.fleet.settings.id), Instant::now() + RECHECK_TIMEOUT);
                let form = Form { version, table: None, wants_details: false };
                server.note(&query, &server.merge(&query, via, deadline, &tenant, form).await, None);
            }
        };
        loop {
            sleep(RECHECK_INTERVAL).await;
            stream::iter(outcomes.due_for_recheck()).for_each_concurrent(RECHECKS_AT_ONCE, ask).await;
        }
    }

    fn note(&self, query: &Query, merged: &Result<Merged, ApiError>, asker: Option<&Tenant>) {
        if let Some(outcomes) = &self.outcomes {
            outcomes.saw(query, merged.as_ref().ok().map(|merged| (merged.coverage, &merged.details)), asker);
        }
    }

    async fn merge(
        &self,
        query: &Query,
        via: Via,
        deadline: Instant,
        tenant: &Tenant,
        form: Form,
    ) -> Result<Merged, ApiError> {
        let request = Request { query, via, time_limit: time_limit(deadline), tenant };
        let gathered = match self.providers.of(&query.target).provide(request).await? {
            Provided::One(gathered) => gathered,
            Provided::Each(objects) => return Ok(Merged::of_each(objects, &query.target, form)?),
        };
        let encode = move |gathered: &Gathered, target: &Target| {
            Merged::new(&gathered.tally, target, gathered.rule, form)
        };
        if gathered.tally.weight() <= INLINE_MERGE_WEIGHT {
            return Ok(encode(&gathered, &query.target)?);
        }
        let (target, turn) = (query.target.clone(), Arc::clone(&self.large_merges).acquire_owned().await);
        Ok(tokio::task::spawn_blocking(move || (encode(&gathered, &target), turn)).await?.0?)
    }
}

/// How long members can be waited for.
fn time_limit(deadline: Instant) -> Duration {
    let remaining = deadline.saturating_duration_since(Instant::now());
    remaining.saturating_sub(LONGEST_RESERVE.min(remaining / 6))
}
