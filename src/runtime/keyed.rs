//! Reconcilers for the objects of one kind, on kube-runtime.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, stream};
use kube::api::ApiResource;
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::{ObjectRef, Store, store::Writer};
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::{Backoff, Leadership, Meter, Next, Stored, StoredStatus};
use crate::base::fair::Limit;
use crate::cluster::objects::{ApiServer, Collection, Key, Mirror, Objects, Revision, State};
use crate::model::answer::Failure;

const WORKERS: u16 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);

/// Keys that want a pass. Each is in it at most once, which bounds it.
#[derive(Default)]
pub struct Queue {
    keys: Mutex<HashSet<Key>>,
    is_filled: Notify,
}

impl Queue {
    pub fn push(&self, key: Key) {
        self.keys.lock().insert(key);
        self.is_filled.notify_one();
    }

    fn stream(&self) -> impl Stream<Item = Key> {
        let batches = stream::repeat(()).then(|()| self.is_filled.notified());
        batches.flat_map(|()| stream::iter(std::mem::take(&mut *self.keys.lock())))
    }
}

pub trait Reconciler: Send + Sync + 'static {
    type Status: StoredStatus;

    fn resource(&self) -> &ApiResource;

    /// For triggers other than the object's own changes.
    fn queue(&self) -> &Queue;

    /// On every replica, as soon as an object appears or changes.
    fn observe(&self, object: &Stored<Self::Status>);

    /// On every replica, once an object is gone.
    fn forget(&self, key: &Key);

    /// Every object has been observed, or they cannot be read. With no CRD there are none, which is a success.
    fn listed(&self, _result: Result<(), &Failure>) {}

    /// On the leader alone. It is dropped if the replica stops leading.
    fn reconcile(&self, object: &Stored<Self::Status>) -> impl Future<Output = anyhow::Result<Next>> + Send;
}

struct Controller<R> {
    reconciler: R,
    meter: Meter,
    leadership: Leadership,
    backoffs: Mutex<HashMap<Key, Backoff>>,
}

pub async fn run_keyed(
    reconciler: impl Reconciler,
    hub: ApiServer,
    meter: Meter,
    leadership: Leadership,
) -> anyhow::Result<()> {
    let resource = reconciler.resource().clone();
    let controller = Arc::new(Controller { reconciler, meter, leadership, backoffs: Mutex::default() });
    let _workers = controller.meter.add_workers(WORKERS);
    let writer = Writer::new(resource.clone());
    let store = writer.as_reader();
    let passes = applier(
        |object, controller: Arc<Controller<_>>| {
            AbortOnDropHandle::new(tokio::spawn(controller.pass(object))).map(|ended| {
                // A panic must end the process, as in any other background task.
                Ok::<_, Infallible>(ended.unwrap_or_else(|error| std::panic::resume_unwind(Box::new(error))))
            })
        },
        |_, never, _| match *never {},
        Arc::clone(&controller),
        store.clone(),
        controller
            .reconciler
            .queue()
            .stream()
            .map(|key| Ok::<_, Infallible>(reference(&key, &resource)))
            .boxed(),
        Config::default().concurrency(WORKERS),
    );
    let objects = Mirror::start(hub, Collection::new(&resource.api_version, None, &resource.plural));
    tokio::select! {
        // Its only errors are for keys that were deleted while they waited.
        () = passes.for_each(|_| async {}).boxed() => Ok(()),
        never = controller.watch(objects, writer) => match never {},
        never = controller.catch_up_when_leading(&store) => match never {},
    }
}

impl<R: Reconciler> Controller<R> {
    async fn pass(self: Arc<Self>, object: Arc<Stored<R::Status>>) -> Action {
        let pass = self.leadership.while_held(self.meter.measure(self.reconciler.reconcile(&object)));
        let Some(result) = pass.await else { return Action::await_change() };
        let (key, mut backoffs) = (Key::of(&*object), self.backoffs.lock());
        let mut backoff = backoffs.remove(&key).unwrap_or_default();
        let wait = backoff.after(&result, FIRST_BACKOFF);
        if backoff.failures > 0 {
            backoffs.insert(key, backoff);
        }
        wait.map_or_else(Action::await_change, Action::requeue)
    }

