//! Collected values, as answers to custom-metrics queries.

use futures::future::BoxFuture;

use super::collectors::Collector;
use super::{Collectors, Served, View};
use crate::cluster::objects::Key;
use crate::fleet::Gathered;
use crate::model::answer::custom::About;
use crate::model::merge::{MergeError, Outcome, Report, Tally, Terms};
use crate::model::query::{Expect, Query, Target};
use crate::providers::{Provided, Provider, ProviderError, Request};

impl Provider for Collectors {
    /// Any other metric of the resource is left to members' adapters.
    fn serves(&self, target: &Target) -> bool {
        let Served { resource, views, .. } = self.served;
        matches!(target, Target::Custom(of) if of.resource == *resource && views.iter().any(|view| view.metric == of.metric))
    }

    fn metrics(&self) -> Vec<String> {
        self.served.views.iter().map(|view| format!("{}/{}", self.served.resource, view.metric)).collect()
    }

    fn readiness(&self) -> Option<(&'static str, Option<&'static str>)> {
        Some(("samples", (!self.is_ready()).then_some("not every metric has its first sample")))
    }

    /// From what this replica has collected, with no call to any member.
    fn provide<'a>(
        &'a self,
        Request { query, .. }: Request<'a>,
    ) -> BoxFuture<'a, Result<Provided, ProviderError>> {
        Box::pin(async move { Ok(Provided::Each(self.read(query)?)) })
    }
}

impl Collectors {
    /// Each object that the query selects, with its members' means and its rule, or why it has none.
    fn read(&self, query: &Query) -> Result<Vec<ObjectTally>, MergeError> {
        let (Self { served, .. }, Target::Custom(target)) = (self, &query.target) else {
            return Ok(Vec::new());
        };
        match &*self.listing.lock() {
            Some(Ok(())) => {}
            Some(Err(why)) => {
                return Err(MergeError::Unavailable(format!("cannot list {}: {why}", served.resource)));
            }
            None => {
                return Err(MergeError::Unavailable(format!("{} have not been listed yet", served.resource)));
            }
        }
        let view = served.views.iter().copied().find(|view| view.metric == target.metric);
        let Some((view, namespace)) = view.zip(target.namespace.as_ref()) else { return Ok(Vec::new()) };
        let objects = self.objects.read();
        let first = Key { namespace: namespace.clone(), name: target.name.clone().unwrap_or_default() };
        let in_scope = objects.range(first..).take_while(|(key, _)| {
            key.namespace == *namespace && target.name.as_ref().is_none_or(|name| key.name == *name)
        });
        let selected = in_scope
            .filter(|(_, object)| query.objects.matches(|key| object.labels.get(key).map(String::as_str)));
        Ok(selected
            .map(|(key, object)| {
                (format!("{} {}", served.kind, key.name), self.tally(key, object, view, query))
            })
            .collect())
    }

    fn tally(&self, key: &Key, object: &Collector, view: View, query: &Query) -> Result<Gathered, String> {
        let collection = object.collection.as_ref()?.lock();
        if !collection.has_begun {
            return Err(collection
                .over_limit
                .map_or("it has no sample yet".into(), |limit| limit.to_string()));
        }
        let Served { kind, api_version, .. } = *self.served;
        let about =
            About { kind, api_version, namespace: &key.namespace, metric: view.metric, ..About::default() };
        let options = &query.options;
        let rule = options.merge.unwrap_or(collection.plan.rule);
        // A hub above sends its default too, which is no reason to overrule the spec.
        let expect =
            options.expect.or(options.inherited_expect.filter(|expect| *expect != Expect::default()));
        let terms = Terms { expect: expect.unwrap_or(collection.terms.expect), rule, ..collection.terms };
        let mut reports = collection.reports(view, &key.name, about, terms);
        let roster = self.fleet.roster();
        if !options.members.is_empty() {
            let unwanted =
                roster.clusters.iter().filter(|cluster| !roster.selects(cluster, &options.members));
            let unwanted: std::collections::HashSet<_> = unwanted.map(|cluster| &cluster.name).collect();
            reports.retain(|report| !unwanted.contains(&report.member));
            for (member, failure) in roster.misnamed(&options.members) {
                if !collection.knows(&member) {
                    reports.push(Report { member, outcome: Outcome::Failed(failure, None) });
                }
            }
        }
        let mut tally = Tally::new(options.on_failure.unwrap_or(collection.plan.on_failure), reports);
        roster.add_doubts(&mut tally, rule);
        Ok(Gathered::new(tally, rule))
    }
}

/// An object's kind and name, and what its members have for it.
type ObjectTally = (String, Result<Gathered, String>);
