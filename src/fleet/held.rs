//! Each member's last good answer to each question.

use std::sync::Arc;
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::identity::ClusterId;
use crate::model::answer::Answer;
use crate::model::merge::Held;
use crate::model::query::Question;

/// The map's node and slot, and the allocator's headers.
const OVERHEAD: usize = 192;

pub(super) struct HeldAnswers {
    hold_for: Duration,
    max_weight: usize,
    store: Mutex<Store>,
}

type Key = (ClusterId, Arc<Question>);

/// Autoscalers repeat their questions. Keeping those apart stops a flood of others from pushing them out.
#[derive(Default)]
struct Store {
    asked_once: Shelf,
    repeated: Shelf,
}

#[derive(Default)]
struct Shelf {
    /// The one that was stored or used longest ago comes first.
    answers: LinkedHashMap<Key, Stored>,
    weight: usize,
}

struct Stored {
    answer: Arc<Answer>,
    at: Instant,
    weight: usize,
}

impl Shelf {
    fn put(&mut self, key: Key, stored: Stored) {
        self.weight += stored.weight;
        self.answers.insert(key, stored);
    }

    fn take(&mut self, key: &Key) -> Option<Stored> {
        self.answers.remove(key).inspect(|stored| self.weight -= stored.weight)
    }

    fn take_oldest_if(&mut self, should_go: impl Fn(&Stored) -> bool) -> Option<Stored> {
        self.answers.front().filter(|(_, oldest)| should_go(oldest))?;
        self.answers.pop_front().map(|(_, oldest)| oldest).inspect(|oldest| self.weight -= oldest.weight)
    }
}

impl Store {
    fn take(&mut self, key: &Key) -> Option<Stored> {
        self.repeated.take(key).or_else(|| self.asked_once.take(key))
    }

    fn weight(&self) -> usize {
        self.asked_once.weight + self.repeated.weight
    }

    fn shelves(&mut self) -> [&mut Shelf; 2] {
        [&mut self.asked_once, &mut self.repeated]
    }
}

impl HeldAnswers {
    pub fn new(hold_for: Duration, max_weight: usize) -> Self {
        Self { hold_for, max_weight, store: Mutex::default() }
    }

    /// The old answer goes even if the new one is too large to keep.
    pub fn replace(&self, cluster: ClusterId, question: &Arc<Question>, answer: &Arc<Answer>) {
        let (key, now) = ((cluster, Arc::clone(question)), Instant::now());
        let weight = OVERHEAD + question.weight() + answer.weight();
        // Declared before the lock is taken, so that freeing large answers happens after it is released.
        let mut dropped = Vec::new();
        let mut store = self.store.lock();
        dropped.extend(store.take(&key));
        if weight <= self.max_weight {
            let shelf = if dropped.is_empty() { &mut store.asked_once } else { &mut store.repeated };
            shelf.put(key, Stored { answer: Arc::clone(answer), at: now, weight });
        }
        for shelf in store.shelves() {
            dropped.extend(std::iter::from_fn(|| {
                shelf.take_oldest_if(|oldest| now - oldest.at >= self.hold_for)
            }));
        }
        while store.weight() > self.max_weight {
            // New questions keep some room, or none could ever get to be repeated.
            let has_excess = store.asked_once.weight > self.max_weight / 4;
            let shelf = if has_excess { &mut store.asked_once } else { &mut store.repeated };
            dropped.extend(shelf.take_oldest_if(|_| true));
        }
    }

    pub fn get(&self, cluster: ClusterId, question: &Arc<Question>) -> Option<Held> {
        let (key, mut store) = ((cluster, Arc::clone(question)), self.store.lock());
        let stored = store.take(&key).filter(|stored| stored.at.elapsed() < self.hold_for)?;
        let held = Held { answer: Arc::clone(&stored.answer), age: stored.at.elapsed() };
        store.repeated.put(key, stored);
        Some(held)
    }

    pub fn weight(&self) -> usize {
        self.store.lock().weight()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::query::{Api, Query, Via};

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
        let (held, east) = (HeldAnswers::new(MINUTE, 10_000), ClusterId::of_uid("east"));
        held.replace(east, &question(1), &answer(0));
        tokio::time::advance(MINUTE / 2).await;
        assert_eq!(held.get(east, &question(1)).unwrap().age, MINUTE / 2);
        assert!(
            held.get(east, &question(2)).is_none()
                && held.get(ClusterId::of_uid("west"), &question(1)).is_none()
        );
        tokio::time::advance(MINUTE / 2).await;
        assert!(held.get(east, &question(1)).is_none());
    }

    #[tokio::test]
    async fn a_flood_stays_within_the_bound_and_spares_a_repeated_question() {
        let (held, east) = (HeldAnswers::new(MINUTE, 10_000), ClusterId::of_uid("east"));
        for metric in [0].into_iter().chain(0..100) {
            held.replace(east, &question(metric), &answer(1000));
            assert!(held.weight() <= 10_000);
        }
        assert!(held.get(east, &question(0)).is_some() && held.get(east, &question(1)).is_none());
        held.replace(east, &question(0), &answer(20_000));
        assert!(
            held.get(east, &question(0)).is_none(),
            "an answer too large to keep still replaces the old one"
        );
    }
}
