//! Accepting connections, and bounding what one can cost before it has asked anything.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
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
    pub max_connections: usize,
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
            max_connections: 4096,
            share_port: false,
            grace: Duration::ZERO,
        }
    }
}

/// In each request's extensions: its connection.
#[derive(Clone, Default)]
pub(super) struct Connection {
    cut: CancellationToken,
    /// Stands for the user that it serves. It is 0 until one is authenticated.
    user: Arc<AtomicU64>,
}

impl Connection {
    /// The front proxy's serves every user, and is never cut to make room.
    pub const FRONT_PROXY: u64 = u64::MAX;

    pub fn serves(&self, user: u64) {
        self.user.store(user, Ordering::Relaxed);
    }

    /// Cuts it unless the guard is dropped in time. That is longer than the hub waits for its own clients, so the
    /// aggregator's connection, which all of them share, is never cut for the sake of one.
    pub fn cut_unless_dropped_soon(self) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(tokio::spawn(async move {
            sleep(IDLE_TIMEOUT).await;
            self.cut.cancel();
        }))
    }
}

/// The one to cut for a new one: the oldest of the user that has the most. They come in order of age.
fn most_dispensable(open: &[Connection]) -> Option<&Connection> {
    let users = || open.iter().map(|one| (one, one.user.load(Ordering::Relaxed)));
    let mut counts = HashMap::<_, usize>::new();
    for (_, user) in users().filter(|(_, user)| *user != Connection::FRONT_PROXY) {
        *counts.entry(user).or_default() += 1;
    }
    let (most, _) = counts.into_iter().max_by_key(|(user, count)| (*count, *user == 0))?;
    users().find(|(_, user)| *user == most).map(|(one, _)| one)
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
        let most = options.max_connections;
        let shared = Arc::new(Connections { router, options, stop: stop.clone() });
        let (mut connections, mut by_age) = (JoinSet::new(), Vec::<Connection>::new());
        loop {
            if connections.len() >= most || by_age.len() >= 2 * most {
                by_age.retain(|one| !one.cut.is_cancelled());
            }
            tokio::select! {
                () = stop.cancelled() => break,
                Some(_) = connections.join_next() => {}
                accepted = socket.accept(), if connections.len() <= most => match accepted {
                    Ok((stream, from)) => {
                        if connections.len() >= most && let Some(oldest) = most_dispensable(&by_age) {
                            oldest.cut.cancel();
                        }
                        let connection = by_age.push_mut(Connection::default()).clone();
                        connections.spawn(Arc::clone(&shared).open(stream, from, connection));
                    }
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
    async fn open(self: Arc<Self>, stream: TcpStream, from: SocketAddr, connection: Connection) {
        let served = async {
            stream.set_nodelay(true)?;
            let Some(tls) = self.options.tls.clone() else {
                return self.serve(stream, Peer::new(Vec::new()), &connection, false).await;
            };
            let handshake = timeout(self.options.header_timeout, TlsAcceptor::from(tls).accept(stream));
            let stream = self.stop.run_until_cancelled(handshake).await.context("stopping")???;
            let session = stream.get_ref().1;
            let peer = Peer::new(session.peer_certificates().unwrap_or_default().to_vec());
            let is_http2 = session.alpn_protocol() == Some(b"h2");
            self.serve(stream, peer, &connection, is_http2).await
        };
        let ended = connection.cut.run_until_cancelled(served).await;
        connection.cut.cancel();
        if let Err(error) = ended.context("it did not read its reply, or had to make room").flatten() {
            debug!(%from, %error, "a connection ended badly");
        }
    }

    async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        peer: Peer,
        handle: &Connection,
        is_http2: bool,
    ) -> anyhow::Result<()> {
        let ListenOptions { header_timeout, max_streams, grace, .. } = self.options;
        let (peer, last_request) = (Arc::new(peer), Mutex::new(None));
        let service = hyper::service::service_fn(|mut request: http::Request<Incoming>| {
            *last_request.lock() = Some(Instant::now());
            request.extensions_mut().insert(Arc::clone(&peer));
            request.extensions_mut().insert(handle.clone());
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

#[cfg(test)]
mod tests {
    use axum::Extension;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn is_answered(stream: &mut TcpStream, path: &str) -> bool {
        _ = stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: hub\r\n\r\n").as_bytes()).await;
        timeout(IDLE_TIMEOUT / 2, stream.read(&mut [0; 1024])).await.unwrap().is_ok_and(|length| length > 0)
    }

    #[tokio::test]
    async fn the_user_that_has_most_connections_makes_room_and_the_front_proxy_never_does() {
        let options = ListenOptions { max_connections: 6, ..ListenOptions::default() };
        let listener = Listener::bind(([127, 0, 0, 1], 0).into(), options).unwrap();
        let address = listener.address;
        let serve = async |Extension(own): Extension<Connection>, uri: http::Uri| {
            own.serves(uri.path()[1..].parse().unwrap());
        };
        let _server = AbortOnDropHandle::new(tokio::spawn(
            listener.serve(Router::new().fallback(serve), CancellationToken::new()),
        ));
        let proxy = Connection::FRONT_PROXY;
        let users =
            [(proxy, true), (proxy, true), (proxy, true), (1, true), (2, false), (2, true), (0, true)];
        let mut streams = Vec::new();
        for (user, _) in users {
            assert!(
                is_answered(
                    streams.push_mut(TcpStream::connect(address).await.unwrap()),
                    &format!("/{user}")
                )
                .await
            );
        }
        for (stream, (user, is_open)) in streams.iter_mut().zip(users) {
            assert_eq!(is_answered(stream, &format!("/{user}")).await, is_open, "{user}");
        }
    }
}
