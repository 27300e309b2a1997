//! FleetWorkload: one total on the hub, divided among the members that run the workload.
//!
//! Every replica hands each object to `providers::workload`, which follows it in its members. On the leader, the
//! `reconciler` gives what is seen there to `scaling::placement`, and carries out the decision.

mod changes;
mod minimums;
mod readings;
mod reconciler;
pub mod schema;
mod spec;
mod status;

pub use reconciler::WorkloadReconciler;
