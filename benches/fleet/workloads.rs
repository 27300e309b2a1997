//! Many FleetWorkloads over many members: what they cost at rest, and how soon a new total arrives.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use fleet_metrics::server::tls::TlsOptions;
use fleet_metrics::sim::{self, LocalPki, Refusal};
use futures::StreamExt;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::sync::broadcast;
use tokio_util::task::AbortOnDropHandle;

use crate::hub::{Hub, Server};
use crate::overload;
use crate::support::V2;

const MEMBERS: usize = 100;
const NAMESPACES: usize = 20;
const WORKLOADS_EACH: usize = 50;
const WORKLOADS: usize = NAMESPACES * WORKLOADS_EACH;
const REST: Duration = Duration::from_mins(1);
/// That of an HPA.
const SYNC: Duration = Duration::from_secs(15);
const CHANGES: usize = 5;
const LONGEST_WAIT: Duration = Duration::from_mins(10);

/// An API server in which each workload has one pod, which is ready.
struct Member {
    uid: String,
    lists: Arc<HashMap<&'static str, Bytes>>,
    /// A namespace, and a line for the watches of its Deployments.
    events: broadcast::Sender<(String, Bytes)>,
    writes: Arc<AtomicUsize>,
    samples: Arc<AtomicUsize>,
}

fn deployment(name: &str, replicas: &Value) -> Value {
    json!({"metadata": {"name": name, "namespace": "NAMESPACE", "resourceVersion": "1"},
           "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}})
}

fn lists() -> HashMap<&'static str, Bytes> {
    let names = || (0..WORKLOADS_EACH).map(|n| format!("web-{n}"));
    let pod = |name: String| {
        let container = json!({"name": "main", "resources": {"requests": {"cpu": "200m", "memory": "64Mi"}}});
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
        let labels = json!({"app": name, "pod-template-hash": "7d9f8c6b5"});
        json!({"metadata": {"name": format!("{name}-7d9f8c6b5-x2x4z"), "namespace": "NAMESPACE", "labels": labels},
               "spec": {"containers": [container]}, "status": {"phase": "Running", "startTime": "2025-01-01T00:00:00Z", "conditions": [ready]}})
    };
    let list =
        |items: Value| json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string().into();
    HashMap::from([
        ("deployments", list(names().map(|name| deployment(&name, &1.into())).collect())),
        ("pods", list(names().map(pod).collect())),
        ("horizontalpodautoscalers", list(json!([]))),
    ])
}

async fn handle(State(member): State<Arc<Member>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let params: HashMap<_, _> =
        form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()).collect();
    let placed = |json: &[u8], namespace| String::from_utf8_lossy(json).replace("NAMESPACE", namespace);
    match head.uri.path().split('/').collect::<Vec<_>>()[..] {
        ["", "apis"] => json!({"kind": "APIGroupList", "groups": []}).to_string().into_response(),
        ["", "apis", "keda.sh", ..] => Refusal::NoApi.into_response(),
        ["", "apis", "metrics.k8s.io", "v1beta1", "namespaces", namespace, "pods"] => {
            member.samples.fetch_add(1, Ordering::Relaxed);
            let name = params["labelSelector"].trim_start_matches("app=");
            let pod = json!({"metadata": {"name": format!("{name}-7d9f8c6b5-x2x4z"), "namespace": namespace},
                "timestamp": "2026-01-02T00:00:00Z", "window": "15s", "containers": [{"name": "main", "usage": {"cpu": "120m"}}]});
            json!({"kind": "PodMetricsList", "apiVersion": "metrics.k8s.io/v1beta1", "items": [pod]})
                .to_string()
                .into_response()
        }
        ["", "apis", "custom.metrics.k8s.io", "v1beta2"] | ["", "apis", "metrics.k8s.io", "v1beta1"] => {
            json!({"kind": "APIResourceList", "resources": []}).to_string().into_response()
        }
        ["", "apis", "custom.metrics.k8s.io", "v1beta2", .., metric] => {
            overload::answer(&member.uid, metric).await
        }
        [.., "namespaces", "kube-system"] => {
            json!({"metadata": {"uid": member.uid}}).to_string().into_response()
        }
        [.., "namespaces", namespace, "deployments", name, "scale"] => {
            let patch: Value = serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap();
            let event = json!({"type": "MODIFIED", "object": deployment(name, &patch[0]["value"])});
            _ = member
                .events
                .send((namespace.into(), placed(format!("{event}\n").as_bytes(), namespace).into()));
            member.writes.fetch_add(1, Ordering::Relaxed);
            "{}".into_response()
        }
        [.., "namespaces", namespace, resource] if let Some(seconds) = params.get("timeoutSeconds") => {
            let own = (resource == "deployments").then(|| namespace.to_owned());
            let events = futures::stream::unfold(member.events.subscribe(), async |mut events| {
                Some((events.recv().await.ok()?, events))
            });
            let lines = events.filter_map(move |(of, line)| {
                std::future::ready((Some(of) == own).then_some(Ok::<_, std::io::Error>(line)))
            });
            Body::from_stream(
                lines.take_until(tokio::time::sleep(Duration::from_secs(seconds.parse().unwrap()))),
            )
            .into_response()
        }
        [.., "namespaces", namespace, resource] => placed(&member.lists[resource], namespace).into_response(),
        _ => Refusal::NoApi.into_response(),
    }
}

