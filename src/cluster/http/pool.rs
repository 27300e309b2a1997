//! The open connections to one server: one for HTTP/2, or a few for HTTP/1.1.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::dial::{Dialer, describe};
use super::lost::Lost;
use super::shared_dial::Dials;
use super::{Body, ClientError, http2};

/// A backstop for watches, which have no deadline.
const DIAL_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_HTTP1_KEPT: usize = 64;
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_HEADER_SIZE: u32 = 64 * 1024;

type Http1 = http1::SendRequest<Full<Bytes>>;

pub(super) struct Pool {
    dialer: Dialer,
    open: Mutex<Open>,
    dials: Dials<Connection>,
}

#[derive(Default)]
struct Open {
    /// One, unless it has been full lately. Each has the time of its last use.
    http2: Vec<(http2::Connection, Instant)>,
    /// Idle and busy ones, likewise.
    http1: Vec<(Http1, Instant)>,
    speaks_only_http1: bool,
}

enum Connection {
    Http2(http2::Slot),
    Http1(Http1),
}

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, open: Mutex::default(), dials: Dials::new() }
    }

    /// A GET is sent once more if a kept connection was closed just as we used it.
    pub async fn send(
        self: &Arc<Self>,
        request: impl Fn() -> Request<Bytes>,
    ) -> Result<Response<Body>, ClientError> {
        let mut kept = self.kept();
        loop {
            let reused_at = kept.as_ref().map(|_| Instant::now());
            let connection = match kept.take() {
                Some(kept) => kept,
                // Boxed, so that the usual case does not carry the large state of a TLS handshake.
                None => Box::pin(self.connect()).await?,
            };
            let sent = match connection {
                Connection::Http2(slot) => {
                    slot.send(request()).await.map(|response| response.map(Body::Http2))
                }
                Connection::Http1(sender) => {
                    Box::pin(self.send_on_http1(sender, request())).await.map_err(Lost::from)
                }
            };
            let may_repeat = |lost: &Lost| {
                reused_at.is_some_and(|at| lost.is_worth_repeating(at.elapsed()))
                    && request().method() == Method::GET
            };
            if !sent.as_ref().is_err_and(may_repeat) {
                return sent.map_err(|lost| lost.error);
            }
        }
    }

    fn kept(&self) -> Option<Connection> {
        let mut open = self.open.lock();
        open.http2.retain(|(shared, _)| !shared.is_closed());
        if open.http2.len() > 1 {
            open.http2.pop_if(|(_, used)| used.elapsed() >= IDLE_TIMEOUT);
        }
        if let Some((shared, used)) = open.http2.iter_mut().find(|(shared, _)| shared.has_room()) {
            *used = Instant::now();
            return Some(Connection::Http2(shared.slot()));
        }
        open.http1.retain(|(sender, used)| !sender.is_closed() && used.elapsed() < IDLE_TIMEOUT);
        let idle = open.http1.iter().rposition(|(sender, _)| sender.is_ready())?;
        Some(Connection::Http1(open.http1.remove(idle).0))
    }

    /// Requests share a dial and its failure, as long as it may give HTTP/2.
    async fn connect(self: &Arc<Self>) -> Result<Connection, ClientError> {
        loop {
            // Joined first, so that no dial can end unseen after our look at the connections.
            let share = self.dials.join_or_begin(Arc::clone(self).dial());
            if let Some(connection) = self.kept() {
                return Ok(connection);
            } else if self.open.lock().speaks_only_http1 {
                drop(share);
                return Arc::clone(self).dial().await;
            } else if let Some(connection) = share.wait().await? {
                return Ok(connection);
            }
        }
    }

    async fn dial(self: Arc<Self>) -> Result<Connection, ClientError> {
        let dialed =
            timeout(DIAL_TIMEOUT, self.dialer.dial()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let (stream, is_http2) = dialed.map_err(|error| ClientError::Connect(describe(&error)))?;
        self.open.lock().speaks_only_http1 = !is_http2;
        if !is_http2 {
            let mut builder = http1::Builder::new();
            builder.max_buf_size(MAX_HEADER_SIZE as usize);
            let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
            // It ends with its sender and the last body, and reports its errors through them.
            tokio::spawn(connection);
            return Ok(Connection::Http1(sender));
        }
        let shared = http2::Connection::open(stream, MAX_HEADER_SIZE).await?;
        let slot = shared.slot();
        self.open.lock().http2.push((shared, Instant::now()));
        Ok(Connection::Http2(slot))
    }

    async fn send_on_http1(
        &self,
        mut sender: Http1,
        request: Request<Bytes>,
    ) -> hyper::Result<Response<Body>> {
        let mut suspicion = Suspicion { pool: self, is_cleared: false };
        let response = sender.send_request(origin_form(request).map(Full::new)).await?;
        suspicion.is_cleared = true;
        let mut open = self.open.lock();
        if open.http1.len() < MAX_HTTP1_KEPT {
            open.http1.push((sender, Instant::now()));
        }
        Ok(response.map(Body::Http1))
    }
}

/// HTTP/1.1 has no ping. When one connection breaks or is given up on, the others may be as dead, and are dropped.
struct Suspicion<'a> {
    pool: &'a Pool,
    is_cleared: bool,
}

impl Drop for Suspicion<'_> {
    fn drop(&mut self) {
        if !self.is_cleared {
            self.pool.open.lock().http1.clear();
        }
    }
}

/// HTTP/1.1 wants the host in a header, and only the path in the request line.
fn origin_form(mut request: Request<Bytes>) -> Request<Bytes> {
    let parts = std::mem::take(request.uri_mut()).into_parts();
    let host = parts.authority.and_then(|authority| HeaderValue::from_str(authority.as_str()).ok());
    request.headers_mut().extend(host.map(|host| (header::HOST, host)));
    *request.uri_mut() = parts.path_and_query.map(Uri::from).unwrap_or_default();
    request
}
