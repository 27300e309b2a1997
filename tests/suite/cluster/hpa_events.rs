//! Events on real HPAs, under the roles that we ship.

use fleet_metrics::sim::Fault;
use serde_json::{Value, json};

use super::autoscaling::queue_metric;
use super::control_plane::Cluster;
use crate::support::{JOBS, Lab, queue, until};

impl Cluster {
    /// Ours in every namespace, as `NAMESPACE/HPA REASON`, once for each time that one was written.
    pub async fn hpa_events(&self) -> Vec<String> {
        let mut found = Vec::new();
        for event in self.get("/apis/events.k8s.io/v1/events").await.items() {
            let [namespace, name, reason] =
                [&event["regarding"]["namespace"], &event["regarding"]["name"], &event["reason"]]
                    .map(|text| text.as_str().unwrap_or_default());
            if let Some(reason) = reason.strip_prefix("FleetMetrics") {
                let count = event["series"]["count"].as_u64().unwrap_or(1);
                found.extend((0..count).map(|_| format!("{namespace}/{name} {reason}")));
            }
        }
        found.sort();
        found
    }

    pub async fn until_hpa_events(&self, wanted: &[&str]) {
        until("the Events", async || self.hpa_events().await, |found| found == wanted).await;
    }

    /// An adapter that has it is taken for this cluster's.
    pub async fn uid(&self) -> Option<String> {
        self.get("/api/v1/namespaces/kube-system").await.json()["metadata"]["uid"].as_str().map(str::to_owned)
    }

    async fn hpa_watches(&self) -> u64 {
        self.metric(&["apiserver_longrunning_requests{", "resource=\"horizontalpodautoscalers\""]).await
    }
}

fn pods_metric() -> Value {
    // With no option of ours, it would be for the hub's pods alone.
    let metric = json!({"name": "rps", "selector": {"matchLabels": {"fleetmetrics.dev/merge": "sum"}}});
    json!({"type": "Pods", "pods": {"metric": metric, "target": {"type": "AverageValue", "averageValue": "1"}}})
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn an_outage_is_told_once_to_the_hpas_that_it_concerns_whichever_replicas_serve_them() {
    let lab = Lab::new();
    let member = |depth| lab.member(queue(depth).with("pods/rps", depth, "1"));
    let (east, west, mut hub) = (member("30"), member("40"), Cluster::hub(&lab).await);
    let members = lab.set_members(&[lab.context("east", &east), lab.context("west", &west)]);
    let flags = [&*members, "--controllers=hpa-events", "--hold-for=6s"];
    let (first, second) = tokio::join!(hub.serve(&lab, &flags), hub.serve(&lab, &flags));
    hub.register(&lab, &first).await;
    hub.run_only("horizontal-pod-autoscaler-controller");
    hub.autoscale("worker", &queue_metric(&json!({}))).await;
    hub.autoscale("eastern", &queue_metric(&json!({"fleetmetrics.dev/member": "east"}))).await;
    for name in ["web", "db"] {
        hub.autoscale(name, &pods_metric()).await;
    }
    hub.kubectl("apply -n kube-public -f docs/examples/hub-workload.yaml").await;
    hub.until_replicas("worker", 7).await;
    let asked = async || ["app%3Dweb", "app%3Ddb", "kube-public"].map(|part| west.seen(part).len());
    until("every HPA to ask", asked, |counts| !counts.contains(&0)).await;
    second.until_whole(JOBS, "70").await;
    // The HPA controller's own.
    assert_eq!(hub.hpa_watches().await, 1);

    west.fail("default/services", Fault::unavailable());
    hub.until_hpa_events(&["default/worker Held"]).await;
    let duplicate = r#"fleet_metrics_hpa_events_total{reason="FleetMetricsShort",result="duplicate"}"#;
    hub.until_hpa_events(&["default/worker Held", "default/worker Short"]).await;
    second.until(JOBS, |reply| reply.values() == "30").await;
    second.until_metric(duplicate, Some(1.0)).await;
    let described = hub.kubectl("describe hpa worker").await;
    for text in [
        "Warning  FleetMetricsHeld",
        "queue_depth of Service/jobs is short: member west is left out: answered 503",
    ] {
        assert!(described.contains(text), "{described}");
    }

    // Only the second is left to end the warning, and no query comes to it.
    west.heal();
    let port = format!("--secure-port={}", first.address.port());
    first.stop().await;
    let _third = hub.serve(&lab, &[&flags[..], &[&port]].concat()).await;
    hub.until_replicas("worker", 7).await;
    west.fail("app%3Dweb", Fault::unavailable());
    let web = ["default/web Held", "default/web Short"];
    until("web's Events", async || hub.hpa_events().await, |found| found.starts_with(&web.map(String::from)))
        .await;
    west.heal();
    let worker = ["default/worker Held", "default/worker Short", "default/worker Whole"];
    hub.until_hpa_events(&[&web[..], &["default/web Whole"], &worker].concat()).await;
    until("our watches to end", async || hub.hpa_watches().await, |count| *count == 1).await;
}
