//! Logs and Prometheus metrics. Every label takes its values from a fixed set, from members' names, or from
//! a bounded list of the tenants that have met a limit.

mod forecasts;
mod limits;
pub mod logging;
mod process;
mod state;
mod workloads;

use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

pub use forecasts::ForecastState;
pub use limits::LimitState;
pub use state::{CertificateExpiry, FleetState, Leader};
pub use workloads::WorkloadState;

use crate::model::answer::Coverage;
use crate::model::query::Api;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const LATENCY_BUCKETS: [f64; 12] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];
type RequestLabels = (Labels<1>, [(&'static str, u16); 1]);

pub struct Metrics {
    registry: Registry,
    requests: Family<RequestLabels, Counter>,
    latency: Family<RequestLabels, Histogram, fn() -> Histogram>,
    answers: Family<Labels<2>, Counter>,
    authentications: Family<Labels<1>, Counter>,
    authorizations: Family<Labels<1>, Counter>,
}

impl Metrics {
    /// `collectors` are read on each scrape, and name their metrics in full.
    pub fn new(apis: &[Api], collectors: Vec<Box<dyn Collector>>) -> Self {
        let mut metrics = Self {
            registry: Registry::default(),
            requests: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(LATENCY_BUCKETS)),
            answers: Family::default(),
            authentications: Family::default(),
            authorizations: Family::default(),
        };
        let build = Family::<Labels<1>, Gauge>::default();
        build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
        let ours = metrics.registry.sub_registry_with_prefix("fleet_metrics");
        ours.register("build_info", "The running version", build);
        ours.register("requests", "Requests served", metrics.requests.clone());
        ours.register("request_duration_seconds", "Time to answer a request", metrics.latency.clone());
        ours.register(
            "answers",
            "Queries answered with values, by how whole they were",
            metrics.answers.clone(),
        );
        ours.register(
            "authentications",
            "Requests by how they were authenticated",
            metrics.authentications.clone(),
        );
        ours.register("authorizations", "Requests by the decision on them", metrics.authorizations.clone());
        metrics.registry.register_collector(Box::new(process::Process::new()));
        for collector in collectors {
            metrics.registry.register_collector(collector);
        }
        // An alert on a rate misses the first increase of a series that did not start at zero.
        for api in apis {
            for coverage in [Coverage::Whole, Coverage::Held, Coverage::Short] {
                metrics.answers(*api, coverage);
            }
        }
        metrics
    }

    /// For metrics that other parts of the server keep, which name them in full.
    pub fn registry(&mut self) -> &mut Registry {
        &mut self.registry
    }

    pub fn count_request(&self, api: &'static str, code: http::StatusCode, took: Duration) {
        let labels = ([("api", api)], [("code", code.as_u16())]);
        self.requests.get_or_create(&labels).inc();
        self.latency.get_or_create(&labels).observe(took.as_secs_f64());
    }

    pub fn answers(&self, api: Api, coverage: Coverage) -> Counter {
        self.answers.get_or_create_owned(&[("api", api.name()), ("coverage", coverage.name())])
    }

    pub fn count_authentication(&self, result: &'static str) {
        self.authentications.get_or_create(&[("result", result)]).inc();
    }

    pub fn count_authorization(&self, decision: &'static str) {
        self.authorizations.get_or_create(&[("decision", decision)]).inc();
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a `String` cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
