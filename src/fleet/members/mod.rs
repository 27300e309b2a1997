//! Who the members are, and how each is doing.
//!
//! The `registry` turns an `inventory` into a `roster`, in which `duplicates` count once. `refresh` reads each member's
//! discovery in the background, as its `state` decides.

pub(super) mod duplicates;
pub(super) mod identity;
pub mod inventory;
pub(super) mod member;
pub(super) mod refresh;
pub(super) mod registry;
pub(super) mod roster;
pub(super) mod state;
