//! The members, and asking them.
//!
//! The `registry` turns an inventory into a [`Roster`]. A query goes through `fanout` to `single_flight` for each
//! cluster, while `refresh` reads members' discovery in the background. Those two only carry out what a member's
//! `state` decides, through its `dialer`. `lookup` then sets each result beside the fleet's `cache`.

mod calls;
pub mod held;
pub mod members;
pub mod watches;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::Instant;

pub use calls::fanout::{Gathered, Round};
pub use held::cache::Holds;
pub use held::lookup::{HeldLookup, LookedUp};
pub use members::duplicates::Presumption;
pub use members::identity::ClusterKey;
pub use members::member::Member;
pub use members::registry::Registry;
pub use members::roster::{Cluster, Entry, Refusal, Roster};
pub use members::state::{Backoff, Condition, Facts, Service, Strike};

use crate::base::fair::{Limit, Pool, Refusals};
use crate::base::pattern::{Choice, choose};
use crate::cluster::objects::Storage;
use crate::model::merge::{Retention, Terms};
use crate::model::query::{Api, Expect, InstallationId, MergeRule, OnFailure};

#[derive(Debug)]
pub struct Settings {
    pub id: InstallationId,
    pub apis: Vec<Api>,
    pub member_timeout: Duration,
    pub discovery_interval: Duration,
    pub merge: Vec<Choice<MergeRule>>,
    pub on_failure: Vec<Choice<OnFailure>>,
    pub expect: Vec<Choice<Expect>>,
    pub retention: Retention,
    pub max_age: Option<Duration>,
    pub max_reply_size: usize,
    pub max_buffered_size: usize,
    pub max_held_size: usize,
    pub max_calls: usize,
    pub max_collected_size: usize,
    pub max_samples_per_second: usize,
}

impl Settings {
    pub const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);
    pub const MAX_BUFFERED_SIZE: usize = 128 << 20;

    /// For a fleet that is asked once, and so holds nothing.
    pub fn one_off(apis: Vec<Api>, member_timeout: Duration) -> Self {
        Self {
            id: InstallationId::random(),
            apis,
            member_timeout,
            discovery_interval: Self::DISCOVERY_INTERVAL,
            merge: Vec::new(),
            on_failure: Vec::new(),
            expect: Vec::new(),
            retention: Retention { hold_for: Some(Duration::ZERO), expect_for: Some(Duration::ZERO) },
            max_age: None,
            max_reply_size: Self::MAX_BUFFERED_SIZE / 4,
            max_buffered_size: Self::MAX_BUFFERED_SIZE,
            max_held_size: 0,
            max_calls: usize::MAX,
            max_collected_size: usize::MAX,
            max_samples_per_second: usize::MAX,
        }
    }

    /// For one number. Without a choice of the caller's, the flags choose by `subject`.
    pub fn terms(&self, chosen: Option<Expect>, subject: &str, rule: MergeRule) -> Terms {
        Terms {
            expect: chosen.unwrap_or_else(|| choose(&self.expect, subject)),
            retention: self.retention,
            rule,
            ..Terms::default()
        }
    }
}

/// What tenants and members share.
pub struct Limits {
    calls: Arc<Pool>,
    replies: Arc<Pool>,
    /// In bytes.
    pub collected: Arc<Pool>,
    /// For each hour, so that a long interval is not rounded away.
    pub samples: Arc<Pool>,
    pub refusals: Arc<Refusals>,
    /// `collected`, as watches are charged to it.
    pub storage: Arc<Storage>,
}

impl Limits {
    fn new(settings: &Settings) -> Self {
        let (collected, refusals) = (Pool::new(settings.max_collected_size), Arc::<Refusals>::default());
        Self {
            storage: Arc::new(Storage { pool: Arc::clone(&collected), refusals: Arc::clone(&refusals) }),
            calls: Pool::new(settings.max_calls),
            replies: Pool::new(settings.max_buffered_size),
            collected,
            samples: Pool::new(settings.max_samples_per_second.saturating_mul(3600)),
            refusals,
        }
    }

    pub fn pools(&self) -> [(Limit, &Arc<Pool>); 4] {
        let Self { calls, replies, collected, samples, .. } = self;
        [
            (Limit::Calls, calls),
            (Limit::Replies, replies),
            (Limit::Collected, collected),
            (Limit::Samples, samples),
        ]
    }
}

pub struct Fleet {
    pub settings: Settings,
    pub limits: Limits,
    roster: watch::Sender<Arc<Roster>>,
    pub cache: held::cache::AnswerCache,
    pub sharing: held::sharing::Status,
    pub hold_overrides: held::overrides::HoldOverrides,
    /// What other replicas know of members that may be down.
    shared_identities: watch::Sender<members::identity::Identities>,
    /// Tells the registry that a member's facts have changed.
    facts_changed: Notify,
    catalogs: Arc<calls::dialer::Catalogs>,
    started: Instant,
}

impl Fleet {
    /// It has no members until a [`Registry`] runs.
    pub fn new(settings: Settings) -> Arc<Self> {
        let limits = Limits::new(&settings);
        Arc::new(Self {
            roster: watch::Sender::default(),
            cache: held::cache::AnswerCache::new(&settings, Arc::clone(&limits.refusals)),
            sharing: held::sharing::Status::default(),
            hold_overrides: held::overrides::HoldOverrides::default(),
            shared_identities: watch::Sender::default(),
            facts_changed: Notify::new(),
            limits,
            catalogs: Arc::default(),
            started: Instant::now(),
            settings,
        })
    }

    pub fn roster(&self) -> Arc<Roster> {
        Arc::clone(&self.roster.borrow())
    }

    pub fn watch_roster(&self) -> watch::Receiver<Arc<Roster>> {
        self.roster.subscribe()
    }
}
