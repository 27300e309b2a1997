//! Queries, members' answers, the failure policy and merging. Nothing here does I/O.

pub mod answer;
pub mod condition;
pub mod merge;
pub mod promql;
pub mod query;
pub mod recorded;

/// That of our own kinds.
pub const API_VERSION: &str = "fleetmetrics.dev/v1alpha1";
pub const WORKLOAD_KIND: &str = "FleetWorkload";
pub const WORKLOAD_RESOURCE: &str = "fleetworkloads.fleetmetrics.dev";
