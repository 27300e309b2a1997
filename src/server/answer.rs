//! Answering a query: parse, fan out, merge, reply.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use http::{HeaderValue, StatusCode, header};
use tokio::time::Instant;

use super::admitted::Admitted;
use super::merged::Merged;
use super::table::TableRequest;
use super::{ApiError, JSON, Server, collected, reply};
use crate::cluster::objects::Key;
use crate::controllers::fleet_workload::Workloads;
use crate::controllers::fleet_workload::utilization::Utilization;
use crate::fleet::Gathered;
use crate::model::answer::{COVERAGE_HEADER, DETAILS_HEADER, RULE_HEADER, warning};
use crate::model::merge::{self, MergeError};
use crate::model::query::{Api, Query, Target, Via};

/// At most this much of the caller's time is kept back for merging and for the way home.
const LONGEST_RESERVE: Duration = Duration::from_secs(1);
/// Answers that weigh more are merged off the runtime's threads, where they cannot delay discovery.
const INLINE_MERGE_WEIGHT: usize = 256 * 1024;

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
        let table = TableRequest::negotiate(&request, api == Api::Resource)?;
        self.ready_roster()?;
        let Merged { json, rule, coverage, mut details } = if let Target::Custom(target) = &query.target
            && let Some(own) =
                self.collectors.iter().find(|kind| kind.served.has(&target.resource, &target.metric))
        {
            collected::answer(own, &query, target, version)?
        } else if let (Target::Custom(target), Some(workloads)) = (&query.target, &self.workloads)
            && let Some(resource) = Workloads::serves(target)
        {
            let key = target
                .namespace
                .clone()
                .zip(target.name.clone())
                .map(|(namespace, name)| Key { namespace, name });
            let key = key
                .ok_or_else(|| ApiError::new(StatusCode::BAD_REQUEST, "ask for one FleetWorkload by name"))?;
            let Utilization { tally, rule, remark } =
                Box::pin(workloads.utilization(&query, &key, resource, via, patience(request.deadline)))
                    .await?;
            let mut merged = Merged::new(&tally, rule, merge::reply(&tally, &query.target, rule, version)?);
            merged.details.remarks.extend(remark);
            merged
        } else {
            self.ask_members(query, via, &request, version, table).await?
        };

        let wants_details = request.headers.contains_key(DETAILS_HEADER);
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

    async fn ask_members(
        &self,
        query: Query,
        via: Via,
        request: &Admitted<'_>,
        version: &'static str,
        table: Option<TableRequest>,
    ) -> Result<Merged, ApiError> {
        let gathered = self.fleet.gather(&query, via, patience(request.deadline), request.tenant).await?;
        if gathered.tally.weight() <= INLINE_MERGE_WEIGHT {
            return Ok(encode(&gathered, &query.target, version, table)?);
        }
        let turn = Arc::clone(&self.large_merges).acquire_owned().await;
        Ok(tokio::task::spawn_blocking(move || (encode(&gathered, &query.target, version, table), turn))
            .await?
            .0?)
    }
}

/// How long members can be waited for.
fn patience(deadline: Instant) -> Duration {
    let remaining = deadline.saturating_duration_since(Instant::now());
    remaining.saturating_sub(LONGEST_RESERVE.min(remaining / 6))
}

fn encode(
    gathered: &Gathered,
    target: &Target,
    version: &str,
    table: Option<TableRequest>,
) -> Result<Merged, MergeError> {
    let Gathered { tally, rule, .. } = gathered;
    let json = if let Some(form) = table
        && let Some(rows) = merge::rows(tally, target, version)?
    {
        form.encode(rows)
    } else {
        merge::reply(tally, target, *rule, version)?
    };
    Ok(Merged::new(tally, *rule, json))
}
