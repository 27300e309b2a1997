//! A bound on the replies that are in memory at once.

use std::sync::Arc;

use crate::base::fair::{Claim, Owner, Pool, Tenant};

/// A reply of one item fits in this. It is part of what a call costs, and is not counted again.
const EXEMPT: usize = 1024;

/// One owner's way to the memory for replies.
#[derive(Clone)]
pub struct Budget {
    pool: Arc<Pool>,
    owner: Owner,
}

/// One reply's part of the budget, given back on drop.
pub struct Reservation {
    budget: Budget,
    claim: Option<Claim>,
}

impl Budget {
    /// For one server, which shares it with nobody.
    pub fn new(size: usize) -> Self {
        Self::of(&Pool::new(size), Tenant::objects_in("").owner())
    }

    pub fn of(pool: &Arc<Pool>, owner: Owner) -> Self {
        Self { pool: Arc::clone(pool), owner }
    }

    /// For the same member.
    #[must_use]
    pub fn paid_by(&self, payer: Owner) -> Self {
        Self::of(&self.pool, payer.in_place_of(self.owner))
    }

    pub fn reserve(self) -> Reservation {
        Reservation { budget: self, claim: None }
    }
}

impl Reservation {
    pub fn resize(&mut self, size: usize) -> bool {
        match &self.claim {
            _ if size <= EXEMPT => self.claim = None,
            Some(claim) => return claim.resize(size),
            None => self.claim = self.budget.pool.claim(self.budget.owner, size),
        }
        size <= EXEMPT || self.claim.is_some()
    }

    /// `None` for a reply that is too small to be counted.
    pub fn claim(&self) -> Option<&Claim> {
        self.claim.as_ref()
    }

    /// Whether its query, with `more`, takes so much that it would find no room another time either.
    pub fn is_excessive(&self, more: usize) -> bool {
        let Budget { pool, owner } = &self.budget;
        pool.held_by_job(*owner) + more >= pool.capacity() / 4
    }
}
