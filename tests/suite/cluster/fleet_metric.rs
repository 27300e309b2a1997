//! FleetMetric on a real hub, with the sources that go through the fan-out.

use fleet_metrics::sim::Fault;
use serde_json::{Value, json};

use super::control_plane::Cluster;
use crate::support::{Lab, Reply, V2, assert_rows, extended, queue, run, until};

pub const OBJECTS: &str = "/apis/fleetmetrics.dev/v1alpha1/namespaces/default/fleetmetrics";
pub const STATUS_WRITES: &str = "fleet_metrics_status_writes_total";

pub fn served(name: &str, window: &str) -> String {
    format!("{V2}/namespaces/default/fleetmetrics.fleetmetrics.dev/{name}/{window}")
}

pub fn jobs_source() -> Value {
    json!({"object": {"resource": "services", "name": "jobs", "metric": "queue_depth"}})
}

/// One that is sampled every second, with these fields on top.
pub fn fleet_metric(name: &str, fields: &[&Value]) -> Value {
    let mut spec = json!({"stableWindow": "1h", "panicWindow": "2s", "interval": "1s"});
    spec.as_object_mut()
        .unwrap()
        .extend(fields.iter().flat_map(|fields| fields.as_object().unwrap().clone()));
    json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetMetric",
           "metadata": {"name": name, "labels": {"name": name}}, "spec": spec})
}

