//! What the commands do to clusters, with the caller's own rights: inspect, set up and check.

pub mod adopt;
pub mod doctor;
pub mod drain;
pub mod inspect;
pub mod join;
pub mod leave;
pub mod remote;
pub mod setup;
