//! The hub's own HPAs. All who need them share one watch.

use std::sync::Arc;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;
use serde::{Deserialize, Serialize, Serializer};

use crate::cluster::objects::{ApiServer, Collection, Mirror, Mirrors, Object};
use crate::scaling::hpa::Hpa;

#[derive(PartialEq, Deserialize)]
#[serde(from = "WireHpa")]
pub struct HubHpa {
    pub uid: String,
    pub spec: Arc<Hpa>,
}

#[derive(Deserialize)]
struct WireHpa {
    metadata: Metadata,
    spec: HorizontalPodAutoscalerSpec,
}

#[derive(Deserialize)]
struct Metadata {
    uid: String,
}

impl From<WireHpa> for HubHpa {
    fn from(WireHpa { metadata, spec }: WireHpa) -> Self {
        Self { uid: metadata.uid, spec: Hpa::from(&spec).into() }
    }
}

/// Only so that it can be weighed.
impl Serialize for HubHpa {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}{:?}", self.uid, self.spec))
    }
}

impl Object for HubHpa {}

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
