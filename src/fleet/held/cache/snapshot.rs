//! All that a memory holds, for other replicas; and taking in theirs.

use std::collections::HashMap;
use std::sync::Arc;

use super::{AnswerCache, Kept, MAX_SKEW, namespace};
use crate::base::moment::Moment;
use crate::fleet::members::identity::ClusterId;
use crate::model::merge::History;
use crate::model::query::MemberQuery;

/// What is remembered of one query.
pub struct Remembered<A = Kept> {
    pub member_query: Arc<MemberQuery>,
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
    pub fn new(member_query: Arc<MemberQuery>) -> Self {
        Self { member_query, is_repeated: false, histories: Vec::new(), answers: Vec::new() }
    }
}

impl AnswerCache {
    pub fn snapshot(&self, now: Moment) -> Vec<Remembered<Outline>> {
        let mut all = HashMap::new();
        for (member_query, histories, is_repeated) in self.histories.lock().iter() {
            let histories = histories
                .iter()
                .filter_map(|(id, history)| Some((*id, self.current(*history, now)?)))
                .collect();
            all.insert(
                Arc::clone(member_query),
                Remembered { is_repeated, histories, ..Remembered::new(Arc::clone(member_query)) },
            );
        }
        for ((cluster, member_query), kept, is_repeated) in self.answers.lock().iter() {
            if self.is_worth_keeping(kept, now) {
                let one = all
                    .entry(Arc::clone(member_query))
                    .or_insert_with(|| Remembered::new(Arc::clone(member_query)));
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

    pub fn kept(&self, cluster: ClusterId, member_query: &Arc<MemberQuery>) -> Option<Kept> {
        self.answers.lock().get(namespace(member_query), &(cluster, Arc::clone(member_query))).cloned()
    }

    /// The newer of two answers wins. What is too old, or dated in the future, is left out.
    pub fn absorb(&self, Remembered { member_query, histories, answers, .. }: Remembered, now: Moment) {
        let sound = histories.into_iter().filter(|(_, history)| history.latest() <= now + MAX_SKEW);
        let theirs: Vec<_> =
            sound.filter_map(|(id, history)| Some((id, self.current(history, now)?))).collect();
        if !theirs.is_empty() {
            self.edit(&member_query, None, now, |ours| {
                for (cluster, history) in theirs {
                    let own = ours.get(&cluster).and_then(|own| self.current(*own, now));
                    ours.insert(cluster, own.map_or(history, |own| own.merged(history)));
                }
            });
        }
        for (cluster, kept) in answers.into_iter().filter(|(_, kept)| self.is_worth_keeping(kept, now)) {
            let (key, answers) = ((cluster, Arc::clone(&member_query)), self.answers.lock());
            if answers
                .get(namespace(&member_query), &key)
                .is_none_or(|own| (own.at, own.used_at) < (kept.at, kept.used_at))
            {
                self.replace(answers, key, kept, None, now);
            }
        }
    }
}
