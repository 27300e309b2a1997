//! How queries were last answered, in the namespaces that have trouble. For all others nothing is kept.

mod verdict;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use verdict::Verdict;

use crate::base::fair::{FairStore, Tenant, id_of};
use crate::model::answer::{Coverage, Details};
use crate::model::query::{Query, Target};

const MAX_SIZE: usize = 8 << 20;
/// For an entry and its query, without their text.
const ENTRY_WEIGHT: usize = 1024;
/// For the HPAs to be listed, or for one to be made that reads it.
const UNCLAIMED_FOR: Duration = Duration::from_secs(30);
/// An HPA asks every 15 s. After longer than that, its queries have gone to another replica.
const FIRST_RECHECK: Duration = Duration::from_secs(20);
const LAST_RECHECK: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub struct RecentOutcome {
    pub id: u64,
    pub query: Arc<Query>,
    /// `None` if the query failed, which the HPA reports itself.
    pub verdict: Option<Arc<Verdict>>,
    seen: Instant,
    /// An HPA reads it, and has been told of trouble or is about to be.
    pub is_claimed: bool,
    recheck_after: Duration,
}

/// By [`signature`].
pub type Snapshot = HashMap<u64, Vec<RecentOutcome>>;

pub struct RecentOutcomes {
    /// Whether any namespace is attended. It is all that a whole answer costs while none is.
    is_attending: AtomicBool,
    kept: Mutex<Kept>,
    began: Notify,
}

struct Kept {
    store: FairStore<u64, (RecentOutcome, usize)>,
    /// Where whole answers matter too.
    attended: HashSet<String>,
}

/// The part of a query that an HPA's spec fixes: all but the resource's plural and the selector of pods.
pub fn signature(query: &Query) -> u64 {
    let (name, metric, series) = match &query.target {
        Target::Custom(target) => (target.name.as_deref(), &*target.metric, Some(query.selector())),
        Target::External(target) => (None, &*target.metric, Some(query.selector())),
        Target::Resource(target) => (target.name.as_deref(), target.measured.resource(), None),
    };
    let rest = format!("{series:?}{:?}", query.options);
    id_of((query.target.api(), query.target.namespace(), name, metric, rest))
}

impl Default for RecentOutcomes {
    fn default() -> Self {
        let kept = Kept { store: FairStore::new(MAX_SIZE), attended: HashSet::new() };
        Self { is_attending: AtomicBool::new(false), kept: Mutex::new(kept), began: Notify::new() }
    }
}

impl RecentOutcome {
    pub fn is_troubled(&self) -> bool {
        self.verdict.as_ref().is_some_and(|verdict| verdict.coverage != Coverage::Whole)
    }

    pub fn is_whole(&self) -> bool {
        self.verdict.is_some() && !self.is_troubled()
    }
}

impl RecentOutcomes {
    /// `answer` is `None` if the query failed. With no `asker`, it is one of [`Self::due_for_recheck`].
    pub fn saw(&self, query: &Query, answer: Option<(Coverage, &Details)>, asker: Option<&Tenant>) {
        let is_troubled = answer.is_some_and(|(coverage, _)| coverage != Coverage::Whole);
        if !is_troubled && !self.is_attending.load(Ordering::Relaxed) {
            return;
        }
        let Some(namespace) = query.target.namespace() else { return };
        if !is_troubled && !self.kept.lock().attended.contains(namespace) {
            return;
        }
        let verdict = answer.map(|(coverage, details)| Arc::new(Verdict::new(coverage, details)));
        let text = format!("{query:?}");
        let (id, seen) = (id_of(&text), Instant::now());
        let weight = ENTRY_WEIGHT + text.len() + verdict.as_ref().map_or(0, |verdict| verdict.text.len());

        let mut kept = self.kept.lock();
        let (before, index) = kept.store.take(namespace, &id).map(|((old, _), index)| (old, index)).unzip();
        let recheck_after =
            before.as_ref().filter(|_| asker.is_none()).map_or(FIRST_RECHECK, |old| old.recheck_after);
        let (query, is_claimed) =
            before.map_or_else(|| (Arc::new(query.clone()), false), |old| (old.query, old.is_claimed));
        let outcome = RecentOutcome { id, query, verdict, seen, is_claimed, recheck_after };
        kept.store.put(namespace, (id, (outcome, weight)), weight, (index, asker));
        if !kept.attended.contains(namespace) {
            kept.attended.insert(namespace.into());
        }
        if !self.is_attending.swap(true, Ordering::Relaxed) {
            self.began.notify_one();
        }
    }

