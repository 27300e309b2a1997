//! The hub's own HPAs. All who need them share one watch.

use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::cluster::objects::{ApiServer, Collection, Mirror, Mirrors, Object, tree_size};
use crate::scaling::hpa::{Hpa, Target};

/// On a spec's JSON. That is some 200 metrics.
pub const MAX_HPA_SIZE: usize = 64 << 10;
/// No object has a longer name, kind or API version.
const MAX_NAME_LENGTH: usize = 320;

#[derive(PartialEq, Deserialize, Serialize)]
#[serde(from = "WireHpa")]
pub struct HubHpa {
    pub uid: String,
    /// Of one that is too large, only the target.
    #[serde(skip)]
    pub spec: Arc<Hpa>,
    /// `None` if it is too large.
    size: Option<usize>,
}

#[derive(Deserialize)]
struct WireHpa {
    metadata: Metadata,
    spec: Box<RawValue>,
}

#[derive(Deserialize)]
struct Metadata {
    uid: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnlyTarget {
    scale_target_ref: Target,
}

impl From<WireHpa> for HubHpa {
    fn from(WireHpa { metadata, spec }: WireHpa) -> Self {
        let json = spec.get();
        let whole = (json.len() <= MAX_HPA_SIZE)
            .then(|| serde_json::from_str::<HorizontalPodAutoscalerSpec>(json).ok());
        let Some(spec) = whole.flatten() else {
            let mut target = serde_json::from_str::<OnlyTarget>(json).unwrap_or_default().scale_target_ref;
            for text in [&mut target.api_version, &mut target.kind, &mut target.name] {
                *text = text.chars().take(MAX_NAME_LENGTH).collect();
            }
            return Self { uid: metadata.uid, spec: Hpa { target, ..Hpa::default() }.into(), size: None };
        };
        Self { uid: metadata.uid, spec: Hpa::from(&spec).into(), size: Some(tree_size(json)) }
    }
}

impl HubHpa {
    pub fn is_too_large(&self) -> bool {
        self.size.is_none()
    }
}

impl Object for HubHpa {
    const IS_TENANTS: bool = true;

    fn weight(&self) -> usize {
        self.size.unwrap_or(3 * MAX_NAME_LENGTH)
    }
}

pub struct HubHpas {
    hub: ApiServer,
    mirrors: Mirrors<HubHpa>,
}

impl HubHpas {
    pub fn new(hub: ApiServer) -> Self {
        Self { hub, mirrors: Mirrors::default() }
    }

    /// They are watched for as long as anyone keeps one of these.
    pub fn watch(&self) -> Mirror<HubHpa> {
        self.mirrors.of(&self.hub, Collection::new("autoscaling/v2", None, "horizontalpodautoscalers"))
    }
}
