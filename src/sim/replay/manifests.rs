//! The objects that a user would apply, as far as a replay goes by them.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::base::duration;
use crate::base::quantity::Quantity;
use crate::base::text::quoted;
use crate::controllers::fleet_metric::schema::FleetMetricSpec;
use crate::controllers::fleet_workload;
use crate::model::WORKLOAD_KIND;
use crate::model::query::MemberFilter;
use crate::model::recorded::Column;
use crate::providers::workload::ResolvedSpec;
use crate::scaling::forecast::Ahead;
use crate::scaling::hpa::{Goal, Hpa, Metric, Source};
use crate::scaling::placement::Rule;

pub struct Manifests {
    /// The FleetWorkload's, as `NAMESPACE/NAME`.
    pub name: String,
    pub(super) spec: ResolvedSpec,
    pub(super) hpa: Arc<Hpa>,
    /// The one of the HPA's that the load is of.
    pub metric: String,
    /// For each pod.
    pub(super) target: Quantity,
    pub(super) forecast: Option<Ahead>,
    /// What the replay leaves out.
    pub(super) notes: Vec<String>,
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

fn metric_name(metric: &Metric) -> &str {
    match &metric.source {
        Source::Object(_, series) | Source::External(series) | Source::Pods(series) => &series.name,
        Source::Resource { name, .. } => name,
    }
}

/// The first field of `given` that is not in `kept`.
fn dropped_field(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| dropped_field(item, &kept[index]))
        }
        Value::Object(fields) => {
            fields.iter().filter(|(_, value)| !value.is_null()).find_map(|(name, value)| {
                kept.get(name).map_or(Some(name.clone()), |kept| dropped_field(value, kept))
            })
        }
        _ => None,
    }
}

/// A field that is misspelt is refused, as it is by kubectl.
fn spec_of<T: DeserializeOwned + Serialize>(object: &Value) -> anyhow::Result<T> {
    let given = Some(&object["spec"]).filter(|spec| !spec.is_null()).cloned().unwrap_or_else(|| json!({}));
    let spec = T::deserialize(&given)?;
    match dropped_field(&given, &serde_json::to_value(&spec)?) {
        Some(field) => bail!("it has the unknown field {}", quoted(&field)),
        None => Ok(spec),
    }
}

impl Manifests {
    /// Other kinds are ignored. `metric` names one of the HPA's; by default it is a forecast, or else the first.
    pub fn new(documents: &[Value], metric: Option<&str>) -> anyhow::Result<Self> {
        let listed = documents
            .iter()
            .flat_map(|it| it["items"].as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let of_kind = |kind: &'static str| listed.clone().filter(move |object| object["kind"] == kind);
        let [workload] = of_kind(WORKLOAD_KIND).collect::<Vec<_>>()[..] else {
            bail!("the manifests must hold one FleetWorkload, and hold {}", of_kind(WORKLOAD_KIND).count());
        };
        let name = name_of(workload);
        spec_of::<fleet_workload::schema::Spec>(workload).context("the FleetWorkload")?;
        let scales_it = |hpa: &&Value| {
            let target = &hpa["spec"]["scaleTargetRef"];
            target["kind"] == WORKLOAD_KIND && target["name"] == name
        };
        let hpa = of_kind("HorizontalPodAutoscaler").find(scales_it);
        let hpa = hpa.with_context(|| {
            format!(
                "no HPA in the manifests scales the FleetWorkload {}. A ScaledObject is not replayed",
                quoted(name)
            )
        })?;
        let hpa = Hpa::from(&spec_of::<HorizontalPodAutoscalerSpec>(hpa).context("the HPA")?);
        ensure!(
            hpa.min_replicas.max(1) <= hpa.max_replicas,
            "the HPA needs a maxReplicas that is not below its minReplicas"
        );
        let chosen = match metric {
            Some(name) => hpa
                .metrics
                .iter()
                .find(|it| metric_name(it) == name)
                .with_context(|| format!("the HPA has no metric {}", quoted(name)))?,
            None => hpa
                .metrics
                .iter()
                .min_by_key(|it| it.forecast_of().is_none())
                .context("the HPA has no metric")?,
        };
        let Some(Goal::ValuePerReplica(target)) = chosen.goal else {
            bail!(
                "the HPA's {} must be an Object or External metric with an AverageValue target above 0",
                quoted(metric_name(chosen))
            );
        };
        let ahead = |name| {
            let object = of_kind("FleetMetric")
                .find(|object| name_of(object) == name)
                .context("it is not among the manifests")?;
            spec_of::<FleetMetricSpec>(object)?.ahead()?.context("it has no forecast")
        };
        let forecast = chosen
            .forecast_of()
            .map(|name| ahead(name).with_context(|| format!("the FleetMetric {}", quoted(name))));
        let others = hpa.metrics.iter().filter(|other| *other != chosen);
        let mut notes: Vec<_> = others
            .map(|other| {
                format!("the load is taken to be {}, so {} is left out", chosen.source, other.source)
            })
            .collect();
        if forecast.is_none() && of_kind("FleetMetric").any(|object| object["spec"]["forecast"].is_object()) {
            notes.push("no forecast is used, since the HPA's metric is not named forecast".into());
        }
        let read = chosen
            .of_kind("FleetMetric")
            .and_then(|(name, _)| of_kind("FleetMetric").find(|it| name_of(it) == name));
        let window = read.and_then(|object| object["spec"]["stableWindow"].as_str());
        if let Some(window) =
            window.filter(|window| duration::parse(window).is_ok_and(|length| length.as_secs() > 60))
        {
            notes.push(format!("the FleetMetric's mean over {window} is not simulated, and lags more: add half of it to --delay"));
        }
        Ok(Self {
            name: format!("{}/{name}", workload["metadata"]["namespace"].as_str().unwrap_or("default")),
            spec: ResolvedSpec::of(name, &workload["spec"]).context("the FleetWorkload")?,
            metric: chosen.source.to_string(),
            target,
            forecast: forecast.transpose()?,
            notes,
            hpa: Arc::new(hpa),
        })
    }

    /// Each member's, in order.
    pub(super) fn rules(
        &self,
        members: &[Column],
        labels: &BTreeMap<String, BTreeMap<String, String>>,
    ) -> anyhow::Result<Vec<Rule>> {
        if let Some(key) = self.spec.spare.as_ref().and_then(|spare| spare.label.as_ref()) {
            let is_known = labels.values().any(|labels| MemberFilter::label_of(labels, key).is_some());
            ensure!(
                is_known,
                "spare is for the loss of a {key}, so give members that label with --label MEMBER:{key}=VALUE"
            );
        }
        let none = BTreeMap::new();
        let rule = |Column { name, .. }: &Column| {
            let selects = |filter: &MemberFilter| {
                filter.selects(&std::iter::once((&**name, labels.get(name).unwrap_or(&none))))
            };
            ensure!(
                selects(&self.spec.members),
                "the FleetWorkload does not select {}: give its labels with --label, or leave its load out",
                quoted(name)
            );
            Ok(self
                .spec
                .placement
                .iter()
                .find(|(filter, _)| selects(filter))
                .map(|(_, rule)| *rule)
                .unwrap_or_default())
        };
        members.iter().map(rule).collect()
    }
}
