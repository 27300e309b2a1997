//! Keeping an object's collection in step with its spec, and its status in step with its collection.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::ApiResource;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::schema::FleetMetricStatus as Status;
use super::status::{self, Difference};
use super::{Kind, Permits};
use crate::base::text::escape;
use crate::cluster::objects::Key;
use crate::controllers::common::writer::{MAX_NOTE_LENGTH, Urgency, Writer};
use crate::model::answer::Failure;
use crate::providers::windows::{Collectors, Progress};
use crate::runtime::{Next, Queue, Reconciler, Stored, StoredStatus};

/// How often values are looked at, and the least time between writes that change nothing else.
const DETAILS_INTERVAL: Duration = Duration::from_secs(30);

pub struct MetricReconciler {
    kind: Kind,
    resource: ApiResource,
    permits: Permits,
    collectors: Arc<Collectors>,
    writer: Writer,
    last_written: Mutex<HashMap<Key, Instant>>,
}

impl StoredStatus for Status {}

impl Reconciler for MetricReconciler {
    type Status = Status;

    fn resource(&self) -> &ApiResource {
        &self.resource
    }

    fn queue(&self) -> &Queue {
        &self.collectors.changes
    }

    fn observe(&self, object: &Stored<Status>) {
        let plan = object
            .to_dynamic()
            .and_then(|object| self.kind.plan(&object, &self.permits))
            .map_err(|error| escape(&format!("{error:#}"), MAX_NOTE_LENGTH));
        self.collectors.set(Key::of(object), object.uid().unwrap_or_default(), object.labels().clone(), plan);
    }

    fn forget(&self, key: &Key) {
        self.collectors.remove(key);
        self.last_written.lock().remove(key);
    }

    fn listed(&self, result: Result<(), &Failure>) {
        self.collectors.listed(result.map_err(ToString::to_string));
    }

    async fn reconcile(&self, object: &Stored<Status>) -> anyhow::Result<Next> {
        let key = Key::of(object);
        let Some(snapshot) = self.collectors.snapshot(&key) else { return Ok(Next::Done) };
        let current = Status::clone(&object.status);
        let (wanted, difference) = status::wanted(self.kind, object.metadata.generation, &current, &snapshot);
        let too_soon =
            self.last_written.lock().get(&key).and_then(|at| DETAILS_INTERVAL.checked_sub(at.elapsed()));
        match (&difference, too_soon) {
            (Difference::None, _) => return Ok(Next::After(DETAILS_INTERVAL)),
            (Difference::Details, Some(wait)) => return Ok(Next::After(wait)),
            _ => {}
        }
        let about = self.writer.about(&self.resource, object);
        let urgency = if difference == Difference::Details { Urgency::Details } else { Urgency::News };
        if let ControlFlow::Break(next) = about.write_status(&wanted, urgency).await? {
            return Ok(next);
        }
        self.last_written.lock().insert(key, Instant::now());
        if let Some(ready) = status::ready(&wanted).filter(|_| difference == Difference::Condition) {
            about.announce(ready).await;
        }
        if let (Progress::Unusable(why), false) = (&snapshot.progress, difference == Difference::Details) {
            about.warn("InternalError", "StartCollection", why).await;
        }
        Ok(Next::After(DETAILS_INTERVAL))
    }
}

impl MetricReconciler {
    pub fn new(kind: Kind, permits: Permits, collectors: Arc<Collectors>, writer: Writer) -> Self {
        Self { kind, resource: kind.resource(), permits, collectors, writer, last_written: Mutex::default() }
    }
}
