//! Keeping an object's collection in step with its spec, and its status in step with its collection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;
use tracing::debug;

use super::schema::FleetMetricStatus as Status;
use super::status::{self, Difference};
use super::{Kind, Permits};
use crate::collect::{Collectors, Progress};
use crate::controller::{Key, Next, Queue, Reconciler};
use crate::hub::{self, HubError};
use crate::syntax::text::escape;

/// How often values are looked at, and the least time between writes that change nothing else.
const DETAILS_INTERVAL: Duration = Duration::from_secs(30);
/// The API server allows 1 kB.
const MAX_NOTE_LENGTH: usize = 1000;

/// Our writes to the hub.
#[derive(Clone)]
pub struct Writer {
    hub: kube::Client,
    events: Recorder,
    status_writes: Counter,
}

impl Writer {
    pub fn new(hub: kube::Client, instance: &str, status_writes: Counter) -> Self {
        let reporter =
            Reporter { controller: env!("CARGO_PKG_NAME").into(), instance: Some(instance.into()) };
        Self { events: Recorder::new(hub.clone(), reporter), hub, status_writes }
    }
}

pub struct MetricReconciler {
    kind: Kind,
    resource: ApiResource,
    permits: Permits,
    collectors: Arc<Collectors>,
    writer: Writer,
    last_written: Mutex<HashMap<Key, Instant>>,
}

impl Reconciler for MetricReconciler {
    fn resource(&self) -> &ApiResource {
        &self.resource
    }

    fn queue(&self) -> &Queue {
        &self.collectors.changes
    }

    fn observe(&self, object: &DynamicObject) {
        let plan = self
            .kind
            .plan(object, &self.permits)
            .map_err(|error| escape(&format!("{error:#}"), MAX_NOTE_LENGTH));
        self.collectors.set(Key::of(object), object.uid().unwrap_or_default(), object.labels().clone(), plan);
    }

    fn forget(&self, key: &Key) {
        self.collectors.remove(key);
        self.last_written.lock().remove(key);
    }

    fn listed(&self, result: Result<(), &HubError>) {
        self.collectors.listed(result.map_err(ToString::to_string));
    }

    async fn reconcile(&self, object: &DynamicObject) -> anyhow::Result<Next> {
        let key = Key::of(object);
        let Some(snapshot) = self.collectors.snapshot(&key) else { return Ok(Next::Done) };
        let current = Status::deserialize(&object.data["status"]).unwrap_or_default();
        let (wanted, difference) = status::wanted(self.kind, object.metadata.generation, &current, &snapshot);
        let too_soon =
            self.last_written.lock().get(&key).and_then(|at| DETAILS_INTERVAL.checked_sub(at.elapsed()));
        match (&difference, too_soon) {
            (Difference::None, _) => return Ok(Next::After(DETAILS_INTERVAL)),
            (Difference::Details, Some(wait)) => return Ok(Next::After(wait)),
            _ => {}
        }
        match self.write(object, &key, &wanted).await {
            Ok(()) => drop(self.last_written.lock().insert(key, Instant::now())),
            // Our copy is behind, and the watch is about to say so.
            Err(error) if error.is_conflict() => return Ok(Next::Requeue),
            Err(error) if error.is_not_found() => return Ok(Next::Done),
            Err(error) => {
                self.publish(object, EventType::Warning, "UpdateFailed", "UpdateStatus", &error.to_string())
                    .await;
                return Err(error)
                    .with_context(|| format!("cannot write the status of {}/{}", key.namespace, key.name));
            }
        }
        if let Some(ready) = status::ready(&wanted).filter(|_| difference == Difference::Condition) {
            let note = format!("Ready is {} ({}). {}", ready.status, ready.reason, ready.message);
            self.publish(object, EventType::Normal, "Updated", &ready.reason, note.trim_end()).await;
        }
        if let (Progress::Unusable(why), false) = (&snapshot.progress, difference == Difference::Details) {
            self.publish(object, EventType::Warning, "InternalError", "StartCollection", why).await;
        }
        Ok(Next::After(DETAILS_INTERVAL))
    }
}

impl MetricReconciler {
    pub fn new(kind: Kind, permits: Permits, collectors: Arc<Collectors>, writer: Writer) -> Self {
        Self { kind, resource: kind.resource(), permits, collectors, writer, last_written: Mutex::default() }
    }

    /// The version makes it fail if anyone, such as a new leader, has written since we read the object.
    async fn write(&self, object: &DynamicObject, key: &Key, status: &Status) -> Result<(), HubError> {
        let api = kube::Api::<DynamicObject>::namespaced_with(
            self.writer.hub.clone(),
            &key.namespace,
            &self.resource,
        );
        let patch = Patch::Merge(
            json!({"metadata": {"resourceVersion": object.resource_version()}, "status": status}),
        );
        self.writer.status_writes.inc();
        hub::call_once(api.patch_status(&key.name, &PatchParams::default(), &patch)).await.map(drop)
    }

    /// Repeats with one reason and action fold into one Event. One that is lost is not worth another pass.
    async fn publish(
        &self,
        object: &DynamicObject,
        type_: EventType,
        reason: &str,
        action: &str,
        note: &str,
    ) {
        let note = Some(escape(note, MAX_NOTE_LENGTH));
        let event = Event { type_, reason: reason.into(), note, action: action.into(), secondary: None };
        if let Err(error) =
            hub::call_once(self.writer.events.publish(&event, &object.object_ref(&self.resource))).await
        {
            debug!(%error, "cannot publish an Event");
        }
    }
}
