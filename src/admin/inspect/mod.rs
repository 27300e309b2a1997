//! Seeing where a number came from: the work behind `query` and `explain`.

mod backend;
pub mod explain;
mod first_release;
mod hub;
mod lints;
mod pods;
pub mod reading;

pub use backend::Backend;
pub use explain::{AutoscalerKind, explain};
pub use hub::Hub;
pub use reading::{Ask, Reading};
