//! A copy of a collection that a watch keeps current, and that says so when it cannot.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use http::{Response, StatusCode};
use http_body_util::BodyExt;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::room::no_room;
use super::{ApiServer, Collection, JSON, Object, Objects, Reply, collection::Item, request, within};
use crate::base::fair::Limit;
use crate::cluster::http::Body;
use crate::model::answer::{Cause, Failure, status_message};

/// Short, since without HTTP/2's pings only a watch's end shows that its connection is alive.
const WATCH_SECONDS: std::ops::Range<u64> = 50..60;
/// A server that ends watches at once is not asked in a tight loop.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A watch that ends this much before its time has not been cut.
const END_MARGIN: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(32);
/// An event that is longer takes from the memory for replies. JSON can be many times the size of what etcd stores.
const FREE_EVENT_SIZE: usize = 64 << 10;
/// After so many watches in a row with no event or bookmark, the server's revision is looked at.
const SILENT_WATCHES: u32 = 5;
pub(super) const METADATA: &str =
    "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";

#[derive(PartialEq)]
pub enum State<T> {
    Loading,
    /// The server has no such resource. It is asked again every few seconds.
    Absent,
    Failed(Failure),
    /// Listed, and watched since.
    Current(Objects<T>),
}

/// The watch ends when the last of those that share it is dropped.
pub struct Mirror<T> {
    state: watch::Receiver<State<T>>,
    shared: Arc<Shared<T>>,
}

struct Shared<T> {
    state: watch::Receiver<State<T>>,
    _task: AbortOnDropHandle<Infallible>,
}

impl<T: Object> Mirror<T> {
    pub fn start(server: ApiServer, collection: Collection) -> Self {
        let (published, state) = watch::channel(State::Loading);
        let task = tokio::spawn(Follower { server, collection, published }.run());
        Self { state: state.clone(), shared: Shared { state, _task: AbortOnDropHandle::new(task) }.into() }
    }

    /// It holds up the watch, so `look` should be quick.
    pub fn read<R>(&mut self, look: impl FnOnce(&State<T>) -> R) -> R {
        look(&self.state.borrow_and_update())
    }

    /// Like [`Self::read`], but a change that it sees still wakes [`Self::changed`].
    pub fn peek<R>(&self, look: impl FnOnce(&State<T>) -> R) -> R {
        look(&self.state.borrow())
    }

    /// Since it was last read.
    pub fn has_changed(&self) -> bool {
        self.state.has_changed().unwrap_or(true)
    }

