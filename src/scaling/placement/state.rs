//! Each member's state, from what is seen of it and for how long that has been so.

use std::time::{Duration, Instant};

use super::observed::is_refusal;
use super::{Member, MemberStatus, Observed, PlanInput, State};
use crate::base::timestamp::Timestamp;
use crate::model::answer::Cause;

/// A member that was failed over must answer for this long, or for `failoverAfter` if that is shorter. Pods on
/// dead nodes pass for ready until Kubernetes notices, which takes it 50 s.
const STEADY_AFTER: Duration = Duration::from_secs(55);
/// The members that a workload does not select give no word when they are back.
const LOOK_FOR_CONTACT_AFTER: Duration = Duration::from_secs(5);

/// A new leader starts them afresh, which can only delay a move.
#[derive(Clone, Copy, Default)]
pub(super) struct Timers {
    silent_since: Option<Instant>,
    answering_since: Option<Instant>,
    /// Since when its oldest unschedulable pod has been so: by the member's clock, and by ours.
    unschedulable_since: Option<(Timestamp, Instant)>,
}

pub(super) struct MemberState {
    pub state: State,
    pub message: Option<String>,
    /// When it may change with no news from the member.
    pub due: Option<Instant>,
}

impl MemberState {
    fn new(state: State, message: impl Into<String>) -> Self {
        Self { state, message: Some(message.into()), due: None }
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
        let was_failed_over = before.is_some_and(|before| before.state == State::FailedOver);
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
                due => MemberState::new(State::Unreachable, failure.to_string()).until(due),
            }
        };
        let found = match &member.observed {
            Observed::Failed(failure) if is_refusal(failure) => {
                return MemberState::new(State::Refused, failure.to_string());
            }
            Observed::Failed(failure) => return silent(failure),
            Observed::NoKind => return MemberState::new(State::Absent, "it does not serve this kind"),
            Observed::NoScale => {
                return MemberState::new(State::Refused, "the kind has no /scale with a selector there");
            }
            Observed::NoTarget => return MemberState { state: State::Absent, message: None, due: None },
            Observed::Found(found) => found,
        };
        if let Some(rival) = &found.rival {
            return MemberState::new(State::Conflict, rival.describe());
        } else if let Some(older) = &member.older_workload {
            return MemberState::new(
                State::Conflict,
                format!("the older FleetWorkload {older} scales the target"),
            );
        }
        match &found.write_failure {
            // Any other 5xx may be an admission webhook's.
            Some(failure)
                if matches!(failure.cause, Cause::Unreachable | Cause::Timeout)
                    || matches!(failure.status, Some(503 | 504)) =>
            {
                return silent(failure);
            }
            Some(failure) => {
                return MemberState::new(State::Refused, format!("cannot write its scale: {failure}"));
            }
            None => {}
        }
        let steady_at = *timers.answering_since.insert(was.answering_since.unwrap_or(now))
            + self.failover_after.unwrap_or(STEADY_AFTER).min(STEADY_AFTER);
        if was_failed_over && now < steady_at {
            return MemberState::new(
                State::FailedOver,
                "it answers again, and gets its share once that lasts",
            )
            .until(Some(steady_at));
        }
        // The member's clock may be wrong, so it only tells how much younger one pod is than another.
        timers.unschedulable_since = found.unschedulable_since.map(|stamp| {
            (stamp, was.unschedulable_since.map_or(now, |(earlier, at)| now.min(at + stamp.since(earlier))))
        });
        let was_full =
            before.is_some_and(|before| before.state == State::Full) && was.answering_since.is_none();
        if let Some(((_, since), wait)) =
            timers.unschedulable_since.as_mut().zip(self.failover_after).filter(|_| was_full)
        {
            *since = now.checked_sub(wait).unwrap_or(now);
        }
        match timers.unschedulable_since.zip(self.failover_after).map(|((_, since), wait)| since + wait) {
            Some(full_at) if full_at <= now => {
                MemberState::new(State::Full, "some of its pods cannot be scheduled")
            }
            full_at => MemberState { state: State::Active, message: None, due: full_at },
        }
    }
}
