//! What `join`, `leave` and `doctor` share: an installation and its members, as an administrator sees them.

pub mod account;
pub mod entry;
pub mod installation;
pub mod listing;
pub mod store;
pub mod workloads;

use std::io::Write;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::remote::Remote;
use crate::cluster::http::Endpoint;
use installation::Installation;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// A member and its hub.
pub struct Parties {
    pub name: String,
    pub member: Option<Endpoint>,
    /// Or why there is none, which does not matter to a command that leaves the hub alone.
    pub hub: Result<Remote, String>,
    /// That of fleet-metrics on the hub.
    pub namespace: String,
    /// A Secret of many members that the server mounts.
    pub secret: Option<String>,
    pub serve_flags: &'static clap::Command,
}

impl Parties {
    /// The hub, once it has answered, and what is installed there.
    pub async fn installation(&self) -> anyhow::Result<(Remote, Installation)> {
        let hub = self.hub.clone().map_err(anyhow::Error::msg)?;
        hub.reach().await?;
        let installation =
            Installation::unknown(&self.namespace, self.serve_flags).read(&hub, installation::NAME).await?;
        Ok((hub, installation))
    }
}

/// Progress goes to standard error. That nobody reads it is no reason to stop half-way.
pub fn tell(line: impl std::fmt::Display) {
    _ = writeln!(std::io::stderr(), "{line}");
}

/// Looks until it sees what is `wanted` or `limit` has passed, and returns what it saw last.
pub async fn poll<T>(limit: Duration, look: impl AsyncFn() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = look().await;
        if wanted(&seen) || start.elapsed() >= limit {
            return seen;
        }
        sleep(POLL_INTERVAL).await;
    }
}
