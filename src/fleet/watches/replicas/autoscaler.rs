//! What the two kinds of autoscaler say of their scale and their pods.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::AutoscalerKind;
use super::target::Pods;
use crate::cluster::objects::{Collection, Object};
use crate::fleet::watches::minimum::{Scaler, ScalerKind};

/// The fields of both kinds.
#[derive(PartialEq, Deserialize, Serialize)]
#[serde(try_from = "Box<RawValue>")]
pub struct Autoscaler {
    pub scaler: Scaler,
    report: Report,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Report {
    metadata: Metadata,
    status: Status,
}

impl TryFrom<Box<RawValue>> for Autoscaler {
    type Error = serde_json::Error;

    fn try_from(json: Box<RawValue>) -> Result<Self, Self::Error> {
        Ok(Self { scaler: serde_json::from_str(json.get())?, report: serde_json::from_str(json.get())? })
    }
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Metadata {
    labels: Labels,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
struct Labels {
    #[serde(rename = "serving.knative.dev/revision")]
    revision: Option<String>,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    desired_scale: Option<i32>,
    actual_scale: Option<i32>,
    desired_replicas: i32,
    current_replicas: i32,
    observed_generation: Option<i64>,
    last_scale_time: Option<String>,
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

impl Object for Autoscaler {}

impl AutoscalerKind {
    pub(super) fn collection(self, namespace: &str) -> Collection {
        let (api_version, plural) = match self {
            Self::HorizontalPodAutoscaler => ("autoscaling/v2", "horizontalpodautoscalers"),
            Self::PodAutoscaler => ("autoscaling.internal.knative.dev/v1alpha1", "podautoscalers"),
        };
        Collection::new(api_version, Some(namespace), plural)
    }
}

impl Autoscaler {
    /// Its desired and actual scale, and its pods.
    pub(super) fn summary(&self, source: AutoscalerKind, name: &str) -> (Option<i32>, Option<i32>, Pods) {
        let Report { metadata, status } = &self.report;
        if source == AutoscalerKind::PodAutoscaler {
            let revision = metadata.labels.revision.as_deref().unwrap_or(name);
            return (status.desired_scale, status.actual_scale, Pods::OfRevision(revision.into()));
        }
        let (desired, actual) = status.of_hpa();
        (desired, actual, Pods::Of(self.scaler.target(ScalerKind::Hpa)))
    }
}

impl Status {
    /// An HPA has no way to leave a count unset, so the rest of its status must tell a zero from an unknown.
    fn of_hpa(&self) -> (Option<i32>, Option<i32>) {
        let conditions = self.conditions.as_deref().unwrap_or_default();
        let failing = |kind: &str| {
            conditions.iter().find(|c| c.r#type == kind && c.status == "False").map(|c| c.reason.as_str())
        };
        let is_reconciled = !conditions.is_empty()
            || self.observed_generation.is_some()
            || self.last_scale_time.is_some()
            || (self.desired_replicas, self.current_replicas) != (0, 0);
        if !is_reconciled || failing("AbleToScale") == Some("FailedGetScale") {
            return (None, None);
        }
        let has_never_computed = self.desired_replicas == 0
            && failing("ScalingActive").is_some_and(|reason| reason != "ScalingDisabled");
        ((!has_never_computed).then_some(self.desired_replicas), Some(self.current_replicas))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_hpas_zero_counts_only_once_it_has_been_worked_out() {
        let failing = |kind, reason| json!([{"type": kind, "status": "False", "reason": reason}]);
        for (status, wanted) in [
            (json!({"desiredReplicas": 0, "currentMetrics": null}), (None, None)),
            (json!({"desiredReplicas": 4, "currentReplicas": 3}), (Some(4), Some(3))),
            (json!({"desiredReplicas": 4}), (Some(4), Some(0))),
            (
                json!({"desiredReplicas": 0, "conditions": failing("ScalingActive", "ScalingDisabled")}),
                (Some(0), Some(0)),
            ),
            (
                json!({"currentReplicas": 2, "conditions": failing("ScalingActive", "FailedGetObjectMetric")}),
                (None, Some(2)),
            ),
            (
                json!({"desiredReplicas": 4, "conditions": failing("AbleToScale", "FailedGetScale")}),
                (None, None),
            ),
        ] {
            assert_eq!(Status::deserialize(&status).unwrap().of_hpa(), wanted, "{status}");
        }
    }
}
