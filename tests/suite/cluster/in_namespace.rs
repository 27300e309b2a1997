//! Scraping through a real API server's pod proxy. It refuses loopback, so `tests/run` gives these tests a network
//! namespace of their own, in which all of 192.0.2.0/24 is local.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use axum::Router;
use axum::routing::get;
use fleet_metrics::base::quantity::Quantity;
use fleet_metrics::server::listener::{ListenOptions, Listener};
use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::control_plane::Cluster;
use super::fleet_metric::{OBJECTS, fleet_metric, served};
use crate::support::{Lab, Reply, V2};

const PORT: u16 = 9090;
const KNATIVE_METRICS: &str = "/apis/autoscaling.internal.knative.dev/v1alpha1/namespaces/default/metrics";

/// A pod's server. It has 3 requests in flight, and serves 100 a second.
fn serve_pod(address: Ipv4Addr) -> AbortOnDropHandle<()> {
    let started = Instant::now();
    let metrics = move |headers: HeaderMap| async move {
        if headers[header::ACCEPT] == "application/protobuf" {
            let fields = [(2u8, 3.0f64), (3, 1.0), (4, 100.0), (5, 50.0)];
            let doubles = fields
                .into_iter()
                .flat_map(|(tag, value)| [&[tag << 3 | 1][..], &value.to_le_bytes()].concat());
            return (
                [(header::CONTENT_TYPE, "application/protobuf")],
                b"\x0a\x03pod".iter().copied().chain(doubles).collect(),
            );
        }
        let hits = started.elapsed().as_secs_f64() * 100.0;
        let text = format!(
            "# TYPE in_flight gauge\nin_flight{{path=\"/a,b\"}} 1\nin_flight{{path=\"/c\"}} 2\nhits_total {hits}\n"
        );
        ([(header::CONTENT_TYPE, "text/plain")], text.into_bytes())
    };
    let private = get(async || (StatusCode::INTERNAL_SERVER_ERROR, r#"{"message": "top-secret"}"#));
    let router = Router::new().route("/metrics", get(metrics)).route("/private", private);
    let listener = Listener::bind(SocketAddr::from((address, PORT)), ListenOptions::default());
    let listener = listener.expect("this test needs the network namespace that tests/run makes");
    AbortOnDropHandle::new(tokio::spawn(listener.serve(router, CancellationToken::new())))
}

async fn add_pod(cluster: &Cluster, name: &str, namespace: &str, address: Ipv4Addr, ready: &str) {
    let labels = json!({"app": "web", "serving.knative.dev/revision": "web-1"});
    cluster
        .apply(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace, "labels": labels},
                        "spec": {"containers": [{"name": "main", "image": "none"}]}})])
        .await;
    let status = json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}],
                        "conditions": [{"type": "Ready", "status": ready}]});
    cluster
        .patch(&format!("pod {name} -n {namespace} --subresource=status"), &json!({"status": status}))
        .await;
}

