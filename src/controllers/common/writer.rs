//! Our writes to the hub: statuses, and the Events that follow from them. They take turns, so that neither many
//! objects nor busy members can load the hub.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder, Reporter};
use kube::{Resource, ResourceExt};
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::json;
use tokio::time::Instant;
use tracing::debug;

use crate::base::fair::{FairRateLimiter, Limit, Refusals, Tenant, id_of};
use crate::base::text::escape;
use crate::cluster::hub::{self, HubError};
use crate::cluster::objects::Key;
use crate::model::condition::Condition;
use crate::runtime::{Next, Stored, StoredStatus};

/// The API server allows 1 kB.
pub const MAX_NOTE_LENGTH: usize = 1000;

const REPORTS_PER_SECOND: f64 = 15.0;
const DECISIONS_PER_SECOND: f64 = 50.0;

/// How much hangs on a status being written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Urgency {
    /// Only numbers or messages differ.
    Details,
    /// A condition does. It waits behind no details.
    News,
    /// No member is written until it is, so it has a rate of its own.
    Decision,
}

#[derive(Clone)]
pub struct Writer {
    hub: kube::Client,
    events: Recorder,
    status_writes: Counter,
    /// For reports, and for decisions.
    turns: Arc<Mutex<[FairRateLimiter; 2]>>,
    refusals: Arc<Refusals>,
}

/// Writes that concern one object.
pub struct About<'a, S> {
    writer: &'a Writer,
    resource: &'a ApiResource,
    object: &'a Stored<S>,
}

impl Writer {
    pub fn new(hub: kube::Client, instance: &str, status_writes: Counter, refusals: Arc<Refusals>) -> Self {
        let turns = Arc::new(Mutex::new(
            [REPORTS_PER_SECOND, DECISIONS_PER_SECOND].map(|rate| FairRateLimiter::new(rate, Instant::now())),
        ));
        let reporter =
            Reporter { controller: env!("CARGO_PKG_NAME").into(), instance: Some(instance.into()) };
        Self { events: Recorder::new(hub.clone(), reporter), hub, status_writes, turns, refusals }
    }

    pub fn about<'a, S>(&'a self, resource: &'a ApiResource, object: &'a Stored<S>) -> About<'a, S> {
        About { writer: self, resource, object }
    }
}

impl<S: StoredStatus> About<'_, S> {
    /// Or how long to wait for it.
    pub fn take_turn(&self, urgency: Urgency) -> Result<(), Duration> {
        let Key { namespace, name } = Key::of(self.object);
        let (flow, key) = (id_of((&namespace, urgency)), id_of((&self.resource.kind, name)));
        let turn = self.writer.turns.lock()[usize::from(urgency == Urgency::Decision)].take(
            flow,
            key,
            Instant::now(),
        );
        turn.inspect_err(|_| self.writer.refusals.count(Limit::HubWrites, &Tenant::objects_in(&namespace)))
    }

    /// Breaks, with how the pass should end, if it must wait for its turn. Likewise if the object has gone or has
    /// changed since we read it, so an old leader cannot overwrite a new one.
    /// It continues with the version that the object then has.
    pub async fn write_status(
        &self,
        status: &S,
        urgency: Urgency,
    ) -> anyhow::Result<ControlFlow<Next, Option<String>>> {
        if let Err(wait) = self.take_turn(urgency) {
            return Ok(ControlFlow::Break(Next::After(wait)));
        }
        let Key { namespace, name } = Key::of(self.object);
        let api = self.api();
        let metadata = json!({"resourceVersion": self.object.resource_version()});
        let patch = Patch::Merge(json!({"metadata": metadata, "status": status}));
        self.writer.status_writes.inc();
        match hub::call_once(Box::pin(api.patch_status(&name, &PatchParams::default(), &patch))).await {
            Ok(stored) => Ok(ControlFlow::Continue(stored.resource_version())),
            // Our copy is behind, and the watch is about to say so.
            Err(error) if error.is_conflict() => Ok(ControlFlow::Break(Next::Requeue)),
            Err(error) if error.is_not_found() => Ok(ControlFlow::Break(Next::Done)),
            Err(error) => {
                self.warn("UpdateFailed", "UpdateStatus", &error.to_string()).await;
                Err(error).with_context(|| format!("cannot write the status of {namespace}/{name}"))
            }
        }
    }

    /// Sets the object's own replica count, unless it has changed since we read it, or it is not its turn.
    pub async fn write_scale(&self, replicas: u32) -> anyhow::Result<()> {
        if self.take_turn(Urgency::Decision).is_err() {
            return Ok(());
        }
        let patch = json!({"metadata": {"resourceVersion": self.object.resource_version()}, "spec": {"replicas": replicas}});
        let key = Key::of(self.object);
        let written = hub::call_once(Box::pin(self.api().patch_scale(
            &key.name,
            &PatchParams::default(),
            &Patch::Merge(patch),
        )))
        .await;
        self.unless_outdated(written.map(drop), "Scale").await
    }

    /// Adds or removes a finalizer, likewise.
    pub async fn write_finalizer(&self, name: &str, is_wanted: bool) -> anyhow::Result<()> {
        if self.take_turn(Urgency::Decision).is_err() {
            return Ok(());
        }
        let others = self.object.finalizers().iter().map(String::as_str).filter(|other| *other != name);
        let finalizers: Vec<_> = others.chain(is_wanted.then_some(name)).collect();
        let patch = json!({"metadata": {"resourceVersion": self.object.resource_version(), "finalizers": finalizers}});
        let key = Key::of(self.object);
        let written = hub::call_once(Box::pin(self.api().patch(
            &key.name,
            &PatchParams::default(),
            &Patch::Merge(patch),
        )))
        .await;
        self.unless_outdated(written.map(drop), "Finalizers").await
    }

    fn api(&self) -> kube::Api<DynamicObject> {
        kube::Api::namespaced_with(self.writer.hub.clone(), &Key::of(self.object).namespace, self.resource)
    }

    async fn unless_outdated(&self, written: Result<(), HubError>, part: &str) -> anyhow::Result<()> {
        let Some(error) = written.err().filter(|error| !error.is_conflict() && !error.is_not_found()) else {
            return Ok(());
        };
        self.warn("UpdateFailed", &format!("Update{part}"), &error.to_string()).await;
        let Key { namespace, name } = Key::of(self.object);
        Err(error).with_context(|| format!("cannot write the {} of {namespace}/{name}", part.to_lowercase()))
    }

    pub async fn announce(&self, Condition { r#type, status, reason, message, .. }: &Condition) {
        let note = format!("{type} is {status:?} ({reason}). {message}");
        self.publish(EventType::Normal, "Updated", reason, note.trim_end()).await;
    }

    pub async fn warn(&self, reason: &str, action: &str, note: &str) {
        self.publish(EventType::Warning, reason, action, note).await;
    }

    /// Repeats with one reason and action fold into one Event. One that is lost is not worth another pass.
    pub async fn publish(&self, type_: EventType, reason: &str, action: &str, note: &str) {
        let note = Some(escape(note, MAX_NOTE_LENGTH));
        let event = Event { type_, reason: reason.into(), note, action: action.into(), secondary: None };
        let reference = self.object.object_ref(self.resource);
        if let Err(error) = hub::call_once(Box::pin(self.writer.events.publish(&event, &reference))).await {
            debug!(%error, "cannot publish an Event");
        }
    }
}
