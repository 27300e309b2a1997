//! From an autoscaler's spec to the queries that its controller makes.

use anyhow::{Context, bail};
use k8s_openapi::api::autoscaling::v2::{
    CrossVersionObjectReference, HPAScalingRules, HorizontalPodAutoscalerSpec, MetricIdentifier, MetricSpec,
    MetricTarget,
};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Serialize;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::hub::api_path;
use super::lints::MetricContext;
use super::{Ask, Backend, Hub, Reading, lints, pods};
use crate::base::quantity::Quantity;
use crate::base::selector::Selector;
use crate::controllers::fleet_workload::{self, schema::Status};
use crate::model::query::{Api, Options, encode_path};
use crate::scaling::hpa::calculator;
use crate::scaling::hpa::calculator::{Goal, HubPod, Present, Proposal};

/// The HPA controller's default.
const TOLERANCE: f64 = 0.1;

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
    /// `None` if what the autoscaler does cannot be worked out.
    pub outcome: Option<Outcome>,
    /// What keeps the autoscaler itself from scaling.
    pub warnings: Vec<String>,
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
    /// The count that the HPA gets from it.
    pub replicas: Option<u32>,
    /// How it gets there, or why it gets none from these values.
    pub arithmetic: Option<String>,
    #[serde(flatten)]
    pub reading: Reading,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub current_replicas: u32,
    /// Before the HPA's stabilization windows and rate limits.
    pub desired_replicas: u32,
    pub reason: String,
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
    let reference = &spec.scale_target_ref;
    let workload = Workload { hub, namespace, reference, scale: OnceCell::new(), pods: OnceCell::new() };
    // A FederatedHPA has arithmetic of its own for pods, but the same for the rest.
    let mut warnings = lints::blocking_conditions(&object["status"]);
    let counts = workload.counts().await.inspect_err(|error| warnings.push(format!("{error:#}"))).ok();
    let (replicas, observed) = counts.unwrap_or_default();

    let is_its_own_view = extra.is_empty() && matches!(backend, Backend::Hub(_));
    let (mut metrics, mut is_known) = (Vec::new(), warnings.is_empty() && is_its_own_view);
    for metric in spec.metrics.iter().flatten() {
        let (name, target) = describe(metric);
        let (mut usage, mut has_options) = (None, false);
        let read = async {
            let mut ask = workload.ask(metric).await?;
            ask.selector.extend(extra.requirements().iter().cloned());
            usage.clone_from(&ask.usage);
            has_options = ask.selector.requirements().iter().any(|wanted| Options::is_reserved(&wanted.key));
            Reading::take(backend, &ask).await
        };
        let mut reading = read.await.unwrap_or_else(|error| Reading::failed(&error));
        // With none of our options, nothing says that the fleet's value was wanted.
        if reading.is_foreign && !has_options {
            reading.warnings.clear();
            reading
                .notes
                .push("another provider on the hub serves this metric, and no member is asked".into());
        }
        let needs_pods = lints::needs_pods_on_hub(kind, &metric.type_, &target.r#type);
        let pods = if needs_pods { workload.pods(usage.as_ref()).await.ok() } else { None };
        let pods = pods.as_deref();
        let context = MetricContext { kind, metric_type: &metric.type_, target_type: &target.r#type, pods };
        reading.warnings.extend(lints::find(&context, &reading));
        reading.notes.extend(workload.expression_behind(metric).await);

        let present = Present { replicas, observed, tolerance: tolerance(&spec), pods };
        let is_cpu = usage.is_some_and(|(resource, _)| resource == "cpu");
        let values: Vec<_> = reading.merged.iter().map(|item| (&*item.object, item.value)).collect();
        let proposal = reading.error.is_none().then(|| match goal(&metric.type_, &target) {
            _ if kind == AutoscalerKind::FederatedHpa && metric.type_ == "External" => Proposal::Unknown,
            Some(goal) if counts.is_some() || matches!(goal, Goal::ValuePerReplica(_)) => {
                present.propose(goal, &values, is_cpu)
            }
            _ => Proposal::Unknown,
        });
        is_known &= proposal != Some(Proposal::Unknown) && !reading.is_unread;
        let (replicas, arithmetic) = match proposal {
            Some(Proposal::Count { replicas, working }) => (Some(replicas), Some(working)),
            Some(Proposal::Fails(why)) => (None, Some(why)),
            Some(Proposal::Unknown) | None => (None, None),
        };
        let r#type = metric.type_.clone();
        metrics.push(Explained { r#type, metric: name, target, replicas, arithmetic, reading });
    }
    let outcome = is_known.then(|| {
        let asked: Vec<_> = metrics.iter().map(|metric| metric.replicas).collect();
        let limits = (spec.min_replicas.unwrap_or(1).unsigned_abs(), spec.max_replicas.unsigned_abs());
        let (desired_replicas, reason) = calculator::decide(&asked, replicas, limits);
        Outcome { current_replicas: replicas, desired_replicas, reason }
    });
    let status = workload.fleet_status().await.unwrap_or_else(|error| {
        warnings.push(format!("{error:#}"));
        None
    });
    let scale_target = format!("{}/{}", spec.scale_target_ref.kind, spec.scale_target_ref.name);
    Ok(Explanation {
        kind,
        namespace: namespace.into(),
        name: name.into(),
        scale_target,
        metrics,
        outcome,
        warnings,
        workload: status,
    })
}

fn goal(metric_type: &str, target: &Target) -> Option<Goal> {
    let quantity = target.value.parse::<Quantity>().ok().filter(|quantity| quantity.nanos() > 0);
    match (&*target.r#type, lints::is_single_value(metric_type)) {
        ("Value", true) => quantity.map(Goal::Value),
        ("AverageValue", true) => quantity.map(Goal::ValuePerReplica),
        ("AverageValue", false) => quantity.map(Goal::AverageValue),
        _ => {
            target.value.strip_suffix('%')?.parse().ok().filter(|percent| *percent > 0).map(Goal::Utilization)
        }
    }
}

/// For scaling down, and up.
fn tolerance(spec: &HorizontalPodAutoscalerSpec) -> [f64; 2] {
    let behavior = spec.behavior.clone().unwrap_or_default();
    let of = |rules: HPAScalingRules| Some(rules.tolerance?.0.parse::<Quantity>().ok()?.nanos() as f64 / 1e9);
    [behavior.scale_down, behavior.scale_up].map(|rules| rules.and_then(of).unwrap_or(TOLERANCE))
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
    scale: OnceCell<Value>,
    /// On the hub itself.
    pods: OnceCell<Vec<Pod>>,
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

    async fn scale(&self) -> anyhow::Result<&Value> {
        let read = async || {
            let CrossVersionObjectReference { api_version, kind, name } = self.reference;
            let (served, plural) = self.hub.resolve(api_version.as_deref().unwrap_or_default(), kind).await?;
            let path = encode_path(&["namespaces", self.namespace, &plural, name, "scale"]);
            self.hub.get(&(api_path(&served) + &path)).await
        };
        self.scale.get_or_try_init(read).await
    }

    /// The replicas that it should have, and those that it has. A scale leaves out a count of 0.
    async fn counts(&self) -> anyhow::Result<(u32, u32)> {
        let scale = self.scale().await.context("cannot read the scale target")?;
        let count = |part: &str| u32::try_from(scale[part]["replicas"].as_u64().unwrap_or(0));
        Ok((count("spec")?, count("status")?))
    }

    async fn pod_selector(&self) -> anyhow::Result<Selector> {
        let read = async {
            let text = self.scale().await?["status"]["selector"].as_str().filter(|text| !text.is_empty());
            anyhow::Ok(text.context("its scale has no selector, which every autoscaler needs")?.parse()?)
        };
        read.await.context("cannot find the scale target's pods")
    }

    async fn pods(&self, usage: Option<&(String, Option<String>)>) -> anyhow::Result<Vec<HubPod>> {
        let list = async || {
            let selector: String =
                form_urlencoded::byte_serialize(self.pod_selector().await?.to_string().as_bytes()).collect();
            let path = encode_path(&["api", "v1", "namespaces", self.namespace, "pods"]);
            let mut pods = self.hub.get(&format!("{path}?labelSelector={selector}")).await?;
            anyhow::Ok(serde_json::from_value(pods.get_mut("items").context("it is no list")?.take())?)
        };
        Ok(self.pods.get_or_try_init(list).await?.iter().map(|pod| pods::on_hub(pod, usage)).collect())
    }
}

fn selector(labels: Option<LabelSelector>) -> anyhow::Result<Selector> {
    Selector::from_object(labels.unwrap_or_default()).context("the metric's selector")
}
