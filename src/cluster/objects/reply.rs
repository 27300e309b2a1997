//! A server's reply, read within our limits.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use http::{HeaderMap, Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde::Deserialize;

use crate::cluster::budget::{Budget, Reservation};
use crate::cluster::http::{Body, Client, ClientError};
use crate::model::answer::{Cause, Failure, status_message};
use crate::model::query::ViaError;

const MAX_ERROR_BODY: usize = 16 * 1024;
/// A larger body is parsed off the runtime's threads, where it cannot delay discovery.
const INLINE_PARSE_SIZE: usize = 256 * 1024;
/// A `Content-Length` alone gets no more of the budget than this, as the bytes may never come.
const MAX_ROOM_AHEAD: usize = 256 * 1024;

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
    /// `limit` is on the body of a 200.
    pub async fn read(response: Response<Body>, budget: &Arc<Budget>, limit: usize) -> Result<Self, Failure> {
        let (head, body) = response.into_parts();
        let mut reply = Self {
            status: head.status,
            headers: head.headers,
            body: Vec::new(),
            reservation: budget.reserve(),
        };
        if reply.status == StatusCode::OK {
            reply.read_body(body, limit).await?;
        } else if reply.read_body(body, MAX_ERROR_BODY).await.is_err() {
            // The status says enough.
            reply.body.clear();
        }
        Ok(reply)
    }

    async fn read_body(&mut self, mut body: Body, limit: usize) -> Result<(), Failure> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.make_room(if announced > limit { announced } else { announced.min(MAX_ROOM_AHEAD) }, limit)?;
        while let Some(frame) = body.frame().await {
            if let Ok(data) = frame?.into_data() {
                self.make_room(self.body.len() + data.len(), limit)?;
                self.body.extend_from_slice(&data);
            }
        }
        Ok(())
    }

    fn make_room(&mut self, needed: usize, limit: usize) -> Result<(), Failure> {
        if needed > limit {
            let message = format!("its reply is larger than {limit} bytes (at most --max-member-reply-size)");
            return Err(Failure::new(Cause::TooLarge, &message));
        }
        if needed > self.body.capacity() {
            let capacity = needed.max(2 * self.body.capacity()).min(limit);
            charge(&mut self.reservation, capacity)?;
            self.body.reserve_exact(capacity - self.body.len());
        }
        Ok(())
    }

    /// What a status that is neither 200 nor 404 means.
    pub fn refusal(&self, client: &Client) -> Failure {
        let is_about_us = matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let said = status_message(&self.body).map(|message| format!(": {}", client.redact(&message)));
        let message = format!("answered {}{}", self.status.as_u16(), said.unwrap_or_default());
        let mut failure =
            Failure::new(if is_about_us { Cause::Credentials } else { Cause::Status }, &message);
        failure.status = Some(self.status.as_u16());
        failure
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
            tokio::task::spawn_blocking(work).await.map_err(Failure::invalid)?
        };
        parsed.map_err(|failure| Failure::new(failure.cause, &client.redact(&failure.to_string())))
    }
}

pub fn charge(reservation: &mut Reservation, size: usize) -> Result<(), Failure> {
    let message = "there is no room for its reply among the others (--max-buffered-replies-size)";
    if reservation.resize(size) { Ok(()) } else { Err(Failure::new(Cause::Overloaded, message)) }
}
