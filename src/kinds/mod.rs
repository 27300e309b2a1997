//! The kinds that we reconcile.

pub mod autoscaler;
mod condition;
pub mod metric;
mod selector;
pub mod stage;
mod tracker;
mod writer;

use kube::CustomResourceExt;
use serde_json::json;

pub use writer::Writer;

/// Every CRD of ours, as YAML.
pub fn crds() -> anyhow::Result<String> {
    let mut yaml = "# Written by `fleet-metrics crds`.\n".to_owned();
    for (crd, is_spec_optional) in
        [(metric::FleetMetric::crd(), false), (autoscaler::FleetPodAutoscaler::crd(), true)]
    {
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
