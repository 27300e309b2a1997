//! The insides of the `fleet-metrics` binary. This library exists for its tests and benchmarks, and is no public API.

#![doc(hidden)]

pub mod answer;
pub mod client;
pub mod digest;
pub mod file;
pub mod fleet;
pub mod inventory;
pub mod kubeconfig;
pub mod merge;
pub mod pki;
pub mod query;
pub mod syntax;

#[cfg(test)]
mod testing;
