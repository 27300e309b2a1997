//! The members, and asking them.
//!
//! The `registry` turns an inventory into a [`Roster`]. A query goes through `fanout` to `single_flight` for each
//! cluster, while `refresh` reads members' discovery in the background. Those two only carry out what a member's
//! `state` decides, through its `dialer`.

mod call;
mod connection;
mod dialer;
mod direct;
mod fanout;
mod hang;
mod held;
mod identity;
pub mod inventory;
mod member;
mod refresh;
mod registry;
mod roster;
mod single_flight;
mod state;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

pub use fanout::{Gathered, Round};
pub use member::Member;
pub use registry::Registry;
pub use roster::{Cluster, Entry, Refusal, Roster};
pub use state::{Condition, Facts, Service};

use crate::base::pattern::Choice;
use crate::cluster::budget::Budget;
use crate::model::query::{Api, InstallationId, MergeRule, OnFailure};

#[derive(Debug)]
pub struct Settings {
    pub id: InstallationId,
    pub apis: Vec<Api>,
    pub member_timeout: Duration,
    pub discovery_interval: Duration,
    pub merge: Vec<Choice<MergeRule>>,
    pub on_failure: Vec<Choice<OnFailure>>,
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
            hold_for: Duration::ZERO,
            max_age: None,
            max_reply_size: Self::MAX_BUFFERED_SIZE / 4,
            max_buffered_size: Self::MAX_BUFFERED_SIZE,
            max_held_size: 0,
        }
    }
}

pub struct Fleet {
    pub settings: Settings,
    roster: watch::Sender<Arc<Roster>>,
    held: held::HeldAnswers,
    budget: Arc<Budget>,
    catalogs: Arc<dialer::Catalogs>,
    started: Instant,
}

impl Fleet {
    /// It has no members until a [`Registry`] runs.
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            roster: watch::Sender::default(),
            held: held::HeldAnswers::new(settings.hold_for, settings.max_held_size),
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

    pub fn held_bytes(&self) -> usize {
        self.held.weight()
    }
}

#[cfg(test)]
mod tests;
