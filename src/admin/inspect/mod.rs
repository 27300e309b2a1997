//! Seeing where a number came from: the work behind `query` and `explain`.

mod arithmetic;
mod backend;
mod discovery;
pub mod explain;
mod lints;
pub mod reading;
pub mod workload;

pub use backend::Backend;
pub use explain::{AutoscalerKind, explain};
pub use reading::{Ask, Reading};
