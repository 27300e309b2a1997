//! Asking members.
//!
//! A query goes through `fanout` to `single_flight` for each cluster. That only carries out what the member's state
//! decides, through its `dialer`.

pub(super) mod call;
pub(super) mod connection;
pub(super) mod dialer;
mod direct;
pub(super) mod fanout;
pub(super) mod permit;
pub(super) mod single_flight;

#[cfg(test)]
mod tests;
