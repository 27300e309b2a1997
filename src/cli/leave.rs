//! `fleet-metrics leave`.

use std::time::Duration;

use super::parties;
use crate::admin::leave::{self, Leave};
use crate::base::duration;

pub(super) const EXAMPLES: &str = "\
Without --context or --kubeconfig, the member is only taken off the hub, and its account stays.

Example:
  fleet-metrics leave east --context east";

#[derive(clap::Args)]
pub(super) struct Flags {
    #[command(flatten)]
    parties: parties::Flags,
    /// Print what would be deleted, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead even if it runs a share of a FleetWorkload
    #[arg(long)]
    force: bool,
    /// How long to wait for the hub to drop the member, before its account is deleted; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = duration::parse)]
    wait: Duration,
    /// So that a line which joined a member also takes it out.
    #[arg(long = "label", aliases = ["server", "grant", "prometheus"], hide = true)]
    _of_join: Vec<String>,
}

pub(super) async fn run(Flags { parties, dry_run, force, wait, .. }: Flags) -> anyhow::Result<()> {
    leave::run(&Leave { parties: parties.parties()?, dry_run, force, wait }).await
}
