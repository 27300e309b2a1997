//! From a metric's values to a replica count, as Kubernetes' HPA controller gets there. Nothing here does I/O.

use std::collections::BTreeMap;

use crate::base::quantity::Quantity;

/// What the controller knows of the scale target.
pub struct Present<'a> {
    /// The scale's `spec.replicas`.
    pub replicas: u32,
    /// The scale's `status.replicas`.
    pub observed: u32,
    /// For scaling down, and up.
    pub tolerance: [f64; 2],
    /// On the hub. `None` if we may not list them.
    pub pods: Option<&'a [HubPod]>,
}

#[derive(Clone, Debug)]
pub struct HubPod {
    pub name: String,
    pub standing: Standing,
    /// Running, with a true `Ready` condition.
    pub is_ready: bool,
    /// Of the resource in query.
    pub request: Option<Quantity>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Counted,
    /// It runs but is not ready, which matters only for CPU.
    Warming,
    Pending,
    /// Failed, or being deleted.
    Ignored,
}

#[derive(Clone, Copy)]
pub enum Goal {
    /// Of an `Object` or `External` metric.
    Value(Quantity),
    /// Likewise, for each replica.
    ValuePerReplica(Quantity),
    /// Of a metric of pods.
    AverageValue(Quantity),
    Utilization(u32),
}

#[derive(Debug, PartialEq)]
pub enum Proposal {
    Count {
        replicas: u32,
        working: String,
    },
    /// The controller reports an error for this metric.
    Fails(String),
    /// It hangs on the hub's pods, which we cannot see.
    Unknown,
}

/// The controller counts in thousandths, rounded up.
fn milli(quantity: Quantity) -> f64 {
    (quantity.nanos() as f64 / 1e6).ceil()
}

#[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
fn shown(milli: f64) -> Quantity {
    Quantity::from_nanos((milli as i128).saturating_mul(1_000_000))
}

#[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "the cast saturates")]
fn round_up(count: f64) -> u32 {
    count.ceil() as u32
}

impl Present<'_> {
    fn tolerates(&self, ratio: f64) -> bool {
        (1.0 - self.tolerance[0]..=1.0 + self.tolerance[1]).contains(&ratio)
    }

    /// `wanted`, unless the `ratio` of the value to its target is so near 1 that `kept` stays.
    fn unless_tolerated(&self, ratio: f64, kept: u32, wanted: u32, working: String) -> Proposal {
        if !self.tolerates(ratio) || kept == wanted {
            return Proposal::Count { replicas: wanted, working };
        }
        let percent = (self.tolerance[usize::from(ratio > 1.0)] * 1000.0).round() / 10.0;
        let working =
            format!("{working} would be {wanted}, but the value is within {percent}% of its target");
        Proposal::Count { replicas: kept, working }
    }

    /// `values` are by object, in the reply's order.
    pub fn propose(&self, goal: Goal, values: &[(&str, Quantity)], is_cpu: bool) -> Proposal {
        match (goal, values, self.pods) {
            (Goal::ValuePerReplica(each), [(_, value)], _) => {
                let wanted = milli(*value) / milli(each);
                let ratio = milli(*value) / (milli(each) * f64::from(self.observed));
                self.unless_tolerated(
                    ratio,
                    self.observed,
                    round_up(wanted),
                    format!("{value} at {each} each"),
                )
            }
            (Goal::Value(target), [(_, value)], _) => self.by_ratio(*value, target),
            (Goal::Value(_) | Goal::ValuePerReplica(_), ..) => {
                Proposal::Fails("it needs exactly one value".into())
            }
            (.., None) => Proposal::Unknown,
            (.., Some([])) => Proposal::Fails(NO_PODS.into()),
            (.., Some(pods)) => self.by_pods(goal, values, pods, is_cpu).unwrap_or_else(Proposal::Fails),
        }
    }

    fn by_ratio(&self, value: Quantity, target: Quantity) -> Proposal {
        let (ratio, working) = (milli(value) / milli(target), format!("{value} against {target}"));
        match self.pods {
            _ if self.replicas == 0 => Proposal::Count { replicas: round_up(ratio), working },
            _ if self.tolerates(ratio) => Proposal::Count {
                replicas: self.replicas,
                working: format!("{working} is within the tolerance, so the count stays"),
            },
            None => Proposal::Unknown,
            Some([]) => Proposal::Fails(NO_PODS.into()),
            Some(pods) => {
                let ready = pods.iter().filter(|pod| pod.is_ready).count();
                let working = format!("{working}, times the {ready} ready pods on the hub");
                Proposal::Count { replicas: round_up(ratio * ready as f64), working }
            }
        }
    }

    /// The controller takes every item of the reply for one of the hub's pods, and sorts only those that it can find.
    fn by_pods(
        &self,
        goal: Goal,
        values: &[(&str, Quantity)],
        pods: &[HubPod],
        is_cpu: bool,
    ) -> Result<Proposal, String> {
        let mut samples: BTreeMap<&str, f64> =
            values.iter().map(|(pod, value)| (*pod, milli(*value))).collect();
        let (mut ready, mut unready, mut missing) = (0, Vec::new(), Vec::new());
        for pod in pods {
            match (pod.standing, samples.contains_key(&*pod.name)) {
                (Standing::Ignored, _) => _ = samples.remove(&*pod.name),
                (Standing::Counted | Standing::Warming, false) => missing.push(pod),
                (Standing::Counted, true) => ready += 1,
                (Standing::Warming, true) if !is_cpu => ready += 1,
                (Standing::Warming | Standing::Pending, _) => {
                    samples.remove(&*pod.name);
                    unready.push(pod);
                }
            }
        }
        let (ratio, mean) = measure(goal, &samples, pods)?;
        if missing.is_empty() && (unready.is_empty() || ratio <= 1.0) {
            let working = format!("{mean}, times the {ready} ready pods on the hub");
            return Ok(self.unless_tolerated(
                ratio,
                self.replicas,
                round_up(ratio * f64::from(ready)),
                working,
            ));
        }
        if ratio > 1.0 {
            samples.extend(missing.iter().chain(&unready).map(|pod| (&*pod.name, 0.0)));
        } else if ratio < 1.0 {
            let at_target = |pod: &HubPod| match goal {
                Goal::Utilization(percent) => {
                    (pod.request.map_or(0.0, milli) * f64::from(percent.max(100)) / 100.0).trunc()
                }
                Goal::AverageValue(each) | Goal::Value(each) | Goal::ValuePerReplica(each) => milli(each),
            };
            samples.extend(missing.iter().map(|pod| (&*pod.name, at_target(pod))));
        }
        let (corrected, mean) = measure(goal, &samples, pods)?;
        let wanted = round_up(corrected * samples.len() as f64);
        let working = format!(
            "{mean}, times all {} pods, since {} on the hub are unready or have no value",
            samples.len(),
            missing.len() + unready.len()
        );
        let turns_round = |is_up: bool| ratio > 1.0 && !is_up || ratio < 1.0 && is_up;
        if turns_round(corrected > 1.0) || wanted != self.replicas && turns_round(wanted > self.replicas) {
            let working = format!("{working}, would go the wrong way, so the count stays");
            return Ok(Proposal::Count { replicas: self.replicas, working });
        }
        Ok(self.unless_tolerated(corrected, self.replicas, wanted, working))
    }
}

