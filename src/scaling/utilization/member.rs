//! From members' pods and samples to each one's [`Load`].

use crate::base::timestamp::Timestamp;
use crate::model::answer::{Cause, Failure, Load};
use crate::model::merge::Seen;
use crate::scaling::hpa::{Measure, Pod, PodGroup, PodSample};
use crate::scaling::placement::{MemberStatus, Observed, State, Status};

#[derive(Clone)]
pub struct SampledPod {
    pub name: String,
    pub pod: Pod,
    pub sample: Option<PodSample>,
}

/// Goes through the members of one workload, for one query.
pub struct Measurement<'a> {
    status: &'a Status,
    measure: &'a Measure,
    /// Otherwise pods without a sample are corrected for as the HPA does, even if they are all that a member has.
    needs_samples: bool,
    /// An HPA has given a target.
    has_goal: bool,
    now: Timestamp,
    /// How many replicas run twice over because they are stuck in one member, and are yet to be left out.
    added_elsewhere: u32,
}

/// Members that had no part are left out, even while they cannot say so again.
pub fn counts(observed: Option<&Observed>, member: Option<&MemberStatus>) -> bool {
    match observed {
        Some(Observed::Found(_)) => true,
        Some(Observed::NoKind | Observed::NoTarget) => false,
        _ => member.is_none_or(|member| {
            member.assigned > 0 || member.state == State::FailedOver || member.replicas != Some(0)
        }),
    }
}

impl<'a> Measurement<'a> {
    pub fn new(
        status: &'a Status,
        measure: &'a Measure,
        has_goal: bool,
        is_strict: bool,
        now: Timestamp,
    ) -> Self {
        let added_elsewhere = status.sum_of_shares().saturating_sub(status.replicas.unwrap_or(u32::MAX));
        Self { status, measure, needs_samples: is_strict || !has_goal, has_goal, now, added_elsewhere }
    }

    /// A container without a request fails its member.
    pub fn member(&mut self, member: &str, pods: &[SampledPod]) -> Seen {
        let state = self.status.member(member).map(|member| member.state);
        let (mut load, measure) = (Load::default(), self.measure);
        for SampledPod { name, pod, sample } in pods {
            let is_stuck = match state {
                Some(State::Full) => !pod.is_scheduled,
                Some(State::Unhealthy) => !pod.is_ready(),
                _ => false,
            };
            if !pod.is_live() {
                continue;
            }
            if is_stuck && self.added_elsewhere > 0 {
                self.added_elsewhere -= 1;
                continue;
            }
            let request = match measure.request(pod) {
                Ok(request) => request,
                Err(lack) => {
                    return Seen::Failed(Failure::new(
                        Cause::Configuration,
                        &format!("there is {lack} pod {name}"),
                    ));
                }
            };
            let group = match pod.group(*sample, measure.is_cpu(), self.now) {
                // It would count at the others' mean, and so ask for more pods like itself.
                PodGroup::Missing if !self.has_goal && !pod.is_ready() => PodGroup::Unready,
                group => group,
            };
            load.add_pod(group, request);
        }
        if self.needs_samples && load.missing.pods > 0 && pods.iter().all(|one| one.sample.is_none()) {
            let failure = Failure::new(Cause::Absent, "its value is absent: none of its pods has a sample");
            return Seen::Failed(failure);
        }
        Seen::Value(load.measured_at(self.now))
    }
}
