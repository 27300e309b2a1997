//! Where members come from. A source turns what it reads into [`MemberSpec`]s, and knows nothing of their use.

mod choice;
mod files;
pub mod hub;
mod parts;
mod scan;
mod spec;

use std::sync::Arc;

pub use files::Files;
pub use parts::Parts;
pub use spec::{DRAIN_MARK, MemberSpec, member_name};

use crate::model::answer::Failure;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    /// In the sources' order, which settles a tie for a name. Excluded entries are among them.
    pub members: Vec<Arc<MemberSpec>>,
    pub unloaded: Vec<Unloaded>,
    /// A source has not had its first try yet.
    pub is_loading: bool,
}

/// A source that has never been read. Its members are unknown, so it fails queries in their place.
#[derive(Clone, Debug, PartialEq)]
pub struct Unloaded {
    pub name: Arc<str>,
    pub source: &'static str,
    pub origin: String,
    pub failure: Failure,
}
