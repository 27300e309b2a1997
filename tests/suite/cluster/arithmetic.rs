//! What `explain` says that each type of metric and target comes to, against what the real HPA controller does.

use fleet_metrics::sim::{Adapter, kubeconfig};
use serde_json::{Value, json};

use super::control_plane::Cluster;
use crate::support::{Lab, queue, replace, run};

/// Each has 3 replicas. Its metric has 30 pods, of which the first 3 are the hub's.
struct Case {
    name: &'static str,
    metric: Value,
    /// Pods on the hub past the third are pending, and have no value.
    hub_pods: usize,
    replicas: u64,
    /// `None` if there must be no warning at all.
    warning: Option<&'static str>,
}

fn cases() -> Vec<Case> {
    let each = |value| json!({"type": "AverageValue", "averageValue": value});
    let summed = json!({"matchLabels": {"fleetmetrics.dev/merge": "sum"}});
    let pods = |name| json!({"type": "Pods", "pods": {"metric": {"name": name, "selector": summed}, "target": each("10")}});
    let cpu = |target: &Value| json!({"type": "Resource", "resource": {"name": "cpu", "target": target}});
    let (half, whole) =
        (json!({"type": "Utilization", "averageUtilization": 50}), json!({"type": "Value", "value": "35"}));
    let object = |target: &Value| {
        json!({"type": "Object", "object": {"metric": {"name": "queue_depth"}, "target": target,
               "describedObject": {"apiVersion": "v1", "kind": "Service", "name": "jobs"}}})
    };
    let foreign = json!({"type": "External", "external": {"metric": {"name": "lag"}, "target": whole}});
    let everyones = Some("gets every member's pods, not only the hub's (27 of these 30");
    [
        ("total", object(&each("10")), 0, 7, None),
        ("value", object(&whole), 3, 6, Some("multiplies only the 3 that are ready")),
        ("foreign", foreign, 3, 6, None),
        ("settled", pods("settled"), 3, 4, everyones),
        ("starting", pods("starting"), 4, 36, everyones),
        ("podless", pods("podless"), 0, 3, Some("needs pods on the hub, and fails")),
        ("mean", cpu(&each("10m")), 3, 6, None),
        ("used", cpu(&half), 3, 6, None),
        ("warming", cpu(&half), 4, 47, None),
    ]
    .map(|(name, metric, hub_pods, replicas, warning)| Case { name, metric, hub_pods, replicas, warning })
    .into()
}

