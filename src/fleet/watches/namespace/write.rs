//! Our only write to a member: a target's `/scale`. It runs in the background, and only while we lead.

use std::sync::Arc;
use std::time::Duration;

use http::Method;
use prometheus_client::metrics::counter::Counter;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::info;

use super::parent::{POLL_INTERVAL, watched};
use super::{NamespaceCache, Subscription};
use crate::base::duration::doubled;
use crate::model::answer::Failure;
use crate::runtime::Leadership;
use crate::scaling::hpa::Target;
use crate::scaling::placement::{Found, Observed, Removal};

/// How long watches may take to show a write, and the pods that it removes.
const SHOWS_WITHIN: Duration = Duration::from_secs(3);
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
    /// It is tried as a dry run until it would succeed.
    Failed(Failure),
}

impl Write {
    pub fn due(&self) -> Option<Instant> {
        if let Stage::Done { until, .. } = self.stage { Some(until) } else { None }
    }

    pub fn is_over(&self, now: Instant) -> bool {
        self.due().is_some_and(|until| until <= now)
    }

    pub fn overlay(&mut self, found: &mut Found) {
        match &mut self.stage {
            Stage::Underway => (found.replicas, found.is_writing) = (self.count, true),
            Stage::Done { has_shown, .. } => {
                *has_shown |= found.replicas == self.count;
                found.replicas = if *has_shown { found.replicas } else { self.count };
            }
            Stage::Failed(failure) => return found.write_failure = Some(failure.clone()),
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
        let earlier = slot.write.as_ref().map_or(u32::MAX, |write| write.most_ready);
        let most_ready = earlier.min(match found.removal {
            _ if count >= found.replicas => u32::MAX,
            Removal::FromEachRevision => found.ready_at(count),
            _ => count,
        });
        let task =
            tokio::spawn(carry_out(Arc::clone(cache), Arc::clone(&self.target), path, count, writes.clone()));
        let write = Write { count, stage: Stage::Underway, most_ready, _task: AbortOnDropHandle::new(task) };
        slot.write.insert(Box::new(write)).overlay(found);
    }

    /// The count that a write that has failed is tried with from now on, since the member may allow some and not others.
    pub fn aim(&self, count: u32) {
        let mut slots = self.running.cache.slots.lock();
        if let Some(write) = slots.get_mut(&self.target).and_then(|slot| slot.write.as_mut())
            && matches!(write.stage, Stage::Failed(_))
        {
            write.count = count;
        }
    }
}

async fn carry_out(
    cache: Arc<NamespaceCache>,
    target: Arc<Target>,
    path: String,
    count: u32,
    writes: Writes,
) {
    let patch = async |count: u32, query: &str| {
        let _turn = cache.calls.acquire().await;
        let body = json!([{"op": "add", "path": "/spec/replicas", "value": count}]);
        cache.server.write(Method::PATCH, format!("{path}?fieldManager=fleet-metrics{query}"), &body).await
    };
    let set = |stage| {
        let mut aim = count;
        cache.edit(&target, |slot| {
            if let Some(write) = &mut slot.write {
                (write.stage, aim) = (stage, write.count);
            }
        });
        aim
    };
    let until_it_works = async {
        let Err(mut failure) = patch(count, "").await else {
            writes.done.inc();
            return if watched(&target).is_some() { SHOWS_WITHIN } else { SHOWS_WITHIN + POLL_INTERVAL };
        };
        writes.failed.inc();
        for doublings in 0.. {
            set(Stage::Failed(failure.clone()));
            sleep(doubled(FIRST_PAUSE, doublings, LONGEST_PAUSE)).await;
            match patch(set(Stage::Failed(failure.clone())), "&dryRun=All").await {
                // Its first wording stays, or each try might change the status.
                Err(again) if again.cause != failure.cause => failure = again,
                Err(_) => {}
                Ok(_) => break,
            }
        }
        Duration::ZERO
    };
    let shows_within = writes.leadership.while_held(until_it_works).await.unwrap_or_default();
    set(Stage::Done { until: Instant::now() + shows_within, has_shown: false });
}
