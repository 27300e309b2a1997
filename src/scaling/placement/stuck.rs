//! When pods that do not run count as stuck, and how many a member can then be relied on for.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Found, Shortfall, State};

/// A Deployment's default.
const PROGRESS_DEADLINE: Duration = Duration::from_mins(10);
/// Pods in a crash loop are ready now and then. So more are relied on only once they have been ready for this long, or
/// for `failoverAfter` if that is shorter.
const RECOVERY: Duration = Duration::from_mins(1);
const MOST_BATCHES: usize = 16;

/// By our own clock, since a member's may be wrong.
#[derive(Clone, Default)]
pub(super) struct StuckTimers {
    /// How many pods began to be blocked or failing when, the oldest first. Those are taken to recover first.
    troubled: VecDeque<(u32, Instant)>,
    /// The most that have lately been failing, and since when fewer have been.
    failing: (u32, Option<Instant>),
    /// Since when pods have been starting and none has got ready, and how many were ready then.
    stalled: Option<(Instant, u32)>,
    last_failing: u32,
    /// How many pods had ended in failure at the last look, and when that last rose.
    ended: Option<u32>,
    ended_at: Option<Instant>,
    stuck: Option<Stuck>,
    /// Since when an unhealthy member has done better than its `room`.
    recovering_since: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Stuck {
    /// `Full` or `Unhealthy`.
    pub state: State,
    /// The pods that it can be relied on to run.
    pub room: u32,
    pub message: String,
}

impl StuckTimers {
    /// For a new leader, which knows only the state that the member had.
    pub fn resuming(state: State, found: &Found) -> Self {
        let is_stuck = state.is_stuck() && found.shortfall.count() > 0;
        Self {
            stuck: is_stuck.then(|| Stuck { state, room: found.ready, message: String::new() }),
            ..Self::default()
        }
    }

    /// Returns whether pods are stuck, and when that may change with no news.
    pub fn see(&mut self, found: &Found, wait: Duration, now: Instant) -> (Option<Stuck>, Option<Instant>) {
        let short = &self.with_replacements(&found.shortfall, wait, now);
        if self.failing.1.is_some_and(|since| since + wait.min(RECOVERY) <= now) {
            self.failing = (0, None);
            self.count_troubled(short.blocked + self.last_failing, now);
        }
        let (most, fewer_since) = self.failing;
        self.failing = (most.max(short.failing), (short.failing < most).then(|| fewer_since.unwrap_or(now)));
        self.last_failing = short.failing;
        self.count_troubled(short.blocked + self.failing.0, now);
        let stalled = self.stalled.filter(|(_, ready)| found.ready <= *ready).map_or(now, |(since, _)| since);
        self.stalled = (short.starting > 0).then_some((stalled, found.ready));
        let troubled_at = self.troubled.front().map(|(_, since)| *since + wait);
        let stalled_at = self
            .stalled
            .map(|(since, _)| since + wait.max(short.progress_deadline.unwrap_or(PROGRESS_DEADLINE)));
        let has_come = |at: Option<Instant>| at.is_some_and(|at| at <= now);

        let was = self.stuck.take();
        let was_unhealthy = was.clone().filter(|was| was.state == State::Unhealthy);
        let counts_now = was.is_some() || has_come(troubled_at);
        let is_better =
            was_unhealthy.as_ref().is_some_and(|was| found.ready > was.room || short.count() == 0);
        self.recovering_since = is_better.then(|| self.recovering_since.unwrap_or(now));
        let recovered_at = self.recovering_since.map(|since| since + wait.min(RECOVERY));
        self.recovering_since.take_if(|_| has_come(recovered_at));
        let said = |otherwise: &str| {
            short.example.as_ref().map_or(otherwise.into(), |trouble| trouble.message.clone())
        };
        let unhealthy = || Stuck {
            state: State::Unhealthy,
            room: found.ready,
            message: format!(
                "some of its pods do not run: {}",
                said("they have not got ready within the progress deadline")
            ),
        };
        self.stuck = match was_unhealthy {
            Some(was) if is_better && !has_come(recovered_at) && !was.message.is_empty() => Some(was),
            Some(_) if short.failing + short.starting > 0 => Some(unhealthy()),
            _ if counts_now && short.failing > 0 || has_come(stalled_at) => Some(unhealthy()),
            _ if counts_now && short.blocked > 0 => Some(Stuck {
                state: State::Full,
                room: found.ready + short.starting,
                message: format!(
                    "some of its pods cannot be created or scheduled: {}",
                    said("they do not exist")
                ),
            }),
            _ => None,
        };
        let due = [troubled_at, stalled_at, recovered_at].into_iter().flatten().filter(|at| *at > now).min();
        (self.stuck.clone(), due)
    }

    /// Pods that are evicted or rejected as soon as they are made always look as if they were starting.
    fn with_replacements(&mut self, short: &Shortfall, wait: Duration, now: Instant) -> Shortfall {
        if self.ended.replace(short.ended).is_some_and(|before| before < short.ended) {
            self.ended_at = Some(now);
        }
        if self.ended_at.is_none_or(|at| at + wait.min(RECOVERY) <= now) {
            return short.clone();
        }
        let example = short.example.clone().or_else(|| short.why_ended.clone());
        Shortfall { blocked: 0, failing: short.count(), starting: 0, example, ..short.clone() }
    }

    pub fn room(&self) -> Option<u32> {
        self.stuck.as_ref().map(|stuck| stuck.room)
    }

    fn count_troubled(&mut self, count: u32, now: Instant) {
        let known: u32 = self.troubled.iter().map(|(pods, _)| pods).sum();
        if count > known {
            let is_full = self.troubled.len() >= MOST_BATCHES;
            let merged = self.troubled.pop_back_if(|_| is_full).map_or(0, |(pods, _)| pods);
            self.troubled.push_back((count - known + merged, now));
        }
        let mut recovered = known.saturating_sub(count);
        while let Some((pods, _)) = self.troubled.pop_front_if(|(pods, _)| *pods <= recovered) {
            recovered -= pods;
        }
        if let Some((pods, _)) = self.troubled.front_mut() {
            *pods -= recovered;
        }
    }
}
