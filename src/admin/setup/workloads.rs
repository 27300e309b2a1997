//! The hub's FleetWorkloads, as an administrator sees them.

use serde::Deserialize;

use crate::admin::remote::{Remote, text};
use crate::base::text::printable;
use crate::cluster::objects::Collection;
use crate::model::API_VERSION;
use crate::runtime::StoredStatus;
use crate::scaling::placement::{MemberStatus, State, Status};

pub struct Workload {
    /// With its namespace.
    pub name: String,
    pub sets_minimums: bool,
    pub status: Status,
}

pub async fn list(hub: &Remote) -> anyhow::Result<Vec<Workload>> {
    let all = hub.list(&Collection::new(API_VERSION, None, "fleetworkloads")).await?;
    let read = |object: &serde_json::Value| Workload {
        name: printable(&format!(
            "{}/{}",
            text(&object["metadata"]["namespace"]),
            text(&object["metadata"]["name"])
        )),
        sets_minimums: object["spec"]["memberAutoscalers"] == "Floor",
        status: Status::deserialize(&object["status"]).unwrap_or_default().upgraded(),
    };
    Ok(all.iter().map(read).collect())
}

impl Workload {
    /// The member's row, if it has a share or pods that have not gone to the others.
    pub fn share_of(&self, member: &str) -> Option<&MemberStatus> {
        let runs = |row: &&MemberStatus| {
            row.state != State::FailedOver && (row.assigned > 0 || row.replicas > Some(0))
        };
        self.status.member(member).filter(runs)
    }
}

/// It is drained, and all that is left is a minimum that no drain takes away.
pub fn is_at_floor(row: &MemberStatus) -> bool {
    row.drained == Some(true)
        && row.state == State::Active
        && row.replicas <= Some(row.assigned.max(row.min_replicas.unwrap_or(0)))
        && row.min_replicas.is_none_or(|minimum| minimum <= row.assigned.max(1))
}
