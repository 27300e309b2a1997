//! Replicas share what they hold and expect through one Secret on the hub. No query waits for it.
//!
//! Each replica watches the Secret and takes it into its memory. It writes its whole memory back, on condition that the
//! Secret is still as it last read it, so no write loses another's.

mod fit;
mod format;
mod status;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::warn;

pub use status::{Sharing, Status};

use crate::base::moment::Moment;
use crate::cluster::objects::{ApiServer, Collection, Mirror, Object, State, Written};
use crate::fleet::Fleet;
use crate::fleet::members::identity::{Evidence, Identities};
use crate::model::answer::Cause;
use format::{Data, Document, Unusable};

pub const SECRET_NAME: &str = "fleet-metrics-held";
/// With the time that a write takes, what is a minute old has been shared.
const USUAL_INTERVAL: Duration = Duration::from_secs(55);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(5);
/// On top of that, when only what is expected has grown.
const NOVELTY_PAUSE: Duration = Duration::from_secs(10);
const AFTER_ERROR: Duration = Duration::from_secs(15);
/// Rights change seldom, and each refusal is a line in the hub's audit log.
const AFTER_REFUSAL: Duration = Duration::from_secs(30);
/// The most that starting or stopping is held up.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Secret {
    metadata: Metadata,
    data: Data,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
}

impl Object for Secret {}

pub struct Sharer {
    fleet: Arc<Fleet>,
    hub: ApiServer,
    secrets: Collection,
    /// `None` for a while after the hub has refused us.
    mirror: Option<Mirror<Secret>>,
    /// The Secret as we last read it, if it exists; or why we cannot read it.
    known: Result<Option<Secret>, String>,
    /// What we last wrote, which need not be read again.
    written: Option<Data>,
    /// Why it was last passed over, and since when it has not changed.
    passed_over: Option<(Unusable, Instant)>,
    write_trouble: Option<String>,
    /// The earliest time for the next write, and the latest.
    window: Range<Instant>,
    is_urgent: bool,
    last_words: mpsc::Receiver<oneshot::Sender<()>>,
}

/// For the last write before a clean shutdown.
pub struct Flusher(mpsc::Sender<oneshot::Sender<()>>);

impl Flusher {
    pub async fn flush(self) {
        let (done, is_done) = oneshot::channel();
        if self.0.try_send(done).is_ok() {
            _ = timeout(PATIENCE, is_done).await;
        }
    }
}

impl Sharer {
    /// Returns after a first, bounded try at reading the Secret, so that the first query already has it.
    pub async fn start(
        fleet: Arc<Fleet>,
        hub: ApiServer,
        namespace: &str,
    ) -> anyhow::Result<(Self, Flusher)> {
        let ((sender, last_words), now) = (mpsc::channel(1), Instant::now());
        let mut sharer = Self {
            fleet,
            hub,
            secrets: Collection::new("v1", Some(namespace), "secrets"),
            mirror: None,
            known: Err("the hub has not answered yet".into()),
            written: None,
            passed_over: None,
            write_trouble: None,
            window: now.checked_sub(NOVELTY_PAUSE).unwrap_or(now)..now + USUAL_INTERVAL,
            is_urgent: false,
            last_words,
        };
        let mirror = sharer.watch();
        _ = timeout(PATIENCE, sharer.mirror.insert(mirror).changed()).await;
        sharer.read().await?;
        Ok((sharer, Flusher(sender)))
    }

    /// Runs for ever, unless something that it runs panics.
    pub async fn run(mut self) -> anyhow::Result<()> {
        let (fleet, mut watch_again_at) = (Arc::clone(&self.fleet), None);
        loop {
            let due = if self.is_urgent { self.window.start } else { self.window.end };
            let changed = async {
                match &self.mirror {
                    Some(mirror) => mirror.changed().await,
                    None => sleep_until(*watch_again_at.get_or_insert(Instant::now() + AFTER_REFUSAL)).await,
                }
            };
            tokio::select! {
                () = changed => {
                    if watch_again_at.take().is_some() {
                        self.mirror = Some(self.watch());
                    }
                    self.read().await?;
                }
                () = fleet.cache.urgent.notified(), if !self.is_urgent => self.is_urgent = true,
                () = fleet.cache.novel.notified() => {
                    let soon = (self.window.start + NOVELTY_PAUSE).max(Instant::now() + SHORTEST_INTERVAL);
                    self.window.end = self.window.end.min(soon);
                }
                () = sleep_until(due), if self.known.is_ok() => { self.write().await?; }
                Some(done) = self.last_words.recv() => {
                    while self.write().await? && !done.is_closed() {}
                    _ = done.send(());
                }
            }
        }
    }

    fn watch(&self) -> Mirror<Secret> {
        Mirror::start(
            self.hub.clone(),
            self.secrets.clone().with_fields(&format!("metadata.name={SECRET_NAME}")),
        )
    }

    async fn read(&mut self) -> anyhow::Result<()> {
        let found = self.mirror.as_mut().and_then(|mirror| {
            mirror.read(|state| match state {
                State::Loading | State::Absent => None,
                State::Failed(failure) => Some(Err(failure.clone())),
                State::Current(secrets) => Some(Ok(secrets.iter().next().map(|(_, secret)| secret.clone()))),
            })
        });
        match found {
            Some(Ok(secret)) if self.known.as_ref() != Ok(&secret) => {
                let data = secret.as_ref().map(|secret| secret.data.clone()).unwrap_or_default();
                if self.written.as_ref() != Some(&data) {
                    self.absorb(data).await?;
                }
                self.known = Ok(secret);
            }
            Some(Err(failure)) => {
                self.mirror.take_if(|_| failure.cause == Cause::Credentials);
                self.known = Err(format!("cannot read the Secret {SECRET_NAME}: {failure}"));
            }
            _ => {}
        }
        self.publish();
        Ok(())
    }

