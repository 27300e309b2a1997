//! Answering a query for `cpu` or `memory`, from the pods that we watch and one call for each member's samples.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::{Selected, View};
use crate::base::selector::Selector;
use crate::base::text::{list_within, printable};
use crate::base::timestamp::Timestamp;
use crate::cluster::objects::Key;
use crate::controllers::fleet_workload::schema::State;
use crate::controllers::fleet_workload::{API_VERSION, KIND, RESOURCE, Workloads};
use crate::fleet::held::overrides::MetricId;
use crate::fleet::{Cluster, HeldLookup};
use crate::model::answer::custom::About;
use crate::model::answer::{Cause, Failure};
use crate::model::merge::{MergeError, Outcome, Report, Seen, Tally};
use crate::model::query::{Api, CustomTarget, Expect, MemberQuery, MergeRule, OnFailure, Params, Query, Via};
use crate::scaling::hpa::pod::{Phase, Resource};
use crate::scaling::placement::Observed;
use crate::scaling::utilization::{Described, Load, added_elsewhere, counts, is_failed_over, pool};

const NAME_LIST_SIZE: usize = 400;

pub struct Utilization {
    pub tally: Tally,
    pub rule: MergeRule,
    pub remarks: Vec<String>,
}

/// What one query asks of each member.
struct Asking<'a> {
    workloads: &'a Workloads,
    namespace: &'a str,
    resource: Resource,
    via: Via,
    time_limit: Duration,
    /// Otherwise pods without a sample are corrected for as the HPA does, even if they are all that a member has.
    needs_samples: bool,
}

fn unavailable(message: impl Into<String>) -> MergeError {
    MergeError::Unavailable(message.into())
}

impl Workloads {
    /// The resource that a query asks for, if it is for us to answer.
    pub fn serves(target: &CustomTarget) -> Option<Resource> {
        Resource::ALL
            .into_iter()
            .find(|resource| target.resource == RESOURCE && target.metric == resource.name())
    }

    pub async fn utilization(
        &self,
        query: &Query,
        key: &Key,
        resource: Resource,
        via: Via,
        time_limit: Duration,
    ) -> Result<Utilization, MergeError> {
        let View { roster, selected, status, .. } = self
            .view(key)
            .map_err(unavailable)?
            .ok_or_else(|| MergeError::NotFound(query.target.not_found_message()))?;
        let goal = self
            .hpas
            .goal(key, resource)
            .map_err(|why| unavailable(format!("cannot read the hub's HPAs: {why}")))?;
        let (settings, options, subject) = (&self.fleet.settings, &query.options, query.target.subject());
        if !settings.apis.contains(&Api::Resource) {
            return Err(unavailable("the server's --apis leaves out resource metrics"));
        }
        let policy = options
            .on_failure
            .unwrap_or_else(|| crate::base::pattern::choose(&settings.on_failure, &subject));
        let terms = settings.terms(options.expect, &subject, MergeRule::Sum);
        let needs_samples = goal.is_none() || policy == OnFailure::Fail || terms.expect == Expect::All;
        let asking =
            Asking { workloads: self, namespace: &key.namespace, resource, via, time_limit, needs_samples };

        let is_wanted = |one: &&Selected| roster.selects(&roster.clusters[one.index], &options.members);
        let mut added_elsewhere = added_elsewhere(&status);
        let asked = selected
            .iter()
            .filter(is_wanted)
            .filter(|one| {
                one.older_workload.is_none() && counts(one.observed.as_ref(), status.member(&one.name))
            })
            .map(|one| {
                let cluster = &roster.clusters[one.index];
                let is_full = status.member(&cluster.name).is_some_and(|member| member.state == State::Full);
                let unscheduled = if let Some(Observed::Found(found)) = &one.observed {
                    found.pods - found.scheduled
                } else {
                    0
                };
                let left_out = if is_full { unscheduled.min(added_elsewhere) } else { 0 };
                added_elsewhere -= left_out;
                (cluster, asking.member(cluster, one, left_out))
            });
        let (clusters, seen): (Vec<_>, Vec<_>) = asked.unzip();
        let seen = join_all(seen).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let lacks_samples =
            |seen: &Seen| matches!(seen, Seen::Value(answer) if Load::of_answer(answer).missing.pods > 0);
        let unsampled: Vec<_> = clusters
            .iter()
            .zip(&seen)
            .filter(|(_, seen)| lacks_samples(seen))
            .map(|(c, _)| &c.name)
            .collect();

        let member_query =
            member_query(key, resource).ok_or_else(|| unavailable("it has an impossible name"))?;
        let lookup = HeldLookup::of_samples(
            &self.fleet,
            member_query,
            (terms, policy),
            MetricId::of_own(&key.namespace, KIND, &key.name),
        );
        for (cluster, seen) in clusters.iter().zip(&seen) {
            lookup.hold(cluster, seen);
        }
        let reports = lookup
            .outcomes(&clusters, seen)
            .zip(&clusters)
            .map(|(outcome, cluster)| Report { member: Arc::clone(&cluster.name), outcome });
        // While a source has not loaded, members that have a share may be missing from the roster altogether.
        let is_lost = |name: &str| {
            !roster.unloaded.is_empty() && roster.clusters.iter().all(|cluster| *cluster.name != *name)
        };
        let lost = status.members.iter().filter(|member| member.assigned > 0 && is_lost(&member.name));
        let lost = lost.map(|member| {
            (member.name.as_str().into(), Failure::new(Cause::Configuration, "its source has not loaded"))
        });
        let missing = roster
            .missing(&options.members, |spec| spec.covers(Some(&key.namespace)))
            .chain(roster.misnamed(&options.members));
        let missing = missing
            .chain(lost)
            .map(|(member, failure)| Report { member, outcome: Outcome::Failed(failure, None) });

        let about = About {
            kind: KIND,
            api_version: API_VERSION,
            namespace: &key.namespace,
            metric: resource.name(),
            ..About::default()
        };
        let described = Described { about, name: &key.name };
        let mut tally = pool(reports.chain(missing).collect(), policy, &status, goal, described)?;
        roster.add_doubts(&mut tally, MergeRule::Sum);
        let held = tally.contributions()?.iter().filter(|part| part.is_held && goal.is_some());
        let replaced: Vec<_> =
            held.map(|part| &part.member).filter(|member| is_failed_over(&status, member)).collect();
        let remarks = remarks(&unsampled, &replaced);
        let rule = options.merge.filter(|rule| *rule == MergeRule::None).unwrap_or_default();
        Ok(Utilization { tally, rule, remarks })
    }
}

