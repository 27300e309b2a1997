//! The hub's HPAs: what each reads for a FleetWorkload, and what it asks of `cpu` and `memory`.

use std::collections::HashMap;

use k8s_openapi::api::autoscaling::v2::{
    HPAScalingRules, HorizontalPodAutoscalerSpec, MetricIdentifier, MetricSpec,
};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::base::quantity::Quantity;
use crate::base::selector::Selector;
use crate::cluster::objects::{Key, Object, Objects, State};
use crate::controllers::fleet_workload::KIND;
use crate::fleet::held::overrides::{Described, MetricId};
use crate::model::query::{GroupKind, Options};
use crate::scaling::hpa::pod::Resource;
use crate::scaling::utilization::Goal;

/// The HPA controller's default.
const TOLERANCE: f64 = 0.1;

#[derive(PartialEq, Deserialize, Serialize)]
pub struct Hpa {
    spec: HorizontalPodAutoscalerSpec,
}

#[derive(Default)]
pub struct Hpas(RwLock<Digest>);

#[derive(Default)]
struct Digest {
    /// `None` until they have been listed.
    trouble: Option<Result<(), String>>,
    /// By FleetWorkload. These two stay as they last were while the HPAs cannot be read.
    reads: HashMap<Key, Vec<MetricId>>,
    goals: HashMap<Key, [Option<Goal>; 2]>,
}

impl Object for Hpa {
    fn is_kept(&self) -> bool {
        let names_one =
            |metric: &MetricSpec| metric.object.as_ref().is_some_and(|of| of.described_object.kind == KIND);
        self.spec.scale_target_ref.kind == KIND || self.spec.metrics.iter().flatten().any(names_one)
    }
}

fn number(text: &str) -> Option<f64> {
    Some(text.parse::<Quantity>().ok()?.nanos() as f64 / 1e9)
}

fn metric_id(namespace: &str, metric: &MetricSpec) -> Option<MetricId> {
    let series = |identifier: &MetricIdentifier| {
        let mut selector = Selector::from_object(identifier.selector.clone().unwrap_or_default()).ok()?;
        selector.take(Options::is_reserved);
        Some(selector)
    };
    if let Some(external) = &metric.external {
        // client-go asks for it in lower case.
        return Some(MetricId::new(
            namespace,
            (Described::Nothing, ""),
            &external.metric.name.to_lowercase(),
            &series(&external.metric)?,
        ));
    }
    let object = metric.object.as_ref()?;
    let (kind, name) = (object.described_object.kind.as_str(), object.described_object.name.as_str());
    let described = Described::Kind(GroupKind::new(object.described_object.api_version.as_deref(), kind));
    Some(match (kind, object.metric.name.as_str()) {
        ("FleetMetric", "stable" | "panic") | (KIND, "cpu" | "memory") => {
            MetricId::of_own(namespace, kind, name)
        }
        ("Namespace", metric) => {
            MetricId::new(namespace, (described, namespace), metric, &series(&object.metric)?)
        }
        (_, metric) => MetricId::new(namespace, (described, name), metric, &series(&object.metric)?),
    })
}

impl Digest {
    fn of(hpas: &Objects<Hpa>) -> Self {
        let mut digest = Self { trouble: Some(Ok(())), ..Self::default() };
        for (Key { namespace, .. }, Hpa { spec }) in hpas.iter() {
            let key = |name: &String| Key { namespace: namespace.clone(), name: name.clone() };
            let scaled = (spec.scale_target_ref.kind == KIND).then_some(&spec.scale_target_ref.name);
            let metrics = || spec.metrics.iter().flatten();
            if let Some(name) = scaled {
                digest
                    .reads
                    .entry(key(name))
                    .or_default()
                    .extend(metrics().filter_map(|metric| metric_id(namespace, metric)));
            }
            let tolerance = |rules: Option<&HPAScalingRules>| {
                rules.and_then(|rules| number(&rules.tolerance.as_ref()?.0))
            };
            let rules = spec
                .behavior
                .as_ref()
                .map_or([None; 2], |behavior| [&behavior.scale_down, &behavior.scale_up].map(Option::as_ref));
            for of in metrics()
                .filter_map(|metric| metric.object.as_ref())
                .filter(|of| of.described_object.kind == KIND)
            {
                let resource = Resource::ALL.into_iter().find(|resource| resource.name() == of.metric.name);
                let target = of.target.average_value.as_ref().and_then(|value| number(&value.0));
                let Some((resource, target)) =
                    resource.zip(target.filter(|target| (0.001..1e6).contains(target)))
                else {
                    continue;
                };
                let goal =
                    &mut digest.goals.entry(key(&of.described_object.name)).or_default()[resource as usize];
                // The HPA that scales the workload goes before any that only reads it.
                if goal.is_none() || scaled == Some(&of.described_object.name) {
                    *goal = Some(Goal {
                        target,
                        tolerance: rules.map(|rules| tolerance(rules).unwrap_or(TOLERANCE)),
                    });
                }
            }
        }
        digest
    }
}

impl Hpas {
    pub fn update(&self, state: &State<Hpa>) {
        match state {
            State::Loading => self.0.write().trouble = None,
            State::Absent => self.0.write().trouble = Some(Err("it does not serve autoscaling/v2".into())),
            State::Failed(failure) => self.0.write().trouble = Some(Err(failure.to_string())),
            State::Current(hpas) => *self.0.write() = Digest::of(hpas),
        }
    }

    pub fn is_loading(&self) -> bool {
        self.0.read().trouble.is_none()
    }

    pub fn reads(&self, workload: &Key) -> Vec<MetricId> {
        self.0.read().reads.get(workload).cloned().unwrap_or_default()
    }

    pub fn goal(&self, workload: &Key, resource: Resource) -> Result<Option<Goal>, String> {
        let digest = self.0.read();
        digest.trouble.clone().ok_or("they have not been listed yet")??;
        Ok(digest.goals.get(workload).and_then(|goals| goals[resource as usize]))
    }
}
