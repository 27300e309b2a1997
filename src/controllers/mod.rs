//! The kinds that we reconcile, each with its schema, reconciler and workers in a folder of its own.

pub mod common;
pub mod fleet_metric;
pub mod fleet_pod_autoscaler;
pub mod fleet_workload;
pub mod hpa_events;
pub mod stage_pod_autoscaler;

use kube::CustomResourceExt;
use serde_json::json;

use crate::model::condition;
pub use common::writer::Writer;

/// Every CRD of ours, as YAML.
pub fn crds() -> anyhow::Result<String> {
    let mut yaml = "# Written by `fleet-metrics crds`.\n".to_owned();
    for (crd, is_spec_optional) in [
        (fleet_metric::FleetMetric::crd(), false),
        (fleet_pod_autoscaler::FleetPodAutoscaler::crd(), true),
        (fleet_workload::schema::FleetWorkload::crd(), true),
    ] {
        let mut crd = serde_json::to_value(crd)?;
        // So that `Ready` is Unknown from the moment of creation, even with no server running.
        let unknown = json!({"type": condition::READY, "status": "Unknown", "reason": condition::STARTING, "message": "",
                             "lastTransitionTime": "1970-01-01T00:00:00Z"});
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        schema["properties"]["status"]["default"] = json!({"conditions": [unknown]});

        if is_spec_optional {
            schema["properties"]["spec"]["default"] = json!({});
            schema["required"] = json!([]);
        }
        yaml = format!("{yaml}---\n{}", serde_saphyr::to_string(&crd)?);
    }
    Ok(yaml)
}
