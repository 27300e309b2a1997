//! One HTTP/2 connection, and a count of the requests on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::Full;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use super::Body;
use super::dial::Stream;

/// A connection with a request on it is pinged after this much silence, and dropped if the ping goes unanswered.
const PING_AFTER: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// What kube-apiserver allows on one connection. Past it, queries would queue behind another tenant's slow ones.
const MAX_STREAMS: usize = 100;
/// Large enough for a long list to arrive in one round trip.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 5 << 20;

pub(super) struct Connection {
    sender: SendRequest<Full<Bytes>>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    streams: AtomicUsize,
    is_closed: AtomicBool,
}

/// A place on a connection, for one request and its response.
pub(super) struct Slot {
    sender: SendRequest<Full<Bytes>>,
    user: User,
}

pub struct User(Arc<State>);

impl Drop for User {
    fn drop(&mut self) {
        self.0.streams.fetch_sub(1, Relaxed);
    }
}

impl Connection {
    pub async fn open(stream: Box<dyn Stream>, max_header_size: u32) -> hyper::Result<Self> {
        let mut builder = Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(PING_AFTER).keep_alive_timeout(PING_TIMEOUT);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        builder.initial_max_send_streams(MAX_STREAMS).max_header_list_size(max_header_size);
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        // It ends with its last sender and stream, and reports its errors through them.
        tokio::spawn(connection);
        Ok(Self { sender, state: Arc::default() })
    }

    pub fn is_closed(&self) -> bool {
        self.state.is_closed.load(Relaxed) || self.sender.is_closed()
    }

    pub fn has_room(&self) -> bool {
        self.state.streams.load(Relaxed) < MAX_STREAMS
    }

    pub fn slot(&self) -> Slot {
        self.state.streams.fetch_add(1, Relaxed);
        Slot { sender: self.sender.clone(), user: User(Arc::clone(&self.state)) }
    }
}

impl Slot {
    pub fn send(self, request: Request<Bytes>) -> impl Future<Output = hyper::Result<Response<Body>>> {
        let Self { mut sender, user } = self;
        let sent = sender.send_request(request.map(Full::new));
        async move {
            // After any error the server may be going away. Requests that are still on the connection finish there.
            let response = sent.await.inspect_err(|_| user.0.is_closed.store(true, Relaxed))?;
            Ok(response.map(|body| Body::Http2(body, user)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get() -> Request<Bytes> {
        Request::get("https://member/").body(Bytes::new()).unwrap()
    }

    /// Its server answers one request and no other. It answers pings for `lives_for` after that.
    async fn after_one_reply(lives_for: Duration) -> Connection {
        let (ours, theirs) = tokio::io::duplex(64 * 1024);
        tokio::spawn(async move {
            let mut server = h2::server::handshake(theirs).await.unwrap();
            let (_, mut respond) = server.accept().await.unwrap().unwrap();
            respond.send_response(Response::new(()), true).unwrap();
            let pings = std::future::poll_fn(|context| server.poll_closed(context));
            _ = tokio::time::timeout(lives_for, pings).await;
            std::future::pending::<()>().await;
        });
        let connection = Connection::open(Box::new(ours), 1024).await.unwrap();
        connection.slot().send(get()).await.unwrap();
        connection
    }

    #[tokio::test(start_paused = true)]
    async fn silence_counts_from_the_last_reply() {
        let connection = after_one_reply(Duration::from_millis(1)).await;
        let limit = PING_AFTER + PING_TIMEOUT + Duration::from_millis(10);
        let ended = tokio::time::timeout(limit, connection.slot().send(get())).await;
        assert!(ended.unwrap().is_err() && connection.is_closed());
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_that_answers_pings_keeps_its_connection() {
        let connection = after_one_reply(Duration::from_mins(2)).await;
        let ended = tokio::time::timeout(Duration::from_mins(1), connection.slot().send(get())).await;
        assert!(ended.is_err() && !connection.is_closed());
    }
}
