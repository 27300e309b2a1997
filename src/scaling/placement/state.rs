//! Each member's state, from what is seen of it and for how long that has been so.

use std::time::{Duration, Instant};

use super::observed::is_refusal;
use super::stuck::{Stuck, StuckTimers};
use super::{Member, MemberStatus, Observed, PlanInput, State};

/// A member that was failed over must answer for this long, or for `failoverAfter` if that is shorter. Pods on
/// dead nodes pass for ready until Kubernetes notices, which takes it 50 s.
const STEADY_AFTER: Duration = Duration::from_secs(55);
/// For pods to be reported as stuck, where they are never failed over.
const STUCK_AFTER: Duration = Duration::from_mins(1);
/// An HPA looks every 15 s.
const RAISED_WITHIN: Duration = Duration::from_secs(45);
/// The members that a workload does not select give no word when they are back.
const LOOK_FOR_CONTACT_AFTER: Duration = Duration::from_secs(5);

/// A new leader starts them afresh, which can only delay a move.
#[derive(Clone, Default)]
pub(super) struct Timers {
    silent_since: Option<Instant>,
    answering_since: Option<Instant>,
    stuck: Option<StuckTimers>,
    /// Since when its count has been below its autoscaler's minimum.
    unraised_since: Option<Instant>,
}

pub(super) struct MemberState {
    pub state: State,
    pub message: Option<String>,
    /// If some of its pods are stuck and may be started elsewhere: how many it can run.
    pub room: Option<u32>,
    /// When it may change with no news from the member.
    pub due: Option<Instant>,
}

impl MemberState {
    fn new(state: State, message: impl Into<String>) -> Self {
        Self { state, message: Some(message.into()), room: None, due: None }
    }

    fn until(self, due: Option<Instant>) -> Self {
        Self { due, ..self }
    }
}

impl PlanInput<'_> {
    /// If nobody else answers, the likelier fault is the hub's.
    pub(super) fn may_fail_over(&self) -> bool {
        let answers = |member: &Member| match &member.observed {
            Observed::Failed(failure) => {
                failure.status.is_some() && is_refusal(failure) && member.is_hub == Some(false)
            }
            Observed::Found(_) => member.is_hub != Some(true),
            // With no UID it may be one of the hub's own adapters.
            _ => member.is_hub == Some(false),
        };
        self.are_sources_loaded && (self.do_others_answer || self.members.iter().any(answers))
    }

    pub(super) fn member_state(
        &self,
        member: &Member,
        before: Option<&MemberStatus>,
        timers: &mut Timers,
        may_fail_over: bool,
    ) -> MemberState {
        let (now, was) = (self.now, std::mem::take(timers));
        let was_failed_over = before.is_some_and(MemberStatus::is_replaced);
        // A brief loss of contact does not make pods run.
        let last_room =
            was.stuck.as_ref().and_then(StuckTimers::room).filter(|_| self.failover_after.is_some());
        if let Observed::Failed(_) = member.observed {
            timers.stuck.clone_from(&was.stuck);
        }
        let mut silent = |failure: &dyn ToString| {
            let may_run_pods = before.is_none_or(|before| before.assigned > 0 || before.replicas.is_none());
            timers.silent_since = may_fail_over.then(|| was.silent_since.unwrap_or(now));
            let wait = self.failover_after.filter(|_| may_run_pods);
            match wait
                .map(|wait| timers.silent_since.map_or(now + LOOK_FOR_CONTACT_AFTER, |since| since + wait))
            {
                due if was_failed_over || due.is_some_and(|due| due <= now) => {
                    MemberState::new(State::FailedOver, failure.to_string())
                }
                due => MemberState {
                    room: last_room,
                    due,
                    ..MemberState::new(State::Unreachable, failure.to_string())
                },
            }
        };
        let found = match &member.observed {
            Observed::Failed(failure) if is_refusal(failure) => {
                // It is never failed over, so pods that were not ready when it was last seen would be missed for good.
                let room =
                    before.filter(|_| self.failover_after.is_some()).map(|before| before.ready_replicas);
                return MemberState { room, ..MemberState::new(State::Refused, failure.to_string()) };
            }
            Observed::Failed(failure) => return silent(failure),
            Observed::NoKind => return MemberState::new(State::Absent, "it does not serve this kind"),
            Observed::NoScale => {
                return MemberState::new(State::Refused, "the kind has no /scale with a selector there");
            }
            Observed::NoTarget => {
                return MemberState { state: State::Absent, message: None, room: None, due: None };
            }
            Observed::Found(found) => found,
        };
        let resumed = || StuckTimers::resuming(before.map_or(State::Active, |before| before.state), found);
        let (stuck, stuck_at) = timers.stuck.insert(was.stuck.unwrap_or_else(resumed)).see(
            found,
            self.failover_after.unwrap_or(STUCK_AFTER),
            now,
        );
        timers.unraised_since = (found.replicas < found.setting()).then(|| was.unraised_since.unwrap_or(now));
        let unraised_at = timers
            .unraised_since
            .map(|since| since + self.failover_after.unwrap_or(STUCK_AFTER).max(RAISED_WITHIN));
        let stuck = stuck.or_else(|| {
            let message =
                || format!("its autoscaler has not raised the target to its minimum of {}", found.setting());
            unraised_at.filter(|at| *at <= now).map(|_| Stuck {
                state: State::Full,
                room: found.replicas,
                message: message(),
            })
        });
        let stuck_at = stuck_at.into_iter().chain(unraised_at.filter(|at| *at > now)).min();
        let steady_at = *timers.answering_since.insert(was.answering_since.unwrap_or(now))
            + self.failover_after.unwrap_or(STEADY_AFTER).min(STEADY_AFTER);
        let room = stuck.as_ref().map(|stuck| stuck.room).filter(|_| self.failover_after.is_some());
        if was_failed_over && now < steady_at {
            let message = "it answers again, and gets its share once that lasts";
            return MemberState::new(State::FailedOver, message).until(Some(steady_at));
        }
        let state = if let Some(rival) = &found.rival {
            MemberState::new(State::Conflict, rival.describe())
        } else if let Some(older) = &member.older_workload {
            MemberState::new(State::Conflict, format!("the older FleetWorkload {older} scales the target"))
        } else if let Some(failure) = &found.write_failure {
            let what = if found.bounds.is_some() {
                "autoscaler's minimum, which needs join --grant floor"
            } else {
                "scale"
            };
            MemberState::new(State::Refused, format!("cannot write its {what}: {failure}"))
        } else if let Some(stuck) = stuck {
            MemberState::new(stuck.state, stuck.message)
        } else {
            MemberState { state: State::Active, message: None, room: None, due: None }
        };
        MemberState { room, due: stuck_at, ..state }
    }
}
