//! Putting one query to every cluster at once.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use super::call::{Call, Delivery};
use super::member::{Link, Serving};
use super::{Cluster, Entry, Fleet, Service, flight};
use crate::answer::Failure;
use crate::inventory::MemberSpec;
use crate::merge::{Outcome, Report, Tally};
use crate::query::{Api, MergeRule, OnFailure, Options, Query, Question, Via};
use crate::syntax::pattern::choose;

/// What the members said, ready to merge.
pub struct Gathered {
    pub tally: Tally,
    pub rule: MergeRule,
    _deliveries: Vec<Arc<Delivery>>,
}

/// One query's ways of asking.
struct Round<'a> {
    fleet: &'a Arc<Fleet>,
    api: Api,
    subject: String,
    namespace: Option<&'a str>,
    for_adapter: Arc<Question>,
    for_hub: Arc<Question>,
    timeout_for_hub: Duration,
}

impl Fleet {
    /// Returns within `patience`. Calls that take longer carry on, and count against no member for it.
    pub async fn gather(self: &Arc<Self>, query: &Query, via: Via, patience: Duration) -> Gathered {
        let (settings, subject) = (&self.settings, query.target.subject());
        let rule = query.options.merge.unwrap_or_else(|| choose(&settings.merge, &subject));
        let policy = query.options.on_failure.unwrap_or_else(|| choose(&settings.on_failure, &subject));
        let (reports, deliveries) = self.fan_out(query, via, patience, (subject, rule, policy)).await;
        Gathered { tally: Tally::new(policy, reports), rule, _deliveries: deliveries }
    }

    /// How each member fared, for a caller that keeps its own history and has put its choices in the query.
    pub async fn poll(self: &Arc<Self>, query: &Query, via: Via) -> Vec<Report> {
        let Options { merge, on_failure, .. } = query.options;
        let choices = (query.target.subject(), merge.unwrap_or_default(), on_failure.unwrap_or_default());
        self.fan_out(query, via, 2 * self.settings.member_timeout, choices).await.0
    }

    async fn fan_out(
        self: &Arc<Self>,
        query: &Query,
        via: Via,
        patience: Duration,
        (subject, rule, policy): (String, MergeRule, OnFailure),
    ) -> (Vec<Report>, Vec<Arc<Delivery>>) {
        let settings = &self.settings;
        let round = Round {
            fleet: self,
            api: query.target.api(),
            subject,
            namespace: query.target.namespace(),
            for_adapter: Arc::new(Question::for_adapter(query, via.clone())),
            for_hub: Arc::new(Question::for_hub(query, via, rule, policy)),
            timeout_for_hub: Call::timeout_for_hub(self, patience),
        };
        let (roster, filter) = (self.roster(), &query.options.members);
        let is_asked =
            |cluster: &&Cluster| round.entries(cluster).next().is_some() && roster.selects(cluster, filter);
        let clusters: Vec<&Cluster> = roster.clusters.iter().filter(is_asked).collect();

        // Each call has its own time-out. The quarter on top lets a cluster's second entry answer when its first hangs.
        let wait = patience.min(settings.member_timeout * 5 / 4);
        let results = round.ask_all(&clusters, wait).await;

        let (mut reports, mut deliveries) =
            (Vec::with_capacity(clusters.len()), Vec::with_capacity(clusters.len()));
        for (cluster, result) in clusters.into_iter().zip(results) {
            let outcome =
                match result.unwrap_or_else(|| Err(Failure::timeout(wait.min(settings.member_timeout)))) {
                    Ok(delivery) => Outcome::Answered(Arc::clone(&deliveries.push_mut(delivery).answer)),
                    Err(failure) => round.failed(cluster, failure, policy),
                };
            reports.push(Report { member: Arc::clone(&cluster.name), outcome });
        }
        let missing = roster.missing(filter, |spec| round.fits(spec));
        reports.extend(
            missing.map(|(member, failure)| Report { member, outcome: Outcome::Failed(failure, None) }),
        );
        (reports, deliveries)
    }
}

impl Round<'_> {
    /// In the clusters' order; `None` for those that take longer than `wait`.
    async fn ask_all(
        &self,
        clusters: &[&Cluster],
        wait: Duration,
    ) -> Vec<Option<Result<Arc<Delivery>, Failure>>> {
        let mut results = vec![None; clusters.len()];
        let mut pending = FuturesUnordered::new();
        for (index, cluster) in clusters.iter().enumerate() {
            pending.push(async move { (index, self.ask(cluster).await) });
        }
        let collect = async {
            while let Some((index, result)) = pending.next().await {
                results[index] = Some(result);
            }
        };
        _ = timeout(wait, collect).await;
        results
    }

    fn fits(&self, spec: &MemberSpec) -> bool {
        spec.wants(&self.subject) && spec.covers(self.namespace)
    }

    /// The entries of a cluster that this query concerns.
    fn entries<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Entry> {
        let concerned =
            |entry: &&Entry| entry.facts.apis[self.api] != Service::NotServing && self.fits(&entry.spec);
        cluster.entries.iter().filter(concerned)
    }

    /// Asks through one entry after another, those that worked last time first, until one answers.
    async fn ask(&self, cluster: &Cluster) -> Result<Arc<Delivery>, Failure> {
        let mut entries: Vec<&Entry> = self.entries(cluster).collect();
        entries.sort_by_cached_key(|entry| !entry.member.health.works(self.api));
        let mut first_failure = None;
        for entry in entries {
            let asked = match self.route(entry) {
                Ok((link, serving)) => flight::ask(self.fleet, link, self.call(serving)).await,
                Err(failure) => Err(failure),
            };
            match asked {
                Ok(delivery) => return Ok(delivery),
                Err(failure) => _ = first_failure.get_or_insert(failure),
            }
        }
        Err(first_failure.unwrap_or_else(Failure::not_reached))
    }

    fn route<'a>(&self, entry: &'a Entry) -> Result<(&'a Arc<Link>, &'a Serving), Failure> {
        match (&entry.link, &entry.facts.apis[self.api]) {
            (Ok(link), Service::Serving(serving)) => Ok((link, serving)),
            (Err(failure), _) | (_, Service::Unknown(failure)) => Err(failure.clone()),
            (Ok(_), Service::Untried | Service::NotServing) => Err(Failure::not_reached()),
        }
    }

    fn call(&self, serving: &Serving) -> Call {
        Call {
            question: Arc::clone(if serving.is_hub { &self.for_hub } else { &self.for_adapter }),
            version: serving.version,
            timeout_for_hub: serving.is_hub.then_some(self.timeout_for_hub),
        }
    }

    /// Finds the newest answer that came through any of the cluster's entries, and counts the failure.
    fn failed(&self, cluster: &Cluster, failure: Failure, policy: OnFailure) -> Outcome {
        let stored = self.entries(cluster).filter_map(|entry| match &entry.facts.apis[self.api] {
            Service::Serving(serving) => self.fleet.held.get(entry.member.id, &self.call(serving).question),
            _ => None,
        });
        let held = stored.min_by_key(|held| held.age);
        if let Some(Entry { member, .. }) = cluster.entries.first() {
            if policy.stand_in(held.as_ref()).is_some() { &member.held } else { &member.missing }.inc();
        }
        Outcome::Failed(failure, held)
    }
}