async fn create(hub: &Cluster, cases: &[Case]) {
    let (mut objects, mut running) = (Vec::new(), Vec::new());
    let spec = json!({"containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "100m"}}}]});
    let long_ago = "2020-01-01T00:00:00Z";
    let status = json!({"phase": "Running", "startTime": long_ago,
                        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": long_ago}]});
    for Case { name, metric, hub_pods, .. } in cases {
        let (metadata, labels) = (json!({"name": name}), json!({"app": name}));
        let template = json!({"metadata": {"labels": labels}, "spec": spec});
        objects.push(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                            "spec": {"replicas": 3, "selector": {"matchLabels": labels}, "template": template}}));
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": name});
        objects.push(
            json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata,
                            "spec": {"scaleTargetRef": target, "maxReplicas": 99, "metrics": [metric]}}),
        );
        for n in 0..*hub_pods {
            let name = if n < 3 { format!("{name}-{n}") } else { format!("{name}-new") };
            objects.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}));
            running.extend((n < 3).then(
                || json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "status": status}),
            ));
        }
    }
    hub.apply(&objects).await;
    let list = json!({"apiVersion": "v1", "kind": "List", "items": running}).to_string();
    let apply = ["apply", "--server-side", "--force-conflicts", "--subresource=status", "-f", "-"];
    hub.kubectl_with(&apply, &list).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn explain_foretells_the_real_controllers_count_for_each_type_of_metric_and_target() {
    let (lab, cases) = (Lab::new(), cases());
    let mut adapter = Adapter { selects_pods: true, ..queue("70") };
    for (Case { name, .. }, n) in cases.iter().flat_map(|case| (0..30).map(move |n| (case, n))) {
        let pod = format!("{name}-{n}");
        adapter = adapter.with(&format!("pods/{name}"), &pod, "12");
        adapter = adapter.with_cpu(&format!("pods/{pod}"), if n < 3 { "100m" } else { "10m" });
    }
    let (east, idle) = (lab.member(adapter), lab.member(Adapter::default()));
    let theirs =
        Adapter { custom_versions: vec![], ..Adapter::default() }.with_external("lag", Value::Null, "70");
    let (hub, _provider) = Cluster::with_adapter(&lab, theirs).await;
    let mut hub = hub.into_hub(&lab).await;
    let uid = hub.uid().await;
    east.edit(|adapter| adapter.uid = uid);
    let server =
        hub.serve(&lab, &[&lab.set_members(&[lab.context("east", &east), lab.context("idle", &idle)])]).await;
    hub.kubectl("apply -f apiservice/optional/resource-metrics.yaml").await;
    tokio::join!(hub.register(&lab, &server), create(&hub, &cases));

    let as_admin = format!("--kubeconfig={}", hub.path("kubeconfig").display());
    for Case { name, replicas, warning, metric, .. } in &cases {
        let shown = run(&["explain", &format!("hpa/{name}"), &as_admin]).await.unwrap();
        let outcome =
            if *replicas == 3 { "stays at 3 ".into() } else { format!("goes from 3 to {replicas} ") };
        assert!(shown.contains(&outcome), "{shown}");
        assert!(warning.map_or(!shown.contains("Warning"), |text| shown.contains(text)), "{shown}");
        let is_fleets = metric["type"] == "Object" || metric["type"] == "Pods";
        assert_eq!(shown.contains("none is expected of them: idle\n"), is_fleets, "{shown}");
    }
    hub.run_only("horizontal-pod-autoscaler-controller");
    for Case { name, replicas, .. } in &cases {
        let is_settled = |status: &Value| {
            let reasons = status["conditions"].to_string();
            status["currentReplicas"] == *replicas
                && (status["desiredReplicas"] == *replicas || reasons.contains("FailedGetPodsMetric"))
        };
        let path = format!("/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/{name}");
        hub.until(&path, |reply| is_settled(&reply.json()["status"])).await;
    }
    it_foretells_nothing_that_it_cannot_know(&lab, &hub, &as_admin).await;
}

async fn it_foretells_nothing_that_it_cannot_know(lab: &Lab, hub: &Cluster, as_admin: &str) {
    let assert_silent = async |args: &[&str], wanted: &str| {
        let (Ok(shown) | Err(shown)) = run(&[&["explain"], args].concat()).await;
        assert!(shown.contains(wanted) && !shown.contains("\nThe HPA "), "{shown}");
    };
    assert_silent(&["hpa/total", "-lfleetmetrics.dev/member=east", as_admin], "asks for 7").await;

    hub.kubectl("create serviceaccount tenant").await;
    hub.kubectl("create role tenant --verb=get --resource=hpa,deployments/scale").await;
    hub.kubectl("create rolebinding tenant --role=tenant --serviceaccount=default:tenant").await;
    replace(
        &hub.path("tenant"),
        kubeconfig(&[hub.context_as(&lab.pki, "tenant", "default", "tenant").await]),
    );
    assert_silent(&["hpa/total", &format!("--kubeconfig={}", hub.path("tenant").display())], "forbidden")
        .await;

    let retarget = |name| json!({"spec": {"scaleTargetRef": {"name": name}}});
    hub.patch("hpa/total", &retarget("typo")).await;
    assert_silent(&["hpa/total", as_admin], "cannot read the scale target").await;
    hub.patch("hpa/total", &retarget("value")).await;
    let path = "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers/total";
    hub.until(path, |reply| reply.text.contains("AmbiguousSelector")).await;
    assert_silent(&["hpa/total", as_admin], "reports AmbiguousSelector").await;
}
