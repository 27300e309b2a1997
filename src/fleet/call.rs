//! One request to one member, and its reply within our limits.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use http::{StatusCode, Uri};

use super::Fleet;
use super::member::Link;
use crate::base::duration;
use crate::cluster::budget::Reservation;
use crate::cluster::http::Client;
use crate::cluster::objects::{self, Reply, charge};
use crate::model::answer::{
    Answer, COVERAGE_HEADER, Cause, Coverage, Failure, Items, external, status_message, warning,
};
use crate::model::query::{Api, Question, Via};

/// What an API server says of a group or version that it does not have.
const NO_SUCH_API: &str = "the server could not find the requested resource";

/// An answer, and its part of the budget. That is given back when the last query is done with it.
pub(super) struct Delivery {
    pub answer: Arc<Answer>,
    _reservation: Reservation,
}

/// All that decides what a call asks. A query makes one for each kind of member, not for each member.
#[derive(PartialEq, Eq)]
pub(super) struct Call {
    pub question: Arc<Question>,
    version: &'static str,
    /// Sent to a nested hub, so that it gives up on its members before we give up on it.
    nested_timeout: Option<Duration>,
    path: Result<Uri, Failure>,
}

pub(super) async fn get(fleet: &Fleet, client: &Client, path: &Uri, via: &Via) -> Result<Reply, Failure> {
    let response = client.send_built(path, || objects::blank_request(objects::JSON, via)).await?;
    Reply::read(response, &fleet.budget, fleet.settings.max_reply_size).await
}

impl Delivery {
    fn not_found(reply: Reply) -> Self {
        Self { answer: Arc::default(), _reservation: reply.reservation }
    }
}

fn denies_api(reply: &Reply) -> bool {
    reply.status == StatusCode::NOT_FOUND
        && status_message(&reply.body).is_none_or(|message| message == NO_SUCH_API)
}

pub(super) fn is_from_nested_hub(reply: &Reply) -> bool {
    reply.headers.contains_key(COVERAGE_HEADER)
}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.question.hash(state);
    }
}

impl Call {
    pub fn new(question: Arc<Question>, version: &'static str, nested_timeout: Option<Duration>) -> Self {
        Self { path: path(&question, version, nested_timeout), question, version, nested_timeout }
    }

    /// The time that a nested hub gets from a caller who waits for `patience`. It comes in steps, so that equal
    /// queries make equal calls.
    pub fn nested_timeout(fleet: &Fleet, patience: Duration) -> Duration {
        let step = (fleet.settings.member_timeout / 25).max(Duration::from_millis(1));
        let steps = (patience * 4 / 5).as_nanos() / step.as_nanos();
        step * u32::try_from(steps).unwrap_or(u32::MAX).min(20)
    }

    /// Whether a nested hub used up a time that was shortened for the sake of an impatient caller.
    pub fn was_cut_short(&self, fleet: &Fleet, took: Duration) -> bool {
        let usual = Self::nested_timeout(fleet, 2 * fleet.settings.member_timeout);
        // It keeps a sixth of that time back for answering.
        self.nested_timeout.is_some_and(|given| given < usual && took >= given * 2 / 3)
    }

    pub async fn make(&self, fleet: &Fleet, link: &Link) -> Result<Delivery, Failure> {
        let Self { question, .. } = self;
        let reply = self.send(fleet, link).await?;
        match reply.status {
            StatusCode::INTERNAL_SERVER_ERROR
                if question.target.api() == Api::External
                    && external::is_absent_scaled_object(&reply.body) =>
            {
                return Ok(Delivery::not_found(reply));
            }
            StatusCode::LOOP_DETECTED => return Ok(Delivery::not_found(reply)),
            StatusCode::OK | StatusCode::NOT_FOUND => {}
            _ => return Err(reply.refusal(&link.client)),
        }
        // An adapter that is sent our options finds no series, and a hub that is not uses its own.
        if is_from_nested_hub(&reply) != question.nested_rule.is_some() {
            link.doubt[question.target.api()].notify_one();
            return Err(Failure::new(Cause::Invalid, "it has just changed between an adapter and a hub"));
        }
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(Delivery::not_found(reply));
        }
        let mut answer = Answer::default();
        if let Some(coverage) = reply.headers.get(COVERAGE_HEADER) {
            answer.coverage = Coverage::from_name(coverage.as_bytes());
            answer.warnings =
                warning::from_headers(&reply.headers).iter().map(|w| link.client.redact(w)).collect();
        }
        let (question, max_weight) = (Arc::clone(question), fleet.settings.max_reply_size);
        let (items, mut reservation) =
            reply.parse(&link.client, move |body| Items::parse(&question, body, max_weight)).await?;
        fleet.settings.max_age.map_or(Ok(()), |max_age| check_age(&items, max_age))?;
        answer.items = items;
        charge(&mut reservation, answer.weight())?;
        Ok(Delivery { answer: Arc::new(answer), _reservation: reservation })
    }

    /// One call, unless the member has dropped the version since its discovery. That 404 must not pass for "no value".
    async fn send(&self, fleet: &Fleet, link: &Link) -> Result<Reply, Failure> {
        let (api, via) = (self.question.target.api(), &self.question.via);
        let mut reply = get(fleet, &link.client, self.path.as_ref().map_err(Failure::clone)?, via).await?;
        if denies_api(&reply) {
            link.doubt[api].notify_one();
            for other in api.versions() {
                if *other != self.version && denies_api(&reply) {
                    let path = path(&self.question, other, self.nested_timeout)?;
                    reply = Box::pin(get(fleet, &link.client, &path, via)).await?;
                }
            }
        }
        Ok(reply)
    }
}

fn path(question: &Question, version: &str, nested_timeout: Option<Duration>) -> Result<Uri, Failure> {
    let (group, tail) = (question.target.api().group(), question.tail());
    let separator = if tail.contains('?') { '&' } else { '?' };
    let timeout =
        nested_timeout.map(|timeout| format!("{separator}timeout={}ms", timeout.as_millis().max(1)));
    objects::uri(format!("/apis/{group}/{version}{tail}{}", timeout.unwrap_or_default()))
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
