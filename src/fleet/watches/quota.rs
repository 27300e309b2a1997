//! An object's part of what all objects together may make us keep and collect.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::select;
use tokio_util::task::AbortOnDropHandle;

use crate::base::fair::{Claim, Limit, Tenant};
use crate::cluster::objects::Key;
use crate::fleet::Fleet;
use crate::runtime::Queue;

/// The reason of a `Ready` condition.
pub const OVER_LIMIT: &str = "OverLimit";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub bytes: usize,
    pub samples_per_hour: usize,
}

pub struct QuotaReservation {
    memory: Claim,
    samples: Claim,
    watcher: Option<AbortOnDropHandle<()>>,
}

impl QuotaReservation {
    /// `old` is resized if it still stands. The error is the limit that has no room for it.
    pub fn renew(old: Option<Self>, fleet: &Fleet, namespace: &str, cost: Cost) -> Result<Self, Limit> {
        let (limits, tenant) = (&fleet.limits, Tenant::objects_in(namespace));
        let renew = || {
            let reservation = match old.filter(|old| !old.is_revoked()) {
                Some(old) => old,
                None => Self {
                    memory: limits.collected.claim(tenant.owner(), 0).ok_or(Limit::Collected)?,
                    samples: limits.samples.claim(tenant.owner(), 0).ok_or(Limit::Samples)?,
                    watcher: None,
                },
            };
            reservation.samples.resize(cost.samples_per_hour).then_some(()).ok_or(Limit::Samples)?;
            reservation.memory.resize(cost.bytes).then_some(reservation).ok_or(Limit::Collected)
        };
        renew().inspect_err(|limit| limits.refusals.count(*limit, &tenant))
    }

    /// It has had to give way to a namespace that has less.
    pub fn is_revoked(&self) -> bool {
        self.memory.is_revoked() || self.samples.is_revoked()
    }

    pub fn revoked(&self) -> impl Future<Output = ()> + use<> {
        select(self.memory.revoked().boxed(), self.samples.revoked().boxed()).map(drop)
    }

    /// Gives its object a pass then.
    #[must_use]
    pub fn waking(mut self, queue: &Arc<Queue>, key: &Key) -> Self {
        if self.watcher.is_none() {
            let (queue, key) = (Arc::clone(queue), key.clone());
            self.watcher =
                Some(AbortOnDropHandle::new(tokio::spawn(self.revoked().map(move |()| queue.push(key)))));
        }
        self
    }
}

/// The message of that condition.
pub fn explain(limit: Limit) -> String {
    format!(
        "{limit}, and its namespace has its share. Select fewer members, collect less, or raise that flag"
    )
}
