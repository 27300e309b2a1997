//! Whether a query leads to a call, and how long it waits for it.
//!
//! Equal queries share a call, and no failure is retried, so callers set the most calls that a member gets. One that
//! times out or says 429 gets fewer, through a back-off at the narrowest level that fits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{Backoff, MemberState, Strike};
use crate::base::fair::Limit;
use crate::fleet::calls::call::Call;
use crate::model::answer::{Cause, Failure};

/// For one API and namespace. Callers that hang up leave their calls running, so the limit on requests is no bound.
pub(super) const MAX_CALLS: usize = 1024;
pub(super) const MAX_BACKOFFS: usize = 256;
/// A query that has timed out only once is waited for again after this long, as on an HPA's next turn.
const DOUBT_LASTS: Duration = Duration::from_secs(10);
const LONGEST_BRIEF_WAIT: Duration = Duration::from_millis(200);
const FLOOD_COUNTS_FOR: Duration = Duration::from_mins(1);
const BETWEEN_CHECKS: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Calls {
    /// With when each began, and its lane, which is one API and namespace.
    underway: HashMap<Arc<Call>, (Instant, u64)>,
    /// By query or by lane.
    backoffs: HashMap<u64, Backoff>,
    /// For everything, while the member's `/apis` is under strain too.
    general: Option<Backoff>,
    next_check: Option<Instant>,
    /// When a reply of its was last too large.
    flooded_at: Option<Instant>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// Make the call.
    Call(Wait),
    /// An equal call is underway.
    Join(Wait),
    Refuse(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    ToTheEnd,
    /// It will probably hang. This is long enough to find a member that is back, and the call goes on without us.
    Until(Instant),
}

#[derive(Clone, Copy)]
pub enum CallEnd<'a> {
    Answered {
        took: Duration,
    },
    Failed {
        failure: &'a Failure,
        jitter: f64,
    },
    /// It says nothing of the member: a caller's hurry or a limit of ours spoiled it, or its task has gone.
    Void,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct AfterCall {
    /// Ask for its `/apis`, and tell [`MemberState::on_strain_check`].
    pub check: bool,
    /// Read the API's discovery ahead of time.
    pub reprobe: bool,
}

impl Calls {
    /// It seldom has to count, and then the bound on all members' calls bounds a query's counting.
    fn is_full(&self, lane: u64) -> bool {
        self.underway.len() >= MAX_CALLS
            && self.underway.values().filter(|(_, other)| *other == lane).count() >= MAX_CALLS
    }

    fn strike(&mut self, key: u64, strike: Strike<'_>, now: Instant) {
        let after = Backoff::after(self.backoffs.remove(&key), strike, now);
        if self.backoffs.len() >= MAX_BACKOFFS {
            let oldest =
                self.backoffs.iter().min_by_key(|(_, backoff)| backoff.struck_at).map(|(key, _)| *key);
            oldest.and_then(|key| self.backoffs.remove(&key));
        }
        self.backoffs.insert(key, after);
    }

    fn backoff(&self, key: u64, now: Instant) -> Option<&Backoff> {
        self.backoffs.get(&key).filter(|backoff| !backoff.is_forgotten(now))
    }

    /// A member that had gone silent altogether is back, so what timed out meanwhile is asked again at once.
    pub fn on_discovery(&mut self, has_worked: bool, now: Instant) {
        let is_back = self.general.take_if(|general| has_worked && general.failure.is_timeout()).is_some();
        self.backoffs
            .retain(|_, backoff| !(backoff.is_forgotten(now) || is_back && backoff.failure.is_timeout()));
    }
}

impl MemberState {
    /// After [`Admission::Call`], [`Self::on_call_end`] must follow.
    pub fn on_query(&mut self, call: &Arc<Call>, now: Instant) -> Admission {
        let calls = &mut self.calls;
        let own = calls.backoff(call.member_query.id(), now);
        let general = calls.general.as_ref().filter(|general| !general.is_forgotten(now));
        let is_doubted = own.is_some_and(|own| own.strikes > 1 || now - own.struck_at < DOUBT_LASTS)
            || general.is_some_and(|general| general.failure.is_timeout());
        let brief = LONGEST_BRIEF_WAIT.min(self.timeout / 10);
        let wait = |began| if is_doubted { Wait::Until(began + brief) } else { Wait::ToTheEnd };
        if let Some((began, _)) = calls.underway.get(call) {
            return Admission::Join(wait(*began));
        }
        let backoffs = [own, calls.backoff(call.lane, now), general];
        if let Some(Backoff { failure, .. }) =
            backoffs.into_iter().flatten().find(|backoff| backoff.is_paused(now))
        {
            self.health.on_still_failing(&call.member_query, now);
            return Admission::Refuse(failure.clone());
        }
        if calls.is_full(call.lane) {
            return Admission::Refuse(Failure::crowded(Limit::Calls));
        }
        calls.underway.insert(Arc::clone(call), (now, call.lane));
        Admission::Call(wait(now))
    }

    pub fn on_call_end(&mut self, call: &Call, end: CallEnd<'_>, now: Instant) -> AfterCall {
        let (calls, member_query) = (&mut self.calls, call.member_query.id());
        let Some((began, _)) = calls.underway.remove(call) else { return AfterCall::default() };
        let (failure, jitter) = match end {
            CallEnd::Void => return AfterCall::default(),
            CallEnd::Failed { failure, jitter } => (failure, jitter),
            CallEnd::Answered { took } => {
                calls.general.take_if(|general| general.is_ended_by_answer(began));
                for key in [member_query, call.lane] {
                    if calls.backoffs.get(&key).is_some_and(|backoff| backoff.is_ended_by_answer(began)) {
                        calls.backoffs.remove(&key);
                    }
                }
                self.api_server.answers = true;
                self.health.on_answer(&call.member_query, took, now);
                return AfterCall::default();
            }
        };
        let is_known_to_hang = failure.is_timeout() && calls.backoff(member_query, now).is_some();
        let is_news = self.health.on_failure(&call.member_query, failure, !is_known_to_hang, now);
        calls.flooded_at = calls.flooded_at.max((failure.cause == Cause::TooLarge).then_some(now));
        if !failure.is_strain() {
            calls.backoffs.remove(&member_query);
            return AfterCall { check: false, reprobe: is_news };
        }
        let strike = Strike { failure, began, jitter };
        // One metric that always hangs must not shut out the rest of its namespace.
        if !is_known_to_hang {
            calls.strike(call.lane, strike, now);
        }
        if failure.is_timeout() {
            calls.strike(member_query, strike, now);
        }
        let check = calls.next_check.is_none_or(|at| at <= now)
            && !calls.general.as_ref().is_some_and(|all| all.is_paused(now));
        if check {
            calls.next_check = Some(now + self.timeout + BETWEEN_CHECKS);
        }
        AfterCall { check, reprobe: false }
    }

    /// If so, a reply of its that finds no room is its own failure, and no reason to refuse a whole query.
    pub fn floods(&self, now: Instant) -> bool {
        self.calls.flooded_at.is_some_and(|at| now - at < FLOOD_COUNTS_FOR)
    }

    /// With what its `/apis` met, if that was strain too.
    pub fn on_strain_check(&mut self, strike: Option<Strike<'_>>, now: Instant) {
        let before = self.calls.general.take();
        self.calls.general = strike.map(|strike| Backoff::after(before, strike, now));
    }
}
