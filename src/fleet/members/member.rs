//! What we keep for a member for as long as its name stays with a server: its state machine, and its counters.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::{info, warn};

use super::duplicates::Comparisons;
use super::state::{MemberState, News, Summary};
use crate::base::timestamp::Timestamp;
use crate::fleet::calls::call::{Call, Called};
use crate::model::answer::Cause;

const LATENCY_BUCKETS: [f64; 7] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];

pub struct Member {
    pub(in crate::fleet) name: Arc<str>,
    /// Replaced when the member turns out to be another cluster than it was.
    pub(in crate::fleet) counters: ArcSwap<Counters>,
    pub(in crate::fleet) comparisons: Comparisons,
    locked: Mutex<Locked>,
}

/// Under one lock, so that nobody joins a call that has just ended.
pub(in crate::fleet) struct Locked {
    pub state: MemberState,
    /// Those who wait for a call that another has begun.
    pub joined: HashMap<Arc<Call>, Vec<oneshot::Sender<Called>>>,
}

/// They belong to a cluster, and follow it to a new name or URL.
pub struct Counters {
    pub since: Timestamp,
    pub latency: Histogram,
    failures: [Counter; Cause::ALL.len()],
    /// Queries in which it was held, and in which it was missing.
    pub held: Counter,
    pub missing: Counter,
    /// Queries that made no call, because of a back-off.
    pub spared: Counter,
}

impl Member {
    pub(in crate::fleet) fn new(name: Arc<str>, timeout: Duration) -> Self {
        let locked = Locked { state: MemberState::new(timeout), joined: HashMap::new() };
        Self {
            name,
            counters: ArcSwap::default(),
            comparisons: Comparisons::default(),
            locked: Mutex::new(locked),
        }
    }

    pub fn counters(&self) -> Arc<Counters> {
        self.counters.load_full()
    }

    pub fn summary(&self) -> Summary {
        self.read(MemberState::summary)
    }

    pub(in crate::fleet) fn read<T>(&self, look: impl FnOnce(&MemberState) -> T) -> T {
        look(&self.locked.lock().state)
    }

    /// Gives the state machine an event at the present time, and logs any news.
    pub(in crate::fleet) fn apply<T>(&self, event: impl FnOnce(&mut Locked, Instant) -> T) -> T {
        let (now, mut locked) = (Instant::now(), self.locked.lock());
        let (decision, news) = (event(&mut locked, now), locked.state.news(now));
        drop(locked);
        let member = &self.name;
        match news {
            Some(News::Failing(state, cause)) => warn!(%member, ?state, %cause, "a member is failing"),
            Some(News::Recovered) => info!(%member, "a member has recovered"),
            Some(News::NoLongerAsked) => {
                info!(%member, "the queries that failed on a member are no longer asked");
            }
            None => {}
        }
        decision
    }
}

impl Default for Counters {
    fn default() -> Self {
        Self {
            since: Timestamp::now(),
            latency: Histogram::new(LATENCY_BUCKETS),
            failures: Default::default(),
            held: Counter::default(),
            missing: Counter::default(),
            spared: Counter::default(),
        }
    }
}

impl Counters {
    pub fn failures(&self, cause: Cause) -> &Counter {
        &self.failures[cause as usize]
    }
}
