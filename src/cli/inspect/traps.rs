//! Autoscaler settings that look right, and give no number or a wrong one on a hub.

use std::collections::{BTreeMap, BTreeSet};

use super::{AutoscalerKind, Reading};
use crate::base::text::list_within;
use crate::model::query::{MERGE_LABEL, MergeRule};

const NAME_LIST_SIZE: usize = 120;

pub(super) struct Situation<'a> {
    pub kind: AutoscalerKind,
    pub metric_type: &'a str,
    pub target_type: &'a str,
    /// The scale target's, on the hub. `None` if they could not be counted.
    pub ready_pods: Option<usize>,
}

/// A FederatedHPA counts pods in members instead.
pub(super) fn needs_pods_on_hub(kind: AutoscalerKind, metric_type: &str, target_type: &str) -> bool {
    kind == AutoscalerKind::HorizontalPodAutoscaler
        && !(is_single_value(metric_type) && target_type == "AverageValue")
}

fn is_single_value(metric_type: &str) -> bool {
    matches!(metric_type, "Object" | "External")
}

pub(super) fn find(situation: &Situation<'_>, reading: &Reading) -> Vec<String> {
    let Situation { kind, metric_type, target_type, ready_pods } = *situation;
    let mut traps = Vec::new();
    if needs_pods_on_hub(kind, metric_type, target_type) {
        let (setting, remedy) = if is_single_value(metric_type) {
            (format!("a {target_type} target"), "AverageValue needs none")
        } else {
            (
                format!("a {metric_type} metric"),
                "an Object or External metric with an AverageValue target needs none",
            )
        };
        let consequence = match ready_pods {
            Some(0) => "and none is ready there, so the HPA cannot use it".to_owned(),
            Some(count) => format!("and multiplies only the {count} that are ready there"),
            None => "and fails without them".to_owned(),
        };
        traps.push(format!("{setting} needs pods on the hub, {consequence}; {remedy}"));
        if target_type == "Utilization" {
            traps.push("a Utilization target ignores every pod that is not on the hub".into());
        }
    }
    if kind == AutoscalerKind::FederatedHpa && metric_type == "External" {
        traps.push("FederatedHPA does not support External metrics, and fails on this one".into());
    }
    let repeated = repeated_objects(reading);
    if !repeated.is_empty() {
        let pods = list_within(repeated.iter(), ", ", NAME_LIST_SIZE);
        traps.extend(match (metric_type, reading.rule.and_then(|rule| rule.parse().ok())) {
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
    traps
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
