//! What is seen of a workload in one member.

use std::sync::Arc;

use super::{Bounds, OwnAutoscaler};
use crate::model::answer::{Cause, Failure};
use crate::scaling::hpa::{Phase, Pod, Trouble, TroubleKind};
use std::time::Duration;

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
    /// Why our last write failed, until one has worked.
    pub write_failure: Option<Failure>,
    /// It is time to try another.
    pub may_retry: bool,
    pub rival: Option<Rival>,
    /// Those of its autoscaler, if its share is written there.
    pub bounds: Option<Bounds>,
    pub claimed_by: Option<Arc<str>>,
    /// Those that are neither finished nor being deleted.
    pub pods: u32,
    pub ready: u32,
    pub shortfall: Shortfall,
    pub removal: Removal,
}

/// What a target says of itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declared {
    pub replicas: u32,
    /// Its own count of the pods that have been ready for its `minReadySeconds`, if it has those.
    pub available: Option<u32>,
    pub progress_deadline: Option<Duration>,
    /// Why it cannot create pods.
    pub failure: Option<Arc<Trouble>>,
    /// A tool whose manifest has the count in it.
    pub claimed_by: Option<Arc<str>>,
}

/// The pods that a target should have and that are not ready, by why. They add up to its count less the ready ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shortfall {
    pub blocked: u32,
    pub failing: u32,
    pub starting: u32,
    /// The first trouble among them.
    pub example: Option<Arc<Trouble>>,
    /// Beside those: pods that have ended in failure and are still listed, and why one of them did.
    pub ended: u32,
    pub why_ended: Option<Arc<Trouble>>,
    pub progress_deadline: Option<Duration>,
}

impl Shortfall {
    pub fn count(&self) -> u32 {
        self.blocked + self.failing + self.starting
    }

    fn new(target: &Declared, live: &[&Pod], ready: u32, all_pods: &[&Pod]) -> Self {
        let troubles =
            |kind| live.iter().filter_map(|pod| pod.trouble.as_ref()).filter(move |it| it.kind == kind);
        let [failing, blocked] =
            [TroubleKind::Failing, TroubleKind::Blocked].map(|kind| count(troubles(kind)));
        let (all, pods) = (target.replicas.saturating_sub(ready), count(live.iter()));
        let mut left = all;
        let mut take = |count: u32| {
            let taken = count.min(left);
            left -= taken;
            taken
        };
        let [mut failing, mut blocked, mut starting] =
            [failing, blocked, pods - ready - failing - blocked].map(&mut take);
        // The rest do not exist. A StatefulSet or a rollout makes them only when others are ready or gone.
        let waits = starting > 0 || all_pods.iter().any(|pod| pod.is_terminating);
        match () {
            () if target.failure.is_none() && failing > 0 => failing += left,
            () if target.failure.is_none() && blocked == 0 && waits => starting += left,
            () => blocked += left,
        }
        let example = troubles(TroubleKind::Failing)
            .chain(troubles(TroubleKind::Blocked))
            .chain(&target.failure)
            .next();
        let (example, progress_deadline) = (example.filter(|_| all > 0).cloned(), target.progress_deadline);
        let ended = || all_pods.iter().filter(|pod| pod.phase == Phase::Failed && !pod.is_terminating);
        let why_ended = ended().find_map(|pod| pod.trouble.clone());
        Self { blocked, failing, starting, example, ended: count(ended()), why_ended, progress_deadline }
    }
}

fn count<T>(items: impl Iterator<Item = T>) -> u32 {
    items.count().try_into().unwrap_or(u32::MAX)
}

/// What else scales a target in its member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rival {
    Autoscaler(OwnAutoscaler),
    /// One whose minimum cannot be used, with why.
    Unbound(OwnAutoscaler, &'static str),
    /// Someone who has put [`Rival::PAUSED`] on it.
    Person,
}

impl Rival {
    pub const PAUSED: &str = "fleetmetrics.dev/paused";

    pub(super) fn describe(&self) -> String {
        match self {
            Self::Autoscaler(own) => format!("its {} scales the target", own.describe()),
            Self::Unbound(own, why) => format!("its {} {why}", own.describe()),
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
    /// Counts a target's pods. `plural` is its resource, if that is one of Kubernetes' own.
    pub fn of_pods(target: &Declared, pods: &[&Pod], plural: Option<&str>) -> Self {
        let live: Vec<_> = pods.iter().copied().filter(|pod| pod.is_live()).collect();
        let ready = count(live.iter().filter(|pod| pod.is_ready() && pod.trouble.is_none()));
        let ready = ready.min(target.available.unwrap_or(u32::MAX));
        Self {
            replicas: target.replicas,
            claimed_by: target.claimed_by.clone(),
            pods: count(live.iter()),
            ready,
            shortfall: Shortfall::new(target, &live, ready, pods),
            removal: removal(plural, &live),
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
    fn pods_that_do_not_exist_are_blocked_unless_they_wait_for_others() {
        let pod =
            |metadata, status| Pod::deserialize(&json!({"metadata": metadata, "status": status})).unwrap();
        let ready = &pod(json!({}), json!({"conditions": [{"type": "Ready", "status": "True"}]}));
        let crashing = &pod(json!({}), json!({"containerStatuses": [{"restartCount": 3}]}));
        let (new, going) = (
            &pod(json!({}), json!({})),
            &pod(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}), json!({})),
        );
        let plain = Declared { replicas: 3, ..Declared::default() };
        let over_quota =
            Declared { failure: Some(Trouble::new(TroubleKind::Blocked, "quota").into()), ..plain.clone() };
        let warming = Declared { available: Some(1), ..plain.clone() };
        for (target, pods, want) in [
            (&plain, &[ready][..], (2, 0, 0)),
            (&plain, &[ready, new], (0, 0, 2)),
            (&plain, &[going], (0, 0, 3)),
            (&plain, &[crashing], (0, 3, 0)),
            (&plain, &[ready, ready, ready, crashing], (0, 0, 0)),
            (&over_quota, &[ready, new], (1, 0, 1)),
            (&warming, &[ready, ready, ready], (0, 0, 2)),
        ] {
            let Shortfall { blocked, failing, starting, .. } = Found::of_pods(target, pods, None).shortfall;
            assert_eq!((blocked, failing, starting), want, "{pods:?}");
        }
    }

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
