//! Putting one query to every cluster at once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::timeout;

use super::call::{Call, Delivery, Form};
use super::permit::Permit;
use super::single_flight;
use crate::base::fair::{Limit, Tenant};
use crate::base::moment::Moment;
use crate::base::pattern::choose;
use crate::fleet::held::overrides::MetricId;
use crate::fleet::members::duplicates;
use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::members::state::Serving;
use crate::fleet::{Cluster, Entry, Fleet, HeldLookup, Service};
use crate::model::answer::Failure;
use crate::model::merge::{Outcome, Report, Seen, Tally, Terms};
use crate::model::query::{Api, Expect, MemberQuery, MergeRule, Query, Via};

/// What the members said, ready to merge.
pub struct Gathered {
    pub tally: Tally,
    pub rule: MergeRule,
    _deliveries: Vec<Arc<Delivery>>,
}

impl Gathered {
    pub fn new(tally: Tally, rule: MergeRule) -> Self {
        Self { tally, rule, _deliveries: Vec::new() }
    }
}

/// One query's ways of asking.
pub struct Round {
    fleet: Arc<Fleet>,
    api: Api,
    subject: String,
    namespace: Option<String>,
    rule: MergeRule,
    pub lookup: HeldLookup,
    /// Not for a caller that holds what it makes of them.
    pub holds_answers: bool,
    nested_timeout: Duration,
    /// For adapters and for nested hubs, by the index of the version among the API's.
    calls: [Vec<OnceLock<Arc<Call>>>; 2],
    wait: Duration,
}

/// With the delivery that keeps its part of the budget.
type Asked = (Seen, Option<Arc<Delivery>>);

/// A permit for so many calls. When its query ends, only those that go on still count.
struct Shrinking(Arc<Permit>, usize);

impl Drop for Shrinking {
    fn drop(&mut self) {
        self.0.shrink(self.1);
    }
}

impl Fleet {
    /// Returns within `time_limit`. Calls that take longer carry on, and count against no member for it. A query
    /// that meets a limit of ours ends there, since no member has failed.
    pub async fn gather(
        self: &Arc<Self>,
        query: &Query,
        via: Via,
        time_limit: Duration,
        tenant: &Tenant,
    ) -> Result<Gathered, Limit> {
        let (mut round, roster, filter) =
            (self.round(query, via, time_limit), self.roster(), &query.options.members);
        round.lookup.tenant = tenant.clone();
        let is_asked = |cluster: &&Cluster| round.concerns(cluster) && roster.selects(cluster, filter);
        let clusters: Vec<&Cluster> = roster.clusters.iter().filter(is_asked).collect();
        let calls = clusters.iter().map(|cluster| cluster.call_weight()).sum();
        let permit = Shrinking(self.permit(tenant, calls)?, calls);
        let (seen, deliveries) =
            permit.0.claim.guard(round.ask_all(&clusters, &permit.0)).await.ok_or(Limit::Calls)??;
        drop(permit);

        let outcomes = round.lookup.outcomes(&clusters, seen, Moment::now()).zip(&clusters);
        let asked = outcomes.map(|(outcome, cluster)| {
            round.count(cluster, &outcome);
            Report { member: Arc::clone(&cluster.name), outcome }
        });
        let missing = roster.missing(filter, |spec| round.fits(spec)).chain(roster.misnamed(filter));
        let missing =
            missing.map(|(member, failure)| Report { member, outcome: Outcome::Failed(failure, None) });
        let mut tally = Tally::new(round.lookup.policy, asked.chain(missing).collect());
        roster.add_doubts(&mut tally, round.rule);
        Ok(Gathered { tally, rule: round.rule, _deliveries: deliveries })
    }

