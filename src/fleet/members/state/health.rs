//! How a member has been doing lately. It is news when that changes, and not on every query.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::MemberState;
use crate::model::answer::Failure;
use crate::model::query::{Api, MemberQuery, PerApi};

/// A query that failed and was not asked again stops counting against the member after this long.
const FAILURES_COUNT_FOR: Duration = Duration::from_mins(2);
const QUIET_PERIOD: Duration = Duration::from_secs(30);
const MAX_QUERIES: usize = 256;

/// The worse sorts last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Condition {
    #[default]
    Ready,
    /// Some of its APIs or queries fail.
    Degraded,
    /// Nothing that it was last asked has worked.
    Failed,
}

#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub condition: Condition,
    /// The queries to which it lacks an expected value.
    pub absent_values: usize,
    pub latency: Option<Duration>,
    pub last_success: Option<Instant>,
    pub last_error: Option<(Instant, Failure)>,
}

/// What is worth a log line.
#[derive(Debug, PartialEq, Eq)]
pub enum News {
    Failing(Condition, Failure),
    Recovered,
    /// It counts as ready again, though what failed has never been seen to work.
    NoLongerAsked,
}

#[derive(Default)]
pub(super) struct Health {
    apis: PerApi<ApiHealth>,
    failing: MemberQueries,
    absent: MemberQueries,
    /// The last trouble to end was a query that nobody asks any more.
    has_lapsed: bool,
    summary: Summary,
    /// The worst condition told since it was last ready. One failing metric among good ones must not fill the log.
    told: Condition,
    told_ready_at: Option<Instant>,
}

#[derive(Default)]
struct ApiHealth {
    is_served: bool,
    discovery: Option<Ending>,
    last_call: Option<Ending>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Answered,
    Failed,
}

/// A bounded set of queries, by hash, with when each was last added.
#[derive(Default)]
struct MemberQueries(HashMap<u64, Instant>);

impl MemberQueries {
    /// Returns whether it was not there before.
    fn add(&mut self, member_query: &MemberQuery, now: Instant) -> bool {
        let key = member_query.id();
        let is_new = !self.0.contains_key(&key);
        if !is_new || self.0.len() < MAX_QUERIES {
            self.0.insert(key, now);
        }
        is_new
    }

    fn remove(&mut self, member_query: &MemberQuery) -> bool {
        !self.is_empty() && self.0.remove(&member_query.id()).is_some()
    }

