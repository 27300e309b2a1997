//! Making the calls that a member's state admits, and handing each result to all who wait for it.
//!
//! The caller that begins a call drives it. If that caller leaves, the call moves to a task of its own.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::call::{Call, Called, Delivery, Form};
use super::connection::Connection;
use super::dialer::Dialer;
use super::identity::ClusterId;
use super::member::Locked;
use super::state::{Admission, CallEnd};
use super::{Fleet, hang};
use crate::base::moment::Moment;
use crate::cluster::objects::within;
use crate::model::answer::{Cause, Coverage, Failure};

/// The member's answer, from a call of our own or an equal one that is underway. It is held for `cluster`.
pub(super) async fn ask<D: Dialer>(
    fleet: &Arc<Fleet>,
    cluster: ClusterId,
    connection: &Arc<Connection<D>>,
    call: &Arc<Call>,
) -> Called {
    let (admission, result) = connection.member.apply(|locked, now| {
        let admission = locked.state.on_query(call, now);
        let result = (admission == Admission::Join).then(|| join(locked, call));
        (admission, result)
    });
    let begin = || {
        let (fleet, connection, call) = (Arc::clone(fleet), Arc::clone(connection), Arc::clone(call));
        SpawnOnDrop(Some(Box::pin(OpenCall { fleet, cluster, connection, call, is_open: true }.make())))
    };
    let called = match (admission, result) {
        (Admission::Refuse(failure), _) => Some(Err(failure)),
        (Admission::CallInBackground(failure), _) => {
            drop(begin());
            Some(Err(failure))
        }
        (_, Some(result)) => result.await.ok(),
        (_, None) => begin().finish().await,
    };
    called.unwrap_or_else(|| Err(Failure::new(Cause::Unreachable, "the call was abandoned")))
}

fn join(locked: &mut Locked, call: &Arc<Call>) -> oneshot::Receiver<Called> {
    let (callers, (sender, receiver)) =
        (locked.joined.entry(Arc::clone(call)).or_default(), oneshot::channel());
    if callers.len() == callers.capacity() {
        callers.retain(|caller| !caller.is_closed());
    }
    callers.push(sender);
    receiver
}

/// A call that carries on in the background if it is dropped unfinished.
struct SpawnOnDrop(Option<BoxFuture<'static, Called>>);

impl SpawnOnDrop {
    async fn finish(mut self) -> Option<Called> {
        let called = self.0.as_mut()?.await;
        self.0 = None;
        Some(called)
    }
}

impl Drop for SpawnOnDrop {
    fn drop(&mut self) {
        if let Some(call) = self.0.take()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(call);
        }
    }
}

/// A call that the member's state knows of. The state is told of its end, however that comes.
struct OpenCall<D> {
    fleet: Arc<Fleet>,
    cluster: ClusterId,
    connection: Arc<Connection<D>>,
    call: Arc<Call>,
    is_open: bool,
}

type Attempt = Result<(Delivery, Duration), Failure>;

impl<D: Dialer> OpenCall<D> {
    async fn make(mut self) -> Called {
        let (limit, start) = (self.fleet.settings.member_timeout, Instant::now());
        let attempt = self.attempt(limit).await;
        let lacks_members = match &attempt {
            Ok((delivery, _)) => delivery.answer.coverage != Coverage::Whole,
            Err(failure) => failure.cause == Cause::Status,
        };
        // A caller's hurry counts against no member, and what it cut short must not be held for others.
        let is_void = lacks_members && self.call.was_cut_short(limit, start.elapsed());
        let called = self.end(attempt, is_void);
        if self.is_open {
            tokio::spawn(self.retry());
        }
        called
    }

    async fn retry(mut self) {
        let limit = self.fleet.settings.member_timeout;
        let interest = async {
            let member = &self.connection.member;
            while let Some(end) = member.read(|state| state.retry_until(&self.call, Instant::now())) {
                sleep_until(end).await;
            }
        };
        let attempt = tokio::select! {
            attempt = Box::pin(hang::outlast(limit, |limit| self.attempt(limit))) => attempt,
            () = interest => return,
            () = self.connection.retired.cancelled() => return,
        };
        drop(self.end(attempt, false));
    }

    async fn attempt(&self, limit: Duration) -> Attempt {
        let (connection, start) = (&self.connection, Instant::now());
        let exchange = async {
            let delivery = connection.dialer.call(&self.call, || self.reprobe()).await?;
            if let Form::NotFound(not_found) = delivery.form {
                connection.confirm(not_found).await?;
            }
            Ok((delivery, start.elapsed()))
        };
        let attempt = within(limit, exchange).await;
        if let Err(failure) = &attempt {
            connection.look_into(failure, self.fleet.settings.member_timeout).await;
        }
        attempt
    }

    fn reprobe(&self) {
        self.connection.reprobe[self.call.question.target.api()].notify_one();
    }

    /// The call stays open only if it is to be retried.
    fn end(&mut self, attempt: Attempt, is_void: bool) -> Called {
        let (member, call) = (&self.connection.member, &self.call);
        let end = match &attempt {
            _ if is_void => CallEnd::Void,
            Ok((delivery, took)) => {
                self.fleet.memory.hold(self.cluster, &call.question, &delivery.answer, Moment::now());
                member.counters.load().latency.observe(took.as_secs_f64());
                CallEnd::Answered { took: *took }
            }
            Err(failure) => {
                member.counters.load().failures(failure.cause).inc();
                CallEnd::Failed(failure)
            }
        };
        let (after, callers) = member.apply(|Locked { state, joined }, now| {
            (state.on_call_end(call, end, now), if joined.is_empty() { None } else { joined.remove(call) })
        });
        self.is_open = after.retry;
        if after.reprobe {
            self.reprobe();
        }
        let called = attempt.map(|(delivery, _)| Arc::new(delivery));
        for caller in callers.into_iter().flatten() {
            _ = caller.send(called.clone());
        }
        called
    }
}

impl<D> Drop for OpenCall<D> {
    fn drop(&mut self) {
        if self.is_open {
            self.connection.member.apply(|Locked { state, joined }, now| {
                state.on_call_end(&self.call, CallEnd::Void, now);
                joined.remove(&self.call);
            });
        }
    }
}