impl Cluster {
    /// Waits for the object at `path` to have this reason for its present spec, and returns the message.
    pub async fn until_reason(&self, path: &str, reason: &str) -> String {
        let has_reason = |reply: &Reply| {
            let object = reply.json();
            object["status"]["conditions"][0]["reason"] == reason
                && object["status"]["observedGeneration"] == object["metadata"]["generation"]
        };
        self.until(path, has_reason).await.json()["status"]["conditions"][0]["message"]
            .as_str()
            .unwrap()
            .into()
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn an_hpa_scales_on_a_fleet_metric_and_status_follows_its_members() {
    let lab = Lab::new();
    let member = |value| {
        let adapter = queue(value).with("pods/rps", "a", "1").with("pods/rps", "b", value);
        lab.member(adapter.with_external("lag", json!({"p": "0"}), "2").with_external(
            "lag",
            json!({"p": "1"}),
            value,
        ))
    };
    let (east, west, mut hub) = (member("30"), member("40"), Cluster::hub(&lab).await);
    let contexts = [
        extended(lab.context("east", &east), &json!({"labels": {"a.io/region": "eu"}})),
        lab.context("west", &west),
    ];
    let server = hub.serve(&lab, &[&lab.set_members(&contexts)]).await;
    hub.register(&lab, &server).await;
    hub.run_controllers();
    let pods =
        json!({"pods": {"metric": "rps", "selector": {"matchLabels": {"app": "web"}}}, "merge": "max"});
    let external =
        json!({"external": {"metric": "lag"}, "memberSelector": {"matchLabels": {"a.io/region": "eu"}}});
    hub.apply(&[
        fleet_metric("jobs", &[&jobs_source()]),
        fleet_metric("strict", &[&jobs_source(), &json!({"onFailure": "fail"})]),
        fleet_metric("pods", &[&pods]),
        fleet_metric("external", &[&external]),
        fleet_metric("nowhere", &[&json!({"prometheus": {"query": "sum(\n  depth)"}})]),
        fleet_metric("ghost", &[&json!({"pods": {"metric": "nope"}})]),
        fleet_metric("barred", &[&json!({"scrape": {"service": "web", "port": 80, "metric": "m"}})]),
    ])
    .await;
    for (name, want) in [("jobs", "70"), ("pods", "41"), ("external", "32")] {
        hub.until(&served(name, "stable"), |reply| reply.is_whole(want)).await;
        hub.until_reason(&format!("{OBJECTS}/{name}"), "Collecting").await;
    }
    assert_eq!(hub.until_reason(&format!("{OBJECTS}/ghost"), "NoData").await, "no value in east, west");
    assert!(
        hub.until_reason(&format!("{OBJECTS}/barred"), "CollectionFailed").await.contains("--allow-scrape")
    );
    let refusal = hub.until_reason(&format!("{OBJECTS}/nowhere"), "CollectionFailed").await;
    assert!(refusal.contains("--prometheus-service"), "{refusal}");
    hub.get(&served("ghost", "stable")).await.assert_status(404, "could not find the metric");
    hub.get(&served("jobs", "stable").replace("default", "shop"))
        .await
        .assert_status(404, "could not find the metric");
    hub.get(&(served("*", "panic") + "?labelSelector=name+in+(jobs,pods)")).await.assert_whole("70 41");
    hub.get(&served("*", "panic")).await.assert_warned("32 70 41 70", &["FleetMetric barred"]);
    assert!(hub.get(V2).await.text.contains("fleetmetrics.fleetmetrics.dev/panic"));
    assert_rows(
        &hub.kubectl("get fleetmetrics").await,
        &["jobs 70 70 True Collecting", "ghost False NoData"],
    );
    let events = async || hub.kubectl("get events").await;
    until("Events", events, |events| events.contains("Updated") && events.contains("InternalError")).await;

    let object = json!({"describedObject": {"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetMetric", "name": "jobs"},
                        "metric": {"name": "stable"}, "target": {"type": "AverageValue", "averageValue": "10"}});
    hub.autoscale("worker", &json!({"type": "Object", "object": object})).await;
    hub.until_replicas("worker", 7).await;
    let explained =
        run(&["explain", "hpa/worker", "--kubeconfig", hub.path("kubeconfig").to_str().unwrap()]).await;
    assert_rows(&explained.unwrap(), &["jobs west 40", "jobs sum 70"]);

    explain_names_the_expression(&hub, object).await;

    west.fail("queue_depth", Fault::unavailable());
    assert!(hub.until_reason(&format!("{OBJECTS}/strict"), "CollectionFailed").await.contains("member west"));
    hub.get(&served("strict", "stable")).await.assert_status(503, "member west");
    let samples = async || west.seen("queue_depth").len();
    let before = samples().await;
    until("more failed samples than the panic window holds", samples, |now| *now > before + 8).await;
    hub.get(&served("jobs", "panic")).await.assert_warned("70", &["member west is held"]);

    hub.kubectl("delete clusterrole fleet-metrics").await;
    hub.kubectl("create clusterrole fleet-metrics --verb=create,patch --resource=events.events.k8s.io").await;
    west.heal();
    until("a failed write", events, |events| events.contains("UpdateFailed")).await;
}

async fn explain_names_the_expression(hub: &Cluster, mut object: Value) {
    object["describedObject"]["name"] = "nowhere".into();
    hub.autoscale("other", &json!({"type": "Object", "object": object})).await;
    let explained =
        run(&["explain", "hpa/other", "--kubeconfig", hub.path("kubeconfig").to_str().unwrap()]).await;
    assert_rows(&explained.unwrap_err(), &["Note: each member's Prometheus is asked sum( depth), within"]);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn a_fleet_metric_is_checked_resized_changed_and_deleted_and_its_crd_may_come_late() {
    let lab = Lab::new();
    let (east, hub) = (lab.member(queue("10").with("pods/rps", "a", "5")), Cluster::hub(&lab).await);
    hub.kubectl("delete crd fleetmetrics.fleetmetrics.dev").await;
    let server = hub.serve(&lab, &[&lab.set_members(&[lab.context("east", &east)])]).await;
    server.get(&served("jobs", "stable")).await.assert_status(404, "could not find the metric");
    assert!(!server.log().contains("WARN"), "{}", server.log());
    let errors = "controller_runtime_reconcile_errors_total{controller=\"fleet-metric\"}";
    assert_eq!(server.metric(errors).await, Some(0.0));
    hub.kubectl_with(&["apply", "-f", "-"], &run(&["crds"]).await.unwrap()).await.unwrap();
    hub.kubectl("wait --for=condition=Established crd --all").await;

    let scrape = |path: &str| json!({"object": null, "scrape": {"service": "web", "port": 80, "metric": "m", "path": path}});
    for (fields, cause) in [
        (json!({"object": null}), "exactly one"),
        (json!({"external": {"metric": "q"}}), "exactly one"),
        (json!({"stableWindow": "5s"}), "from 6s to 1h"),
        (json!({"stableWindow": "soon"}), "stableWindow"),
        (json!({"interval": "3s"}), "interval must be"),
        (json!({"stableWindow": "8s", "panicWindow": null, "interval": "3s"}), "interval must be"),
        (json!({"merge": "none"}), "Unsupported value"),
        (json!({"object": {"resource": "nodes", "name": "n", "metric": "m"}}), "namespaced"),
        (json!({"object": {"resource": "services", "name": "..", "metric": "m"}}), "spec.object.name"),
        (json!({"memberSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}), "take values"),
        (json!({"memberSelector": {"matchLabels": {"bad key!": "x"}}}), "no valid label key"),
        (
            json!({"object": null, "external": {"metric": "q", "metricSelector": {"matchLabels": {"fleetmetrics.dev/merge": "max"}}}}),
            "cannot stand here",
        ),
        (scrape("/../../secrets"), "spec.scrape.path"),
        (scrape("/..?x=1"), "spec.scrape.path"),
    ] {
        let object = fleet_metric("bad", &[&jobs_source(), &fields]).to_string();
        let refusal = hub.kubectl_with(&["create", "-f", "-"], &object).await.unwrap_err();
        assert!(refusal.contains(cause), "{fields}: {refusal}");
    }

    hub.apply(&[fleet_metric("jobs", &[&jobs_source()])]).await;
    let covered =
        |reply: &Reply| reply.items().first().and_then(|item| item["windowSeconds"].as_u64()).unwrap_or(0);
    let steady = server.until(&served("jobs", "stable"), |reply| covered(reply) >= 3).await;
    assert!(steady.is_whole("10") && covered(&steady) < 600);
    hub.until_reason(&format!("{OBJECTS}/jobs"), "Collecting").await;
    east.edit(|adapter| adapter.set("services/queue_depth", "jobs", "1k"));
    server.until_whole(&served("jobs", "panic"), "1k").await;
    hub.patch("fleetmetric jobs", &json!({"spec": {"stableWindow": "30m"}})).await;
    hub.until_reason(&format!("{OBJECTS}/jobs"), "Collecting").await;
    let resized = server.get(&served("jobs", "stable")).await;
    assert!(covered(&resized) > covered(&steady) && resized.values() != "1k", "{resized:?}");

    hub.patch("fleetmetric jobs", &json!({"spec": {"object": null, "pods": {"metric": "rps"}}})).await;
    hub.until_reason(&format!("{OBJECTS}/jobs"), "Collecting").await;
    server.get(&served("jobs", "stable")).await.assert_whole("5");

    // A pass that a change of labels sets off finds nothing to write.
    let passes = async || {
        server.metric("controller_runtime_reconcile_time_seconds_count{controller=\"fleet-metric\"}").await
    };
    let (passes_before, writes) = (passes().await, server.metric(STATUS_WRITES).await);
    hub.kubectl("label fleetmetric jobs poked=yes").await;
    until("a pass", passes, |now| *now > passes_before).await;
    assert_eq!(server.metric(STATUS_WRITES).await, writes);

    hub.apply(&[fleet_metric("clock", &[&jobs_source()])]).await;
    hub.kubectl("delete fleetmetric jobs").await;
    server.until(&served("jobs", "stable"), |reply| reply.code == 404).await;
    let after_ticks = async || {
        let start = east.seen("queue_depth").len();
        until("the other's ticks", async || east.seen("queue_depth").len(), |now| *now >= start + 2).await;
        east.seen("rps").len()
    };
    assert_eq!(after_ticks().await, after_ticks().await);
    assert_eq!(server.metric(errors).await, Some(0.0));
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn members_that_join_leave_recover_or_lag_do_not_wait_for_a_tick_or_for_each_other() {
    let lab = Lab::new();
    let (east, west) = (lab.member(queue("30").with("pods/rps", "a", "1")), lab.member(queue("40")));
    let (hub, contexts) =
        (Cluster::hub(&lab).await, [lab.context("east", &east), lab.context("west", &west)]);
    let server = hub.serve(&lab, &[&lab.set_members(&contexts[..1]), "--member-timeout=50s"]).await;
    hub.apply(&[fleet_metric("jobs", &[&jobs_source(), &json!({"panicWindow": "1h", "interval": "1h"})])])
        .await;
    let jobs = served("jobs", "stable");
    server.until_whole(&jobs, "30").await;
    west.fail("queue_depth", Fault::unavailable());
    lab.set_members(&contexts);
    server.until(&jobs, |reply| reply.warnings().contains("member west is left out: answered 503")).await;
    west.heal();
    server.until_whole(&jobs, "70").await;

    west.fail("rps", Fault::Hang);
    hub.apply(&[fleet_metric("rps", &[&json!({"pods": {"metric": "rps"}})])]).await;
    until("east's samples", async || east.seen("rps").len(), |samples| *samples >= 3).await;
    assert_eq!(west.seen("rps").len(), 1);
    lab.set_members(&contexts[..1]);
    server.until_whole(&jobs, "30").await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn objects_past_a_limit_say_so_and_make_room_for_another_namespace() {
    let lab = Lab::new();
    let (east, hub) = (lab.member(queue("30")), Cluster::hub(&lab).await);
    // Room for two windows of an hour.
    let server = hub
        .serve(&lab, &[&lab.set_members(&[lab.context("east", &east)]), "--max-collected-size=514Ki"])
        .await;
    for (name, reason) in [("a", "Collecting"), ("b", "Collecting"), ("c", "OverLimit")] {
        hub.apply(&[fleet_metric(name, &[&jobs_source()])]).await;
        hub.until_reason(&format!("{OBJECTS}/{name}"), reason).await;
    }
    server.get(&served("c", "stable")).await.assert_status(503, "--max-collected-size");
    for kind in ["FleetPodAutoscaler", "FleetWorkload"] {
        hub.apply(&[json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": kind, "metadata": {"name": "d"}, "spec": {}})]).await;
        let path = format!(
            "{}/d",
            OBJECTS.replace("default/fleetmetric", &format!("default/{}", kind.to_lowercase()))
        );
        assert!(hub.until_reason(&path, "OverLimit").await.contains("--max-collected-size"));
    }

    let mut other = fleet_metric("a", &[&jobs_source()]);
    other["metadata"]["namespace"] = "kube-public".into();
    hub.apply(&[other]).await;
    hub.until_reason(&format!("{}/a", OBJECTS.replace("default", "kube-public")), "Collecting").await;
    hub.until_reason(&format!("{OBJECTS}/b"), "OverLimit").await;
    hub.kubectl("delete fleetmetrics a c").await;
    hub.kubectl("delete fleetpodautoscalers,fleetworkloads d").await;
    server.until_whole(&served("b", "stable"), "30").await;
}
