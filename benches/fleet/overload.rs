//! Every memory budget at its bound at once, with the default settings.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use fleet_metrics::sim::LocalPki;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::task::JoinSet;

use crate::hub::{Hub, Server};
use crate::placed::{Members, Shape};
use crate::support::V2;
use crate::workloads::SHAPE;

/// A few more workloads than there is room for.
const NAMESPACES: usize = 27;
const PERIOD: Duration = Duration::from_secs(90);
/// Each tenant's metric, and how many queries it keeps in flight.
const FLOODS: [(&str, usize); 3] = [("slow", 500), ("stalled", 12), ("long", 4)];
const UNREAD_REPLIES: usize = 60;
/// Those that the manual's formula has a term for.
const MEMORY_LIMITS: [&str; 6] = ["calls", "collected", "expected", "held", "replies", "unsent"];
const NEARLY_FULL: f64 = 0.9;

fn list(pods: impl Iterator<Item = String>) -> Bytes {
    let items: Vec<_> = pods.map(|name| json!({"describedObject": {"name": name}, "value": "1"})).collect();
    json!({"kind": "MetricValueList", "apiVersion": "custom.metrics.k8s.io/v1beta2", "items": items})
        .to_string()
        .into()
}

/// A member's reply for one of the floods.
pub async fn answer(member: &str, metric: &str) -> Response {
    static SPACES: LazyLock<Bytes> = LazyLock::new(|| vec![b' '; 250 << 10].into());
    match metric {
        "slow" => {
            tokio::time::sleep(Duration::from_secs(2)).await;
            list(["web".into()].into_iter()).into_response()
        }
        "stalled" => {
            Body::from_stream(stream::iter([std::io::Result::Ok(SPACES.clone())]).chain(stream::pending()))
                .into_response()
        }
        _ => list((0..200).map(|pod| format!("web-7d9f8c6b5-{member}-{pod}"))).into_response(),
    }
}

fn path(namespace: &str, metric: &str, member_query: &str) -> String {
    format!("{V2}/namespaces/{namespace}/pods/*/{metric}?labelSelector=q%3D{member_query}")
}

/// How full the emptiest limit on memory is now, from 0 to 1, with its name.
async fn emptiest(server: &Server) -> (f64, &'static str) {
    let text = server.metrics().await;
    let gauge = |name: &str, limit: &str| {
        let series = format!("fleet_metrics_{name}{{limit=\"{limit}\"}} ");
        text.lines().find_map(|line| line.strip_prefix(&series)).unwrap().parse::<f64>().unwrap()
    };
    let shares = MEMORY_LIMITS.map(|limit| (gauge("limit_used", limit) / gauge("limit_size", limit), limit));
    shares.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

pub async fn run(memory_limit_mib: f64) {
    let pki = LocalPki::new().unwrap();
    let hub = Hub::start(&pki).await;
    let _members = Members::start(&pki, &hub, Shape { namespaces: NAMESPACES, ..SHAPE }).await;
    let server = hub.subject();
    server.until_ready().await;

    let mut unread = Vec::new();
    for member_query in 0..UNREAD_REPLIES {
        unread.push(hub.leave_unread(&server, path("unread", "long", &member_query.to_string())).await);
    }
    let mut floods = JoinSet::new();
    for (metric, caller) in
        FLOODS.into_iter().flat_map(|(metric, callers)| (0..callers).map(move |caller| (metric, caller)))
    {
        let ask = server.asker();
        floods.spawn(async move {
            for turn in 0.. {
                let reply = ask(path(metric, metric, &format!("{caller}-{turn}"))).await.unwrap_or_default();
                if !reply.starts_with(b"{\"kind\":\"MetricValueList\"") {
                    tokio::time::sleep(Duration::from_secs(1)).await;
                }
            }
        });
    }
    let (start, mut moments, mut quiet) = (Instant::now(), Vec::new(), [0, 0]);
    while start.elapsed() < PERIOD {
        let reply = server.asker()(path("quiet", "slow", "0")).await.unwrap_or_default();
        quiet[usize::from(String::from_utf8_lossy(&reply).contains("\"value\":\"100\""))] += 1;
        moments.push(emptiest(&server).await);
    }
    let (share, limit) = moments.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    let peak = server.process.peak_mib();
    println!(
        "overload   peak {peak:.0} MiB of {memory_limit_mib:.0}; at one moment all were as full as {limit}, {:.0}%; a quiet tenant got {} right answers of {}",
        100.0 * share,
        quiet[1],
        quiet[0] + quiet[1]
    );
    assert!(peak <= memory_limit_mib, "the chart's memory limit does not hold");
    assert!(share >= NEARLY_FULL, "the limits were never all full at once");
    assert_eq!(quiet[0], 0, "the quiet tenant suffered");
}
