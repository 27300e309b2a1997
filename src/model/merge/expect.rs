//! Whether a member that has no value has failed.
//!
//! An adapter that has lost its series answers as one that never had them, so only its history can tell.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::stake::EMPTIED_WITHIN;
use super::{Held, Outcome, Stake};
use crate::base::duration;
use crate::base::moment::{Moment, millis};
use crate::base::timestamp::Timestamp;
use crate::model::answer::{Answer, Cause, Failure};
use crate::model::query::{EXPECT_LABEL, Expect};

/// Giving up is told for this share of `--expect-for`: by default a minute, in which every HPA asks.
const TOLD_FOR_SHARE: u64 = 15;

/// What came of asking a member.
#[derive(Clone, Debug)]
pub enum Seen<V = Arc<Answer>> {
    Value(V),
    /// A 404, an empty list or the like.
    NoValue(Arc<Answer>),
    /// It was last known not to serve the API, and may have failed since.
    NotServing(Option<Failure>),
    /// It turned away a request that had already passed through it.
    Loop,
    Failed(Failure),
}

/// What one query expects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub expect: Expect,
    pub expect_for: Duration,
    pub hold_for: Duration,
    /// To count load that has moved twice is the safe side for a total, and for nothing else.
    pub holds_absent: bool,
    /// A FleetWorkload counts on the member, so no FederatedHPA is correcting for it.
    pub has_share: bool,
}

/// One member's past with one question.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub asked_at: Moment,
    /// When it last had a value.
    #[serde(skip_serializing_if = "Option::is_none")]
    value_at: Option<Moment>,
    /// When it last answered without one, if that is since.
    #[serde(skip_serializing_if = "Option::is_none")]
    empty_at: Option<Moment>,
    /// For how long it has done so. Time in which it failed does not count.
    empty_millis: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    /// It has a value for the first time, or after answering without one.
    Gained,
    /// It has stopped having a value, or stopped answering.
    Worsened,
    GivenUp,
    /// Its value went with its pods.
    Released,
}

impl Seen {
    pub fn of(answer: Arc<Answer>) -> Self {
        if answer.items.count() > 0 { Self::Value(answer) } else { Self::NoValue(answer) }
    }
}

impl<V> Seen<V> {
    pub fn failure(&self) -> Option<&Failure> {
        match self {
            Self::Failed(failure) | Self::NotServing(Some(failure)) => Some(failure),
            _ => None,
        }
    }

    pub fn and_then<W>(self, convert: impl FnOnce(V) -> Seen<W>) -> Seen<W> {
        match self {
            Self::Value(value) => convert(value),
            Self::NoValue(answer) => Seen::NoValue(answer),
            Self::NotServing(failure) => Seen::NotServing(failure),
            Self::Loop => Seen::Loop,
            Self::Failed(failure) => Seen::Failed(failure),
        }
    }
}

impl Default for History {
    fn default() -> Self {
        Self { asked_at: Moment::EARLIEST, value_at: None, empty_at: None, empty_millis: 0 }
    }
}

impl History {
    pub fn note<V>(&mut self, seen: &Seen<V>, now: Moment, expect_for: Duration) -> Change {
        let (before, now) = (*self, now.max(self.asked_at));
        self.asked_at = now;
        let had_value = before.value_at == Some(before.asked_at) && before.empty_at.is_none();
        let was_empty = before.empty_at == Some(before.asked_at);
        match seen {
            Seen::Value(_) => {
                *self = Self { value_at: Some(now), asked_at: now, ..Self::default() };
                if before.empty_at.is_some() || before.value_at.is_none() {
                    Change::Gained
                } else {
                    Change::None
                }
            }
            _ if seen.failure().is_some() => {
                if had_value || was_empty {
                    Change::Worsened
                } else {
                    Change::None
                }
            }
            _ => {
                self.empty_at = Some(now);
                if was_empty && self.value_at.is_some() {
                    self.empty_millis = self.empty_millis.saturating_add(millis(now.since(before.asked_at)));
                }
                if before.is_recent(expect_for) && !self.is_recent(expect_for) {
                    // However long the last gap was, the time for telling of it begins now.
                    self.empty_millis = millis(expect_for);
                    return Change::GivenUp;
                }
                if had_value { Change::Worsened } else { Change::None }
            }
        }
    }

