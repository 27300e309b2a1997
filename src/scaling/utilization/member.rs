//! From members' pods and samples to each one's [`Load`].

use crate::base::text::printable;
use crate::base::timestamp::Timestamp;
use crate::model::answer::{Cause, Failure, Load};
use crate::model::merge::{MergeError, Seen};
use crate::scaling::hpa::{Pod, PodSample, Resource};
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
    resource: Resource,
    /// Otherwise pods without a sample are corrected for as the HPA does, even if they are all that a member has.
    needs_samples: bool,
    now: Timestamp,
    /// How many replicas run twice over because a full member cannot schedule them, and are yet to be left out.
    added_elsewhere: u32,
}

/// Members that had no part are left out, even while they cannot say so again.
pub fn counts(observed: Option<&Observed>, member: Option<&MemberStatus>) -> bool {
    match observed {
        Some(Observed::Found(_)) => true,
        Some(Observed::NoKind | Observed::NoTarget) => false,
        _ => member.is_none_or(|member| {
            member.assigned > 0 || member.state == State::FailedOver || member.replicas.is_none()
        }),
    }
}

impl<'a> Measurement<'a> {
    pub fn new(status: &'a Status, resource: Resource, needs_samples: bool, now: Timestamp) -> Self {
        let added_elsewhere = status.sum_of_shares().saturating_sub(status.replicas.unwrap_or(u32::MAX));
        Self { status, resource, needs_samples, now, added_elsewhere }
    }

    /// A container without a request fails the whole metric.
    pub fn member(&mut self, member: &str, pods: &[SampledPod]) -> Result<Seen, MergeError> {
        let is_full = self.status.member(member).is_some_and(|member| member.state == State::Full);
        let (mut load, resource) = (Load::default(), self.resource);
        for SampledPod { name, pod, sample } in pods {
            if is_full && self.added_elsewhere > 0 && pod.is_live() && !pod.is_scheduled {
                self.added_elsewhere -= 1;
                continue;
            }
            let request = pod.request(resource).map_err(|container| {
                let container = printable(&format!("container {container} of pod {name}"));
                MergeError::Unavailable(format!(
                    "member {member}: there is no {} request in {container}",
                    resource.name()
                ))
            })?;
            load.add_pod(pod.group(*sample, resource == Resource::Cpu, self.now), request);
        }
        if self.needs_samples && load.missing.pods > 0 && pods.iter().all(|one| one.sample.is_none()) {
            let failure = Failure::new(Cause::Absent, "its value is absent: none of its pods has a sample");
            return Ok(Seen::Failed(failure));
        }
        Ok(Seen::Value(load.measured_at(self.now)))
    }
}
