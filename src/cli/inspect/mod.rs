//! Seeing where a number came from: the work behind `query` and `explain`.

mod explain;
mod hub;
mod reading;
mod render;
mod source;
mod traps;

pub use explain::{AutoscalerKind, explain};
pub use hub::Hub;
pub use reading::{Ask, Reading};
pub use render::Printer;
pub use source::Source;
