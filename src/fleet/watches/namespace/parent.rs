//! A target's count and selector. A subresource cannot be watched, so Kubernetes' own kinds are watched whole.
//! Any other kind's `/scale` is polled, which needs no right to list it.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::NamespaceCache;
use crate::base::selector::Selector;
use crate::cluster::objects::{Manager, Object, claimant, tree_size};
use crate::fleet::watches::scale::{Scale, Served};
use crate::model::answer::{Cause, Failure};
use crate::scaling::hpa::{Condition, Target, Trouble, TroubleKind};
use crate::scaling::placement::{Declared, Observed, Rival};

pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Kinds of `apps/v1`, with their plurals.
const WATCHED: [(&str, &str); 3] =
    [("Deployment", "deployments"), ("ReplicaSet", "replicasets"), ("StatefulSet", "statefulsets")];
/// What an API server's 500 says of a custom object that has no count.
const NO_COUNT: &str = "the spec replicas field";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "WireParent")]
pub(super) struct Parent {
    pub declared: Declared,
    pub selector: Option<Arc<Selector>>,
    pub is_paused: bool,
    pub is_being_deleted: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireParent {
    metadata: Metadata,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    annotations: BTreeMap<String, String>,
    deletion_timestamp: Option<IgnoredAny>,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireSpec {
    replicas: u32,
    selector: LabelSelector,
    min_ready_seconds: u32,
    progress_deadline_seconds: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireStatus {
    available_replicas: u32,
    conditions: Vec<Condition>,
}

impl From<WireParent> for Parent {
    fn from(WireParent { metadata, spec, status }: WireParent) -> Self {
        let selector = Selector::from_object(spec.selector).ok().filter(|selector| !selector.is_empty());
        let failure =
            status.conditions.iter().find(|it| it.r#type == "ReplicaFailure" && it.truth() == Some(true));
        Self {
            declared: Declared {
                replicas: spec.replicas,
                // The member's controller times that by the clock that the pods' own times are from.
                available: (spec.min_ready_seconds > 0).then_some(status.available_replicas),
                progress_deadline: spec
                    .progress_deadline_seconds
                    .map(|seconds| Duration::from_secs(seconds.into())),
                failure: failure
                    .map(|condition| Trouble::new(TroubleKind::Blocked, &condition.said()).into()),
                claimed_by: claimant(&metadata.managed_fields, &metadata.annotations),
            },
            selector: selector.map(Arc::new),
            is_paused: metadata
                .annotations
                .get(Rival::PAUSED)
                .is_some_and(|value| value.trim().eq_ignore_ascii_case("true")),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
        }
    }
}

/// Only so that it can be weighed.
impl Serialize for Parent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.selector.as_ref().map(ToString::to_string), &self.declared.failure).serialize(serializer)
    }
}

impl Object for Parent {
    fn weight(&self) -> usize {
        tree_size(&serde_json::to_string(self).unwrap_or_default())
    }
}

/// The targets of this name that would be watched.
pub(super) fn named(name: &str) -> impl Iterator<Item = Target> {
    WATCHED.into_iter().map(|(kind, _)| Target {
        api_version: "apps/v1".into(),
        kind: kind.into(),
        name: name.into(),
    })
}

/// The plural of a kind that is watched.
pub(super) fn watched(target: &Target) -> Option<&'static str> {
    WATCHED
        .into_iter()
        .find(|(kind, _)| target.api_version == "apps/v1" && target.kind == *kind)
        .map(|(_, plural)| plural)
}

pub(super) struct Polled {
    /// With the path of its scale. The error is what to say in place of a count.
    pub latest: Option<Result<(Parent, String), Observed>>,
    _task: AbortOnDropHandle<()>,
}

impl Polled {
    pub fn start(cache: &Arc<NamespaceCache>, target: &Arc<Target>) -> Self {
        Self {
            latest: None,
            _task: AbortOnDropHandle::new(tokio::spawn(poll(Arc::downgrade(cache), Arc::clone(target)))),
        }
    }
}

async fn poll(cache: Weak<NamespaceCache>, target: Arc<Target>) {
    let mut path = None;
    while let Some(cache) = cache.upgrade() {
        let latest = read(&cache, &target, path.take()).await;
        path = latest.as_ref().ok().map(|(_, path)| path.clone());
        cache.edit(&target, |slot| {
            if let Some(polled) = &mut slot.polled {
                polled.latest = Some(latest);
            }
        });
        drop(cache);
        sleep(POLL_INTERVAL.mul_f64(1.0 - fastrand::f64() / 4.0)).await;
    }
}

async fn read(
    cache: &NamespaceCache,
    target: &Target,
    known_path: Option<String>,
) -> Result<(Parent, String), Observed> {
    let _turn = cache.calls.acquire().await;
    let path = match known_path {
        Some(path) => path,
        None => match target.find(&cache.server, &cache.namespace).await.map_err(Observed::Failed)? {
            Served::Not => return Err(Observed::NoKind),
            Served::WithoutScale => return Err(Observed::NoScale),
            Served::At(path) => path,
        },
    };
    let failed = |failure: Failure| {
        let lacks_count = failure.status == Some(500) && failure.to_string().contains(NO_COUNT);
        let remedy = || {
            Failure::new(
                Cause::Configuration,
                "the target has no replica count yet: set one with kubectl scale",
            )
        };
        Observed::Failed(if lacks_count { remedy() } else { failure })
    };
    let scale: Scale = cache.server.object(path.clone()).await.map_err(failed)?.ok_or(Observed::NoTarget)?;
    // A scale has no annotations. The role that we ship may not read the object itself.
    let object = match cache.server.object::<Value>(path.strip_suffix("/scale").unwrap_or(&path).into()).await
    {
        Err(failure) if failure.status == Some(403) => None,
        read => read.map_err(Observed::Failed)?,
    };
    // Another kind's spec and status may mean anything.
    let metadata =
        object.and_then(|object| Metadata::deserialize(&object["metadata"]).ok()).unwrap_or_default();
    let spec = WireSpec { replicas: scale.replicas(), ..WireSpec::default() };
    let parent = WireParent { metadata, spec, ..WireParent::default() }.into();
    Ok((Parent { selector: scale.selector().map(Arc::new), ..parent }, path))
}