const NO_PODS: &str = "the scale target has no pods on the hub";

/// The ratio of the pods' load to its target, and that in words.
fn measure(goal: Goal, samples: &BTreeMap<&str, f64>, pods: &[HubPod]) -> Result<(f64, String), String> {
    if samples.is_empty() {
        return Err("no pod that is ready has a value".into());
    }
    match goal {
        Goal::Utilization(target) => {
            let (mut used, mut requested) = (0.0, 0.0);
            for pod in pods {
                let request =
                    pod.request.ok_or_else(|| format!("the pod {} has no request for it", pod.name))?;
                if let Some(usage) = samples.get(&*pod.name) {
                    (used, requested) = (used + usage, requested + milli(request));
                }
            }
            if requested == 0.0 {
                return Err("none of the pods with a value is on the hub".into());
            }
            let percent = (used * 100.0 / requested).trunc();
            Ok((percent / f64::from(target), format!("{percent}% in the hub's pods against {target}%")))
        }
        Goal::AverageValue(target) | Goal::Value(target) | Goal::ValuePerReplica(target) => {
            let mean = (samples.values().sum::<f64>() / samples.len() as f64).trunc();
            let words = format!("a mean of {} over {} pods against {target}", shown(mean), samples.len());
            Ok((mean / milli(target), words))
        }
    }
}

/// The count that an HPA heads for, and why, from what each of its metrics asks for. `None` is a metric that fails.
pub fn decide(asked: &[Option<u32>], present: u32, (least, most): (u32, u32)) -> (u32, String) {
    let (highest, has_failure) = (asked.iter().flatten().max().copied(), asked.contains(&None));
    match highest {
        _ if present == 0 && least > 0 => (0, "an HPA leaves a target of 0 replicas alone".into()),
        _ if present > most => (most, "maxReplicas allows no more".into()),
        _ if present < least => (least, "minReplicas allows no fewer".into()),
        None => (present, "no metric gives a count".into()),
        Some(count) if has_failure && count < present => {
            (present, "it does not scale down while a metric fails".into())
        }
        Some(count) if count > most => (most, format!("maxReplicas holds it below {count}")),
        Some(count) if count < least => (least, format!("minReplicas holds it above {count}")),
        Some(count) if asked.len() > 1 => (count, "that is the most that a metric asks for".into()),
        Some(count) => (count, "that is what its metric asks for".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn a_total_is_divided_by_its_target_unless_the_present_count_is_near_enough() {
        let present = Present { replicas: 10, observed: 10, tolerance: [0.1; 2], pods: None };
        let propose =
            |value| present.propose(Goal::ValuePerReplica(quantity("10")), &[("", quantity(value))], false);
        let count = |replicas, working: &str| Proposal::Count { replicas, working: working.into() };
        assert_eq!(propose("111"), count(12, "111 at 10 each"));
        assert_eq!(
            propose("105"),
            count(10, "105 at 10 each would be 11, but the value is within 10% of its target")
        );
        assert_eq!(propose("-5"), count(0, "-5 at 10 each"));
        assert_eq!(
            present.propose(Goal::Value(quantity("1")), &[("", quantity("2"))], false),
            Proposal::Unknown
        );
    }

    #[test]
    fn the_highest_count_wins_within_the_limits_and_a_failure_stops_only_a_fall() {
        for (asked, present, want) in [
            (&[Some(4), Some(7)][..], 5, 7),
            (&[Some(4), None], 5, 5),
            (&[Some(7), None], 5, 7),
            (&[Some(70)], 5, 20),
            (&[Some(0)], 5, 2),
            (&[None], 30, 20),
            (&[Some(7)], 0, 0),
        ] {
            assert_eq!(decide(asked, present, (2, 20)).0, want, "{asked:?}");
        }
    }
}
