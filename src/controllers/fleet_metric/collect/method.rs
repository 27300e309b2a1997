//! The two ways to take one member's sample: a query through the fan-out, or a scrape of its pods.

use std::sync::Arc;
use std::time::Duration;

use super::collection::{Observation, Sampled};
use super::scrape::Scraper;
use super::{Plan, Scrape};
use crate::base::digest::Digest;
use crate::base::moment::Moment;
use crate::base::quantity::Quantity;
use crate::fleet::inventory::MemberSpec;
use crate::fleet::stakes::MetricId;
use crate::fleet::{Cluster, Fleet, Recall, Recalled, Round};
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Answer, Failure, Items, Sample};
use crate::model::merge::Seen;
use crate::model::query::{Api, MergeRule, Params, Query, Question, Target, Via};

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
    pub fn new(fleet: &Arc<Fleet>, query: &Query, plan: &Plan, served_as: MetricId) -> Self {
        // A nested hub must add up its pods, whatever we then do with its total.
        let is_total = matches!(&query.target, Target::Custom(target) if target.name.is_none());
        let mut query = query.clone();
        query.options.merge = Some(if is_total { MergeRule::Sum } else { plan.rule });
        query.options.on_failure = Some(plan.on_failure);
        query.options.expect = plan.expect;
        let mut round =
            fleet.round(&query, Via::origin(&fleet.settings.id), 2 * fleet.settings.member_timeout);
        round.recall.metric = Some(served_as);
        Self(round)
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
        recalled(&self.0.recall, cluster, self.0.ask_one(cluster).await)
    }
}

/// What was seen, beside what the fleet's memory has.
fn recalled(recall: &Recall, cluster: &Cluster, seen: Seen) -> Observation {
    let at = Moment::now();
    let Recalled { history, last_value, stake } = recall.note(cluster, &seen, at).unwrap_or_default();
    Observation {
        seen: seen.and_then(|answer| total(&answer).map_or_else(Seen::Failed, Seen::Value)),
        at,
        history,
        stake,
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
    recall: Option<Recall>,
}

impl<'a> Scraping<'a> {
    pub fn new(
        fleet: &'a Arc<Fleet>,
        namespace: &'a str,
        scrape: &'a Scrape,
        plan: &Plan,
        served_as: MetricId,
    ) -> Self {
        let recall = question(namespace, scrape)
            .map(|asked| Recall::of_samples(fleet, asked, plan.terms(&fleet.settings), served_as));
        Self { fleet, namespace, scrape, subject: scrape.subject(), young_for: plan.stable_window, recall }
    }
}

/// What a scrape's samples are remembered under. It has no `Via`, so no caller's query is equal to it.
fn question(namespace: &str, scrape: &Scrape) -> Option<Question> {
    let Scrape::Text { service, scheme, port, path, metric, rate } = scrape else { return None };
    let (scheme, path) = (scheme.prefix(), path.url(""));
    let name =
        format!("{service}:{}", Digest::of(format!("{scheme}{port}\n{path}\n{metric}\n{rate}")).short(8));
    let query =
        Query::parse(Api::Custom, &["namespaces", namespace, "scrapes", &name, "sample"], &Params::default());
    Some(Question::for_adapter(&query.ok()?, Via::default()))
}

fn answer_of(sampled: &Sampled) -> Arc<Answer> {
    let sample =
        Sample { value: Quantity::from_nanos(sampled.values[0]), timestamp: None, window_seconds: None };
    let items = List::of_one(About::default(), "", sample).map_or(Items::NotFound, Items::Custom);
    Arc::new(Answer { items, ..Answer::default() })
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
        let sample = match self.fleet.api_of(cluster, |spec| self.fits(spec)).transpose() {
            Ok(Some(server)) => scraper.sample(&server).await,
            other => other.map(|_| None),
        };
        let seen = match sample {
            Ok(Some(values)) => Seen::Value(Sampled { values, ..Sampled::default() }),
            Ok(None) => Seen::NoValue(Arc::default()),
            Err(failure) => Seen::Failed(cluster.failed(failure)),
        };
        let Some(recall) = &self.recall else { return seen.into() };
        let seen = seen.and_then(|sampled| Seen::Value(answer_of(&sampled)));
        recall.hold(cluster, &seen);
        recalled(recall, cluster, seen)
    }
}
