//! What is seen of a workload in one member.

use std::sync::Arc;

use crate::base::moment::Moment;
use crate::model::answer::{Cause, Failure};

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
    /// The name of an HPA there that scales it.
    pub conflicting_hpa: Option<Arc<str>>,
    /// Those that are neither finished nor being deleted.
    pub pods: u32,
    pub scheduled: u32,
    pub ready: u32,
    /// For the pod that has been so for longest.
    pub unschedulable_since: Option<Moment>,
    pub removal: Removal,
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
