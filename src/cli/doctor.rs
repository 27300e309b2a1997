//! `fleet-metrics doctor`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::parties::{endpoint, namespace, object_name};
use super::serve;
use crate::admin::doctor::{Report, examine};
use crate::admin::remote::Remote;
use crate::admin::setup::installation::{self, Installation};

pub(super) const EXAMPLES: &str = "\
It exits with 1 if a check fails, or if it may not read what a check needs. Warnings and skipped checks do not count.

Examples:
  fleet-metrics doctor
  fleet-metrics doctor --context karmada-apiserver --host-context karmada-host -o json";

#[derive(clap::Args)]
pub(super) struct Flags {
    /// The hub [default: KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    /// The context that is the hub [default: the current one]
    #[arg(long, alias = "hub-context", value_name = "NAME")]
    context: Option<String>,
    /// The context that runs the server's pods, if the hub runs none [default: the hub]
    #[arg(long, value_name = "NAME")]
    host_context: Option<String>,
    /// The namespace of fleet-metrics
    #[arg(long, short, value_name = "NAME", default_value = installation::NAME, value_parser = namespace)]
    namespace: String,
    /// The name of its Deployment and its Service
    #[arg(long, value_name = "NAME", default_value = installation::NAME, value_parser = object_name)]
    name: String,
    /// Print JSON in place of text
    #[arg(long, short, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
}

pub(super) async fn run(flags: &Flags) -> anyhow::Result<()> {
    let connect = |role, context: Option<&str>| {
        let endpoint = endpoint(flags.kubeconfig.as_ref(), context);
        endpoint.map(|endpoint| Remote::new(role, endpoint)).with_context(|| format!("{role}'s kubeconfig"))
    };
    let hub = connect("the hub", flags.context.as_deref())?;
    let host = flags.host_context.as_deref().map(|context| connect("the host", Some(context))).transpose()?;
    let unknown = Installation::unknown(&flags.namespace, &serve::DEFINITION);
    let report = Report::new(examine(&hub, host.as_ref().unwrap_or(&hub), unknown, &flags.name).await);
    let mut out = io::stdout().lock();
    if flags.output.is_some() {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
    } else {
        let uses_colour =
            out.is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        report.print(&mut out, uses_colour)?;
    }
    ensure!(report.healthy, "the installation is not healthy");
    Ok(())
}