async fn wait_for(what: &str, is_done: impl AsyncFn() -> bool, pause: Duration) -> Duration {
    let start = Instant::now();
    while !is_done().await {
        assert!(start.elapsed() < LONGEST_WAIT, "gave up waiting for {what}");
        tokio::time::sleep(pause).await;
    }
    start.elapsed()
}

pub struct Members {
    /// Of any count, in any of them.
    writes: Arc<AtomicUsize>,
    /// Calls for pods' samples.
    samples: Arc<AtomicUsize>,
    _servers: Vec<AbortOnDropHandle<()>>,
}

impl Members {
    /// The hub gets them as its members, and a FleetWorkload for each of their workloads in so many namespaces.
    pub async fn start(pki: &LocalPki, hub: &Hub<'_>, namespaces: usize) -> Self {
        let (lists, writes, samples) =
            (Arc::new(lists()), Arc::<AtomicUsize>::default(), Arc::<AtomicUsize>::default());
        let start = |n| {
            let member = Member {
                uid: format!("uid-{n}"),
                lists: Arc::clone(&lists),
                events: broadcast::channel(64).0,
                writes: Arc::clone(&writes),
                samples: Arc::clone(&samples),
            };
            sim::serve(
                &pki.serving,
                &TlsOptions::default(),
                Router::new().fallback(handle).with_state(Arc::new(member)),
            )
            .unwrap()
        };
        let members: Vec<_> = (0..MEMBERS).map(start).collect();
        hub.list(&members.iter().map(|(address, _)| format!("https://{address}")).collect::<Vec<_>>()).await;
        let cluster = &hub.cluster;
        cluster.kubectl("apply -f apiservice/crds.yaml").await;
        cluster.kubectl("wait --for=condition=Established crd --all").await;
        for namespace in (0..namespaces).map(|n| format!("team-{n}")) {
            let workload = |n| {
                json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload",
                   "metadata": {"name": format!("web-{n}"), "namespace": namespace}, "spec": {"replicas": MEMBERS}})
            };
            cluster.kubectl(&format!("create namespace {namespace}")).await;
            cluster.apply(&(0..WORKLOADS_EACH).map(workload).collect::<Vec<_>>()).await;
        }
        Self { writes, samples, _servers: members.into_iter().map(|(_, server)| server).collect() }
    }
}

fn hpa(index: usize) -> Value {
    let (name, namespace) = (format!("web-{}", index / NAMESPACES), format!("team-{}", index % NAMESPACES));
    let workload = json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload", "name": name});
    let cpu = json!({"describedObject": workload, "metric": {"name": "cpu"}, "target": {"type": "AverageValue", "averageValue": "60"}});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": name, "namespace": namespace},
           "spec": {"scaleTargetRef": workload, "maxReplicas": 1000, "metrics": [{"type": "Object", "object": cpu}]}})
}

