//! One namespace of one member. All FleetWorkloads there share its watches and one task, so that nothing is polled
//! and a workload at rest costs nothing.

mod observe;
mod ownership;
mod parent;
mod rivals;
mod write;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio_util::task::AbortOnDropHandle;

pub use write::Writes;

use super::replicas::Watches;
use crate::base::selector::Selector;
use crate::cluster::objects::{ApiServer, Key, Mirror, State};
use crate::runtime::Queue;
use crate::scaling::hpa::{Pod, Target};
use crate::scaling::placement::Observed;

/// At once, to one cache.
const MAX_CALLS: usize = 8;

pub struct NamespaceCaches {
    watches: Arc<Watches>,
    /// Gets a workload's key when what is seen of it changes.
    queue: Arc<Queue>,
    mark: String,
    /// By client and namespace.
    known: Mutex<HashMap<(usize, String), Weak<Running>>>,
}

/// The task ends with the last subscription.
struct Running {
    cache: Arc<NamespaceCache>,
    task: AbortOnDropHandle<()>,
}

struct NamespaceCache {
    server: ApiServer,
    namespace: String,
    /// Our installation's.
    mark: String,
    queue: Arc<Queue>,
    pods: Mirror<Pod>,
    slots: Mutex<HashMap<Arc<Target>, Slot>>,
    /// Those whose slots are new or gone, or have news that no watch brings.
    edited: Mutex<HashSet<Arc<Target>>>,
    wake: Notify,
    calls: Semaphore,
}

/// One target.
#[derive(Default)]
struct Slot {
    /// The names of those that follow it, once for each subscription.
    workloads: Vec<Arc<str>>,
    /// `None` until the lists have come.
    observed: Option<Observed>,
    ownership: Option<ownership::Ownership>,
    /// Only for a kind that is not watched.
    polled: Option<Box<parent::Polled>>,
    write: Option<Box<write::Write>>,
}

/// One workload's interest in its target in one member.
pub struct Subscription {
    running: Arc<Running>,
    target: Arc<Target>,
    workload: Arc<str>,
}

impl NamespaceCaches {
    pub fn new(watches: Arc<Watches>, queue: Arc<Queue>, mark: String) -> Self {
        Self { watches, queue, mark, known: Mutex::default() }
    }

    pub fn subscribe(&self, server: ApiServer, workload: &Key, target: &Arc<Target>) -> Subscription {
        let (mut known, key) = (self.known.lock(), (server.client.id(), workload.namespace.clone()));
        let running = known.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let running = Arc::new(self.start(server, &workload.namespace));
            if known.len() == known.capacity() {
                known.retain(|_, running| running.strong_count() > 0);
            }
            known.insert(key, Arc::downgrade(&running));
            running
        });
        let name: Arc<str> = workload.name.as_str().into();
        running.cache.slots.lock().entry(Arc::clone(target)).or_default().workloads.push(Arc::clone(&name));
        running.cache.note_edit(target);
        Subscription { running, target: Arc::clone(target), workload: name }
    }

    fn start(&self, server: ApiServer, namespace: &str) -> Running {
        let (hpas, pods) = (self.watches.hpas(&server, namespace), self.watches.pods(&server, namespace));
        let cache = Arc::new(NamespaceCache {
            pods: self.watches.pods(&server, namespace),
            server,
            namespace: namespace.into(),
            mark: self.mark.clone(),
            queue: Arc::clone(&self.queue),
            slots: Mutex::default(),
            edited: Mutex::default(),
            wake: Notify::new(),
            calls: Semaphore::new(MAX_CALLS),
        });
        Running {
            task: AbortOnDropHandle::new(tokio::spawn(
                observe::Observer::new(Arc::clone(&cache), hpas, pods).run(),
            )),
            cache,
        }
    }
}

impl NamespaceCache {
    fn edit(&self, target: &Arc<Target>, change: impl FnOnce(&mut Slot)) {
        self.slots.lock().get_mut(target).map(change);
        self.note_edit(target);
    }

    fn note_edit(&self, target: &Arc<Target>) {
        self.edited.lock().insert(Arc::clone(target));
        self.wake.notify_one();
    }
}

impl Subscription {
    pub fn is_of(&self, server: &ApiServer, target: &Target) -> bool {
        self.running.cache.server == *server && *self.target == *target
    }

    /// `None` until there is something to say. Nothing is current once the cache's task has died.
    pub fn observed(&self) -> Option<Observed> {
        self.running
            .cache
            .slots
            .lock()
            .get(&self.target)?
            .observed
            .clone()
            .filter(|_| !self.running.task.is_finished())
    }

    /// The target's selector, and its pods by name.
    pub fn pods(&self) -> Option<(Arc<Selector>, BTreeMap<String, Pod>)> {
        let cache = &self.running.cache;
        let slots = cache.slots.lock();
        let ownership = slots.get(&self.target)?.ownership.as_ref()?;
        let pods = cache.pods.peek(|state| {
            let State::Current(all) = state else { return None };
            Some(ownership.pods(all).map(|(key, pod)| (key.name.clone(), pod.clone())).collect())
        })?;
        Some((Arc::clone(&ownership.selector), pods))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut slots = self.running.cache.slots.lock();
        let Some(Slot { workloads, .. }) = slots.get_mut(&self.target) else { return };
        workloads.retain(|name| !Arc::ptr_eq(name, &self.workload));
        if workloads.is_empty() {
            slots.remove(&self.target);
            self.running.cache.note_edit(&self.target);
        }
    }
}
