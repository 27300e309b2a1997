//! A FleetWorkload's status, which is all that one leader leaves the next. The CRD takes these doc comments.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Decision;
use super::shares::sum;
use crate::base::text::list_within;
use crate::base::timestamp::Timestamp;
use crate::model::condition::Condition;

/// It is a column of `kubectl get`.
const SHARES_SIZE: usize = 48;

// It is written as a merge patch, so a field that is left out would keep its old value.
/// Written by the leader.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation of the spec that this is about.
    pub observed_generation: Option<i64>,
    /// What is scaled, as KIND/NAME.
    pub target: Option<String>,
    /// The total that was accepted, whether or not it all runs.
    #[schemars(with = "Option<i32>")]
    pub replicas: Option<u32>,
    /// Whether that total was being written to members, as it is not in a dry run.
    pub in_force: Option<bool>,
    /// True while each member gets what its own load needs.
    pub follows_load: Option<bool>,
    /// True while the total is 0 only because nothing ran. It is seeded again if members turn out to run pods.
    pub seeded_with_zero: Option<bool>,
    /// The ready pods in the members that answer and have a share.
    #[schemars(with = "Option<i32>")]
    pub ready_replicas: Option<u32>,
    /// The part of the total that no member can take.
    #[schemars(with = "Option<i32>")]
    pub unplaced_replicas: Option<u32>,
    /// The replicas that run beyond the total, for the loss of a member or a group.
    #[schemars(with = "Option<i32>")]
    pub spare_replicas: Option<u32>,
    /// With spares: what a pod has been seen to use merely by running. That much of each spare's usage is not load.
    pub idle_usage: Option<Vec<IdleUsage>>,
    /// For autoscalers, which need one. It matches no pod.
    pub selector: Option<String>,
    /// The first members' shares, in a line.
    pub shares: Option<String>,
    /// Each selected member, by name.
    #[serde(default)]
    pub members: Vec<MemberStatus>,
    /// Ready is True when every share is written, and nothing is failed over, refused, stuck, in conflict or unplaced.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// As in kubectl get fleetmembers.
    pub name: String,
    /// Active, Absent, Unreachable, Refused, FailedOver, Full, Unhealthy or Conflict.
    #[schemars(with = "String")]
    pub state: State,
    /// Its share of the total.
    #[schemars(with = "i32")]
    pub assigned: u32,
    /// What it runs beyond its share, for the loss of other members.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub spare: Option<u32>,
    /// The target's count there, as last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub replicas: Option<u32>,
    /// Under Floor: the minimum of its own autoscaler, as last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub min_replicas: Option<u32>,
    /// True while it is marked as drained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drained: Option<bool>,
    /// Its ready pods, as last seen.
    #[schemars(with = "i32")]
    pub ready_replicas: u32,
    /// The count that the HPA would choose if it ran in this member alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub needed: Option<u32>,
    /// A count that it keeps for the scale-down window, whatever its need.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub kept_replicas: Option<u32>,
    /// Its claim on what is left of the total after members' needs: the count that it ran at first.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub proportion: Option<u32>,
    /// With weightsFrom: its part of the load that is in force, in millionths.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<i32>")]
    pub load_part: Option<u32>,
    /// When it was scaled to zero, while it stays so.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub emptied_at: Option<Timestamp>,
    /// A tool that applies the target with a replica count, which its next run would set or fail on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed_by: Option<Box<str>>,
    /// Why it is not Active, or why its share is not the one that its weight gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdleUsage {
    /// One of this workload's own, with its container or selector if it has one.
    pub metric: String,
    /// In thousandths of a core, or of the metric's unit.
    pub per_pod: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum State {
    Active,
    Absent,
    Unreachable,
    Refused,
    FailedOver,
    Full,
    Unhealthy,
    Conflict,
}

impl State {
    /// Its count is ours to set.
    pub fn is_managed(self) -> bool {
        self == Self::Active || self.is_stuck()
    }

    /// Some of its pods have not run for so long that others are added in their place.
    pub fn is_stuck(self) -> bool {
        matches!(self, Self::Full | Self::Unhealthy)
    }

    /// We cannot set its count, and go on counting on it.
    pub fn keeps_count(self) -> bool {
        matches!(self, Self::Unreachable | Self::Refused | Self::Conflict)
    }

    /// It answers, and has the target.
    pub fn is_seen(self) -> bool {
        self.is_managed() || self == Self::Conflict
    }
}

impl MemberStatus {
    /// Its share and its spares.
    pub fn count(&self) -> u32 {
        self.assigned.saturating_add(self.spare.unwrap_or(0))
    }

    /// Its share has gone to the others, though its pods may still run.
    pub fn is_replaced(&self) -> bool {
        self.state == State::FailedOver
            || matches!(self.state, State::Unreachable | State::Refused)
                && self.assigned == 0
                && self.replicas > Some(0)
    }
}

impl Status {
    pub fn member(&self, name: &str) -> Option<&MemberStatus> {
        self.members
            .binary_search_by(|member| member.name.as_str().cmp(name))
            .ok()
            .map(|index| &self.members[index])
    }

    /// More than the total, if members' needs or counts that we cannot lower add up to more.
    pub fn sum_of_shares(&self) -> u32 {
        sum(self.members.iter().map(|member| member.assigned))
    }

    #[must_use]
    pub fn decided(
        self,
        Decision {
            total, is_in_force, is_seeded_with_zero, follows_load, members, unplaced, idle_usage, ..
        }: &Decision,
    ) -> Self {
        let ready =
            members.iter().filter(|member| member.state.is_seen()).map(|member| member.ready_replicas);
        let shares = members.iter().filter(|member| member.count() > 0).map(
            |MemberStatus { name, assigned, spare, .. }| match spare {
                Some(spare) => format!("{name}={assigned}+{spare}"),
                None => format!("{name}={assigned}"),
            },
        );
        let spares = members.iter().filter_map(|member| member.spare).reduce(u32::saturating_add);
        Self {
            // An HPA proposes this very number while within its tolerance, so it must not be a count of pods.
            replicas: *total,
            in_force: Some(*is_in_force),
            follows_load: follows_load.then_some(true),
            seeded_with_zero: is_seeded_with_zero.then_some(true),
            ready_replicas: Some(ready.fold(0, u32::saturating_add)),
            unplaced_replicas: Some(*unplaced),
            spare_replicas: spares,
            idle_usage: Some(idle_usage.clone()).filter(|all| !all.is_empty()),
            shares: Some(list_within(shares.collect::<Vec<_>>().iter(), ",", SHARES_SIZE)),
            members: members.clone(),
            ..self
        }
    }
}