/// Makes each HPA's query once a sync, for so long. Returns how many it has made.
async fn ask_as_hpas(server: &Server, length: Duration) -> usize {
    let (each, start) = (SYNC / u32::try_from(WORKLOADS).unwrap(), tokio::time::Instant::now());
    let count = u32::try_from(length.as_micros() / each.as_micros()).unwrap();
    let ask = async |turn: u32| {
        tokio::time::sleep_until(start + each * turn).await;
        let index = turn as usize % WORKLOADS;
        let (namespace, name) = (index % NAMESPACES, index / NAMESPACES);
        let path = format!("{V2}/namespaces/team-{namespace}/fleetworkloads.fleetmetrics.dev/web-{name}/cpu");
        let body = server.asker()(path).await.unwrap_or_default();
        assert!(String::from_utf8_lossy(&body).contains(r#""value":"6k""#), "{body:?}");
    };
    // The controller has five workers.
    futures::stream::iter(0..count).for_each_concurrent(5, ask).await;
    count as usize
}

pub async fn run() {
    let pki = LocalPki::new().unwrap();
    let hub = Hub::start(&pki).await;
    let (Members { writes, samples, .. }, cluster) =
        (&Members::start(&pki, &hub, NAMESPACES).await, &hub.cluster);
    cluster.apply(&(0..WORKLOADS).map(hpa).collect::<Vec<_>>()).await;
    let server = hub.scaling();
    let are_placed =
        async || cluster.kubectl("get fleetworkloads -A").await.matches("Placed").count() == WORKLOADS;
    let started = wait_for("every workload to be placed", are_placed, Duration::from_secs(3)).await;
    let all_writes = async || {
        let to_hub =
            cluster.metric(&["apiserver_request_total{", "\"fleetworkloads\"", "verb=\"PATCH\""]).await;
        (to_hub, writes.load(Ordering::Relaxed))
    };
    let have_needs = async || {
        cluster
            .kubectl("get fleetworkloads -A -o custom-columns=:.status.followsLoad")
            .await
            .matches("true")
            .count()
            == WORKLOADS
    };
    wait_for("every member's need", have_needs, Duration::from_secs(3)).await;
    let (written, cpu, calls, start) =
        (all_writes().await, server.process.cpu(), samples.load(Ordering::Relaxed), Instant::now());
    let queries = ask_as_hpas(&server, REST).await;
    let share = server.process.cpu().saturating_sub(cpu).div_duration_f64(start.elapsed());
    let factor = (samples.load(Ordering::Relaxed) - calls) as f64 / (queries * MEMBERS) as f64;
    assert_eq!(all_writes().await, written, "something was written at rest");

    let mut delays = Vec::new();
    for change in 0..CHANGES {
        let path =
            format!("/apis/fleetmetrics.dev/v1alpha1/namespaces/team-{change}/fleetworkloads/web-0/scale");
        let request = http::Request::patch(path).header("content-type", "application/merge-patch+json");
        let request = request.body(json!({"spec": {"replicas": 2 * MEMBERS}}).to_string().into()).unwrap();
        let (before, start) = (writes.load(Ordering::Relaxed), Instant::now());
        assert!(cluster.admin.send(&request).await.unwrap().status().is_success());
        wait_for(
            "the writes",
            async || writes.load(Ordering::Relaxed) >= before + MEMBERS,
            Duration::from_millis(2),
        )
        .await;
        delays.push(start.elapsed());
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    delays.sort();
    println!(
        "workloads  all placed after {started:.0?}; at rest {:.1}% of a core, no writes and {factor:.2} times the \
         HPAs' calls; peak {:.0} MiB; a new total reaches {MEMBERS} members in {:.0?} (median of {CHANGES}), at worst {:.0?}",
        100.0 * share,
        server.process.peak_mib(),
        delays[CHANGES / 2],
        delays[CHANGES - 1],
    );
}
