//! Who has how much of a limit, and who gives way when it is reached. Nothing here does I/O.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::num::NonZeroU64;

/// The accounts that a claim counts against. Its owner's weight is the sum of what they all hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    accounts: [Option<NonZeroU64>; 3],
    job: Option<NonZeroU64>,
}

impl Owner {
    pub(super) fn new(tenant: u64, namespace: u64) -> Self {
        Self { accounts: [tenant, namespace, 0].map(NonZeroU64::new), job: None }
    }

    /// With one more account, such as that of the member whose reply it is.
    #[must_use]
    pub fn and(mut self, account: u64) -> Self {
        self.accounts[2] = NonZeroU64::new(account);
        self
    }

    /// With the one more account that `other` has.
    #[must_use]
    pub fn in_place_of(mut self, other: Self) -> Self {
        self.accounts[2] = other.accounts[2];
        self
    }

    /// As part of a job, such as one query. That adds no weight.
    #[must_use]
    pub fn for_job(self, job: u64) -> Self {
        Self { job: NonZeroU64::new(job), ..self }
    }
}

pub(super) struct Ledger<T> {
    pub capacity: usize,
    pub used: usize,
    held: HashMap<NonZeroU64, usize>,
    /// By id. A later claim has a higher one.
    claims: HashMap<u64, Entry<T>>,
    last_id: u64,
}

struct Entry<T> {
    owner: Owner,
    amount: usize,
    handle: T,
}

