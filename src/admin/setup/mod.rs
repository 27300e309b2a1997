//! What `join`, `leave` and `doctor` share: an installation and its members, as an administrator sees them.

pub mod account;
pub mod entry;
pub mod installation;
pub mod listing;
pub mod store;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use tokio::time::{Instant, sleep};

use super::remote::Remote;
use crate::base::label;
use crate::cluster::http::Endpoint;
use crate::cluster::kubeconfig::Kubeconfig;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// The flags that name a member and its hub.
#[derive(clap::Args)]
#[group(skip)]
pub struct Parties {
    /// What HPAs and `kubectl get fleetmembers` call the member
    #[arg(value_parser = member_name)]
    pub name: String,
    /// The member, in your kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// A kubeconfig of the member's own
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// The cluster that runs fleet-metrics [default: the current context]
    #[arg(long, value_name = "NAME")]
    hub_context: Option<String>,
    /// The kubeconfig that has the hub [default: KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    hub_kubeconfig: Option<PathBuf>,
    /// The namespace of fleet-metrics on the hub
    #[arg(long, short, value_name = "NAME", default_value = installation::NAME, value_parser = namespace)]
    pub namespace: String,
    /// A Secret of many members that the server mounts, as apiservice/join writes it
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    pub secret: Option<String>,
}

impl Parties {
    /// `None` if no flag names it: the current context is the hub, and is never taken for the member.
    pub fn member(&self) -> anyhow::Result<Option<Endpoint>> {
        let is_named = self.context.is_some() || self.kubeconfig.is_some();
        let read = || endpoint(self.kubeconfig.as_ref(), self.context.as_deref());
        is_named.then(read).transpose().context("the member's kubeconfig")
    }

    pub fn hub(&self) -> anyhow::Result<Remote> {
        let hub = endpoint(self.hub_kubeconfig.as_ref(), self.hub_context.as_deref());
        Ok(Remote::new("the hub", hub.context("the hub's kubeconfig")?))
    }
}

pub fn endpoint(file: Option<&PathBuf>, context: Option<&str>) -> anyhow::Result<Endpoint> {
    let kubeconfig = Kubeconfig::of_user(file.map(PathBuf::as_path))?;
    anyhow::ensure!(!kubeconfig.is_empty(), "there is none, or it is empty: set KUBECONFIG");
    Ok(kubeconfig.access(context)?.endpoint)
}

fn member_name(text: &str) -> Result<String, &'static str> {
    (!text.is_empty() && label::is_value(text))
        .then(|| text.to_owned())
        .ok_or("the name must be a label value: up to 63 letters, digits and inner - _ .")
}

pub fn namespace(text: &str) -> Result<String, &'static str> {
    label::is_namespace(text).then(|| text.to_owned()).ok_or("not a namespace's name")
}

pub fn object_name(text: &str) -> Result<String, &'static str> {
    text.split('.').all(label::is_namespace).then(|| text.to_owned()).ok_or("not an object's name")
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
