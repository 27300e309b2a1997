//! Nodes that fill up and die, under the real scheduler and the real node controller.

use std::time::Duration;

use bytes::Bytes;
use fleet_metrics::base::timestamp::Timestamp;
use fleet_metrics::cluster::http::Client;
use http::Request;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::site::{Site, deployment, make_ready};
use super::workload;
use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, queue, send};

const CONTROLLERS: &str = "deployment-controller,replicaset-controller,node-lifecycle-controller \
                           --node-monitor-period=500ms --node-monitor-grace-period=8s";

/// The node `one` has room for three pods, and runs those that are bound to it.
async fn kubelet(client: Client) {
    let mut ticks = tokio::time::interval(Duration::from_millis(300));
    loop {
        ticks.tick().await;
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Timestamp::now()});
        let status =
            json!({"status": {"allocatable": {"cpu": "600m", "pods": "110"}, "conditions": [ready]}});
        let request =
            Request::patch("/api/v1/nodes/one/status").header("content-type", "application/merge-patch+json");
        _ = client.send(&request.body(Bytes::from(status.to_string())).unwrap()).await;
        let bound = send(&client, "GET", "/api/v1/pods?fieldSelector=spec.nodeName=one", &[]).await;
        for pod in bound.map(|reply| reply.items()).unwrap_or_default() {
            let conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            if !conditions.into_iter().any(|it| it["type"] == "Ready" && it["status"] == "True") {
                make_ready(&client, pod["metadata"]["name"].as_str().unwrap()).await;
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn pods_without_room_or_on_dead_nodes_run_elsewhere_until_they_can_go_home() {
    let lab = Lab::new();
    let (east, mut west) =
        tokio::join!(Site::start(&lab, "east", "own", queue("0")), Cluster::start(&lab.pki));
    west.apply(&[json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}})]).await;
    let client = west.admin.clone();
    let start_node = || AbortOnDropHandle::new(tokio::spawn(kubelet(client.clone())));
    let node = start_node();
    west.run_only(CONTROLLERS);
    west.run_scheduler();
    let members = lab.set_members(&[east.context.clone(), west.join(&lab, "west", &["scale"]).await]);
    for cluster in [&east.cluster, &west] {
        cluster.apply(&[deployment("worker", "worker", Some(2))]).await;
    }
    let hub = Cluster::hub(&lab).await;
    let server = hub.serve(&lab, &[&members, "--allow-scale"]).await;
    hub.apply(&[workload("worker", &json!({"failoverAfter": "2s"}))]).await;
    hub.until_workload("worker", "Placed Active:2 Active:2").await;

    hub.edit_workload("worker", json!({"replicas": 8})).await;
    let status = hub.until_workload("worker", "Full Active:5 Full:3").await;
    assert!(status["conditions"][0]["message"].as_str().unwrap().contains("Insufficient cpu"), "{status}");

    hub.edit_workload("worker", json!({"replicas": 6})).await;
    hub.until_workload("worker", "Placed Active:3 Active:3").await;
    drop(node);
    let status = hub.until_workload("worker", "Unhealthy Active:6 Unhealthy:0").await;
    assert!(status["conditions"][0]["message"].as_str().unwrap().contains("no longer ready"), "{status}");
    assert_eq!(server.metric("fleet_metrics_workload_members{state=\"Unhealthy\"}").await, Some(1.0));
    let _node = start_node();
    hub.until_workload("worker", "Placed Active:3 Active:3").await;
    server.until_metric("fleet_metrics_workloads_short", Some(0.0)).await;
}
