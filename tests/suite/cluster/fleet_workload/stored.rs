//! What others store on the hub and in members: very large objects, a backup, and a chart's count.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::Command;

use super::site::{Site, deployment};
use super::{OBJECTS, workload};
use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, V2, queue, replace, until};

fn hpa(name: &str, workload: &str, metric: &str) -> Value {
    let target =
        json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload", "name": workload});
    let object = json!({"describedObject": target, "metric": {"name": metric}, "target": {"type": "AverageValue", "averageValue": "60"}});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name},
           "spec": {"scaleTargetRef": target, "maxReplicas": 9, "metrics": [{"type": "Object", "object": object}]}})
}

/// `apply` would copy each into an annotation, which cannot hold them.
async fn create(cluster: &Cluster, namespace: &str, objects: &[Value]) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    cluster.kubectl_with(&["create", "-n", namespace, "-f", "-"], &list).await.unwrap();
}

/// Helm's error, if it fails.
async fn upgrade(cluster: &Cluster, chart: &Path, replicas: Option<u32>) -> Result<(), String> {
    std::fs::create_dir_all(chart.join("templates")).unwrap();
    replace(&chart.join("Chart.yaml"), "{apiVersion: v2, name: worker, version: 1.0.0}");
    replace(&chart.join("templates/worker.yaml"), deployment("worker", "worker", replicas).to_string());
    let mut helm = Command::new("helm");
    helm.args(["upgrade", "--install", "worker"])
        .arg(chart)
        .arg("--kubeconfig")
        .arg(cluster.path("kubeconfig"));
    let output = helm.env("KUBECACHEDIR", cluster.path("cache")).kill_on_drop(true).output().await.unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn scaling_goes_on_through_helm_upgrades_large_objects_and_a_restore() {
    let lab = Lab::new();
    let (site, mut hub) = tokio::join!(Site::start(&lab, "east", "own", queue("30")), Cluster::hub(&lab));
    let (east, chart) = (&site.cluster, lab.pki.path("chart"));
    let members = lab.set_members(std::slice::from_ref(&site.context));
    let server = hub.serve(&lab, &[&members, "--allow-scale", "--max-collected-size=32Mi"]).await;

    // The manual's way to take the count out of a chart.
    upgrade(east, &chart, Some(2)).await.unwrap();
    hub.apply(&[workload("worker", &json!({}))]).await;
    assert_eq!(hub.until_workload("worker", "Placed Active:2").await["members"][0]["claimedBy"], "helm");
    let events = async || hub.kubectl("get events --field-selector reason=ReplicasClaimed").await;
    until("the warning", events, |text| text.contains("claimed by helm in east")).await;
    let count = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "worker"}, "spec": {"replicas": 2}});
    let share = ["apply", "--server-side", "--field-manager=fleet-metrics", "-f", "-"];
    east.kubectl_with(&share, &count.to_string()).await.unwrap();
    upgrade(east, &chart, None).await.unwrap();
    hub.until(&format!("{OBJECTS}/worker"), |reply| {
        reply.json()["status"]["members"][0]["claimedBy"].is_null()
    })
    .await;
    assert_eq!(site.writes().await, 0);
    assert!(upgrade(east, &chart, Some(1)).await.unwrap_err().contains("conflict"));

    hub.kubectl("create namespace other").await;
    let selecting = |name: &str, entries| {
        let one = json!({"key": "k", "operator": "NotIn", "values": (0..64).map(|n| n.to_string()).collect::<Vec<_>>()});
        workload(
            name,
            &json!({"placement": vec![json!({"members": {"matchExpressions": vec![one; 32]}}); entries]}),
        )
    };
    create(
        &hub,
        "default",
        &[selecting("large", 10), workload("idle", &json!({})), hpa("large", "idle", &"<".repeat(200_000))],
    )
    .await;
    let status = hub.until_workload("large", "InvalidSpec").await;
    assert!(status["conditions"][0]["message"].as_str().unwrap().contains("too large"), "{status}");
    let cpu = |name| format!("{V2}/namespaces/default/fleetworkloads.fleetmetrics.dev/{name}/cpu");
    server.until(&cpu("idle"), |reply| reply.text.contains("larger than 64 KiB")).await;
    assert!(!server.get(&cpu("worker")).await.text.contains("HPAs"));
    create(&hub, "other", &(0..12).map(|n| selecting(&format!("many-{n}"), 7)).collect::<Vec<_>>()).await;
    server.until_logged("its namespace stores more on the hub than there is room for").await;
    hub.kubectl("delete fleetworkloads --all -n other").await;

    hub.reboot(|etcd| {
        assert!(
            std::process::Command::new("cp")
                .arg("-a")
                .arg(&etcd)
                .arg(etcd.with_extension("old"))
                .status()
                .unwrap()
                .success()
        );
    })
    .await;
    for total in [3, 4, 5] {
        hub.edit_workload("worker", json!({"replicas": total})).await;
        hub.until_workload("worker", &format!("Placed Active:{total}")).await;
    }
    hub.reboot(|etcd| {
        std::fs::remove_dir_all(&etcd).unwrap();
        std::fs::rename(etcd.with_extension("old"), etcd).unwrap();
    })
    .await;
    // The backup's total of 2 takes away no pod.
    let status = hub
        .until(&format!("{OBJECTS}/worker"), |reply| {
            reply.json()["status"]["members"][0]["keptReplicas"] == 5
        })
        .await;
    assert_eq!(status.json()["spec"]["replicas"], 2);
    hub.edit_workload("worker", json!({"replicas": 6})).await;
    site.until_replicas(6).await;
}
