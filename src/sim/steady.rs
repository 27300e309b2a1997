//! The simulated member for benchmarks. It encodes each reply once and records no requests, so that it leaves the
//! machine to what is measured.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::{Adapter, Refusal};
use crate::cluster::pki::Pair;
use crate::server::tls::TlsOptions;

pub struct SteadyMember {
    pub address: SocketAddr,
    state: Arc<Replies>,
    _server: AbortOnDropHandle<()>,
}

struct Replies {
    adapter: Adapter,
    delay: Duration,
    encode: fn(&Value) -> String,
    by_path: Mutex<HashMap<String, Bytes>>,
    queries: AtomicU64,
}

impl SteadyMember {
    /// Each reply is `delay` late.
    pub fn start(
        serving: &Pair,
        adapter: Adapter,
        delay: Duration,
        encode: fn(&Value) -> String,
    ) -> anyhow::Result<Self> {
        let state =
            Arc::new(Replies { adapter, delay, encode, by_path: Mutex::default(), queries: 0.into() });
        let router = Router::new().fallback(handle).with_state(Arc::clone(&state));
        let (address, server) = super::serve(serving, &TlsOptions::default(), router)?;
        Ok(Self { address, state, _server: server })
    }

    /// How often it has been asked for a metric.
    pub fn queries(&self) -> u64 {
        self.state.queries.load(Ordering::Relaxed)
    }
}

async fn handle(State(replies): State<Arc<Replies>>, request: Request) -> Result<Response, Refusal> {
    let (request, _) = request.into_parts();
    let (path, query) = (request.uri.path(), request.uri.query().unwrap_or_default());
    if query.contains("sendInitialEvents") {
        return Err(Refusal::NoApi);
    } else if query.contains("watch=") {
        return Ok(Body::from_stream(futures::stream::pending::<std::io::Result<Bytes>>()).into_response());
    }
    let known = replies.by_path.lock().get(path).cloned();
    let body = if let Some(body) = known {
        body
    } else {
        let json = rest_of_cluster(path).map_or_else(|| replies.adapter.answer(&request), Ok)?;
        replies.by_path.lock().entry(path.into()).or_insert((replies.encode)(&json).into()).clone()
    };
    replies
        .queries
        .fetch_add((path.starts_with("/apis/") && path.contains("/namespaces/")).into(), Ordering::Relaxed);
    if !replies.delay.is_zero() {
        tokio::time::sleep(replies.delay).await;
    }
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

/// What Go's clients read of a cluster before they ask for a metric.
fn rest_of_cluster(path: &str) -> Option<Value> {
    let empty =
        |kind| json!({"kind": kind, "apiVersion": "v1", "metadata": {"resourceVersion": "1"}, "items": []});
    Some(match path {
        "/api" => json!({"kind": "APIVersions", "versions": ["v1"]}),
        "/api/v1/pods" => empty("PodList"),
        "/api/v1/nodes" => empty("NodeList"),
        _ => return None,
    })
}