    /// Returns whether any went.
    fn expire(&mut self, now: Instant) -> bool {
        self.0.extract_if(|_, at| now - *at >= FAILURES_COUNT_FOR).count() > 0
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl ApiHealth {
    fn is_discovery_failing(&self) -> bool {
        self.discovery.is_some_and(|ending| ending != Ending::Answered)
    }

    fn works(&self) -> bool {
        self.last_call.map_or(self.is_served && !self.is_discovery_failing(), |call| call == Ending::Answered)
    }
}

impl MemberState {
    pub fn summary(&self) -> Summary {
        let Health { absent, summary, .. } = &self.health;
        let least = if absent.is_empty() { Condition::Ready } else { Condition::Degraded };
        Summary {
            condition: self.health.condition().max(least),
            absent_values: absent.0.len(),
            ..summary.clone()
        }
    }

    /// A query has missed its value. Returns whether that is news.
    pub fn on_absent(&mut self, member_query: &MemberQuery, failure: &Failure, now: Instant) -> bool {
        let health = &mut self.health;
        if health.condition() == Condition::Ready {
            health.summary.last_error = Some((now, failure.clone()));
        }
        let has_room = health.absent.0.len() < MAX_QUERIES;
        health.absent.add(member_query, now) && has_room
    }

    /// The value is back, or has been given up. Returns whether it was missed.
    pub fn on_no_longer_absent(&mut self, member_query: &MemberQuery) -> bool {
        self.health.absent.remove(member_query)
    }

    pub fn discovery_failure(&self, api: Api) -> Option<Failure> {
        let (_, failure) = self.health.summary.last_error.as_ref()?;
        self.health.apis[api].is_discovery_failing().then(|| failure.clone())
    }

    pub fn works(&self, api: Api) -> bool {
        self.health.apis[api].works()
    }

    /// To be asked after each event. It gives each piece of news once.
    pub fn news(&mut self, now: Instant) -> Option<News> {
        let health = &mut self.health;
        let (failed_at, failure) = health.summary.last_error.as_ref()?;
        let condition = health.condition();
        // A member that fails again just after recovering must stay well for a while before that is news.
        let is_flapping = now - *failed_at < QUIET_PERIOD
            && health.told_ready_at.is_some_and(|at| *failed_at - at < QUIET_PERIOD);
        let news = if condition > health.told {
            News::Failing(condition, failure.clone())
        } else if condition == Condition::Ready && health.told != condition && !is_flapping {
            health.told_ready_at = Some(now);
            if health.has_lapsed { News::NoLongerAsked } else { News::Recovered }
        } else {
            return None;
        };
        health.told = condition;
        Some(news)
    }
}

impl Health {
    fn condition(&self) -> Condition {
        let has_trouble = !self.failing.is_empty() || self.apis.iter().any(|(_, a)| a.is_discovery_failing());
        match self.apis.iter().any(|(_, api)| api.works()) {
            _ if !has_trouble => Condition::Ready,
            true => Condition::Degraded,
            false => Condition::Failed,
        }
    }

    pub fn on_answer(&mut self, member_query: &MemberQuery, took: Duration, now: Instant) {
        self.apis[member_query.target.api()].last_call = Some(self.note(Ok(took), now));
        self.has_lapsed &= !self.failing.remove(member_query);
    }

    /// Returns whether this query has only now begun to fail.
    pub fn on_failure(
        &mut self,
        member_query: &MemberQuery,
        failure: &Failure,
        speaks_for_api: bool,
        now: Instant,
    ) -> bool {
        let ending = self.note(Err(failure), now);
        if speaks_for_api {
            self.apis[member_query.target.api()].last_call = Some(ending);
        }
        self.failing.add(member_query, now)
    }

    /// A query has failed with no call of its own.
    pub fn on_still_failing(&mut self, member_query: &MemberQuery, now: Instant) {
        self.failing.add(member_query, now);
    }

    /// A success says whether the API is served.
    pub fn on_discovery(&mut self, api: Api, result: Result<bool, &Failure>, took: Duration, now: Instant) {
        let ending = self.note(result.map(|_| took), now);
        self.absent.expire(now);
        let has_expired = self.failing.expire(now);
        let (api, has_failing_questions) = (&mut self.apis[api], !self.failing.is_empty());
        self.has_lapsed = (self.has_lapsed || has_expired) && !api.is_discovery_failing();
        // A call from before discovery changed, or that nobody has repeated, no longer says how the API is.
        let is_outdated = |call: &mut Ending| match (result, *call) {
            (Ok(is_served), Ending::Answered) => !is_served,
            (Ok(_), _) => !has_failing_questions || api.discovery != Some(Ending::Answered),
            (Err(_), call) => call == Ending::Answered && api.discovery == Some(Ending::Answered),
        };
        api.last_call.take_if(is_outdated);
        api.is_served = result.unwrap_or(api.is_served);
        api.discovery = Some(ending);
    }

    /// Only discovery stays, which has just been read from the new cluster, or is about to be.
    pub fn on_other_cluster(&mut self) {
        let apis = PerApi::from_fn(|api| ApiHealth { last_call: None, ..self.apis[api] });
        let is_failing = apis.iter().any(|(_, api)| api.is_discovery_failing());
        let last_error = self.summary.last_error.take().filter(|_| is_failing);
        *self = Self { apis, summary: Summary { last_error, ..self.summary.clone() }, ..Self::default() };
    }

    fn note(&mut self, result: Result<Duration, &Failure>, now: Instant) -> Ending {
        match result {
            Ok(took) => {
                (self.summary.latency, self.summary.last_success) = (Some(took), Some(now));
                Ending::Answered
            }
            Err(failure) => {
                self.summary.last_error = Some((now, failure.clone()));
                Ending::Failed
            }
        }
    }
}
