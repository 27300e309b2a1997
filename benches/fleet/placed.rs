//! Members that run workloads, as far as the server can tell.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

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

use crate::hub::Hub;
use crate::overload;

/// How many of each there are in the one before.
#[derive(Clone, Copy)]
pub struct Shape {
    pub members: usize,
    pub namespaces: usize,
    pub workloads: usize,
    pub pods: usize,
}

/// An API server in which every pod is ready.
struct Member {
    uid: String,
    lists: Arc<HashMap<&'static str, Bytes>>,
    /// A collection as `NAMESPACE/RESOURCE`, and a line for its watches.
    events: broadcast::Sender<(String, Bytes)>,
    writes: Arc<AtomicUsize>,
    samples: Arc<AtomicUsize>,
}

fn deployment(name: &str, replicas: &Value) -> Value {
    json!({"metadata": {"name": name, "namespace": "NAMESPACE", "resourceVersion": "1"},
           "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": name}}}})
}

fn owner(kind: &str, name: &str) -> Value {
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true}])
}

fn pod(workload: &str, number: usize, is_ready: bool) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"cpu": "200m", "memory": "64Mi"}}});
    let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let (labels, replica_set) =
        (json!({"app": workload, "pod-template-hash": "7d9f8c6b5"}), format!("{workload}-7d9f8c6b5"));
    json!({"metadata": {"name": format!("{replica_set}-{number:05}"), "namespace": "NAMESPACE", "labels": labels,
                        "ownerReferences": owner("ReplicaSet", &replica_set)},
           "spec": {"containers": [container]},
           "status": {"phase": "Running", "startTime": "2025-01-01T00:00:00Z", "conditions": [ready]}})
}

fn lists(Shape { workloads, pods, .. }: Shape) -> HashMap<&'static str, Bytes> {
    let names = || (0..workloads).map(|n| format!("web-{n}"));
    let replica_set = |name: String| {
        let mut object = deployment(&format!("{name}-7d9f8c6b5"), &pods.into());
        object["metadata"]["ownerReferences"] = owner("Deployment", &name);
        object
    };
    let list =
        |items: Value| json!({"metadata": {"resourceVersion": "1"}, "items": items}).to_string().into();
    HashMap::from([
        ("deployments", list(names().map(|name| deployment(&name, &pods.into())).collect())),
        ("replicasets", list(names().map(replica_set).collect())),
        ("pods", list(names().flat_map(|name| (0..pods).map(move |n| pod(&name, n, true))).collect())),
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
            let pod = json!({"metadata": {"name": format!("{name}-7d9f8c6b5-00000"), "namespace": namespace},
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
            _ = member.events.send((
                format!("{namespace}/deployments"),
                placed(format!("{event}\n").as_bytes(), namespace).into(),
            ));
            member.writes.fetch_add(1, Ordering::Relaxed);
            "{}".into_response()
        }
        [.., "namespaces", namespace, resource] if let Some(seconds) = params.get("timeoutSeconds") => {
            let own = format!("{namespace}/{resource}");
            let events = futures::stream::unfold(member.events.subscribe(), async |mut events| {
                Some((events.recv().await.ok()?, events))
            });
            let lines = events.filter_map(move |(of, line)| {
                std::future::ready((of == own).then_some(Ok::<_, std::io::Error>(line)))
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

pub struct Members {
    /// Of any count, in any of them.
    pub writes: Arc<AtomicUsize>,
    /// Calls for pods' samples.
    pub samples: Arc<AtomicUsize>,
    events: Vec<broadcast::Sender<(String, Bytes)>>,
    _servers: Vec<AbortOnDropHandle<()>>,
}

impl Members {
    /// The hub gets them as its members, and a FleetWorkload for each of their workloads.
    pub async fn start(pki: &LocalPki, hub: &Hub<'_>, shape: Shape) -> Self {
        let (lists, writes, samples) =
            (Arc::new(lists(shape)), Arc::<AtomicUsize>::default(), Arc::<AtomicUsize>::default());
        let events: Vec<_> = (0..shape.members).map(|_| broadcast::channel(64).0).collect();
        let start = |n: usize| {
            let member = Member {
                uid: format!("uid-{n}"),
                lists: Arc::clone(&lists),
                events: events[n].clone(),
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
        let members: Vec<_> = (0..shape.members).map(start).collect();
        hub.list(&members.iter().map(|(address, _)| format!("https://{address}")).collect::<Vec<_>>()).await;
        let cluster = &hub.cluster;
        cluster.kubectl("apply -f apiservice/crds.yaml").await;
        cluster.kubectl("wait --for=condition=Established crd --all").await;
        for namespace in (0..shape.namespaces).map(|n| format!("team-{n}")) {
            let workload = |n| {
                json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetWorkload",
                   "metadata": {"name": format!("web-{n}"), "namespace": namespace}, "spec": {"replicas": shape.members * shape.pods}})
            };
            cluster.kubectl(&format!("create namespace {namespace}")).await;
            cluster.apply(&(0..shape.workloads).map(workload).collect::<Vec<_>>()).await;
        }
        Self { writes, samples, events, _servers: members.into_iter().map(|(_, server)| server).collect() }
    }

    /// The workload's first pod in the first namespace gets a new label.
    pub fn change_pod(&self, member: usize, workload: usize, label: usize, is_ready: bool) {
        let mut pod = pod(&format!("web-{workload}"), 0, is_ready);
        (pod["metadata"]["namespace"], pod["metadata"]["labels"]["turn"]) =
            ("team-0".into(), label.to_string().into());
        let line = format!("{}\n", json!({"type": "MODIFIED", "object": pod}));
        _ = self.events[member].send(("team-0/pods".into(), line.into()));
    }
}
