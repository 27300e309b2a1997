//! Working out a workload's metric once members' pods and samples are in. The simulation runs this too.

use std::sync::Arc;

use crate::base::digest::Digest;
use crate::base::fair::Tenant;
use crate::base::moment::Moment;
use crate::base::pattern::choose;
use crate::cluster::objects::Key;
use crate::fleet::held::overrides::MetricId;
use crate::fleet::{Cluster, Fleet, HeldLookup};
use crate::model::answer::Failure;
use crate::model::answer::custom::About;
use crate::model::merge::{MergeError, Report, Seen, Tally};
use crate::model::query::{Api, Expect, MemberQuery, MergeRule, OnFailure, Options, Params, Query, Via};
use crate::model::{API_VERSION, WORKLOAD_KIND, WORKLOAD_RESOURCE};
use crate::scaling::hpa::Measure;
use crate::scaling::placement::Status;
use crate::scaling::utilization::{self, Described, Measurement, PodGoal, SampledPod, Unit};

/// One query for one workload's metric.
pub struct Evaluation<'a> {
    pub fleet: &'a Arc<Fleet>,
    pub key: &'a Key,
    pub measure: &'a Measure,
    pub status: &'a Status,
    pub goal: Option<PodGoal>,
    pub options: &'a Options,
    pub tenant: &'a Tenant,
    pub now: Moment,
}

/// What has been read of one member.
pub type MemberPods<'a> = (&'a Cluster, Result<Vec<SampledPod>, Failure>);

impl Evaluation<'_> {
    fn subject(&self) -> String {
        format!("{WORKLOAD_RESOURCE}/{}", self.measure.name())
    }

    fn policy(&self) -> OnFailure {
        self.options.on_failure.unwrap_or_else(|| choose(&self.fleet.settings.on_failure, &self.subject()))
    }

    /// What members' loads are remembered under. It has no `Via`, so no caller's query is equal to it.
    fn member_query(&self) -> Result<MemberQuery, MergeError> {
        let qualifier = Some(self.measure.qualifier()).filter(|text| !text.is_empty());
        let qualifier = qualifier.map(|text| format!(":{}", Digest::of(text).short(8))).unwrap_or_default();
        let metric = format!("{}:{}{qualifier}", self.key.name, self.measure.name());
        let route = ["namespaces", &self.key.namespace, WORKLOAD_RESOURCE, "*", &metric];
        let query = Query::parse(Api::Custom, &route, &Params::default());
        let query = query.map_err(|_| MergeError::Unavailable("it has an impossible name".into()))?;
        Ok(MemberQuery::for_adapter(&query, Via::default()))
    }

    /// Each member's load, or what is held of it.
    pub fn reports(&self, members: Vec<MemberPods<'_>>) -> Result<Vec<Report>, MergeError> {
        let Self { fleet, key, now, .. } = *self;
        let (terms, policy) =
            (fleet.settings.terms(self.options.expect, &self.subject(), MergeRule::Sum), self.policy());
        let is_strict = policy == OnFailure::Fail || terms.expect == Expect::All;
        let mut measurement =
            Measurement::new(self.status, self.measure, self.goal.is_some(), is_strict, now.into());
        let metric = MetricId::of_own(&key.namespace, WORKLOAD_KIND, &key.name);
        let mut lookup = HeldLookup::of_samples(fleet, self.member_query()?, (terms, policy), metric);
        lookup.tenant = self.tenant.clone();
        let (mut clusters, mut all_seen) = (Vec::new(), Vec::new());
        for (cluster, pods) in members {
            let seen = pods.map_or_else(Seen::Failed, |pods| measurement.member(&cluster.name, &pods));
            lookup.hold(cluster, &seen, now);
            clusters.push(cluster);
            all_seen.push(seen);
        }
        let outcomes = lookup.outcomes(&clusters, all_seen, now).zip(&clusters);
        Ok(outcomes.map(|(outcome, cluster)| Report { member: Arc::clone(&cluster.name), outcome }).collect())
    }

    pub fn pool(&self, mut reports: Vec<Report>) -> Result<Tally, MergeError> {
        utilization::leave_out_spares(&mut reports, self.status, self.measure);
        let Key { namespace, name } = self.key;
        let metric = &self.measure.name();
        let about =
            About { kind: WORKLOAD_KIND, api_version: API_VERSION, namespace, metric, ..About::default() };
        utilization::pool(
            reports,
            self.policy(),
            self.status,
            (Unit::of(self.measure), self.goal),
            Described { about, name },
            self.now.into(),
        )
    }
}
