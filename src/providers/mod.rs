//! What answers a query, on every replica: a FleetMetric's `windows`, a `workload`'s own metrics, or else the members.

pub mod outcomes;
pub mod windows;
pub mod workload;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use crate::base::fair::{Limit, Tenant};
use crate::fleet::{Fleet, Gathered};
use crate::model::merge::MergeError;
use crate::model::query::{MemberFilter, Query, Target, Via};

pub trait Provider: Send + Sync {
    fn serves(&self, target: &Target) -> bool;

    /// As `RESOURCE/METRIC`: those that discovery lists beside the members'.
    fn metrics(&self) -> Vec<String> {
        Vec::new()
    }

    /// The name of a check in the readiness probe, and why it fails if it does.
    fn readiness(&self) -> Option<(&'static str, Option<&'static str>)> {
        None
    }

    fn provide<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Provided, ProviderError>>;
}

#[derive(Clone)]
pub struct Request<'a> {
    pub query: &'a Query,
    pub via: Via,
    /// How long members can be waited for.
    pub time_limit: Duration,
    pub tenant: &'a Tenant,
}

pub enum Provided {
    One(Gathered),
    /// Objects that each have a rule and a policy of their own. Each is given as `KIND NAME`, with why it has no value.
    Each(Vec<(String, Result<Gathered, String>)>),
}

#[derive(Debug, thiserror::Error)]
pub enum ProviderError {
    #[error("{0}")]
    Invalid(String),
    /// One of ours, which is no member's failure.
    #[error("{0}")]
    Limit(Limit),
    #[error(transparent)]
    Merge(#[from] MergeError),
}

impl From<Limit> for ProviderError {
    fn from(limit: Limit) -> Self {
        Self::Limit(limit)
    }
}

/// The first that serves a query answers it.
pub struct Providers {
    own: Vec<Arc<dyn Provider>>,
    members: FanOut,
}

/// Puts any query to the members.
struct FanOut(Arc<Fleet>);

impl Provider for FanOut {
    fn serves(&self, _: &Target) -> bool {
        true
    }

    fn provide<'a>(&'a self, request: Request<'a>) -> BoxFuture<'a, Result<Provided, ProviderError>> {
        let Request { query, via, time_limit, tenant } = request;
        Box::pin(async move {
            let narrowed = query.options.is_for_hub.then(|| self.of_hub_alone(query)).transpose()?;
            Ok(Provided::One(
                self.0.gather(narrowed.as_deref().unwrap_or(query), via, time_limit, tenant).await?,
            ))
        })
    }
}

impl FanOut {
    fn of_hub_alone(&self, query: &Query) -> Result<Box<Query>, ProviderError> {
        let roster = self.0.roster();
        let own = roster.clusters.iter().filter(|cluster| cluster.is_hub(&self.0.settings.id) == Some(true));
        let members = MemberFilter::by_names(own.map(|cluster| &*cluster.name)).ok_or_else(|| ProviderError::Invalid(
            "an HPA takes every pod in an answer for one of its own, and no member is known to be the hub. For pods in \
             members, scale a FleetWorkload on an Object metric of this name, with an AverageValue target. For the hub's, \
             join the hub, or put fleetmetrics.dev/member=NAME in the metric's selector".into(),
        ))?;
        let mut query = Box::new(query.clone());
        query.options.members = members;
        Ok(query)
    }
}

impl Providers {
    pub fn new(fleet: Arc<Fleet>, own: Vec<Arc<dyn Provider>>) -> Self {
        Self { own, members: FanOut(fleet) }
    }

    pub fn of(&self, target: &Target) -> &dyn Provider {
        self.own().find(|provider| provider.serves(target)).unwrap_or(&self.members)
    }

    /// All but the members.
    pub fn own(&self) -> impl Iterator<Item = &dyn Provider> {
        self.own.iter().map(|provider| &**provider)
    }
}
