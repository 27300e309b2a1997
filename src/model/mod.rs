//! Queries, members' answers, the failure policy and merging. Nothing here does I/O.

pub mod answer;
pub mod condition;
pub mod merge;
pub mod promql;
pub mod query;
