//! One HTTP/2 connection, on the h2 crate itself. hyper's client adds a channel for each connection and a task for
//! each request, which a fan-out pays for with every member.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Ping, PingPong, Reason, RecvStream};
use http::{Request, Response, header};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::dial::Stream;
use super::lost::Lost;

/// A connection with a request on it is pinged after this much silence, and dropped if the ping goes unanswered.
const PING_AFTER: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// If it was we who stood still, the answer has arrived, and the connection's task needs a turn to read it.
const LAST_LOOK: Duration = Duration::from_millis(100);
/// What kube-apiserver allows on one connection. Past it, queries would queue behind another tenant's slow ones.
const MAX_STREAMS: usize = 100;
/// Large enough for a long list to arrive in one round trip.
const STREAM_WINDOW: u32 = 2 << 20;
const CONNECTION_WINDOW: u32 = 5 << 20;

pub(super) struct Connection {
    sender: SendRequest<Bytes>,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    streams: AtomicUsize,
    is_closed: AtomicBool,
    went_silent: AtomicBool,
    last_heard: Mutex<Option<Instant>>,
    is_wanted: Notify,
}

/// A place on a connection, for one request and its response.
pub(super) struct Slot {
    sender: SendRequest<Bytes>,
    user: User,
}

struct User(Arc<State>);

impl Drop for User {
    fn drop(&mut self) {
        self.0.streams.fetch_sub(1, Relaxed);
    }
}

pub struct Body {
    stream: RecvStream,
    /// What is left of its `Content-Length`.
    pub(super) announced_size: u64,
    user: User,
}

impl Connection {
    pub async fn open(stream: Box<dyn Stream>, max_header_size: u32) -> Result<Self, h2::Error> {
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        builder
            .initial_max_send_streams(MAX_STREAMS)
            .max_header_list_size(max_header_size)
            .enable_push(false);
        let (sender, mut connection) = builder.handshake(stream).await?;
        let (state, pings) = (Arc::<State>::default(), connection.ping_pong());
        // It ends with its last sender and stream, and reports its errors through them.
        let (shared, mut connection) = (Arc::clone(&state), AbortOnDropHandle::new(tokio::spawn(connection)));
        // A task apart, so that a frame does not poll the timer, nor the timer the connection.
        tokio::spawn(async move {
            if let Some(pings) = pings {
                tokio::select! {
                    biased;
                    _ = &mut connection => {}
                    () = shared.until_silent(pings) => shared.went_silent.store(true, Relaxed),
                }
            }
            shared.is_closed.store(true, Relaxed);
        });
        Ok(Self { sender, state })
    }

    pub fn is_closed(&self) -> bool {
        self.state.is_closed.load(Relaxed)
    }

    pub fn has_room(&self) -> bool {
        self.state.streams.load(Relaxed) < MAX_STREAMS
    }

    pub fn slot(&self) -> Slot {
        if self.state.streams.fetch_add(1, Relaxed) == 0 {
            self.state.is_wanted.notify_one();
        }
        Slot { sender: self.sender.clone(), user: User(Arc::clone(&self.state)) }
    }
}

impl State {
    fn hear(&self) {
        *self.last_heard.lock() = Some(Instant::now());
    }

    /// When the server was last heard, if that is after `since`.
    fn heard_after(&self, since: Instant) -> Option<Instant> {
        self.last_heard.lock().filter(|heard| *heard > since)
    }

    fn on_error(&self, error: h2::Error) -> Lost {
        // Go resets a stream in this way when its handler gives up, as when an adapter behind it has gone.
        if error.is_reset() && matches!(error.reason(), Some(Reason::INTERNAL_ERROR | Reason::CANCEL)) {
            self.hear();
        } else {
            // The server may be going away. Requests that are still on the connection finish there.
            self.is_closed.store(true, Relaxed);
        }
        if self.went_silent.load(Relaxed) { Lost::in_silence() } else { error.into() }
    }

    /// An idle connection has no timer.
    async fn until_silent(&self, mut pings: PingPong) {
        let mut quiet_since = Instant::now();
        loop {
            while self.streams.load(Relaxed) == 0 {
                self.is_wanted.notified().await;
                quiet_since = Instant::now();
            }
            sleep_until(quiet_since + PING_AFTER).await;
            if let Some(heard) = self.heard_after(quiet_since) {
                quiet_since = heard;
                continue;
            }
            let (mut pong, mut deadline) = (pin!(pings.ping(Ping::opaque())), Instant::now() + PING_TIMEOUT);
            while timeout_at(deadline, &mut pong).await.is_err()
                && timeout(LAST_LOOK, &mut pong).await.is_err()
            {
                // On a slow link, the answer may be queued behind a reply.
                let Some(heard) = self.heard_after(quiet_since) else { return };
                (quiet_since, deadline) = (heard, heard + PING_AFTER + PING_TIMEOUT);
            }
            quiet_since = Instant::now();
        }
    }
}

impl Slot {
    pub fn send(self, request: Request<Bytes>) -> impl Future<Output = Result<Response<Body>, Lost>> {
        let Self { mut sender, user } = self;
        let (mut head, body) = request.into_parts();
        if !body.is_empty() {
            head.headers.insert(header::CONTENT_LENGTH, body.len().into());
        }
        let sent = sender.send_request(Request::from_parts(head, ()), body.is_empty()).and_then(
            |(response, mut stream)| {
                if body.is_empty() { Ok(response) } else { stream.send_data(body, true).map(|()| response) }
            },
        );
        async move {
            let response = async { sent?.await }.await.map_err(|error| user.0.on_error(error))?;
            user.0.hear();
            let announced = response
                .headers()
                .get(header::CONTENT_LENGTH)
                .and_then(|size| size.to_str().ok()?.parse().ok());
            Ok(response.map(|stream| Body { stream, announced_size: announced.unwrap_or(0), user }))
        }
    }
}

impl Body {
    pub(super) fn poll_data(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Bytes, h2::Error>>> {
        let data = ready!(self.stream.poll_data(context));
        if let Some(Ok(data)) = &data {
            self.user.0.hear();
            self.announced_size = self.announced_size.saturating_sub(data.len() as u64);
            self.stream.flow_control().release_capacity(data.len())?;
        }
        Poll::Ready(data)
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
        let limit = PING_AFTER + PING_TIMEOUT + LAST_LOOK + Duration::from_millis(10);
        let ended = tokio::time::timeout(limit, connection.slot().send(get())).await;
        assert!(ended.unwrap().is_err_and(|lost| !lost.is_worth_repeating(Duration::ZERO)));
        assert!(connection.is_closed());
    }

    #[tokio::test(start_paused = true)]
    async fn a_close_is_worth_a_second_try_only_if_it_may_have_crossed_the_request() {
        let (ours, theirs) = tokio::io::duplex(64 * 1024);
        let connection = Connection::open(Box::new(ours), 1024).await.unwrap();
        drop(theirs);
        let Err(lost) = connection.slot().send(get()).await else { panic!("it was answered") };
        let after = |millis| lost.is_worth_repeating(Duration::from_millis(millis));
        assert!(after(300) && !after(1500));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_that_answers_pings_keeps_its_connection() {
        let connection = after_one_reply(Duration::from_mins(2)).await;
        let ended = tokio::time::timeout(Duration::from_mins(1), connection.slot().send(get())).await;
        assert!(ended.is_err() && !connection.is_closed());
    }
}
