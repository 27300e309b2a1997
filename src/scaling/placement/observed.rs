//! What is seen of a workload in one member.

use std::sync::Arc;

use crate::base::timestamp::Timestamp;
use crate::model::answer::{Cause, Failure};
use crate::scaling::hpa::Pod;

#[derive(Clone, Debug, PartialEq)]
pub enum Observed {
    Failed(Failure),
    /// The member has no such kind.
    NoKind,
    /// It has the kind, which has no scale subresource or no selector in it.
    NoScale,
    NoTarget,
    Found(Found),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// The target's count, or the one that we are writing.
    pub replicas: u32,
    pub is_writing: bool,
    /// Why our last write failed, until one would succeed.
    pub write_failure: Option<Failure>,
    pub rival: Option<Rival>,
    /// Those that are neither finished nor being deleted.
    pub pods: u32,
    pub scheduled: u32,
    pub ready: u32,
    /// For the pod that has been so for longest.
    pub unschedulable_since: Option<Timestamp>,
    pub removal: Removal,
}

/// What else scales a target in its member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rival {
    Hpa(Arc<str>),
    /// One that is paused has no HPA, and still keeps the count.
    ScaledObject(Arc<str>),
    /// Someone who has put [`Rival::PAUSED`] on it.
    Person,
}

impl Rival {
    pub const PAUSED: &str = "fleetmetrics.dev/paused";

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Hpa(name) => format!("its HPA {name} scales the target"),
            Self::ScaledObject(name) => format!("its ScaledObject {name} scales the target"),
            Self::Person => format!("the target has the annotation {}", Self::PAUSED),
        }
    }
}

/// Which pods go when the count is lowered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Removal {
    /// As a ReplicaSet does.
    UnreadyFirst,
    /// A Deployment that has pods of several revisions lowers each in proportion, ready or not.
    FromEachRevision,
    /// A StatefulSet goes by number. All its ready pods are among this many, from the first.
    LastFirst { ready_within: u32 },
    #[default]
    Any,
}

impl Found {
    /// Counts a target's live pods. `plural` is its resource, if that is one of Kubernetes' own.
    pub fn of_pods(pods: &[&Pod], plural: Option<&str>) -> Self {
        let count = |counts: fn(&Pod) -> bool| pods.iter().map(|pod| u32::from(counts(pod))).sum();
        Self {
            pods: count(|_| true),
            scheduled: count(|pod| pod.is_scheduled),
            ready: count(Pod::is_ready),
            unschedulable_since: pods.iter().filter_map(|pod| pod.unschedulable_since).min(),
            removal: removal(plural, pods),
            ..Self::default()
        }
    }

    /// The pods that are sure to be ready once its count is `replicas`.
    pub fn ready_at(&self, replicas: u32) -> u32 {
        let all_from = |pods: u32| self.ready.saturating_sub(pods.saturating_sub(replicas));
        match self.removal {
            Removal::UnreadyFirst => self.ready.min(replicas),
            Removal::FromEachRevision if replicas >= self.replicas => self.ready.min(replicas),
            Removal::LastFirst { ready_within } => all_from(ready_within.min(self.pods.max(self.replicas))),
            Removal::FromEachRevision | Removal::Any => all_from(self.pods),
        }
    }
}

/// Whether the member may well be sound, and only our calls are not. To fail it over would mend nothing.
pub(super) fn is_refusal(failure: &Failure) -> bool {
    matches!(failure.cause, Cause::Credentials | Cause::Configuration | Cause::TooLarge | Cause::Overloaded)
        || failure.status.is_some_and(|status| status < 500 && status != 404)
}

fn removal(plural: Option<&str>, pods: &[&Pod]) -> Removal {
    let revisions = || pods.iter().map(|pod| pod.labels.get("pod-template-hash"));
    let number = |pod: &&Pod| {
        pod.labels.get("statefulset.kubernetes.io/pod-name")?.rsplit('-').next()?.parse::<u32>().ok()
    };
    match plural {
        Some("deployments") if revisions().min() != revisions().max() => Removal::FromEachRevision,
        Some("statefulsets") => {
            let counts = pods
                .iter()
                .filter(|pod| pod.is_ready())
                .map(|pod| number(pod).map_or(u32::MAX, |n| n.saturating_add(1)));
            Removal::LastFirst { ready_within: counts.max().unwrap_or_default() }
        }
        Some(_) => Removal::UnreadyFirst,
        None => Removal::Any,
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn pods_tell_which_of_them_a_lowering_removes() {
        let pod = |(revision, number, ready): (&str, u32, &str)| {
            let labels = json!({"pod-template-hash": revision, "statefulset.kubernetes.io/pod-name": format!("a-b-{number}")});
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]});
            Pod::deserialize(&json!({"metadata": {"labels": labels}, "status": status})).unwrap()
        };
        let [a, b, c] = &[("old", 0, "True"), ("old", 1, "True"), ("new", 2, "False")].map(pod);
        assert_eq!(removal(Some("deployments"), &[a, b]), Removal::UnreadyFirst);
        assert_eq!(removal(Some("deployments"), &[a, b, c]), Removal::FromEachRevision);
        assert_eq!(removal(Some("statefulsets"), &[a, b, c]), Removal::LastFirst { ready_within: 2 });
    }
}
