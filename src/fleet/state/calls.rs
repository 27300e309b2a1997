//! Whether a query leads to a call, and whether anyone waits for it.
//!
//! A call is absent, underway or hanging. Equal queries share one that is underway. One that times out hangs: it is
//! retried in the background, and queries do not wait for it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::MemberState;
use crate::fleet::call::Call;
use crate::model::answer::{Cause, Failure};

/// Callers that hang up leave their calls running, so the limit on requests does not bound these.
pub(super) const MAX_CALLS: usize = 1024;
pub(super) const MAX_HANGING: usize = 64;
/// A call that hangs is retried until nobody has asked for it for this long: four HPA periods.
const INTEREST_LASTS: Duration = Duration::from_mins(1);

pub(super) enum CallState {
    Underway,
    Hanging { last_asked: Instant },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// Make the call, and wait for it.
    Call,
    /// Wait for an equal call that is underway.
    Join,
    /// Fail at once, but make the call, which may be the one that finds the member back.
    CallInBackground(Failure),
    Refuse(Failure),
}

#[derive(Clone, Copy)]
pub enum CallEnd<'a> {
    Answered {
        took: Duration,
    },
    Failed(&'a Failure),
    /// It says nothing of the member: a caller's hurry spoiled it, or its task has gone.
    Void,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct AfterCall {
    /// The call now hangs. Repeat it until it ends otherwise, or [`MemberState::retry_until`] has passed.
    pub retry: bool,
    /// Read the API's discovery ahead of time.
    pub reprobe: bool,
}

impl MemberState {
    /// After either kind of call, [`Self::on_call_end`] must follow.
    pub fn on_query(&mut self, call: &Arc<Call>, now: Instant) -> Admission {
        let is_api_hanging = self.health.is_hanging(call.question.target.api());
        let (count, timeout) = (self.calls.len(), self.timeout);
        match self.calls.get_mut(call) {
            Some(CallState::Underway) if is_api_hanging => Admission::Refuse(Failure::timeout(timeout)),
            Some(CallState::Underway) => Admission::Join,
            Some(CallState::Hanging { last_asked }) => {
                *last_asked = now;
                self.health.on_still_failing(&call.question, now);
                Admission::Refuse(Failure::timeout(timeout))
            }
            None if is_api_hanging && count >= MAX_HANGING => Admission::Refuse(Failure::timeout(timeout)),
            None if count >= MAX_CALLS => Admission::Refuse(Failure::new(
                Cause::Overloaded,
                &format!("it has {count} calls of ours unanswered"),
            )),
            None => {
                self.calls.insert(Arc::clone(call), CallState::Underway);
                if is_api_hanging {
                    Admission::CallInBackground(Failure::timeout(timeout))
                } else {
                    Admission::Call
                }
            }
        }
    }

    pub fn on_call_end(&mut self, call: &Arc<Call>, end: CallEnd<'_>, now: Instant) -> AfterCall {
        self.calls.remove(call);
        match end {
            CallEnd::Answered { took } => {
                self.api_server.answers = true;
                self.health.on_answer(&call.question, took, now);
                AfterCall::default()
            }
            CallEnd::Failed(failure) => {
                let is_news = self.health.on_failure(&call.question, failure, now);
                let hanging = self.calls.values().filter(|state| matches!(state, CallState::Hanging { .. }));
                let retry = failure.is_timeout() && hanging.count() < MAX_HANGING;
                if retry {
                    self.calls.insert(Arc::clone(call), CallState::Hanging { last_asked: now });
                }
                AfterCall { retry, reprobe: is_news || retry }
            }
            CallEnd::Void => AfterCall::default(),
        }
    }

    /// It moves on with each query for the call. `None` once nobody is interested.
    pub fn retry_until(&self, call: &Call, now: Instant) -> Option<Instant> {
        match self.calls.get(call)? {
            CallState::Hanging { last_asked } => Some(*last_asked + INTEREST_LASTS).filter(|end| *end > now),
            CallState::Underway => None,
        }
    }
}
