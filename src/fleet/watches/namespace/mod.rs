//! One namespace of one member. All FleetWorkloads there share its watches and one task, so that nothing is polled
//! and a workload at rest costs nothing.

mod observe;
mod parent;
mod rivals;
mod write;

use std::collections::{BTreeMap, HashMap};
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
    queue: Arc<Queue>,
    pods: Mirror<Pod>,
    slots: Mutex<HashMap<Arc<Target>, Slot>>,
    /// Told when a slot is new, or has news that no watch brings.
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
    selector: Option<Arc<Selector>>,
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
    pub fn new(watches: Arc<Watches>, queue: Arc<Queue>) -> Self {
        Self { watches, queue, known: Mutex::default() }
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
        running.cache.wake.notify_one();
        Subscription { running, target: Arc::clone(target), workload: name }
    }

    fn start(&self, server: ApiServer, namespace: &str) -> Running {
        let (hpas, pods) = (self.watches.hpas(&server, namespace), self.watches.pods(&server, namespace));
        let cache = Arc::new(NamespaceCache {
            pods: self.watches.pods(&server, namespace),
            server,
            namespace: namespace.into(),
            queue: Arc::clone(&self.queue),
            slots: Mutex::default(),
            wake: Notify::new(),
            calls: Semaphore::new(MAX_CALLS),
        });
        Running {
            task: AbortOnDropHandle::new(tokio::spawn(observe::follow(Arc::clone(&cache), hpas, pods))),
            cache,
        }
    }
}

impl NamespaceCache {
    fn edit(&self, target: &Target, change: impl FnOnce(&mut Slot)) {
        self.slots.lock().get_mut(target).map(change);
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
        let selector = cache.slots.lock().get(&self.target)?.selector.clone()?;
        let pods = cache.pods.peek(|state| {
            let State::Current(all) = state else { return None };
            let own = all.iter().filter(|(_, pod)| selector.matches(|key| pod.labels.get(key)));
            Some(own.map(|(key, pod)| (key.name.clone(), pod.clone())).collect())
        })?;
        Some((selector, pods))
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut slots = self.running.cache.slots.lock();
        let Some(Slot { workloads, .. }) = slots.get_mut(&self.target) else { return };
        workloads.retain(|name| !Arc::ptr_eq(name, &self.workload));
        if workloads.is_empty() {
            slots.remove(&self.target);
            self.running.cache.wake.notify_one();
        }
    }
}
