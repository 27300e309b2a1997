//! Reading each member's part of the metrics that an HPA scales a workload on, with the HPA's own queries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::time::Instant;

use super::Workloads;
use crate::base::fair::Tenant;
use crate::base::selector::Selector;
use crate::base::text::printable;
use crate::cluster::objects::{ApiServer, Key};
use crate::fleet::Gathered;
use crate::model::query::{Api, MergeRule, Query, Via};
use crate::model::{WORKLOAD_KIND, WORKLOAD_RESOURCE};
use crate::providers::{Provided, Providers, Request};
use crate::scaling::hpa::{Goal, Hpa, Measure, Metric, Source, Target};
use crate::scaling::placement::{MetricParts, Part, Reading};
use crate::scaling::utilization::Unit;

/// For what the hub's discovery has said.
const DISCOVERY_LASTS: Duration = Duration::from_mins(1);
const MOST_DISCOVERED: usize = 1024;
/// Each costs a query, and a tenant says how many there are.
const MOST_METRICS: usize = 16;

type Parts = HashMap<Arc<str>, Part>;
/// An API, and the type of object that a metric in it describes.
type Subject = (Api, Target);

pub struct PartsReader {
    workloads: Arc<Workloads>,
    providers: Providers,
    hub: ApiServer,
    discovered: Mutex<HashMap<Subject, (Instant, Option<String>)>>,
}

/// How many queries have been made for members' needs.
#[derive(Clone, Default)]
pub struct Reads {
    pub done: Counter,
    pub failed: Counter,
}

/// Why a metric has no parts.
enum Lack {
    /// It is not a total, or not ours.
    NoTotal,
    Failed,
}

impl PartsReader {
    pub fn new(workloads: Arc<Workloads>, providers: Providers, hub: ApiServer) -> Self {
        Self { workloads, providers, hub, discovered: Mutex::default() }
    }

    pub async fn read(&self, workload: &Key, hpa: &Hpa) -> Reading {
        let (at, reads) = (Instant::now().into_std(), &self.workloads.reads);
        let read = async |metric: &Metric| {
            // Any other type of target needs pods on the hub.
            let Some(Goal::ValuePerReplica(target)) = metric.goal else { return None };
            let parts = match self.parts(workload, metric).await {
                Err(Lack::NoTotal) => return None,
                read => read.ok(),
            };
            if parts.is_some() { &reads.done } else { &reads.failed }.inc();
            let query = metric.of_kind(WORKLOAD_KIND).filter(|(of, _)| *of == workload.name);
            let query = query.and_then(|_| metric.partial_query(&workload.namespace));
            Some(MetricParts {
                name: printable(&metric.source.to_string()),
                measure: query.and_then(|query| Measure::of(&query).ok()),
                is_forecast: metric.forecast_of().is_some(),
                target,
                parts,
            })
        };
        let metrics = join_all(hpa.metrics.iter().take(MOST_METRICS).map(read)).await;
        Reading { at, metrics: metrics.into_iter().flatten().collect() }
    }

    async fn parts(&self, Key { namespace, name }: &Key, metric: &Metric) -> Result<Parts, Lack> {
        let is_own = metric.of_kind(WORKLOAD_KIND).is_some_and(|(of, _)| of == name);
        let resource = if is_own { WORKLOAD_RESOURCE.into() } else { self.resource(metric).await? };
        let request = metric.request(namespace, &resource, &Selector::default()).ok();
        let query: Query = request.and_then(|request| request.query().ok()).ok_or(Lack::NoTotal)?;
        let settings = &self.workloads.fleet.settings;
        let request = Request {
            query: &query,
            via: Via::origin(&settings.id),
            time_limit: settings.member_timeout,
            tenant: &Tenant::objects_in(namespace),
        };
        if is_own {
            let measured = self
                .workloads
                .measure(&request, |of, _, reports| MetricParts::of_pods(&reports, Unit::of(of.measure)));
            return measured.await.map_err(|_| Lack::Failed);
        }
        match self.providers.of(&query.target).provide(request).await.map_err(|_| Lack::Failed)? {
            Provided::One(gathered) => by_member(&gathered),
            Provided::Each(objects) => {
                by_member(objects.first().and_then(|(_, one)| one.as_ref().ok()).ok_or(Lack::Failed)?)
            }
        }
    }

    /// The resource that the HPA asks about, if we are who answers it. Members may well have a metric of the same
    /// name as another adapter's on the hub, and each may have the whole of it.
    async fn resource(&self, metric: &Metric) -> Result<String, Lack> {
        let subject = match &metric.source {
            Source::Object(object, _) if object.is_possible() => {
                (Api::Custom, Target { name: String::new(), ..object.clone() })
            }
            Source::External(_) => (Api::External, Target::default()),
            _ => return Err(Lack::NoTotal),
        };
        let known = self.discovered.lock().get(&subject).cloned();
        let resource = match known {
            Some((at, resource)) if at.elapsed() < DISCOVERY_LASTS => resource,
            known => {
                let found = self
                    .discover(&subject)
                    .await
                    .or(known.map(|(_, resource)| resource).ok_or(Lack::Failed))?;
                let mut all = self.discovered.lock();
                if all.len() >= MOST_DISCOVERED {
                    all.clear();
                }
                all.insert(subject, (Instant::now(), found.clone()));
                found
            }
        };
        resource.ok_or(Lack::NoTotal)
    }

    async fn discover(
        &self,
        (api, object): &Subject,
    ) -> Result<Option<String>, crate::model::answer::Failure> {
        for version in api.versions() {
            if self.hub.is_ours(format!("/apis/{}/{version}", api.group())).await? {
                return if *api == Api::Custom {
                    object.resource(&self.hub).await
                } else {
                    Ok(Some(String::new()))
                };
            }
        }
        Ok(None)
    }
}

fn by_member(Gathered { tally, rule, .. }: &Gathered) -> Result<Parts, Lack> {
    if *rule != MergeRule::Sum {
        return Err(Lack::NoTotal);
    }
    let parts = tally.by_member().map(|(member, answer)| {
        let values = answer.map(|answer| answer.items.samples().map(|sample| sample.value.thousandths()));
        (
            Arc::clone(member),
            values.map_or(Part::Unknown, |values| Part::Value(values.fold(0, i128::saturating_add))),
        )
    });
    Ok(parts.collect())
}
