//! The counts that the model of the HPA goes through over time, against those of the real controller.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fleet_metrics::scaling::hpa::{Hpa, Recommender};
use fleet_metrics::sim::Adapter;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;
use serde_json::{Value, json};

use super::control_plane::Cluster;
use crate::support::{Lab, until};

/// A name, the first count, what each metric proposes or 0 if it fails, and the `behavior`. The bounds are 2 and 30.
fn cases() -> Vec<(&'static str, u32, &'static [u32], Value)> {
    let policy = |kind, value, seconds| json!({"type": kind, "value": value, "periodSeconds": seconds});
    let up = |policies: &[Value], select| json!({"scaleUp": {"policies": policies, "selectPolicy": select}});
    let down = |policy| json!({"scaleDown": {"policies": [policy], "stabilizationWindowSeconds": 0}});
    let window = |seconds| json!({"scaleDown": {"stabilizationWindowSeconds": seconds}});
    let both = [policy("Pods", 3, 2), policy("Percent", 50, 2)];
    vec![
        ("plain", 2, &[25], Value::Null),
        ("capped", 9, &[70], Value::Null),
        ("most", 2, &[20], up(&both, "Max")),
        ("least", 2, &[12], up(&both, "Min")),
        ("disabled", 2, &[12], up(&both, "Disabled")),
        ("slow", 2, &[12], up(&[policy("Pods", 2, 600)], "Max")),
        ("halving", 21, &[1], down(policy("Percent", 50, 2))),
        ("stepping", 11, &[3], down(policy("Pods", 3, 2))),
        ("first", 10, &[3], window(600)),
        ("brief", 10, &[3], window(3)),
        ("patient", 3, &[6], json!({"scaleUp": {"stabilizationWindowSeconds": 600}})),
        ("highest", 4, &[3, 7], Value::Null),
        ("blind-down", 9, &[3, 0], window(0)),
        ("blind-up", 4, &[7, 0], window(0)),
        ("above", 40, &[28], window(0)),
        ("below", 1, &[3], Value::Null),
        ("zero", 0, &[9], Value::Null),
    ]
}

/// Every count that it writes in a minute, with a sync each second.
fn modelled(spec: &Value, first: u32, proposals: &[u32]) -> Vec<u32> {
    let hpa = Hpa::from(&serde_json::from_value::<HorizontalPodAutoscalerSpec>(spec.clone()).unwrap());
    let proposals: Vec<_> = proposals.iter().map(|count| Some(*count).filter(|count| *count > 0)).collect();
    let (mut recommender, start, mut counts) = (Recommender::default(), Instant::now(), vec![first]);
    for now in (0..60).map(|second| start + Duration::from_secs(second)) {
        counts.push(recommender.sync(&hpa.behavior, hpa.bounds(), &proposals, counts[counts.len() - 1], now));
    }
    counts.dedup();
    counts
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn the_model_goes_through_the_real_controllers_counts() {
    let (lab, cases) = (Lab::new(), cases());
    let (mut adapter, mut objects) = (Adapter { custom_versions: vec![], ..Adapter::default() }, Vec::new());
    for count in cases.iter().flat_map(|case| case.2).filter(|count| **count > 0).collect::<BTreeSet<_>>() {
        adapter = adapter.with_external(&format!("asks-{count}"), Value::Null, &count.to_string());
    }
    let mut expected = Vec::new();
    for (name, first, proposals, behavior) in cases {
        let (metadata, labels) = (json!({"name": name}), json!({"app": name}));
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}});
        objects.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                            "spec": {"replicas": first, "selector": {"matchLabels": labels}, "template": pod}}));
        let metric = |count| {
            json!({"type": "External", "external": {"metric": {"name": format!("asks-{count}")},
                   "target": {"type": "AverageValue", "averageValue": "1"}}})
        };
        let spec = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
                          "minReplicas": 2, "maxReplicas": 30, "behavior": behavior,
                          "metrics": proposals.iter().map(metric).collect::<Vec<_>>()});
        expected.push((name, modelled(&spec, first, proposals)));
        objects.push(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec}));
    }
    assert_eq!(expected[0].1, [2, 4, 8, 16, 25]);
    let (mut hub, _adapter) = Cluster::with_adapter(&lab, adapter).await;
    hub.apply(&objects).await;
    hub.run_only("horizontal-pod-autoscaler-controller");

    for (name, counts) in expected {
        let last = counts[counts.len() - 1];
        let has_ended = |status: &Value| {
            let [current, desired] =
                ["currentReplicas", "desiredReplicas"].map(|key| status[key].as_u64().unwrap_or(0));
            // A sync that fails leaves no desired count.
            status["conditions"].is_array() && current == u64::from(last) && [current, 0].contains(&desired)
        };
        let path = format!("/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/{name}");
        hub.until(&path, |reply| has_ended(&reply.json()["status"])).await;
        let events = format!(
            "/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name},reason=SuccessfulRescale"
        );
        let written = async || {
            let size = |event: &Value| {
                event["message"].as_str()?.strip_prefix("New size: ")?.split(';').next()?.parse().ok()
            };
            hub.get(&events).await.items().iter().map(|event| size(event).unwrap()).collect::<Vec<u32>>()
        };
        until(&format!("{name} to go through {counts:?}"), written, |written| *written == counts[1..]).await;
    }
}