    async fn absorb(&mut self, data: Data) -> anyhow::Result<()> {
        let fleet = Arc::clone(&self.fleet);
        let absorbed = spawn_blocking(move || {
            let now = Moment::now();
            if let Some((identities, questions)) =
                Document::unpack(&data, now)?.map(|document| document.into_parts(fleet.settings.retention))
            {
                questions.for_each(|remembered| fleet.cache.absorb(remembered, now));
                fleet
                    .shared_identities
                    .send_if_modified(|known| std::mem::replace(known, identities) != *known);
            }
            Ok(())
        });
        let unusable: Option<Unusable> = absorbed.await?.err();
        if let Some(cause) = unusable.filter(|why| self.passed_over.is_none_or(|(before, _)| before != *why))
        {
            warn!(secret = SECRET_NAME, %cause, "passing over the shared held answers");
        }
        self.passed_over = unusable.map(|why| (why, Instant::now()));
        Ok(())
    }

    /// A later release's data is left alone until it is of no more use, as after a rollback.
    fn is_later_release_active(&self) -> bool {
        self.passed_over.is_some_and(|(why, since)| {
            why == Unusable::Later && since.elapsed() < self.fleet.settings.retention.brief_expectation()
        })
    }

    /// Returns whether another replica got in first, so that it is worth trying again.
    async fn write(&mut self) -> anyhow::Result<bool> {
        self.read().await?;
        let fleet = Arc::clone(&self.fleet);
        let version = self
            .known
            .as_ref()
            .ok()
            .map(|secret| secret.as_ref().map(|s| s.metadata.resource_version.clone()));
        let version = version.filter(|_| !self.is_later_release_active());
        let Some(version) = version.filter(|_| fleet.cache.is_unshared.swap(false, Ordering::Relaxed)) else {
            (self.is_urgent, self.window.end) = (false, Instant::now() + USUAL_INTERVAL);
            return Ok(false);
        };
        let began = Instant::now();
        let written = self.store(version).await;
        let (pause, is_done) = match written {
            Ok(Written::Done(_)) => (SHORTEST_INTERVAL, true),
            Ok(Written::Outdated) => {
                // The next try is in vain until the watch has brought the other's write.
                if let Some(mirror) = &self.mirror {
                    _ = timeout(SHORTEST_INTERVAL, mirror.changed()).await;
                }
                (Duration::ZERO, false)
            }
            Err(_) => (AFTER_ERROR, false),
        };
        fleet.cache.is_unshared.fetch_or(!is_done, Ordering::Relaxed);
        (self.is_urgent, self.window) = (!is_done, Instant::now() + pause..began + USUAL_INTERVAL);
        self.write_trouble =
            written.as_ref().err().map(|why| format!("cannot write the Secret {SECRET_NAME}: {why}"));
        self.publish();
        Ok(matches!(written, Ok(Written::Outdated)))
    }

    /// With no version, the Secret is created.
    async fn store(&mut self, version: Option<String>) -> anyhow::Result<Written> {
        let fleet = Arc::clone(&self.fleet);
        let packed = spawn_blocking(move || {
            let now = Moment::now();
            fit::pack(&fleet.cache, &fleet.identities(), now)
        });
        let fit::Packed { data, size, dropped_answers, dropped_expectations } = packed.await??;
        let (method, path, body) = match version {
            Some(version) => (
                Method::PATCH,
                self.secrets.path_of(&[SECRET_NAME]),
                json!([{"op": "replace", "path": "/metadata/resourceVersion", "value": version},
                       {"op": "add", "path": "/data", "value": data}]),
            ),
            None => (
                Method::POST,
                self.secrets.path_of(&[]),
                json!({"metadata": {"name": SECRET_NAME}, "data": data}),
            ),
        };
        let written = self.hub.write_without_echo(method, path, &body).await.map_err(anyhow::Error::msg)?;
        if matches!(written, Written::Done(_)) {
            let status = &self.fleet.sharing;
            status.writes.inc();
            status.size.set(size as i64);
            status.dropped_answers.set(dropped_answers as i64);
            status.dropped_expectations.set(dropped_expectations as i64);
            self.written = Some(data);
            self.passed_over.take_if(|(why, _)| *why == Unusable::Later);
        }
        Ok(written)
    }

    fn publish(&self) {
        let later = self
            .is_later_release_active()
            .then(|| format!("the Secret {SECRET_NAME} belongs to a later release"));
        // That it was passed over has been logged.
        let is_told = later.is_some();
        let trouble = self.known.as_ref().err().or(later.as_ref()).or(self.write_trouble.as_ref());
        self.fleet.sharing.set(trouble.map(String::as_str), is_told);
    }
}

impl Fleet {
    /// Those of the roster. While a source has not loaded, others may know members that we do not.
    fn identities(&self) -> Identities {
        let roster = self.roster();
        let mut all = if roster.unloaded.is_empty() {
            Identities::default()
        } else {
            self.shared_identities.borrow().clone()
        };
        for entry in roster.entries() {
            all.uids.extend(entry.uid().map(|uid| (entry.address, Arc::clone(uid))));
            if entry.withholds_uid() || entry.evidence != Evidence::default() {
                all.evidence.insert(entry.address, entry.evidence.clone());
            }
        }
        all
    }
}

#[cfg(test)]
pub(in crate::fleet) mod tests;
