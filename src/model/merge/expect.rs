//! Whether a member that has no value has failed.
//!
//! An adapter that has lost its series answers as one that never had them, so only its history can tell.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Held, HoldOverride, Outcome, Terms};
use crate::base::duration;
use crate::base::moment::{Moment, millis};
use crate::base::timestamp::Timestamp;
use crate::model::answer::{Answer, Cause, Failure};
use crate::model::query::{EXPECT_LABEL, Expect};

/// Giving up is told for this share of the time that a value was expected: by default a minute or more, in which
/// every HPA asks.
const TOLD_FOR_SHARE: u64 = 15;
/// A value that vanishes this close to a member's last pod went with it.
const EMPTIED_WITHIN: Duration = Duration::from_mins(5);
/// In place of the time without a value, once no query is to expect one.
const RELEASED: u64 = u64::MAX;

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

/// One member's past with one query. Queries with different terms share it.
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
    pub fn release(&mut self, hold_override: HoldOverride) -> bool {
        let (HoldOverride::Emptied(emptied), Some(last)) = (hold_override, self.value_at) else {
            return false;
        };
        let went_with_pods =
            self.empty_at.is_some() && last.since(emptied).max(emptied.since(last)) <= EMPTIED_WITHIN;
        let is_released = went_with_pods && self.empty_millis != RELEASED;
        if is_released {
            self.empty_millis = RELEASED;
        }
        is_released
    }

    /// For one that was kept with this `expect_for`. What was given up then is not expected again for longer.
    #[must_use]
    pub fn settled(self, expect_for: Duration) -> Self {
        if self.empty_millis < millis(expect_for) { self } else { Self { empty_millis: RELEASED, ..self } }
    }

    /// A query that nobody has asked for `idle_for` expects nothing.
    #[must_use]
    pub fn aged(self, now: Moment, idle_for: Duration) -> Self {
        if now.since(self.asked_at) < idle_for {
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

    /// It has had a value, had none when it was last asked, and may be missed for that.
    pub fn is_lacking(self) -> bool {
        self.value_at.is_some_and(|at| at < self.asked_at) && self.empty_millis != RELEASED
    }

    fn is_expected(self, terms: Terms) -> bool {
        match terms.expect {
            Expect::Recent => self.is_recent(terms.expect_for()),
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
            // A FleetWorkload counts on a member with a share, so no FederatedHPA is correcting for it.
            _ if !failure.allows_holding() && terms.hold_override != HoldOverride::Share => None,
            None => last_value(),
            // To count load that has moved twice is the safe side for a sum, and for nothing else.
            Some(_) if is_expected => terms.rule.adds_up().then(last_value).flatten(),
            Some(at) => Some(Held { answer: Arc::default(), age: now.since(at) })
                .filter(|held| held.age < terms.hold_nothing_for()),
        };
        Outcome::Failed(failure, held)
    }

    fn unexpected(self, answer: Arc<Answer>, terms: Terms) -> Outcome {
        let limit = millis(terms.expect_for());
        let is_news = terms.expect == Expect::Recent
            && self.empty_millis != RELEASED
            && self.empty_millis.saturating_sub(limit) <= limit / TOLD_FOR_SHARE;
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
        let remedy = match (terms.expect, terms.expect_for()) {
            (Expect::All, _) => format!("deselect it or stop using {EXPECT_LABEL}=all"),
            (_, Duration::MAX) => format!("use {EXPECT_LABEL}=none"),
            (_, expect_for) => format!("wait {} or use {EXPECT_LABEL}=none", duration::age(expect_for)),
        };
        Failure::new(Cause::Absent, &format!("its value is absent; {past}. If it should have none, {remedy}"))
    }
}

#[cfg(test)]
mod tests;
