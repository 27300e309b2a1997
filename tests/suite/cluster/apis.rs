//! Every API through the real aggregator: RBAC, kubectl, and several providers behind one APIService.

use fleet_metrics::sim::{Adapter, ExternalProvider};
use serde_json::{Value, json};

use super::control_plane::Cluster;
use super::install::RealMember;
use crate::support::{
    EXTERNAL, FLEET_MEMBERS, Lab, RESOURCE, V1, V2, assert_rows, extended, lines, queue, send, until,
};

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn each_route_needs_exactly_its_own_right_and_kubectl_reads_them() {
    let lab = Lab::new();
    let adapter = queue("30").with("nodes/heat", "n", "1").with("namespaces/users", "default", "1");
    let adapter = adapter
        .with_external("queue", Value::Null, "5")
        .with_cpu("pods/web", "250m")
        .with_cpu("nodes/n", "2");
    let (east, hub) = (RealMember::start(&lab, "east", adapter).await, Cluster::hub(&lab).await);
    let west = lab.member(Adapter::default().with_cpu("pods/db", "1"));
    let contexts =
        [extended(east.context.clone(), &json!({"labels": {"region": "eu"}})), lab.context("west", &west)];
    let server = hub.serve(&lab, &[&lab.set_members(&contexts)]).await;
    hub.kubectl(
        "apply -f apiservice/optional/external-metrics.yaml -f apiservice/optional/resource-metrics.yaml",
    )
    .await;
    hub.register(&lab, &server).await;

    let (custom, external, resource, status) =
        ("custom.metrics.k8s.io", "external.metrics.k8s.io", "metrics.k8s.io", "status.fleetmetrics.dev");
    let routes = [
        (format!("{V2}/namespaces/default/services/jobs/queue_depth"), custom, "get", "services/queue_depth"),
        (format!("{V1}/namespaces/default/services/*/queue_depth"), custom, "get", "services/queue_depth"),
        (format!("{V2}/nodes/n/heat"), custom, "get", "nodes/heat"),
        (format!("{V2}/namespaces/default/metrics/users"), custom, "get", "metrics"),
        (format!("{EXTERNAL}/namespaces/default/queue"), external, "list", "queue"),
        (format!("{RESOURCE}/nodes"), resource, "list", "nodes"),
        (format!("{RESOURCE}/nodes/n"), resource, "get", "nodes"),
        (format!("{RESOURCE}/pods"), resource, "list", "pods"),
        ("/apis/metrics.k8s.io/v1/namespaces/default/pods?labelSelector=a".into(), resource, "list", "pods"),
        (format!("{RESOURCE}/namespaces/default/pods/web"), resource, "get", "pods"),
        (FLEET_MEMBERS.into(), status, "list", "fleetmembers"),
        (format!("{FLEET_MEMBERS}/east"), status, "get", "fleetmembers"),
    ];
    let rbac = "rbac.authorization.k8s.io";
    let grants = routes.iter().enumerate().flat_map(|(index, (_, group, verb, resource))| {
        let (name, api_version) = (format!("user-{index}"), format!("{rbac}/v1"));
        [
            json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": {"name": name},
                   "rules": [{"apiGroups": [group], "resources": [resource], "verbs": [verb]}]}),
            json!({"apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": {"name": name},
                   "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": name},
                   "subjects": [{"apiGroup": rbac, "kind": "User", "name": name}]}),
        ]
    });
    hub.apply(&grants.collect::<Vec<_>>()).await;
    hub.kubectl("create clusterrolebinding all --clusterrole=fleet-metrics-reader --user=all").await;
    hub.kubectl("create clusterrolebinding view --clusterrole=fleet-metrics-member-viewer --user=all").await;
    // Straight to the server, so that the decision is its own and not the aggregator's.
    let proxy = lab.pki.client(server.address, Some(&hub.proxy_client)).unwrap();
    let ask =
        async |user: &str, path: &str| send(&proxy, "GET", path, &[("x-remote-user", user)]).await.unwrap();
    for (path, group, verb, resource) in &routes {
        until(
            path,
            async || ask("all", path).await,
            |reply| reply.code == 200 && reply.warnings().is_empty(),
        )
        .await;
        assert_eq!(hub.get(path).await.code, 200, "{path}");
        for (index, granted) in routes.iter().enumerate() {
            let want =
                if (granted.1, granted.2, granted.3) == (*group, *verb, *resource) { 200 } else { 403 };
            assert_eq!(ask(&format!("user-{index}"), path).await.code, want, "{path} with {granted:?}");
        }
    }

    assert_eq!(lines(&hub.kubectl("top pods").await)[1..], ["db 1000m 64Mi", "web 250m 64Mi"]);
    assert_eq!(lines(&hub.kubectl("top pods -l fleetmetrics.dev/member=west").await)[1..], ["db 1000m 64Mi"]);
    assert_rows(&hub.kubectl("top nodes").await, &["n 2000m"]);
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"},
                      "status": {"allocatable": {"cpu": "8", "memory": "128Mi"}}});
    hub.apply(&[node]).await;
    assert_rows(&hub.kubectl("top node n").await, &["n 2000m 25% 64Mi 50%"]);
    assert_rows(&hub.kubectl("get pods.metrics.k8s.io -A").await, &["default web 250m 64Mi 15.02s east"]);
    let members = ["east kubeconfig Ready custom,external,resource", "west kubeconfig Ready custom,resource"];
    assert_rows(&hub.kubectl("get fleetmembers").await, &members);
    assert_eq!(
        hub.kubectl("get fleetmembers -l region=eu -o name").await,
        "fleetmember.status.fleetmetrics.dev/east\n"
    );
    assert!(hub.kubectl("get fleetmember west -o wide").await.contains(&west.url()));
    assert!(hub.kubectl("get fleetmembers -o yaml").await.contains("clusterUID"));
    hub.until("/openapi/v3/apis/status.fleetmetrics.dev/v1alpha1", |reply| reply.code == 200).await;
    for command in ["explain fleetmembers", "explain fleetmembers.status", "explain fleetmembers.status.apis"]
    {
        let explained = hub.kubectl(command).await;
        assert!(!explained.contains("<empty>") && !explained.contains("<no description>"), "{explained}");
    }
    assert!(hub.kubectl("explain fleetmember.status").await.contains("duplicateOf"));
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn hpas_scale_on_external_metrics_from_two_providers_behind_one_apiservice() {
    let lab = Lab::new();
    // Reached directly, an adapter has no kube-system to tell it by. Each also has a wrong value for the other's metric.
    let provider = |external_provider, values: [&str; 2]| {
        let adapter = Adapter { external_provider, uid: None, custom_versions: vec![], ..Adapter::default() };
        lab.member(adapter.with_external("s0-redis", Value::Null, values[0]).with_external(
            "lag",
            json!({"a": "b"}),
            values[1],
        ))
    };
    let (keda, prometheus) = (
        provider(ExternalProvider::Keda("worker"), ["70", "100"]),
        provider(ExternalProvider::PrometheusAdapter, ["100", "30"]),
    );
    let contexts = [
        extended(lab.context("keda", &keda), &json!({"metrics": ["external/s[0-9]*"]})),
        extended(
            lab.context("prometheus", &prometheus),
            &json!({"metrics": ["external/[!s]*", "external/s[!0-9]*"]}),
        ),
    ];
    let mut hub = Cluster::hub(&lab).await;
    let server = hub.serve(&lab, &[&lab.set_members(&contexts)]).await;
    hub.kubectl("apply -f apiservice/optional/external-metrics.yaml").await;
    hub.register(&lab, &server).await;
    hub.run_controllers();
    for metric in ["s0-redis", "lag"] {
        let selector = json!({"matchLabels": {"scaledobject.keda.sh/name": "worker"}});
        let external = json!({"metric": {"name": metric, "selector": selector}, "target": {"type": "AverageValue", "averageValue": "10"}});
        hub.autoscale(metric, &json!({"type": "External", "external": external})).await;
    }
    hub.until_replicas("s0-redis", 7).await;
    hub.until_replicas("lag", 3).await;
    assert!(keda.seen("/lag").is_empty() && prometheus.seen("s0-redis").is_empty());
}
