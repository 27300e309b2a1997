//! A FleetWorkload's metrics beside the real HPA's own, for the same pods.

use fleet_metrics::sim::{Adapter, Fault};
use serde_json::{Value, json};

use super::site::{deployment, make_ready, pod_spec};
use super::workload;
use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, V2, assert_rows, run, until};

/// Pods that request 200m: how many use how many millicores, how many are unready, and how many have no sample. Then
/// what a target of 50% makes of a total of 10.
const ROWS: [(usize, u32, usize, usize, u64); 10] = [
    (10, 150, 0, 0, 15),
    (10, 107, 0, 0, 10),
    (10, 40, 0, 0, 4),
    (8, 180, 2, 0, 15),
    (8, 40, 2, 0, 4),
    (5, 160, 5, 0, 10),
    (8, 40, 0, 2, 8),
    (5, 100, 0, 5, 10),
    (12, 100, 0, 0, 10),
    (25, 56, 0, 0, 15),
];

/// A FleetWorkload's metric, its target, and the same in one cluster.
fn kinds() -> [(Value, &'static str, Value); 5] {
    let (percent, amount) = (
        json!({"type": "Utilization", "averageUtilization": 50}),
        json!({"type": "AverageValue", "averageValue": "100m"}),
    );
    let of_main =
        |name| json!({"name": name, "selector": {"matchLabels": {"fleetmetrics.dev/container": "main"}}});
    let resource = |target| json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
    let container = |target| json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "main", "target": target}});
    [
        (json!({"name": "cpu"}), "50", resource(&percent)),
        (json!({"name": "cpu-usage"}), "100m", resource(&amount)),
        (of_main("cpu"), "50", container(&percent)),
        (of_main("cpu-usage"), "100m", container(&amount)),
        (
            json!({"name": "rps"}),
            "100m",
            json!({"type": "Pods", "pods": {"metric": {"name": "rps"}, "target": amount}}),
        ),
    ]
}

