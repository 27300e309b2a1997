//! What we remember of each cluster's answers to each query: its last value, and its history of having one.
//!
//! Histories are small and have a bound of their own, so that an answer that is pushed out is still missed.

mod snapshot;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;

use crate::base::fair::{FairStore, Limit, Refusals, Tenant, Weight};
use crate::base::moment::Moment;
use crate::fleet::Settings;
use crate::fleet::members::identity::{ClusterId, ClusterKey};
use crate::model::answer::Answer;
use crate::model::merge::{Change, Held, History, Retention, Seen, Terms};
use crate::model::query::MemberQuery;
pub(in crate::fleet) use snapshot::{Outline, Remembered};

/// A map's node and slot, and the allocator's headers.
const ENTRY_WEIGHT: usize = 192;
/// With its key and its share of a tree's node.
const HISTORY_WEIGHT: usize = 80;
const LEAST_ROOM_FOR_HISTORIES: usize = 16 << 20;
/// Eight HPA periods. A query that has not come for this long is no longer asked.
pub(in crate::fleet) const IDLE_AFTER: Duration = Duration::from_mins(2);
const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// How far ahead of ours another replica's clock may be.
pub(in crate::fleet) const MAX_SKEW: Duration = Duration::from_secs(10);

type Answers = FairStore<(ClusterId, Arc<MemberQuery>), Kept>;
type Histories = BTreeMap<ClusterId, History>;

#[derive(Clone)]
pub struct Kept {
    pub answer: Arc<Answer>,
    pub at: Moment,
    /// When it last stood in for its member. It is kept from then, since a hold may have no end.
    pub used_at: Moment,
}

impl Kept {
    fn is_standing_in(&self, now: Moment) -> bool {
        self.used_at > self.at && is_within(self.used_at, IDLE_AFTER, now)
    }
}

pub struct Holds(HashMap<ClusterId, Duration>);

impl Holds {
    pub fn age(&self, cluster: ClusterKey) -> Option<Duration> {
        self.0.get(&cluster.id).max(self.0.get(&cluster.address)).copied()
    }
}

pub struct AnswerCache {
    pub(in crate::fleet) retention: Retention,
    answers: Mutex<Answers>,
    histories: Mutex<FairStore<Arc<MemberQuery>, Histories>>,
    swept: Mutex<Moment>,
    /// There is something that other replicas have not been told.
    pub(in crate::fleet) is_unshared: AtomicBool,
    /// Told when a member fails, since they may soon need it.
    pub(in crate::fleet) urgent: Notify,
    /// Told when a value is newly expected. If another replica is the one to see it go, we never know to hurry.
    pub(in crate::fleet) novel: Notify,
    /// Those pushed out for want of room.
    pub dropped_answers: Counter,
    pub dropped_histories: Counter,
    refusals: Arc<Refusals>,
}

fn namespace(member_query: &MemberQuery) -> &str {
    member_query.target.namespace().unwrap_or_default()
}

fn answer_weight(member_query: &MemberQuery, answer: &Answer) -> usize {
    ENTRY_WEIGHT + member_query.weight() + answer.weight()
}

fn histories_weight(member_query: &MemberQuery, histories: &Histories) -> usize {
    // A tree's first node has room for eleven.
    ENTRY_WEIGHT + member_query.weight() + HISTORY_WEIGHT * histories.len().max(8)
}

/// Without these, a member that has lost its value would be neither held nor missed.
fn lacks_a_value(histories: &Histories, now: Moment) -> bool {
    histories.values().any(|history| history.is_lacking() && is_within(history.asked_at, IDLE_AFTER, now))
}

/// After our clock has been set back, what it stamped before would otherwise never age.
fn is_within(at: Moment, span: Duration, now: Moment) -> bool {
    now.since(at) < span && at <= now + MAX_SKEW
}

