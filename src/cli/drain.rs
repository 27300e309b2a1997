//! `fleet-metrics drain`.

use std::time::Duration;

use super::parties;
use crate::admin::drain::{self, Drain};
use crate::base::duration;

pub(super) const EXAMPLES: &str = "\
Its metrics still count. A minReplicas in placement stays, as does what its own autoscaler wants under Floor. The exit
status is 1 if any other pod is left.

Examples:
  fleet-metrics drain east
  fleet-metrics drain east --undo";

#[derive(clap::Args)]
pub(super) struct Flags {
    #[command(flatten)]
    hub: parties::HubFlags,
    /// End the drain
    #[arg(long)]
    undo: bool,
    /// How long to wait for its pods to move; 0 does not wait
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = duration::parse)]
    wait: Duration,
}

pub(super) async fn run(Flags { hub, undo, wait }: Flags) -> anyhow::Result<()> {
    drain::run(&Drain { parties: hub.parties(None), undo, wait }).await
}
