//! What we keep for each member.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::flight::Flights;
use super::health::Health;
use crate::base::timestamp::Timestamp;
use crate::cluster::http::Client;
use crate::model::answer::catalog::Catalog;
use crate::model::answer::{Cause, Failure};
use crate::model::query::PerApi;

const LATENCY_BUCKETS: [f64; 7] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];

/// Unlike a name, it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct MemberId(u64);

impl MemberId {
    pub fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The part that lasts as long as a name stays with a server.
pub struct Member {
    pub(super) id: MemberId,
    pub joined: Timestamp,
    pub health: Health,
    pub latency: Histogram,
    failures: [Counter; Cause::ALL.len()],
    /// Queries in which it was held, and in which it was missing.
    pub held: Counter,
    pub missing: Counter,
}

impl Member {
    pub(super) fn new(name: Arc<str>) -> Self {
        Self {
            id: MemberId::next(),
            joined: Timestamp::now(),
            health: Health::new(name),
            latency: Histogram::new(LATENCY_BUCKETS),
            failures: Default::default(),
            held: Counter::default(),
            missing: Counter::default(),
        }
    }

    pub fn failures(&self, cause: Cause) -> &Counter {
        &self.failures[cause as usize]
    }
}

/// The part that is replaced when the member's credentials are.
pub(super) struct Link {
    pub member: Arc<Member>,
    pub client: Client,
    pub flights: Flights,
    /// Asks the probe to look at an API ahead of time.
    pub doubt: PerApi<Notify>,
    pub retired: CancellationToken,
}

impl Link {
    pub fn new(member: Arc<Member>, client: Client) -> Self {
        Self {
            member,
            client,
            flights: Flights::default(),
            doubt: PerApi::default(),
            retired: CancellationToken::new(),
        }
    }
}

/// What the probe has learned. A roster takes it whole, so a member never counts before its identity is known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// That of its `kube-system` namespace.
    pub uid: Option<Arc<str>>,
    pub apis: PerApi<Service>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Service {
    #[default]
    Untried,
    /// Its discovery has never succeeded.
    Unknown(Failure),
    NotServing,
    Serving(Serving),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Serving {
    pub version: &'static str,
    /// It is itself fleet-metrics.
    pub is_nested: bool,
    pub catalog: Arc<Catalog>,
}
