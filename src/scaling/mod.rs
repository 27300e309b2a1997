//! From load to replicas. Nothing here does I/O or reads a clock.

pub mod forecast;
pub mod hpa;
pub mod placement;
pub mod utilization;
