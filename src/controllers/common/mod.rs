//! What several kinds need.

pub mod selector;
pub mod tracker;
pub mod writer;
