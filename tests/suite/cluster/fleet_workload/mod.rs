//! FleetWorkload with the real HPA controller and real Deployments, under the roles that we ship.

mod floor;
mod nodes;
pub mod site;
mod spare;
mod stored;
mod takeover;
mod utilization;

use fleet_metrics::sim::{Adapter, ExternalProvider};
use serde_json::{Value, json};

use super::control_plane::Cluster;
use super::fleet_pod_autoscaler::fleet_pod_autoscaler;
use crate::absence::lost_series;
use crate::support::{JOBS, Lab, assert_rows, queue, run, until};
use site::{Site, deployment, pod_spec};

const OBJECTS: &str = "/apis/fleetmetrics.dev/v1alpha1/namespaces/default/fleetworkloads";

fn workload(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload", "metadata": {"name": name}, "spec": spec})
}

impl Cluster {
    /// Waits for `Ready`'s reason, and then each member's state and ready pods. Returns the status.
    async fn until_workload(&self, name: &str, wanted: &str) -> Value {
        let summary = |object: &Value| {
            let (status, text) =
                (&object["status"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
            let members = status["members"].as_array().into_iter().flatten();
            let members =
                members.map(|member| format!(" {}:{}", text(&member["state"]), member["readyReplicas"]));
            let is_current = status["observedGeneration"] == object["metadata"]["generation"];
            is_current.then(|| text(&status["conditions"][0]["reason"]) + &members.collect::<String>())
        };
        self.until(&format!("{OBJECTS}/{name}"), |reply| summary(&reply.json()).as_deref() == Some(wanted))
            .await
            .json()["status"]
            .take()
    }

    async fn edit_workload(&self, name: &str, spec: Value) {
        self.patch(&format!("fleetworkload/{name}"), &json!({"spec": spec})).await;
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn an_hpa_scales_deployments_in_two_members_through_a_failover_and_back() {
    let lab = Lab::new();
    let adapter = |depth, composite| {
        Adapter { external_provider: ExternalProvider::Keda("meter"), ..queue(depth) }.with_external(
            "composite-metric",
            Value::Null,
            composite,
        )
    };
    let mut east = Site::start(&lab, "east", "own", adapter("50", "15")).await;
    let mut west = Site::start(&lab, "west", "cloud", adapter("20", "45")).await;
    let mut hub = Cluster::hub(&lab).await;
    hub.kubectl("apply -f apiservice/optional/external-metrics.yaml").await;
    let members = lab.set_members(&[east.context.clone(), west.context.clone()]);
    let server = hub.serve(&lab, &[&members, "--allow-scale", "--hold-for=1s"]).await;
    hub.register(&lab, &server).await;
    hub.run_controllers();
    for site in [&east, &west] {
        site.cluster.apply(&[deployment("worker", "worker", None)]).await;
    }

    hub.kubectl("apply -f docs/examples/fleet-queue.yaml").await;
    let jobs = json!({"object": {"resource": "services", "name": "jobs", "metric": "queue_depth"}});
    hub.apply(&[json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetMetric", "metadata": {"name": "jobs"}, "spec": jobs})]).await;
    hub.edit_workload("worker", json!({"weightsFrom": {"fleetMetric": "jobs"}})).await;
    hub.until_workload("worker", "Placed Active:5 Active:2").await;
    assert_rows(
        &hub.kubectl("get fleetworkloads").await,
        &["worker Deployment/worker 7 7 east=5,west=2 True Placed"],
    );
    let kubeconfig = format!("--kubeconfig={}", hub.path("kubeconfig").display());
    let explain = async || run(&["explain", "hpa/worker", &kubeconfig]).await.unwrap();
    // A need grows no faster than the HPA would let it.
    let explained = until("the need", explain, |text| text.contains("Active   5 ")).await;
    assert_rows(
        &explained,
        &[
            "jobs sum 70",
            "queue_depth of Service/jobs asks for 7 replicas",
            "east Active 5 5 5 5 10 it has 71% of the load",
        ],
    );
    assert!(!explained.contains("Warning"), "{explained}");

    // A member that keeps its share stays in the metric, though the hold has long ended.
    hub.edit_workload("worker", json!({"failoverAfter": "never"})).await;
    let outage = async || {
        hub.until_workload("worker", "Placed Active:5 Unreachable:2").await;
        server
            .until(JOBS, |reply| reply.warnings().contains("(4s old)"))
            .await
            .assert_warned("70", &["west is held"]);
        assert_rows(&explain().await, &["west Unreachable 2 2 2 2 (last seen)"]);
        east.adapter.edit(|adapter| adapter.set("services/queue_depth", "jobs", "70"));
        hub.until_workload("worker", "Placed Active:7 Unreachable:2").await;
        hub.edit_workload(
            "worker",
            json!({"failoverAfter": "2s", "weightsFrom": null, "placement": [{"weight": 1}]}),
        )
        .await;
        hub.until_workload("worker", "FailedOver Active:7 FailedOver:2").await;
        assert_eq!(server.metric("fleet_metrics_workload_members{state=\"FailedOver\"}").await, Some(1.0));
        east.adapter.edit(|adapter| adapter.set("services/queue_depth", "jobs", "80"));
        hub.until_workload("worker", "FailedOver Active:8 FailedOver:2").await;
    };
    west.cluster.outage(outage).await;
    hub.until_workload("worker", "Placed Active:5 Active:5").await;
    let events = hub.kubectl("get events --field-selector involvedObject.kind=FleetWorkload").await;
    assert!(
        ["Unreachable", "FailedOver", "Active"]
            .iter()
            .all(|state| events.contains(&format!("member west is {state}"))),
        "{events}"
    );

    // A drain raises first, and what the member it has emptied had is not missed.
    east.start_pods(false);
    hub.edit_workload("worker", json!({"placement": [{"members": {"matchLabels": {"fleetmetrics.dev/member": "west"}}, "weight": 0}, {"weight": 1}]})).await;
    east.until_replicas(10).await;
    hub.until_workload("worker", "Moving Active:5 Active:5").await;
    east.start_pods(true);
    hub.until_workload("worker", "Placed Active:10 Active:0").await;
    west.adapter.fail("queue_depth", lost_series());
    server.get(JOBS).await.assert_whole("80");

    hub.kubectl("apply -f docs/examples/fleet-member-keda.yaml -f docs/examples/fleet-burst.yaml").await;
    let status = hub.until_workload("worker", "Placed Active:4 Active:2").await;
    assert!(status["members"][0]["message"].as_str().unwrap().starts_with("at its maxReplicas"), "{status}");

    // KEDA on the hub writes these two itself.
    hub.kubectl("delete hpa worker").await;
    for (total, want) in [(0, "Placed Active:0 Active:0"), (1, "Placed Active:1 Active:0")] {
        hub.kubectl(&format!("scale fleetworkload/worker --replicas={total}")).await;
        hub.until_workload("worker", want).await;
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn bad_input_rivals_and_missing_rights_are_named_and_change_no_count() {
    let lab = Lab::new();
    let (site, hub) = (Site::start(&lab, "east", "own", queue("30")).await, Cluster::hub(&lab).await);
    let (east, members) = (&site.cluster, lab.set_members(std::slice::from_ref(&site.context)));
    for spec in [
        json!({"replicas": -1}),
        json!({"placement": [{"minReplicas": 3, "maxReplicas": 2}]}),
        json!({"failoverAfter": "0s"}),
        json!({"targetRef": {"name": "../../secrets/x"}}),
        json!({"targetRef": {"apiVersion": "apps/v1/../v1"}}),
    ] {
        assert!(
            hub.kubectl_with(&["apply", "-f", "-"], &workload("bad", &spec).to_string())
                .await
                .unwrap_err()
                .contains("spec."),
            "{spec}"
        );
    }
    assert!(hub.kubectl("explain fleetworkloads.spec.placement").await.contains("A higher tier gets"));
    east.apply(&[deployment("worker", "worker", Some(2))]).await;
    hub.apply(&[workload("worker", &json!({"replicas": 5}))]).await;
    let barred = hub.serve(&lab, &[&members]).await;
    assert_eq!(hub.until_workload("worker", "NotAllowed Active:2").await["members"][0]["assigned"], 5);
    barred.stop().await;

    hub.edit_workload("worker", json!({"dryRun": true})).await;
    let _server = hub.serve(&lab, &[&members, "--allow-scale"]).await;
    hub.until_workload("worker", "DryRun Active:2").await;
    let target = |api_version, kind| json!({"apiVersion": api_version, "kind": kind});
    for (target, weights_from, want) in [
        (target("apps/v1", "Deploymnet"), Value::Null, "UnknownKind Absent:0"),
        (target("apps/v1", "DaemonSet"), Value::Null, "NoScale Refused:0"),
        (target("apps/v1", "StatefulSet"), Value::Null, "TargetNotFound Absent:0"),
        (Value::Null, json!({"fleetMetric": "nope"}), "WeightsUnavailable Active:2"),
    ] {
        hub.edit_workload(
            "worker",
            json!({"dryRun": false, "targetRef": target, "weightsFrom": weights_from}),
        )
        .await;
        hub.until_workload("worker", want).await;
    }
    assert_eq!(site.writes().await, 0);

    let role = "clusterrole/fleet-metrics-scale --type=json";
    east.kubectl(&format!(r#"patch {role} -p [{{"op":"replace","path":"/rules/0/verbs","value":["get"]}}]"#))
        .await;
    hub.edit_workload("worker", json!({"weightsFrom": null})).await;
    let status = hub.until_workload("worker", "Refused Refused:2").await;
    assert!(
        status["conditions"][0]["message"].as_str().unwrap().contains("cannot write its scale: answered 403"),
        "{status}"
    );
    east.kubectl("apply -f apiservice/member/optional/scale-rbac.yaml").await;
    hub.until_workload("worker", "Placed Active:5").await;

    // Of two objects for one target the older scales it, and a FleetPodAutoscaler needs no watches of its own.
    hub.apply(&[workload("younger", &json!({"targetRef": {"name": "worker"}, "replicas": 9}))]).await;
    hub.until_workload("younger", "Conflict Conflict:5").await;
    let watches = async || {
        east.metric(&["apiserver_longrunning_requests{", "scope=\"namespace\"", "resource=\"pods\""]).await
    };
    east.kubectl("autoscale deployment worker --max=9").await;
    hub.until_workload("worker", "Conflict Conflict:5").await;
    hub.apply(&[fleet_pod_autoscaler("worker", &json!({}))]).await;
    hub.until(&format!("{}/worker", super::fleet_pod_autoscaler::OBJECTS), |reply| {
        reply.json()["status"]["replicasTerminating"] == 0
    })
    .await;
    assert_eq!(watches().await, 1);
    hub.kubectl("delete fleetworkload/younger fpa/worker").await;
    east.kubectl("delete hpa worker").await;
    hub.until_workload("worker", "Placed Active:5").await;

    // As Argo CD and Flux apply it: with no count there is no fight, and with one there is.
    let sync = async |replicas| {
        let apply = ["apply", "--server-side", "--force-conflicts", "--field-manager=gitops", "-f", "-"];
        east.kubectl_with(&apply, &deployment("worker", "worker", replicas).to_string()).await.unwrap()
    };
    let before = site.writes().await;
    sync(None).await;
    site.until_replicas(5).await;
    assert_eq!(site.writes().await, before);
    for _ in 0..2 {
        sync(Some(1)).await;
        site.until_replicas(5).await;
    }
    hub.until_workload("worker", "Contested Active:5").await;

    // Any kind with a scale will do.
    let labels = json!({"app": "old"});
    east.apply(&[json!({"apiVersion": "v1", "kind": "ReplicationController", "metadata": {"name": "old"},
                        "spec": {"replicas": 2, "selector": labels, "template": {"metadata": {"labels": labels}, "spec": pod_spec()}}})]).await;
    hub.apply(&[workload("old", &json!({"targetRef": target("v1", "ReplicationController")}))]).await;
    assert_eq!(hub.until_workload("old", "Placed Active:2").await["replicas"], 2);
    hub.edit_workload("old", json!({"replicas": 3})).await;
    hub.until_workload("old", "Placed Active:3").await;

    let writes = site.writes().await;
    hub.kubectl("delete fleetworkloads --all").await;
    until("the watches to end", watches, |count| *count == 0).await;
    assert_eq!(site.writes().await, writes);
}
