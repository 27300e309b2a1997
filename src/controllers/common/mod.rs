//! What several kinds need.

pub mod selector;
pub mod sweep;
pub mod tracker;
pub mod writer;
