//! Sampling a number across the fleet, and keeping windows of it for each member. Every replica does this.

mod admission;
mod collection;
mod collectors;
mod direct;
mod exposition;
mod forecasting;
mod line;
mod location;
mod method;
mod plan;
mod pods;
mod prometheus;
mod sampler;
mod scrape;
mod serve;
mod turns;
pub mod window;

pub use collection::{Forecast, Progress, Snapshot};
pub use collectors::{Collectors, Served};
pub use forecasting::Outlook;
pub use location::Location;
pub use method::try_promql;
pub use plan::{Average, Plan, SampleSource, Scheme, Scrape, Span, View};
pub use prometheus::{PromQl, PrometheusSettings};
pub use turns::Turns;
