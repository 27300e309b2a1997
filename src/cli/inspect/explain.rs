//! From an autoscaler's spec to the queries that its controller makes.

use anyhow::{Context, bail};
use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HorizontalPodAutoscalerSpec, MetricIdentifier, MetricSpec, MetricTarget,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::hub::api_path;
use super::traps::{self, Situation};
use super::{Ask, Backend, Hub, Reading};
use crate::base::quantity::Quantity;
use crate::base::selector::Selector;
use crate::controllers::fleet_workload::{self, schema::Status};
use crate::model::query::{Api, encode_path};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum AutoscalerKind {
    HorizontalPodAutoscaler,
    /// Karmada's, which has the same spec.
    #[serde(rename = "FederatedHPA")]
    FederatedHpa,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub kind: AutoscalerKind,
    pub namespace: String,
    pub name: String,
    /// `KIND/NAME`.
    pub scale_target: String,
    pub metrics: Vec<Explained>,
    /// The status of a FleetWorkload that it scales.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload: Option<Status>,
}

#[derive(Serialize)]
pub struct Explained {
    /// `Object`, `Pods`, `External`, `Resource` or `ContainerResource`.
    pub r#type: String,
    pub metric: String,
    pub target: Target,
    /// For an `AverageValue` target of one value: that value divided by it, rounded up.
    pub replicas: Option<i128>,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Clone, Default, Serialize)]
pub struct Target {
    /// `Value`, `AverageValue` or `Utilization`.
    pub r#type: String,
    pub value: String,
}

