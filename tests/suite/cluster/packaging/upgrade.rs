//! Today's binary and chart on what each release stored.

use serde_json::{Value, json};

use super::ROOT;
use crate::cluster::autoscaling::queue_metric;
use crate::cluster::control_plane::Cluster;
use crate::cluster::install::bundle;
use crate::support::{JOBS, Lab, jobs, queue};

const STORED: &str = "tests/data/stored";
const OBJECTS: &str = "/apis/fleetmetrics.dev/v1alpha1/namespaces/default";

/// Stores a release's objects, with its member at `server`. Today's CRDs must keep every field of them.
async fn restore(lab: &Lab, hub: &Cluster, release: &str, server: &str, token: &str) {
    let text = std::fs::read_to_string(format!("{ROOT}/{STORED}/{release}.json")).unwrap();
    let text =
        text.replace("$SERVER", server).replace("$AUTHORITY", &bundle(&lab.pki)).replace("$TOKEN", token);
    let list: Value = serde_json::from_str(&text).unwrap();
    let objects = list["items"].as_array().unwrap();
    hub.apply(objects).await;
    for object in objects.iter().filter(|object| object["status"].is_object()) {
        let [kind, name] = [&object["kind"], &object["metadata"]["name"]].map(|text| text.as_str().unwrap());
        hub.patch(&format!("{kind}/{name} --subresource=status"), &json!({"status": object["status"]})).await;
        let read = hub.get(&format!("{OBJECTS}/{}s/{name}", kind.to_lowercase())).await.json();
        assert_eq!((&read["spec"], &read["status"]), (&object["spec"], &object["status"]));
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn what_each_release_stored_opens_whole() {
    let lab = Lab::new();
    let ((east, _adapter), hub) = tokio::join!(
        Cluster::with_adapter(&lab, queue("30").with("services/latency", "jobs", "1")),
        Cluster::start(&lab.pki)
    );
    let north = lab.member(queue("20"));
    let values = format!("-f {STORED}/9c560f9-values.yaml");
    hub.helm(&values).await.unwrap();
    hub.kubectl("wait --for=condition=Established crd --all").await;
    let account = east.join(&lab, "east", &["autoscaler"]).await;
    restore(&lab, &hub, "9c560f9", &east.url(), account["user"]["token"].as_str().unwrap()).await;
    restore(&lab, &hub, "73e1a74", &north.url(), "token").await;
    east.autoscale("web", &queue_metric(&json!({}))).await;
    let counts = json!({"status": {"desiredReplicas": 3, "currentReplicas": 3}});
    east.patch("hpa/web --subresource=status", &counts).await;

    let _pod = hub.install(&lab, &values).await;
    hub.until(JOBS, |reply| reply.is_whole("50")).await;
    hub.get(&jobs("member.fleetmetrics.dev/region=eu")).await.assert_whole("30");
    hub.get(&jobs("member.fleetmetrics.dev/region=us")).await.assert_whole("20");
    let latency = hub.get(&JOBS.replace("queue_depth", "latency")).await;
    assert_eq!(latency.headers["fleetmetrics-merge"], "max");
    let until_status = async |object: &str, is_met: fn(&Value) -> bool| {
        hub.until(&format!("{OBJECTS}/{object}"), |reply| is_met(&reply.json()["status"])).await;
    };
    until_status("fleetmetrics/jobs", |status| status["stable"] == "50").await;
    until_status("fleetpodautoscalers/web", |status| status["members"][0]["desiredScale"] == 3).await;
    until_status("fleetworkloads/web", |status| status["inForce"] == false && status["replicas"] == 6).await;
}
