//! Spares, and the ways to see why a count is what it is.

use serde_json::json;

use super::site::{Site, deployment};
use super::workload;
use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, assert_rows, queue, run};

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn spares_run_beside_the_total_and_a_team_can_see_why() {
    let lab = Lab::new();
    let (east, west, mut hub) = tokio::join!(
        Site::start(&lab, "east", "own", queue("30")),
        Site::start(&lab, "west", "cloud", queue("20")),
        Cluster::hub(&lab)
    );
    for (site, count) in [(&east, 3), (&west, 2)] {
        site.cluster.apply(&[deployment("worker", "worker", Some(count))]).await;
    }
    let server = hub
        .serve(&lab, &[&lab.set_members(&[east.context.clone(), west.context.clone()]), "--allow-scale"])
        .await;
    hub.register(&lab, &server).await;
    hub.run_only("clusterrole-aggregation-controller");
    let never = workload("worker", &json!({"spare": {}, "failoverAfter": "never"})).to_string();
    assert!(
        hub.kubectl_with(&["apply", "-f", "-"], &never).await.unwrap_err().contains("spare cannot go with")
    );
    hub.apply(&[workload("worker", &json!({"spare": {"forLossOf": "site"}}))]).await;
    let status = hub.until_workload("worker", "Placed Active:5 Active:5").await;
    assert_eq!(
        (&status["replicas"], &status["spareReplicas"], &status["shares"]),
        (&json!(5), &json!(5), &json!("east=3+2,west=2+3"))
    );
    let told = "member east from 3 to 5: it keeps 2 spare; member west from 2 to 5: it keeps 3 spare";
    hub.until("/apis/events.k8s.io/v1/namespaces/default/events", |reply| reply.text.contains(told)).await;

    let explain =
        ["explain", "fleetworkload/worker", &format!("--kubeconfig={}", hub.path("kubeconfig").display())];
    assert_rows(
        &run(&explain).await.unwrap(),
        &["FleetWorkload default/worker: no HPA scales it", "east Active - 3+2 spare 5 5 -"],
    );
    let jobs = json!({"describedObject": {"apiVersion": "v1", "kind": "Service", "name": "jobs"}, "metric": {"name": "queue_depth"},
                      "target": {"type": "AverageValue", "averageValue": "10"}});
    let target =
        json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload", "name": "worker"});
    hub.apply(&[json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "any"},
                       "spec": {"scaleTargetRef": target, "maxReplicas": 20, "metrics": [{"type": "Object", "object": jobs}]}})]).await;
    let labels = r#"workload_namespace="default",workload="worker""#;
    server
        .until_metric(&format!(r#"fleet_metrics_workload_member_need{{{labels},member="west"}}"#), Some(2.0))
        .await;
    server.until_metric(&format!("fleet_metrics_workload_spare_replicas{{{labels}}}"), Some(5.0)).await;
    assert_rows(
        &run(&explain).await.unwrap(),
        &["east Active 3 3+2 spare 5 5 6", "west Active 2 2+3 spare 5 5 4"],
    );

    hub.until("/apis/rbac.authorization.k8s.io/v1/clusterroles/admin", |reply| {
        reply.text.contains("fleetworkloads")
    })
    .await;
    for (user, role) in [("viewer", "view"), ("admin", "admin"), ("editor", "fleet-metrics-edit")] {
        hub.kubectl(&format!("create rolebinding {user} --clusterrole={role} --user={user}")).await;
        for (verb, is_allowed) in [("list", true), ("patch", user == "editor")] {
            let ask = ["auth", "can-i", verb, "fleetworkloads", "--as", user];
            let may = async || hub.kubectl_with(&ask, "").await.is_ok();
            crate::support::until("the binding", may, |may| *may == is_allowed).await;
        }
    }

    hub.edit_workload("worker", json!({"spare": null})).await;
    assert!(hub.until_workload("worker", "Placed Active:3 Active:2").await["spareReplicas"].is_null());
}
