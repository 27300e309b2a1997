//! From what was found in each member to a FleetPodAutoscaler's status. Nothing here does I/O.

use super::plan::Plan;
use super::schema::{MemberStatus, Status};
use crate::base::text::list_within;
use crate::controllers::fleet_pod_autoscaler::vpa::{Action, Reason, Report};
use crate::fleet::watches::replicas::{Reading, Scale};
use crate::model::condition::{Condition, Convention, READY, Truth};

pub(super) const VPA_READY: &str = "VPAReady";
const MAX_MESSAGE_LENGTH: usize = 900;
/// etcd stores 1.5 MiB of an object.
const MAX_SIZE: usize = 1 << 20;

pub(super) struct Finding {
    pub member: String,
    /// `None` before its first reading.
    pub scale: Option<Reading>,
    pub vpa: VpaFinding,
}

pub(super) enum VpaFinding {
    /// None is wanted, and none is left to remove.
    Nothing,
    Pending,
    Observed(Report),
}

impl Status {
    /// Members are in name order.
    pub(super) fn member(&self, name: &str) -> Option<&MemberStatus> {
        self.members.get(self.members.binary_search_by(|member| member.name.as_str().cmp(name)).ok()?)
    }
}

/// Last numbers come from `current`, so they outlast a restart and a change of leader.
pub(super) fn wanted(
    plan: &Plan,
    generation: Option<i64>,
    current: &Status,
    mut findings: Vec<Finding>,
    allows_vpa: bool,
) -> Status {
    findings.sort_by(|a, b| a.member.cmp(&b.member));
    let entry = |Finding { member, scale, vpa }| {
        let old = current.member(&member);
        let vpa =
            vpa_of(vpa, old.and_then(|old| old.vpa.as_ref()), current.observed_generation == generation);
        MemberStatus {
            name: member,
            vpa,
            ..scale_of(scale, old.filter(|_| current.source == Some(plan.source)))
        }
    };
    let mut members: Vec<_> = findings.into_iter().map(entry).collect();
    if serde_json::to_vec(&members).is_ok_and(|json| json.len() > MAX_SIZE) {
        members.iter_mut().filter_map(|member| member.vpa.as_mut()).for_each(|vpa| vpa.recommendation = None);
    }
    let total = |of: fn(&MemberStatus) -> Option<i32>| {
        members.iter().filter_map(of).map(i64::from).reduce(|a, b| a + b)
    };
    let conditions =
        [Some(ready(plan, &members)), vpa_ready(plan, &members, allows_vpa)].into_iter().flatten();
    Status {
        observed_generation: generation,
        source: Some(plan.source),
        desired_scale: total(|member| member.desired_scale),
        actual_scale: total(|member| member.actual_scale),
        replicas_terminating: total(|member| member.replicas_terminating),
        conditions: conditions
            .map(|new| new.succeeding(&current.conditions, Convention::Kubernetes { generation }))
            .collect(),
        members,
    }
}

pub(super) fn unusable(reason: &str, why: &str, generation: Option<i64>, current: &Status) -> Status {
    let ready = Condition::new(READY, Truth::False, reason, why);
    let conditions = vec![ready.succeeding(&current.conditions, Convention::Kubernetes { generation })];
    Status { observed_generation: generation, conditions, ..Status::default() }
}

fn scale_of(reading: Option<Reading>, old: Option<&MemberStatus>) -> MemberStatus {
    let saying = |message: &str| MemberStatus { message: Some(message.into()), ..MemberStatus::default() };
    let last = old.cloned().unwrap_or_else(|| saying("it has not been read yet"));
    let Scale { desired, actual, terminating } = match reading {
        None => return last,
        Some(Reading::Absent) => return MemberStatus { absent: true, ..MemberStatus::default() },
        Some(Reading::Failed(why)) => {
            return MemberStatus { absent: false, stale: true, message: Some(why.to_string()), ..last };
        }
        Some(Reading::Found(scale)) => scale,
    };
    let [desired_scale, actual_scale] = [desired, actual].map(|count| count.filter(|count| *count >= 0));
    let rest = match &terminating {
        Err(why) => MemberStatus { stale: true, ..saying(&format!("its pods cannot be counted: {why}")) },
        Ok(_) if desired_scale.is_none() => saying("its desired scale is not known"),
        Ok(_) if actual_scale.is_none() => saying("its actual scale is not known"),
        Ok(_) => MemberStatus::default(),
    };
    MemberStatus {
        desired_scale,
        actual_scale,
        replicas_terminating: terminating.ok().or(last.replicas_terminating),
        ..rest
    }
}

fn vpa_of(finding: VpaFinding, old: Option<&Report>, is_same_spec: bool) -> Option<Report> {
    let mut report = match finding {
        VpaFinding::Nothing => return None,
        VpaFinding::Pending => {
            old.filter(|_| is_same_spec).cloned().unwrap_or(Report::new(Action::Wait, Reason::NotReadYet))
        }
        VpaFinding::Observed(report) => report,
    };
    if matches!(report.reason, Reason::ReadFailed | Reason::NotReadYet) {
        report.recommendation = old.and_then(|old| old.recommendation.clone());
    }
    Some(report)
}

