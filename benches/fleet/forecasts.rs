//! A thousand forecasts: what the start asks of members' Prometheus, and what they cost from then on.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use fleet_metrics::server::tls::TlsOptions;
use fleet_metrics::sim::{self, LocalPki, Refusal};
use serde_json::json;

use crate::hub::Hub;
use crate::scenario::Scenario;
use crate::workloads::wait_for;

const METRICS: usize = 100;
const NAMESPACES: usize = 10;
/// How long a Prometheus takes for a range.
const RANGE_TIME: Duration = Duration::from_millis(20);
const REST: Duration = Duration::from_mins(1);

#[derive(Default)]
struct Member {
    uid: usize,
    ranges: AtomicUsize,
    under_way: AtomicUsize,
    most_at_once: AtomicUsize,
}

async fn handle(State(member): State<Arc<Member>>, request: Request) -> Response {
    let params: HashMap<_, _> =
        form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).into_owned().collect();
    let result = |kind, series: &str| {
        format!(
            r#"{{"status":"success","data":{{"resultType":"{kind}","result":[{{"metric":{{}},{series}}}]}}}}"#
        )
    };
    let last = request.uri().path().rsplit('/').next().unwrap_or_default().to_owned();
    match &*last {
        "apis" => json!({"kind": "APIGroupList", "groups": []}).to_string(),
        "kube-system" => json!({"metadata": {"uid": member.uid.to_string()}}).to_string(),
        "query" => result("vector", r#""value":[1,"100"]"#),
        "query_range" => {
            member.ranges.fetch_add(1, Relaxed);
            member.most_at_once.fetch_max(member.under_way.fetch_add(1, Relaxed) + 1, Relaxed);
            tokio::time::sleep(RANGE_TIME).await;
            member.under_way.fetch_sub(1, Relaxed);
            let [start, end] = ["start", "end"].map(|name| params[name].parse::<u64>().unwrap());
            let point =
                |second| format!(r#"[{second},"{}"]"#, if second % 86_400 < 1800 { 400 } else { 100 });
            result(
                "matrix",
                &format!(
                    r#""values":[{}]"#,
                    (start..=end).step_by(60).map(point).collect::<Vec<_>>().join(",")
                ),
            )
        }
        _ => return Refusal::NoApi.into_response(),
    }
    .into_response()
}

pub async fn run() {
    let pki = LocalPki::new().unwrap();
    let hub = Hub::start(&pki).await;
    let members: Vec<_> =
        (0..Scenario::Forecasts.members()).map(|uid| Arc::new(Member { uid, ..Member::default() })).collect();
    let serve = |member| {
        sim::serve(
            &pki.serving,
            &TlsOptions::default(),
            Router::new().fallback(handle).with_state(Arc::clone(member)),
        )
    };
    let served: Vec<_> = members.iter().map(|member| serve(member).unwrap()).collect();
    hub.list(&served.iter().map(|(address, _)| format!("https://{address}")).collect::<Vec<_>>()).await;
    hub.cluster.kubectl("apply --server-side -f apiservice/crds.yaml").await;
    hub.cluster.kubectl("wait crd --all --for=condition=Established").await;
    let namespace = |index| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team-{index}")}});
    let metric = |index| {
        let metadata =
            json!({"name": format!("load-{index}"), "namespace": format!("team-{}", index % NAMESPACES)});
        let spec = json!({"prometheus": {"query": format!("load_{index}")}, "forecast": {"ahead": "5m"}});
        json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetMetric", "metadata": metadata, "spec": spec})
    };
    hub.cluster
        .apply(&(0..NAMESPACES).map(namespace).chain((0..METRICS).map(metric)).collect::<Vec<_>>())
        .await;

    let (server, series) = (hub.forecasting(), METRICS * members.len());
    server.until_ready().await;
    let are_made =
        async || server.metrics().await.contains(&format!("forecasts{{state=\"in-use\"}} {series}\n"));
    let loaded = wait_for("every forecast", are_made, Duration::from_secs(1)).await;
    let ranges = || members.iter().map(|member| member.ranges.load(Relaxed)).sum::<usize>();
    let (asked, cpu, start) = (ranges(), server.process.cpu(), Instant::now());
    tokio::time::sleep(REST).await;
    println!(
        "forecasts  {series} made after {loaded:.0?}, from {asked} range queries, at most {} at once in a member; then \
         {:.1}% of a core and {} more range queries; peak {:.0} MiB",
        members.iter().map(|member| member.most_at_once.load(Relaxed)).max().unwrap_or_default(),
        100.0 * server.process.cpu().saturating_sub(cpu).div_duration_f64(start.elapsed()),
        ranges() - asked,
        server.process.peak_mib(),
    );
}
