//! `explain` and `query` on a real hub, and the HPAs in the docs.

use fleet_metrics::sim::{Fault, kubeconfig};
use serde_json::{Value, json};

use super::autoscaling::queue_metric;
use super::control_plane::Cluster;
use crate::support::{Lab, assert_rows, queue, replace, run};

fn metrics() -> Value {
    let average = json!({"type": "AverageValue", "averageValue": "10"});
    json!([
        queue_metric(&json!({})),
        {"type": "Object", "object": {
            "describedObject": {"apiVersion": "networking.k8s.io/v1beta1", "kind": "Ingress", "name": "front"},
            "metric": {"name": "latency", "selector": {"matchLabels": {"fleetmetrics.dev/merge": "max"}}},
            "target": {"type": "Value", "value": "1"}}},
        {"type": "Pods", "pods": {"metric": {"name": "rps", "selector": {"matchLabels": {"fleetmetrics.dev/merge": "sum"}}}, "target": average}},
        {"type": "External", "external": {"metric": {"name": "Lag"}, "target": average}},
        {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}},
    ])
}

/// Enough of Karmada's kind to store one.
async fn add_federated_hpa(hub: &Cluster) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    hub.apply(&[json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "federatedhpas.autoscaling.karmada.io"},
        "spec": {"group": "autoscaling.karmada.io", "scope": "Namespaced",
                 "names": {"plural": "federatedhpas", "kind": "FederatedHPA"},
                 "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]},
    })])
    .await;
    let listed = async || hub.kubectl_with(&["get", "federatedhpas"], "").await.is_ok();
    crate::support::until("the CRD", listed, |is_listed| *is_listed).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    hub.apply(&[json!({"apiVersion": "autoscaling.karmada.io/v1alpha1", "kind": "FederatedHPA", "metadata": {"name": "web"},
                       "spec": {"scaleTargetRef": target, "maxReplicas": 9, "metrics": metrics()}})])
    .await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn explain_shows_each_type_of_metric_and_its_traps_with_the_callers_rights() {
    let lab = Lab::new();
    let member = |value| {
        let adapter = queue(value).with("pods/rps", "web-0", value).with(
            "ingresses.networking.k8s.io/latency",
            "front",
            value,
        );
        lab.member(
            adapter.with_external("lag", Value::Null, value).with_cpu("pods/web-0", &format!("{value}m")),
        )
    };
    let (east, west, hub) = (member("30"), member("40"), Cluster::hub(&lab).await);
    let uid = hub.uid().await;
    west.edit(|adapter| adapter.uid = uid);
    let server =
        hub.serve(&lab, &[&lab.set_members(&[lab.context("east", &east), lab.context("west", &west)])]).await;
    hub.kubectl("apply -f apiservice/optional/external-metrics.yaml").await;
    hub.register(&lab, &server).await;
    hub.autoscale("web", &queue_metric(&json!({}))).await;
    let as_admin = format!("--kubeconfig={}", hub.path("kubeconfig").display());
    let sound = run(&["explain", "hpa/web", &as_admin]).await.unwrap();
    assert_rows(
        &sound,
        &["HPA default/web scales Deployment/web", "jobs east 30 43%", "jobs west 40 57%", "jobs sum 70"],
    );
    assert!(!sound.contains("Warning"), "{sound}");

    // The hub serves neither this version nor the Ingress's.
    let target = json!({"apiVersion": "apps/v1beta2"});
    hub.patch("hpa web", &json!({"spec": {"metrics": metrics(), "scaleTargetRef": target}})).await;
    let unregistered = run(&["explain", "hpa/web", &as_admin]).await.unwrap_err();
    assert_rows(
        &unregistered,
        &["Error: the hub does not serve metrics.k8s.io", "error: no value for 1 of 5 metrics"],
    );
    hub.kubectl("apply -f apiservice/optional/resource-metrics.yaml").await;
    hub.register(&lab, &server).await;
    west.fail("queue_depth", Fault::unavailable());
    let shown = run(&["explain", "hpa/web", &as_admin]).await.unwrap();
    let rows = [
        "front max 40",
        "Warning: a Value target needs pods on the hub, and none is ready there",
        "web-0 sum 70",
        "Warning: same-named pods in several members are summed",
        "lag sum 70",
        "web-0 west 40m 100%",
    ];
    assert_rows(&shown, &rows);
    assert!(!shown.contains("a Resource metric gets every member's pods"), "{shown}");
    assert!(shown.contains("held: answered 503") && !shown.contains('\x1b'), "{shown}");
    assert!(east.seen("/rps").last().unwrap().url.ends_with("labelSelector=app%3Dweb"));

    add_federated_hpa(&hub).await;
    let federated = run(&["explain", "fhpa/web", "-o", "json", &as_admin]).await.unwrap();
    let external = &serde_json::from_str::<Value>(&federated).unwrap()["metrics"][3];
    assert!(
        external["warnings"][0].as_str().unwrap().contains("FederatedHPA does not support External"),
        "{external}"
    );
    assert!(!federated.contains("needs pods on the hub"));

    hub.kubectl("create serviceaccount guest").await;
    replace(&hub.path("guest"), kubeconfig(&[hub.context_as(&lab.pki, "guest", "default", "guest").await]));
    let as_guest = format!("--kubeconfig={}", hub.path("guest").display());
    for command in [&["explain", "hpa/web", &as_guest][..], &["query", "--external", "lag", &as_guest]] {
        assert!(run(command).await.unwrap_err().contains("forbidden"));
    }
    assert_rows(
        &run(&["query", "--external", "lag", &as_admin]).await.unwrap(),
        &["lag east 30", "lag sum 70"],
    );

    let page = include_str!("../../../docs/merging-and-failure.md");
    let examples: Vec<_> =
        page.split("```yaml").skip(1).filter_map(|rest| rest.split("```").next()).collect();
    let applied = hub.kubectl_with(&["apply", "-f", "-"], &examples.join("---")).await.unwrap();
    assert_eq!(applied.matches("created").count(), 3);
    assert_rows(&run(&["explain", "hpa/worker", &as_admin]).await.unwrap(), &["jobs max 40"]);
}
