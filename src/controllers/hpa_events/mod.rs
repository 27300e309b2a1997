//! Events on the hub's HPAs, which drop the warnings that come with their answers.
//!
//! The server hands its answers to `outcomes`. The `reporter` sets those beside what each HPA `reads`, the `state`
//! decides what is news, and the `publisher` writes it. Every replica does this, since only it knows what it served.

mod publisher;
pub mod reads;
mod reporter;
pub mod state;

pub use crate::providers::outcomes::RecentOutcomes;
pub use publisher::{Publisher, Written};
pub use reporter::Reporter;
