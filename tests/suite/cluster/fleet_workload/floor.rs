//! `adopt`, `Floor` and `drain`, with real HPA controllers in real members.

use base64::prelude::{BASE64_STANDARD, Engine};
use fleet_metrics::sim::kubeconfig;
use serde_json::{Value, json};

use super::OBJECTS;
use super::site::{Site, deployment};
use crate::cluster::control_plane::Cluster;
use crate::cluster::install::bundle;
use crate::support::{Lab, queue, run};

const HPA: &str = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/worker";
const OWN: &str = "fleetmetrics.dev/own-min-replicas";

fn own_hpa(minimum: u32) -> Value {
    let jobs = json!({"describedObject": {"apiVersion": "v1", "kind": "Service", "name": "jobs"}, "metric": {"name": "queue_depth"},
                      "target": {"type": "AverageValue", "averageValue": "10"}});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "worker"},
           "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "deployment", "name": "worker"}, "minReplicas": minimum,
                    "maxReplicas": 12, "metrics": [{"type": "Object", "object": jobs}],
                    "behavior": {"scaleDown": {"stabilizationWindowSeconds": 1}}}})
}

impl Site {
    /// With the own minimum that is recorded beside it.
    async fn until_minimum(&self, minimum: u32, own: Option<&str>) {
        let seen =
            |hpa: Value| (hpa["spec"]["minReplicas"].clone(), hpa["metadata"]["annotations"][OWN].clone());
        self.cluster.until(HPA, |reply| seen(reply.json()) == (minimum.into(), json!(own))).await;
    }

