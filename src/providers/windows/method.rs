//! The ways to take one member's sample: a query through the fan-out, a scrape of its pods, or PromQL.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use super::collection::{Observation, Sampled};
use super::direct::Direct;
use super::scrape::Scraper;
use super::window::Values;
use super::{Plan, PromQl, Scrape};
use crate::base::digest::Digest;
use crate::base::moment::Moment;
use crate::base::quantity::Quantity;
use crate::base::timestamp::Timestamp;
use crate::fleet::held::overrides::MetricId;
use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::{Cluster, Fleet, HeldLookup, LookedUp, Round};
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Answer, Failure, Items, Sample};
use crate::model::merge::{History, Outcome, Report, Seen, Tally};
use crate::model::query::{Api, MemberQuery, MergeRule, Options, Params, Query, Via};

pub(super) trait Method: Sync {
    /// What is kept of a member from one sample to the next.
    type State: Send;

    fn fits(&self, spec: &MemberSpec) -> bool;

    fn concerns(&self, cluster: &Cluster) -> bool {
        cluster.entries.iter().any(|entry| self.fits(&entry.spec))
    }

    fn state(&self) -> Self::State;

    fn observe(&self, cluster: &Cluster, state: &mut Self::State)
    -> impl Future<Output = Observation> + Send;
}

pub(super) struct Querying(Round);

impl Querying {
    pub fn new(fleet: &Arc<Fleet>, query: &Query, plan: &Plan, served_as: MetricId) -> Self {
        // A nested hub must add up its pods, whatever we then do with its total.
        let (is_list, mut query) = (query.is_list(), query.clone());
        query.options.is_added_up = is_list && plan.rule.adds_up();
        query.options.merge = Some(if is_list { MergeRule::Sum } else { plan.rule });
        query.options.on_failure = Some(plan.on_failure);
        query.options.expect = plan.expect;
        let mut round =
            fleet.round(&query, Via::origin(&fleet.settings.id), 2 * fleet.settings.member_timeout);
        round.lookup.metric = Some(served_as);
        Self(round)
    }
}

impl Method for Querying {
    type State = ();

    fn fits(&self, spec: &MemberSpec) -> bool {
        self.0.fits(spec)
    }

    fn concerns(&self, cluster: &Cluster) -> bool {
        self.0.concerns(cluster)
    }

    fn state(&self) {}

    async fn observe(&self, cluster: &Cluster, (): &mut ()) -> Observation {
        recalled(&self.0.lookup, cluster, self.0.ask_one(cluster).await)
    }
}

/// What was seen, beside what the answer cache has.
fn recalled(lookup: &HeldLookup, cluster: &Cluster, seen: Seen) -> Observation {
    let at = Moment::now();
    let LookedUp { history, last_value, hold_override } = lookup.note(cluster, &seen, at).unwrap_or_default();
    Observation {
        seen: seen.and_then(|answer| total(&answer).map_or_else(Seen::Failed, Seen::Value)),
        at,
        history,
        hold_override,
        last_value: last_value.and_then(|held| Some((total(&held.answer).ok()?, held.age))),
    }
}

fn total(answer: &Answer) -> Result<Sampled, Failure> {
    let total =
        answer.items.samples().try_fold(Quantity::default(), |sum, sample| sum.checked_add(sample.value));
    let total = total.map_err(|error| Failure::invalid(format_args!("its total is {error}")))?;
    Ok(Sampled { values: [total.nanos(), 0], coverage: answer.coverage, warnings: answer.warnings.clone() })
}

pub(super) struct Scraping<'a> {
    fleet: &'a Fleet,
    namespace: &'a str,
    scrape: &'a Scrape,
    subject: String,
    young_for: Duration,
    /// Knative's samples have none: they are not expected, and an answer has no room for their two values.
    lookup: Option<HeldLookup>,
}

impl<'a> Scraping<'a> {
    pub fn new(
        fleet: &'a Arc<Fleet>,
        namespace: &'a str,
        scrape: &'a Scrape,
        plan: &Plan,
        served_as: MetricId,
    ) -> Self {
        let lookup = member_query(namespace, scrape).map(|asked| {
            HeldLookup::of_samples(fleet, asked, (plan.terms(&fleet.settings), plan.on_failure), served_as)
        });
        Self { fleet, namespace, scrape, subject: scrape.subject(), young_for: plan.stable_window, lookup }
    }
}

fn member_query(namespace: &str, scrape: &Scrape) -> Option<MemberQuery> {
    let Scrape::Text { service, scheme, port, path, metric, rate } = scrape else { return None };
    let (scheme, path) = (scheme.prefix(), path.url(""));
    let digest = Digest::of(format!("{scheme}{port}\n{path}\n{metric}\n{rate}"));
    own_query(namespace, "scrapes", &format!("{service}:{}", digest.short(8)))
}

/// What samples of our own taking are remembered under. It has no `Via`, so no caller's query is equal to it.
fn own_query(namespace: &str, kind: &str, name: &str) -> Option<MemberQuery> {
    let query =
        Query::parse(Api::Custom, &["namespaces", namespace, kind, name, "sample"], &Params::default());
    Some(MemberQuery::for_adapter(&query.ok()?, Via::default()))
}

