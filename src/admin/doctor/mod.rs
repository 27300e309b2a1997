//! `fleet-metrics doctor`: checks of an installation from outside. It changes nothing.

mod api_services;
mod certificate;
mod crds;
mod members;
mod report;
mod rights;
mod server;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};

use super::remote::Remote;
use super::setup;
use super::setup::installation::Installation;
use super::setup::{installation, namespace, object_name};
use report::{Check, Finding, Report};

pub const EXAMPLES: &str = "\
It exits with 1 if a check fails, or if it may not read what a check needs. Warnings and skipped checks do not count.

Examples:
  fleet-metrics doctor
  fleet-metrics doctor --context karmada-apiserver --host-context karmada-host -o json";

#[derive(clap::Args)]
pub struct Flags {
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

/// What is being checked.
struct Subject<'a> {
    hub: &'a Remote,
    /// Where the pods are.
    host: &'a Remote,
    name: &'a str,
    installation: Installation,
}

pub async fn run(flags: &Flags) -> anyhow::Result<()> {
    let connect = |role, context: Option<&str>| {
        let endpoint = setup::endpoint(flags.kubeconfig.as_ref(), context);
        endpoint.map(|endpoint| Remote::new(role, endpoint)).with_context(|| format!("{role}'s kubeconfig"))
    };
    let hub = connect("the hub", flags.context.as_deref())?;
    let host = flags.host_context.as_deref().map(|context| connect("the host", Some(context))).transpose()?;
    let report = Report::new(examine(flags, &hub, host.as_ref().unwrap_or(&hub)).await);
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

async fn examine(flags: &Flags, hub: &Remote, host: &Remote) -> Vec<Finding> {
    if let Err(error) = tokio::try_join!(hub.reach(), host.reach()) {
        return vec![
            Check::Hub.failed(format!("{error:#}"), "Check --context, and that kubectl can reach it."),
        ];
    }
    let (installation, unread) = match Installation::read(host, &flags.namespace, &flags.name).await {
        Ok(installation) => (installation, None),
        Err(error) => {
            let unknown =
                Installation { namespace: flags.namespace.clone(), deployment: serde_json::Value::Null };
            (unknown, Some(error))
        }
    };
    let subject = Subject { hub, host, name: &flags.name, installation };
    let registered = api_services::list(&subject).await;
    let ours = registered.as_ref().map(|all| api_services::ours(&subject, all)).unwrap_or_default();
    let (apis, certificate, crds, lease, rights, members) = tokio::join!(
        async { Ok(api_services::check(&subject, &registered?).await) },
        certificate::check(&subject, &ours),
        crds::check(&subject),
        server::lease(&subject),
        rights::check(&subject),
        members::check(&subject),
    );
    let is_served = ours.iter().any(api_services::is_available);
    let deployment = unread.map_or_else(|| Ok(vec![server::deployment(&subject, is_served)]), Err);
    let results = [
        (Check::Hub, Ok(vec![Check::Hub.passed(format!("{hub} answers"))])),
        (Check::Deployment, deployment),
        (Check::ApiServices, apis),
        (Check::Certificate, certificate),
        (Check::Crds, crds),
        (Check::Rights, rights),
        (Check::Lease, lease),
        (Check::Members, members),
    ];
    results
        .into_iter()
        .flat_map(|(check, found)| found.unwrap_or_else(|error| vec![check.hindered(&error)]))
        .collect()
}
