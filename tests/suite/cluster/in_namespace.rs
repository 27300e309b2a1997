//! Scrapes and PromQL through a real API server's proxies. They refuse loopback, so `tests/run` gives these tests a
//! network namespace of their own, in which all of 192.0.2.0/24 is local.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Instant;

use axum::Router;
use axum::extract::Request;
use axum::response::Redirect;
use axum::routing::get;
use fleet_metrics::base::quantity::Quantity;
use fleet_metrics::server::listener::{ListenOptions, Listener};
use fleet_metrics::server::tls::TlsOptions;
use fleet_metrics::sim::tls_config;
use http::{HeaderMap, StatusCode, header};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::control_plane::Cluster;
use super::fleet_metric::{OBJECTS, fleet_metric, served};
use super::prometheus::{Prometheus, unix_now};
use crate::support::{Lab, Reply, V2, assert_rows, extended, run};

const PORT: u16 = 9090;
const TLS_PORT: u16 = 9443;
const KNATIVE_METRICS: &str = "/apis/autoscaling.internal.knative.dev/v1alpha1/namespaces/default/metrics";

/// A pod's server. It has 3 requests in flight, and serves 100 a second.
fn serve_pod(lab: &Lab, address: Ipv4Addr) -> [AbortOnDropHandle<()>; 2] {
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
    let on_request = async |request: Request| {
        if request.uri().query() == Some("format=prometheus&path=/../x") { "in_flight 3" } else { "{}" }
    };
    let router = Router::new()
        .route("/metrics", get(metrics))
        .route("/private", private)
        .route("/sys", get(on_request))
        .route("/moved", get(async || Redirect::temporary("/metrics")))
        .route("/away", get(async || Redirect::temporary("/../../../../secrets?state=top-secret")));
    let tls = tls_config(&lab.pki.serving, &TlsOptions::default()).unwrap();
    [(PORT, None), (TLS_PORT, Some(tls))].map(|(port, tls)| {
        let options = ListenOptions { tls, ..ListenOptions::default() };
        let listener = Listener::bind(SocketAddr::from((address, port)), options);
        let listener = listener.expect("this test needs the network namespace that tests/run makes");
        AbortOnDropHandle::new(tokio::spawn(listener.serve(router.clone(), CancellationToken::new())))
    })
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
    let lab = Lab::new();
    let _servers = [10, 11].map(|host| serve_pod(&lab, address(host)));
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
    cluster.kubectl("label pod a name=a").await;
    cluster.kubectl("expose pod a --name=one --selector=name=a --cluster-ip=None").await;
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
    let tls = json!({"scrape": {"service": "web", "scheme": "https", "port": TLS_PORT, "path": "/moved", "metric": "in_flight"}});
    cluster
        .apply(&[
            fleet_metric("tls", &[&tls]),
            scrape("query", "web", "/sys?format=prometheus&path=/../x", "in_flight"),
            scrape("moved", "web", "/moved", "in_flight"),
            scrape("away", "one", "/away", "in_flight"),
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
    for name in ["gauge", "tls", "query", "moved"] {
        server.until_whole(&served(name, "stable"), "15").await;
    }
    let message = cluster.until_reason(&format!("{OBJECTS}/away"), "CollectionFailed").await;
    assert!(message.contains("307 with the location") && !message.contains("top-secret"), "{message}");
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

/// Makes it the Service `kube-public/NAME`. The proxy wants a pod behind each address.
async fn add_service(cluster: &Cluster, name: &str, host: u8) -> SocketAddr {
    let address = Ipv4Addr::new(192, 0, 2, host);
    add_pod(cluster, name, "kube-public", address, "True").await;
    let metadata = json!({"name": name, "namespace": "kube-public"});
    let (ports, pod) = (
        json!([{"name": "web", "port": PORT}]),
        json!({"kind": "Pod", "name": name, "namespace": "kube-public"}),
    );
    cluster
        .apply(&[
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None", "ports": ports}}),
            json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": metadata,
                   "subsets": [{"addresses": [{"ip": address, "targetRef": pod}], "ports": ports}]}),
        ])
        .await;
    (address, PORT).into()
}

async fn add_prometheus(cluster: &Cluster, name: &str, host: u8, depth: u64) -> Prometheus {
    let series = [("default", "a", 10), ("default", "b", depth), ("other", "a", 1000)];
    let series = series.map(|(namespace, queue, value)| {
        (format!("depth{{namespace=\"{namespace}\",queue=\"{queue}\"}}"), value)
    });
    Prometheus::start(add_service(cluster, name, host).await, &series, unix_now()).await
}

async fn grant_prometheus(cluster: &Cluster, service: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/apiservice/prometheus-role");
    let role = tokio::process::Command::new(script).arg(service).output().await.unwrap().stdout;
    cluster.kubectl_with(&["apply", "-f", "-"], &String::from_utf8(role).unwrap()).await.unwrap();
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane and Prometheus in a network namespace: run tests/run"]
async fn promql_reaches_each_members_prometheus_through_the_service_proxy() {
    const DEFAULT: &str = "--prometheus-service=kube-public/prometheus:9090";
    let lab = Lab::new();
    // The hub is also the member east.
    let (hub, west) = tokio::join!(Cluster::hub(&lab), Cluster::start(&lab.pki));
    hub.kubectl("delete apiservices -l app.kubernetes.io/name=fleet-metrics").await;
    let _prometheus =
        tokio::join!(add_prometheus(&hub, "prometheus", 20, 20), add_prometheus(&west, "thanos", 21, 30));
    let own = json!({"prometheus": "kube-public/thanos:web"});
    let members = lab.set_members(&[
        hub.join(&lab, "east", &[]).await,
        extended(west.join(&lab, "west", &[]).await, &own),
    ]);
    grant_prometheus(&hub, "kube-public/prometheus:9090").await;
    grant_prometheus(&west, "kube-public/thanos:web").await;

    let query = async |expression, flags: &[&str]| {
        run(&[&["query", "--prometheus", expression, &members, "-n=default", "--on-failure=fail"], flags]
            .concat())
        .await
    };
    let rows = [
        "promql east 30 43%",
        "promql west 40 57%",
        "promql sum 70",
        "Note: members were asked sum(depth{namespace=",
    ];
    assert_rows(&query("sum(depth)", &[DEFAULT]).await.unwrap(), &rows);
    for (expression, flags, cause) in [
        ("depth", &[][..], "PromQL needs --prometheus-service"),
        ("depth", &["--prometheus-service=kube-public/prometheus:web"], "answered 403"),
        ("depth", &[DEFAULT, "--prometheus-namespace-label=tenant"], "the result is empty in every member"),
        ("nothing", &[DEFAULT, "--expect=all"], "absent"),
        ("depth{queue=~'('}", &[DEFAULT], "its Prometheus answered 400"),
    ] {
        let refusal = query(expression, flags).await.unwrap_err();
        assert!(refusal.contains(cause), "{expression} {flags:?}: {refusal}");
    }

    let server = hub.serve(&lab, &[&members, DEFAULT]).await;
    let values = [
        ("total", "depth", "70"),
        ("scalar", "scalar(max(depth))", "50"),
        ("deep", "topk(scalar(count(depth)) - 1, depth)", "50"),
    ];
    let failures = [
        ("empty", "depth{queue='other'}", "NoData", "no value in east, west"),
        ("nan", "sum(depth) * 0 / 0", "CollectionFailed", "value is NaN"),
        ("broken", "sum(depth depth)", "CollectionFailed", "prometheus.query: this is not PromQL's syntax"),
    ];
    let all = values
        .iter()
        .map(|(name, query, _)| (name, query))
        .chain(failures.iter().map(|(name, query, ..)| (name, query)));
    let objects = all.map(|(name, query)| fleet_metric(name, &[&json!({"prometheus": {"query": query}})]));
    hub.apply(&objects.collect::<Vec<_>>()).await;
    for (name, _, value) in values {
        server.until_whole(&served(name, "stable"), value).await;
    }
    for (name, _, reason, text) in failures {
        let message = hub.until_reason(&format!("{OBJECTS}/{name}"), reason).await;
        assert!(message.contains(text), "{message}");
    }
    assert!(
        server.metric("fleet_metrics_member_failures_total{member=\"west\",cause=\"invalid\"}").await
            > Some(0.0)
    );

    // A Prometheus that goes is held and named, by the next replica too.
    server.stop().await;
    west.kubectl("delete service thanos -n kube-public").await;
    let server = hub.serve(&lab, &[&members, DEFAULT]).await;
    server
        .get(&served("total", "stable"))
        .await
        .assert_warned("70", &["west is held", "Prometheus answered 404"]);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane, Prometheus and VictoriaMetrics in a network namespace: run tests/run"]
async fn a_rise_is_foreseen_from_the_history_in_prometheus_and_in_victoria_metrics() {
    let lab = Lab::new();
    let (hub, west) = tokio::join!(Cluster::hub(&lab), Cluster::start(&lab.pki));
    hub.kubectl("delete apiservices -l app.kubernetes.io/name=fleet-metrics").await;
    let addresses = tokio::join!(add_service(&hub, "prometheus", 22), add_service(&west, "prometheus", 23));
    // Each hour the load goes from 100 to 400 for ten minutes, which is next in eight.
    let now = unix_now() / 60;
    let samples = |series, size: u64| {
        (now - 15 * 60..=now).map(move |minute| {
            (series, size * if (minute + 6000 - now - 8) % 60 < 10 { 4 } else { 1 }, minute * 60)
        })
    };
    let all =
        || samples(r#"load{namespace="default"}"#, 100).chain(samples(r#"load{namespace="bank"}"#, 9000));
    let text: Vec<_> = all().map(|(series, value, time)| format!("{series} {value} {time}\n")).collect();
    let (_prometheus, victoria) = tokio::join!(
        Prometheus::backfilled(addresses.0, text.concat()),
        Prometheus::victoria_metrics(addresses.1)
    );
    victoria.import(all()).await;
    victoria.until_sample("last_over_time(load{namespace='default'}[5m])", 100.0).await;
    let members = lab.set_members(&[hub.join(&lab, "east", &[]).await, west.join(&lab, "west", &[]).await]);
    for cluster in [&hub, &west] {
        grant_prometheus(cluster, "kube-public/prometheus:9090").await;
    }

    let server = hub.serve(&lab, &[&members, "--prometheus-service=kube-public/prometheus:9090"]).await;
    let forecast = json!({"forecast": {"ahead": "10m"}});
    let source = |query| json!({"prometheus": {"query": query}});
    hub.apply(&[
        fleet_metric("hourly", &[&source("last_over_time(load[5m])"), &forecast]),
        fleet_metric("flat", &[&source("scalar(count(last_over_time(load[5m])))"), &forecast]),
    ])
    .await;
    let is_foreseen = |reply: &Reply| {
        reply.code == 200
            && (640..=800).contains(&(reply.values().parse::<Quantity>().unwrap().thousandths() / 1000))
    };
    server.until(&served("hourly", "forecast"), is_foreseen).await;
    server.until_whole(&served("hourly", "stable"), "200").await;
    server.until_metric("fleet_metrics_forecasts{state=\"idle\"}", Some(2.0)).await;
    server.until_whole(&served("flat", "forecast"), "2").await;
    // Eight pages for each of two metrics in two members.
    assert_eq!(server.metric("fleet_metrics_range_queries_total{result=\"done\"}").await, Some(32.0));
    let has_pattern = |reply: &Reply| reply.text.matches(r#""pattern":"hourly""#).count() == 2;
    hub.until(&format!("{OBJECTS}/hourly"), has_pattern).await;

    let unfounded = fleet_metric("jobs", &[&super::fleet_metric::jobs_source(), &forecast]).to_string();
    assert!(
        hub.kubectl_with(&["apply", "-f", "-"], &unfounded)
            .await
            .unwrap_err()
            .contains("needs the source prometheus")
    );
}
