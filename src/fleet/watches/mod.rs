//! Caches of members' objects, which controllers and providers share, and the `quota` that they count against.

pub mod namespace;
pub mod quota;
pub mod replicas;
pub mod scale;
