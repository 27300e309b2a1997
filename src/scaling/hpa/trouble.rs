//! From a pod's status to why it does not run, if that is more than that it is starting.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Phase;
use crate::base::text::escape;
use crate::base::timestamp::Timestamp;

const MESSAGE_LENGTH: usize = 240;
/// The kubelet says that a new pod is not ready within this long of its start. A later word ends a time of readiness.
const FIRST_REPORT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trouble {
    pub kind: TroubleKind,
    /// What Kubernetes says.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum TroubleKind {
    /// It cannot be created or scheduled, or is gated.
    Blocked,
    /// It crashes, cannot get its image or configuration, or is no longer ready.
    Failing,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub phase: Phase,
    pub start_time: Option<Timestamp>,
    reason: String,
    message: String,
    conditions: Vec<Condition>,
    #[serde(rename = "initContainerStatuses")]
    init_containers: Vec<Container>,
    #[serde(rename = "containerStatuses")]
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    status: String,
    reason: String,
    message: String,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    ready: bool,
    restart_count: u32,
    state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerState {
    waiting: Option<Condition>,
}

impl Trouble {
    pub fn new(kind: TroubleKind, message: &str) -> Self {
        Self { kind, message: escape(message, MESSAGE_LENGTH) }
    }
}

impl Condition {
    pub fn truth(&self) -> Option<bool> {
        self.status.to_ascii_lowercase().parse().ok()
    }

    pub fn said(&self) -> String {
        [&*self.reason, &*self.message]
            .into_iter()
            .filter(|text| !text.is_empty())
            .collect::<Vec<_>>()
            .join(": ")
    }
}

impl Status {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind)
    }

    pub fn trouble(&self) -> Option<Trouble> {
        let (ready, failing) =
            (self.condition("Ready"), |text: String| Trouble::new(TroubleKind::Failing, &text));
        if self.phase == Phase::Failed {
            return Some(failing(format!("{} {}", self.reason, self.message).trim().into()));
        } else if ready.and_then(Condition::truth) == Some(true) {
            return None;
        } else if let Some(unscheduled) =
            self.condition("PodScheduled").filter(|it| it.truth() == Some(false))
        {
            return Some(Trouble::new(TroubleKind::Blocked, &unscheduled.said()));
        }
        let containers = || self.init_containers.iter().chain(&self.containers);
        let waits = containers().find_map(|Container { name, state, .. }| {
            let is_routine = |waiting: &&Condition| {
                ["", "ContainerCreating", "PodInitializing"].contains(&&*waiting.reason)
            };
            Some(format!("container {name}: {}", state.waiting.as_ref().filter(|it| !is_routine(it))?.said()))
        });
        let restarts = || {
            let Container { name, .. } = containers().find(|one| !one.ready && one.restart_count > 0)?;
            Some(format!("container {name} has restarted"))
        };
        let was_ready = || {
            // Init containers leave the time of the first report alone.
            let ready = ready.filter(|_| self.phase != Phase::Pending)?;
            let changed_after = ready.last_transition_time?.since(self.start_time?);
            (changed_after > FIRST_REPORT)
                .then(|| format!("no longer ready. {}", ready.said()).trim_end_matches(['.', ' ']).into())
        };
        waits.or_else(restarts).or_else(was_ready).map(failing)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_that_is_only_starting_is_told_from_one_in_trouble() {
        let (start, later) = ("2026-01-01T00:00:00Z", "2026-01-01T00:05:00Z");
        let unready = |since, container| {
            json!({"phase": "Running", "startTime": start, "containerStatuses": [container],
                   "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": since}]})
        };
        let waiting = |reason| json!({"name": "main", "state": {"waiting": {"reason": reason}}});
        let gated =
            json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]});
        for (status, want) in [
            (json!({}), None),
            (unready(start, waiting("ContainerCreating")), None),
            (unready(start, json!({"name": "main"})), None),
            (json!({"phase": "Failed", "reason": "Evicted"}), Some("Failing Evicted")),
            (gated, Some("Blocked SchedulingGated")),
            (unready(start, waiting("ImagePullBackOff")), Some("Failing container main: ImagePullBackOff")),
            (
                json!({"initContainerStatuses": [waiting("CrashLoopBackOff")]}),
                Some("Failing container main: CrashLoopBackOff"),
            ),
            (
                unready(start, json!({"name": "main", "restartCount": 2})),
                Some("Failing container main has restarted"),
            ),
            (unready(later, json!({"name": "main", "ready": true})), Some("Failing no longer ready")),
        ] {
            let trouble = Status::deserialize(&status).unwrap().trouble();
            assert_eq!(
                trouble.map(|it| format!("{:?} {}", it.kind, it.message)).as_deref(),
                want,
                "{status}"
            );
        }
    }
}
