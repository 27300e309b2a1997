//! All that a memory holds, for other replicas; and taking in theirs.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Kept, MAX_SKEW, Memory, namespace};
use crate::base::moment::Moment;
use crate::fleet::members::identity::ClusterId;
use crate::model::merge::History;
use crate::model::query::Question;

/// What is remembered of one question.
pub struct Remembered<A = Kept> {
    pub question: Arc<Question>,
    /// More than one query has asked it.
    pub is_repeated: bool,
    pub histories: Vec<(ClusterId, History)>,
    pub answers: Vec<(ClusterId, A)>,
}

/// Enough of an answer to choose by.
pub struct Outline {
    pub used_at: Moment,
    pub is_standing_in: bool,
    pub weight: usize,
    pub items: usize,
}

impl<A> Remembered<A> {
    pub fn new(question: Arc<Question>) -> Self {
        Self { question, is_repeated: false, histories: Vec::new(), answers: Vec::new() }
    }
}

impl Memory {
    pub fn snapshot(&self, now: Moment) -> Vec<Remembered<Outline>> {
        let mut all = HashMap::new();
        for (question, histories, is_repeated) in self.histories.lock().iter() {
            let histories = histories
                .iter()
                .filter_map(|(id, history)| Some((*id, self.current(*history, now)?)))
                .collect();
            all.insert(
                Arc::clone(question),
                Remembered { is_repeated, histories, ..Remembered::new(Arc::clone(question)) },
            );
        }
        for ((cluster, question), kept, is_repeated) in self.answers.lock().iter() {
            if self.is_worth_keeping(kept, now) {
                let one =
                    all.entry(Arc::clone(question)).or_insert_with(|| Remembered::new(Arc::clone(question)));
                one.is_repeated |= is_repeated;
                one.answers.push((
                    *cluster,
                    Outline {
                        used_at: kept.used_at,
                        is_standing_in: kept.is_standing_in(now),
                        weight: kept.answer.weight(),
                        items: kept.answer.items.count(),
                    },
                ));
            }
        }
        all.into_values().collect()
    }

    pub fn kept(&self, cluster: ClusterId, question: &Arc<Question>) -> Option<Kept> {
        self.answers.lock().get(namespace(question), &(cluster, Arc::clone(question))).cloned()
    }

    /// The newer of two answers wins. What is too old, or dated in the future, is left out.
    pub fn absorb(&self, Remembered { question, histories, answers, .. }: Remembered, now: Moment) {
        let sound = histories.into_iter().filter(|(_, history)| history.latest() <= now + MAX_SKEW);
        let theirs: Vec<_> =
            sound.filter_map(|(id, history)| Some((id, self.current(history, now)?))).collect();
        if !theirs.is_empty() {
            self.edit(&question, None, now, |ours| {
                for (cluster, history) in theirs {
                    let own = ours.get(&cluster).and_then(|own| self.current(*own, now));
                    ours.insert(cluster, own.map_or(history, |own| own.merged(history)));
                }
            });
        }
        for (cluster, kept) in answers.into_iter().filter(|(_, kept)| self.is_worth_keeping(kept, now)) {
            let (key, answers) = ((cluster, Arc::clone(&question)), self.answers.lock());
            if answers
                .get(namespace(&question), &key)
                .is_none_or(|own| (own.at, own.used_at) < (kept.at, kept.used_at))
            {
                self.replace(answers, key, kept, None, now);
            }
        }
    }
}
