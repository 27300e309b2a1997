//! The hub's HPAs: what each reads for a FleetWorkload, and what it asks of `cpu` and `memory`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::base::fair::Limit;
use crate::cluster::objects::{Key, Objects, State};
use crate::fleet::held::overrides::MetricId;
use crate::fleet::watches::hub_hpas::{HubHpa, MAX_HPA_SIZE};
use crate::model::WORKLOAD_KIND;
use crate::scaling::hpa::{Goal, Hpa, Metric, Resource, Source};
use crate::scaling::utilization::UtilizationGoal;

/// In thousandths of a percent. Any other target is none that we could work with.
const TARGETS: std::ops::Range<i128> = 1..1_000_000_000;

#[derive(Default)]
pub struct Hpas(RwLock<ByWorkload>);

#[derive(Default)]
struct ByWorkload {
    /// `None` until they have been listed.
    trouble: Option<Result<(), String>>,
    /// These stay as they last were while the HPAs cannot be read.
    reads: HashMap<Key, Vec<MetricId>>,
    goals: HashMap<Key, [Option<UtilizationGoal>; 2]>,
    scalers: HashMap<Key, Arc<Hpa>>,
    /// Workloads whose HPA is too large to be read.
    unread: HashSet<Key>,
    /// Namespaces that have had HPAs left out.
    short: HashSet<String>,
}

fn metric_id(namespace: &str, metric: &Metric) -> Option<MetricId> {
    let id = || MetricId::of(&metric.partial_query(namespace)?);
    let Source::Object(object, series) = &metric.source else { return id() };
    match (&*object.kind, &*series.name) {
        ("FleetMetric", "stable" | "panic") | (WORKLOAD_KIND, "cpu" | "memory") => {
            Some(MetricId::of_own(namespace, &object.kind, &object.name))
        }
        _ => Some(id()?.of_kind(object.group_kind())),
    }
}

impl ByWorkload {
    fn of(hpas: &Objects<HubHpa>) -> Self {
        let mut all =
            Self { trouble: Some(Ok(())), short: hpas.short().cloned().collect(), ..Self::default() };
        for (Key { namespace, .. }, hpa @ HubHpa { spec, .. }) in hpas.iter() {
            let key = |name: &str| Key { namespace: namespace.clone(), name: name.into() };
            let scaled = spec.target.is_of_kind(WORKLOAD_KIND).then_some(&*spec.target.name);
            if hpa.is_too_large() {
                all.unread.extend(scaled.map(key));
            } else if let Some(name) = scaled {
                let ids = spec.metrics.iter().filter_map(|metric| metric_id(namespace, metric));
                all.reads.entry(key(name)).or_default().extend(ids);
                all.scalers.entry(key(name)).or_insert_with(|| Arc::clone(spec));
            }
            for metric in &spec.metrics {
                if let Some((workload, name)) = metric.of_kind(WORKLOAD_KIND)
                    && let Some(resource) = Resource::named(name)
                    && let Some(Goal::ValuePerReplica(percent)) = metric.goal
                    && TARGETS.contains(&percent.thousandths())
                {
                    let goal = &mut all.goals.entry(key(workload)).or_default()[resource as usize];
                    // The HPA that scales the workload goes before any that only reads it.
                    if goal.is_none() || scaled == Some(workload) {
                        *goal = Some(UtilizationGoal { percent, tolerance: spec.behavior.tolerance });
                    }
                }
            }
        }
        all
    }
}

impl Hpas {
    pub fn update(&self, state: &State<HubHpa>) {
        match state {
            State::Loading => self.0.write().trouble = None,
            State::Absent => self.0.write().trouble = Some(Err("it does not serve autoscaling/v2".into())),
            // One tenant's objects can make a list slow. The HPA controller goes by its last list too.
            State::Failed(failure) if failure.is_timeout() && self.0.read().trouble == Some(Ok(())) => {}
            State::Failed(failure) => self.0.write().trouble = Some(Err(failure.to_string())),
            State::Current(hpas) => *self.0.write() = ByWorkload::of(hpas),
        }
    }

    pub fn is_loading(&self) -> bool {
        self.0.read().trouble.is_none()
    }

    pub fn reads(&self, workload: &Key) -> Vec<MetricId> {
        self.0.read().reads.get(workload).cloned().unwrap_or_default()
    }

    pub fn scaler(&self, workload: &Key) -> Option<Arc<Hpa>> {
        self.0.read().scalers.get(workload).cloned()
    }

    pub fn goal(&self, workload: &Key, resource: Resource) -> Result<Option<UtilizationGoal>, String> {
        let all = self.0.read();
        all.trouble.clone().ok_or("they have not been listed yet")??;
        if all.unread.contains(workload) {
            return Err(format!(
                "the spec of the one that scales it is larger than {} KiB",
                MAX_HPA_SIZE >> 10
            ));
        } else if all.short.contains(&workload.namespace) && !all.scalers.contains_key(workload) {
            return Err(Limit::Stored.to_string());
        }
        Ok(all.goals.get(workload).and_then(|goals| goals[resource as usize]))
    }
}
