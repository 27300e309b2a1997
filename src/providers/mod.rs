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
use crate::model::query::{Query, Target, Via};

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
    Invalid(&'static str),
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
        Box::pin(async move { Ok(Provided::One(self.0.gather(query, via, time_limit, tenant).await?)) })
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