    /// Completes once there is something that has not been read.
    pub async fn changed(&self) {
        if self.state.clone().changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

/// Lets all who need one collection of one server share a watch.
pub struct Mirrors<T>(Mutex<HashMap<Subject, Weak<Shared<T>>>>);

/// A client's id, and what is watched through it.
type Subject = (usize, Collection);

impl<T> Default for Mirrors<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Object> Mirrors<T> {
    /// Only if someone has it already.
    pub fn existing(&self, server: &ApiServer, collection: Collection) -> Option<Mirror<T>> {
        let shared = self.0.lock().get(&(server.client.id(), collection))?.upgrade()?;
        Some(Mirror { state: shared.state.clone(), shared })
    }

    pub fn of(&self, server: &ApiServer, collection: Collection) -> Mirror<T> {
        let mut known = self.0.lock();
        let key = (server.client.id(), collection);
        if let Some(shared) = known.get(&key).and_then(Weak::upgrade) {
            return Mirror { state: shared.state.clone(), shared };
        }
        if known.len() == known.capacity() {
            known.retain(|_, shared| shared.strong_count() > 0);
        }
        let mirror = Mirror::start(server.clone(), key.1.clone());
        known.insert(key, Arc::downgrade(&mirror.shared));
        mirror
    }
}

struct Follower<T> {
    server: ApiServer,
    collection: Collection,
    published: watch::Sender<State<T>>,
}

/// How following one list has ended, if not in failure.
enum Listed {
    Absent,
    Outdated,
}

/// Even after a panic, nobody takes the last objects for current.
impl<T> Drop for Follower<T> {
    fn drop(&mut self) {
        self.published.send_replace(State::Failed(Failure::new(Cause::Unreachable, "its watch has stopped")));
    }
}

impl<T: Object> Follower<T> {
    async fn run(self) -> Infallible {
        let mut pause = FIRST_PAUSE;
        loop {
            let mut current_since = None;
            let state = match self.follow(&mut current_since).await {
                Ok(Listed::Outdated) => continue,
                Ok(Listed::Absent) => State::Absent,
                Err(failure) => State::Failed(failure),
            };
            // Watches that have worked do break. Only a new list shows whether the server is in trouble.
            if current_since.is_some_and(|since: Instant| since.elapsed() > LONGEST_PAUSE) {
                pause = FIRST_PAUSE;
                continue;
            }
            let asked = match &state {
                State::Absent | State::Failed(Failure { status: Some(403), .. }) if T::IS_OPTIONAL => {
                    Some(LONGEST_ASKED_PAUSE)
                }
                State::Failed(failure) => failure.retry_after(),
                _ => None,
            };
            self.publish(state);
            let jitter = fastrand::f64() / 4.0;
            sleep(asked.map_or(pause.mul_f64(1.0 - jitter), |asked| {
                asked.mul_f64(1.0 + jitter).min(LONGEST_ASKED_PAUSE)
            }))
            .await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    /// A failure keeps its first wording, or every try might cause a write of some status.
    fn publish(&self, new: State<T>) {
        self.published.send_if_modified(|old| {
            if matches!((&*old, &new), (State::Failed(a), State::Failed(b)) if a.cause == b.cause) {
                return false;
            }
            // Even objects that are the same are replaced, since the new ones hold the claim that is watched.
            let is_news = *old != new;
            *old = new;
            is_news
        });
    }

    async fn follow(&self, current_since: &mut Option<Instant>) -> Result<Listed, Failure> {
        let mut listing = pin!(self.server.list_at_version(&self.collection));
        // What was known before must not pass for current through all the pages of a slow list.
        let listed = if let Ok(listed) = timeout(self.server.timeout, &mut listing).await {
            listed
        } else {
            self.publish(State::Failed(Failure::timeout(self.server.timeout)));
            listing.await
        };
        let Some((objects, version)) = listed? else {
            return Ok(Listed::Absent);
        };
        let revoked = objects.room.revoked();
        let watching = self.keep_current(objects, version, current_since);
        let Some(revoked) = revoked else { return watching.await.map(|()| Listed::Outdated) };
        tokio::select! {
            ended = watching => ended.map(|()| Listed::Outdated),
            () = revoked => {
                *current_since = None;
                Err(no_room())
            }
        }
    }

    /// Ends well when a new list is needed.
    async fn keep_current(
        &self,
        objects: Objects<T>,
        mut version: String,
        current_since: &mut Option<Instant>,
    ) -> Result<(), Failure> {
        let (mut listed, mut silent) = (Some(objects), 0);
        loop {
            let (start, seconds, from) = (Instant::now(), fastrand::u64(WATCH_SECONDS), version.clone());
            let events = within(self.server.timeout, self.open(&version, seconds)).await?;
            if let Some(objects) = listed.take() {
                self.publish(State::Current(objects));
                *current_since = Some(start);
            }
            within(Duration::from_secs(seconds) + self.server.timeout, self.read(events, &mut version))
                .await?;
            // A server that is restored is also restarted, which ends its watches early.
            let was_cut = start.elapsed() + END_MARGIN < Duration::from_secs(seconds);
            silent = if version == from { silent + 1 } else { 0 };
            sleep_until(start + SHORTEST_WATCH).await;
            let has_space =
                matches!(&*self.published.borrow(), State::Current(all) if all.room.has_space_again());
            let is_in_doubt = was_cut || silent > 0 && silent % SILENT_WATCHES == 0;
            if has_space || is_in_doubt && self.server.is_behind(&self.collection, &version).await? {
                return Ok(());
            }
        }
    }

    async fn open(&self, version: &str, seconds: u64) -> Result<Response<Body>, Failure> {
        let ApiServer { client, budget, via, .. } = &self.server;
        let path = self.collection.query(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
            ("timeoutSeconds", &seconds.to_string()),
        ]);
        let response =
            client.send(&request(path, if T::IS_METADATA { METADATA } else { JSON }, via)?).await?;
        if response.status() == StatusCode::OK {
            return Ok(response);
        }
        Err(Reply::read(response, budget.clone(), 0).await?.refusal(client))
    }

    /// Each event is a line.
    async fn read(&self, mut events: Response<Body>, version: &mut String) -> Result<(), Failure> {
        let (mut line, mut reservation) = (Vec::new(), self.server.budget.clone().reserve());
        while let Some(frame) = events.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                let (length, most) = (line.len() + piece.len(), self.server.max_size);
                if length > most {
                    return Err(Failure::new(
                        Cause::TooLarge,
                        &format!("an event is larger than {most} bytes"),
                    ));
                } else if length > FREE_EVENT_SIZE && !reservation.resize(length) {
                    return Err(Failure::crowded(Limit::Replies));
                }
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    let redact = |f: Failure| f.reworded(&self.server.client.redact(&f.to_string()));
                    *version = self.apply(&std::mem::take(&mut line)).map_err(redact)?;
                    reservation.resize(0);
                }
            }
        }
        Ok(())
    }

