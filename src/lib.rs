//! The insides of the `fleet-metrics` binary. This library exists for its tests and benchmarks, and is no public API.
//!
//! `docs/architecture.md` says what each module does, and in which order to read them.

#![doc(hidden)]

mod admin;
pub mod base;
pub mod cli;
pub mod cluster;
mod controllers;
mod fleet;
pub mod model;
mod providers;
pub mod runtime;
pub mod scaling;
pub mod server;
pub mod sim;

/// Here and not in the binary, so that benchmarks have it too. The system's allocator took a sixth of a query's CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