    pub fn round(self: &Arc<Self>, query: &Query, via: Via, time_limit: Duration) -> Round {
        let (settings, options, subject) = (&self.settings, &query.options, query.target.subject());
        let api = query.target.api();
        let rule = options.merge.unwrap_or_else(|| choose(&settings.merge, &subject));
        let policy = options.on_failure.unwrap_or_else(|| choose(&settings.on_failure, &subject));
        // Resource metrics are not merged, whatever the rule.
        let applied = if api == Api::Resource { MergeRule::None } else { rule };
        // A hub above sends its default too, which must not weaken a flag that expects all.
        let weakens_flag =
            |above: &Expect| *above == Expect::default() && choose(&settings.expect, &subject) == Expect::All;
        let terms = settings.terms(
            options.expect.or(options.inherited_expect.filter(|above| !weakens_flag(above))),
            &subject,
            applied,
        );
        let terms = Terms { is_list: query.is_list(), ..terms };
        let forms = [
            MemberQuery::for_adapter(query, via.clone()),
            MemberQuery::for_nested_hub(query, via, rule, policy, terms.expect),
        ];
        let metric = (!self.hold_overrides.is_empty()).then(|| MetricId::of(query)).flatten();
        Round {
            fleet: Arc::clone(self),
            api,
            subject,
            namespace: query.target.namespace().map(str::to_owned),
            rule,
            lookup: HeldLookup::new(self, forms.map(Arc::new), (terms, policy), metric),
            holds_answers: true,
            nested_timeout: Call::nested_timeout(settings.member_timeout, time_limit),
            calls: [(); 2].map(|()| vec![OnceLock::new(); api.versions().len()]),
            // Each call has its own time-out. The quarter on top lets a cluster's second entry answer when its first hangs.
            wait: time_limit.min(settings.member_timeout * 5 / 4),
        }
    }
}

impl Round {
    pub fn concerns(&self, cluster: &Cluster) -> bool {
        self.entries(cluster).next().is_some()
    }

    pub fn fits(&self, spec: &MemberSpec) -> bool {
        spec.wants(&self.subject) && spec.covers(self.namespace.as_deref())
    }

    /// For a caller that paces each cluster itself. The error is a limit of ours, for which no member has failed.
    pub async fn try_one(&self, cluster: &Cluster) -> Result<Seen, Limit> {
        let permit = self.fleet.permit(&self.lookup.tenant, cluster.call_weight())?;
        let asked =
            permit.claim.guard(timeout(self.wait, self.ask(cluster, &permit))).await.ok_or(Limit::Calls)?;
        let seen = asked.map_or_else(|_| self.timed_out(cluster), |(seen, _)| seen);
        seen.failure().and_then(|failure| failure.crowded_at).map_or(Ok(seen), Err)
    }

    /// For one that has nobody to turn away, and so loses the sample.
    pub async fn ask_one(&self, cluster: &Cluster) -> Seen {
        self.try_one(cluster).await.unwrap_or_else(|limit| {
            self.fleet.limits.refusals.count(limit, &self.lookup.tenant);
            Seen::Failed(Failure::crowded(limit))
        })
    }

    fn timed_out(&self, cluster: &Cluster) -> Seen {
        Seen::Failed(cluster.failed(Failure::timeout(self.wait.min(self.fleet.settings.member_timeout))))
    }

    /// What was seen is in the clusters' order.
    async fn ask_all(
        &self,
        clusters: &[&Cluster],
        permit: &Arc<Permit>,
    ) -> Result<(Vec<Seen>, Vec<Arc<Delivery>>), Limit> {
        let (mut results, mut deliveries) = (vec![None; clusters.len()], Vec::with_capacity(clusters.len()));
        let (mut pending, mut revocations) = (FuturesUnordered::new(), FuturesUnordered::new());
        for (index, cluster) in clusters.iter().enumerate() {
            pending.push(async move { (index, self.ask(cluster, permit).await) });
        }
        let collect = async {
            loop {
                let (index, (seen, delivery)) = tokio::select! {
                    biased;
                    next = pending.next() => match next {
                        Some(next) => next,
                        None => return Ok(()),
                    },
                    Some(()) = revocations.next() => return Err(Limit::Replies),
                };
                if let Some(limit) = seen.failure().and_then(|failure| failure.crowded_at) {
                    return Err(limit);
                }
                results[index] = Some(seen);
                revocations
                    .extend(delivery.as_ref().and_then(|kept| Some(kept.reservation.claim()?.revoked())));
                deliveries.extend(delivery);
            }
        };
        timeout(self.wait, collect).await.unwrap_or(Ok(()))?;
        let seen = results
            .into_iter()
            .zip(clusters)
            .map(|(seen, cluster)| seen.unwrap_or_else(|| self.timed_out(cluster)));
        Ok((seen.collect(), deliveries))
    }