fn knative_metric(name: &str, stable_window: u64, algorithm: &str) -> Value {
    json!({"apiVersion": "autoscaling.internal.knative.dev/v1alpha1", "kind": "Metric",
           "metadata": {"name": name, "labels": {"serving.knative.dev/revision": "web-1"},
                        "annotations": {"autoscaling.knative.dev/metric-aggregation-algorithm": algorithm}},
           "spec": {"stableWindow": stable_window, "panicWindow": 6_000_000_000u64, "scrapeTarget": "web-1-private"}})
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in a network namespace: run tests/run"]
async fn both_kinds_of_scrape_sample_ready_pods_through_the_pod_proxy() {
    let address = |host| Ipv4Addr::new(192, 0, 2, host);
    let _servers = [10, 11].map(|host| serve_pod(address(host)));
    let lab = Lab::new();
    // One cluster is both the hub and, under the member's account, its only member. It has no metrics adapter.
    let cluster = Cluster::hub(&lab).await;
    cluster.kubectl("delete apiservices -l app.kubernetes.io/name=fleet-metrics").await;
    cluster.kubectl("apply -R -f apiservice/member -f apiservice/optional/knative-rbac.yaml").await;
    cluster
        .install_crd("metric.yaml", "metrics.autoscaling.internal.knative.dev", "v1alpha1", "Metric")
        .await;
    for service in ["web", "idle"] {
        cluster.kubectl(&format!("create service clusterip {service} --clusterip=None")).await;
    }
    // Of five ready pods four are sampled, so the one that refuses connections is passed over.
    for (name, host) in [("a", 10), ("b", 11), ("c", 10), ("d", 11), ("refusing", 99)] {
        add_pod(&cluster, name, "default", address(host), "True").await;
    }
    add_pod(&cluster, "unready", "default", address(10), "False").await;
    add_pod(&cluster, "elsewhere", "kube-public", address(10), "True").await;
    let members =
        lab.set_members(&[cluster.context_as(&lab.pki, "east", "fleet-metrics-member", "hub").await]);
    let flags = [&members, "--allow-scrape", "--controllers=fleet-metric,knative-metric"];
    let server = cluster.serve(&lab, &flags).await;

    let scrape = |name, service, path, metric: &str| {
        let source = json!({"service": service, "port": PORT, "path": path, "metric": metric, "rate": metric.ends_with("_total")});
        fleet_metric(name, &[&json!({"scrape": source})])
    };
    cluster
        .apply(&[
            scrape("gauge", "web", "/metrics", "in_flight"),
            scrape("counter", "web", "/metrics", "hits_total"),
            scrape("no-pods", "idle", "/metrics", "in_flight"),
            scrape("no-service", "absent", "/metrics", "in_flight"),
            scrape("no-metric", "web", "/metrics", "absent"),
            scrape("failing", "web", "/private", "in_flight"),
            knative_metric("web-1", 60_000_000_000, "linear"),
            knative_metric("weighted", 60_000_000_000, "weighted-exponential"),
            knative_metric("zero", 0, "linear"),
        ])
        .await;
    server.until_whole(&served("gauge", "stable"), "15").await;
    let is_near_500 = |reply: &Reply| {
        reply.values().parse().is_ok_and(|v: Quantity| (450..550).contains(&(v.nanos() / 1_000_000_000)))
    };
    server.until(&served("counter", "panic"), is_near_500).await;
    for name in ["no-pods", "no-service", "no-metric"] {
        cluster.until_reason(&format!("{OBJECTS}/{name}"), "NoData").await;
    }
    let message = cluster.until_reason(&format!("{OBJECTS}/failing"), "CollectionFailed").await;
    assert!(message.contains("member east: pod ") && !message.contains("top-secret"), "{message}");

    let revision =
        |name, metric| format!("{V2}/namespaces/default/revisions.serving.knative.dev/{name}/{metric}");
    for name in ["web-1", "weighted"] {
        server.until_whole(&revision(name, "concurrency"), "15").await;
        server.get(&revision(name, "rps")).await.assert_whole("500");
        cluster.until_reason(&format!("{KNATIVE_METRICS}/{name}"), "Collecting").await;
    }
    assert!(
        cluster
            .until_reason(&format!("{KNATIVE_METRICS}/zero"), "CollectionFailed")
            .await
            .contains("stableWindow")
    );

    // A Service that goes is missed, by the next replica too. A revision whose pods go is not.
    server.stop().await;
    cluster.kubectl("delete service web").await;
    let server = cluster.serve(&lab, &flags).await;
    server
        .get(&served("gauge", "stable"))
        .await
        .assert_warned("15", &["east is held", "its value is absent"]);
    server.until_whole(&revision("web-1", "concurrency"), "15").await;
    cluster.kubectl("delete pods --all --force").await;
    cluster.until_reason(&format!("{KNATIVE_METRICS}/web-1"), "NoData").await;
}
