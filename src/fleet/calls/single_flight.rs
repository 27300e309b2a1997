//! Making the calls that a member's state admits, and handing each result to all who wait for it.
//!
//! The caller that begins a call drives it. If that caller leaves, the call moves to a task of its own.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::call::{Call, Called, Delivery, Form};
use super::connection::Connection;
use super::dialer::Dialer;
use super::permit::Permit;
use crate::base::fair::{Limit, Owner, Tenant};
use crate::base::moment::Moment;
use crate::cluster::objects::within;
use crate::fleet::Fleet;
use crate::fleet::members::identity::ClusterKey;
use crate::fleet::members::member::Locked;
use crate::fleet::members::state::{Admission, CallEnd, Wait};
use crate::model::answer::{Cause, Coverage, Failure};

/// The member's answer, from a call of our own or an equal one that is underway. It is held for `cluster`, if
/// one is given.
pub(in crate::fleet) async fn ask<D: Dialer>(
    fleet: &Arc<Fleet>,
    cluster: Option<ClusterKey>,
    connection: &Arc<Connection<D>>,
    call: &Arc<Call>,
    permit: &Arc<Permit>,
) -> Called {
    let (admission, joined) = connection.member.apply(|locked, now| {
        let admission = locked.state.on_query(call, now);
        let joined = matches!(admission, Admission::Join(_)).then(|| join(locked, call));
        (admission, joined)
    });
    let wait = match admission {
        Admission::Call(wait) | Admission::Join(wait) => wait,
        Admission::Refuse(failure) => {
            connection.member.counters.load().spared.inc_by(failure.is_strain().into());
            return Err(failure);
        }
    };
    let called = async {
        if let Some(joined) = joined {
            // Its sender goes only if the query that began the call had to give way.
            return joined.await.unwrap_or_else(|_| Err(Failure::crowded(Limit::Calls)));
        }
        let (fleet, connection, call) = (Arc::clone(fleet), Arc::clone(connection), Arc::clone(call));
        let open = OpenCall { fleet, cluster, connection, call, is_open: true };
        let mut begun = SpawnOnDrop { call: None, permit };
        let called = begun.call.insert(Box::pin(open.make(permit.tenant.clone(), permit.owner))).await;
        begun.call = None;
        called
    };
    match wait {
        Wait::ToTheEnd => called.await,
        Wait::Until(end) => Box::pin(timeout_at(end, called))
            .await
            .unwrap_or_else(|_| Err(Failure::timeout(fleet.settings.member_timeout))),
    }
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

/// A call that carries on in the background if it is dropped unfinished, for as long as its permit holds.
struct SpawnOnDrop<'a> {
    call: Option<BoxFuture<'static, Called>>,
    permit: &'a Arc<Permit>,
}

impl Drop for SpawnOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(call) = self.call.take()
            && !std::thread::panicking()
            && !self.permit.claim.is_revoked()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let permit = Arc::clone(self.permit);
            runtime.spawn(async move { drop(permit.claim.guard(call).await) });
        }
    }
}

/// A call that the member's state knows of. The state is told of its end, however that comes.
struct OpenCall<D> {
    fleet: Arc<Fleet>,
    cluster: Option<ClusterKey>,
    connection: Arc<Connection<D>>,
    call: Arc<Call>,
    is_open: bool,
}

type Attempt = Result<(Delivery, Duration), Failure>;

impl<D: Dialer> OpenCall<D> {
    async fn make(mut self, tenant: Tenant, payer: Owner) -> Called {
        let (limit, start) = (self.fleet.settings.member_timeout, Instant::now());
        let mut attempt = self.attempt(limit, payer).await;
        if let Err(failure) = &mut attempt {
            failure.crowded_at.take_if(|_| self.connection.member.read(|state| state.floods(Instant::now())));
        }
        let lacks_members = match &attempt {
            Ok((delivery, _)) => delivery.answer.coverage != Coverage::Whole,
            Err(failure) => failure.cause == Cause::Status,
        };
        // A caller's hurry counts against no member, and what it cut short must not be held for others.
        let is_void = lacks_members && self.call.was_cut_short(limit, start.elapsed())
            || attempt.as_ref().is_err_and(|failure| failure.crowded_at.is_some());
        self.end(attempt, is_void, &tenant)
    }

    async fn attempt(&self, limit: Duration, payer: Owner) -> Attempt {
        let (connection, start) = (&self.connection, Instant::now());
        let exchange = async {
            let delivery = connection.dialer.call(&self.call, payer, || self.reprobe()).await?;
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
        self.connection.reprobe[self.call.member_query.target.api()].notify_one();
    }

    fn end(&mut self, attempt: Attempt, is_void: bool, tenant: &Tenant) -> Called {
        let (member, call) = (&self.connection.member, &self.call);
        let end = match &attempt {
            _ if is_void => CallEnd::Void,
            Ok((delivery, took)) => {
                if let Some(cluster) = self.cluster.filter(|_| call.is_held) {
                    self.fleet.cache.hold(
                        cluster,
                        &call.member_query,
                        &delivery.answer,
                        Some(tenant),
                        Moment::now(),
                    );
                }
                member.counters.load().latency.observe(took.as_secs_f64());
                CallEnd::Answered { took: *took }
            }
            Err(failure) => {
                member.counters.load().failures(failure.cause).inc();
                CallEnd::Failed { failure, jitter: fastrand::f64() }
            }
        };
        let (after, callers) = member.apply(|Locked { state, joined }, now| {
            (state.on_call_end(call, end, now), if joined.is_empty() { None } else { joined.remove(call) })
        });
        self.is_open = false;
        if after.check {
            let (api, timeout) = (call.member_query.target.api(), self.fleet.settings.member_timeout);
            tokio::spawn(Arc::clone(&self.connection).check_strain(api, timeout));
        }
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
