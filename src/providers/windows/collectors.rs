//! The collections of one kind of object: starting, changing and stopping them.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::admission::Admission;
use super::collection::Collection;
use super::{Forecast, Outlook, Plan, Progress, Snapshot, Span, Turns, View};
use crate::cluster::objects::Key;
use crate::fleet::Fleet;
use crate::runtime::Queue;
use crate::scaling::placement::LoadSample;

/// First samples are this far apart, so that a thousand objects do not all call every member in one instant.
const START_SPACING: Duration = Duration::from_millis(1);
/// After the members' time-out, how much longer readiness waits for the objects and their first samples.
const READINESS_MARGIN: Duration = Duration::from_secs(5);

/// How a kind's objects appear in the custom metrics API.
pub struct Served {
    pub resource: &'static str,
    pub kind: &'static str,
    pub api_version: &'static str,
    pub views: &'static [View],
}

pub struct Collectors {
    pub served: &'static Served,
    /// Gets an object's key when its [`Progress`] changes.
    pub changes: Arc<Queue>,
    pub turns: Arc<Turns>,
    pub(super) fleet: Arc<Fleet>,
    pub(super) objects: RwLock<BTreeMap<Key, Collector>>,
    /// `None` until the first try at listing the objects.
    pub(super) listing: Mutex<Option<Result<(), String>>>,
    next_start: Mutex<Instant>,
    wait_until: Instant,
    was_ready: AtomicBool,
    has_panicked: CancellationToken,
}

pub(super) struct Collector {
    uid: String,
    pub labels: BTreeMap<String, String>,
    /// Or why there is none.
    pub collection: Result<Arc<Mutex<Collection>>, String>,
    sampler: Option<AbortOnDropHandle<()>>,
}

impl Collectors {
    pub fn new(served: &'static Served, fleet: Arc<Fleet>) -> Arc<Self> {
        Arc::new(Self {
            served,
            changes: Arc::default(),
            turns: Arc::default(),
            wait_until: Instant::now() + fleet.settings.member_timeout + READINESS_MARGIN,
            fleet,
            objects: RwLock::default(),
            listing: Mutex::default(),
            next_start: Mutex::new(Instant::now()),
            was_ready: AtomicBool::new(false),
            has_panicked: CancellationToken::new(),
        })
    }

    /// Samples are kept as long as the object and its source stay the same.
    pub fn set(&self, key: Key, uid: String, labels: BTreeMap<String, String>, plan: Result<Plan, String>) {
        let mut objects = self.objects.write();
        let old = objects.remove(&key).filter(|old| old.uid == uid);
        let (kept, sampler) = old.map_or((None, None), |old| (old.collection.ok(), old.sampler));
        let mut collector = Collector { uid, labels, collection: Err(String::new()), sampler: None };
        collector.collection = plan.map(|plan| {
            let collection = kept.filter(|kept| kept.lock().plan.source == plan.source);
            let is_unchanged = collection.as_ref().is_some_and(|kept| kept.lock().plan == plan);
            let terms = plan.terms(&self.fleet.settings);
            let fresh = || Arc::new(Mutex::new(Collection::new(plan.clone(), terms)));
            let collection = collection.unwrap_or_else(fresh);
            let mut locked = collection.lock();
            (locked.plan, locked.terms) = (plan, terms);
            drop(locked);
            collector.sampler =
                if is_unchanged { sampler } else { Some(self.spawn(key.clone(), Arc::clone(&collection))) };
            collection
        });
        objects.insert(key, collector);
    }

    fn spawn(&self, key: Key, collection: Arc<Mutex<Collection>>) -> AbortOnDropHandle<()> {
        let mut next_start = self.next_start.lock();
        *next_start = Instant::now().max(*next_start + START_SPACING);
        let admission = Admission {
            fleet: Arc::clone(&self.fleet),
            collection,
            key,
            changes: Arc::clone(&self.changes),
            turns: Arc::clone(&self.turns),
        };
        let has_panicked = self.has_panicked.clone();
        let run = AssertUnwindSafe(admission.run(*next_start, self.served.kind))
            .catch_unwind()
            .map(move |_| has_panicked.cancel());
        AbortOnDropHandle::new(tokio::spawn(run))
    }

    pub fn remove(&self, key: &Key) {
        self.objects.write().remove(key);
    }

    /// A failure matters only while the objects have never been listed.
    pub fn listed(&self, result: Result<(), String>) {
        let mut listing = self.listing.lock();
        if *listing != Some(Ok(())) {
            *listing = Some(result);
        }
    }

    pub fn snapshot(&self, key: &Key) -> Option<Snapshot> {
        Some(match &self.objects.read().get(key)?.collection {
            Ok(collection) => {
                let collection = collection.lock();
                let [stable, panic] = [Span::Stable, Span::Panic].map(|span| collection.value(span));
                let forecast = collection.plan.forecast.map(|_| Forecast {
                    value: collection.value(Span::Forecast),
                    members: collection.outlooks(),
                });
                Snapshot { progress: collection.progress(), stable, panic, forecast }
            }
            Err(why) => Snapshot {
                progress: Progress::Unusable(why.clone()),
                stable: None,
                panic: None,
                forecast: None,
            },
        })
    }

    /// One for each member of each object that has a forecast.
    pub fn outlooks(&self) -> Vec<Outlook> {
        let objects = self.objects.read();
        let collections = objects.values().filter_map(|object| object.collection.as_ref().ok());
        collections.flat_map(|collection| collection.lock().outlooks()).map(|(_, outlook)| outlook).collect()
    }

    /// Each member's fresh mean over the stable window. `None` until there has been a try at them.
    pub fn stable_by_member(&self, key: &Key) -> Result<Option<HashMap<Arc<str>, LoadSample>>, String> {
        let Some(listing) = self.listing.lock().clone() else { return Ok(None) };
        let objects = self.objects.read();
        let collection =
            listing.and_then(|()| objects.get(key).ok_or("it does not exist")?.collection.clone())?;
        let collection = collection.lock();
        collection.over_limit.map_or(Ok(()), |limit| Err(limit.to_string()))?;
        let means = collection.fresh(Span::Stable).map(|(member, mean)| (Arc::clone(member), mean));
        Ok(collection.has_begun.then(|| means.collect()))
    }

    /// The objects at start-up have had their first samples, or have had long enough. Later ones do not count.
    pub(super) fn is_ready(&self) -> bool {
        let has_begun = |object: &Collector| {
            object.collection.iter().all(|collection| collection.lock().progress() != Progress::Starting)
        };
        let is_ready = self.was_ready.load(Ordering::Relaxed)
            || Instant::now() >= self.wait_until
            || self.listing.lock().is_some() && self.objects.read().values().all(has_begun);
        self.was_ready.fetch_or(is_ready, Ordering::Relaxed);
        is_ready
    }

    /// Returns only if a sampler has panicked, which would leave its numbers standing still.
    pub async fn supervise(self: Arc<Self>) -> anyhow::Result<()> {
        self.has_panicked.cancelled().await;
        anyhow::bail!("a sampler panicked")
    }
}
