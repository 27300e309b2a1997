//! Sampling a number across the fleet, and keeping windows of it for each member. Every replica does this.

mod admission;
mod collection;
mod collectors;
mod exposition;
mod method;
mod plan;
mod pods;
mod sampler;
mod scrape;
mod serve;
mod window;

pub use collection::{Progress, Snapshot};
pub use collectors::{Collectors, Served};
pub use plan::{Average, Plan, SampleSource, Scrape, Span, View};
