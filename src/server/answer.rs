//! Answering a query: parse, fan out, merge, reply.

use std::time::Duration;

use axum::response::Response;
use bytes::Bytes;
use http::{HeaderValue, header};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use super::gate::Admitted;
use super::table::TableRequest;
use super::{ApiError, JSON, Server, reply};
use crate::answer::{COVERAGE_HEADER, RULE_HEADER, warning};
use crate::merge;
use crate::query::{Api, Query, Via};

/// At most this much of the caller's time is kept back for merging and for the way home.
const LONGEST_RESERVE: Duration = Duration::from_secs(1);
/// A larger merge runs off the runtime's threads, where it cannot delay discovery.
const INLINE_MERGE_ITEMS: usize = 20_000;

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
        let gathered = self
            .fleet
            .gather(&query, via, remaining.saturating_sub(LONGEST_RESERVE.min(remaining / 6)))
            .await;

        let (coverage, warnings) = (gathered.tally.coverage(), gathered.tally.warnings());
        let is_small = gathered.tally.item_count() <= INLINE_MERGE_ITEMS;
        let rule = gathered.rule;
        let merge = move || -> Result<Vec<u8>, ApiError> {
            // The whole of `gathered` must move here, so that its part of the budget lasts through the merge.
            let gathered = gathered;
            if let Some(form) = table
                && let Some(rows) = merge::rows(&gathered.tally, &query.target, version)?
            {
                return Ok(form.encode(rows));
            }
            Ok(merge::reply(&gathered.tally, &query.target, rule, version)?)
        };
        let json = if is_small { merge() } else { tokio::task::spawn_blocking(merge).await? }?;

        self.metrics.answers(api, coverage).inc();
        let mut response = reply(
            table.map_or(JSON, |form| form.content_type),
            Bytes::from_owner(InFlight { json, _slot: request.slot }),
        );
        let headers = response.headers_mut();
        headers.insert(COVERAGE_HEADER, HeaderValue::from_static(coverage.name()));
        headers.insert(RULE_HEADER, HeaderValue::from_static(rule.name()));
        for text in warnings {
            headers.append(header::WARNING, warning::to_header(&text));
        }
        Ok(response)
    }
}

/// A request is in flight until its reply has been sent, so that slow readers cannot pile up replies.
struct InFlight {
    json: Vec<u8>,
    _slot: Option<OwnedSemaphorePermit>,
}

impl AsRef<[u8]> for InFlight {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}