fn hpa(name: &str, target: &Value, metric: &Value) -> Value {
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name},
           "spec": {"scaleTargetRef": target, "maxReplicas": 40, "metrics": [metric]}})
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn every_kind_of_metric_proposes_what_the_hpa_would_in_one_cluster() {
    let lab = Lab::new();
    let adapter = Adapter {
        custom_versions: Vec::new(),
        resource_versions: vec!["v1beta1"],
        selects_pods: true,
        ..Adapter::default()
    };
    // The hub is its own only member, so both kinds of HPA see the very same pods.
    let (cluster, adapter) = Cluster::with_adapter(&lab, adapter).await;
    let mut hub = cluster.into_hub(&lab).await;
    let uid = hub.uid().await;
    let custom = lab.member(Adapter { uid, selects_pods: true, ..Adapter::default() });
    let members =
        lab.set_members(&[hub.join(&lab, "hub", &["scale"]).await, lab.context("its-adapter", &custom)]);
    let (mut objects, mut ready, mut hpas, mut wanted) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let cases = (0..ROWS.len())
        .flat_map(|row| kinds().into_iter().zip(["", "a", "b", "c", "d"]).map(move |kind| (row, kind)));
    for (row, ((metric, target, in_one_cluster), suffix)) in
        cases.filter(|(row, (_, suffix))| suffix.is_empty() || [3, 6, 8].contains(row))
    {
        let (counted, millicores, unready, missing, want) = ROWS[row];
        let (app, native) = (format!("row{row}{suffix}"), format!("native{row}{suffix}"));
        let owner = |kind| json!([{"apiVersion": "apps/v1", "kind": kind, "name": app, "uid": "1", "controller": true}]);
        let mut replica_set = deployment(&app, &app, Some(10));
        (replica_set["kind"], replica_set["metadata"]["ownerReferences"]) =
            ("ReplicaSet".into(), owner("Deployment"));
        objects.push(replica_set);
        for place in 0..counted + missing + unready {
            let name = format!("{app}-{place}");
            objects.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"app": app}, "ownerReferences": owner("ReplicaSet")}, "spec": pod_spec()}));
            if place < counted {
                adapter
                    .edit(|adapter| _ = adapter.cpu.insert(format!("pods/{name}"), format!("{millicores}m")));
                custom.edit(|adapter| adapter.set("pods/rps", &name, &format!("{millicores}m")));
            }
            ready.extend((place < counted + missing).then_some(name));
        }
        objects.extend([deployment(&app, &app, Some(10)), deployment(&native, &app, Some(10))]);
        objects.push(workload(&app, &json!({"replicas": 10})));
        let ours = json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload", "name": app});
        let object = json!({"describedObject": ours, "metric": metric, "target": {"type": "AverageValue", "averageValue": target}});
        hpas.push(hpa(&app, &ours, &json!({"type": "Object", "object": object})));
        hpas.push(hpa(
            &native,
            &json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": native}),
            &in_one_cluster,
        ));
        // Pods without a sample count at their request under a percentage, and else at the target.
        let want = if row == 6 && target != "50" { 6 } else { want };
        wanted.extend([(native, want), (app, want)]);
    }
    hub.apply(&objects).await;
    for pod in ready {
        make_ready(&hub.admin, &pod).await;
    }
    let server = hub.serve(&lab, &[&members]).await;
    hub.register(&lab, &server).await;
    let served = |name: &str, metric: &str| {
        format!("{V2}/namespaces/default/fleetworkloads.fleetmetrics.dev/{name}/{metric}")
    };
    server.until_whole(&served("row5", "cpu"), "400").await;
    let kubeconfig = format!("--kubeconfig={}", hub.path("kubeconfig").display());
    assert_rows(&run(&["query", "fw/row5", "cpu", &kubeconfig]).await.unwrap(), &["row5 sum 400"]);
    server.get(&served("row5", "memory")).await.assert_status(503, "no memory request in container main");
    server.get(&served("nobody", "cpu")).await.assert_status(404, "could not find");

    // Our own overload is no failure of a member's, so nothing is held for it.
    let tight = hub.serve(&lab, &[&members, "--max-member-calls=1", "--member-timeout=50s"]).await;
    tight.until_whole(&served("row5", "cpu"), "400").await;
    adapter.fail("row1", Fault::Hang);
    let (hanging, refused) = (served("row1", "cpu"), async {
        until("the call", async || adapter.seen("row1").len(), |calls| *calls > 0).await;
        tight.get(&served("row5", "cpu")).await
    });
    tokio::select! {
        reply = tight.get(&hanging) => panic!("{reply:?}"),
        reply = refused => reply.assert_status(429, "--max-member-calls"),
    }
    adapter.heal();
    drop(tight);

    hub.apply(&hpas).await;
    hub.until_workload("row9", "NotAllowed Active:25").await;
    server.until_whole(&served("row9", "cpu"), "750").await;
    hub.run_only("horizontal-pod-autoscaler-controller");
    for (name, want) in wanted {
        let has_settled = |status: &Value| {
            status["currentMetrics"][0]["type"].as_str().is_some_and(|kind| !kind.is_empty())
                && (&status["desiredReplicas"], &status["currentReplicas"]) == (&want.into(), &want.into())
        };
        let path = format!("/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/{name}");
        hub.until(&path, |reply| has_settled(&reply.json()["status"])).await;
    }
    hub.kubectl("delete --raw /apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers").await;
    let ours = json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload", "name": "row0"});
    let in_bytes = json!({"describedObject": ours, "metric": {"name": "memory"}, "target": {"type": "AverageValue", "averageValue": "50Mi"}});
    hub.apply(&[hpa("row0", &ours, &json!({"type": "Object", "object": in_bytes}))]).await;
    server.until(&served("row0", "memory"), |reply| reply.text.contains("use the metric memory-usage")).await;

    hub.kubectl("apply -f docs/examples/fleet-cpu.yaml").await;
    hub.apply(&[deployment("web", "row0", Some(10))]).await;
    // It has pods once it has adopted a ReplicaSet, whatever that is named.
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "2", "controller": true});
    hub.patch("replicaset/row0", &json!({"metadata": {"ownerReferences": [owner]}})).await;
    hub.edit_workload("web", json!({"replicas": 10})).await;
    hub.until(&format!("{}/web", super::OBJECTS), |reply| reply.json()["spec"]["replicas"] == 13).await;
}
