//! What to sample and how to average it, whichever kind of object asks.

use std::sync::Arc;
use std::time::Duration;

use super::{Location, PromQl};
use crate::base::selector::Selector;
use crate::fleet::Settings;
use crate::model::merge::Terms;
use crate::model::query::{Expect, MergeRule, OnFailure, Query};
use crate::scaling::forecast::Ahead;

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub source: SampleSource,
    /// On members' labels.
    pub members: Selector,
    pub stable_window: Duration,
    pub panic_window: Duration,
    pub interval: Duration,
    pub average: Average,
    pub rule: MergeRule,
    pub on_failure: OnFailure,
    /// With none, the server's flags choose.
    pub expect: Option<Expect>,
    pub forecast: Option<Ahead>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SampleSource {
    /// The total of each member's items.
    Query(Box<Query>),
    Scrape {
        namespace: String,
        scrape: Scrape,
    },
    Prometheus(Arc<PromQl>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Scrape {
    /// Prometheus text from the pods of a Service.
    Text { service: String, scheme: Scheme, port: u16, path: Location, metric: String, rate: bool },
    /// Concurrency and requests per second, from the queue-proxies of a Knative revision.
    QueueProxy { revision: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Http,
    Https,
}

impl Scheme {
    /// What stands before a pod's name in its proxy path.
    pub(super) fn prefix(self) -> &'static str {
        match self {
            Self::Http => "",
            Self::Https => "https:",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Average {
    Linear,
    WeightedExponential,
}

/// One of the numbers that a collection can be read as.
#[derive(Clone, Copy)]
pub struct View {
    pub metric: &'static str,
    /// Which of a sample's values.
    pub series: usize,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Span {
    Stable,
    Panic,
    /// The stable window, or the forecast if that is higher.
    Forecast,
}

impl Plan {
    /// It bounds the samples that are kept.
    pub const LONGEST_WINDOW: Duration = Duration::from_hours(1);

    pub(super) fn terms(&self, settings: &Settings) -> Terms {
        let subject = match &self.source {
            SampleSource::Query(query) => query.target.subject(),
            SampleSource::Scrape { scrape, .. } => scrape.subject(),
            SampleSource::Prometheus(_) => PromQl::SUBJECT.into(),
        };
        settings.terms(self.expect, &subject, self.rule)
    }

    pub(super) fn window(&self, span: Span) -> Duration {
        match span {
            Span::Stable | Span::Forecast => self.stable_window,
            Span::Panic => self.panic_window,
        }
    }
}

impl Scrape {
    /// What members' `metrics` patterns are matched against.
    pub(super) fn subject(&self) -> String {
        match self {
            Self::Text { metric, .. } => format!("scrape/{metric}"),
            Self::QueueProxy { .. } => "scrape/queue-proxy".into(),
        }
    }
}