/// Names the members whose part of the value is not simply what their pods use.
fn remarks(unsampled: &[&Arc<str>], replaced: &[&Arc<str>]) -> Vec<String> {
    let remark = |text: &str, members: &[&Arc<str>]| {
        (!members.is_empty()).then(|| format!("{text} {}", list_within(members.iter(), ", ", NAME_LIST_SIZE)))
    };
    let cut = remark("a held value cannot raise the total after a failover, so it may be cut for", replaced);
    remark("some pods have no sample in", unsampled).into_iter().chain(cut).collect()
}

/// What members' loads are remembered under. It has no `Via`, so no caller's query is equal to it.
fn member_query(key: &Key, resource: Resource) -> Option<MemberQuery> {
    let route = ["namespaces", &key.namespace, RESOURCE, "*", &format!("{}:{}", key.name, resource.name())];
    Some(MemberQuery::for_adapter(
        &Query::parse(Api::Custom, &route, &Params::default()).ok()?,
        Via::default(),
    ))
}

impl Asking<'_> {
    /// Its load, less `left_out` pods that are not scheduled. A container without a request fails the whole metric.
    async fn member(
        &self,
        cluster: &Cluster,
        selected: &Selected,
        mut left_out: u32,
    ) -> Result<Seen, MergeError> {
        let failed = |cause, message| Ok(Seen::Failed(Failure::new(cause, message)));
        let (selector, pods) =
            match (&selected.observed, selected.subscription.as_ref().and_then(|one| one.pods())) {
                (Some(Observed::Failed(failure)), _) => return Ok(Seen::Failed(failure.clone())),
                (Some(Observed::NoScale), _) => {
                    return failed(Cause::Configuration, "the kind has no /scale with a selector there");
                }
                (_, None) => return failed(Cause::Stale, "its pods have not been read yet"),
                (_, Some(found)) => found,
            };
        let has_running = pods.iter().any(|(_, pod)| pod.is_live() && pod.phase != Phase::Pending);
        let answer = match if has_running {
            self.samples(cluster, &selector).await
        } else {
            Seen::NoValue(Arc::default())
        } {
            Seen::Value(answer) | Seen::NoValue(answer) => answer,
            Seen::Failed(failure) | Seen::NotServing(Some(failure)) => return Ok(Seen::Failed(failure)),
            Seen::NotServing(None) | Seen::Loop => {
                return failed(Cause::Absent, "it does not serve metrics.k8s.io");
            }
        };
        let samples: HashMap<_, _> = answer.items.resource().iter().map(|item| (&*item.name, item)).collect();
        let (mut load, now) = (Load::default(), Timestamp::now());
        for (name, pod) in &pods {
            if left_out > 0 && pod.is_live() && !pod.is_scheduled {
                left_out -= 1;
            } else if let Err(container) =
                load.add_pod(pod, samples.get(name.as_str()).copied(), self.resource, now)
            {
                let (resource, container) =
                    (self.resource.name(), printable(&format!("container {container} of pod {name}")));
                return Err(unavailable(format!(
                    "member {}: there is no {resource} request in {container}",
                    cluster.name
                )));
            }
        }
        if self.needs_samples && load.missing.pods > 0 && samples.is_empty() {
            return failed(Cause::Absent, "its value is absent: none of its pods has a sample");
        }
        Ok(Seen::Value(load.to_answer()))
    }

    async fn samples(&self, cluster: &Cluster, selector: &Selector) -> Seen {
        let params: Params = [("labelSelector".to_owned(), selector.to_string())].into_iter().collect();
        match Query::parse(Api::Resource, &["namespaces", self.namespace, "pods"], &params) {
            Ok(query) => {
                self.workloads.fleet.round(&query, self.via.clone(), self.time_limit).ask_one(cluster).await
            }
            Err(error) => Seen::Failed(Failure::invalid(error)),
        }
    }
}
