//! An adoption as YAML, with its fields in the order that people write them in.

use std::fmt::Write;

use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HorizontalPodAutoscalerBehavior, MetricSpec,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::carry::{Adoption, reference};
use crate::base::selector::Selector;
use crate::base::text::printable;
use crate::model::query::MEMBER_LABEL;
use crate::model::{API_VERSION, WORKLOAD_KIND};
use crate::scaling::hpa::Target;

const LINE_LENGTH: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest<S> {
    api_version: &'static str,
    kind: &'static str,
    metadata: Value,
    spec: S,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WorkloadSpec<'a> {
    target_ref: &'a Target,
    #[serde(skip_serializing_if = "Option::is_none")]
    member_selector: Option<Value>,
    member_autoscalers: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    placement: Vec<Placement>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Placement {
    members: Value,
    min_replicas: u32,
    max_replicas: u32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HpaSpec<'a> {
    scale_target_ref: CrossVersionObjectReference,
    min_replicas: i32,
    max_replicas: i32,
    metrics: Vec<TypeFirst>,
    #[serde(skip_serializing_if = "Option::is_none")]
    behavior: Option<&'a HorizontalPodAutoscalerBehavior>,
}

#[derive(Serialize)]
struct TypeFirst {
    r#type: String,
    #[serde(flatten)]
    source: serde_json::Map<String, Value>,
}

impl From<&MetricSpec> for TypeFirst {
    fn from(metric: &MetricSpec) -> Self {
        let mut source = json!(metric).as_object().cloned().unwrap_or_default();
        source.remove("type");
        Self { r#type: metric.type_.clone(), source }
    }
}

impl Adoption {
    /// `selector` is the one that members were chosen by.
    pub fn to_yaml(&self, selector: &Selector) -> anyhow::Result<String> {
        let Self { target, namespace, bounds, metrics, behavior, unscaled, members, notes } = self;
        let metadata = || json!({"name": target.name, "namespace": namespace});
        let fixed = |(member, count): &(String, u32)| Placement {
            members: json!({"matchLabels": {MEMBER_LABEL: member}}),
            min_replicas: *count,
            max_replicas: *count,
        };
        let spec = WorkloadSpec {
            target_ref: target,
            member_selector: (!selector.is_empty()).then(|| selector.to_object()),
            member_autoscalers: "Floor",
            placement: unscaled.iter().map(fixed).collect(),
        };
        let workload = Manifest { api_version: API_VERSION, kind: WORKLOAD_KIND, metadata: metadata(), spec };
        let spec = HpaSpec {
            scale_target_ref: reference(&target.name),
            min_replicas: bounds.0,
            max_replicas: bounds.1,
            metrics: metrics.iter().map(TypeFirst::from).collect(),
            behavior: behavior.as_ref(),
        };
        let hpa = Manifest {
            api_version: "autoscaling/v2",
            kind: "HorizontalPodAutoscaler",
            metadata: metadata(),
            spec,
        };
        let summary = format!(
            "For the hub: scales {} over the fleet. The HPAs in {members} stay, and get their shares as minimums.",
            printable(&format!("{}/{}", target.kind, target.name))
        );
        let comments: Vec<_> = [&summary].into_iter().chain(notes).map(|text| comment(text)).collect();
        Ok(format!(
            "{}{}---\n{}",
            comments.join("#\n"),
            serde_saphyr::to_string(&workload)?,
            serde_saphyr::to_string(&hpa)?
        ))
    }
}

fn comment(text: &str) -> String {
    let (mut lines, mut length) = ("#".to_owned(), 1);
    for word in text.split_whitespace() {
        if length > 1 && length + 1 + word.len() > LINE_LENGTH {
            lines.push_str("\n#");
            length = 1;
        }
        _ = write!(lines, " {word}");
        length += 1 + word.len();
    }
    lines + "\n"
}
