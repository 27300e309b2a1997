//! FleetWorkload: one total on the hub, divided among the members that run the workload.
//!
//! Every replica follows all `workloads` through the `site`s that they share, and serves their `utilization`. On the
//! leader the `reconciler` hands what is seen to the `plan`, which does no I/O, and carries out its decision.

mod hpas;
pub mod plan;
mod reconciler;
pub mod schema;
mod site;
mod spec;
mod status;
pub mod utilization;
mod workloads;

pub use reconciler::WorkloadReconciler;
pub use site::Writes;
pub use workloads::Workloads;

pub const KIND: &str = "FleetWorkload";
pub const RESOURCE: &str = "fleetworkloads.fleetmetrics.dev";
pub const API_VERSION: &str = "fleetmetrics.dev/v1alpha1";
