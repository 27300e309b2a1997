//! Putting an HPA's values to the model of its controller, and the outcome into words.

use std::collections::BTreeMap;
use std::time::Duration;

use super::reading::Merged;
use crate::base::quantity::Quantity;
use crate::base::timestamp::Timestamp;
use crate::model::answer::Load;
use crate::scaling::hpa::{Choice, Goal, Kept, Measure, NoCount, Pod, PodSample, Proposal, Scale, Strangers};

const NO_PODS: &str = "the scale target has no pods on the hub";

/// The scale target's, by name.
pub(super) type HubPods = BTreeMap<String, Pod>;

#[derive(Debug, PartialEq)]
pub(super) enum Worked {
    Count {
        replicas: u32,
        working: String,
    },
    /// The controller reports an error for this metric.
    Fails(String),
    /// It hangs on the hub's pods, which we cannot see.
    Unknown,
}

pub(super) fn ready_pods(pods: &HubPods) -> u32 {
    pods.values().map(|pod| u32::from(pod.is_ready())).sum()
}

/// `pods` is `None` if we may not list them. `measure` is that of a metric of usage.
pub(super) fn work_out(
    scale: Scale,
    goal: Goal,
    values: &[Merged],
    pods: Option<&HubPods>,
    measure: Option<&Measure>,
) -> Worked {
    let count = |proposal: Proposal, working: String| {
        let tolerance = if proposal.ratio > 1.0 { scale.tolerance.up } else { scale.tolerance.down };
        let working = match proposal.kept {
            Some(Kept::WrongWay) => format!("{working}, would go the wrong way, so the count stays"),
            Some(Kept::WithinTolerance) if matches!(goal, Goal::Value(_)) => {
                format!("{working} is within the tolerance, so the count stays")
            }
            Some(Kept::WithinTolerance) if proposal.wanted != proposal.replicas => {
                let percent = (tolerance * 1000.0).round() / 10.0;
                format!(
                    "{working} would be {}, but the value is within {percent}% of its target",
                    proposal.wanted
                )
            }
            _ => working,
        };
        Worked::Count { replicas: proposal.replicas, working }
    };
    match (goal, values, pods) {
        (Goal::ValuePerReplica(each), [Merged { value, .. }], _) => {
            count(scale.by_value_per_replica(value.thousandths(), each), format!("{value} at {each} each"))
        }
        (Goal::Value(target), [Merged { value, .. }], _) => {
            match scale.by_value(value.thousandths(), target, pods.map(ready_pods)) {
                None => Worked::Unknown,
                Some(proposal) if proposal.kept.is_some() || scale.replicas == 0 => {
                    count(proposal, format!("{value} against {target}"))
                }
                Some(_) if pods.is_some_and(HubPods::is_empty) => Worked::Fails(NO_PODS.into()),
                Some(proposal) => count(
                    proposal,
                    format!("{value} against {target}, times the {} ready pods on the hub", proposal.pods),
                ),
            }
        }
        (Goal::Value(_) | Goal::ValuePerReplica(_), ..) => Worked::Fails("it needs exactly one value".into()),
        (.., None) => Worked::Unknown,
        (.., Some(pods)) => by_pods(scale, goal, values, pods, measure)
            .map_or_else(Worked::Fails, |(proposal, working)| count(proposal, working)),
    }
}

