//! An HTTP client for one API server, be it a member or the hub.
//!
//! It keeps one HTTP/2 connection, follows no redirect, and sets no deadline of its own: callers do.

mod body;
mod dial;
mod endpoint;
mod exec;
mod http2;
mod lost;
mod pool;
mod session;
mod shared_dial;

use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderValue, Request, Response, StatusCode, Uri, header};

pub use body::Body;
pub use endpoint::{Authorization, Endpoint, Identity, Material, Proxy, Secret, Server, Trust};
pub use exec::{ExecPlugin, has_terminal, share_terminal};

use crate::base::text::with_causes;
use session::Sessions;

const USER_AGENT: &str = concat!("fleet-metrics/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    #[error("cannot get credentials: {0}")]
    Credentials(String),
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("cannot form the request: {0}")]
    Request(String),
}

impl From<hyper::Error> for ClientError {
    fn from(error: hyper::Error) -> Self {
        Self::Broken(with_causes(&error))
    }
}

impl From<h2::Error> for ClientError {
    fn from(error: h2::Error) -> Self {
        Self::Broken(with_causes(&error))
    }
}

#[derive(Clone)]
pub struct Client(Arc<Sessions>);

impl Client {
    /// Does no I/O: files are read, plugins run and connections opened on first use.
    pub fn new(endpoint: Arc<Endpoint>) -> Self {
        Self(Arc::new(Sessions::new(endpoint)))
    }

    pub fn endpoint(&self) -> &Arc<Endpoint> {
        &self.0.endpoint
    }

    /// The same for clones, and for no other client that is alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Gets credentials ahead of the first request.
    pub async fn log_in(&self) -> Result<(), ClientError> {
        self.0.current().await.map(drop)
    }

    /// Sends a request whose URI is a path below the server's URL. After a 401 it tries newer credentials once.
    pub fn send(
        &self,
        request: &Request<Bytes>,
    ) -> impl Future<Output = Result<Response<Body>, ClientError>> {
        self.send_built(request.uri(), || request.clone())
    }

    /// Likewise, for a request that is cheaper to build than to keep. `path` takes the place of its URI.
    pub async fn send_built(
        &self,
        path: &Uri,
        build: impl Fn() -> Request<Bytes>,
    ) -> Result<Response<Body>, ClientError> {
        let endpoint = self.endpoint();
        let uri = endpoint.server.join(path).map_err(|error| ClientError::Request(error.to_string()))?;
        let (mut session, mut is_retry) = (self.0.current().await?, false);
        loop {
            let prepare = || {
                let mut request = build();
                *request.uri_mut() = uri.clone();
                let headers = request.headers_mut();
                headers.insert(header::USER_AGENT, const { HeaderValue::from_static(USER_AGENT) });
                if let Some(credentials) = &session.authorization {
                    headers.insert(header::AUTHORIZATION, credentials.clone());
                }
                for (name, value) in &endpoint.impersonation {
                    headers.append(name, value.clone());
                }
                request
            };
            let response = session.pool.send(prepare).await?;
            if is_retry || response.status() != StatusCode::UNAUTHORIZED {
                return Ok(response);
            }
            let Some(renewed) = Box::pin(self.0.after_rejection(&session)).await else { return Ok(response) };
            (session, is_retry) = (renewed, true);
        }
    }

    /// Takes our token out of text from the server, which may echo it.
    pub fn redact(&self, text: &str) -> String {
        self.0.redact(text)
    }

    /// The same connection, for kube's typed calls and watches.
    pub fn to_kube(&self) -> kube::Client {
        let client = self.clone();
        let service = tower::service_fn(move |request| client.clone().send_for_kube(request).boxed());
        kube::Client::new(service, "default")
    }

    async fn send_for_kube(
        self,
        request: Request<kube::client::Body>,
    ) -> Result<Response<Body>, ClientError> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await.map_err(|error| ClientError::Request(error.to_string()))?;
        self.send(&Request::from_parts(head, body)).await
    }
}
