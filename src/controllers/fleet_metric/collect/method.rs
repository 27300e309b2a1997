//! The two ways to take one member's sample: a query through the fan-out, or a scrape of its pods.

use std::sync::Arc;
use std::time::Duration;

use super::collection::Observation;
use super::scrape::Scraper;
use super::{Plan, Scrape};
use crate::base::quantity::Quantity;
use crate::fleet::inventory::MemberSpec;
use crate::fleet::{Cluster, Fleet, Round};
use crate::model::answer::{Answer, Failure};
use crate::model::query::{MergeRule, Query, Target, Via};

pub(super) trait Method: Sync {
    /// What is kept of a member from one sample to the next.
    type Memory: Send;

    fn fits(&self, spec: &MemberSpec) -> bool;

    fn concerns(&self, cluster: &Cluster) -> bool;

    fn memory(&self) -> Self::Memory;

    fn observe(
        &self,
        cluster: &Cluster,
        memory: &mut Self::Memory,
    ) -> impl Future<Output = Observation> + Send;
}

pub(super) struct Querying(Round);

impl Querying {
    pub fn new(fleet: &Arc<Fleet>, query: &Query, plan: &Plan) -> Self {
        // A nested hub must add up its pods, whatever we then do with its total.
        let is_total = matches!(&query.target, Target::Custom(target) if target.name.is_none());
        let mut query = query.clone();
        query.options.merge = Some(if is_total { MergeRule::Sum } else { plan.rule });
        query.options.on_failure = Some(plan.on_failure);
        Self(fleet.round(&query, Via::origin(&fleet.settings.id), 2 * fleet.settings.member_timeout))
    }
}

impl Method for Querying {
    type Memory = ();

    fn fits(&self, spec: &MemberSpec) -> bool {
        self.0.fits(spec)
    }

    fn concerns(&self, cluster: &Cluster) -> bool {
        self.0.concerns(cluster)
    }

    fn memory(&self) {}

    async fn observe(&self, cluster: &Cluster, (): &mut ()) -> Observation {
        self.0.ask_one(cluster).await.map_or_else(Observation::Failed, |answer| total(&answer))
    }
}

fn total(answer: &Answer) -> Observation {
    let mut values = answer.items.samples().map(|sample| sample.value).peekable();
    if values.peek().is_none() {
        return Observation::Absent;
    }
    match values.try_fold(Quantity::default(), Quantity::checked_add) {
        Ok(total) => Observation::Values([total.nanos(), 0], answer.coverage, answer.warnings.clone()),
        Err(error) => Observation::Failed(Failure::invalid(format_args!("its total is {error}"))),
    }
}

pub(super) struct Scraping<'a> {
    fleet: &'a Fleet,
    namespace: &'a str,
    scrape: &'a Scrape,
    subject: String,
    young_for: Duration,
}

impl<'a> Scraping<'a> {
    pub fn new(fleet: &'a Fleet, namespace: &'a str, scrape: &'a Scrape, plan: &Plan) -> Self {
        Self { fleet, namespace, scrape, subject: scrape.subject(), young_for: plan.stable_window }
    }
}

impl<'a> Method for Scraping<'a> {
    type Memory = Scraper<'a>;

    fn fits(&self, spec: &MemberSpec) -> bool {
        spec.wants(&self.subject) && spec.covers(Some(self.namespace))
    }

    fn concerns(&self, cluster: &Cluster) -> bool {
        cluster.entries.iter().any(|entry| self.fits(&entry.spec))
    }

    fn memory(&self) -> Scraper<'a> {
        Scraper::new(self.namespace, self.scrape, self.fleet.settings.member_timeout, self.young_for)
    }

    async fn observe(&self, cluster: &Cluster, scraper: &mut Scraper<'a>) -> Observation {
        match self.fleet.api_of(cluster, |spec| self.fits(spec)) {
            Some(Ok(server)) => scraper.observe(&server).await,
            Some(Err(failure)) => Observation::Failed(failure),
            None => Observation::Absent,
        }
    }
}
