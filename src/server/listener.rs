//! Accepting connections, and bounding what one can cost before it has asked anything.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;
use tracing::{debug, warn};

use crate::server::auth::Peer;

const MAX_CONNECTIONS: usize = 4096;
const BACKLOG: u32 = 1024;
/// Above the gate's limits, which refuse with a proper `Status`.
const MAX_HEAD_SIZE: u32 = 128 * 1024;
const MAX_HEADER_COUNT: usize = 1024;
/// Counted from a connection's last request, and so longer than any request may take.
const IDLE_TIMEOUT: Duration = Duration::from_secs(90);
const ACCEPT_ERROR_PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct ListenOptions {
    /// Plain HTTP without it.
    pub tls: Option<Arc<ServerConfig>>,
    /// For the TLS handshake, and again for a request's headers.
    pub header_timeout: Duration,
    pub max_streams: u32,
    pub share_port: bool,
    /// How long requests get to finish once the listener is told to stop.
    pub grace: Duration,
}

impl Default for ListenOptions {
    fn default() -> Self {
        Self {
            tls: None,
            header_timeout: Duration::from_secs(10),
            max_streams: 1000,
            share_port: false,
            grace: Duration::ZERO,
        }
    }
}

/// In each request's extensions: a way to cut its connection.
#[derive(Clone, Default)]
pub(super) struct HangUp(CancellationToken);

impl HangUp {
    /// Cuts it unless the guard is dropped in time. That is longer than the hub waits for its own clients, so the
    /// aggregator's connection, which all of them share, is never cut for the sake of one.
    pub fn unless_dropped_soon(self) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(async move {
            sleep(IDLE_TIMEOUT).await;
            self.0.cancel();
        }))
    }
}

pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    options: ListenOptions,
}

impl Listener {
    /// As in Go, `0.0.0.0` takes IPv6 as well where the system has it.
    pub fn bind(address: SocketAddr, options: ListenOptions) -> anyhow::Result<Self> {
        let bind = |address| bind_socket(address, options.share_port);
        let everywhere = SocketAddr::from((Ipv6Addr::UNSPECIFIED, address.port()));
        let socket = if address.ip().is_unspecified() {
            bind(everywhere).or_else(|_| bind(address))
        } else {
            bind(address)
        };
        let socket = socket.with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { address: socket.local_addr()?, socket, options })
    }

    /// Serves until `stop`, and then until requests have finished. Dropping the future cuts every connection.
    pub async fn serve(self, router: Router, stop: CancellationToken) {
        let Self { socket, options, .. } = self;
        let shared = Arc::new(Connections { router, options, stop: stop.clone() });
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                accepted = socket.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, from)) => drop(connections.spawn(Arc::clone(&shared).open(stream, from))),
                    Err(error) => {
                        warn!(%error, "cannot accept a connection");
                        sleep(ACCEPT_ERROR_PAUSE).await;
                    }
                },
            }
        }
        drop(socket);
        while connections.join_next().await.is_some() {}
    }
}

fn bind_socket(address: SocketAddr, share_port: bool) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    if address.is_ipv6() {
        rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.set_reuseport(share_port)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

struct Connections {
    router: Router,
    options: ListenOptions,
    stop: CancellationToken,
}

impl Connections {
    async fn open(self: Arc<Self>, stream: TcpStream, from: SocketAddr) {
        let served = async {
            stream.set_nodelay(true)?;
            let Some(tls) = self.options.tls.clone() else {
                return self.serve(stream, Peer::new(Vec::new()), false).await;
            };
            let handshake = timeout(self.options.header_timeout, TlsAcceptor::from(tls).accept(stream));
            let stream = self.stop.run_until_cancelled(handshake).await.context("stopping")???;
            let session = stream.get_ref().1;
            let peer = Peer::new(session.peer_certificates().unwrap_or_default().to_vec());
            let is_http2 = session.alpn_protocol() == Some(b"h2");
            self.serve(stream, peer, is_http2).await
        };
        if let Err(error) = served.await {
            debug!(%from, %error, "a connection ended badly");
        }
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        peer: Peer,
        is_http2: bool,
    ) -> anyhow::Result<()> {
        let ListenOptions { header_timeout, max_streams, grace, .. } = self.options;
        let (peer, hang_up, last_request) = (Arc::new(peer), HangUp::default(), Mutex::new(None));
        let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| {
            *last_request.lock() = Some(Instant::now());
            request.extensions_mut().insert(Arc::clone(&peer));
            request.extensions_mut().insert(hang_up.clone());
            self.router.clone().oneshot(request)
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().timer(TokioTimer::new()).header_read_timeout(header_timeout);
        builder.http1().max_buf_size(MAX_HEAD_SIZE as usize).max_headers(MAX_HEADER_COUNT);
        builder.http2().max_concurrent_streams(max_streams).max_header_list_size(MAX_HEAD_SIZE);
        let builder = if is_http2 { builder.http2_only() } else { builder.http1_only() };
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));

        // hyper bounds neither the wait for an HTTP/2 client's first request, nor a client that stops reading.
        let opened = Instant::now();
        let close_at = || last_request.lock().map_or(opened + header_timeout, |at| at + IDLE_TIMEOUT);
        while Instant::now() < close_at() && !self.stop.is_cancelled() {
            tokio::select! {
                ended = &mut connection => return ended.map_err(anyhow::Error::from_boxed),
                () = hang_up.0.cancelled() => anyhow::bail!("the client did not read its reply"),
                () = sleep_until(close_at()) => {}
                () = self.stop.cancelled() => {}
            }
        }
        if last_request.lock().is_none() {
            return Ok(());
        }
        connection.as_mut().graceful_shutdown();
        timeout(grace, connection).await?.map_err(anyhow::Error::from_boxed)
    }
}
