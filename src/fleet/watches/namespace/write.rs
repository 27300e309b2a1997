//! Writing a share to a member: as a target's `/scale`, or as its autoscaler's minimum. It runs in the background, and only while we lead.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use prometheus_client::metrics::counter::Counter;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use super::parent::{POLL_INTERVAL, watched};
use super::{NamespaceCache, Subscription};
use crate::base::duration::doubled;
use crate::cluster::objects::{ApiServer, FIELD_MANAGER, Key};
use crate::fleet::watches::minimum::{self, ScalerKind};
use crate::model::answer::Failure;
use crate::runtime::Leadership;
use crate::scaling::hpa::Target;
use crate::scaling::placement::{Found, Observed, OwnAutoscaler, Removal, Rival};

/// How long watches may take to show a write, and the pods that it removes.
const SHOWS_WITHIN: Duration = Duration::from_secs(3);
/// Admission webhooks may take 30 s.
const TIME_LIMIT: Duration = Duration::from_secs(35);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);

#[derive(Clone)]
pub struct Writes {
    pub leadership: Leadership,
    pub done: Counter,
    pub failed: Counter,
}

pub(super) struct Write {
    count: u32,
    is_minimum: bool,
    stage: Stage,
    /// Of the writes in a row that have failed: why, and how many.
    failures: Option<(Failure, u32)>,
    /// No more pods than this are taken to be ready, since those that a lowering removes may still look so.
    most_ready: u32,
    _task: AbortOnDropHandle<()>,
}

enum Destination {
    /// With its path.
    Scale(String),
    Minimum(ScalerKind, Key),
}

enum Stage {
    Underway,
    /// With until when it stands in for what the watch says, unless that has shown it.
    Done {
        until: Instant,
        has_shown: bool,
    },
    /// With when another may be tried.
    Failed(Instant),
}

impl Write {
    pub fn due(&self) -> Option<Instant> {
        match self.stage {
            Stage::Underway => None,
            Stage::Done { until, .. } | Stage::Failed(until) => Some(until),
        }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        matches!(self.stage, Stage::Done { until, .. } if until <= now)
    }

    pub fn overlay(&mut self, found: &mut Found, now: Instant) {
        let setting = match &mut found.rival {
            // An autoscaler has come since, and its minimum may well be writable.
            Some(Rival::Autoscaler(_)) if !self.is_minimum && self.failures.is_some() => return,
            _ if !self.is_minimum => &mut found.replicas,
            Some(Rival::Autoscaler(OwnAutoscaler { bounds: Ok(bounds), .. })) => {
                bounds.is_marked |= !matches!(self.stage, Stage::Failed(_));
                &mut bounds.minimum
            }
            _ => return,
        };
        found.write_failure = self.failures.as_ref().map(|(failure, _)| failure.clone());
        found.may_retry = matches!(self.stage, Stage::Failed(at) if at <= now);
        match &mut self.stage {
            Stage::Failed(_) => return,
            // A member that refuses is counted on only for what it has.
            Stage::Underway if self.failures.is_some() => found.is_writing = true,
            Stage::Underway => (*setting, found.is_writing) = (self.count, true),
            Stage::Done { has_shown, .. } => {
                *has_shown |= *setting == self.count;
                *setting = if *has_shown { *setting } else { self.count };
            }
        }
        if !self.is_minimum && matches!(found.removal, Removal::UnreadyFirst | Removal::FromEachRevision) {
            found.ready = found.ready.min(self.most_ready);
        }
    }
}

impl Subscription {
    /// What is observed has the new count from this moment on.
    pub fn write(&self, count: u32, is_minimum: bool, member: &Arc<str>, writes: &Writes) {
        let cache = &self.running.cache;
        let mut slots = cache.slots.lock();
        let Some(slot) = slots.get_mut(&self.target) else { return };
        let path =
            match (watched(&self.target), slot.polled.as_ref().and_then(|polled| polled.latest.as_ref())) {
                (Some(plural), _) => {
                    self.target.collection(&cache.namespace, plural).path_of(&[&self.target.name, "scale"])
                }
                (None, Some(Ok((_, path)))) => path.clone(),
                (None, _) => return,
            };
        let Some(Observed::Found(found)) = &mut slot.observed else { return };
        let (destination, from) = match &found.rival {
            Some(Rival::Autoscaler(OwnAutoscaler { is_scaled_object, name, bounds: Ok(bounds) }))
                if is_minimum =>
            {
                let kind = if *is_scaled_object { ScalerKind::ScaledObject } else { ScalerKind::Hpa };
                (
                    Destination::Minimum(
                        kind,
                        Key { namespace: cache.namespace.clone(), name: name.to_string() },
                    ),
                    bounds.minimum,
                )
            }
            None if !is_minimum => (Destination::Scale(path), found.replicas),
            // It has changed since the plan was made, which brings another.
            _ => return,
        };
        info!(%member, namespace = %cache.namespace, workload = %self.workload, from, to = count, is_minimum, "scaling");
        let earlier = slot
            .write
            .as_ref()
            .filter(|write| write.failures.is_none())
            .map_or(u32::MAX, |write| write.most_ready);
        let most_ready = earlier.min(match found.removal {
            _ if count >= found.replicas => u32::MAX,
            Removal::FromEachRevision => found.ready_at(count),
            _ => count,
        });
        let task = tokio::spawn(carry_out(
            Arc::clone(cache),
            Arc::clone(&self.target),
            destination,
            count,
            writes.clone(),
        ));
        let failures =
            slot.write.take().filter(|write| write.is_minimum == is_minimum).and_then(|write| write.failures);
        let write = Write {
            count,
            is_minimum,
            stage: Stage::Underway,
            failures,
            most_ready,
            _task: AbortOnDropHandle::new(task),
        };
        slot.write.insert(Box::new(write)).overlay(found, Instant::now());
    }
}

async fn carry_out(
    cache: Arc<NamespaceCache>,
    target: Arc<Target>,
    destination: Destination,
    count: u32,
    writes: Writes,
) {
    let patch = async {
        let _turn = cache.calls.acquire().await;
        let server = ApiServer { timeout: TIME_LIMIT.max(cache.server.timeout), ..cache.server.clone() };
        match &destination {
            Destination::Scale(path) => {
                let body = json!([{"op": "add", "path": "/spec/replicas", "value": count}]);
                server.write(Method::PATCH, format!("{path}?fieldManager={FIELD_MANAGER}"), &body).await
            }
            Destination::Minimum(kind, key) => {
                minimum::write(&server, *kind, key, Some((count, &cache.mark))).await
            }
        }
    };
    let ended = writes.leadership.while_held(Box::pin(patch)).await;
    cache.edit(&target, |slot| {
        let (Some(write), now) = (&mut slot.write, Instant::now()) else { return };
        let earlier = write.failures.take();
        write.stage = match ended {
            Some(Err(failure)) => {
                writes.failed.inc();
                let count = earlier.as_ref().map_or(0, |(_, count)| *count);
                // Its first wording stays, or each try might change the status.
                let first = earlier.map(|(first, _)| first).filter(|first| first.cause == failure.cause);
                write.failures = Some((first.unwrap_or(failure), count.saturating_add(1)));
                Stage::Failed(now + doubled(FIRST_PAUSE, count, LONGEST_PAUSE))
            }
            Some(Ok(_)) => {
                writes.done.inc();
                let polled = if watched(&target).is_some() { Duration::ZERO } else { POLL_INTERVAL };
                Stage::Done { until: now + SHOWS_WITHIN + polled, has_shown: false }
            }
            None => Stage::Done { until: now, has_shown: false },
        };
    });
}
