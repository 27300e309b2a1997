//! FleetMetric and Knative's Metric. Each turns its objects into a [`Plan`]; collecting and writing status are shared.

mod knative;
mod plan;
mod reconciler;
pub mod schema;
mod status;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};

pub use reconciler::MetricReconciler;
pub(super) use schema::FleetMetric;

use crate::model::query::Api;
use crate::providers::windows::{Plan, PrometheusSettings, Served};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    FleetMetric,
    KnativeMetric,
}

/// What the server's flags let an object on the hub ask for.
#[derive(Clone)]
pub struct Permits {
    pub scrape: bool,
    pub apis: Vec<Api>,
    pub prometheus: PrometheusSettings,
}

impl Kind {
    pub fn served(self) -> &'static Served {
        match self {
            Self::FleetMetric => &plan::SERVED,
            Self::KnativeMetric => &knative::SERVED,
        }
    }

    fn resource(self) -> ApiResource {
        match self {
            Self::FleetMetric => ApiResource::erase::<schema::FleetMetric>(&()),
            Self::KnativeMetric => {
                ApiResource::from_gvk(&GroupVersionKind::gvk(knative::GROUP, "v1alpha1", "Metric"))
            }
        }
    }

    /// The schema should have refused a bad object, but the CRD on a hub may have been edited, or be upstream's.
    fn plan(self, object: &DynamicObject, permits: &Permits) -> anyhow::Result<Plan> {
        match self {
            Self::FleetMetric => plan::plan(object, permits),
            Self::KnativeMetric => knative::plan(object),
        }
    }
}
