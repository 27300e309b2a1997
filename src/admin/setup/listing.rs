//! The server's own view of its members, from `fleetmembers`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::admin::remote::Remote;
use crate::base::text::escape;
use crate::model::answer::{Cause, Failure};

const PATH: &str = "/apis/status.fleetmetrics.dev/v1alpha1/fleetmembers";
const MAX_REASON_LENGTH: usize = 1024;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listed {
    pub metadata: Metadata,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    pub name: String,
    pub labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub source: String,
    pub origin: String,
    pub server: Option<String>,
    #[serde(rename = "clusterUID")]
    pub cluster_uid: Option<String>,
    pub state: State,
    pub duplicate_of: Option<String>,
    pub drained: bool,
    pub apis: Vec<Served>,
    pub sharing: String,
    reason: String,
    last_error: LastError,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum State {
    Ready,
    Degraded,
    Failed,
    Pending,
    Duplicate,
    Excluded,
    Refused,
    /// From a newer server.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
pub struct Served {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct LastError {
    cause: String,
}

pub async fn read(hub: &Remote) -> Result<Vec<Listed>, Failure> {
    serde_json::from_value(
        hub.read(PATH).await?.get_mut("items").map(serde_json::Value::take).unwrap_or_default(),
    )
    .map_err(Failure::invalid)
}

impl Listed {
    /// Such as `east is Failed: timed out after 3s`.
    pub fn summary(&self) -> String {
        let Status { state, reason, apis, .. } = &self.status;
        let apis: Vec<_> = apis.iter().map(|api| api.name.as_str()).collect();
        let detail = match (state, &apis[..]) {
            (State::Ready, []) => ", but serves no metrics API".into(),
            (State::Ready, apis) => format!(" and serves {} metrics", apis.join(", ")),
            _ => format!(": {reason}"),
        };
        let detail =
            if self.status.drained && *state == State::Ready { detail + ". It is drained" } else { detail };
        escape(&format!("{} is {state:?}{detail}", self.metadata.name), MAX_REASON_LENGTH)
    }

    pub fn last_cause(&self) -> Option<Cause> {
        Cause::ALL.into_iter().find(|cause| cause.name() == self.status.last_error.cause)
    }

    /// Whether the server's calls get as far as the member.
    pub fn is_reached(&self) -> bool {
        match self.status.state {
            State::Ready | State::Degraded | State::Duplicate => true,
            State::Failed => matches!(self.last_cause(), Some(Cause::Credentials | Cause::Status)),
            _ => false,
        }
    }

    /// For one that is not ready.
    pub fn remedy(&self) -> String {
        let Status { state, origin, source, .. } = &self.status;
        let remedy = match (state, self.last_cause()) {
            (State::Duplicate, _) => &format!("Remove {origin}, unless both names are wanted."),
            (State::Pending, _) => "Look again in a few seconds.",
            (State::Refused, _) if self.metadata.name.starts_with("source.") => &format!(
                "Install the API of the source {source} and grant its role, or stop using that source."
            ),
            (State::Refused, _) | (_, Some(Cause::Configuration)) => &format!("Correct or remove {origin}."),
            (_, Some(Cause::Credentials)) => &format!(
                "Run `fleet-metrics join {} --context CONTEXT` again. If it was not joined, renew the credentials in {origin}, and their role.",
                self.metadata.name
            ),
            (_, Some(Cause::Timeout | Cause::Unreachable)) => {
                "Check that the member is up and that the hub's pods can reach it. join --server gives them another address."
            }
            (_, Some(Cause::Absent)) => {
                "The server's log names the query. Restore its metric in the member, or give it fleetmetrics.dev/expect=none. \
                 A query that nobody repeats stops counting after two minutes."
            }
            (_, Some(Cause::Overloaded | Cause::TooLarge)) => "Raise the server's limit, or ask for less.",
            (_, Some(Cause::NotReady) | None) => &format!("Find out why {origin} is not ready."),
            (_, Some(Cause::Status | Cause::Invalid | Cause::Stale)) => {
                "Mend the member's metrics adapter. Start with `kubectl get apiservices` in the member."
            }
        };
        escape(remedy, MAX_REASON_LENGTH)
    }
}
