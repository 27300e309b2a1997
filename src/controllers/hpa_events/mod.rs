//! Events on the hub's HPAs, which drop the warnings that come with their answers.
//!
//! The server hands its answers to `sightings`. The `reporter` sets those beside what each HPA `reads`, the `story`
//! decides what is news, and the `publisher` writes it. Every replica does this, since only it knows what it served.

mod publisher;
mod reads;
mod reporter;
mod sightings;
mod story;

pub use publisher::{Publisher, Written};
pub use reporter::Reporter;
pub use sightings::Sightings;
