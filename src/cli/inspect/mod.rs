//! Seeing where a number came from: the work behind `query` and `explain`.

mod arithmetic;
mod backend;
mod explain;
mod first_release;
mod history;
mod hub;
mod pods;
mod reading;
mod render;
mod traps;

pub use backend::Backend;
pub use explain::{AutoscalerKind, explain};
pub use history::History;
pub use hub::Hub;
pub use reading::{Ask, Reading};
pub use render::Printer;
