//! Finding out whether entries that are presumed to be one cluster keep giving different values.
//!
//! One cluster's value can change between two calls, and can be noisy. So the entries are asked again and again, and
//! differ only if the ranges of their values never meet. Noise does that by chance once in 300 million comparisons.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Mutex;
use tokio::time::sleep;
use tracing::warn;

use crate::base::fair::{Tenant, id_of};
use crate::fleet::calls::call::Call;
use crate::fleet::calls::single_flight;
use crate::fleet::{Entry, Fleet};
use crate::model::answer::Answer;

const ROUNDS: usize = 16;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// At most. It varies, so that not the same one of several queries is always the one that is compared.
const BETWEEN_COMPARISONS: Duration = Duration::from_secs(15);
/// After a query that has no value anywhere, and so tells nothing.
const AFTER_NO_VALUE: Duration = Duration::from_secs(1);

/// Equal for equal answers, and in the order of their totals. Times are no part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fingerprint {
    total: i128,
    /// Resource metrics go by their pods' or nodes' names.
    names: u64,
    has_items: bool,
}

/// Kept for the first entry of a cluster.
#[derive(Default)]
pub struct Comparisons {
    turn: Arc<Mutex<()>>,
    has_agreed: AtomicBool,
}

impl Fingerprint {
    pub fn of(Answer { items, .. }: &Answer) -> Self {
        Self {
            total: items.samples().fold(0, |sum, sample| sample.value.nanos().saturating_add(sum)),
            names: items.resource().iter().fold(0, |sum, item| id_of(&item.name).wrapping_add(sum)),
            has_items: items.count() > 0,
        }
    }

    /// Any two clusters can agree on nothing, or on zero.
    pub fn is_telling(self) -> bool {
        self.total != 0 || self.names != 0
    }
}

impl Comparisons {
    /// As of the last comparison that told anything.
    pub(super) fn has_agreed(&self) -> bool {
        self.has_agreed.load(Ordering::Relaxed)
    }
}

/// For each range, the index of the first that it meets, directly or through others.
fn overlapping<T: Ord + Copy>(ranges: &[RangeInclusive<T>]) -> Vec<usize> {
    let mut order: Vec<_> = (0..ranges.len()).collect();
    order.sort_by_key(|index| *ranges[*index].start());
    let mut runs = Vec::<(T, Vec<usize>)>::new();
    for index in order {
        let (start, end) = ranges[index].clone().into_inner();
        match runs.last_mut().filter(|(reach, _)| start <= *reach) {
            Some((reach, run)) => {
                *reach = end.max(*reach);
                run.push(index);
            }
            None => runs.push((end, vec![index])),
        }
    }
    let mut firsts = vec![0; ranges.len()];
    for (_, run) in runs {
        let first = run.iter().copied().min().unwrap_or_default();
        for index in run {
            firsts[index] = first;
        }
    }
    firsts
}

/// Compares in the background, unless that is being done or has just been. `asked` has each entry with its call.
pub fn compare(
    fleet: &Arc<Fleet>,
    first: &Entry,
    tenant: &Tenant,
    asked: impl FnOnce() -> Vec<(Entry, Arc<Call>)>,
) {
    let Ok(turn) = Arc::clone(&first.member.comparisons.turn).try_lock_owned() else { return };
    let comparison = Comparison { fleet: Arc::clone(fleet), tenant: tenant.clone(), asked: asked() };
    let member = Arc::clone(&first.member);
    tokio::spawn(async move {
        let is_telling = comparison.run(&member.comparisons.has_agreed).await;
        sleep(if is_telling {
            BETWEEN_COMPARISONS.mul_f64(1.0 - fastrand::f64() / 2.0)
        } else {
            AFTER_NO_VALUE
        })
        .await;
        drop(turn);
    });
}

struct Comparison {
    fleet: Arc<Fleet>,
    /// Whose query it repeats.
    tenant: Tenant,
    asked: Vec<(Entry, Arc<Call>)>,
}

impl Comparison {
    /// Returns whether the query was one that could tell anything.
    async fn run(mut self, has_agreed: &AtomicBool) -> bool {
        let (mut ranges, mut firsts) = (Vec::<RangeInclusive<Fingerprint>>::new(), Vec::new());
        let entries = self.asked.len();
        for _ in 0..ROUNDS {
            // An entry that fails is left out of the rest.
            let answers = self.ask_all().await;
            let mut earlier = ranges.into_iter();
            let all =
                self.asked.into_iter().zip(answers).map(|(asked, answer)| (asked, answer, earlier.next()));
            let widened = all.filter_map(|(asked, answer, earlier)| {
                let (low, high) = earlier.map_or((answer?, answer?), RangeInclusive::into_inner);
                Some((asked, low.min(answer?)..=high.max(answer?)))
            });
            (self.asked, ranges) = widened.unzip();
            firsts = overlapping(&ranges);
            let is_one = firsts.iter().all(|first| *first == 0);
            if is_one && ranges.len() < entries.max(2) {
                return true;
            } else if is_one && !ranges.iter().any(|range| range.end().is_telling()) {
                return false;
            }
            has_agreed.store(is_one, Ordering::Relaxed);
            if is_one {
                return true;
            }
            sleep(BETWEEN_ROUNDS).await;
        }
        for ((entry, _), first) in self.asked.iter().zip(firsts) {
            entry.member.apply(|locked, _| locked.state.on_values_differ(self.asked[first].0.address));
        }
        let members: Vec<_> = self.asked.iter().map(|(entry, _)| &entry.spec.name).collect();
        warn!(
            ?members,
            "entries that counted once keep giving different values, so they are several clusters"
        );
        self.fleet.facts_changed.notify_one();
        true
    }

    async fn ask_all(&self) -> Vec<Option<Fingerprint>> {
        let ask = async |(entry, call): &(Entry, Arc<Call>)| {
            let permit = self.fleet.permit(&self.tenant, entry.call_weight()).ok()?;
            let called =
                single_flight::ask(&self.fleet, None, entry.connection.as_ref().ok()?, call, &permit);
            Some(Fingerprint::of(&permit.claim.guard(called).await?.ok()?.answer))
        };
        let mut asked = Vec::new();
        for one in &self.asked {
            asked.push(ask(one));
        }
        join_all(asked).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_are_apart_only_if_no_other_joins_them() {
        assert_eq!(overlapping(&[30..=30, 40..=40, 30..=30]), [0, 1, 0]);
        assert_eq!(overlapping(&[5..=6, 1..=2, 2..=5, 7..=9]), [0, 0, 0, 3]);
        assert_eq!(overlapping(&[1..=9, 2..=3, 8..=8]), [0, 0, 0]);
    }
}
