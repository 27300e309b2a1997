//! The description of a member.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail, ensure};
use serde_json::json;

use super::hub::{Karmada, MemberSource};
use crate::base::digest::Digest;
use crate::base::label;
use crate::base::pattern::Pattern;
use crate::base::text::{printable, quoted};
use crate::cluster::http::{Endpoint, Server};
use crate::cluster::kubeconfig::{Context, Node};
use crate::model::answer::{Cause, Failure};
use crate::model::promql::PrometheusService;

pub(super) const EXTENSION: &str = "fleetmetrics.dev";
const EXTENSION_KEYS: [&str; 7] = ["name", "labels", "metrics", "distinct", "exclude", "drain", "prometheus"];
pub(super) const EXCLUDE_MARK: &str = "fleetmetrics.dev/exclude";
pub const DRAIN_MARK: &str = "fleetmetrics.dev/drain";
const NAME_HASH_BYTES: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct MemberSpec {
    /// A valid label value.
    pub name: Arc<str>,
    /// The kind of source that lists it.
    pub source: &'static str,
    /// Where it is written down. It tells apart two entries that want one name.
    pub origin: String,
    pub labels: BTreeMap<String, String>,
    /// What it is asked for; everything, if there are none.
    pub metrics: Vec<Pattern>,
    /// Where it is asked; everywhere, if there are none.
    pub namespaces: Vec<String>,
    /// Never a duplicate of another entry.
    pub distinct: bool,
    /// It is listed, but stands for no member: no answer misses it.
    pub is_set_aside: bool,
    /// Its extension is broken, so its name and labels may not be the ones that were meant.
    pub is_misdescribed: bool,
    /// Whether it is marked as no member, or why its mark says neither.
    pub(super) exclusion: Result<bool, String>,
    /// Likewise, whether it is to run no share of any FleetWorkload.
    pub(super) drain: Result<bool, String>,
    /// In place of `--prometheus-service`. One that is malformed fails only PromQL.
    pub prometheus: Option<Result<PrometheusService, Failure>>,
    /// An entry that cannot be used still stands for a cluster, which is then missing from answers.
    pub endpoint: Result<Arc<Endpoint>, Failure>,
}

impl MemberSpec {
    /// One that has no endpoint yet.
    pub(super) fn new(name: &str, source: &'static str, origin: &str) -> Self {
        Self {
            name: member_name(name),
            source,
            origin: printable(origin),
            labels: BTreeMap::new(),
            metrics: Vec::new(),
            namespaces: Vec::new(),
            distinct: false,
            is_set_aside: false,
            is_misdescribed: false,
            exclusion: Ok(false),
            drain: Ok(false),
            prometheus: None,
            endpoint: Err(unusable(&anyhow!("not read yet"))),
        }
    }

    pub(super) fn from_context(context: Context<'_>, file: &Path) -> Self {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let name = if matches!(&*context.name, "default" | "") { &*stem } else { &context.name };
        Self::new(name, super::files::SOURCE, &format!("{}, context {}", file.display(), context.name))
            .with_context(context)
    }

    /// Takes the context's endpoint, and what its extension says.
    pub(super) fn with_context(mut self, context: Context<'_>) -> Self {
        let extended = context.settings.extension(EXTENSION).and_then(|extension| self.extend(extension));
        self.is_misdescribed = extended.is_err();
        self.with_endpoint(extended.context("extension fleetmetrics.dev").and(context.endpoint))
    }

    /// It reads any files that the endpoint names.
    pub(super) fn with_endpoint(self, endpoint: anyhow::Result<Endpoint>) -> Self {
        let endpoint =
            self.exclusion.clone().and(self.drain.clone()).map_err(anyhow::Error::msg).and(endpoint);
        let checked = endpoint.and_then(|endpoint| endpoint.check().map(|()| Arc::new(endpoint)));
        Self { endpoint: checked.map_err(|error| unusable(&error)), ..self }
    }

    /// Takes values of [`EXCLUDE_MARK`] and [`DRAIN_MARK`]. Of several, one that is true is enough.
    pub(super) fn mark(&mut self, values: [Option<&String>; 2]) {
        let marks = [(EXCLUDE_MARK, &mut self.exclusion), (DRAIN_MARK, &mut self.drain)];
        for ((key, mark), value) in marks.into_iter().zip(values).filter(|((_, mark), _)| **mark != Ok(true))
        {
            match Node::new(&json!({key: value})).flag(key) {
                Ok(false) => {}
                marked => *mark = marked.map_err(|error| error.to_string()),
            }
        }
    }

