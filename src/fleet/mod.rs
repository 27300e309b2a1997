//! The members, and asking them.
//!
//! The `registry` turns an inventory into a [`Roster`]. A query goes through `fanout` to `single_flight` for each
//! cluster, while `refresh` reads members' discovery in the background. Those two only carry out what a member's
//! `state` decides, through its `dialer`. `recall` then sets each result beside the fleet's `memory`.

mod call;
mod connection;
mod dialer;
mod direct;
mod fanout;
mod hang;
mod identity;
pub mod inventory;
mod member;
mod memory;
mod recall;
mod refresh;
mod registry;
mod roster;
pub mod sharing;
mod single_flight;
pub mod stakes;
mod state;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

pub use fanout::{Gathered, Round};
pub use identity::ClusterKey;
pub use member::Member;
pub use recall::{Recall, Recalled};
pub use registry::Registry;
pub use roster::{Cluster, Entry, Refusal, Roster};
pub use state::{Condition, Facts, Service};

use crate::base::pattern::{Choice, choose};
use crate::cluster::budget::Budget;
use crate::model::merge::Terms;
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
    pub expect_for: Duration,
    pub hold_for: Duration,
    pub max_age: Option<Duration>,
    pub max_reply_size: usize,
    pub max_buffered_size: usize,
    pub max_held_size: usize,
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
            expect_for: Duration::ZERO,
            hold_for: Duration::ZERO,
            max_age: None,
            max_reply_size: Self::MAX_BUFFERED_SIZE / 4,
            max_buffered_size: Self::MAX_BUFFERED_SIZE,
            max_held_size: 0,
        }
    }

    /// Without a choice of the caller's, the flags choose by `subject`.
    pub fn terms(&self, chosen: Option<Expect>, subject: &str, rule: MergeRule) -> Terms {
        Terms {
            expect: chosen.unwrap_or_else(|| choose(&self.expect, subject)),
            expect_for: self.expect_for,
            hold_for: self.hold_for,
            holds_absent: rule.is_total(),
            has_share: false,
        }
    }
}

pub struct Fleet {
    pub settings: Settings,
    roster: watch::Sender<Arc<Roster>>,
    pub memory: memory::Memory,
    pub sharing: sharing::Status,
    pub stakes: stakes::Stakes,
    /// What other replicas know of members that may be down.
    shared_uids: watch::Sender<sharing::Uids>,
    budget: Arc<Budget>,
    catalogs: Arc<dialer::Catalogs>,
    started: Instant,
}

impl Fleet {
    /// It has no members until a [`Registry`] runs.
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            roster: watch::Sender::default(),
            memory: memory::Memory::new(&settings),
            sharing: sharing::Status::default(),
            stakes: stakes::Stakes::default(),
            shared_uids: watch::Sender::default(),
            budget: Budget::new(settings.max_buffered_size),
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

#[cfg(test)]
mod tests;
