//! Calls in progress. Equal queries share one, and a call that hangs stops being waited for.
//!
//! Each runs in a task of its own, so it is unaffected by the callers that come and go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::Shared;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::call::{Call, Delivery};
use super::member::Link;
use super::{Fleet, hang};
use crate::answer::{Cause, Coverage, Failure};
use crate::remote::within;

/// Callers that hang up leave their calls running, so the limit on requests does not bound these.
const MAX_FLIGHTS: usize = 1024;
/// How many calls to one member may be retried in the background.
const MAX_HANGING: usize = 64;
/// A call that hangs is retried until nobody has asked for it for this long: four HPA periods.
const INTEREST_LASTS: Duration = Duration::from_mins(1);

type Landed = Result<Arc<Delivery>, Failure>;

#[derive(Default)]
pub(super) struct Flights(Mutex<HashMap<Call, Flight>>);

enum Flight {
    Underway(Shared<oneshot::Receiver<Landed>>),
    Hanging { last_asked: Instant },
}

/// The member's answer, from a call of our own or an equal one that is under way.
pub(super) async fn ask(fleet: &Arc<Fleet>, link: &Arc<Link>, call: Call) -> Landed {
    let hangs = || Failure::timeout(fleet.settings.member_timeout);
    let is_member_hanging = link.member.health.is_hanging(call.question.target.api());
    let landing = {
        let mut flights = link.flights.0.lock();
        let count = flights.len();
        match flights.get_mut(&call) {
            Some(Flight::Underway(landing)) => landing.clone(),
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
                let (sender, receiver) = oneshot::channel();
                let landing = receiver.shared();
                flights.insert(call.clone(), Flight::Underway(landing.clone()));
                let task = Task { fleet: Arc::clone(fleet), link: Arc::clone(link), call };
                drop(flights);
                tokio::spawn(task.fly(sender));
                landing
            }
        }
    };
    // The call is made all the same, as it may be the one that finds the member back.
    if is_member_hanging {
        return Err(hangs());
    }
    landing.await.unwrap_or_else(|_| Err(Failure::new(Cause::Unreachable, "the call was abandoned")))
}

/// Owns one entry of [`Flights`], and removes it however the task ends.
struct Task {
    fleet: Arc<Fleet>,
    link: Arc<Link>,
    call: Call,
}

impl Task {
    async fn fly(self, waiting: oneshot::Sender<Landed>) {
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
        // Sending fails only if every caller has left.
        if !(landed.as_ref().is_err_and(Failure::is_timeout) && self.mark_hanging()) {
            drop(self);
            return drop(waiting.send(landed));
        }
        drop(waiting.send(landed));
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

    fn mark_hanging(&self) -> bool {
        let mut flights = self.link.flights.0.lock();
        let has_room =
            flights.values().filter(|flight| matches!(flight, Flight::Hanging { .. })).count() < MAX_HANGING;
        if has_room {
            flights.insert(self.call.clone(), Flight::Hanging { last_asked: Instant::now() });
        }
        has_room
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
        self.link.flights.0.lock().remove(&self.call);
    }
}
