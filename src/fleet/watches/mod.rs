//! Caches of the members' and the hub's objects, which controllers and providers share, and the `quota` that they count against.

pub mod hub_hpas;
pub mod minimum;
pub mod namespace;
pub mod quota;
pub mod replicas;
pub mod scale;