    fn set_queue(&self, depth: &str) {
        self.adapter.edit(|adapter| adapter.set("services/queue_depth", "jobs", depth));
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn members_keep_their_hpas_and_get_their_own_minimums_back_whatever_happens() {
    let lab = Lab::new();
    let (east, mut west, mut hub) = tokio::join!(
        Site::granting("floor", &lab, ("east", "own"), queue("50")),
        Site::granting("floor", &lab, ("west", "own"), queue("30")),
        Cluster::hub(&lab)
    );
    hub.kubectl("apply -f apiservice/manifests/source-rbac.yaml").await;
    for (name, site, count, minimum) in [("east", &east, 5, 1), ("west", &west, 3, 2)] {
        site.cluster.kubectl("create clusterrolebinding metrics --clusterrole=fleet-metrics-member --serviceaccount=kube-system:horizontal-pod-autoscaler").await;
        site.cluster.apply(&[deployment("worker", "worker", Some(count)), own_hpa(minimum)]).await;
        let metadata = json!({"name": name, "namespace": "fleet-metrics", "labels": {"sigs.k8s.io/multicluster-runtime-kubeconfig": "true"}});
        let mut context = site.context.clone();
        context["cluster"] =
            json!({"server": site.cluster.url(), "certificate-authority-data": bundle(&lab.pki)});
        let data = json!({"kubeconfig": BASE64_STANDARD.encode(kubeconfig(&[context]))});
        hub.apply(&[json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})]).await;
    }
    let flags = ["--member-source=secrets", "--allow-scale", "--leader-elect=false"];
    let server = hub.serve(&lab, &flags).await;
    hub.register(&lab, &server).await;
    hub.run_only("horizontal-pod-autoscaler-controller");
    let members = lab.set_members(&[east.context.clone(), west.context.clone()]);
    let manifests = run(&["adopt", "deploy/worker", "-n", "default", &members]).await.unwrap();
    assert!(manifests.contains("minReplicas: 3\n  maxReplicas: 24\n"), "{manifests}");
    let narrowed =
        run(&["adopt", "deploy/worker", "-n=default", "-lfleetmetrics.dev/member!=west", &members])
            .await
            .unwrap();
    let stored =
        hub.kubectl_with(&["apply", "--dry-run=server", "-o=json", "-f", "-"], &narrowed).await.unwrap();
    assert!(stored.contains(r#""operator": "NotIn""#) && stored.contains(r#""maxReplicas": 12"#), "{stored}");
    hub.kubectl_with(&["apply", "-f", "-"], &manifests).await.unwrap();
    hub.until_workload("worker", "Placed Active:5 Active:3").await;
    tokio::join!(east.until_minimum(5, Some("1")), west.until_minimum(3, Some("2")));

    // Dropping it kills it.
    drop(server);
    west.set_queue("80");
    west.until_replicas(8).await;
    west.cluster.patch("hpa/worker", &json!({"spec": {"minReplicas": 4}})).await;
    let server = hub.serve(&lab, &flags).await;
    hub.patch(
        "apiservice/v1beta2.custom.metrics.k8s.io",
        &json!({"spec": {"service": {"port": server.address.port()}}}),
    )
    .await;
    hub.patch(
        "apiservice/v1alpha1.status.fleetmetrics.dev",
        &json!({"spec": {"service": {"port": server.address.port()}}}),
    )
    .await;
    west.until_minimum(8, Some("4")).await;

    let on_hub = format!("--hub-kubeconfig={}", hub.path("kubeconfig").display());
    east.set_queue("0");
    hub.until("/apis/status.fleetmetrics.dev/v1alpha1/fleetmembers", |reply| reply.code == 200).await;
    let drained = run(&["drain", "east", &on_hub]).await.unwrap();
    assert!(drained.contains("default/worker   1") && drained.contains("it is drained"), "{drained}");
    assert!(run(&["drain", "east", "--undo", &on_hub]).await.unwrap().contains("no longer drained"));
    east.set_queue("50");
    east.until_minimum(5, Some("1")).await;

    let without_east = json!({"matchExpressions": [{"key": "fleetmetrics.dev/member", "operator": "NotIn", "values": ["east"]}]});
    hub.edit_workload("worker", json!({"memberSelector": without_east})).await;
    east.until_minimum(1, None).await;
    hub.edit_workload("worker", json!({"memberSelector": null})).await;
    east.cluster.until(HPA, |reply| reply.json()["metadata"]["annotations"][OWN] == "1").await;
    hub.kubectl("delete secret east -n fleet-metrics").await;
    east.until_minimum(1, None).await;

    // The workload goes while the server and the member are both down, and leaves no trace on the hub.
    drop(server);
    let mut server = None;
    let outage = async || {
        hub.kubectl("delete fleetworkload worker --wait=false").await;
        hub.patch("fleetworkload/worker", &json!({"metadata": {"finalizers": null}})).await;
        assert_eq!(hub.get(&format!("{OBJECTS}/worker")).await.code, 404);
        server = Some(hub.serve(&lab, &flags).await);
    };
    west.cluster.outage(outage).await;
    west.until_minimum(4, None).await;
    assert_eq!(east.writes().await + west.writes().await, 0);

    // KEDA's own controller does not run here.
    west.cluster.kubectl("delete hpa worker").await;
    west.cluster.install_crd("scaledobjects.yaml", "scaledobjects.keda.sh", "v1alpha1", "ScaledObject").await;
    let spec = json!({"scaleTargetRef": {"name": "worker"}, "triggers": [{"type": "cron", "metadata": {}}]});
    west.cluster.apply(&[json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "metadata": {"name": "worker"}, "spec": spec})]).await;
    hub.kubectl("delete hpa worker").await;
    west.cluster.kubectl("scale deploy worker --replicas=8").await;
    hub.apply(&[super::workload("worker", &json!({"memberAutoscalers": "Floor"}))]).await;
    let scaled_object = "/apis/keda.sh/v1alpha1/namespaces/default/scaledobjects/worker";
    west.cluster.until(scaled_object, |reply| reply.json()["spec"]["minReplicaCount"] == 8).await;
    hub.kubectl("delete fleetworkload worker").await;
    assert_eq!(west.cluster.get(scaled_object).await.json()["spec"]["minReplicaCount"], 0);
}
