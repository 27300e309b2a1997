//! Putting one query to every cluster at once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use super::call::{Call, Called, Delivery};
use super::state::Serving;
use super::{Cluster, Entry, Fleet, Service, single_flight};
use crate::base::pattern::choose;
use crate::fleet::inventory::MemberSpec;
use crate::model::answer::{Answer, Failure};
use crate::model::merge::{Outcome, Report, Tally};
use crate::model::query::{Api, MergeRule, OnFailure, Query, Question, Via};

/// What the members said, ready to merge.
pub struct Gathered {
    pub tally: Tally,
    pub rule: MergeRule,
    _deliveries: Vec<Arc<Delivery>>,
}

/// One query's ways of asking.
pub struct Round {
    fleet: Arc<Fleet>,
    api: Api,
    subject: String,
    namespace: Option<String>,
    rule: MergeRule,
    policy: OnFailure,
    for_adapter: Arc<Question>,
    for_nested_hub: Arc<Question>,
    nested_timeout: Duration,
    /// For adapters and for hubs, by the place of the version among the API's.
    calls: [Vec<OnceLock<Arc<Call>>>; 2],
    wait: Duration,
}

impl Fleet {
    /// Returns within `patience`. Calls that take longer carry on, and count against no member for it.
    pub async fn gather(self: &Arc<Self>, query: &Query, via: Via, patience: Duration) -> Gathered {
        let (round, roster, filter) =
            (self.round(query, via, patience), self.roster(), &query.options.members);
        let is_asked = |cluster: &&Cluster| round.concerns(cluster) && roster.selects(cluster, filter);
        let clusters: Vec<&Cluster> = roster.clusters.iter().filter(is_asked).collect();
        let results = round.ask_all(&clusters).await;

        let (mut reports, mut deliveries) =
            (Vec::with_capacity(clusters.len()), Vec::with_capacity(clusters.len()));
        for (cluster, result) in clusters.into_iter().zip(results) {
            let outcome = match result.unwrap_or_else(|| Err(round.timed_out())) {
                Ok(delivery) => Outcome::Answered(Arc::clone(&deliveries.push_mut(delivery).answer)),
                Err(failure) => round.failed(cluster, failure),
            };
            reports.push(Report { member: Arc::clone(&cluster.name), outcome });
        }
        let missing = roster.missing(filter, |spec| round.fits(spec));
        reports.extend(
            missing.map(|(member, failure)| Report { member, outcome: Outcome::Failed(failure, None) }),
        );
        Gathered { tally: Tally::new(round.policy, reports), rule: round.rule, _deliveries: deliveries }
    }

    pub fn round(self: &Arc<Self>, query: &Query, via: Via, patience: Duration) -> Round {
        let (settings, subject) = (&self.settings, query.target.subject());
        let rule = query.options.merge.unwrap_or_else(|| choose(&settings.merge, &subject));
        let policy = query.options.on_failure.unwrap_or_else(|| choose(&settings.on_failure, &subject));
        Round {
            fleet: Arc::clone(self),
            api: query.target.api(),
            subject,
            namespace: query.target.namespace().map(str::to_owned),
            rule,
            policy,
            for_adapter: Arc::new(Question::for_adapter(query, via.clone())),
            for_nested_hub: Arc::new(Question::for_nested_hub(query, via, rule, policy)),
            nested_timeout: Call::nested_timeout(settings.member_timeout, patience),
            calls: [(); 2].map(|()| vec![OnceLock::new(); query.target.api().versions().len()]),
            // Each call has its own time-out. The quarter on top lets a cluster's second entry answer when its first hangs.
            wait: patience.min(settings.member_timeout * 5 / 4),
        }
    }
}

impl Round {
    pub fn concerns(&self, cluster: &Cluster) -> bool {
        self.entries(cluster).next().is_some()
    }

    /// For a caller that paces each cluster itself, and keeps its own history.
    pub async fn ask_one(&self, cluster: &Cluster) -> Result<Arc<Answer>, Failure> {
        let delivery =
            timeout(self.wait, self.ask(cluster)).await.unwrap_or_else(|_| Err(self.timed_out()))?;
        Ok(Arc::clone(&delivery.answer))
    }

    fn timed_out(&self) -> Failure {
        Failure::timeout(self.wait.min(self.fleet.settings.member_timeout))
    }

    /// In the clusters' order; `None` for those that take too long.
    async fn ask_all(&self, clusters: &[&Cluster]) -> Vec<Option<Called>> {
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
        _ = timeout(self.wait, collect).await;
        results
    }

    pub fn fits(&self, spec: &MemberSpec) -> bool {
        spec.wants(&self.subject) && spec.covers(self.namespace.as_deref())
    }

    /// The entries of a cluster that this query concerns.
    fn entries<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Entry> {
        let concerned =
            |entry: &&Entry| entry.facts.apis[self.api] != Service::NotServing && self.fits(&entry.spec);
        cluster.entries.iter().filter(concerned)
    }

    /// Asks through one entry after another, those that worked last time first, until one answers.
    async fn ask(&self, cluster: &Cluster) -> Called {
        let mut entries: Vec<&Entry> = self.entries(cluster).collect();
        entries.sort_by_cached_key(|entry| !entry.member.read(|state| state.works(self.api)));
        let mut first_failure = None;
        for entry in entries {
            let asked = match (&entry.connection, &entry.facts.apis[self.api]) {
                (Ok(connection), Service::Serving(serving)) => {
                    single_flight::ask(&self.fleet, cluster.id, connection, self.call(serving)).await
                }
                (Err(failure), _) | (_, Service::Unknown(failure)) => Err(failure.clone()),
                (Ok(_), Service::Untried | Service::NotServing) => Err(Failure::not_reached()),
            };
            match asked {
                Ok(delivery) => return Ok(delivery),
                Err(failure) => _ = first_failure.get_or_insert(failure),
            }
        }
        Err(first_failure.unwrap_or_else(Failure::not_reached))
    }

    fn call(&self, &Serving { version, is_nested, .. }: &Serving) -> &Arc<Call> {
        let place = self.api.versions().iter().position(|known| *known == version).unwrap_or_default();
        self.calls[usize::from(is_nested)][place].get_or_init(|| {
            let question = Arc::clone(if is_nested { &self.for_nested_hub } else { &self.for_adapter });
            Call::new(question, version, is_nested.then_some(self.nested_timeout)).into()
        })
    }

    /// Finds the cluster's newest answer, and counts the failure.
    fn failed(&self, cluster: &Cluster, failure: Failure) -> Outcome {
        let questions = [&self.for_adapter, &self.for_nested_hub].into_iter();
        let stored = questions.filter_map(|question| self.fleet.held.get(cluster.id, question));
        let may_hold = cluster
            .entries
            .iter()
            .all(|entry| entry.connection.as_ref().err().is_none_or(Failure::allows_holding));
        let held = stored.min_by_key(|held| held.age).filter(|_| may_hold);
        if let Some(Entry { member, .. }) = cluster.entries.first() {
            let counters = member.counters();
            if self.policy.stand_in(held.as_ref()).is_some() { &counters.held } else { &counters.missing }
                .inc();
        }
        Outcome::Failed(failure, held)
    }
}
