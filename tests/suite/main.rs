//! Tests of the built binary. Those in `cluster` need real Kubernetes programs, and are ignored unless asked for.

// A test reports by panicking.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod absence;
mod access;
mod apis;
mod chaos;
mod cluster;
mod commands;
mod connections;
mod credentials;
mod failures;
mod inspect;
mod layout;
mod limits;
mod manual;
mod members;
mod operations;
mod protocol;
mod release;
mod support;
