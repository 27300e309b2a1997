//! A generated day, for the demo.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Manifests, Outage, Scenario};
use crate::model::recorded::Column;
use crate::model::{API_VERSION, WORKLOAD_KIND};

/// 2026-01-05.
const START: i64 = 1_767_571_200;
/// Each member's usual load, the hour of its peak, and the minute of each hour at which a batch of work comes.
const MEMBERS: [(&str, f64, f64, i64); 3] =
    [("east", 900.0, 14.0, 0), ("north", 400.0, 9.0, 20), ("west", 700.0, 17.0, 40)];

/// West is lost from 16:00 to 19:00. `spec` is the FleetWorkload's.
pub fn example(spec: &Value, has_forecast: bool) -> anyhow::Result<Scenario> {
    let column = |(name, usual, peak, batch): (&str, f64, f64, i64)| {
        let load = |minute: i64| {
            let of_day = 1.0 + 0.5 * ((minute as f64 / 60.0 - peak) * TAU / 24.0).cos();
            usual * of_day * if (batch..batch + 10).contains(&(minute % 60)) { 1.6 } else { 1.0 }
        };
        Column {
            name: name.into(),
            points: (0..=1440).map(|minute| (START + minute * 60, load(minute))).collect(),
        }
    };
    let object = |kind, spec| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
    let reference = |kind| json!({"apiVersion": API_VERSION, "kind": kind, "name": "web"});
    let metric = json!({"describedObject": reference("FleetMetric"), "metric": {"name": if has_forecast { "forecast" } else { "stable" }},
                        "target": {"type": "AverageValue", "averageValue": "100"}});
    let hpa = json!({"scaleTargetRef": reference(WORKLOAD_KIND), "maxReplicas": 200, "metrics": [{"type": "Object", "object": metric}]});
    let source = json!({"prometheus": {"query": "sum(rate(requests_total[1m]))"}, "forecast": has_forecast.then(|| json!({"ahead": "3m"}))});
    let documents = [
        object(WORKLOAD_KIND, spec.clone()),
        object("HorizontalPodAutoscaler", hpa),
        object("FleetMetric", source),
    ];
    Ok(Scenario {
        manifests: Manifests::new(&documents, None)?,
        load: MEMBERS.map(column).into(),
        labels: BTreeMap::new(),
        bounds: MEMBERS.map(|(name, ..)| (name.into(), (1, 100))).into(),
        outages: vec![Outage { member: "west".into(), seconds: START + 16 * 3600..START + 19 * 3600 }],
        start_up: Duration::from_mins(3),
        delay: Duration::from_mins(1),
        capacity: 1.25,
    })
}