impl AnswerCache {
    pub(in crate::fleet) fn new(settings: &Settings, refusals: Arc<Refusals>) -> Self {
        Self {
            retention: settings.retention,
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
    pub(in crate::fleet) fn hold(
        &self,
        cluster: ClusterKey,
        member_query: &Arc<MemberQuery>,
        answer: &Arc<Answer>,
        asker: Option<&Tenant>,
        at: Moment,
    ) {
        for id in cluster.written_ids().filter(|_| answer.items.count() > 0) {
            let kept = Kept { answer: Arc::clone(answer), at, used_at: at };
            self.replace(self.answers.lock(), (id, Arc::clone(member_query)), kept, asker, at);
        }
    }

    fn replace(
        &self,
        mut answers: MutexGuard<'_, Answers>,
        key: (ClusterId, Arc<MemberQuery>),
        value: Kept,
        asker: Option<&Tenant>,
        now: Moment,
    ) {
        let member_query = Arc::clone(&key.1);
        let old = answers.take(namespace(&member_query), &key);
        // A call may have ended since the answer that stands in was looked up.
        let newer = old.as_ref().filter(|(old, _)| old.at > value.at && old.at <= now + MAX_SKEW);
        let value = newer.filter(|_| value.used_at > value.at).map_or(value, |(old, _)| old.clone());
        let weight = Weight {
            bytes: answer_weight(&member_query, &value.answer),
            is_pinned: value.is_standing_in(now),
        };
        let dropped = answers.put(
            namespace(&member_query),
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

    /// The newest that is younger than `hold_for`, to any form of the query.
    pub(in crate::fleet) fn held(
        &self,
        cluster: ClusterKey,
        forms: &[Arc<MemberQuery>],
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
        drop(answers);
        let also = cluster.written_ids().filter(|id| cluster.is_kept_twice && *id != key.0);
        for id in also.chain([key.0]) {
            let kept = Kept { used_at: now, ..kept.clone() };
            self.replace(self.answers.lock(), (id, Arc::clone(&key.1)), kept, None, now);
        }
        Some(held)
    }

    fn is_worth_keeping(&self, kept: &Kept, now: Moment) -> bool {
        let is_in_use = is_within(kept.used_at, self.retention.idle_for().max(IDLE_AFTER), now);
        is_in_use && kept.at <= now + MAX_SKEW || is_within(kept.at, self.retention.brief_hold(), now)
    }

    /// The oldest answer that is standing in for each cluster, on this replica or on one that shares with it.
    pub fn holds(&self, now: Moment) -> Holds {
        let mut ages = HashMap::<_, Duration>::new();
        for ((cluster, _), kept, _) in
            self.answers.lock().iter().filter(|(_, kept, _)| kept.is_standing_in(now))
        {
            let age = ages.entry(*cluster).or_default();
            *age = now.since(kept.at).max(*age);
        }
        Holds(ages)
    }

    /// Adds what one query has seen of some clusters to their histories, and gives those in the same order.
    pub(in crate::fleet) fn note<'a>(
        &self,
        member_query: &Arc<MemberQuery>,
        seen: impl Iterator<Item = (ClusterKey, &'a Seen, Terms)>,
        asker: Option<&Tenant>,
        now: Moment,
    ) -> Vec<(History, Change)> {
        self.sweep(now);
        let note = |histories: &mut Histories, (cluster, seen, terms): (ClusterKey, &Seen, Terms)| {
            let earlier = histories.get(&cluster.id).or_else(|| histories.get(&cluster.address));
            let mut history = earlier.and_then(|earlier| self.current(*earlier, now)).unwrap_or_default();
            let change = history.note(seen, now, terms.expect_for());
            let change = if history.release(terms.hold_override) { Change::Released } else { change };
            histories.extend(cluster.written_ids().map(|id| (id, history)));
            (history, change)
        };
        let noted: Vec<_> =
            self.edit(member_query, asker, now, |histories| seen.map(|one| note(histories, one)).collect());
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
        member_query: &Arc<MemberQuery>,
        asker: Option<&Tenant>,
        now: Moment,
        change: impl FnOnce(&mut Histories) -> T,
    ) -> T {
        let mut store = self.histories.lock();
        let (known, had) = store.take(namespace(member_query), member_query).unzip();
        let mut histories = known.unwrap_or_default();
        let result = change(&mut histories);
        let weight = Weight {
            bytes: histories_weight(member_query, &histories),
            is_pinned: lacks_a_value(&histories, now),
        };
        for (dropped, tenant) in
            store.put(namespace(member_query), (Arc::clone(member_query), histories), weight, (had, asker))
        {
            let expected =
                dropped.values().filter(|history| history.is_recent(self.retention.total_expectation()));
            self.dropped_histories.inc_by(expected.count() as u64);
            self.refusals.count(Limit::Expected, &tenant);
        }
        result
    }

    /// It is kept while an answer may be held, since it says whether that answer was the member's last.
    fn current(&self, history: History, now: Moment) -> Option<History> {
        let idle_for = self.retention.idle_for();
        is_within(history.asked_at, idle_for.max(self.retention.brief_hold()).max(IDLE_AFTER), now)
            .then(|| history.aged(now, idle_for))
    }

    fn sweep(&self, now: Moment) {
        let Some(mut swept) = self.swept.try_lock().filter(|at| !is_within(**at, SWEEP_INTERVAL, now)) else {
            return;
        };
        *swept = now;
        self.answers.lock().keep_pinned(|kept| kept.is_standing_in(now));
        self.histories.lock().keep_pinned(|histories| lacks_a_value(histories, now));
        self.answers.lock().sweep(|(_, member_query), kept| {
            self.is_worth_keeping(kept, now).then(|| answer_weight(member_query, &kept.answer))
        });
        self.histories.lock().sweep(|member_query, histories| {
            histories.retain(|_, history| self.current(*history, now).is_some());
            (!histories.is_empty()).then(|| histories_weight(member_query, histories))
        });
    }
}

#[cfg(test)]
pub(in crate::fleet) mod tests;
