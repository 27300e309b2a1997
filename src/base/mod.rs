//! What knows nothing of fleets: the small languages of Kubernetes and of our flags, digests, small files and
//! fair shares.

pub(crate) mod digest;
pub mod duration;
pub mod fair;
pub(crate) mod file;
pub mod label;
pub mod moment;
pub mod pattern;
pub mod quantity;
pub mod selector;
pub mod table;
#[cfg(test)]
pub(crate) mod testing;
pub mod text;
pub mod timestamp;