fn seen_in(cluster: &Cluster, sample: Result<Option<Values>, Failure>) -> Seen<Sampled> {
    match sample {
        Ok(Some(values)) => Seen::Value(Sampled { values, ..Sampled::default() }),
        Ok(None) => Seen::NoValue(Arc::default()),
        Err(failure) => Seen::Failed(cluster.failed(failure)),
    }
}

/// Puts a sample of our own taking into the answer cache, for other replicas and the next one.
fn remembered(lookup: Option<&HeldLookup>, cluster: &Cluster, seen: Seen<Sampled>) -> Observation {
    let Some(lookup) = lookup else { return seen.into() };
    let seen = seen.and_then(|sampled| Seen::Value(answer_of(&sampled, "", None)));
    lookup.hold(cluster, &seen, Moment::now());
    recalled(lookup, cluster, seen)
}

fn answer_of(sampled: &Sampled, name: &str, timestamp: Option<Timestamp>) -> Arc<Answer> {
    let sample = Sample { value: Quantity::from_nanos(sampled.values[0]), timestamp, window_seconds: None };
    let items = List::of_one(About::default(), name, sample).map_or(Items::NotFound, Items::Custom);
    Arc::new(Answer { items, ..Answer::default() })
}

impl<'a> Method for Scraping<'a> {
    type State = (Scraper<'a>, Direct);

    fn fits(&self, spec: &MemberSpec) -> bool {
        spec.wants(&self.subject) && spec.covers(Some(self.namespace))
    }

    fn state(&self) -> Self::State {
        let scraper =
            Scraper::new(self.namespace, self.scrape, self.fleet.settings.member_timeout, self.young_for);
        (scraper, Direct::of_pods(self.namespace))
    }

    async fn observe(&self, cluster: &Cluster, (scraper, direct): &mut Self::State) -> Observation {
        let api = self.fleet.api_of(cluster, |spec| self.fits(spec));
        let sample =
            direct.sample((self.fleet, cluster), api, |api| async move { scraper.sample(&api).await }).await;
        remembered(self.lookup.as_ref(), cluster, seen_in(cluster, sample))
    }
}

pub(super) struct Evaluating<'a> {
    fleet: &'a Fleet,
    promql: &'a PromQl,
    lookup: Option<HeldLookup>,
}

impl<'a> Evaluating<'a> {
    pub fn new(fleet: &'a Arc<Fleet>, promql: &'a PromQl, plan: &Plan, served_as: MetricId) -> Self {
        let name = Digest::of(promql.expression.as_str()).short(16);
        let lookup = own_query(&promql.namespace, "expressions", &name).map(|asked| {
            HeldLookup::of_samples(fleet, asked, (plan.terms(&fleet.settings), plan.on_failure), served_as)
        });
        Self { fleet, promql, lookup }
    }
}

impl Method for Evaluating<'_> {
    type State = Direct;

    fn fits(&self, spec: &MemberSpec) -> bool {
        self.promql.fits(spec)
    }

    fn state(&self) -> Direct {
        Direct::of_prometheus(&self.promql.namespace)
    }

    async fn observe(&self, cluster: &Cluster, direct: &mut Direct) -> Observation {
        let sample = self.promql.sample(self.fleet, cluster, direct).await;
        remembered(self.lookup.as_ref(), cluster, seen_in(cluster, sample))
    }
}

/// One sample from each member, as its answer about the object `name`. Nothing is held or remembered.
pub async fn try_promql(fleet: &Fleet, promql: &PromQl, name: &str, options: &Options) -> (Tally, MergeRule) {
    let (roster, rule) = (fleet.roster(), options.merge.unwrap_or_default());
    let (filter, terms) = (&options.members, fleet.settings.terms(options.expect, PromQl::SUBJECT, rule));
    let is_asked = |cluster: &&Cluster| {
        cluster.entries.iter().any(|entry| promql.fits(&entry.spec)) && roster.selects(cluster, filter)
    };
    let ask = async |cluster: &Cluster| {
        let seen = seen_in(
            cluster,
            promql.sample(fleet, cluster, &mut Direct::of_prometheus(&promql.namespace)).await,
        )
        .and_then(|sampled| Seen::Value(answer_of(&sampled, name, Some(Timestamp::now()))));
        let outcome = History::default().outcome(seen, terms, Moment::now(), || None);
        Report { member: Arc::clone(&cluster.name), outcome }
    };
    let mut reports = join_all(roster.clusters.iter().filter(is_asked).map(ask)).await;
    let missing = roster.missing(filter, |spec| promql.fits(spec)).chain(roster.misnamed(filter));
    reports
        .extend(missing.map(|(member, failure)| Report { member, outcome: Outcome::Failed(failure, None) }));
    let mut tally = Tally::new(options.on_failure.unwrap_or_default(), reports);
    roster.add_doubts(&mut tally, rule);
    (tally, rule)
}
