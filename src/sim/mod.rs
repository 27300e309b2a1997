//! A simulated member, for the demo, tests and benchmarks: a metrics adapter over real TLS that can be made to fail.

mod adapter;
mod fault;
mod pki;
mod refusal;
pub mod replay;
#[cfg(test)]
mod scaling;
mod steady;

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use adapter::{Adapter, ExternalProvider};
pub use fault::Fault;
pub use pki::{LocalPki, TOKEN, kubeconfig};
pub use refusal::Refusal;
pub use steady::SteadyMember;

use crate::server::auth::Peer;
use crate::server::listener::{ListenOptions, Listener};
use crate::server::tls::{ServingCertificate, TlsOptions};

const MAX_SEEN: usize = 1024;
/// kube-apiserver's default.
const MAX_STREAMS: u32 = 100;

/// Dropping it closes its port and cuts its connections.
pub struct SimulatedMember {
    pub address: SocketAddr,
    state: Arc<Mutex<MemberState>>,
    _server: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct MemberState {
    adapter: Adapter,
    /// It strikes requests whose URL contains the text.
    fault: Option<(String, Fault)>,
    seen: VecDeque<Seen>,
}

/// A request that the member has had.
#[derive(Clone)]
pub struct Seen {
    pub url: String,
    pub version: http::Version,
    pub headers: http::HeaderMap,
    /// The same for all requests on one connection.
    pub connection: Option<Arc<Peer>>,
}

impl SimulatedMember {
    pub fn start(pki: &LocalPki, adapter: Adapter) -> anyhow::Result<Self> {
        Self::start_with(&pki.serving, &TlsOptions::default(), adapter)
    }

    pub fn start_with(
        serving: &crate::cluster::pki::Pair,
        tls: &TlsOptions,
        adapter: Adapter,
    ) -> anyhow::Result<Self> {
        let state = Arc::new(Mutex::new(MemberState { adapter, ..Default::default() }));
        let (address, server) =
            serve(serving, tls, Router::new().fallback(handle).with_state(Arc::clone(&state)))?;
        Ok(Self { address, state, _server: server })
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    pub fn edit(&self, change: impl FnOnce(&mut Adapter)) {
        change(&mut self.state.lock().adapter);
    }

    /// From now on, `fault` strikes requests whose URL contains `text`. The empty text is in all.
    pub fn fail(&self, text: &str, fault: Fault) {
        self.state.lock().fault = Some((text.to_owned(), fault));
    }

    /// Requests that are already hanging stay so.
    pub fn heal(&self) {
        self.state.lock().fault = None;
    }

    /// The latest requests whose URL contains `text`.
    pub fn seen(&self, text: &str) -> Vec<Seen> {
        self.state.lock().seen.iter().filter(|seen| seen.url.contains(text)).cloned().collect()
    }
}

/// For a server whose certificate never changes.
pub fn tls_config(
    serving: &crate::cluster::pki::Pair,
    tls: &TlsOptions,
) -> anyhow::Result<Arc<rustls::ServerConfig>> {
    let certificate = Arc::new(ServingCertificate::default());
    certificate.set(serving.certified_key()?);
    tls.server_config(certificate)
}

/// On a free loopback port, until the handle is dropped.
pub fn serve(
    serving: &crate::cluster::pki::Pair,
    tls: &TlsOptions,
    router: Router,
) -> anyhow::Result<(SocketAddr, AbortOnDropHandle<()>)> {
    let options = ListenOptions {
        tls: Some(tls_config(serving, tls)?),
        max_streams: MAX_STREAMS,
        ..ListenOptions::default()
    };
    let listener = Listener::bind((Ipv4Addr::LOCALHOST, 0).into(), options)?;
    Ok((
        listener.address,
        AbortOnDropHandle::new(tokio::spawn(listener.serve(router, CancellationToken::new()))),
    ))
}

async fn handle(State(state): State<Arc<Mutex<MemberState>>>, request: Request) -> Response {
    let (request, _) = request.into_parts();
    let url = request.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
    let (sound, fault) = {
        let mut state = state.lock();
        let fault = state.fault.clone().filter(|(text, _)| url.contains(text));
        let sound = state.adapter.answer(&request);
        if state.seen.len() == MAX_SEEN {
            state.seen.pop_front();
        }
        let connection = request.extensions.get().cloned();
        state.seen.push_back(Seen { url, version: request.version, headers: request.headers, connection });
        (sound, fault)
    };
    match fault {
        Some((_, fault)) => fault.spoil(sound).await,
        None => fault::respond(sound),
    }
}
