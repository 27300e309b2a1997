//! What we remember of each cluster's answers to each question: its last value, and its history of having one.
//!
//! Histories are small and have a bound of their own, so that an answer that is pushed out is still missed.

mod snapshot;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;

use super::Settings;
use super::identity::{ClusterId, ClusterKey};
use crate::base::fair::{FairStore, Limit, Refusals, Tenant};
use crate::base::moment::Moment;
use crate::model::answer::Answer;
use crate::model::merge::{Change, Held, History, Seen, Stake};
use crate::model::query::Question;
pub(super) use snapshot::{Outline, Remembered};

/// A map's node and slot, and the allocator's headers.
const ENTRY_WEIGHT: usize = 192;
/// With its key and its share of a tree's node.
const HISTORY_WEIGHT: usize = 80;
const LEAST_ROOM_FOR_HISTORIES: usize = 16 << 20;
/// However short the hold, an answer lasts until an HPA whose member has a share has asked for it.
const LEAST_KEPT_FOR: Duration = Duration::from_mins(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// How far ahead of ours another replica's clock may be.
pub(super) const MAX_SKEW: Duration = Duration::from_secs(10);

type Answers = FairStore<(ClusterId, Arc<Question>), Kept>;
type Histories = BTreeMap<ClusterId, History>;

#[derive(Clone)]
pub struct Kept {
    pub answer: Arc<Answer>,
    pub at: Moment,
    /// When it last stood in for its member. It is kept from then, as one that has a share is held without end.
    pub used_at: Moment,
}

pub struct Memory {
    hold_for: Duration,
    expect_for: Duration,
    answers: Mutex<Answers>,
    histories: Mutex<FairStore<Arc<Question>, Histories>>,
    swept: Mutex<Moment>,
    /// There is something that other replicas have not been told.
    pub(super) is_unshared: AtomicBool,
    /// Told when a member fails, since they may soon need it.
    pub(super) urgent: Notify,
    /// Told when a value is newly expected. If another replica is the one to see it go, we never know to hurry.
    pub(super) novel: Notify,
    /// Those pushed out for want of room.
    pub dropped_answers: Counter,
    pub dropped_histories: Counter,
    refusals: Arc<Refusals>,
}

fn namespace(question: &Question) -> &str {
    question.target.namespace().unwrap_or_default()
}

fn answer_weight(question: &Question, answer: &Answer) -> usize {
    ENTRY_WEIGHT + question.weight() + answer.weight()
}

fn histories_weight(question: &Question, histories: &Histories) -> usize {
    // A tree's first node has room for eleven.
    ENTRY_WEIGHT + question.weight() + HISTORY_WEIGHT * histories.len().max(8)
}

/// After our clock has been set back, what it stamped before would otherwise never age.
fn is_within(at: Moment, span: Duration, now: Moment) -> bool {
    now.since(at) < span && at <= now + MAX_SKEW
}

impl Memory {
    pub(super) fn new(settings: &Settings, refusals: Arc<Refusals>) -> Self {
        Self {
            hold_for: settings.hold_for,
            expect_for: settings.expect_for,
            answers: Mutex::new(FairStore::new(settings.max_held_size)),
            histories: Mutex::new(FairStore::new(LEAST_ROOM_FOR_HISTORIES.max(settings.max_held_size / 4))),
            swept: Mutex::new(Moment::EARLIEST),
            is_unshared: AtomicBool::new(false),
            urgent: Notify::new(),
            novel: Notify::new(),
            dropped_answers: Counter::default(),
            dropped_histories: Counter::default(),
            refusals,
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.answers.lock().weight()
    }

    pub fn history_bytes(&self) -> usize {
        self.histories.lock().weight()
    }

    /// Each limit, with how much of it is taken and its size.
    pub fn usage(&self) -> [(Limit, usize, usize); 2] {
        let sizes = (self.answers.lock().capacity(), self.histories.lock().capacity());
        [(Limit::Held, self.held_bytes(), sizes.0), (Limit::Expected, self.history_bytes(), sizes.1)]
    }

    /// Has it shared soon.
    pub fn hurry(&self) {
        self.urgent.notify_one();
    }

    /// Keeps an answer that has a value. The old one goes even if the new one is too large to keep.
    pub(super) fn hold(
        &self,
        cluster: ClusterId,
        question: &Arc<Question>,
        answer: &Arc<Answer>,
        asker: Option<&Tenant>,
        at: Moment,
    ) {
        if answer.items.count() > 0 {
            self.replace(
                self.answers.lock(),
                (cluster, Arc::clone(question)),
                Kept { answer: Arc::clone(answer), at, used_at: at },
                asker,
            );
        }
    }

    fn replace(
        &self,
        mut answers: MutexGuard<'_, Answers>,
        key: (ClusterId, Arc<Question>),
        value: Kept,
        asker: Option<&Tenant>,
    ) {
        let question = Arc::clone(&key.1);
        let (old, weight) =
            (answers.take(namespace(&question), &key), answer_weight(&question, &value.answer));
        let dropped = answers.put(
            namespace(&question),
            (key, value),
            weight,
            (old.as_ref().map(|(_, had)| had.clone()), asker),
        );
        // Large answers are freed after the lock is.
        drop(answers);
        for (_, tenant) in dropped {
            self.dropped_answers.inc();
            self.refusals.count(Limit::Held, &tenant);
        }
    }

    /// The newest that is younger than `hold_for`, to any form of the question.
    pub(super) fn held(
        &self,
        cluster: ClusterKey,
        forms: &[Arc<Question>],
        hold_for: Duration,
        now: Moment,
    ) -> Option<Held> {
        let answers = self.answers.lock();
        let keys =
            forms.iter().flat_map(|form| [cluster.id, cluster.address].map(|id| (id, Arc::clone(form))));
        let found = keys.filter_map(|key| Some((answers.get(namespace(&key.1), &key)?.clone(), key)));
        let (kept, key) =
            found.filter(|(kept, _)| is_within(kept.at, hold_for, now)).max_by_key(|(kept, _)| kept.at)?;
        let held = Held { answer: Arc::clone(&kept.answer), age: now.since(kept.at) };
        self.replace(answers, key, Kept { used_at: now, ..kept }, None);
        Some(held)
    }

    fn is_worth_keeping(&self, kept: &Kept, now: Moment) -> bool {
        let is_in_use = is_within(kept.used_at, LEAST_KEPT_FOR, now) && kept.at <= now + MAX_SKEW;
        is_in_use || is_within(kept.at, self.hold_for, now)
    }

    /// Adds what one query has seen of some clusters to their histories, and gives those in the same order.
    pub(super) fn note<'a>(
        &self,
        question: &Arc<Question>,
        seen: impl Iterator<Item = (ClusterKey, &'a Seen, Stake)>,
        asker: Option<&Tenant>,
        now: Moment,
    ) -> Vec<(History, Change)> {
        self.sweep(now);
        let note = |histories: &mut Histories, (cluster, seen, stake): (ClusterKey, &Seen, Stake)| {
            let earlier = histories.get(&cluster.id).or_else(|| histories.get(&cluster.address));
            let mut history = earlier.and_then(|earlier| self.current(*earlier, now)).unwrap_or_default();
            let change = history.note(seen, now, self.expect_for);
            let change = if history.release(stake, self.expect_for) { Change::Released } else { change };
            histories.insert(cluster.id, history);
            (history, change)
        };
        let noted: Vec<_> =
            self.edit(question, asker, |histories| seen.map(|one| note(histories, one)).collect());
        self.is_unshared.store(true, Ordering::Relaxed);
        if noted.iter().any(|(_, change)| *change == Change::Worsened) {
            self.hurry();
        } else if noted.iter().any(|(_, change)| *change == Change::Gained) {
            self.novel.notify_one();
        }
        noted
    }

    fn edit<T>(
        &self,
        question: &Arc<Question>,
        asker: Option<&Tenant>,
        change: impl FnOnce(&mut Histories) -> T,
    ) -> T {
        let mut store = self.histories.lock();
        let (known, had) = store.take(namespace(question), question).unzip();
        let mut histories = known.unwrap_or_default();
        let result = change(&mut histories);
        let weight = histories_weight(question, &histories);
        for (dropped, tenant) in
            store.put(namespace(question), (Arc::clone(question), histories), weight, (had, asker))
        {
            let expected = dropped.values().filter(|history| history.is_recent(self.expect_for));
            self.dropped_histories.inc_by(expected.count() as u64);
            self.refusals.count(Limit::Expected, &tenant);
        }
        result
    }

    /// It is kept while an answer may be held, since it says whether that answer was the member's last.
    fn current(&self, history: History, now: Moment) -> Option<History> {
        is_within(history.asked_at, self.expect_for.max(self.hold_for), now)
            .then(|| history.aged(now, self.expect_for))
    }

    fn sweep(&self, now: Moment) {
        let Some(mut swept) = self.swept.try_lock().filter(|at| !is_within(**at, SWEEP_INTERVAL, now)) else {
            return;
        };
        *swept = now;
        self.answers.lock().sweep(|(_, question), kept| {
            self.is_worth_keeping(kept, now).then(|| answer_weight(question, &kept.answer))
        });
        self.histories.lock().sweep(|question, histories| {
            histories.retain(|_, history| self.current(*history, now).is_some());
            (!histories.is_empty()).then(|| histories_weight(question, histories))
        });
    }
}

#[cfg(test)]
pub(super) mod tests;
