//! Reconcilers for the objects of one kind, on kube-runtime.
//!
//! Objects are read untyped, so that one with a bad spec cannot break the watch for all.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt, stream};
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::controller::{Action, Config, applier};
use kube::runtime::reflector::{ObjectRef, Store, store::Writer};
use kube::runtime::watcher::{self, Event};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::{Backoff, Leadership, Meter, Next};
use crate::cluster::hub::HubError;
use crate::cluster::objects::Key;

/// A page is in memory whole, as JSON values.
const PAGE_SIZE: u32 = 100;
const WORKERS: u16 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
/// After a failed watch, and so also how soon a CRD's arrival is noticed.
const RETRY_PAUSE: Duration = Duration::from_secs(3);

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
    /// If not, it keeps what it needs when it observes an object, and a pass gets only the metadata.
    const NEEDS_DATA: bool = true;

    fn resource(&self) -> &ApiResource;

    /// For triggers other than the object's own changes.
    fn queue(&self) -> &Queue;

    /// On every replica, as soon as an object appears or changes.
    fn observe(&self, object: &DynamicObject);

    /// On every replica, once an object is gone.
    fn forget(&self, key: &Key);

    /// Every object has been observed, or they cannot be read. With no CRD there are none, which is a success.
    fn listed(&self, _result: Result<(), &HubError>) {}

    /// On the leader alone. It is dropped if the replica stops leading.
    fn reconcile(&self, object: &DynamicObject) -> impl Future<Output = anyhow::Result<Next>> + Send;
}

struct Controller<R> {
    reconciler: R,
    meter: Meter,
    leadership: Leadership,
    backoffs: Mutex<HashMap<Key, Backoff>>,
}

pub async fn run_keyed(
    reconciler: impl Reconciler,
    hub: kube::Client,
    meter: Meter,
    leadership: Leadership,
) -> anyhow::Result<()> {
    let resource = reconciler.resource().clone();
    let controller = Arc::new(Controller { reconciler, meter, leadership, backoffs: Mutex::default() });
    let _workers = controller.meter.add_workers(WORKERS);
    let writer = Writer::new(resource.clone());
    let store = writer.as_reader();
    let reference = |key: Key| {
        Ok::<_, Infallible>(ObjectRef::new_with(&key.name, resource.clone()).within(&key.namespace))
    };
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
        controller.reconciler.queue().stream().map(reference).boxed(),
        Config::default().concurrency(WORKERS),
    );
    tokio::select! {
        // Its only errors are for keys that were deleted while they waited.
        () = passes.for_each(|_| async {}).boxed() => Ok(()),
        never = controller.watch(kube::Api::all_with(hub, &resource), writer) => match never {},
        never = controller.catch_up_when_leading(&store) => match never {},
    }
}

impl<R: Reconciler> Controller<R> {
    async fn pass(self: Arc<Self>, object: Arc<DynamicObject>) -> Action {
        let pass = self.leadership.while_held(self.meter.measure(self.reconciler.reconcile(&object)));
        let Some(result) = pass.await else { return Action::await_change() };
        let (key, mut backoffs) = (Key::of(&object), self.backoffs.lock());
        let mut backoff = backoffs.remove(&key).unwrap_or_default();
        let wait = backoff.after(&result, FIRST_BACKOFF);
        if backoff.failures > 0 {
            backoffs.insert(key, backoff);
        }
        wait.map_or_else(Action::await_change, Action::requeue)
    }

    async fn catch_up_when_leading(&self, store: &Store<DynamicObject>) -> Infallible {
        loop {
            self.leadership.gained().await;
            for object in store.state() {
                self.reconciler.queue().push(Key::of(&object));
            }
            self.leadership.lost().await;
        }
    }

    async fn watch(&self, api: kube::Api<DynamicObject>, mut writer: Writer<DynamicObject>) -> Infallible {
        let kind = &self.reconciler.resource().kind;
        let start = || watcher::watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE)).boxed();
        let (mut events, mut is_failing) = (start(), false);
        loop {
            match events.next().await.map(|event| event.map_err(HubError::from)) {
                Some(Ok(event)) => {
                    if matches!(event, Event::InitDone) {
                        info!(%kind, "watching");
                    }
                    // A watch announces a new list before it has tried for one.
                    is_failing &= matches!(event, Event::Init);
                    self.apply(event, &mut writer);
                    continue;
                }
                Some(Err(error)) if !error.is_not_found() => {
                    if !error.is_busy() && !std::mem::replace(&mut is_failing, true) {
                        warn!(%kind, %error, "cannot watch; what is already known stays in force");
                    }
                    self.reconciler.listed(Err(&error));
                }
                // The CRD is not installed.
                Some(Err(_)) | None => {
                    self.apply(Event::Init, &mut writer);
                    self.apply(Event::InitDone, &mut writer);
                    events = start();
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn apply(&self, mut event: Event<DynamicObject>, writer: &mut Writer<DynamicObject>) {
        if let Event::Apply(object) | Event::InitApply(object) = &mut event {
            object.metadata.managed_fields = None;
            if !R::NEEDS_DATA {
                self.reconciler.observe(object);
                object.data.take();
            }
        }
        let store = writer.as_reader();
        let before = if matches!(event, Event::InitDone) { store.state() } else { Vec::new() };
        writer.apply_watcher_event(&event);
        let observe = |object: &DynamicObject| {
            if R::NEEDS_DATA {
                self.reconciler.observe(object);
            }
            self.reconciler.queue().push(Key::of(object));
        };
        let forget = |key: Key| {
            self.backoffs.lock().remove(&key);
            self.reconciler.forget(&key);
        };
        match &event {
            Event::Apply(object) => observe(object),
            Event::Delete(object) => forget(Key::of(object)),
            Event::Init | Event::InitApply(_) => {}
            Event::InitDone => {
                let present: HashSet<_> =
                    store.state().iter().inspect(|object| observe(object)).map(|o| Key::of(o)).collect();
                before
                    .iter()
                    .map(|object| Key::of(object))
                    .filter(|key| !present.contains(key))
                    .for_each(forget);
                self.reconciler.listed(Ok(()));
            }
        }
    }
}