    /// Stops expecting a value that went with the member's pods. Returns whether there was one.
    pub fn release(&mut self, stake: Stake, expect_for: Duration) -> bool {
        let (Stake::Emptied(emptied), Some(last)) = (stake, self.value_at) else { return false };
        let went_with_pods =
            self.empty_at.is_some() && last.since(emptied).max(emptied.since(last)) <= EMPTIED_WITHIN;
        let is_released = went_with_pods && self.is_recent(expect_for);
        if is_released {
            // Past the time for telling of it, too.
            self.empty_millis = millis(expect_for).saturating_mul(2);
        }
        is_released
    }

    /// A question that nobody has asked for `expect_for` expects nothing.
    #[must_use]
    pub fn aged(self, now: Moment, expect_for: Duration) -> Self {
        if now.since(self.asked_at) < expect_for {
            self
        } else {
            Self { value_at: None, empty_millis: 0, ..self }
        }
    }

    /// What two replicas know between them. One that never saw the value cannot make the other forget it.
    #[must_use]
    pub fn merged(self, other: Self) -> Self {
        let value_at = self.value_at.max(other.value_at);
        let since_that_value = [self, other].into_iter().filter(|one| one.value_at == value_at);
        let empty_at = |one: Self| one.empty_at.filter(|at| one.value_at == value_at || Some(*at) > value_at);
        Self {
            asked_at: self.asked_at.max(other.asked_at),
            value_at,
            empty_at: empty_at(self).max(empty_at(other)),
            empty_millis: since_that_value.map(|one| one.empty_millis).max().unwrap_or_default(),
        }
    }

    /// The latest time in it.
    pub fn latest(self) -> Moment {
        self.value_at.max(self.empty_at).map_or(self.asked_at, |at| at.max(self.asked_at))
    }

    pub fn is_recent(self, expect_for: Duration) -> bool {
        self.value_at.is_some() && self.empty_millis < millis(expect_for)
    }

    fn is_expected(self, terms: Terms) -> bool {
        match terms.expect {
            Expect::Recent => self.is_recent(terms.expect_for),
            Expect::All => true,
            Expect::None => false,
        }
    }

    /// Its last answer had no value, and that is all right.
    pub fn is_rightly_empty(self, terms: Terms) -> bool {
        self.empty_at.is_some() && !self.is_expected(terms)
    }

    /// `seen` has been noted. `last_value` gives the member's last answer that had one, if that is young enough.
    pub fn outcome(
        self,
        seen: Seen,
        terms: Terms,
        now: Moment,
        last_value: impl FnOnce() -> Option<Held>,
    ) -> Outcome {
        let is_expected = self.is_expected(terms);
        let failure = match seen {
            Seen::Value(answer) => return Outcome::Answered(answer),
            Seen::Loop => return Outcome::Answered(Arc::default()),
            Seen::NoValue(answer) if !is_expected => return self.unexpected(answer, terms),
            Seen::NotServing(_) if !is_expected => return self.unexpected(Arc::default(), terms),
            Seen::NoValue(_) | Seen::NotServing(None) => self.absence(terms),
            Seen::Failed(failure) | Seen::NotServing(Some(failure)) => failure,
        };
        let held = match self.empty_at {
            _ if !failure.allows_holding() && !terms.has_share => None,
            None => last_value(),
            Some(_) if is_expected => terms.holds_absent.then(last_value).flatten(),
            Some(at) => Some(Held { answer: Arc::default(), age: now.since(at) })
                .filter(|held| held.age < terms.hold_for),
        };
        Outcome::Failed(failure, held)
    }

    fn unexpected(self, answer: Arc<Answer>, terms: Terms) -> Outcome {
        let limit = millis(terms.expect_for);
        let is_news = terms.expect == Expect::Recent && self.empty_millis <= limit + limit / TOLD_FOR_SHARE;
        match self.value_at.filter(|_| is_news && limit > 0) {
            Some(at) => Outcome::GivenUp(answer, at.into()),
            None => Outcome::Answered(answer),
        }
    }

    /// It holds no age, so that a status that quotes it stays the same.
    fn absence(self, terms: Terms) -> Failure {
        let past = self.value_at.map_or_else(
            || "it has not had one lately".into(),
            |at| format!("it last had one at {}", Timestamp::from(at)),
        );
        let remedy = if terms.expect == Expect::All {
            format!("If it should have none, deselect it or stop using {EXPECT_LABEL}=all")
        } else {
            format!(
                "If it should have none, wait {} or use {EXPECT_LABEL}=none",
                duration::age(terms.expect_for)
            )
        };
        Failure::new(Cause::Absent, &format!("its value is absent; {past}. {remedy}"))
    }
}

#[cfg(test)]
mod tests;
