//! Autoscaler settings that look right, and give no number or a wrong one on a hub.

use std::collections::{BTreeMap, BTreeSet};

use super::arithmetic::{HubPods, ready_pods};
use super::{AutoscalerKind, Reading};
use crate::base::text::list_within;
use crate::model::query::{MEMBER_LABEL, MERGE_LABEL, MergeRule};

const NAME_LIST_SIZE: usize = 120;
const USE_FLEET_WORKLOAD: &str = "to scale pods in members, use a FleetWorkload and an Object or External metric with an AverageValue target";

pub(super) struct MetricContext<'a> {
    pub kind: AutoscalerKind,
    pub metric_type: &'a str,
    pub target_type: &'a str,
    /// The scale target's, on the hub. `None` if they could not be listed.
    pub pods: Option<&'a HubPods>,
    /// Only the member that is the hub is asked.
    pub is_for_hub: bool,
}

/// A FederatedHPA counts pods in members instead.
pub(super) fn needs_pods_on_hub(kind: AutoscalerKind, metric_type: &str, target_type: &str) -> bool {
    kind == AutoscalerKind::HorizontalPodAutoscaler
        && !(is_single_value(metric_type) && target_type == "AverageValue")
}

fn is_single_value(metric_type: &str) -> bool {
    matches!(metric_type, "Object" | "External")
}

/// The HPA multiplies a value of the whole fleet by the pods of the hub alone.
fn of_value_target(pods: Option<&HubPods>) -> String {
    let consequence = match pods.map(ready_pods) {
        Some(0) => "and none is ready there, so the HPA cannot use it".to_owned(),
        Some(count) => format!("and multiplies only the {count} that are ready there"),
        None => "and fails without them".to_owned(),
    };
    format!("a Value target needs pods on the hub, {consequence}; AverageValue needs none")
}

/// The HPA takes every pod in the reply for one of its own.
fn of_pod_metric(context: &MetricContext<'_>, reading: &Reading) -> Option<String> {
    let MetricContext { metric_type, target_type, pods, .. } = *context;
    let on_hub: BTreeSet<_> = pods.into_iter().flat_map(HubPods::keys).collect();
    let others = reading.merged.iter().filter(|item| !on_hub.contains(&item.object)).count();
    let count = match pods {
        Some(_) if others == 0 => return None,
        Some(_) => format!(" ({others} of these {} are not on the hub)", reading.merged.len()),
        None => String::new(),
    };
    let consequence = if target_type == "Utilization" {
        "Their load is ignored, but while a pod on the hub is starting the HPA multiplies by all of them"
    } else {
        "Their load is in the mean, and while a pod on the hub is starting the HPA sizes the hub for all of them"
    };
    let remedy = if metric_type == "Pods" {
        format!("For the hub's pods alone, put {MEMBER_LABEL}=NAME in the metric's selector")
    } else {
        "For the hub's pods alone, leave metrics.k8s.io to its metrics-server".into()
    };
    Some(format!(
        "a {metric_type} metric gets every member's pods, not only the hub's{count}. {consequence}. {remedy}; \
         {USE_FLEET_WORKLOAD}"
    ))
}

pub(super) fn find(context: &MetricContext<'_>, reading: &Reading) -> Vec<String> {
    let MetricContext { kind, metric_type, target_type, pods, .. } = *context;
    let (mut lints, has_no_pods) = (Vec::new(), pods.is_some_and(HubPods::is_empty));
    // What another provider serves is no value of the fleet's, and works as it does in any cluster.
    let is_fleets = !reading.is_foreign && !reading.merged.is_empty();
    if needs_pods_on_hub(kind, metric_type, target_type) {
        if is_single_value(metric_type) {
            lints.extend((is_fleets || has_no_pods).then(|| of_value_target(pods)));
        } else {
            lints.extend(of_pod_metric(context, reading).filter(|_| is_fleets && !context.is_for_hub));
            if has_no_pods {
                let remedy = if lints.is_empty() { format!("; {USE_FLEET_WORKLOAD}") } else { String::new() };
                lints.push(format!(
                    "a {metric_type} metric needs pods on the hub, and fails with none there{remedy}"
                ));
            }
        }
    }
    if kind == AutoscalerKind::FederatedHpa && metric_type == "External" {
        lints.push("FederatedHPA does not support External metrics, and fails on this one".into());
    }
    let repeated = repeated_objects(reading);
    if !repeated.is_empty() {
        let pods = list_within(repeated.iter(), ", ", NAME_LIST_SIZE);
        lints.extend(match (metric_type, reading.rule.and_then(|rule| rule.parse().ok())) {
            ("Object", Some(MergeRule::None)) => Some("merge=none gives several items, where an autoscaler needs exactly one".into()),
            ("Pods", Some(MergeRule::Sum)) => Some(format!(
                "same-named pods in several members are summed, so each seems to carry the load of all: {pods}; \
                 put {MERGE_LABEL}=avg in the metric's selector"
            )),
            ("Pods", Some(MergeRule::None)) | ("Resource" | "ContainerResource", _) => {
                Some(format!("of same-named pods in several members, an autoscaler keeps only the last: {pods}"))
            }
            _ => None,
        });
    }
    lints
}

fn repeated_objects(reading: &Reading) -> Vec<&str> {
    let mut members_by_object: BTreeMap<&str, BTreeSet<_>> = BTreeMap::new();
    for part in &reading.members {
        if let Some(object) = &part.object {
            members_by_object.entry(object).or_default().insert((&part.member, &part.origin));
        }
    }
    members_by_object.into_iter().filter(|(_, members)| members.len() > 1).map(|(object, _)| object).collect()
}

/// What an autoscaler's own `status` says keeps it from scaling, whatever its metrics are.
pub fn blocking_conditions(status: &serde_json::Value) -> Vec<String> {
    const REASONS: [&str; 4] =
        ["FailedGetScale", "FailedUpdateScale", "InvalidSelector", "AmbiguousSelector"];
    let conditions = status["conditions"].as_array().into_iter().flatten();
    conditions
        .filter(|one| one["status"] == "False" && REASONS.iter().any(|reason| one["reason"] == *reason))
        .filter_map(|one| {
            Some(format!("the autoscaler reports {}: {}", one["reason"].as_str()?, one["message"].as_str()?))
        })
        .collect()
}
