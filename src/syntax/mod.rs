//! The small languages that Kubernetes and our flags are written in. Nothing here does I/O.

pub mod duration;
pub mod label;
pub mod pattern;
pub mod quantity;
pub mod selector;
pub mod table;
pub mod text;
pub mod timestamp;
