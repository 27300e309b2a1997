//! How a member has been doing lately. It is logged when that changes, and not on every query.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::base::timestamp::Timestamp;
use crate::model::answer::Failure;
use crate::model::query::{Api, PerApi, Question};

/// A question that failed and was not asked again stops counting against the member after this long.
const FAILURES_COUNT_FOR: Duration = Duration::from_mins(2);
const QUIET_PERIOD: Duration = Duration::from_secs(30);
const MAX_FAILING_QUESTIONS: usize = 256;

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
    pub latency: Option<Duration>,
    pub last_success: Option<Timestamp>,
    pub last_error: Option<(Timestamp, Failure)>,
}

pub struct Health {
    name: Arc<str>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    apis: PerApi<ApiState>,
    /// By hash, with the time of the last failure.
    failing_questions: HashMap<u64, Instant>,
    summary: Summary,
    /// The worst condition logged since it was last ready. One failing metric among good ones must not fill the log.
    logged: Condition,
    /// When a recovery was last logged.
    recovered: Option<Timestamp>,
}

#[derive(Default)]
struct ApiState {
    is_served: bool,
    discovery: Option<Ending>,
    last_call: Option<Ending>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Answered,
    TimedOut,
    Failed,
}

impl ApiState {
    fn is_discovery_failing(&self) -> bool {
        self.discovery.is_some_and(|ending| ending != Ending::Answered)
    }

    fn works(&self) -> bool {
        self.last_call.map_or(self.is_served && !self.is_discovery_failing(), |call| call == Ending::Answered)
    }
}

impl Health {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self { name, state: Mutex::default() }
    }

    pub fn summary(&self) -> Summary {
        self.state.lock().summary.clone()
    }

    /// It takes both a query and discovery timing out to blame the whole API. One slow metric cannot.
    pub(super) fn is_hanging(&self, api: Api) -> bool {
        let state = &self.state.lock().apis[api];
        state.discovery == Some(Ending::TimedOut) && state.last_call == Some(Ending::TimedOut)
    }

    pub(super) fn works(&self, api: Api) -> bool {
        self.state.lock().apis[api].works()
    }

    /// Returns whether this question has only now begun to fail.
    pub(super) fn record_call(&self, question: &Question, result: Result<Duration, &Failure>) -> bool {
        let mut state = self.state.lock();
        state.apis[question.target.api()].last_call = Some(state.note(result));
        let failing = &mut state.failing_questions;
        let mut is_new = false;
        if result.is_err() || !failing.is_empty() {
            let key = failing.hasher().hash_one(question);
            is_new = failing.remove(&key).is_none() && result.is_err();
            if result.is_err() && failing.len() < MAX_FAILING_QUESTIONS {
                failing.insert(key, Instant::now());
            }
        }
        self.reassess(&mut state);
        is_new
    }

    /// A success says whether the API is served, and how long finding out took.
    pub(super) fn record_discovery(&self, api: Api, result: Result<(bool, Duration), &Failure>) {
        let mut state = self.state.lock();
        let ending = state.note(result.map(|(_, took)| took));
        state.failing_questions.retain(|_, failed| failed.elapsed() < FAILURES_COUNT_FOR);
        let has_failing_questions = !state.failing_questions.is_empty();
        let api = &mut state.apis[api];
        // A call from before discovery changed, or that nobody has repeated, no longer says how the API is.
        let is_outdated = |call: &mut Ending| match (result, *call) {
            (Ok((is_served, _)), Ending::Answered) => !is_served,
            (Ok(_), _) => !has_failing_questions || api.discovery != Some(Ending::Answered),
            (Err(_), call) => call == Ending::Answered && api.discovery == Some(Ending::Answered),
        };
        api.last_call.take_if(is_outdated);
        api.is_served = result.map_or(api.is_served, |(is_served, _)| is_served);
        api.discovery = Some(ending);
        self.reassess(&mut state);
    }

    fn reassess(&self, state: &mut State) {
        let has_trouble =
            !state.failing_questions.is_empty() || state.apis.iter().any(|(_, a)| a.is_discovery_failing());
        let condition = match state.apis.iter().any(|(_, api)| api.works()) {
            _ if !has_trouble => Condition::Ready,
            true => Condition::Degraded,
            false => Condition::Failed,
        };
        state.summary.condition = condition;
        match &state.summary.last_error {
            Some((_, failure)) if condition > state.logged => {
                warn!(member = %self.name, state = ?condition, cause = %failure, "a member is failing");
            }
            // A member that fails again just after recovering must stay well for a while before that is news.
            Some((failed, _))
                if failed.age() < QUIET_PERIOD
                    && state.recovered.is_some_and(|at| failed.since(at) < QUIET_PERIOD) =>
            {
                return;
            }
            _ if condition == Condition::Ready && state.logged != condition => {
                state.recovered = Some(Timestamp::now());
                info!(member = %self.name, "a member has recovered");
            }
            _ => return,
        }
        state.logged = condition;
    }
}

impl State {
    fn note(&mut self, result: Result<Duration, &Failure>) -> Ending {
        match result {
            Ok(took) => {
                (self.summary.latency, self.summary.last_success) = (Some(took), Some(Timestamp::now()));
                Ending::Answered
            }
            Err(failure) => {
                self.summary.last_error = Some((Timestamp::now(), failure.clone()));
                if failure.is_timeout() { Ending::TimedOut } else { Ending::Failed }
            }
        }
    }
}
