//! A target's count and selector. A subresource cannot be watched, so Kubernetes' own kinds are watched whole.
//! Any other kind's `/scale` is polled, which needs no right to list it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Serialize, Serializer};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::NamespaceCache;
use crate::base::selector::Selector;
use crate::cluster::objects::Object;
use crate::fleet::watches::scale::{Scale, Served};
use crate::model::answer::{Cause, Failure};
use crate::scaling::hpa::Target;
use crate::scaling::placement::{Observed, Rival};

pub(super) const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Kinds of `apps/v1`, with their plurals.
const WATCHED: [(&str, &str); 3] =
    [("Deployment", "deployments"), ("ReplicaSet", "replicasets"), ("StatefulSet", "statefulsets")];
/// What an API server's 500 says of a custom object that has no count.
const NO_COUNT: &str = "the spec replicas field";

#[derive(Clone, PartialEq, Deserialize)]
#[serde(from = "WireParent")]
pub(super) struct Parent {
    pub replicas: u32,
    pub selector: Option<Arc<Selector>>,
    pub is_paused: bool,
}

#[derive(Deserialize)]
struct WireParent {
    metadata: Metadata,
    spec: WireSpec,
}

#[derive(Deserialize)]
struct Annotated {
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    annotations: HashMap<String, String>,
}

impl Metadata {
    fn is_paused(&self) -> bool {
        self.annotations.get(Rival::PAUSED).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }
}

#[derive(Deserialize)]
struct WireSpec {
    #[serde(default)]
    replicas: u32,
    #[serde(default)]
    selector: LabelSelector,
}

impl From<WireParent> for Parent {
    fn from(WireParent { metadata, spec }: WireParent) -> Self {
        let selector = Selector::from_object(spec.selector).ok().filter(|selector| !selector.is_empty());
        Self { replicas: spec.replicas, selector: selector.map(Arc::new), is_paused: metadata.is_paused() }
    }
}

/// Only so that it can be weighed.
impl Serialize for Parent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.selector.as_ref().map(ToString::to_string).serialize(serializer)
    }
}

impl Object for Parent {}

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
    let object =
        match cache.server.object::<Annotated>(path.strip_suffix("/scale").unwrap_or(&path).into()).await {
            Err(failure) if failure.status == Some(403) => None,
            read => read.map_err(Observed::Failed)?,
        };
    let is_paused = object.is_some_and(|object| object.metadata.is_paused());
    Ok((Parent { replicas: scale.replicas(), selector: scale.selector().map(Arc::new), is_paused }, path))
}
