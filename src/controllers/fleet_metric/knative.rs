//! From Knative's Metric to its plan.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::base::label::{ALGORITHM_ANNOTATION, REVISION_LABEL};
use crate::base::selector::Selector;
use crate::base::text::quoted;
use crate::cluster::objects::Key;
use crate::model::query::{Expect, MergeRule, OnFailure};
use crate::providers::windows::{Average, Plan, SampleSource, Scrape, Served, Span, View};

pub(super) const GROUP: &str = "autoscaling.internal.knative.dev";
const TICK: Duration = Duration::from_secs(1);

pub(super) static SERVED: Served = Served {
    resource: "revisions.serving.knative.dev",
    kind: "Revision",
    api_version: "serving.knative.dev/v1",
    views: &[
        View { metric: "concurrency", series: 0, span: Span::Stable },
        View { metric: "rps", series: 1, span: Span::Stable },
    ],
};

pub(super) fn plan(object: &DynamicObject) -> anyhow::Result<Plan> {
    let spec = &object.data["spec"];
    let window = |name: &str| {
        let length = spec[name]
            .as_u64()
            .map(Duration::from_nanos)
            .filter(|length| !length.is_zero() && *length <= Plan::LONGEST_WINDOW);
        length.with_context(|| format!("{name} must be more than 0 nanoseconds, and at most an hour"))
    };
    let (stable_window, panic_window) = (window("stableWindow")?, window("panicWindow")?);
    ensure!(
        spec["scrapeTarget"].as_str().is_some_and(|target| !target.is_empty()),
        "scrapeTarget is empty, which turns scraping off"
    );
    let revision = object.labels().get(REVISION_LABEL).filter(|revision| !revision.is_empty());
    let revision = revision.with_context(|| format!("the label {REVISION_LABEL} is missing"))?.clone();
    let average = match object.annotations().get(ALGORITHM_ANNOTATION).map(String::as_str) {
        None | Some("" | "linear") => Average::Linear,
        Some("weighted-exponential" | "weightedExponential") => Average::WeightedExponential,
        Some(other) => {
            bail!("{ALGORITHM_ANNOTATION} is {}, not linear or weighted-exponential", quoted(other))
        }
    };
    Ok(Plan {
        forecast: None,
        source: SampleSource::Scrape {
            namespace: Key::of(object).namespace,
            scrape: Scrape::QueueProxy { revision },
        },
        members: Selector::default(),
        stable_window,
        panic_window,
        interval: TICK,
        average,
        rule: MergeRule::Sum,
        on_failure: OnFailure::Hold,
        // Revisions come and go in each member.
        expect: Some(Expect::None),
    })
}