    /// Returns the version to go on from.
    fn apply(&self, line: &[u8]) -> Result<String, Failure> {
        #[derive(Deserialize)]
        struct Event<'a> {
            r#type: &'a str,
            object: &'a RawValue,
        }
        let Event { r#type, object } = serde_json::from_slice(line).map_err(Failure::invalid)?;
        if r#type == "ERROR" {
            let message = status_message(object.get().as_bytes()).unwrap_or_default();
            return Err(Failure::new(Cause::Status, &format!("ended its watch: {message}")));
        }
        // A bookmark has no name, and so removes nothing.
        let mut item = Item::parse(object, matches!(r#type, "ADDED" | "MODIFIED"))?;
        let (version, mut applied) = (std::mem::take(&mut item.version), Ok(false));
        self.published.send_if_modified(|state| {
            if let State::Current(objects) = state {
                applied = objects.apply(item);
            }
            applied == Ok(true)
        });
        applied.map(|_| version)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use http_body_util::Full;
    use hyper_util::rt::TokioIo;
    use serde::Serialize;
    use serde_json::json;

    use super::*;
    use crate::cluster::http::{Client, Endpoint};

    #[derive(PartialEq, Deserialize, Serialize)]
    struct Any {}

    impl Object for Any {}

    /// A gateway hides the restart, so the watch only ends and the next one is silent.
    #[tokio::test]
    async fn a_watch_from_a_revision_in_the_future_lists_again() {
        static REVISION: AtomicU32 = AtomicU32::new(2000);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let answer = async |request: http::Request<hyper::body::Incoming>| {
            let revision = REVISION.load(Ordering::Relaxed).to_string();
            let list = json!({"metadata": {"resourceVersion": revision}, "items": [{"metadata": {"name": revision}}]});
            let body =
                if request.uri().to_string().contains("watch") { String::new() } else { list.to_string() };
            Ok::<_, Infallible>(Response::new(Full::<bytes::Bytes>::from(body)))
        };
        let _server = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let service = hyper::service::service_fn(answer);
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(TokioIo::new(socket), service),
                );
            }
        }));
        let server = ApiServer::hub(Client::new(Endpoint::anonymous(url.parse().unwrap()).into()));
        let mut mirror = Mirror::<Any>::start(server, Collection::new("v1", None, "things"));
        for wanted in ["2000", "50"] {
            let has_it = |state: &State<Any>| matches!(state, State::Current(all) if all.iter().any(|(key, _)| key.name == wanted));
            while !mirror.read(has_it) {
                timeout(Duration::from_mins(1), mirror.changed()).await.unwrap();
            }
            REVISION.store(50, Ordering::Relaxed);
        }
    }
}
