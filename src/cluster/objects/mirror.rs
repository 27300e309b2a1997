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

use super::{ApiServer, Collection, JSON, Object, Objects, Reply, collection::Item, request, within};
use crate::cluster::http::Body;
use crate::model::answer::{Cause, Failure, status_message};

/// Short, since without HTTP/2's pings only a watch's end shows that its connection is alive.
const WATCH_SECONDS: std::ops::Range<u64> = 50..60;
/// A server that ends watches at once is not asked in a tight loop.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(32);
/// Twice what etcd stores.
const MAX_EVENT_SIZE: usize = 3 << 20;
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
            let state = self.follow(&mut current_since).await.map_or_else(State::Failed, |()| State::Absent);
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
            let is_same = matches!((&*old, &new), (State::Failed(a), State::Failed(b)) if a.cause == b.cause)
                || *old == new;
            if !is_same {
                *old = new;
            }
            !is_same
        });
    }

    /// Ends well only if the server has no such resource.
    async fn follow(&self, current_since: &mut Option<Instant>) -> Result<(), Failure> {
        let mut listing = pin!(self.server.list_at_version(&self.collection));
        // What was known before must not pass for current through all the pages of a slow list.
        let listed = if let Ok(listed) = timeout(self.server.timeout, &mut listing).await {
            listed
        } else {
            self.publish(State::Failed(Failure::timeout(self.server.timeout)));
            listing.await
        };
        let Some((objects, mut version)) = listed? else {
            return Ok(());
        };
        let mut listed = Some(objects);
        loop {
            let (start, seconds) = (Instant::now(), fastrand::u64(WATCH_SECONDS));
            let events = within(self.server.timeout, self.open(&version, seconds)).await?;
            if let Some(objects) = listed.take() {
                self.publish(State::Current(objects));
                *current_since = Some(start);
            }
            within(Duration::from_secs(seconds) + self.server.timeout, self.read(events, &mut version))
                .await?;
            sleep_until(start + SHORTEST_WATCH).await;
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
        let mut line = Vec::new();
        while let Some(frame) = events.frame().await {
            let data = frame?.into_data().unwrap_or_default();
            for piece in data.split_inclusive(|byte| *byte == b'\n') {
                if line.len() + piece.len() > MAX_EVENT_SIZE {
                    return Err(Failure::invalid(format_args!(
                        "an event is larger than {MAX_EVENT_SIZE} bytes"
                    )));
                }
                line.extend_from_slice(piece);
                if piece.ends_with(b"\n") {
                    let redact =
                        |f: Failure| Failure::new(f.cause, &self.server.client.redact(&f.to_string()));
                    *version = self.apply(&std::mem::take(&mut line)).map_err(redact)?;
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
                applied = objects.apply(item, self.server.max_size);
            }
            applied == Ok(true)
        });
        applied.map(|_| version)
    }
}
