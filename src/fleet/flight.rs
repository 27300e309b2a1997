//! Calls in progress. Equal queries share one, and a call that hangs stops being waited for.
//!
//! The caller that begins a call drives it. If that caller leaves, the call moves to a task of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::call::{Call, Delivery};
use super::member::Link;
use super::{Fleet, hang};
use crate::cluster::objects::within;
use crate::model::answer::{Cause, Coverage, Failure};

/// Callers that hang up leave their calls running, so the limit on requests does not bound these.
const MAX_FLIGHTS: usize = 1024;
/// How many calls to one member may be retried in the background.
const MAX_HANGING: usize = 64;
/// A call that hangs is retried until nobody has asked for it for this long: four HPA periods.
const INTEREST_LASTS: Duration = Duration::from_mins(1);

type Landed = Result<Arc<Delivery>, Failure>;

#[derive(Default)]
pub(super) struct Flights(Mutex<HashMap<Arc<Call>, Flight>>);

enum Flight {
    /// With the callers that have joined it.
    Underway(Vec<oneshot::Sender<Landed>>),
    Hanging {
        last_asked: Instant,
    },
}

/// The member's answer, from a call of our own or an equal one that is under way.
pub(super) async fn ask(fleet: &Arc<Fleet>, link: &Arc<Link>, call: &Arc<Call>) -> Landed {
    let hangs = || Failure::timeout(fleet.settings.member_timeout);
    let is_member_hanging = link.member.health.is_hanging(call.question.target.api());
    let joined = {
        let mut flights = link.flights.0.lock();
        let count = flights.len();
        match flights.get_mut(call) {
            Some(Flight::Underway(_)) if is_member_hanging => return Err(hangs()),
            Some(Flight::Underway(callers)) => {
                let (sender, receiver) = oneshot::channel();
                if callers.len() == callers.capacity() {
                    callers.retain(|caller| !caller.is_closed());
                }
                callers.push(sender);
                Some(receiver)
            }
            Some(Flight::Hanging { last_asked }) => {
                *last_asked = Instant::now();
                return Err(hangs());
            }
            None if is_member_hanging && count >= MAX_HANGING => return Err(hangs()),
            None if count >= MAX_FLIGHTS => {
                return Err(Failure::new(
                    Cause::Overloaded,
                    &format!("it has {count} calls of ours unanswered"),
                ));
            }
            None => {
                flights.insert(Arc::clone(call), Flight::Underway(Vec::new()));
                None
            }
        }
    };
    if let Some(landing) = joined {
        return landing
            .await
            .unwrap_or_else(|_| Err(Failure::new(Cause::Unreachable, "the call was abandoned")));
    }
    let task =
        Task { fleet: Arc::clone(fleet), link: Arc::clone(link), call: Arc::clone(call), has_entry: true };
    let mut driven = Driven(Some(Box::pin(task.fly())));
    // The call is made all the same, as it may be the one that finds the member back.
    let Some(flight) = driven.0.as_mut().filter(|_| !is_member_hanging) else { return Err(hangs()) };
    let landed = flight.await;
    driven.0 = None;
    landed
}

/// A call that carries on in the background if it is dropped unfinished.
struct Driven(Option<BoxFuture<'static, Landed>>);

impl Drop for Driven {
    fn drop(&mut self) {
        if let Some(flight) = self.0.take()
            && !std::thread::panicking()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(flight);
        }
    }
}

/// Owns one entry of [`Flights`], and removes it however the call ends.
struct Task {
    fleet: Arc<Fleet>,
    link: Arc<Link>,
    call: Arc<Call>,
    has_entry: bool,
}

impl Task {
    async fn fly(mut self) -> Landed {
        let limit = self.fleet.settings.member_timeout;
        let start = Instant::now();
        let result = self.attempt(limit).await;
        let lacks_members = match &result {
            Ok((delivery, _)) => delivery.answer.coverage != Coverage::Whole,
            Err(failure) => failure.cause == Cause::Status,
        };
        // A caller's hurry counts against no member, and what it cut short must not be held for others.
        let landed = if lacks_members && self.call.was_cut_short(&self.fleet, start.elapsed()) {
            result.map(|(delivery, _)| Arc::new(delivery))
        } else {
            self.record(result)
        };
        if let Some(Flight::Underway(callers)) = self.land(landed.as_ref().is_err_and(Failure::is_timeout)) {
            for caller in callers {
                _ = caller.send(landed.clone());
            }
        }
        if self.has_entry {
            tokio::spawn(self.outlast_hang());
        }
        landed
    }

    /// Takes the entry out. If the call hangs and there is room, one that says so takes its place.
    fn land(&mut self, has_timed_out: bool) -> Option<Flight> {
        let mut flights = self.link.flights.0.lock();
        let is_hanging = |flight: &&Flight| matches!(flight, Flight::Hanging { .. });
        self.has_entry = has_timed_out && flights.values().filter(is_hanging).count() < MAX_HANGING;
        if self.has_entry {
            flights.insert(Arc::clone(&self.call), Flight::Hanging { last_asked: Instant::now() })
        } else {
            flights.remove(&self.call)
        }
    }

    async fn outlast_hang(self) {
        let limit = self.fleet.settings.member_timeout;
        self.link.doubt[self.call.question.target.api()].notify_one();
        tokio::select! {
            ended = Box::pin(hang::outlast(limit, |limit| self.attempt(limit))) => drop(self.record(ended)),
            () = self.interest_lost() => {}
            () = self.link.retired.cancelled() => {}
        }
    }

    async fn attempt(&self, limit: Duration) -> Result<(Delivery, Duration), Failure> {
        let start = Instant::now();
        let delivery = within(limit, self.call.make(&self.fleet, &self.link)).await?;
        Ok((delivery, start.elapsed()))
    }

    fn record(&self, result: Result<(Delivery, Duration), Failure>) -> Landed {
        let (member, question) = (&self.link.member, &self.call.question);
        match &result {
            Ok((delivery, took)) => {
                self.fleet.held.replace(member.id, question, &delivery.answer);
                member.latency.observe(took.as_secs_f64());
            }
            Err(failure) => _ = member.failures(failure.cause).inc(),
        }
        if member.health.record_call(question, result.as_ref().map(|(_, took)| *took)) {
            self.link.doubt[question.target.api()].notify_one();
        }
        result.map(|(delivery, _)| Arc::new(delivery))
    }

    async fn interest_lost(&self) {
        let remaining = || match self.link.flights.0.lock().get(&self.call) {
            Some(Flight::Hanging { last_asked }) => INTEREST_LASTS.saturating_sub(last_asked.elapsed()),
            _ => Duration::ZERO,
        };
        while let Some(wait) = Some(remaining()).filter(|wait| !wait.is_zero()) {
            sleep(wait).await;
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if self.has_entry {
            self.link.flights.0.lock().remove(&self.call);
        }
    }
}
