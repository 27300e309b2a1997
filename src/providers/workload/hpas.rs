//! The hub's HPAs: what each reads for a FleetWorkload, and what it asks of that one's own metrics.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use parking_lot::RwLock;

use crate::base::fair::Limit;
use crate::base::selector::Selector;
use crate::cluster::objects::{Key, Objects, State};
use crate::fleet::held::overrides::MetricId;
use crate::fleet::watches::hub_hpas::{HubHpa, MAX_HPA_SIZE};
use crate::model::{WORKLOAD_KIND, WORKLOAD_RESOURCE};
use crate::scaling::hpa::{Goal, Hpa, Measure, Metric, Source};
use crate::scaling::utilization::{PodGoal, Unit};

/// In thousandths. Any other target is no percentage.
const PERCENTAGES: std::ops::RangeInclusive<i128> = 1000..=10_000_000;

#[derive(Default)]
pub struct Hpas(RwLock<ByWorkload>);

/// All but `trouble` stays as it last was while the HPAs cannot be read.
#[derive(Default)]
struct ByWorkload {
    /// `None` until they have been listed.
    trouble: Option<Result<(), String>>,
    /// Those that scale it first, and then those that only read its metrics.
    concerning: HashMap<Key, Vec<Arc<Digested>>>,
    /// By the HPA's own key, so that a change of one costs nothing for the others' metrics.
    digested: HashMap<Key, Arc<Digested>>,
    /// Namespaces that have had HPAs left out.
    short: HashSet<String>,
}

/// What one HPA means for FleetWorkloads.
struct Digested {
    spec: Arc<Hpa>,
    is_too_large: bool,
    /// Empty unless it scales one.
    reads: Vec<MetricId>,
    /// By the workload's name.
    goals: BTreeMap<String, Vec<(Measure, PodGoal)>>,
}

fn metric_id(namespace: &str, metric: &Metric) -> Option<MetricId> {
    let id = || MetricId::of(&metric.partial_query(namespace)?);
    let Source::Object(object, series) = &metric.source else { return id() };
    match (&*object.kind, &*series.name) {
        ("FleetMetric", "stable" | "panic" | "forecast") | (WORKLOAD_KIND, _) => {
            Some(MetricId::of_own(namespace, &object.kind, &object.name))
        }
        _ => Some(id()?.of_kind(object.group_kind())),
    }
}

fn measure_of(namespace: &str, metric: &Metric) -> Option<Measure> {
    Measure::of(&metric.request(namespace, WORKLOAD_RESOURCE, &Selector::default()).ok()?.query().ok()?).ok()
}

impl Digested {
    fn of(namespace: &str, hpa: &HubHpa) -> Self {
        let (spec, mut goals) = (&hpa.spec, BTreeMap::<_, Vec<_>>::new());
        for metric in &spec.metrics {
            if let Some((workload, _)) = metric.of_kind(WORKLOAD_KIND)
                && let Some(Goal::ValuePerReplica(each)) = metric.goal
                && let Some(measure) = measure_of(namespace, metric)
            {
                let goal = PodGoal { each, unit: Unit::of(&measure), tolerance: spec.behavior.tolerance };
                goals.entry(workload.to_owned()).or_default().push((measure, goal));
            }
        }
        let read = spec.metrics.iter().filter(|_| spec.target.is_of_kind(WORKLOAD_KIND));
        let reads = read.filter_map(|metric| metric_id(namespace, metric)).collect();
        Self { spec: Arc::clone(spec), is_too_large: hpa.is_too_large(), reads, goals }
    }

    fn scaled(&self) -> Option<&String> {
        self.spec.target.is_of_kind(WORKLOAD_KIND).then_some(&self.spec.target.name)
    }
}

impl ByWorkload {
    fn of(hpas: &Objects<HubHpa>, before: &Self) -> Self {
        let mut all =
            Self { trouble: Some(Ok(())), short: hpas.short().cloned().collect(), ..Self::default() };
        for (key, hpa) in hpas.iter() {
            let known = before.digested.get(key).filter(|known| Arc::ptr_eq(&known.spec, &hpa.spec));
            let digested = known.cloned().unwrap_or_else(|| Arc::new(Digested::of(&key.namespace, hpa)));
            for name in digested
                .scaled()
                .into_iter()
                .chain(digested.goals.keys().filter(|name| digested.scaled() != Some(name)))
            {
                let others = all
                    .concerning
                    .entry(Key { namespace: key.namespace.clone(), name: name.clone() })
                    .or_default();
                let scalers = others.partition_point(|other| other.scaled() == Some(name));
                others.insert(
                    if digested.scaled() == Some(name) { scalers } else { others.len() },
                    Arc::clone(&digested),
                );
            }
            all.digested.insert(key.clone(), digested);
        }
        all
    }

    fn scalers<'a>(&'a self, workload: &'a Key) -> impl Iterator<Item = &'a Arc<Digested>> {
        self.concerning
            .get(workload)
            .into_iter()
            .flatten()
            .take_while(|hpa| hpa.scaled() == Some(&workload.name))
    }

    fn check(&self, workload: &Key) -> Result<(), String> {
        self.trouble.clone().ok_or("they have not been listed yet")??;
        match self.scalers(workload).next() {
            Some(hpa) if hpa.is_too_large => {
                Err(format!("the spec of the one that scales it is larger than {} KiB", MAX_HPA_SIZE >> 10))
            }
            None if self.short.contains(&workload.namespace) => Err(Limit::Stored.to_string()),
            _ => Ok(()),
        }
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
            State::Current(hpas) => {
                let all = ByWorkload::of(hpas, &self.0.read());
                *self.0.write() = all;
            }
        }
    }

    pub fn is_loading(&self) -> bool {
        self.0.read().trouble.is_none()
    }

    pub fn reads(&self, workload: &Key) -> Vec<MetricId> {
        self.0.read().scalers(workload).flat_map(|hpa| hpa.reads.clone()).collect()
    }

    pub fn scaler(&self, workload: &Key) -> Option<Arc<Hpa>> {
        self.0.read().scalers(workload).find(|hpa| !hpa.is_too_large).map(|hpa| Arc::clone(&hpa.spec))
    }

    /// The error is why the metric must have no value.
    pub fn goal(&self, workload: &Key, measure: &Measure) -> Result<Option<PodGoal>, String> {
        let all = self.0.read();
        all.check(workload).map_err(|why| format!("cannot read the hub's HPAs: {why}"))?;
        let goals = all
            .concerning
            .get(workload)
            .into_iter()
            .flatten()
            .filter_map(|hpa| hpa.goals.get(&workload.name));
        match goals.flatten().find(|(of, _)| of == measure).map(|(_, goal)| goal) {
            Some(goal) if goal.unit == Unit::Percent && !PERCENTAGES.contains(&goal.each.thousandths()) => {
                Err(format!(
                    "the HPA's target of {} is no percentage from 1 to 10000. For an amount in each pod, use the metric {}-usage",
                    goal.each,
                    measure.name()
                ))
            }
            goal => Ok(goal.copied()),
        }
    }
}
