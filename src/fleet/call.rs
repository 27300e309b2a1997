//! One request to one member, and its reply within our limits.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};

use super::Fleet;

use super::member::Link;
use crate::answer::{
    Answer, COVERAGE_HEADER, Cause, Coverage, Failure, Items, external, status_message, warning,
};
use crate::budget::Lease;
use crate::client::{Client, ClientError};
use crate::query::{Api, Question, VIA_HEADER, Via};
use crate::syntax::duration;

const MAX_ERROR_BODY: usize = 16 * 1024;
/// A larger body is parsed off the runtime's threads, where it cannot delay discovery.
const INLINE_PARSE_SIZE: usize = 256 * 1024;
/// A `Content-Length` alone gets no more of the budget than this, as the bytes may never come.
const MAX_ROOM_AHEAD: usize = 256 * 1024;
/// What an API server says of a group or version that it does not have.
const NO_SUCH_API: &str = "the server could not find the requested resource";

pub(super) struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Vec<u8>,
    lease: Lease,
}

/// An answer, and its part of the budget. That is given back when the last query is done with it.
pub(super) struct Delivery {
    pub answer: Arc<Answer>,
    _lease: Lease,
}

/// All that decides what a call asks.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub question: Arc<Question>,
    pub version: &'static str,
    /// Sent to a member that is a hub, so that it gives up on its members before we give up on it.
    pub timeout_for_hub: Option<Duration>,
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
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| Err(Failure::timeout(limit)))
}

pub(super) struct Wanted {
    pub accept: &'static str,
    /// On the size of a 200's body.
    pub limit: usize,
}

impl Wanted {
    pub fn json(fleet: &Fleet) -> Self {
        Self { accept: "application/json", limit: fleet.settings.max_reply_size }
    }
}

pub(super) fn get(
    fleet: &Fleet,
    client: &Client,
    path: String,
    via: &Via,
) -> impl Future<Output = Result<Reply, Failure>> {
    get_as(fleet, client, path, via, Wanted::json(fleet))
}

/// The request is built from nothing, so no header of a caller's can be in it.
pub(super) async fn get_as(
    fleet: &Fleet,
    client: &Client,
    path: String,
    via: &Via,
    wanted: Wanted,
) -> Result<Reply, Failure> {
    let mut request = Request::new(Bytes::new());
    *request.uri_mut() =
        http::Uri::try_from(path).map_err(|error| ClientError::Request(error.to_string()))?;
    request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(wanted.accept));
    request.headers_mut().extend(via.header().map(|via| (VIA_HEADER, via.clone())));
    let (head, body) = client.send(&request).await?.into_parts();
    let mut reply =
        Reply { status: head.status, headers: head.headers, body: Vec::new(), lease: fleet.budget.lease() };
    if reply.status == StatusCode::OK {
        reply.read(body, wanted.limit).await?;
    } else if reply.read(body, MAX_ERROR_BODY).await.is_err() {
        // The status says enough.
        reply.body.clear();
    }
    Ok(reply)
}

impl Reply {
    async fn read(&mut self, mut body: Incoming, limit: usize) -> Result<(), Failure> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.make_room(if announced > limit { announced } else { announced.min(MAX_ROOM_AHEAD) }, limit)?;
        while let Some(frame) = body.frame().await {
            if let Ok(data) = frame.map_err(ClientError::from)?.into_data() {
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
            charge(&mut self.lease, capacity)?;
            self.body.reserve_exact(capacity - self.body.len());
        }
        Ok(())
    }

    fn into_not_found(self) -> Delivery {
        Delivery { answer: Arc::default(), _lease: self.lease }
    }

    fn denies_api(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
            && status_message(&self.body).is_none_or(|message| message == NO_SUCH_API)
    }

    pub fn is_from_hub(&self) -> bool {
        self.headers.contains_key(COVERAGE_HEADER)
    }

    /// What a status that is neither 200 nor 404 means.
    pub fn refusal(&self, client: &Client) -> Failure {
        let is_about_us = matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let said = status_message(&self.body).map(|message| format!(": {}", client.redact(&message)));
        let message = format!("answered {}{}", self.status.as_u16(), said.unwrap_or_default());
        Failure::new(if is_about_us { Cause::Credentials } else { Cause::Status }, &message)
    }

    /// The body is freed, and its lease comes back with the result.
    pub async fn parse<T: Send + 'static>(
        self,
        client: &Client,
        parse: impl FnOnce(&[u8]) -> Result<T, Failure> + Send + 'static,
    ) -> Result<(T, Lease), Failure> {
        let Self { body, lease, .. } = self;
        let is_small = body.len() <= INLINE_PARSE_SIZE;
        let work = move || parse(&body).map(|parsed| (parsed, lease));
        let parsed = if is_small {
            work()
        } else {
            tokio::task::spawn_blocking(work).await.map_err(Failure::invalid)?
        };
        parsed.map_err(|failure| Failure::new(failure.cause, &client.redact(&failure.to_string())))
    }
}

