//! The open connections to one server: one for HTTP/2, or a few for HTTP/1.1.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::ClientError;
use super::dial::{Dialer, describe};

/// A connection with a request on it is pinged after this much silence, and dropped if the ping goes unanswered.
const PING_AFTER: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a request waits for another's dial before making its own.
const SHARED_DIAL_WAIT: Duration = Duration::from_secs(1);
/// A backstop for watches, which have no deadline.
const DIAL_TIMEOUT: Duration = Duration::from_secs(30);
/// What kube-apiserver allows on one connection. Past it, queries would queue behind another tenant's slow ones.
const MAX_STREAMS: usize = 100;
const MAX_HTTP1_KEPT: usize = 64;
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_HEADER_SIZE: u32 = 64 * 1024;

type Body = Full<Bytes>;

pub(super) struct Pool {
    dialer: Dialer,
    open: Mutex<Open>,
    dialing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Open {
    /// One, unless it has been full lately.
    http2: Vec<Http2>,
    /// Idle and busy ones, with the time of their last use.
    http1: Vec<(http1::SendRequest<Body>, Instant)>,
    speaks_only_http1: bool,
}

#[derive(Clone)]
struct Http2 {
    sender: http2::SendRequest<Body>,
    /// Each request holds a clone, which it hands on to its response.
    users: Arc<()>,
    last_used: Instant,
}

enum Connection {
    Http2(Http2),
    Http1(http1::SendRequest<Body>),
}

impl Pool {
    pub fn new(dialer: Dialer) -> Self {
        Self { dialer, open: Mutex::default(), dialing: tokio::sync::Mutex::new(()) }
    }

    /// A server may close a kept connection just as we use it, so a GET that fails on one is sent once more.
    pub async fn send(
        &self,
        request: impl Fn() -> Request<Bytes>,
    ) -> Result<Response<Incoming>, ClientError> {
        if let Some(kept) = self.kept() {
            let request = request();
            let is_repeatable = request.method() == Method::GET;
            match self.send_on(kept, request).await {
                Err(error) if is_repeatable && !error.is_parse() => {}
                result => return Ok(result?),
            }
        }
        // Boxed, so that the usual case does not carry the large state of a TLS handshake.
        let connection = Box::pin(self.connect()).await?;
        Ok(self.send_on(connection, request()).await?)
    }

    fn kept(&self) -> Option<Connection> {
        let mut open = self.open.lock();
        open.http2.retain(|shared| !shared.sender.is_closed());
        if open.http2.len() > 1 {
            open.http2.pop_if(|spare| spare.last_used.elapsed() >= IDLE_TIMEOUT);
        }
        if let Some(shared) =
            open.http2.iter_mut().find(|shared| Arc::strong_count(&shared.users) < MAX_STREAMS)
        {
            shared.last_used = Instant::now();
            return Some(Connection::Http2(shared.clone()));
        }
        open.http1.retain(|(sender, used)| !sender.is_closed() && used.elapsed() < IDLE_TIMEOUT);
        let idle = open.http1.iter().rposition(|(sender, _)| sender.is_ready())?;
        Some(Connection::Http1(open.http1.remove(idle).0))
    }

    /// Requests that arrive together share one dial, as long as that may give HTTP/2.
    async fn connect(&self) -> Result<Connection, ClientError> {
        let may_share = !self.open.lock().speaks_only_http1;
        let mut turn = None;
        if may_share {
            turn = timeout(SHARED_DIAL_WAIT, self.dialing.lock()).await.ok();
            if let Some(connection) = self.kept() {
                return Ok(connection);
            }
        }
        let _turn = turn.filter(|_| !self.open.lock().speaks_only_http1);
        let dialed =
            timeout(DIAL_TIMEOUT, self.dialer.dial()).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let (stream, is_http2) = dialed.map_err(|error| ClientError::Connect(describe(&error)))?;
        self.open.lock().speaks_only_http1 = !is_http2;
        // Each connection's task ends with its last sender and stream, and reports its errors through them.
        if !is_http2 {
            let mut builder = http1::Builder::new();
            builder.max_buf_size(MAX_HEADER_SIZE as usize);
            let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            return Ok(Connection::Http1(sender));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(PING_AFTER).keep_alive_timeout(PING_TIMEOUT);
        let (sender, connection) =
            builder.max_header_list_size(MAX_HEADER_SIZE).handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let shared = Http2 { sender, users: Arc::default(), last_used: Instant::now() };
        self.open.lock().http2.push(shared.clone());
        Ok(Connection::Http2(shared))
    }

    async fn send_on(
        &self,
        connection: Connection,
        request: Request<Bytes>,
    ) -> hyper::Result<Response<Incoming>> {
        match connection {
            Connection::Http2(Http2 { mut sender, users, .. }) => {
                let mut response = sender.send_request(request.map(Full::new)).await;
                match &mut response {
                    Ok(response) => _ = response.extensions_mut().insert(users),
                    // It may be going away. Requests that are still on it finish there.
                    Err(_) => self.open.lock().http2.retain(|shared| !Arc::ptr_eq(&shared.users, &users)),
                }
                response
            }
            Connection::Http1(mut sender) => {
                let mut suspicion = Suspicion { pool: self, is_cleared: false };
                let response = sender.send_request(origin_form(request).map(Full::new)).await?;
                suspicion.is_cleared = true;
                let mut open = self.open.lock();
                if open.http1.len() < MAX_HTTP1_KEPT {
                    open.http1.push((sender, Instant::now()));
                }
                Ok(response)
            }
        }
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
