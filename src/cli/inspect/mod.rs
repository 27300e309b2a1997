//! Seeing where a number came from: the work behind `query` and `explain`.

mod backend;
mod explain;
mod first_release;
mod hub;
mod reading;
mod render;
mod traps;

pub use backend::Backend;
pub use explain::{AutoscalerKind, explain};
pub use hub::Hub;
pub use reading::{Ask, Reading};
pub use render::Printer;
