//! Answering a query for a FleetWorkload's metric, from the pods that we watch and one call for each member's samples.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;

use super::{Evaluation, Selected, View, Workloads};
use crate::base::fair::Limit;
use crate::base::moment::Moment;
use crate::base::selector::Selector;
use crate::cluster::objects::Key;
use crate::fleet::{Cluster, Gathered, Roster, Round};
use crate::model::WORKLOAD_RESOURCE;
use crate::model::answer::{Cause, Failure};
use crate::model::merge::{MergeError, Outcome, Report, Seen};
use crate::model::query::{Api, MergeRule, Target};
use crate::providers::{Provided, Provider, ProviderError, Request};
use crate::scaling::hpa::{Measure, Phase, PodSample};
use crate::scaling::placement::Observed;
use crate::scaling::utilization::{SampledPod, counts};

/// The latest that one query has made, with the selector of pods that it is for.
type Rounds = Mutex<Option<(Arc<Selector>, Arc<Round>)>>;

impl Provider for Workloads {
    fn serves(&self, target: &Target) -> bool {
        matches!(target, Target::Custom(target) if target.resource == WORKLOAD_RESOURCE)
    }

    fn metrics(&self) -> Vec<String> {
        Measure::own_names().map(|name| format!("{WORKLOAD_RESOURCE}/{name}")).collect()
    }

    fn readiness(&self) -> Option<(&'static str, Option<&'static str>)> {
        let is_loading =
            self.started.elapsed() < 2 * self.fleet.settings.member_timeout && !self.has_loaded();
        Some(("workloads", is_loading.then_some("not every FleetWorkload's pods have been read yet")))
    }

    fn provide<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Provided, ProviderError>> {
        Box::pin(async move { self.utilization(&request).await.map(Provided::One) })
    }
}

