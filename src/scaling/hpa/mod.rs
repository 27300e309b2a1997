//! The one model of Kubernetes' HPA controller.
//!
//! Each of an HPA's `metric`s makes a query. The `calculator` turns the answer, and each `pod` that counts, into a
//! proposal. The `recommender` turns those into the next count, within the HPA's bounds and its `behavior` over time.

mod behavior;
mod calculator;
mod measure;
mod metric;
mod owner;
mod pod;
mod recommender;
mod target;
mod trouble;

use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;

pub use behavior::{Behavior, Tolerance};
pub use calculator::{Kept, NoCount, Proposal, Scale, Strangers};
pub use measure::Measure;
pub use metric::{Goal, Metric, MetricRequest, Series, Source};
pub use owner::{Owner, OwnerKind};
pub use pod::{Phase, Pod, PodGroup, PodSample, Resource};
pub use recommender::{Choice, Recommender};
pub use target::Target;
pub use trouble::{Condition, Trouble, TroubleKind};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hpa {
    pub target: Target,
    pub min_replicas: u32,
    pub max_replicas: u32,
    /// Those of a type that is known here.
    pub metrics: Vec<Metric>,
    pub behavior: Behavior,
}

impl Hpa {
    pub fn bounds(&self) -> (u32, u32) {
        (self.min_replicas, self.max_replicas)
    }
}

impl From<&HorizontalPodAutoscalerSpec> for Hpa {
    fn from(spec: &HorizontalPodAutoscalerSpec) -> Self {
        Self {
            target: (&spec.scale_target_ref).into(),
            min_replicas: spec.min_replicas.unwrap_or(1).unsigned_abs(),
            max_replicas: spec.max_replicas.unsigned_abs(),
            metrics: spec.metrics.iter().flatten().filter_map(Metric::of).collect(),
            behavior: spec.behavior.as_ref().map(Behavior::from).unwrap_or_default(),
        }
    }
}
