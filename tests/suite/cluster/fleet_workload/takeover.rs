//! From members' own autoscalers to one HPA whose replicas follow the load, and `leave` beside that.

use serde_json::{Value, json};

use super::site::{Site, deployment};
use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, assert_rows, queue, run};

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn members_are_taken_over_one_at_a_time_and_each_then_gets_what_its_load_needs() {
    let lab = Lab::new();
    let (east, west) = (
        Site::start(&lab, "east", "own", queue("60")).await,
        Site::start(&lab, "west", "cloud", queue("10")).await,
    );
    west.cluster.install_crd("scaledobjects.yaml", "scaledobjects.keda.sh", "v1alpha1", "ScaledObject").await;
    let paused = json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "spec": {"scaleTargetRef": {"name": "worker"}},
                        "metadata": {"name": "theirs", "annotations": {"autoscaling.keda.sh/paused": "true"}}});
    west.cluster.apply(&[deployment("worker", "worker", Some(1)), paused]).await;
    let in_lower_case = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "theirs"},
        "spec": {"maxReplicas": 9, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "deployment", "name": "worker"}}});
    east.cluster.apply(&[deployment("worker", "worker", Some(6)), in_lower_case]).await;
    let mut hub = Cluster::hub(&lab).await;
    let server = hub
        .serve(&lab, &[&lab.set_members(&[east.context.clone(), west.context.clone()]), "--allow-scale"])
        .await;
    hub.register(&lab, &server).await;
    hub.run_controllers();

    hub.kubectl("apply -f docs/examples/fleet-queue.yaml").await;
    let status = hub.until_workload("worker", "Conflict Conflict:6 Conflict:1").await;
    assert_eq!(
        (&status["replicas"], &status["members"][1]["message"]),
        (&json!(7), &json!("its ScaledObject theirs scales the target"))
    );
    west.cluster.kubectl("delete scaledobject theirs").await;
    hub.until_workload("worker", "Conflict Conflict:6 Active:1").await;
    east.cluster.kubectl("delete hpa theirs").await;
    hub.until_workload("worker", "Placed Active:6 Active:1").await;
    assert_eq!((east.writes().await, west.writes().await), (0, 0));

    west.adapter.edit(|adapter| adapter.set("services/queue_depth", "jobs", "40"));
    hub.until_workload("worker", "Placed Active:6 Active:4").await;
    assert_eq!(east.writes().await, 0);
    let kubeconfig = format!("--kubeconfig={}", hub.path("kubeconfig").display());
    assert_rows(&run(&["explain", "hpa/worker", &kubeconfig]).await.unwrap(), &["west Active 4 4 4 4"]);
    assert!(server.metric("fleet_metrics_workload_load_reads_total{result=\"done\"}").await > Some(0.0));

    east.cluster.kubectl("annotate deployment worker fleetmetrics.dev/paused=true").await;
    hub.until_workload("worker", "Conflict Conflict:6 Active:4").await;
    east.cluster.kubectl("annotate deployment worker fleetmetrics.dev/paused-").await;
    let drain =
        |name: &str| json!([{"members": {"matchLabels": {"fleetmetrics.dev/member": name}}, "weight": 0}]);
    hub.edit_workload("worker", json!({"placement": drain("wets")})).await;
    hub.until_workload("worker", "UnknownMember Active:6 Active:4").await;

    hub.edit_workload("worker", json!({"placement": Value::Null, "failoverAfter": "never"})).await;
    lab.set_members(std::slice::from_ref(&east.context));
    let status = hub.until_workload("worker", "Unreachable Active:6 Unreachable:4").await;
    assert_eq!(status["conditions"][0]["message"], "member west: it is no longer in the inventory");
    assert_eq!(east.writes().await, 0);
    let without_west = json!({"key": "fleetmetrics.dev/member", "operator": "NotIn", "values": ["west"]});
    hub.edit_workload(
        "worker",
        json!({"memberSelector": {"matchExpressions": [without_west]}, "replicas": 6}),
    )
    .await;
    hub.until_workload("worker", "UnknownMember Active:6").await;

    // A workload that runs nothing can be woken, and put to sleep again.
    east.cluster.apply(&[deployment("idle", "idle", Some(0))]).await;
    hub.apply(&[super::workload("idle", &json!({}))]).await;
    assert_eq!(hub.until_workload("idle", "Placed Active:0").await["seededWithZero"], true);
    for total in [2, 0] {
        hub.kubectl(&format!("scale fleetworkload/idle --replicas={total}")).await;
        let status = hub.until_workload("idle", &format!("Placed Active:{total}")).await;
        assert_eq!((&status["replicas"], &status["seededWithZero"]), (&json!(total), &Value::Null));
    }
}