fn charge(lease: &mut Lease, size: usize) -> Result<(), Failure> {
    let message = "there is no room for its reply among the others (--max-buffered-replies-size)";
    if lease.resize(size) { Ok(()) } else { Err(Failure::new(Cause::Overloaded, message)) }
}

impl Call {
    /// The time that a hub below gets from a caller who waits for `patience`. It comes in steps, so that equal
    /// queries make equal calls.
    pub fn timeout_for_hub(fleet: &Fleet, patience: Duration) -> Duration {
        let step = (fleet.settings.member_timeout / 25).max(Duration::from_millis(1));
        let steps = (patience * 4 / 5).as_nanos() / step.as_nanos();
        step * u32::try_from(steps).unwrap_or(u32::MAX).min(20)
    }

    /// Whether a hub below used up a time that was shortened for the sake of an impatient caller.
    pub fn was_cut_short(&self, fleet: &Fleet, took: Duration) -> bool {
        let usual = Self::timeout_for_hub(fleet, 2 * fleet.settings.member_timeout);
        // It keeps a sixth of that time back for answering.
        self.timeout_for_hub.is_some_and(|given| given < usual && took >= given * 2 / 3)
    }

    pub async fn make(&self, fleet: &Fleet, link: &Link) -> Result<Delivery, Failure> {
        let Self { question, .. } = self;

        let reply = self.send(fleet, link).await?;
        match reply.status {
            StatusCode::INTERNAL_SERVER_ERROR
                if question.target.api() == Api::External
                    && external::is_absent_scaled_object(&reply.body) =>
            {
                return Ok(reply.into_not_found());
            }
            StatusCode::LOOP_DETECTED => return Ok(reply.into_not_found()),
            StatusCode::OK | StatusCode::NOT_FOUND => {}
            _ => return Err(reply.refusal(&link.client)),
        }
        // An adapter that is sent our options finds no series, and a hub that is not uses its own.
        if reply.is_from_hub() != question.rule_for_hub.is_some() {
            link.doubt[question.target.api()].notify_one();
            return Err(Failure::new(Cause::Invalid, "it has just changed between an adapter and a hub"));
        }
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(reply.into_not_found());
        }
        let mut answer = Answer::default();
        if let Some(coverage) = reply.headers.get(COVERAGE_HEADER) {
            answer.coverage = Coverage::from_name(coverage.as_bytes());
            answer.warnings =
                warning::from_headers(&reply.headers).iter().map(|w| link.client.redact(w)).collect();
        }
        let (question, max_weight) = (Arc::clone(question), fleet.settings.max_reply_size);
        let (items, mut lease) =
            reply.parse(&link.client, move |body| Items::parse(&question, body, max_weight)).await?;
        fleet.settings.max_age.map_or(Ok(()), |max_age| check_age(&items, max_age))?;
        answer.items = items;
        charge(&mut lease, answer.weight())?;
        Ok(Delivery { answer: Arc::new(answer), _lease: lease })
    }

    /// One call, unless the member has dropped the version since its discovery. That 404 must not pass for "no value".
    async fn send(&self, fleet: &Fleet, link: &Link) -> Result<Reply, Failure> {
        let (api, via) = (self.question.target.api(), &self.question.via);
        let mut reply = get(fleet, &link.client, self.path(self.version), via).await?;
        if reply.denies_api() {
            link.doubt[api].notify_one();
            for other in api.versions() {
                if *other != self.version && reply.denies_api() {
                    reply = Box::pin(get(fleet, &link.client, self.path(other), via)).await?;
                }
            }
        }
        Ok(reply)
    }

    fn path(&self, version: &str) -> String {
        let (group, tail) = (self.question.target.api().group(), self.question.tail());
        let path = format!("/apis/{group}/{version}{tail}");
        let Some(timeout) = self.timeout_for_hub else { return path };
        format!(
            "{path}{}timeout={}ms",
            if tail.contains('?') { '&' } else { '?' },
            timeout.as_millis().max(1)
        )
    }
}

fn check_age(items: &Items, max_age: Duration) -> Result<(), Failure> {
    let message = match items.timestamps().min() {
        Some(None) => "a value has no timestamp, which --max-age needs".to_owned(),
        Some(Some(oldest)) if oldest.age() > max_age => {
            format!("a value is {} old, and --max-age is {max_age:?}", duration::age(oldest.age()))
        }
        _ => return Ok(()),
    };
    Err(Failure::new(Cause::Stale, &message))
}
