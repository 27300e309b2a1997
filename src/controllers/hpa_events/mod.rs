//! Events on the hub's HPAs, which drop the warnings that come with their answers.
//!
//! The server hands its answers to `providers::outcomes`. The `reporter` sets those beside what each HPA `reads`, the `state`
//! decides what is news, and the `publisher` writes it. Every replica does this, since only it knows what it served.

mod publisher;
mod reads;
mod reporter;
mod state;

pub use publisher::{Publisher, Written};
pub use reporter::Reporter;
