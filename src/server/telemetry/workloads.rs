//! FleetWorkloads as their statuses have them: all counted, and each by name as far as there is room.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::state::{family, gauge, single};
use crate::base::label;
use crate::cluster::objects::Key;
use crate::fleet::watches::namespace::Writes;
use crate::providers::workload::Workloads;
use crate::scaling::placement::{MemberStatus, State, Status};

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

/// For all workloads' own series together.
const MOST_SERIES: usize = 10_000;

type Named = (Key, Arc<Status>);
type Count<T> = (&'static str, &'static str, fn(&T) -> Option<u32>);

const OF_WORKLOAD: [Count<Status>; 3] = [
    ("workload_replicas", "A FleetWorkload's total.", |status| status.replicas),
    ("workload_ready_replicas", "Its ready pods, spares included.", |status| status.ready_replicas),
    ("workload_spare_replicas", "Its replicas beyond the total.", |status| status.spare_replicas.or(Some(0))),
];
const OF_MEMBER: [Count<MemberStatus>; 2] = [
    ("workload_member_share", "A member's share of a FleetWorkload's total.", |member| Some(member.assigned)),
    ("workload_member_need", "The replicas that the member's load needs.", |member| member.needed),
];

fn members(status: &Status) -> impl Iterator<Item = &MemberStatus> {
    status.members.iter().filter(|member| member.state != State::Absent)
}

/// Those whose series fit. Each namespace has its first before any has its second, so that none crowds out the rest.
fn within(all: &[Named], mut room: usize) -> Vec<&Named> {
    let mut sorted: Vec<_> = all.iter().collect();
    sorted.sort_by_key(|(key, _)| key);
    let by_namespace = sorted.chunk_by(|a, b| a.0.namespace == b.0.namespace);
    let mut ranked: Vec<_> = by_namespace.flat_map(|same| same.iter().copied().enumerate()).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    let fits = |(_, status): &&Named| {
        let left = room.checked_sub(OF_WORKLOAD.len() + OF_MEMBER.len() * members(status).count());
        room = left.unwrap_or(room);
        left.is_some()
    };
    ranked.into_iter().map(|(_, named)| named).filter(fits).collect()
}

fn encode_each(out: &mut DescriptorEncoder<'_>, all: &[Named]) -> fmt::Result {
    // Prometheus puts the server's own namespace into the label of that name.
    fn labels(key: &Key) -> Vec<(&'static str, &str)> {
        vec![("workload_namespace", &key.namespace), ("workload", &key.name)]
    }
    let shown = within(all, MOST_SERIES);
    for (name, help, count) in OF_WORKLOAD {
        family(
            out,
            name,
            help,
            shown.iter().filter_map(|(key, status)| Some((labels(key), gauge(count(status)?)))),
        )?;
    }
    for (name, help, count) in OF_MEMBER {
        let rows = shown.iter().flat_map(|(key, status)| members(status).map(move |member| (key, member)));
        // A status can be edited, so only what could be a member's name becomes a label.
        let series = rows.filter(|(_, member)| label::is_value(&member.name)).filter_map(|(key, member)| {
            Some(([labels(key), vec![("member", &*member.name)]].concat(), gauge(count(member)?)))
        });
        family(out, name, help, series)?;
    }
    let help = "FleetWorkloads that have no series of their own, for lack of room.";
    single(out, "workloads_left_out", help, &gauge(all.len() - shown.len()))
}

pub struct WorkloadState(pub Arc<Workloads>, pub Writes);

impl Collector for WorkloadState {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (all, out) = (self.0.statuses(), &mut encoder);
        encode_each(out, &all)?;
        let statuses: Vec<_> = all.iter().map(|(_, status)| status).collect();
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crowded_namespace_leaves_the_others_their_series() {
        let named = |namespace: &str, name: &str| {
            (Key { namespace: namespace.into(), name: name.into() }, Arc::default())
        };
        let all = [named("a", "1"), named("a", "2"), named("a", "3"), named("z", "4")];
        let shown: Vec<_> = within(&all, 10).iter().map(|(key, _)| &*key.name).collect();
        assert_eq!(shown, ["1", "4", "2"]);
    }
}