impl<T> Ledger<T> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, used: 0, held: HashMap::new(), claims: HashMap::new(), last_id: 0 }
    }

    /// A claim to nothing yet.
    pub fn open(&mut self, owner: Owner, handle: T) -> u64 {
        self.last_id += 1;
        self.claims.insert(self.last_id, Entry { owner, amount: 0, handle });
        self.last_id
    }

    pub fn close(&mut self, id: u64) {
        if let Some(Entry { owner, amount, .. }) = self.claims.remove(&id) {
            self.book(owner, amount, 0);
        }
    }

    /// Returns the claims that were closed to make room. With `None` nothing has changed.
    pub fn resize(&mut self, id: u64, amount: usize) -> Option<Vec<T>> {
        let &Entry { owner, amount: before, .. } =
            self.claims.get(&id).filter(|_| amount <= self.capacity)?;
        self.book(owner, before, amount);
        let Some(losers) = self.make_room(owner) else {
            self.book(owner, amount, before);
            return None;
        };
        self.claims.get_mut(&id)?.amount = amount;
        Some(losers.iter().filter_map(|id| self.claims.remove(id)).map(|entry| entry.handle).collect())
    }

    /// What the claims of this owner's job hold.
    pub fn held_by_job(&self, owner: Owner) -> usize {
        let of_job = self.claims.values().filter(|entry| owner.job.is_some() && entry.owner.job == owner.job);
        of_job.map(|entry| entry.amount).sum()
    }

    /// Only an owner that is still heavier gives way, so equals never take turns at undoing each other's work.
    fn make_room(&mut self, claimant: Owner) -> Option<Vec<u64>> {
        if self.used <= self.capacity {
            return Some(Vec::new());
        }
        let own_weight = self.weight(claimant);
        let weighed =
            self.claims.iter().map(|(id, entry)| (self.weight(entry.owner), entry.amount, *id, entry.owner));
        let mut heavier: Vec<_> =
            weighed.filter(|(weight, amount, ..)| *weight > own_weight && *amount > 0).collect();
        // The largest frees most, and the latest has had least done for it.
        heavier.sort_unstable_by_key(|(weight, amount, id, _)| Reverse((*weight, *amount, *id)));
        let mut losers = Vec::new();
        for (_, amount, id, owner) in heavier {
            if self.weight(owner) > self.weight(claimant) {
                self.book(owner, amount, 0);
                losers.push((id, owner, amount));
            }
            if self.used <= self.capacity {
                return Some(losers.into_iter().map(|(id, ..)| id).collect());
            }
        }
        for (_, owner, amount) in losers {
            self.book(owner, 0, amount);
        }
        None
    }

    fn weight(&self, owner: Owner) -> usize {
        owner.accounts.iter().flatten().filter_map(|account| self.held.get(account)).sum()
    }

    fn book(&mut self, owner: Owner, before: usize, after: usize) {
        self.used = self.used - before + after;
        for account in owner.accounts.into_iter().flatten() {
            let held = self.held.entry(account).or_default();
            *held = *held - before + after;
            if *held == 0 {
                self.held.remove(&account);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::fair::{Tenant, id_of};

    /// `who` is `USER/NAMESPACE`, perhaps with `/MEMBER`. Gives the owners that lost a claim.
    fn claim(ledger: &mut Ledger<String>, who: &str, amount: usize) -> Option<Vec<String>> {
        let parts: Vec<_> = who.split('/').collect();
        let owner = Tenant::new(parts[0], parts[1]).owner();
        let id = ledger.open(parts.get(2).map_or(owner, |member| owner.and(id_of([member]))), who.into());
        let losers = ledger.resize(id, amount);
        if losers.is_none() {
            ledger.close(id);
        }
        losers
    }

    fn filled(who: impl Fn(usize) -> String) -> Ledger<String> {
        let mut ledger = Ledger::new(10);
        assert!((0..10).all(|n| claim(&mut ledger, &who(n), 1) == Some(Vec::new())));
        ledger
    }

    #[test]
    fn a_tenant_may_use_what_is_idle_and_gives_way_down_to_an_equal_share() {
        let mut ledger = filled(|_| "hpa/greedy".into());
        assert_eq!(claim(&mut ledger, "hpa/greedy", 1), None);
        for _ in 0..5 {
            assert_eq!(claim(&mut ledger, "hpa/quiet", 1).unwrap(), ["hpa/greedy"]);
        }
        assert_eq!((claim(&mut ledger, "hpa/quiet", 1), claim(&mut ledger, "hpa/greedy", 1)), (None, None));
    }

    #[test]
    fn users_of_one_namespace_are_apart_but_gain_nothing_by_their_number() {
        assert_eq!(claim(&mut filled(|_| "alice/shop".into()), "hpa/shop", 1).unwrap(), ["alice/shop"]);
        assert_eq!(claim(&mut filled(|n| format!("user{n}/shop")), "hpa/bank", 1).unwrap(), ["user9/shop"]);
        assert_eq!(claim(&mut filled(|n| format!("hpa/team{n}")), "hpa/bank", 1), None);
    }

    #[test]
    fn a_member_that_has_the_most_gives_way_whoever_asked_it() {
        assert_eq!(claim(&mut filled(|_| "hpa/shop/bad".into()), "hpa/shop/east", 2).unwrap().len(), 2);
        assert_eq!(claim(&mut filled(|n| format!("hpa/team{n}/bad")), "hpa/bank/east", 2).unwrap().len(), 2);
    }

    proptest! {
        #![proptest_config(crate::base::testing::seeded())]

        #[test]
        fn the_books_balance_and_a_refusal_costs_nobody_anything(steps in prop::collection::vec((0..12u64, 0..4u64, 0..60usize), 0..80)) {
            let mut ledger = Ledger::new(100);
            for (id, tenant, amount) in steps {
                let id = if ledger.claims.contains_key(&id) { id } else { ledger.open(Owner::new(1 + tenant, 9 + tenant / 2).and(20 + id % 3), ()) };
                let before = (ledger.used, ledger.claims.len(), ledger.held.clone());
                if ledger.resize(id, amount).is_none() {
                    prop_assert_eq!(before, (ledger.used, ledger.claims.len(), ledger.held.clone()));
                }
                let claimed: usize = ledger.claims.values().map(|entry| entry.amount).sum();
                prop_assert!(claimed <= 100);
                prop_assert_eq!((ledger.used, ledger.held.values().sum::<usize>()), (claimed, 3 * claimed));
            }
        }
    }
}
