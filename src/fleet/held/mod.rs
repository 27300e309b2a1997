//! What is remembered of members' answers, so that one that fails can be held.
//!
//! A query's `lookup` sets its results beside the `cache`, which `sharing` keeps in step with other replicas'.
//! FleetWorkloads change how long their members are held through `overrides`.

pub(super) mod cache;
pub(super) mod lookup;
pub mod overrides;
pub mod sharing;

#[cfg(test)]
mod outages;
