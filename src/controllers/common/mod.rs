//! What several kinds need.

pub mod condition;
pub mod replicas;
pub mod selector;
pub mod tracker;
pub mod writer;
