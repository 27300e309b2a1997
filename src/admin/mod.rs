//! What the commands do to clusters, with the caller's own rights: inspect, set up and check.

pub mod doctor;
pub mod inspect;
pub mod join;
pub mod leave;
pub mod remote;
pub mod setup;
