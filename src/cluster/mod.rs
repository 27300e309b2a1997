//! Talking to any one API server, be it the hub or a member.

pub(crate) mod budget;
pub mod http;
pub(crate) mod hub;
pub(crate) mod kubeconfig;
pub(crate) mod objects;
pub mod pki;
