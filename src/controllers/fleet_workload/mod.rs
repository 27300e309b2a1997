//! FleetWorkload: one total on the hub, divided among the members that run the workload.
//!
//! Every replica follows all `workloads` through the `site`s that they share, and serves their `utilization`. On the
//! leader the `reconciler` hands what is seen to the `plan`, which does no I/O, and carries out its decision.

mod reconciler;
pub mod schema;
pub mod spec;

pub use crate::fleet::watches::namespace::Writes;
pub use crate::providers::workload::Workloads;
pub use reconciler::WorkloadReconciler;

pub const KIND: &str = "FleetWorkload";
pub const RESOURCE: &str = "fleetworkloads.fleetmetrics.dev";
pub const API_VERSION: &str = "fleetmetrics.dev/v1alpha1";
