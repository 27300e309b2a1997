//! FleetWorkloads as their statuses have them, counted so that no tenant's names become labels.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::state::{family, gauge, single};
use crate::fleet::watches::namespace::Writes;
use crate::providers::workload::Workloads;
use crate::scaling::placement::State;

const STATES: [State; 8] = [
    State::Active,
    State::Absent,
    State::Unreachable,
    State::Refused,
    State::FailedOver,
    State::Full,
    State::Unhealthy,
    State::Conflict,
];

pub struct WorkloadState(pub Arc<Workloads>, pub Writes);

impl Collector for WorkloadState {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (statuses, out) = (self.0.statuses(), &mut encoder);
        let mut members = BTreeMap::from(STATES.map(|state| (state, 0_usize)));
        for member in statuses.iter().flat_map(|status| &status.members) {
            *members.entry(member.state).or_default() += 1;
        }
        let members =
            members.into_iter().map(|(state, count)| ([("state", format!("{state:?}"))], gauge(count)));
        family(out, "workload_members", "Members of FleetWorkloads, counted once for each.", members)?;
        let with_reason = |reason: &str| {
            gauge(
                statuses
                    .iter()
                    .filter(|status| status.conditions.iter().any(|ready| ready.reason == reason))
                    .count(),
            )
        };
        single(out, "workloads", "FleetWorkloads.", &gauge(statuses.len()))?;
        single(
            out,
            "workloads_contested",
            "Those whose counts someone else keeps changing.",
            &with_reason("Contested"),
        )?;
        single(
            out,
            "workloads_imbalanced",
            "Those whose fixed weights leave a member hot.",
            &with_reason("Imbalanced"),
        )?;
        let short = statuses
            .iter()
            .filter(|status| status.in_force == Some(true) && status.ready_replicas < status.replicas);
        single(
            out,
            "workloads_short",
            "Those that have fewer ready pods than their total.",
            &gauge(short.count()),
        )?;
        let unplaced: u64 =
            statuses.iter().filter_map(|status| status.unplaced_replicas).map(u64::from).sum();
        single(out, "workload_unplaced_replicas", "Replicas that no member can take.", &gauge(unplaced))?;
        let reads = [("done", &self.0.reads.done), ("failed", &self.0.reads.failed)]
            .map(|(result, count)| ([("result", result)], count.clone()));
        family(
            out,
            "workload_load_reads",
            "Queries that the leader has made to find members' needs.",
            reads,
        )?;
        let writes = [("done", &self.1.done), ("failed", &self.1.failed)]
            .map(|(result, count)| ([("result", result)], count.clone()));
        family(out, "workload_scale_writes", "Writes of a target's scale in a member.", writes)
    }
}

impl fmt::Debug for WorkloadState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WorkloadState")
    }
}
