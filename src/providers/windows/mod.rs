//! Sampling a number across the fleet, and keeping windows of it for each member. Every replica does this.

mod admission;
mod collection;
mod collectors;
mod direct;
mod exposition;
mod line;
mod location;
mod method;
mod plan;
mod pods;
mod prometheus;
mod sampler;
mod scrape;
mod serve;
pub mod window;

pub use collection::{Progress, Snapshot};
pub use collectors::{Collectors, Served};
pub use location::Location;
pub use method::try_promql;
pub use plan::{Average, Plan, SampleSource, Scheme, Scrape, Span, View};
pub use prometheus::{PromQl, PrometheusSettings};
