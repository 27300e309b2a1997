//! A [`Ledger`] that tasks share. One whose claim is revoked must give up what it stood for.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::ledger::{Ledger, Owner};

pub struct Pool(Mutex<Ledger<CancellationToken>>);

/// It is given back on drop.
pub struct Claim {
    pool: Arc<Pool>,
    id: u64,
    revoked: CancellationToken,
}

impl Pool {
    /// So that no sum of claims can overflow.
    const LARGEST: usize = usize::MAX / 16;

    pub fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Ledger::new(capacity.min(Self::LARGEST)))))
    }

    pub fn claim(self: &Arc<Self>, owner: Owner, amount: usize) -> Option<Claim> {
        let revoked = CancellationToken::new();
        let id = self.0.lock().open(owner, revoked.clone());
        Some(Claim { pool: Arc::clone(self), id, revoked }).filter(|claim| claim.resize(amount))
    }

    pub fn used(&self) -> usize {
        self.0.lock().used
    }

    pub fn capacity(&self) -> usize {
        self.0.lock().capacity
    }

    pub fn held_by_job(&self, owner: Owner) -> usize {
        self.0.lock().held_by_job(owner)
    }
}

impl Claim {
    /// False if there is no room, or it has been revoked.
    pub fn resize(&self, amount: usize) -> bool {
        let losers = self.pool.0.lock().resize(self.id, amount);
        losers.inspect(|losers| losers.iter().for_each(CancellationToken::cancel)).is_some()
    }

    pub fn is_revoked(&self) -> bool {
        self.revoked.is_cancelled()
    }

    pub fn revoked(&self) -> impl Future<Output = ()> + use<> {
        self.revoked.clone().cancelled_owned()
    }

    /// `None` if the claim is revoked first.
    pub fn guard<T>(&self, work: impl Future<Output = T>) -> impl Future<Output = Option<T>> {
        self.revoked.run_until_cancelled(work)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.pool.0.lock().close(self.id);
    }
}
