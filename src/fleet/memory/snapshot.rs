//! All that a memory holds, for other replicas; and taking in theirs.

use std::collections::HashMap;
use std::sync::Arc;

use super::{MAX_SKEW, Memory, is_within, namespace};
use crate::base::moment::Moment;
use crate::fleet::identity::ClusterId;
use crate::model::answer::Answer;
use crate::model::merge::History;
use crate::model::query::Question;

/// What is remembered of one question.
pub struct Remembered {
    pub question: Arc<Question>,
    /// More than one query has asked it.
    pub is_repeated: bool,
    pub histories: Vec<(ClusterId, History)>,
    pub answers: Vec<(ClusterId, Arc<Answer>, Moment)>,
}

impl Remembered {
    pub fn new(question: Arc<Question>) -> Self {
        Self { question, is_repeated: false, histories: Vec::new(), answers: Vec::new() }
    }
}

impl Memory {
    pub fn snapshot(&self, now: Moment) -> Vec<Remembered> {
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
        for ((cluster, question), (answer, at), is_repeated) in self.answers.lock().iter() {
            if is_within(*at, self.hold_for, now) {
                let one =
                    all.entry(Arc::clone(question)).or_insert_with(|| Remembered::new(Arc::clone(question)));
                one.is_repeated |= is_repeated;
                one.answers.push((*cluster, Arc::clone(answer), *at));
            }
        }
        all.into_values().collect()
    }

    /// The newer of two answers wins. What is too old, or dated in the future, is left out.
    pub fn absorb(&self, Remembered { question, histories, answers, .. }: Remembered, now: Moment) {
        let sound = histories.into_iter().filter(|(_, history)| history.latest() <= now + MAX_SKEW);
        let theirs: Vec<_> =
            sound.filter_map(|(id, history)| Some((id, self.current(history, now)?))).collect();
        if !theirs.is_empty() {
            self.edit(&question, |ours| {
                for (cluster, history) in theirs {
                    let own = ours.get(&cluster).and_then(|own| self.current(*own, now));
                    ours.insert(cluster, own.map_or(history, |own| own.merged(history)));
                }
            });
        }
        for (cluster, answer, at) in answers.into_iter().filter(|(.., at)| is_within(*at, self.hold_for, now))
        {
            let key = (cluster, Arc::clone(&question));
            let answers = self.answers.lock();
            if answers.get(namespace(&question), &key).is_none_or(|(_, own)| *own < at) {
                self.replace(answers, key, (answer, at));
            }
        }
    }
}
