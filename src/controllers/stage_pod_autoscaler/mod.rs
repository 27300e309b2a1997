//! Knative's StagePodAutoscaler, from the PodAutoscaler and pods of the hub alone: the rollout orchestrator
//! force-deletes local pods on these counts.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use kube::api::{ApiResource, GroupVersionKind};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Writer;
use super::common::tracker::{RESYNC_INTERVAL, Tracker, Trackers};
use crate::cluster::objects::{ApiServer, Key};
use crate::controllers::common::writer::Urgency;
use crate::fleet::watches::replicas::{AutoscalerKind, Reader, Reading, Scale, Watches};
use crate::model::answer::Failure;
use crate::model::condition::{Condition, Convention, READY, Truth};
use crate::runtime::{Leadership, Next, Queue, Reconciler, Stored, StoredStatus};

const STAGE_READY: &str = "PodAutoscalerStageReady";
const NOT_READY: &str = "PodAutoscalerStageNotReady";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    observed_generation: Option<i64>,
    desired_scale: Option<i32>,
    actual_scale: Option<i32>,
    replicas_terminating: Option<i32>,
    conditions: Vec<Condition>,
}

pub struct StageReconciler {
    resource: ApiResource,
    hub: ApiServer,
    writer: Writer,
    watches: Arc<Watches>,
    trackers: Trackers,
    /// Every object has an entry, and on the leader a tracker.
    scales: Mutex<HashMap<Key, Option<Tracker<(), Reading>>>>,
}

impl StageReconciler {
    pub fn new(hub: ApiServer, writer: Writer, leadership: Leadership) -> Self {
        Self {
            resource: ApiResource::from_gvk(&GroupVersionKind::gvk(
                "serving.knative.dev",
                "v1",
                "StagePodAutoscaler",
            )),
            hub,
            writer,
            watches: Arc::default(),
            trackers: Trackers::new(leadership),
            scales: Mutex::default(),
        }
    }

    fn reading(&self, key: &Key) -> Option<Reading> {
        let mut scales = self.scales.lock();
        let old = scales.get_mut(key)?.take();
        let tracker = self.trackers.keep(old, key, (), |(), report| {
            Reader::new(&self.watches, self.hub.clone(), key.clone(), AutoscalerKind::PodAutoscaler)
                .follow(report)
        });
        scales.get_mut(key)?.insert(tracker).latest()
    }
}

impl StoredStatus for Status {}

impl Reconciler for StageReconciler {
    type Status = Status;

    fn resource(&self) -> &ApiResource {
        &self.resource
    }

    fn queue(&self) -> &Queue {
        &self.trackers.queue
    }

    fn observe(&self, object: &Stored<Status>) {
        self.scales.lock().entry(Key::of(object)).or_default();
    }

    fn forget(&self, key: &Key) {
        self.scales.lock().remove(key);
    }

    async fn reconcile(&self, object: &Stored<Status>) -> anyhow::Result<Next> {
        let key = Key::of(object);
        let Some(reading) = self.reading(&key) else { return Ok(Next::After(RESYNC_INTERVAL)) };
        let current = Status::clone(&object.status);
        let (wanted, failure) = wanted(&current, object.metadata.generation, &reading);
        if wanted != current
            && let ControlFlow::Break(next) =
                self.writer.about(&self.resource, object).write_status(&wanted, Urgency::News).await?
        {
            return Ok(next);
        }
        let Some(failure) = failure else { return Ok(Next::After(RESYNC_INTERVAL)) };
        Err(anyhow!("{failure}"))
            .with_context(|| format!("cannot read the scale of {}/{}", key.namespace, key.name))
    }
}

/// Upstream's table. A failure asks for a retry.
fn wanted<'a>(
    current: &Status,
    generation: Option<i64>,
    reading: &'a Reading,
) -> (Status, Option<&'a Failure>) {
    let mut status = Status { observed_generation: generation, ..current.clone() };
    let (why_not_ready, failure) = match reading {
        Reading::Absent => (Some("there is no PodAutoscaler of this name".to_owned()), None),
        Reading::Failed(failure) => {
            (Some(format!("cannot read the PodAutoscaler: {failure}")), Some(failure))
        }
        Reading::Found(Scale { terminating: Err(failure), .. }) => return (current.clone(), Some(failure)),
        Reading::Found(Scale { desired, actual, terminating: Ok(terminating) }) => {
            status.replicas_terminating = Some(*terminating);
            let has_both = desired.is_some() && actual.is_some();
            if has_both {
                (status.desired_scale, status.actual_scale) = (*desired, *actual);
            }
            ((!has_both).then(|| "the PodAutoscaler's desiredScale or actualScale is not set".into()), None)
        }
    };
    let condition = |r#type| match &why_not_ready {
        Some(message) => Condition::new(r#type, Truth::Unknown, NOT_READY, message),
        None => Condition::new(r#type, Truth::True, "", ""),
    };
    status.conditions = [STAGE_READY, READY]
        .map(|r#type| condition(r#type).succeeding(&current.conditions, Convention::Knative))
        .into();
    (status, failure)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_of_upstreams_table() {
        let found = |desired, actual, terminating| Reading::Found(Scale { desired, actual, terminating });
        let (before, _) = wanted(&Status::default(), Some(1), &found(Some(4), Some(3), Ok(2)));
        for (reading, truth, numbers, is_retried) in [
            (Reading::Absent, Truth::Unknown, [4, 3, 2], false),
            (Reading::Failed(Failure::not_reached()), Truth::Unknown, [4, 3, 2], true),
            (found(Some(9), None, Err(Failure::not_reached())), Truth::True, [4, 3, 2], true),
            (found(Some(9), None, Ok(0)), Truth::Unknown, [4, 3, 0], false),
            (found(None, Some(9), Ok(1)), Truth::Unknown, [4, 3, 1], false),
            (found(Some(-1), Some(0), Ok(0)), Truth::True, [-1, 0, 0], false),
        ] {
            let (status, failure) = wanted(&before, Some(1), &reading);
            let reason = if truth == Truth::True { "" } else { NOT_READY };
            let conditions: Vec<_> =
                status.conditions.iter().map(|c| (&*c.r#type, c.status, &*c.reason)).collect();
            assert_eq!(conditions, [(STAGE_READY, truth, reason), (READY, truth, reason)], "{reading:?}");
            assert_eq!(
                [status.desired_scale, status.actual_scale, status.replicas_terminating],
                numbers.map(Some)
            );
            assert_eq!(failure.is_some(), is_retried, "{reading:?}");
        }
    }
}
