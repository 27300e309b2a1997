//! Answering a query: parse, fan out, merge, reply.

use std::sync::Arc;
use std::time::Duration;

use axum::response::Response;
use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::gate::Admitted;
use super::listener::HangUp;
use super::table::TableRequest;
use super::{ApiError, JSON, Server, reply};
use crate::answer::{COVERAGE_HEADER, RULE_HEADER, warning};
use crate::budget::Lease;
use crate::fleet::Gathered;
use crate::merge::{self, MergeError};
use crate::query::{Api, Query, Target, Via};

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
        let remaining = request.deadline.saturating_duration_since(Instant::now());
        let patience = remaining.saturating_sub(LONGEST_RESERVE.min(remaining / 6));
        let gathered = self.fleet.gather(&query, via, patience).await;

        let (rule, coverage, warnings) =
            (gathered.rule, gathered.tally.coverage(), gathered.tally.warnings());
        let json = if gathered.tally.weight() <= INLINE_MERGE_WEIGHT {
            encode(&gathered, &query.target, version, table)?
        } else {
            let turn = Arc::clone(&self.large_merges).acquire_owned().await;
            tokio::task::spawn_blocking(move || (encode(&gathered, &query.target, version, table), turn))
                .await?
                .0?
        };

        let mut response = reply(table.map_or(JSON, |form| form.content_type), self.body(json, request)?);
        let headers = response.headers_mut();
        headers.insert(COVERAGE_HEADER, HeaderValue::from_static(coverage.name()));
        headers.insert(RULE_HEADER, HeaderValue::from_static(rule.name()));
        for text in warnings {
            headers.append(header::WARNING, warning::to_header(&text));
        }
        self.metrics.answers(api, coverage).inc();
        Ok(response)
    }

    fn body(&self, json: Vec<u8>, request: Admitted<'_>) -> Result<Bytes, ApiError> {
        let mut lease = self.unsent.lease();
        if !lease.resize(json.len()) {
            let message =
                format!("there is no room for a reply of {} bytes (--max-buffered-replies-size)", json.len());
            return Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        let deadline = request.connection.map(HangUp::unless_dropped_soon);
        Ok(Bytes::from_owner(Unsent { json, _slot: request.slot, _lease: lease, _deadline: deadline }))
    }
}

fn encode(
    gathered: &Gathered,
    target: &Target,
    version: &str,
    table: Option<TableRequest>,
) -> Result<Vec<u8>, MergeError> {
    if let Some(form) = table
        && let Some(rows) = merge::rows(&gathered.tally, target, version)?
    {
        return Ok(form.encode(rows));
    }
    merge::reply(&gathered.tally, target, gathered.rule, version)
}

/// A request is in flight until its reply has been sent, so that slow readers cannot pile up replies.
struct Unsent {
    json: Vec<u8>,
    _slot: Option<OwnedSemaphorePermit>,
    _lease: Lease,
    _deadline: Option<AbortOnDropHandle<()>>,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}