fn list(items: &[String]) -> String {
    list_within(items.iter(), "; ", MAX_MESSAGE_LENGTH)
}

fn ready(plan: &Plan, members: &[MemberStatus]) -> Condition {
    let mut troubled: Vec<_> = members.iter().filter(|member| member.message.is_some()).collect();
    troubled.sort_by_key(|member| !member.stale);
    let describe = |member: &&MemberStatus| {
        format!("member {}: {}", member.name, member.message.as_deref().unwrap_or_default())
    };
    let troubles = list(&troubled.iter().map(describe).collect::<Vec<_>>());
    let (status, reason, message) = match troubled.first() {
        Some(member) if member.stale => (Truth::False, "MemberFailed", troubles),
        Some(_) => (Truth::Unknown, "ScaleUnknown", troubles),
        None if members.is_empty() => (Truth::Unknown, "NoMembers", "no member is selected".into()),
        None if members.iter().all(|member| member.absent) => {
            (Truth::Unknown, "NotFound", format!("no selected member has a {:?} of this name", plan.source))
        }
        None => (Truth::True, "Counted", String::new()),
    };
    Condition::new(READY, status, reason, &message)
}

fn vpa_ready(plan: &Plan, members: &[MemberStatus], allows_vpa: bool) -> Option<Condition> {
    let condition = |status, reason, message| Some(Condition::new(VPA_READY, status, reason, message));
    if plan.vpa.is_some() && !allows_vpa {
        return condition(Truth::False, "NotAllowed", "spec.vpa needs the server's --allow-vpa");
    }
    let mut reports: Vec<_> =
        members.iter().filter_map(|member| Some((&member.name, member.vpa.as_ref()?))).collect();
    reports.sort_by_key(|(_, report)| report.reason);
    let Some((_, worst)) = reports.first() else {
        return plan.vpa.as_ref().and(condition(Truth::Unknown, "NoMembers", "no member is selected"));
    };
    let status = match worst.reason {
        Reason::InSync => Truth::True,
        Reason::ReadFailed | Reason::NotReadYet => Truth::Unknown,
        _ => Truth::False,
    };
    let describe = |(name, report): &(&String, &Report)| {
        format!("member {name}: {}", report.message.clone().unwrap_or_else(|| format!("{:?}", report.reason)))
    };
    let troubles: Vec<_> =
        reports.iter().filter(|(_, report)| report.reason != Reason::InSync).map(describe).collect();
    Some(Condition::new(VPA_READY, status, &format!("{:?}", worst.reason), &list(&troubles)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::answer::Failure;

    fn found(desired: i32, actual: i32) -> Reading {
        Reading::Found(Scale { desired: Some(desired), actual: Some(actual), terminating: Ok(1) })
    }

    fn next(source: &str, current: &Status, readings: [Option<Reading>; 2]) -> Status {
        let finding =
            |(name, scale): (&str, _)| Finding { member: name.into(), scale, vpa: VpaFinding::Nothing };
        let findings = ["west", "east"].into_iter().zip(readings).map(finding).collect();
        wanted(&Plan::of(&json!({"source": source})).unwrap(), Some(1), current, findings, true)
    }

    #[test]
    fn totals_hold_what_is_known_and_ready_names_the_rest() {
        let whole = next("PodAutoscaler", &Status::default(), [Some(found(5, 4)), Some(found(4, 3))]);
        let failed = Reading::Failed(Failure::not_reached());
        let no_pods = Reading::Found(Scale {
            desired: Some(6),
            actual: Some(6),
            terminating: Err(Failure::not_reached()),
        });
        for (source, west, totals, reason) in [
            ("PodAutoscaler", Some(found(0, 0)), [4, 3, 2], "Counted"),
            ("PodAutoscaler", Some(Reading::Absent), [4, 3, 1], "Counted"),
            ("PodAutoscaler", None, [9, 7, 2], "Counted"),
            ("PodAutoscaler", Some(found(-1, 4)), [4, 7, 2], "ScaleUnknown"),
            ("PodAutoscaler", Some(failed.clone()), [9, 7, 2], "MemberFailed"),
            ("PodAutoscaler", Some(no_pods), [10, 9, 2], "MemberFailed"),
            ("HorizontalPodAutoscaler", Some(failed), [4, 3, 1], "MemberFailed"),
            ("HorizontalPodAutoscaler", None, [4, 3, 1], "ScaleUnknown"),
        ] {
            let readings = [west, Some(found(4, 3))];
            let status = next(source, &whole, readings.clone());
            let ready = &status.conditions[0];
            assert_eq!(
                [status.desired_scale, status.actual_scale, status.replicas_terminating],
                totals.map(Some),
                "{status:?}"
            );
            assert_eq!(
                (&*ready.reason, ready.message.contains("member west")),
                (reason, reason != "Counted")
            );
            assert_eq!(status.member("west").unwrap().stale, reason == "MemberFailed");
            assert_eq!(next(source, &status, readings), status, "a second pass must write nothing");
        }
        let nowhere = next("PodAutoscaler", &whole, [Some(Reading::Absent), Some(Reading::Absent)]);
        assert_eq!((nowhere.desired_scale, nowhere.conditions[0].status), (None, Truth::Unknown));
    }
}
