//! The HTTPS server. A request goes from the `listener` through the `gate` to the `routes`, and a query on to `answer`.

mod accept;
mod admitted;
mod answer;
pub(crate) mod auth;
mod discovery;
mod gate;
pub mod listener;
mod members;
mod merged;
mod openapi;
mod probes;
mod routes;
mod status;
mod table;
pub(crate) mod telemetry;
pub mod tls;
mod unsent;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::routing::get;
use http::{HeaderValue, Response, header};
use tokio::sync::Semaphore;

pub use status::ApiError;

use crate::base::fair::{Limit, Pool};
use crate::fleet::{Fleet, Roster};
use crate::model::answer::catalog::Catalog;
use crate::providers::outcomes::RecentOutcomes;
use crate::providers::{Provider, Providers};
use crate::server::auth::{Authenticator, Authorizer};
use telemetry::{LimitState, Metrics};

const JSON: &str = "application/json";

pub struct Server {
    fleet: Arc<Fleet>,
    providers: Providers,
    /// With them, answers that are not whole become Events.
    outcomes: Option<Arc<RecentOutcomes>>,
    authenticator: Authenticator,
    authorizer: Authorizer,
    metrics: Metrics,
    discovery: ArcSwap<discovery::Documents>,
    openapi: openapi::Documents,
    slots: Arc<Pool>,
    /// Turns at merging off the runtime: one for each worker.
    large_merges: Arc<Semaphore>,
    /// For replies that are on their way to callers.
    unsent: Arc<Pool>,
    is_stopping: AtomicBool,
}

impl Server {
    pub fn new(
        fleet: Arc<Fleet>,
        (providers, outcomes): (Providers, Option<Arc<RecentOutcomes>>),
        authenticator: Authenticator,
        authorizer: Authorizer,
        mut metrics: Metrics,
        max_in_flight: usize,
    ) -> Arc<Self> {
        let (slots, unsent) = (Pool::new(max_in_flight), Pool::new(fleet.settings.max_buffered_size));
        let pools = [(Limit::Requests, Arc::clone(&slots)), (Limit::Unsent, Arc::clone(&unsent))];
        metrics.registry().register_collector(Box::new(LimitState { fleet: Arc::clone(&fleet), pools }));
        Arc::new(Self {
            discovery: ArcSwap::from_pointee(discovery::Documents::before_members(&fleet.settings.apis)),
            openapi: openapi::Documents::new(&fleet.settings.apis),
            large_merges: Arc::new(Semaphore::new(tokio::runtime::Handle::current().metrics().num_workers())),
            unsent,
            fleet,
            providers,
            outcomes,
            authenticator,
            authorizer,
            metrics,
            slots,
            is_stopping: AtomicBool::new(false),
        })
    }

    /// Paths are decoded before they are split, as in Go, which a path router cannot do. So one handler takes all.
    pub fn api(self: &Arc<Self>) -> Router {
        Router::new().fallback(gate::handle).with_state(Arc::clone(self))
    }

    /// For `--metrics-bind-address`, which asks for no credentials.
    pub fn metrics_only(self: &Arc<Self>) -> Router {
        let scrape = |State(server): State<Arc<Self>>| async move { server.scrape().await };
        Router::new().route("/metrics", get(scrape)).with_state(Arc::clone(self))
    }

    /// Rebuilds the discovery documents as members' lists change, for ever.
    pub async fn refresh_discovery(self: Arc<Self>) -> anyhow::Result<()> {
        let own = self.providers.own().flat_map(Provider::metrics);
        discovery::follow(&self.fleet, Arc::new(Catalog::of_namespaced(own)), &self.discovery).await
    }

    /// The member list is loaded, and each member has had one try.
    pub fn is_ready(&self) -> bool {
        self.discovery.load().has_members
    }

    /// Fails readiness from now on. Queries then move to other replicas, which need what we hold.
    pub fn begin_stopping(&self) {
        self.fleet.cache.hurry();
        self.is_stopping.store(true, Ordering::Relaxed);
    }

    pub fn is_idle(&self) -> bool {
        self.slots.used() == 0
    }

    fn ready_roster(&self) -> Result<Arc<Roster>, ApiError> {
        let message = "the server is starting, and has not yet tried every member";
        let starting = || ApiError::new(http::StatusCode::SERVICE_UNAVAILABLE, message);
        Some(self.fleet.roster()).filter(|roster| roster.is_ready).ok_or_else(starting)
    }

    async fn scrape(self: Arc<Self>) -> Result<Response<Body>, ApiError> {
        let text = tokio::task::spawn_blocking(move || self.metrics.render()).await?;
        Ok(reply(telemetry::CONTENT_TYPE, text))
    }
}

fn reply(content_type: &'static str, body: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(body.into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