impl From<&MetricTarget> for Target {
    fn from(target: &MetricTarget) -> Self {
        let value = match target.type_.as_str() {
            "Utilization" => target.average_utilization.map(|percent| format!("{percent}%")),
            "Value" => target.value.clone().map(|quantity| quantity.0),
            _ => target.average_value.clone().map(|quantity| quantity.0),
        };
        Self { r#type: target.type_.clone(), value: value.unwrap_or_default() }
    }
}

/// The autoscaler is read from `hub`, and its metrics from `backend`. `extra` narrows each query.
pub async fn explain(
    hub: &Hub,
    backend: &Backend,
    kind: AutoscalerKind,
    (namespace, name): (&str, &str),
    extra: &Selector,
) -> anyhow::Result<Explanation> {
    let [group, version, plural] = match kind {
        AutoscalerKind::HorizontalPodAutoscaler => ["autoscaling", "v2", "horizontalpodautoscalers"],
        AutoscalerKind::FederatedHpa => ["autoscaling.karmada.io", "v1alpha1", "federatedhpas"],
    };
    let path = encode_path(&["apis", group, version, "namespaces", namespace, plural, name]);
    let mut object = hub.get(&path).await.with_context(|| format!("cannot get {plural}.{group}/{name}"))?;
    let spec: HorizontalPodAutoscalerSpec =
        serde_json::from_value(object["spec"].take()).context("its spec")?;
    let workload =
        Workload { hub, namespace, reference: &spec.scale_target_ref, pod_selector: OnceCell::new() };

    let mut metrics = Vec::new();
    for metric in spec.metrics.iter().flatten() {
        let (name, target) = describe(metric);
        let read = async {
            let mut ask = workload.ask(metric).await?;
            ask.selector.extend(extra.requirements().iter().cloned());
            Reading::take(backend, &ask).await
        };
        let mut reading = read.await.unwrap_or_else(|error| Reading::failed(&error));
        let needs_pods = traps::needs_pods_on_hub(kind, &metric.type_, &target.r#type);
        let ready_pods = if needs_pods { workload.ready_pods().await.ok() } else { None };
        let situation =
            Situation { kind, metric_type: &metric.type_, target_type: &target.r#type, ready_pods };
        reading.warnings.extend(traps::find(&situation, &reading));
        reading.notes.extend(workload.expression_behind(metric).await);
        let replicas = replicas(&metric.type_, &target, &reading);
        metrics.push(Explained { r#type: metric.type_.clone(), metric: name, target, replicas, reading });
    }
    let status = workload.fleet_status().await.unwrap_or_else(|error| {
        metrics.iter_mut().take(1).for_each(|first| first.reading.warnings.push(format!("{error:#}")));
        None
    });
    let scale_target = format!("{}/{}", spec.scale_target_ref.kind, spec.scale_target_ref.name);
    Ok(Explanation {
        kind,
        namespace: namespace.into(),
        name: name.into(),
        scale_target,
        metrics,
        workload: status,
    })
}

fn replicas(metric_type: &str, target: &Target, reading: &Reading) -> Option<i128> {
    let each = target.value.parse::<Quantity>().ok()?.nanos();
    let ([only], "Object" | "External", "AverageValue", 1..) =
        (&reading.merged[..], metric_type, &*target.r#type, each)
    else {
        return None;
    };
    Some((only.value.nanos().max(0).saturating_add(each - 1)) / each)
}

fn describe(metric: &MetricSpec) -> (String, Target) {
    let MetricSpec { object, pods, external, resource, container_resource, .. } = metric;
    let described = [
        object.as_ref().map(|m| {
            (
                format!("{} of {}/{}", m.metric.name, m.described_object.kind, m.described_object.name),
                &m.target,
            )
        }),
        pods.as_ref().map(|m| (m.metric.name.clone(), &m.target)),
        external.as_ref().map(|m| (m.metric.name.clone(), &m.target)),
        resource.as_ref().map(|m| (m.name.clone(), &m.target)),
        container_resource.as_ref().map(|m| (format!("{} of container {}", m.name, m.container), &m.target)),
    ];
    described.into_iter().flatten().next().map(|(name, target)| (name, target.into())).unwrap_or_default()
}

/// What the autoscaler scales.
struct Workload<'a> {
    hub: &'a Hub,
    namespace: &'a str,
    reference: &'a CrossVersionObjectReference,
    pod_selector: OnceCell<Selector>,
}

impl Workload<'_> {
    async fn ask(&self, metric: &MetricSpec) -> anyhow::Result<Ask> {
        let namespace = self.namespace;
        let custom = |route: &[&str], metric: &MetricIdentifier| {
            let route = [&["namespaces", namespace], route, &[metric.name.as_str()]].concat();
            anyhow::Ok(Ask::new(Api::Custom, &route, selector(metric.selector.clone())?))
        };
        let usage = async |resource: &str, container: Option<&String>| {
            let ask = Ask::new(Api::Resource, &["namespaces", namespace, "pods"], self.pod_selector().await?);
            Ok(Ask { usage: Some((resource.into(), container.cloned())), ..ask })
        };
        match metric {
            MetricSpec { object: Some(object), .. } if object.described_object.kind == "Namespace" => {
                custom(&["metrics"], &object.metric)
            }
            MetricSpec { object: Some(object), .. } => {
                let CrossVersionObjectReference { api_version, kind, name } = &object.described_object;
                let api_version = api_version.as_deref().unwrap_or_default();
                let (_, mut resource) = self.hub.resolve(api_version, kind).await?;
                if let Some((group, _)) = api_version.split_once('/').filter(|(group, _)| !group.is_empty()) {
                    resource = format!("{resource}.{group}");
                }
                custom(&[&resource, name], &object.metric)
            }
            MetricSpec { pods: Some(pods), .. } => {
                Ok(Ask { objects: self.pod_selector().await?, ..custom(&["pods", "*"], &pods.metric)? })
            }
            MetricSpec { external: Some(external), .. } => {
                // client-go lower-cases this part of the path.
                let route = ["namespaces", namespace, &external.metric.name.to_lowercase()];
                Ok(Ask::new(Api::External, &route, selector(external.metric.selector.clone())?))
            }
            MetricSpec { resource: Some(resource), .. } => usage(&resource.name, None).await,
            MetricSpec { container_resource: Some(of), .. } => usage(&of.name, Some(&of.container)).await,
            _ => bail!("this type of metric is unknown here"),
        }
    }

    /// If the metric is a FleetMetric's with PromQL in it, and the caller may read that.
    async fn expression_behind(&self, metric: &MetricSpec) -> Option<String> {
        let object =
            Some(&metric.object.as_ref()?.described_object).filter(|object| object.kind == "FleetMetric")?;
        let path = api_path(fleet_workload::API_VERSION)
            + &encode_path(&["namespaces", self.namespace, "fleetmetrics", &object.name]);
        let found = self.hub.get(&path).await.ok()?;
        let words: Vec<_> = found["spec"]["prometheus"]["query"].as_str()?.split_whitespace().collect();
        Some(format!(
            "each member's Prometheus is asked {}, within the namespace {}",
            words.join(" "),
            self.namespace
        ))
    }

    /// `None` unless it is a FleetWorkload.
    async fn fleet_status(&self) -> anyhow::Result<Option<Status>> {
        if self.reference.kind != fleet_workload::KIND {
            return Ok(None);
        }
        let path = api_path(fleet_workload::API_VERSION)
            + &encode_path(&["namespaces", self.namespace, "fleetworkloads", &self.reference.name]);
        let mut object = self.hub.get(&path).await.context("cannot show the shares")?;
        serde_json::from_value(object["status"].take()).context("the FleetWorkload's status")
    }

    async fn pod_selector(&self) -> anyhow::Result<Selector> {
        let read = async || {
            let CrossVersionObjectReference { api_version, kind, name } = self.reference;
            let api_version = api_version.as_deref().unwrap_or_default();
            let (served, plural) = self.hub.resolve(api_version, kind).await?;
            let path =
                api_path(&served) + &encode_path(&["namespaces", self.namespace, &plural, name, "scale"]);
            let scale = self.hub.get(&path).await?;
            let text = scale["status"]["selector"].as_str().filter(|text| !text.is_empty());
            anyhow::Ok(text.context("its scale has no selector, which every autoscaler needs")?.parse()?)
        };
        self.pod_selector.get_or_try_init(read).await.cloned().context("cannot find the scale target's pods")
    }

    /// On the hub itself.
    async fn ready_pods(&self) -> anyhow::Result<usize> {
        let selector: String =
            form_urlencoded::byte_serialize(self.pod_selector().await?.to_string().as_bytes()).collect();
        let path = encode_path(&["api", "v1", "namespaces", self.namespace, "pods"]);
        let pods = self.hub.get(&format!("{path}?labelSelector={selector}")).await?;
        let is_ready = |pod: &&Value| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        };
        Ok(pods["items"].as_array().into_iter().flatten().filter(is_ready).count())
    }
}

fn selector(labels: Option<LabelSelector>) -> anyhow::Result<Selector> {
    Selector::from_object(labels.unwrap_or_default()).context("the metric's selector")
}