    pub(super) fn set_prometheus(&mut self, service: Option<&String>) {
        let parse = |text: &String| {
            let malformed = |why| format!("its Prometheus cannot be {}: {why}", quoted(text));
            text.parse().map_err(|why| Failure::new(Cause::Configuration, &malformed(why)))
        };
        self.prometheus = service.filter(|text| !text.is_empty()).map(parse).or(self.prometheus.take());
    }

    fn extend(&mut self, extension: Node<'_>) -> anyhow::Result<()> {
        ensure!(!extension.is_set() || extension.value().is_object(), "must be a map");
        if let Some(name) = extension.text("name")? {
            self.name = member_name(&name);
        }
        if extension.flag("exclude")? {
            self.exclusion = Ok(true);
        }
        if extension.flag("drain")? {
            self.drain = Ok(true);
        }
        // A misspelt `metrics` would otherwise have two providers both counted.
        if let Some(key) = extension.keys().find(|key| !EXTENSION_KEYS.contains(key)) {
            bail!("{} is not one of {}", quoted(key), EXTENSION_KEYS.join(", "));
        }
        let labels = extension.section("labels")?;
        for key in labels.keys() {
            let value = labels.text(key)?.unwrap_or_default();
            ensure!(label::is_key(key) && label::is_value(&value), "the label {} is invalid", quoted(key));
            self.labels.insert(key.to_owned(), value);
        }
        self.mark([labels.text(EXCLUDE_MARK)?.as_ref(), labels.text(DRAIN_MARK)?.as_ref()]);
        self.set_prometheus(extension.text("prometheus")?.as_ref());
        let patterns = extension.texts("metrics")?.into_iter().map(|text| text.parse());
        self.distinct = extension.flag("distinct")?;
        self.metrics = patterns.collect::<Result<_, String>>().map_err(anyhow::Error::msg)?;
        Ok(())
    }

    pub fn server(&self) -> Option<&Server> {
        self.endpoint.as_ref().ok().map(|endpoint| &endpoint.server)
    }

    pub fn is_excluded(&self) -> bool {
        self.exclusion == Ok(true)
    }

    pub fn is_drained(&self) -> bool {
        self.drain == Ok(true)
    }

    pub fn is_karmadas(&self) -> bool {
        self.source == Karmada::NAME
    }

    /// `None` stands for all namespaces at once, and for what is in none.
    pub fn covers(&self, namespace: Option<&str>) -> bool {
        !self.is_set_aside
            && (self.namespaces.is_empty()
                || self.namespaces.iter().any(|own| Some(own.as_str()) == namespace))
    }

    pub fn wants(&self, subject: &str) -> bool {
        self.metrics.is_empty() || self.metrics.iter().any(|pattern| pattern.matches(subject))
    }
}

fn unusable(error: &anyhow::Error) -> Failure {
    Failure::new(Cause::Configuration, &format!("its entry is unusable: {error:#}"))
}

/// Selectors hold member names, so one that is no label value is made into one. It depends on nothing else.
pub fn member_name(original: &str) -> Arc<str> {
    if !original.is_empty() && label::is_value(original) {
        return original.into();
    }
    let legal: String = original.chars().map(|c| if label::is_value_char(c) { c } else { '-' }).collect();
    let hash = Digest::of(original).short(NAME_HASH_BYTES);
    // The end is kept, since that is where an ARN has the cluster's name.
    let excess = legal.len().saturating_sub(label::MAX_VALUE_LENGTH - hash.len() - 1);
    match label::trim_edges(&legal[excess..]) {
        "" => hash.into(),
        readable => format!("{readable}-{hash}").into(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    /// Users write these names into HPAs, so they may never change.
    #[test]
    fn names_are_stable() {
        assert_eq!(&*member_name("gke_shop_eu_1"), "gke_shop_eu_1");
        assert_eq!(
            &*member_name("arn:aws:eks:eu-west-1:1:cluster/shop"),
            "arn-aws-eks-eu-west-1-1-cluster-shop-e04845b6"
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_gives_a_label_value_of_its_own(original in "\\PC{0,90}") {
            let name = member_name(&original);
            prop_assert!(!name.is_empty() && label::is_value(&name));
            prop_assert_ne!(name, member_name(&format!("/{original}")));
        }
    }
}