impl Workloads {
    async fn utilization(&self, request: &Request<'_>) -> Result<Gathered, ProviderError> {
        let pool = |evaluation: &Evaluation<'_>, roster: &Roster, reports| {
            let mut tally = evaluation.pool(reports)?;
            roster.add_doubts(&mut tally, MergeRule::Sum);
            let rule = evaluation.options.merge.filter(|rule| *rule == MergeRule::None);
            Ok(Gathered::new(tally, rule.unwrap_or_default()))
        };
        self.measure(request, pool).await?
    }

    /// Reads each member's load, and gives their reports to `finish`.
    pub(super) async fn measure<T>(
        &self,
        request: &Request<'_>,
        finish: impl FnOnce(&Evaluation<'_>, &Roster, Vec<Report>) -> T,
    ) -> Result<T, ProviderError> {
        let (Request { query, tenant, .. }, unavailable) = (request, MergeError::Unavailable);
        let named = match &query.target {
            Target::Custom(target) => target.namespace.clone().zip(target.name.clone()),
            _ => None,
        };
        let (namespace, name) =
            named.ok_or(ProviderError::Invalid("ask for one FleetWorkload by name".into()))?;
        let (key, measure) = (Key { namespace, name }, &Measure::of(query).map_err(ProviderError::Invalid)?);
        let view = self.view(&key).map_err(unavailable)?;
        let view @ View { roster, selected, status, .. } =
            &view.ok_or_else(|| MergeError::NotFound(query.target.not_found_message()))?;
        let goal = self.hpas.goal(&key, measure).map_err(unavailable)?;
        if measure.resource().is_some() && !self.fleet.settings.apis.contains(&Api::Resource) {
            return Err(unavailable("the server's --apis leaves out resource metrics".into()).into());
        }

        let options = &query.options;
        let asked = selected.iter().map(|one| (&roster.clusters[one.index], one)).filter(|(cluster, one)| {
            roster.selects(cluster, &options.members)
                && counts(one.observed.as_ref(), status.member(&one.name))
        });
        let rounds = Rounds::default();
        let mut reading = Vec::new();
        for (cluster, one) in asked {
            let pods = self.pods(request, (&key.namespace, measure), cluster, one, &rounds);
            reading.push(async move { Ok::<_, Limit>((cluster, pods.await?)) });
        }
        let members = try_join_all(reading).await?;
        let evaluation = Evaluation {
            fleet: &self.fleet,
            key: &key,
            measure,
            status,
            goal,
            options,
            tenant,
            now: Moment::now(),
        };
        let mut reports = evaluation.reports(members)?;
        reports.extend(view.missing(&key, request));
        Ok(finish(&evaluation, roster, reports))
    }

    /// The outer error is a limit of ours, and the inner one the member's failure.
    async fn pods(
        &self,
        request: &Request<'_>,
        (namespace, measure): (&str, &Measure),
        cluster: &Cluster,
        selected: &Selected,
        rounds: &Rounds,
    ) -> Result<Result<Vec<SampledPod>, Failure>, Limit> {
        let failed = |cause, message: &str| Ok(Err(Failure::new(cause, message)));
        let (selector, pods) =
            match (&selected.observed, selected.subscription.as_ref().and_then(|one| one.pods())) {
                (Some(Observed::Failed(failure)), _) => return Ok(Err(failure.clone())),
                (Some(Observed::NoScale), _) => {
                    return failed(Cause::Configuration, "the kind has no /scale with a selector there");
                }
                (_, None) => return failed(Cause::Stale, "its pods have not been read yet"),
                (_, Some(found)) => found,
            };
        let has_running = pods.values().any(|pod| pod.is_live() && pod.phase != Phase::Pending);
        let samples = if has_running {
            match self.round(request, (namespace, measure), &selector, rounds) {
                Ok(round) => round.try_one(cluster).await?,
                Err(failure) => Seen::Failed(failure),
            }
        } else {
            Seen::NoValue(<_>::default())
        };
        let answer = match samples {
            Seen::Value(answer) | Seen::NoValue(answer) => answer,
            Seen::Failed(failure) | Seen::NotServing(Some(failure)) => return Ok(Err(failure)),
            Seen::NotServing(None) | Seen::Loop => {
                let api = if measure.resource().is_some() { Api::Resource } else { Api::Custom };
                return failed(Cause::Absent, &format!("it does not serve {}", api.group()));
            }
        };
        let samples: HashMap<_, _> = match measure.resource() {
            Some((resource, container)) => {
                let items = answer.items.resource().iter();
                items
                    .filter_map(|item| Some((&*item.name, PodSample::of(item, resource, container)?)))
                    .collect()
            }
            None => {
                answer.items.custom().map(|item| (item.name, PodSample::of_custom(item.sample()))).collect()
            }
        };
        let sampled = pods.into_iter().map(|(name, pod)| SampledPod {
            sample: samples.get(&*name).copied(),
            name,
            pod,
        });
        Ok(Ok(sampled.collect()))
    }

    /// Members nearly always have the same selector, and so share a round.
    fn round(
        &self,
        request: &Request<'_>,
        (namespace, measure): (&str, &Measure),
        pods: &Arc<Selector>,
        rounds: &Rounds,
    ) -> Result<Arc<Round>, Failure> {
        let mut last = rounds.lock();
        if let Some((_, round)) = last.as_ref().filter(|(selector, _)| selector == pods) {
            return Ok(Arc::clone(round));
        }
        let query = measure.member_request(namespace, pods).map_err(Failure::invalid)?.query();
        let mut round =
            self.fleet.round(&query.map_err(Failure::invalid)?, request.via.clone(), request.time_limit);
        (round.lookup.tenant, round.holds_answers) = (request.tenant.clone(), false);
        Ok(Arc::clone(&last.insert((Arc::clone(pods), Arc::new(round))).1))
    }
}

impl View {
    pub fn why_dropped(&self, cause: Cause) -> Failure {
        let is_loaded = self.roster.unloaded.is_empty();
        Failure::new(
            cause,
            if is_loaded { "it is no longer in the inventory" } else { "a source of members has not loaded" },
        )
    }

    /// The members that cannot even be asked.
    fn missing(&self, key: &Key, request: &Request<'_>) -> Vec<Report> {
        let (roster, filter) = (&self.roster, &request.query.options.members);
        let lost = self
            .dropped()
            .filter(|member| member.assigned > 0 && filter.selects_by_name(&member.name) != Some(false));
        let lost = lost.map(|member| (member.name.as_str().into(), self.why_dropped(Cause::Configuration)));
        let missing =
            roster.missing(filter, |spec| spec.covers(Some(&key.namespace))).chain(roster.misnamed(filter));
        missing
            .chain(lost)
            .map(|(member, failure)| Report { member, outcome: Outcome::Failed(failure, None) })
            .collect()
    }
}
