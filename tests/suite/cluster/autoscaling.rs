//! The real HPA controller and kubectl, through the real aggregator.

use fleet_metrics::sim::{Adapter, Fault};
use serde_json::{Value, json};

use super::control_plane::Cluster;
use super::install::RealMember;
use crate::absence::lost_series;
use crate::support::{JOBS, Lab, Reply, V1, queue};

impl Cluster {
    /// A Deployment, and an HPA of the same name that scales it on `metric`.
    pub async fn autoscale(&self, name: &str, metric: &Value) {
        let (metadata, labels) = (json!({"name": name}), json!({"app": name}));
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}});
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        self.apply(&[
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                   "spec": {"selector": {"matchLabels": labels}, "template": pod}}),
            json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata,
                   "spec": {"scaleTargetRef": target, "maxReplicas": 20, "metrics": [metric]}}),
        ])
        .await;
    }

    pub async fn until_replicas(&self, name: &str, count: u64) {
        self.until(&scale(name), |reply| replicas(reply) == count).await;
    }
}

fn scale(name: &str) -> String {
    format!("/apis/apps/v1/namespaces/default/deployments/{name}/scale")
}

fn replicas(scale: &Reply) -> u64 {
    scale.json()["spec"]["replicas"].as_u64().unwrap()
}

/// One replica for every ten jobs.
pub fn queue_metric(labels: &Value) -> Value {
    json!({"type": "Object", "object": {
        "describedObject": {"apiVersion": "v1", "kind": "Service", "name": "jobs"},
        "metric": {"name": "queue_depth", "selector": {"matchLabels": labels}},
        "target": {"type": "AverageValue", "averageValue": "10"},
    }})
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn an_hpa_scales_on_the_sum_over_real_member_clusters() {
    let lab = Lab::new();
    let adapter = |version, value| Adapter {
        custom_versions: vec![version],
        ..queue(value).with("pods/rps", value, "1")
    };
    let east = RealMember::start(&lab, "east", adapter("v1beta2", "30")).await;
    let west = RealMember::start(&lab, "west", adapter("v1beta1", "40")).await;
    let mut hub = Cluster::hub(&lab).await;
    // Another URL and name for west, which only its UID can show to be the same cluster.
    let again = serde_json::from_str(
        &west.context.to_string().replace("\"west\"", "\"west-2\"").replace("127.0.0.1", "localhost"),
    );
    let server = hub
        .serve(&lab, &[&lab.set_members(&[east.context.clone(), west.context.clone(), again.unwrap()])])
        .await;
    hub.register(&lab, &server).await;
    server.until_whole(JOBS, "70").await;

    assert!(hub.kubectl(&format!("get --raw {JOBS}")).await.contains("\"value\":\"70\""));
    hub.get(&format!("{V1}/namespaces/default/pods/*/rps?labelSelector=app")).await.assert_whole("1 1");
    assert!(hub.get(V1).await.text.contains("services/queue_depth"));
    assert!(!hub.kubectl("api-resources").await.contains("custom.metrics"));
    hub.until("/openapi/v2", |reply| reply.text.contains("custom_metrics.v1beta2.MetricValueList")).await;
    hub.until("/openapi/v3/apis/custom.metrics.k8s.io/v1beta1", |reply| reply.text.contains("metricName"))
        .await;

    // Kubernetes gives its HPA controller this right already. Without it, ours must be enough.
    let built_in = "clusterrole system:controller:horizontal-pod-autoscaler";
    let mut role: Value =
        serde_json::from_str(&hub.kubectl(&format!("get {built_in} -o json")).await).unwrap();
    role["rules"].as_array_mut().unwrap().retain(|rule| rule["apiGroups"][0] != "custom.metrics.k8s.io");
    hub.patch(built_in, &json!({"rules": role["rules"]})).await;
    hub.run_controllers();
    hub.autoscale("worker", &queue_metric(&json!({}))).await;
    hub.until_replicas("worker", 7).await;
    west.adapter.edit(|adapter| adapter.set("services/queue_depth", "jobs", "15"));
    hub.until_replicas("worker", 5).await;

    west.adapter.fail("queue_depth", Fault::unavailable());
    assert!(hub.kubectl(&format!("get --raw {JOBS}")).await.contains("Warning: member west is held"));
    hub.kubectl("create namespace gone").await;
    hub.kubectl("delete namespace gone").await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn hold_rides_out_a_lost_series_and_a_restart_and_fail_needs_no_memory() {
    let lab = Lab::new();
    let (east, west) = (lab.member(queue("30")), lab.member(queue("40")));
    let members = lab.set_members(&[lab.context("east", &east), lab.context("west", &west)]);
    let mut hub = Cluster::hub(&lab).await;
    let server = hub.serve(&lab, &[&members]).await;
    hub.register(&lab, &server).await;
    hub.run_controllers();
    let policies = ["hold", "skip", "fail"];
    for policy in policies {
        hub.autoscale(
            policy,
            &queue_metric(&json!({"fleetmetrics.dev/on-failure": policy, "asker": policy})),
        )
        .await;
    }
    for policy in policies {
        hub.until_replicas(policy, 7).await;
    }
    // Each HPA gets three more turns after the one that is meant to scale down has done so.
    let after_scaling_down = async |policy| {
        hub.until_replicas(policy, 3).await;
        let turns = async || policies.map(|policy| east.seen(policy).len());
        let before = turns().await;
        crate::support::until("more turns", turns, |now| (0..3).all(|n| now[n] >= before[n] + 3)).await;
        [replicas(&hub.get(&scale("hold")).await), replicas(&hub.get(&scale("fail")).await)]
    };

    west.fail("queue_depth", lost_series());
    assert_eq!(after_scaling_down("skip").await, [7, 7]);

    let port = format!("--secure-port={}", server.address.port());
    server.stop().await;
    let restarted = hub.serve(&lab, &[&members, &port]).await;
    assert_eq!(after_scaling_down("skip").await, [7, 7]);

    restarted.stop().await;
    west.fail("", Fault::unavailable());
    let _alone = hub.serve(&lab, &[&members, &port, "--share-held=false"]).await;
    assert_eq!(after_scaling_down("hold").await, [3, 7]);
    assert!(hub.kubectl("get hpa fail -o yaml").await.contains("FailedGetObjectMetric"));
}
