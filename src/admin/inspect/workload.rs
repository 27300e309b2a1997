//! A FleetWorkload as `explain` shows it: what scales it, and each member's load per pod.

use anyhow::Context;
use serde::Serialize;

use super::discovery::api_path;
use super::explain::Explained;
use crate::admin::remote::{Remote, items, text};
use crate::base::quantity::Quantity;
use crate::model::query::encode_path;
use crate::model::{API_VERSION, WORKLOAD_KIND};
use crate::scaling::placement::Status;

pub enum Scaled {
    /// With its name.
    ByHpa(String),
    Otherwise(Box<Unscaled>),
}

/// One that no HPA is known to scale.
#[derive(Serialize)]
pub struct Unscaled {
    pub namespace: String,
    pub name: String,
    pub note: String,
    pub workload: Option<Status>,
}

/// One metric's value in one member, for each of its ready pods.
#[derive(Serialize)]
pub struct LoadPerPod {
    pub member: String,
    pub metric: String,
    pub value: Quantity,
}

pub(super) async fn status(hub: &Remote, namespace: &str, name: &str) -> anyhow::Result<Option<Status>> {
    let path = api_path(API_VERSION) + &encode_path(&["namespaces", namespace, "fleetworkloads", name]);
    serde_json::from_value(hub.json(&path).await?["status"].take()).context("its status")
}

pub async fn find(hub: &Remote, namespace: &str, name: &str) -> anyhow::Result<Scaled> {
    let workload =
        status(hub, namespace, name).await.with_context(|| format!("cannot get fleetworkloads/{name}"))?;
    let path =
        encode_path(&["apis", "autoscaling", "v2", "namespaces", namespace, "horizontalpodautoscalers"]);
    let note = match hub.json(&path).await {
        Ok(hpas) => {
            let scales_it = |hpa: &&serde_json::Value| {
                let target = &hpa["spec"]["scaleTargetRef"];
                target["kind"] == WORKLOAD_KIND && target["name"] == name
            };
            if let Some(hpa) = items(&hpas["items"]).iter().find(scales_it) {
                return Ok(Scaled::ByHpa(text(&hpa["metadata"]["name"]).into()));
            }
            "no HPA scales it, so it has no metric, and its members have no need or load per pod".into()
        }
        Err(error) => format!("cannot look for its HPA: {error:#}"),
    };
    Ok(Scaled::Otherwise(Box::new(Unscaled {
        namespace: namespace.into(),
        name: name.into(),
        note,
        workload,
    })))
}

/// For the metrics that are totals, in the HPA's order.
pub(super) fn loads_per_pod(metrics: &[Explained], status: &Status) -> Vec<LoadPerPod> {
    let totals =
        metrics.iter().filter(|it| it.target.r#type == "AverageValue" && it.reading.rule == Some("sum"));
    let of_metric = |Explained { metric, reading, .. }: &Explained| {
        let of_member = |member: &crate::scaling::placement::MemberStatus| {
            let parts = reading
                .members
                .iter()
                .filter(|part| part.member == member.name)
                .filter_map(|part| part.value);
            let total = parts.map(Quantity::nanos).reduce(i128::saturating_add)?;
            let pods = usize::try_from(member.ready_replicas).ok()?.try_into().ok()?;
            Some(LoadPerPod {
                member: member.name.clone(),
                metric: metric.clone(),
                value: Quantity::from_nanos(total).divided_by(pods),
            })
        };
        status
            .members
            .iter()
            .filter(|member| member.state.is_seen())
            .filter_map(of_member)
            .collect::<Vec<_>>()
    };
    totals.flat_map(of_metric).collect()
}
