//! The insides of the `fleet-metrics` binary. This library exists for its tests and benchmarks, and is no public API.
//!
//! `docs/architecture.md` says what each module does, and in which order to read them.

#![doc(hidden)]

pub mod answer;
mod auth;
mod budget;
pub mod cli;
pub mod client;
mod collect;
mod controller;
mod digest;
mod file;
mod fleet;
mod hub;
mod inspect;
mod inventory;
mod kinds;
mod kubeconfig;
pub mod merge;
pub mod pki;
pub mod query;
mod reload;
mod remote;
mod scale;
pub mod server;
pub mod sim;
pub mod syntax;
mod tasks;
mod telemetry;
mod vpa;

/// Here and not in the binary, so that benchmarks have it too. The system's allocator took a sixth of a query's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[cfg(test)]
mod testing;