    /// The entries of a cluster that this query concerns.
    fn entries<'a>(&self, cluster: &'a Cluster) -> impl Iterator<Item = &'a Entry> {
        let concerned =
            |entry: &&Entry| entry.facts.apis[self.api] != Service::Looping && self.fits(&entry.spec);
        cluster.entries.iter().filter(concerned)
    }

    async fn ask(&self, cluster: &Cluster, permit: &Arc<Permit>) -> Asked {
        if cluster.presumption.is_some() {
            Box::pin(self.test_presumption(cluster, permit)).await
        } else {
            self.ask_any(cluster, permit).await
        }
    }

    /// Asks through one entry after another, those that worked last time first, until one answers.
    async fn ask_any(&self, cluster: &Cluster, permit: &Arc<Permit>) -> Asked {
        let mut entries: Vec<&Entry> = self.entries(cluster).collect();
        entries.sort_by_cached_key(|entry| !entry.member.read(|state| state.works(self.api)));
        let (mut first_failure, mut trouble) = (None, None);
        for entry in entries {
            let called = match (&entry.connection, &entry.facts.apis[self.api]) {
                (connection, Service::NotServing | Service::Looping) => {
                    let failing = || entry.member.read(|state| state.discovery_failure(self.api));
                    trouble = trouble.or_else(|| connection.as_ref().err().cloned()).or_else(failing);
                    continue;
                }
                (Ok(connection), Service::Serving(serving)) => {
                    single_flight::ask(&self.fleet, Some(cluster.key), connection, self.call(serving), permit)
                        .await
                }
                (Err(failure), _) | (_, Service::Unknown(failure)) => Err(failure.clone()),
                (Ok(_), Service::Untried) => Err(Failure::not_reached()),
            };
            match called {
                Ok(delivery) if delivery.form == Form::Loop => return (Seen::Loop, None),
                Ok(delivery) => return (Seen::of(Arc::clone(&delivery.answer)), Some(delivery)),
                Err(failure) => _ = first_failure.get_or_insert(failure),
            }
        }
        let failed = |failure| cluster.failed(failure);
        (first_failure.map(failed).map_or_else(|| Seen::NotServing(trouble.map(failed)), Seen::Failed), None)
    }

    /// Asks every entry, since they may be several clusters. If they differ, the largest answer errs on the safe side.
    async fn test_presumption(&self, cluster: &Cluster, permit: &Arc<Permit>) -> Asked {
        let with_call = |entry: &Entry| match &entry.facts.apis[self.api] {
            Service::Serving(serving) => Some((entry.clone(), Arc::clone(self.call(serving)))),
            _ => None,
        };
        let asked: Vec<_> = self.entries(cluster).filter_map(with_call).collect();
        if asked.len() < 2 {
            return self.ask_any(cluster, permit).await;
        }
        match duplicates::ask_each(&self.fleet, cluster, asked, permit).await {
            Ok(delivery) if delivery.form == Form::Loop => (Seen::Loop, None),
            Ok(delivery) => (Seen::of(Arc::clone(&delivery.answer)), Some(delivery)),
            Err(failure) => (Seen::Failed(cluster.failed(failure)), None),
        }
    }

    fn call(&self, &Serving { version, is_nested, .. }: &Serving) -> &Arc<Call> {
        let index = self.api.versions().iter().position(|known| *known == version).unwrap_or_default();
        self.calls[usize::from(is_nested)][index].get_or_init(|| {
            let member_query = Arc::clone(self.lookup.form(is_nested));
            let mut call = Call::new(member_query, version, is_nested.then_some(self.nested_timeout));
            call.is_held = self.holds_answers;
            call.into()
        })
    }

    fn count(&self, cluster: &Cluster, outcome: &Outcome) {
        if let (Outcome::Failed(_, held), Some(Entry { member, .. })) = (outcome, cluster.entries.first()) {
            let counters = member.counters.load();
            if self.lookup.policy.stand_in(held.as_ref()).is_some() {
                &counters.held
            } else {
                &counters.missing
            }
            .inc();
        }
    }
}