    /// Queries behind a warning of ours that no longer come here. Unless we ask them ourselves, nobody would end that
    /// warning: the replica that has them now may never have seen the trouble.
    pub fn due_for_recheck(&self) -> Vec<Arc<Query>> {
        let mut due = Vec::new();
        if self.is_attending.load(Ordering::Relaxed) {
            self.kept.lock().store.sweep(|_, (outcome, weight)| {
                if outcome.is_claimed
                    && !outcome.is_whole()
                    && outcome.seen.elapsed() >= outcome.recheck_after
                {
                    outcome.recheck_after = LAST_RECHECK.min(outcome.recheck_after * 3 / 2);
                    due.push(Arc::clone(&outcome.query));
                }
                Some(*weight)
            });
        }
        due
    }

    /// Completes when the first trouble after a calm is seen.
    pub async fn began(&self) {
        self.began.notified().await;
    }

    pub fn snapshot(&self) -> (Snapshot, HashSet<String>) {
        let (all, attended): (Vec<_>, _) = {
            let kept = self.kept.lock();
            (kept.store.iter().map(|(_, (outcome, _), _)| outcome.clone()).collect(), kept.attended.clone())
        };
        let mut snapshot = Snapshot::new();
        for outcome in all {
            snapshot.entry(signature(&outcome.query)).or_default().push(outcome);
        }
        (snapshot, attended)
    }

    /// Keeps what is `claimed`, and what is new. The namespaces in `open` have HPAs that wait for good news. Returns
    /// whether any namespace is still attended.
    pub fn settle(&self, claimed: &HashSet<u64>, mut open: HashSet<String>) -> bool {
        let mut kept = self.kept.lock();
        kept.store.sweep(|id, (outcome, weight)| {
            outcome.is_claimed = claimed.contains(id);
            if outcome.is_troubled() && outcome.seen.elapsed() < UNCLAIMED_FOR {
                open.extend(outcome.query.target.namespace().map(str::to_owned));
                return Some(*weight);
            }
            let is_open = outcome.query.target.namespace().is_some_and(|namespace| open.contains(namespace));
            (outcome.is_claimed || is_open && outcome.seen.elapsed() < FIRST_RECHECK).then_some(*weight)
        });
        if open.is_empty() {
            kept.store.sweep(|_, _| None);
        }
        kept.attended = open;
        self.is_attending.store(!kept.attended.is_empty(), Ordering::Relaxed);
        !kept.attended.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::model::query::Api;

    fn ask(outcomes: &RecentOutcomes, namespace: &str, metric: &str, coverage: Coverage) {
        let query = Query::from_url(Api::External, &format!("namespaces/{namespace}/{metric}")).unwrap();
        outcomes.saw(&query, Some((coverage, &Details::default())), Some(&Tenant::new("hpa", namespace)));
    }

    fn all(outcomes: &RecentOutcomes) -> Vec<RecentOutcome> {
        outcomes.snapshot().0.into_values().flatten().collect()
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_is_kept_of_a_namespace_without_trouble_or_once_no_hpa_claims_it() {
        let outcomes = RecentOutcomes::default();
        ask(&outcomes, "calm", "lag", Coverage::Whole);
        assert!(all(&outcomes).is_empty());
        ask(&outcomes, "shop", "lag", Coverage::Held);
        ask(&outcomes, "calm", "lag", Coverage::Whole);
        assert!(all(&outcomes).len() == 1 && outcomes.settle(&HashSet::new(), HashSet::new()));
        advance(UNCLAIMED_FOR).await;
        assert!(outcomes.due_for_recheck().is_empty());
        assert!(!outcomes.settle(&HashSet::new(), HashSet::new()) && all(&outcomes).is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_claimed_query_is_rechecked_only_once_it_has_stopped_coming() {
        let outcomes = RecentOutcomes::default();
        ask(&outcomes, "shop", "lag", Coverage::Short);
        outcomes.settle(&[all(&outcomes)[0].id].into(), ["shop".into()].into());
        for _ in 0..4 {
            advance(Duration::from_secs(15)).await;
            assert!(outcomes.due_for_recheck().is_empty());
            ask(&outcomes, "shop", "lag", Coverage::Short);
        }
        advance(FIRST_RECHECK).await;
        let due = outcomes.due_for_recheck();
        outcomes.saw(&due[0], None, None);
        advance(FIRST_RECHECK).await;
        assert!(outcomes.due_for_recheck().is_empty());
    }

    #[test]
    fn a_flood_in_one_namespace_is_bounded_and_spares_another() {
        let outcomes = RecentOutcomes::default();
        ask(&outcomes, "quiet", "lag", Coverage::Held);
        (0..10_000).for_each(|n| ask(&outcomes, "busy", &format!("m{n}"), Coverage::Short));
        let kept = all(&outcomes);
        assert!(kept.len() < MAX_SIZE / ENTRY_WEIGHT);
        assert!(kept.iter().any(|outcome| outcome.query.target.namespace() == Some("quiet")));
    }
}
