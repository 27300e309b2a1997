//! A server's reply, read within our limits.

use std::sync::LazyLock;
use std::time::Duration;

use futures::FutureExt;
use http::{HeaderMap, Response, StatusCode, header};
use k8s_openapi::jiff;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::inflow::Inflow;
use crate::cluster::budget::{Budget, Reservation};
use crate::cluster::http::{Body, Client, ClientError};
use crate::model::answer::{Cause, Failure, status_message};
use crate::model::query::ViaError;

const MAX_ERROR_BODY: usize = 16 * 1024;
/// A larger body is parsed off the runtime's threads, where it cannot delay discovery.
const INLINE_PARSE_SIZE: usize = 256 * 1024;
/// After a 429 that names no time.
const SHORTEST_RETRY_AFTER: Duration = Duration::from_secs(1);

/// Turns at parsing there: one for each worker. More threads would only take more memory.
static LARGE_PARSES: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(tokio::runtime::Handle::current().metrics().num_workers()));

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub reservation: Reservation,
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let cause = match error {
            ClientError::Credentials(_) => Cause::Credentials,
            ClientError::Connect(_) | ClientError::Broken(_) => Cause::Unreachable,
            ClientError::Request(_) => Cause::Configuration,
        };
        Self::new(cause, &error.to_string())
    }
}

/// The limit covers all of `work`: credentials, connecting, headers and body.
pub fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> impl Future<Output = Result<T, Failure>> {
    // An `async fn` would hold room for `work` twice.
    tokio::time::timeout(limit, work).map(move |ended| ended.unwrap_or_else(|_| Err(Failure::timeout(limit))))
}

impl Reply {
    /// `limit` is on the unpacked body of a 200.
    pub async fn read(response: Response<Body>, budget: Budget, limit: usize) -> Result<Self, Failure> {
        let ((head, body), mut reservation) = (response.into_parts(), budget.reserve());
        let is_ok = head.status == StatusCode::OK;
        let inflow = Inflow::new(&mut reservation, if is_ok { limit } else { MAX_ERROR_BODY });
        let body = match head.headers.get(header::CONTENT_ENCODING) {
            Some(coding) if coding.as_bytes().eq_ignore_ascii_case(b"gzip") => {
                Box::pin(inflow.read_gzip(body)).await
            }
            _ => inflow.read(body).await,
        };
        let body = match body {
            // The status says enough.
            Err(failure) if !is_ok && failure.cause != Cause::Overloaded => Vec::new(),
            body => body?,
        };
        Ok(Self { status: head.status, headers: head.headers, body, reservation })
    }

    /// In seconds, or as a date.
    fn retry_after(&self) -> Option<Duration> {
        let text = self.headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
        text.parse().ok().map(Duration::from_secs).or_else(|| {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
            date.duration_since(jiff::Timestamp::now()).try_into().ok()
        })
    }

    /// What a status that is neither 200 nor 404 means.
    pub fn refusal(&self, client: &Client) -> Failure {
        // Open Cluster Management's proxy reviews our token at the API server, and says 401 if it cannot reach that.
        if self.status == StatusCode::UNAUTHORIZED
            && String::from_utf8_lossy(&self.body).contains("/tokenreviews\": ")
        {
            return Failure::new(
                Cause::Unreachable,
                "its proxy answered 401, because it cannot reach the API server",
            );
        }
        let is_about_us = matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let said = status_message(&self.body).map(|message| format!(": {}", client.redact(&message)));
        let message = format!("answered {}{}", self.status.as_u16(), said.unwrap_or_default());
        let mut failure =
            Failure::new(if is_about_us { Cause::Credentials } else { Cause::Status }, &message);
        failure.status = Some(self.status.as_u16());
        match (self.status, self.retry_after()) {
            (StatusCode::TOO_MANY_REQUESTS, wait) | (StatusCode::SERVICE_UNAVAILABLE, wait @ Some(_)) => {
                failure.asking_to_wait(wait.unwrap_or_default().max(SHORTEST_RETRY_AFTER))
            }
            _ => failure,
        }
    }

    /// For the reply to `/apis`. A gateway that has lost its cluster answers 404 there too, as no API server does.
    pub async fn confirm_kubernetes(self, client: &Client) -> Result<(), Failure> {
        #[derive(Deserialize)]
        struct Typed {
            kind: String,
        }

        let said = status_message(&self.body);
        let is_kubernetes = match self.status {
            StatusCode::OK => {
                let is_group_list = |body: &[u8]| {
                    Ok(serde_json::from_slice::<Typed>(body).is_ok_and(|typed| typed.kind == "APIGroupList"))
                };
                self.parse(client, is_group_list).await?.0
            }
            // Some clusters take discovery away from their users.
            StatusCode::FORBIDDEN if said.as_ref().is_some_and(|said| said.contains("cannot get path")) => {
                true
            }
            _ if self.is_loop_of_ours() => true,
            StatusCode::NOT_FOUND => false,
            _ => return Err(self.refusal(client)),
        };
        let said = said.map(|said| format!(": {}", client.redact(&said))).unwrap_or_default();
        let message =
            format!("answered 404, and its /apis is no API server's, so a gateway may have lost it{said}");
        if is_kubernetes { Ok(()) } else { Err(Failure::new(Cause::Status, &message)) }
    }

    /// A proxy's own 508 is a plain failure.
    pub fn is_loop_of_ours(&self) -> bool {
        self.status == StatusCode::LOOP_DETECTED
            && status_message(&self.body) == Some(ViaError::Loop.to_string())
    }

    /// Only an API server says which object it lacks.
    pub(super) fn names_missing_object(&self) -> bool {
        let status = serde_json::from_slice::<serde_json::Value>(&self.body).unwrap_or_default();
        status["details"]["kind"].is_string() && status["details"]["name"].is_string()
    }

    /// The body is freed, and its reservation comes back with the result.
    pub async fn parse<T: Send + 'static>(
        self,
        client: &Client,
        parse: impl FnOnce(&[u8]) -> Result<T, Failure> + Send + 'static,
    ) -> Result<(T, Reservation), Failure> {
        let Self { body, reservation, .. } = self;
        let is_small = body.len() <= INLINE_PARSE_SIZE;
        let work = move || parse(&body).map(|parsed| (parsed, reservation));
        let parsed = if is_small {
            work()
        } else {
            let turn = LARGE_PARSES.acquire().await;
            tokio::task::spawn_blocking(move || (work(), turn)).await.map_err(Failure::invalid)?.0
        };
        parsed.map_err(|failure| failure.reworded(&client.redact(&failure.to_string())))
    }
}
