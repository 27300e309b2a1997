//! Which pods are a target's.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::selector::Selector;
use crate::cluster::objects::{Key, Object, Objects};
use crate::scaling::hpa::{Owner, OwnerKind, Pod, Target};

/// It is kept only while it has pods, or is to have some.
#[derive(PartialEq, Deserialize, Serialize)]
#[serde(from = "WireReplicaSet")]
pub(super) struct ReplicaSet {
    pub owner: Owner,
    is_in_use: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireReplicaSet {
    metadata: Metadata,
    spec: Count,
    status: Count,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    owner_references: Owner,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Count {
    replicas: u32,
}

impl From<WireReplicaSet> for ReplicaSet {
    fn from(WireReplicaSet { metadata, spec, status }: WireReplicaSet) -> Self {
        Self { owner: metadata.owner_references, is_in_use: spec.replicas > 0 || status.replicas > 0 }
    }
}

impl Object for ReplicaSet {
    fn is_kept(&self) -> bool {
        self.is_in_use
    }

    fn owner(&self) -> Option<&Arc<str>> {
        Some(&self.owner.name)
    }
}

/// Finds a target's pods without going through the others of its namespace.
pub(super) struct Ownership {
    pub selector: Arc<Selector>,
    /// That of its pods' owners. `None` where those cannot be followed, and the selector decides.
    kind: Option<OwnerKind>,
    owners: Vec<Arc<str>>,
}

impl Ownership {
    /// `None` for a kind whose owners cannot be followed.
    pub fn by_owner(
        target: &Target,
        selector: &Arc<Selector>,
        replica_sets: Option<&Objects<ReplicaSet>>,
    ) -> Option<Self> {
        let (kind, mut owners): (_, Vec<_>) = match OwnerKind::of(&target.api_version, &target.kind) {
            OwnerKind::Deployment => {
                let own = replica_sets?
                    .owned_by(&target.name)
                    .filter(|(_, set)| set.owner.kind == OwnerKind::Deployment);
                (OwnerKind::ReplicaSet, own.map(|(key, _)| key.name.as_str().into()).collect())
            }
            kind @ (OwnerKind::ReplicaSet | OwnerKind::StatefulSet) => {
                (kind, [target.name.as_str().into()].into())
            }
            OwnerKind::Unscaled | OwnerKind::Other => return None,
        };
        owners.shrink_to_fit();
        Some(Self { selector: Arc::clone(selector), kind: Some(kind), owners })
    }

    pub fn by_selector(selector: &Arc<Selector>, pods: &Objects<Pod>) -> Self {
        let mut ownership = Self { selector: Arc::clone(selector), kind: None, owners: Vec::new() };
        for owner in pods.owners() {
            ownership.recheck(owner, pods);
        }
        ownership
    }

    /// A ReplicaSet is forgotten before its last pods have gone, and a rollout may be waiting for those.
    pub fn with_departing(mut self, before: Option<&Self>, pods: &Objects<Pod>) -> Self {
        for owner in before.iter().flat_map(|before| &before.owners) {
            let are_going = || pods.owned_by(owner).map(|(_, pod)| !pod.is_live()).min() == Some(true);
            if !self.owners.contains(owner) && are_going() {
                self.owners.push(Arc::clone(owner));
            }
        }
        self
    }

    pub fn is_by_selector(&self) -> bool {
        self.kind.is_none()
    }

    /// For one that goes by its selector, after a change among this owner's pods. Returns whether that concerns it.
    pub fn recheck(&mut self, owner: &Arc<str>, pods: &Objects<Pod>) -> bool {
        let (had, has) =
            (self.owners.contains(owner), pods.owned_by(owner).any(|(_, pod)| self.includes(pod)));
        if has && !had {
            self.owners.push(Arc::clone(owner));
        } else if had && !has {
            self.owners.retain(|other| other != owner);
        }
        had || has
    }

    fn includes(&self, pod: &Pod) -> bool {
        self.kind.map_or_else(
            || pod.owner.kind != OwnerKind::Unscaled && self.selector.matches(|key| pod.labels.get(key)),
            |kind| pod.owner.kind == kind,
        )
    }

    pub fn pods<'a>(&'a self, all: &'a Objects<Pod>) -> impl Iterator<Item = (&'a Key, &'a Pod)> {
        self.owners.iter().flat_map(|owner| all.owned_by(owner)).filter(|(_, pod)| self.includes(pod))
    }
}