    async fn catch_up_when_leading(&self, store: &Store<Stored<R::Status>>) -> Infallible {
        loop {
            self.leadership.gained().await;
            for object in store.state() {
                self.reconciler.queue().push(Key::of(&*object));
            }
            self.leadership.lost().await;
        }
    }

    async fn watch(
        &self,
        mut mirror: Mirror<Stored<R::Status>>,
        mut writer: Writer<Stored<R::Status>>,
    ) -> Infallible {
        let (resource, store) = (self.reconciler.resource(), writer.as_reader());
        // No pass runs until the store says that it is filled, and none is asked for before its object is in it.
        writer.apply_watcher_event(&Event::Init);
        writer.apply_watcher_event(&Event::InitDone);
        let (kind, mut revision, mut short) = (&resource.kind, None, BTreeSet::new());
        loop {
            let events = mirror.read(|state| match state {
                State::Loading => None,
                // The CRD is not installed.
                State::Absent => {
                    Some(Ok(store.state().iter().map(|gone| Event::Delete(Stored::clone(gone))).collect()))
                }
                State::Failed(failure) => Some(Err(failure.clone())),
                State::Current(all) => {
                    for namespace in all.short().filter(|namespace| !short.contains(*namespace)) {
                        warn!(%kind, namespace, "some objects are not followed: {}", Limit::Stored);
                    }
                    short = all.short().cloned().collect();
                    if revision.is_none() {
                        info!(%kind, "watching");
                    }
                    Some(Ok(differences(
                        all,
                        std::mem::replace(&mut revision, all.revision()),
                        &store,
                        resource,
                    )))
                }
            });
            match events {
                None => {}
                Some(Ok(events)) => {
                    for event in &events {
                        self.apply(event, &mut writer);
                    }
                    self.reconciler.listed(Ok(()));
                }
                Some(Err(error)) => {
                    // It says 429 for a moment when a CRD has just been installed.
                    if error.status != Some(429) {
                        warn!(%kind, %error, "cannot watch; what is already known stays in force");
                    }
                    revision = None;
                    self.reconciler.listed(Err(&error));
                }
            }
            mirror.changed().await;
        }
    }

    fn apply(&self, event: &Event<Stored<R::Status>>, writer: &mut Writer<Stored<R::Status>>) {
        writer.apply_watcher_event(event);
        if let Event::Apply(object) = event {
            self.reconciler.observe(object);
            self.reconciler.queue().push(Key::of(object));
        } else if let Event::Delete(object) = event {
            self.backoffs.lock().remove(&Key::of(object));
            self.reconciler.forget(&Key::of(object));
        }
    }
}

fn reference<S: 'static>(key: &Key, resource: &ApiResource) -> ObjectRef<Stored<S>> {
    ObjectRef::new_with(&key.name, resource.clone()).within(&key.namespace)
}

/// What makes `store` equal to `all`, as it was at the revision `since`.
fn differences<S: StoredStatus>(
    all: &Objects<Stored<S>>,
    since: Option<Revision>,
    store: &Store<Stored<S>>,
    resource: &ApiResource,
) -> Vec<Event<Stored<S>>> {
    let every_key = || {
        let known = store.state().into_iter().map(|object| Key::of(&*object));
        known.chain(all.iter().map(|(key, _)| key.clone())).collect()
    };
    let changes = since.and_then(|since| all.changed_since(since));
    let keys: BTreeSet<Key> =
        changes.map_or_else(every_key, |changes| changes.map(|change| Key::clone(&change.key)).collect());
    let event = |key: &Key| match (store.get(&reference(key, resource)), all.get(key)) {
        (Some(old), Some(new)) if old.metadata == new.metadata && old.has_spec() == new.has_spec() => None,
        (_, Some(new)) => Some(Event::Apply(new.clone())),
        (old, None) => Some(Event::Delete(Stored::clone(&*old?))),
    };
    keys.iter().filter_map(event).collect()
}
