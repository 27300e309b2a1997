//! What lets a query make its calls: its part of the one bound on calls in flight.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::base::fair::{Claim, Limit, Owner, Tenant};
use crate::fleet::{Cluster, Entry, Fleet};

/// Over HTTP/1.1 each call has a socket and TLS buffers of its own.
const HTTP1_WEIGHT: usize = 10;

pub struct Permit {
    pub tenant: Tenant,
    /// For the memory that its replies take.
    pub(in crate::fleet) owner: Owner,
    pub claim: Claim,
}

impl Permit {
    /// Its query has ended. Each call that goes on has a copy of it, and only those still count.
    pub(in crate::fleet) fn shrink(self: &Arc<Self>, before: usize) {
        let calls = Arc::strong_count(self) - 1;
        if calls > 0 {
            self.claim.resize(before.min(calls * HTTP1_WEIGHT));
        }
    }
}

impl Cluster {
    pub fn call_weight(&self) -> usize {
        let weights = self.entries.iter().map(Entry::call_weight);
        // Each is asked while they are only presumed to be one cluster.
        if self.presumption.is_some() { weights.sum() } else { weights.max().unwrap_or(1) }
    }
}

impl Entry {
    pub(in crate::fleet) fn call_weight(&self) -> usize {
        if self.connection.as_ref().is_ok_and(|to| to.dialer.speaks_http1()) { HTTP1_WEIGHT } else { 1 }
    }
}

impl Fleet {
    /// A query that is larger than the whole bound gets all of it.
    pub fn permit(&self, tenant: &Tenant, calls: usize) -> Result<Arc<Permit>, Limit> {
        static QUERIES: AtomicU64 = AtomicU64::new(1);
        let claim = self
            .limits
            .calls
            .claim(tenant.owner(), calls.min(self.settings.max_calls))
            .ok_or(Limit::Calls)?;
        let owner = tenant.owner().for_job(QUERIES.fetch_add(1, Ordering::Relaxed));
        Ok(Arc::new(Permit { tenant: tenant.clone(), owner, claim }))
    }
}
