//! What answers a query on every replica.

pub mod outcomes;
pub mod windows;
pub mod workload;
