//! The flags that `query` and `explain` share, with kubectl's names and meanings.

use std::io::{self, IsTerminal, StdoutLock, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Serialize;

use super::values::positive_duration;
use crate::admin::inspect::Backend;
use crate::admin::remote::Remote;
use crate::base::selector::Selector;
use crate::cli::print::Printer;
use crate::cluster::kubeconfig::{self, Access, Kubeconfig};
use crate::fleet::Settings;
use crate::fleet::members::inventory::Files;
use crate::model::query::Api;

const DEFAULT_NAMESPACE: &str = "default";

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Flags {
    /// The hub [default: KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// The context that is the hub [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
    /// The namespace [default: the context's, else default]
    #[arg(long, short, value_name = "NAME")]
    namespace: Option<String>,
    /// A label selector. It may hold options, such as fleetmetrics.dev/member=east
    #[arg(long, short = 'l', value_name = "SELECTOR", default_value = "", hide_default_value = true)]
    pub selector: Selector,
    /// Print JSON in place of tables
    #[arg(long, short, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
    /// Ask these members directly, with nothing installed. Every context is a member; repeatable
    #[arg(long, value_name = "PATH")]
    member_kubeconfig: Vec<PathBuf>,
    /// The time for one member's reply, when members are asked directly
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = positive_duration)]
    member_timeout: Duration,
}

/// The namespace that is meant when members are asked directly: as in kubectl, that of the file's current context.
pub(super) fn members_namespace(given: Option<&String>, files: &[PathBuf]) -> String {
    let of_context =
        || Kubeconfig::load_current(files.first().filter(|path| path.is_file())?).ok()?.namespace;
    given.cloned().or_else(of_context).unwrap_or_else(|| DEFAULT_NAMESPACE.into())
}

pub(super) async fn members(files: &[PathBuf], apis: &[Api], timeout: Duration) -> anyhow::Result<Backend> {
    let inventory = Files::open(files)?.inventory();
    ensure!(
        !inventory.members.is_empty() || !inventory.unloaded.is_empty(),
        "--member-kubeconfig has no contexts"
    );
    Backend::members(inventory, Settings::one_off(apis.into(), timeout)).await
}

impl Flags {
    /// The hub, and the namespace that is meant.
    pub fn hub(&self) -> anyhow::Result<(Remote, String)> {
        let kubeconfig = Kubeconfig::of_user(self.kubeconfig.as_deref())?;
        let Access { endpoint, namespace } = if kubeconfig.is_empty() {
            let endpoint = kubeconfig::in_cluster()?.context("there is no kubeconfig: pass --kubeconfig")?;
            Access { endpoint, namespace: kubeconfig::pod_namespace() }
        } else {
            kubeconfig.access(self.context.as_deref()).context("the hub's kubeconfig")?
        };
        Ok((Remote::new("the hub", endpoint), self.namespace_or(namespace)))
    }

    pub fn members_namespace(&self) -> String {
        members_namespace(self.namespace.as_ref(), &self.member_kubeconfig)
    }

    fn namespace_or(&self, of_context: Option<String>) -> String {
        self.namespace.clone().or(of_context).unwrap_or_else(|| DEFAULT_NAMESPACE.into())
    }

    /// `None` unless they are to be asked directly.
    pub async fn members(&self, apis: &[Api]) -> anyhow::Result<Option<Backend>> {
        if self.member_kubeconfig.is_empty() {
            return Ok(None);
        }
        members(&self.member_kubeconfig, apis, self.member_timeout).await.map(Some)
    }

    /// Prints `value` as JSON if that was asked for, and else has `as_tables` print it.
    pub fn print<T: Serialize>(
        &self,
        value: &T,
        as_tables: impl FnOnce(&mut Printer<StdoutLock<'static>>, &T) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let mut out = io::stdout().lock();
        if self.output.is_some() {
            return Ok(writeln!(out, "{}", serde_json::to_string_pretty(value)?)?);
        }
        let uses_colour =
            out.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Ok(as_tables(&mut Printer { out, uses_colour }, value)?)
    }

    pub fn wants_json(&self) -> bool {
        self.output.is_some()
    }
}
