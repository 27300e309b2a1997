//! Each member's last good answer to each question.

use std::sync::Arc;
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::member::MemberId;
use crate::answer::Answer;
use crate::merge::Held;
use crate::query::Question;

/// The map's node and slot, and the allocator's headers.
const OVERHEAD: usize = 192;

pub(super) struct HeldAnswers {
    hold_for: Duration,
    max_weight: usize,
    store: Mutex<Store>,
}

#[derive(Default)]
struct Store {
    /// The one that was stored or used longest ago comes first.
    answers: LinkedHashMap<(MemberId, Arc<Question>), Stored>,
    weight: usize,
}

struct Stored {
    answer: Arc<Answer>,
    at: Instant,
    weight: usize,
}

impl HeldAnswers {
    pub fn new(hold_for: Duration, max_weight: usize) -> Self {
        Self { hold_for, max_weight, store: Mutex::default() }
    }

    /// The old answer goes even if the new one is too large to keep.
    pub fn replace(&self, member: MemberId, question: &Arc<Question>, answer: &Arc<Answer>) {
        let (key, now) = ((member, Arc::clone(question)), Instant::now());
        let weight = OVERHEAD + question.weight() + answer.weight();
        // Declared before the lock is taken, so that freeing large answers happens after it is released.
        let mut dropped = Vec::new();
        let mut store = self.store.lock();
        if let Some(old) = store.answers.remove(&key) {
            store.weight -= old.weight;
            dropped.push(old);
        }
        if weight <= self.max_weight {
            store.answers.insert(key, Stored { answer: Arc::clone(answer), at: now, weight });
            store.weight += weight;
        }
        while let Some((_, oldest)) = store.answers.front()
            && (store.weight > self.max_weight || now - oldest.at >= self.hold_for)
        {
            store.weight -= oldest.weight;
            dropped.extend(store.answers.pop_front().map(|(_, oldest)| oldest));
        }
    }

    pub fn get(&self, member: MemberId, question: &Arc<Question>) -> Option<Held> {
        let mut store = self.store.lock();
        let stored = store.answers.to_back(&(member, Arc::clone(question)))?;
        Some(Held { answer: Arc::clone(&stored.answer), age: stored.at.elapsed() })
            .filter(|h| h.age < self.hold_for)
    }

    pub fn forget(&self, is_gone: impl Fn(MemberId) -> bool) {
        let mut store = self.store.lock();
        store.answers.retain(|(member, _), _| !is_gone(*member));
        store.weight = store.answers.values().map(|stored| stored.weight).sum();
    }

    pub fn weight(&self) -> usize {
        self.store.lock().weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::query::{Api, Query, Via};

    const MINUTE: Duration = Duration::from_mins(1);

    fn question(metric: usize) -> Arc<Question> {
        let query = Query::from_url(Api::Custom, &format!("nodes/n/metric-{metric}")).unwrap();
        Arc::new(Question::for_adapter(&query, Via::default()))
    }

    fn answer(weight: usize) -> Arc<Answer> {
        Arc::new(Answer { warnings: vec!["x".repeat(weight)], ..Answer::default() })
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_stands_in_for_its_own_member_and_question_until_it_is_too_old() {
        let (held, east) = (HeldAnswers::new(MINUTE, 10_000), MemberId::next());
        held.replace(east, &question(1), &answer(0));
        tokio::time::advance(MINUTE / 2).await;
        assert_eq!(held.get(east, &question(1)).unwrap().age, MINUTE / 2);
        assert!(held.get(east, &question(2)).is_none() && held.get(MemberId::next(), &question(1)).is_none());
        tokio::time::advance(MINUTE / 2).await;
        assert!(held.get(east, &question(1)).is_none());
    }

    #[tokio::test]
    async fn a_flood_stays_within_the_bound_and_spares_an_answer_in_use() {
        let (held, east) = (HeldAnswers::new(MINUTE, 10_000), MemberId::next());
        for metric in 0..100 {
            held.replace(east, &question(metric), &answer(1000));
            assert!(held.get(east, &question(0)).is_some() && held.weight() <= 10_000);
        }
        assert!(held.get(east, &question(1)).is_none());
        held.replace(east, &question(0), &answer(20_000));
        assert!(
            held.get(east, &question(0)).is_none(),
            "an answer too large to keep still replaces the old one"
        );
    }
}
