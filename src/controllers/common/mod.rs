//! What several kinds need.

pub mod allowance;
pub mod condition;
pub mod pod;
pub mod replicas;
pub mod scale;
pub mod selector;
pub mod tracker;
pub mod writer;
