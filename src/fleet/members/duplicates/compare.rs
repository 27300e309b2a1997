//! Finding out whether entries that are presumed to be one cluster keep giving different values.
//!
//! Every query goes to each of them. One cluster's value can change between two calls, and can be noisy. So when they
//! differ they are asked again and again, and are several clusters only if the ranges of their values never meet. Noise
//! does that by chance once in 300 million comparisons.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::base::fair::{Tenant, id_of};
use crate::base::moment::Moment;
use crate::fleet::calls::call::{Call, Called};
use crate::fleet::calls::permit::Permit;
use crate::fleet::calls::single_flight;
use crate::fleet::{Cluster, Entry, Fleet};
use crate::model::answer::{Answer, Cause, Failure};

const ROUNDS: usize = 16;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
const BETWEEN_COMPARISONS: Duration = Duration::from_secs(10);
/// Long enough for the answer that met it, and for those of a FleetMetric until its next sample.
const DISSENT_LASTS: Duration = Duration::from_secs(30);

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
    turn: Arc<tokio::sync::Mutex<()>>,
    findings: Mutex<Findings>,
}

#[derive(Clone, Default)]
pub(super) struct Findings {
    /// All the entries have once had the same value.
    pub has_agreed: bool,
    /// An entry that has lately failed or differed while another answered.
    pub dissent: Option<(Arc<str>, Failure, Instant)>,
}

impl Fingerprint {
    pub fn of(Answer { items, .. }: &Answer) -> Self {
        Self {
            total: items.samples().fold(0, |sum, sample| sample.value.nanos().saturating_add(sum)),
            names: items.resource().iter().fold(0, |sum, item| id_of(&item.name).wrapping_add(sum)),
            has_items: items.count() > 0,
        }
    }

    /// Within a tenth, as two adapters of one cluster may be. `self` is the smaller.
    pub fn is_near(self, other: Self) -> bool {
        self.names == other.names && other.total.abs_diff(self.total) <= other.total.unsigned_abs() / 10
    }

    /// Any two clusters can agree on nothing, or on zero.
    pub fn is_telling(self) -> bool {
        self.total != 0 || self.names != 0
    }
}

impl Comparisons {
    pub(super) fn findings(&self) -> Findings {
        let mut findings = self.findings.lock();
        findings.dissent.take_if(|(.., at)| at.elapsed() >= DISSENT_LASTS);
        findings.clone()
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

async fn call(fleet: &Arc<Fleet>, (entry, call): &(Entry, Arc<Call>), permit: &Arc<Permit>) -> Called {
    single_flight::ask(fleet, None, entry.connection.as_ref().map_err(Failure::clone)?, call, permit).await
}

/// Makes each entry's call, and gives and holds the largest answer.
pub async fn ask_each(
    fleet: &Arc<Fleet>,
    cluster: &Cluster,
    asked: Vec<(Entry, Arc<Call>)>,
    permit: &Arc<Permit>,
) -> Called {
    let mut calls = Vec::new();
    for one in &asked {
        calls.push(call(fleet, one, permit));
    }
    let results = join_all(calls).await;
    let fingerprint =
        |called: &Called| called.as_ref().ok().map(|delivery| Fingerprint::of(&delivery.answer));
    let all = || asked.iter().zip(&results);
    let ((_, chosen), largest) =
        all().rev().max_by_key(|(_, called)| fingerprint(called)).ok_or_else(Failure::not_reached)?;
    let (delivery, member) =
        (largest.clone()?, &cluster.entries.first().ok_or_else(Failure::not_reached)?.member);
    fleet.cache.hold(
        cluster.key,
        &chosen.member_query,
        &delivery.answer,
        Some(&permit.tenant),
        Moment::now(),
    );

    let Some(((entry, _), other)) = all().find(|(_, called)| fingerprint(called) != fingerprint(largest))
    else {
        member.comparisons.findings.lock().has_agreed |= Fingerprint::of(&delivery.answer).is_telling();
        return Ok(delivery);
    };
    let why =
        other.as_ref().err().cloned().unwrap_or_else(|| Failure::new(Cause::Invalid, "its value differs"));
    member.comparisons.findings.lock().dissent = Some((Arc::clone(&entry.spec.name), why, Instant::now()));
    let is_about_values = results.iter().filter_map(fingerprint).any(|one| Some(one) != fingerprint(largest));
    if is_about_values && let Ok(turn) = Arc::clone(&member.comparisons.turn).try_lock_owned() {
        let (comparison, member) = (
            Comparison { fleet: Arc::clone(fleet), tenant: permit.tenant.clone(), asked },
            Arc::clone(member),
        );
        tokio::spawn(async move {
            if let Some(is_one) = comparison.run().await {
                *member.comparisons.findings.lock() = Findings { has_agreed: is_one, dissent: None };
            }
            sleep(BETWEEN_COMPARISONS).await;
            drop(turn);
        });
    }
    Ok(delivery)
}

struct Comparison {
    fleet: Arc<Fleet>,
    /// Whose query it repeats.
    tenant: Tenant,
    asked: Vec<(Entry, Arc<Call>)>,
}

impl Comparison {
    /// Returns whether they may be one cluster, unless too few of them answer to tell.
    async fn run(mut self) -> Option<bool> {
        let (mut ranges, mut firsts) = (Vec::<RangeInclusive<Fingerprint>>::new(), Vec::new());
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
            if firsts.iter().all(|first| *first == 0) {
                return (ranges.len() > 1).then_some(true);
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
        Some(false)
    }

    async fn ask_all(&self) -> Vec<Option<Fingerprint>> {
        let mut asked = Vec::new();
        for one in &self.asked {
            asked.push(async move {
                let permit = self.fleet.permit(&self.tenant, one.0.call_weight()).ok()?;
                Some(Fingerprint::of(
                    &permit.claim.guard(call(&self.fleet, one, &permit)).await?.ok()?.answer,
                ))
            });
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
