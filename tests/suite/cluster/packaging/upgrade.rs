//! Today's binary and chart on what the first release installed and stored.

use fleet_metrics::sim::Fault;
use serde_json::{Value, json};

use super::ROOT;
use super::pod::Pod;
use crate::cluster::autoscaling::queue_metric;
use crate::cluster::control_plane::Cluster;
use crate::support::{JOBS, Lab, jobs, queue, until};

const OLD: &str = "tests/data/first-release";
const OBJECTS: &str = "/apis/fleetmetrics.dev/v1alpha1/namespaces/default";

/// Helm cannot turn the tests' stand-in back into the chart's Service.
const DELETE_SERVICE: &str = "delete service fleet-metrics -n fleet-metrics";

/// Runs the installed Deployment with today's binary, and has the hub call it. `chart` is the one that is installed.
async fn start_pod(lab: &Lab, hub: &Cluster, chart: &str) -> Pod {
    let pod = Pod::start(lab, hub).await;
    let upgrade =
        format!("helm upgrade fleet-metrics {chart} -n fleet-metrics --reuse-values {}", pod.port_flag());
    hub.shell(&upgrade).await.unwrap();
    hub.route_service_to_loopback().await;
    pod
}

/// The old objects are reconciled and served, the old member is asked, and the old values apply.
async fn assert_working(hub: &Cluster, depth: &str) {
    hub.until(JOBS, |reply| reply.is_whole(depth)).await;
    hub.get(&jobs("member.fleetmetrics.dev/region=eu")).await.assert_whole(depth);
    let latency = hub.get(&JOBS.replace("queue_depth", "latency")).await;
    assert_eq!(latency.headers["fleetmetrics-merge"], "max");
    hub.until(&format!("{OBJECTS}/fleetmetrics/jobs"), |reply| reply.json()["status"]["stable"] == depth)
        .await;
    let stable = JOBS.replace("services/jobs/queue_depth", "fleetmetrics.fleetmetrics.dev/jobs/stable");
    hub.until(&stable, |reply| reply.is_whole(depth)).await;
    let desired: u64 = depth.parse::<u64>().unwrap() / 10;
    let is_counted =
        |status: &Value| status["desiredScale"] == desired && status["conditions"][0]["status"] == "True";
    hub.until(&format!("{OBJECTS}/fleetpodautoscalers/web"), |reply| is_counted(&reply.json()["status"]))
        .await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn what_the_first_release_left_works_before_and_after_the_new_chart() {
    let lab = Lab::new();
    let ((east, adapter), hub) = tokio::join!(
        Cluster::with_adapter(&lab, queue("30").with("services/latency", "jobs", "1")),
        Cluster::start(&lab.pki)
    );
    let _tokens = east.run_token_controller();
    let release = "fleet-metrics -n fleet-metrics --create-namespace";
    hub.shell(&format!("helm install {release} {OLD}/apiservice -f {OLD}/values.yaml")).await.unwrap();
    let member = east.path("kubeconfig");
    let join = format!("{OLD}/apiservice/join east --label region=eu --grant autoscaler --kubeconfig");
    hub.shell(&format!("{join} {}", member.display())).await.unwrap();
    hub.kubectl("wait --for=condition=Established crd --all").await;
    hub.kubectl(&format!("apply --server-side -f {OLD}/objects.json")).await;
    let stored: Value =
        serde_json::from_slice(&std::fs::read(format!("{ROOT}/{OLD}/objects.json")).unwrap()).unwrap();
    for object in stored["items"].as_array().unwrap().iter().filter(|object| object["status"].is_object()) {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap());
        hub.patch(&format!("{kind}/{name} --subresource=status"), &json!({"status": object["status"]})).await;
    }
    east.autoscale("web", &queue_metric(&json!({}))).await;
    hub.autoscale("worker", &queue_metric(&json!({}))).await;
    let set_load = async |depth: &str| {
        adapter.heal();
        adapter.edit(|adapter| adapter.set("services/queue_depth", "jobs", depth));
        let count = depth.parse::<u64>().unwrap() / 10;
        east.patch(
            "hpa/web --subresource=status",
            &json!({"status": {"desiredReplicas": count, "currentReplicas": count}}),
        )
        .await;
    };

    // Only the image is new, so what is new lacks its rights and its CRD.
    set_load("30").await;
    let pod = start_pod(&lab, &hub, &format!("{OLD}/apiservice")).await;
    assert_working(&hub, "30").await;
    adapter.fail("queue_depth", Fault::unavailable());
    hub.get(JOBS).await.assert_warned("30", &["member east is held"]);
    pod.server.until_logged("hpa-events cannot list and watch").await;

    // Helm then keeps the old defaults too, and knows none of the new values.
    let kept = ["secret/fleet-metrics-tls", "secret/fleet-metrics-members"];
    let secrets =
        async || [hub.object(kept[0]).await["data"].take(), hub.object(kept[1]).await["data"].take()];
    let before = secrets().await;
    hub.kubectl(DELETE_SERVICE).await;
    hub.helm("--reuse-values").await.unwrap();
    assert_eq!(pod.server.log().matches("hpa-events cannot").count(), 1);
    pod.server.stop().await;
    set_load("40").await;
    let pod = start_pod(&lab, &hub, "./apiservice").await;
    assert_working(&hub, "40").await;

    hub.kubectl(DELETE_SERVICE).await;
    hub.helm(&format!("--reset-values -f {OLD}/values.yaml")).await.unwrap();
    pod.server.stop().await;
    set_load("50").await;
    let _pod = start_pod(&lab, &hub, "./apiservice").await;
    assert_working(&hub, "50").await;
    assert!(secrets().await == before, "an upgrade changed a Secret");
    adapter.fail("queue_depth", Fault::unavailable());
    hub.get(JOBS).await.assert_warned("50", &["member east is held"]);
    hub.until_hpa_events(&["default/worker Held"]).await;
    let held = async || hub.object("secret/fleet-metrics-held").await["data"].is_object();
    until("held answers to be shared", held, |is_shared| *is_shared).await;

    // Someone who copied the whole of the old values.yaml.
    hub.helm(&format!("--reset-values -f {OLD}/apiservice/values.yaml --dry-run=server")).await.unwrap();
}
