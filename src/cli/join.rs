//! `fleet-metrics join`.

use std::time::Duration;

use super::parties;
use crate::admin::join::{self, Join};
use crate::admin::setup::account::{Grant, Prometheus};
use crate::base::{duration, label};
use crate::cluster::http::Server;

pub(super) const EXAMPLES: &str = "\
Running it again keeps what you do not give: the labels, --prometheus, grants, and an address that works.

Examples:
  fleet-metrics join east --context east --label region=eu --grant scale
  fleet-metrics join east --context east --dry-run > clusters/east/fleet-metrics.yaml";

#[derive(clap::Args)]
pub(super) struct Flags {
    #[command(flatten)]
    parties: parties::Flags,
    /// The member's address, if the hub's pods must use another than yours
    #[arg(long, value_name = "URL", value_parser = |url: &str| url.parse::<Server>())]
    server: Option<Server>,
    /// A label, for member.fleetmetrics.dev/KEY in a query; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    label: Vec<(String, String)>,
    /// A further role in the member: for FleetWorkloads, their memberAutoscalers: Floor, FleetPodAutoscalers, scraping or VPAs; repeatable
    #[arg(long, value_name = "ROLE", value_enum, value_delimiter = ',')]
    grant: Vec<Grant>,
    /// The member's Prometheus, as NAMESPACE/NAME:PORT, with https: before it and /PREFIX after it if need be. The hub
    /// is granted that one Service
    #[arg(long, value_name = "SERVICE")]
    prometheus: Option<Prometheus>,
    /// Set the member up and print its kubeconfig, but leave the hub alone
    #[arg(long)]
    print: bool,
    /// Print the manifests that would be applied, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for the hub to reach the member; 0 does not check
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = duration::parse)]
    wait: Duration,
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, value)| label::is_key(key) && label::is_value(value));
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("not a label, as KEY=VALUE")
}

pub(super) async fn run(flags: Flags) -> anyhow::Result<()> {
    let Flags { parties, server, label, grant, prometheus, print, dry_run, wait } = flags;
    let (labels, grants) = (label.into_iter().collect(), grant.into_iter().collect());
    join::run(&Join { parties: parties.parties()?, server, labels, grants, prometheus, print, dry_run, wait })
        .await
}
