//! From an autoscaler's spec to the queries that its controller makes.

use anyhow::Context;
use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscalerSpec, MetricSpec, MetricTarget};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::arithmetic::{self, HubPods, Worked};
use super::discovery::api_path;
use super::lints::{self, MetricContext};
use super::workload::{self, LoadPerPod, loads_per_pod};
use super::{Ask, Backend, Reading};
use crate::admin::remote::{Remote, items, text};
use crate::base::selector::Selector;
use crate::model::query::{Options, encode_path};
use crate::model::{API_VERSION, WORKLOAD_KIND};
use crate::scaling::hpa::{self, Goal, Hpa, Measure, Metric, Pod, Resource, Scale, Source};
use crate::scaling::placement::Status;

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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub load_per_pod: Vec<LoadPerPod>,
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
    hub: &Remote,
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
    let mut object = hub.json(&path).await.with_context(|| format!("cannot get {plural}.{group}/{name}"))?;
    let spec: HorizontalPodAutoscalerSpec =
        serde_json::from_value(object["spec"].take()).context("its spec")?;
    let hpa @ Hpa { target: reference, .. } = &Hpa::from(&spec);
    let workload = Workload { hub, namespace, reference, scale: OnceCell::new(), pods: OnceCell::new() };
    // A FederatedHPA has arithmetic of its own for pods, but the same for the rest.
    let mut warnings = lints::blocking_conditions(&object["status"]);
    let counts = workload.counts().await.inspect_err(|error| warnings.push(format!("{error:#}"))).ok();
    let (replicas, observed) = counts.unwrap_or_default();

    let is_its_own_view = extra.is_empty() && matches!(backend, Backend::Hub(_));
    let (mut metrics, mut is_known) = (Vec::new(), warnings.is_empty() && is_its_own_view);
    for given in spec.metrics.iter().flatten() {
        let (metric, target, r#type) = (Metric::of(given), target_of(given), given.type_.clone());
        let (mut usage, mut has_options, mut is_for_hub) = (None, false, false);
        let read = async {
            let mut ask =
                workload.ask(metric.as_ref().context("this type of metric is unknown here")?).await?;
            ask.request.selector.extend(extra.requirements().iter().cloned());
            usage.clone_from(&ask.usage);
            ask.request.is_for_hub = kind == AutoscalerKind::HorizontalPodAutoscaler
                && matches!(backend, Backend::Hub(_))
                && ask.request.query()?.asked_by_hpa().options.is_for_hub;
            is_for_hub = ask.request.is_for_hub;
            has_options =
                ask.request.selector.requirements().iter().any(|wanted| Options::is_reserved(&wanted.key));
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
        let needs_pods = lints::needs_pods_on_hub(kind, &r#type, &target.r#type);
        let measure = usage
            .and_then(|(name, container)| Some(Measure::Utilization(Resource::named(&name)?, container)));
        let pods = if needs_pods { workload.pods().await.ok() } else { None };
        let pods = pods.as_ref();
        let context =
            MetricContext { kind, metric_type: &r#type, target_type: &target.r#type, pods, is_for_hub };
        reading.warnings.extend(lints::find(&context, &reading));
        if let Some(metric) = &metric {
            reading.notes.extend(workload.source_behind(metric).await.unwrap_or_default());
        }

        let scale = Scale { replicas, observed, tolerance: hpa.behavior.tolerance };
        let worked = reading.error.is_none().then(|| match metric.as_ref().and_then(|metric| metric.goal) {
            _ if kind == AutoscalerKind::FederatedHpa && r#type == "External" => Worked::Unknown,
            Some(goal) if counts.is_some() || matches!(goal, Goal::ValuePerReplica(_)) => {
                arithmetic::work_out(scale, goal, &reading.merged, pods, measure.as_ref())
            }
            _ => Worked::Unknown,
        });
        is_known &= worked != Some(Worked::Unknown) && !reading.is_unread;
        let (replicas, arithmetic) = match worked {
            Some(Worked::Count { replicas, working }) => (Some(replicas), Some(working)),
            Some(Worked::Fails(why)) => (None, Some(why)),
            Some(Worked::Unknown) | None => (None, None),
        };
        let metric = metric.map(|metric| metric.source.to_string()).unwrap_or_default();
        metrics.push(Explained { r#type, metric, target, replicas, arithmetic, reading });
    }
    let outcome = is_known.then(|| {
        let asked: Vec<_> = metrics.iter().map(|metric| metric.replicas).collect();
        let (desired_replicas, reason) = arithmetic::decide(&asked, replicas, hpa.bounds());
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
        load_per_pod: status.as_ref().map(|status| loads_per_pod(&metrics, status)).unwrap_or_default(),
        metrics,
        outcome,
        warnings,
        workload: status,
    })
}

/// As its author wrote it.
fn target_of(MetricSpec { object, pods, external, resource, container_resource, .. }: &MetricSpec) -> Target {
    let given = [
        object.as_ref().map(|of| &of.target),
        pods.as_ref().map(|of| &of.target),
        external.as_ref().map(|of| &of.target),
        resource.as_ref().map(|of| &of.target),
        container_resource.as_ref().map(|of| &of.target),
    ];
    given.into_iter().flatten().next().map(Target::from).unwrap_or_default()
}

/// What the autoscaler scales.
struct Workload<'a> {
    hub: &'a Remote,
    namespace: &'a str,
    reference: &'a hpa::Target,
    scale: OnceCell<Value>,
    /// On the hub itself.
    pods: OnceCell<Value>,
}

impl Workload<'_> {
    async fn ask(&self, metric: &Metric) -> anyhow::Result<Ask> {
        let (mut resource, mut pods, mut usage) = (String::new(), Selector::default(), None);
        match &metric.source {
            Source::Object(object, _) if object.kind != "Namespace" => {
                let (_, plural) = self.hub.resolve(&object.api_version, &object.kind).await?;
                resource = format!("{plural}.{}", object.group()).trim_end_matches('.').into();
            }
            Source::Object(..) | Source::External(_) => {}
            Source::Pods(_) => pods = self.pod_selector().await?,
            Source::Resource { name, container } => {
                (pods, usage) = (self.pod_selector().await?, Some((name.clone(), container.clone())));
            }
        }
        Ok(Ask {
            usage,
            ..metric.request(self.namespace, &resource, &pods).map_err(anyhow::Error::msg)?.into()
        })
    }

    /// Notes, if the metric is a FleetMetric's and the caller may read that.
    async fn source_behind(&self, metric: &Metric) -> Option<Vec<String>> {
        let (name, _) = metric.of_kind("FleetMetric")?;
        let path =
            api_path(API_VERSION) + &encode_path(&["namespaces", self.namespace, "fleetmetrics", name]);
        let found = self.hub.json(&path).await.ok()?;
        let asked = found["spec"]["prometheus"]["query"].as_str().map(|query| {
            let words: Vec<_> = query.split_whitespace().collect();
            format!(
                "each member's Prometheus is asked {}, within the namespace {}",
                words.join(" "),
                self.namespace
            )
        });
        let of_member = |of: &Value| {
            let pattern = of["pattern"]
                .as_str()
                .map(|pattern| format!(" follows a {pattern} pattern"))
                .unwrap_or_default();
            let history = of["historyHours"]
                .as_u64()
                .map(|hours| format!(", with {hours} hours of history"))
                .unwrap_or_default();
            format!("the forecast for {}{pattern}{history}: {}", text(&of["member"]), text(&of["message"]))
        };
        let forecasts = match (metric.forecast_of(), found["spec"]["forecast"].is_object()) {
            (Some(_), true) => items(&found["status"]["forecasts"]).iter().map(of_member).collect(),
            (Some(_), false) => {
                vec!["the FleetMetric has no spec.forecast, so this is its stable value".into()]
            }
            (None, true) => {
                vec!["the FleetMetric has a forecast, which only the metric named forecast includes".into()]
            }
            (None, false) => Vec::new(),
        };
        Some(asked.into_iter().chain(forecasts).collect())
    }

    /// `None` unless it is a FleetWorkload.
    async fn fleet_status(&self) -> anyhow::Result<Option<Status>> {
        if !self.reference.is_of_kind(WORKLOAD_KIND) {
            return Ok(None);
        }
        workload::status(self.hub, self.namespace, &self.reference.name)
            .await
            .context("cannot show the shares")
    }

    async fn scale(&self) -> anyhow::Result<&Value> {
        let read = async || {
            let hpa::Target { api_version, kind, name } = self.reference;
            let (served, plural) = self.hub.resolve(api_version, kind).await?;
            let path = encode_path(&["namespaces", self.namespace, &plural, name, "scale"]);
            self.hub.json(&(api_path(&served) + &path)).await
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

    async fn pods(&self) -> anyhow::Result<HubPods> {
        let list = async || {
            let selector: String =
                form_urlencoded::byte_serialize(self.pod_selector().await?.to_string().as_bytes()).collect();
            let path = encode_path(&["api", "v1", "namespaces", self.namespace, "pods"]);
            self.hub.json(&format!("{path}?labelSelector={selector}")).await
        };
        let read = |pod: &Value| Ok((text(&pod["metadata"]["name"]).into(), Pod::deserialize(pod)?));
        items(&self.pods.get_or_try_init(list).await?["items"]).iter().map(read).collect()
    }
}
