//! Our only write to a member: a target's `/scale`. It runs in the background, and only while we lead.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use prometheus_client::metrics::counter::Counter;
use serde_json::json;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use super::claims::FIELD_MANAGER;
use super::parent::{POLL_INTERVAL, watched};
use super::{NamespaceCache, Subscription};
use crate::base::duration::doubled;
use crate::cluster::objects::ApiServer;
use crate::model::answer::Failure;
use crate::runtime::Leadership;
use crate::scaling::hpa::Target;
use crate::scaling::placement::{Found, Observed, Removal};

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
    stage: Stage,
    /// Of the writes in a row that have failed: why, and how many.
    failures: Option<(Failure, u32)>,
    /// No more pods than this are taken to be ready, since those that a lowering removes may still look so.
    most_ready: u32,
    _task: AbortOnDropHandle<()>,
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
        found.write_failure = self.failures.as_ref().map(|(failure, _)| failure.clone());
        found.may_retry = matches!(self.stage, Stage::Failed(at) if at <= now);
        match &mut self.stage {
            Stage::Failed(_) => return,
            // A member that refuses is counted on only for what it has.
            Stage::Underway if self.failures.is_some() => found.is_writing = true,
            Stage::Underway => (found.replicas, found.is_writing) = (self.count, true),
            Stage::Done { has_shown, .. } => {
                *has_shown |= found.replicas == self.count;
                found.replicas = if *has_shown { found.replicas } else { self.count };
            }
        }
        if matches!(found.removal, Removal::UnreadyFirst | Removal::FromEachRevision) {
            found.ready = found.ready.min(self.most_ready);
        }
    }
}

impl Subscription {
    /// What is observed has the new count from this moment on.
    pub fn write(&self, count: u32, member: &Arc<str>, writes: &Writes) {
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
        info!(%member, namespace = %cache.namespace, workload = %self.workload, from = found.replicas, to = count, "scaling");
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
        let task =
            tokio::spawn(carry_out(Arc::clone(cache), Arc::clone(&self.target), path, count, writes.clone()));
        let failures = slot.write.take().and_then(|write| write.failures);
        let write = Write {
            count,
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
    path: String,
    count: u32,
    writes: Writes,
) {
    let patch = async {
        let _turn = cache.calls.acquire().await;
        let body = json!([{"op": "add", "path": "/spec/replicas", "value": count}]);
        let server = ApiServer { timeout: TIME_LIMIT.max(cache.server.timeout), ..cache.server.clone() };
        server.write(Method::PATCH, format!("{path}?fieldManager={FIELD_MANAGER}"), &body).await
    };
    let ended = writes.leadership.while_held(patch).await;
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