fn by_pods(
    scale: Scale,
    goal: Goal,
    values: &[Merged],
    pods: &HubPods,
    measure: Option<&Measure>,
) -> Result<(Proposal, String), String> {
    if pods.is_empty() {
        return Err(NO_PODS.into());
    }
    let sample = |item: &Merged| PodSample {
        usage: item.value.thousandths(),
        at: item.timestamp,
        window: item.window.unwrap_or(Duration::ZERO),
    };
    let mut samples: BTreeMap<_, _> = values.iter().map(|item| (&item.object, sample(item))).collect();
    let (mut load, now) = (Load::default(), Timestamp::now());
    for (name, pod) in pods {
        let request = match (goal, measure) {
            (Goal::Utilization(_), Some(measure)) => {
                measure.request(pod).map_err(|_| format!("the pod {name} has no request for it"))?
            }
            _ => 0,
        };
        load.add_pod(pod.group(samples.remove(name), measure.is_some_and(Measure::is_cpu), now), request);
    }
    let usage = samples.values().fold(0, |sum: i128, sample| sum.saturating_add(sample.usage));
    let strangers = Strangers { pods: samples.len() as i128, usage };
    let proposal = scale.by_pods(goal, load, strangers).map_err(|why| match why {
        NoCount::NoValues => "no pod that is ready has a value",
        NoCount::NoRequests => "none of the pods with a value is on the hub",
    })?;
    let Proposal { level, pods, is_corrected, .. } = proposal;
    let level = match goal {
        Goal::Utilization(target) => format!("{level}% in the hub's pods against {target}%"),
        Goal::AverageValue(target) | Goal::Value(target) | Goal::ValuePerReplica(target) => {
            let (mean, all) = (
                Quantity::from_nanos(level.saturating_mul(1_000_000)),
                pods + if is_corrected { 0 } else { strangers.pods },
            );
            format!("a mean of {mean} over {all} pods against {target}")
        }
    };
    let in_doubt = load.missing.pods + load.unready.pods;
    Ok((
        proposal,
        if is_corrected {
            format!(
                "{level}, times all {pods} pods, since {in_doubt} on the hub are unready or have no value"
            )
        } else {
            format!("{level}, times the {pods} ready pods on the hub")
        },
    ))
}

/// The count that an HPA heads for, and why, from what each of its metrics asks for. `None` is a metric that fails.
pub(super) fn decide(asked: &[Option<u32>], present: u32, bounds @ (min, max): (u32, u32)) -> (u32, String) {
    let choice = Choice::new(asked, present, bounds);
    let reason = match choice {
        Choice::Disabled => "an HPA leaves a target of 0 replicas alone".into(),
        Choice::AboveMax => "maxReplicas allows no more".into(),
        Choice::BelowMin => "minReplicas allows no fewer".into(),
        Choice::NoCount => "no metric gives a count".into(),
        Choice::MetricFails => "it does not scale down while a metric fails".into(),
        Choice::Recommended(count) if count > max => format!("maxReplicas holds it below {count}"),
        Choice::Recommended(count) if count < min => format!("minReplicas holds it above {count}"),
        Choice::Recommended(_) if asked.len() > 1 => "that is the most that a metric asks for".into(),
        Choice::Recommended(_) => "that is what its metric asks for".into(),
    };
    (choice.count(present, bounds), reason)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::scaling::hpa::{Resource, Tolerance};

    fn item(object: &str, value: &str) -> Merged {
        Merged {
            object: object.into(),
            value: value.parse().unwrap(),
            timestamp: Some(Timestamp::now()),
            window: None,
        }
    }

    fn count(replicas: u32, working: &str) -> Worked {
        Worked::Count { replicas, working: working.into() }
    }

    #[test]
    fn a_total_is_divided_by_its_target_unless_the_present_count_is_near_enough() {
        let (scale, ten) = (Scale::new(10, Tolerance::default()), "10".parse().unwrap());
        let worked = |goal, value| work_out(scale, goal, &[item("", value)], None, None);
        let each = Goal::ValuePerReplica(ten);
        assert_eq!(worked(each, "111"), count(12, "111 at 10 each"));
        assert_eq!(
            worked(each, "105"),
            count(10, "105 at 10 each would be 11, but the value is within 10% of its target")
        );
        assert_eq!(worked(each, "-5"), count(0, "-5 at 10 each"));
        assert_eq!(worked(Goal::Value(ten), "20"), Worked::Unknown);
    }

    #[test]
    fn pod_level_requests_count_and_so_does_a_pod_that_is_unready_long_after_its_start() {
        let pod = json!({"spec": {"containers": [{"name": "bare"}], "resources": {"requests": {"cpu": "100m"}}},
                         "status": {"phase": "Running", "startTime": "2020-01-01T00:00:00Z", "conditions": [
                             {"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-02T00:00:00Z"}]}});
        let pods = [("a".to_owned(), serde_json::from_value(pod).unwrap())].into();
        assert_eq!(
            work_out(
                Scale::new(1, Tolerance::default()),
                Goal::Utilization(50.0),
                &[item("a", "150m")],
                Some(&pods),
                Some(&Measure::Utilization(Resource::Cpu, None))
            ),
            count(3, "150% in the hub's pods against 50%, times the 1 ready pods on the hub")
        );
    }
}
