//! Fair shares of anything that is scarce: a tenant may use what is idle, and whoever has the most gives way first.
//!
//! | File | Shares |
//! |---|---|
//! | `ledger`, `pool` | What is in use: slots, calls, replies' memory, what objects make us collect |
//! | `store` | What is kept: held answers and expectations |
//! | `turns` | A rate: writes to the hub |

mod ledger;
mod pool;
mod refusals;
mod store;
mod turns;

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

pub use ledger::Owner;
pub use pool::{Claim, Pool};
pub use refusals::{Limit, Refusals};
pub use store::{FairStore, Weight};
pub use turns::FairRateLimiter;

/// Stands for a name in an account. Nobody outside can make two names collide.
pub fn id_of(name: impl Hash) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    HASHER.hash_one(name)
}

/// A user together with the namespace that it asks about, since every HPA comes as the same user.
#[derive(Clone, Debug)]
pub struct Tenant(Arc<Names>);

#[derive(Debug)]
struct Names {
    user: Box<str>,
    namespace: Box<str>,
    owner: Owner,
}

impl Tenant {
    pub fn new(user: &str, namespace: &str) -> Self {
        // The namespace has an account too, so that it gains nothing by asking as many users.
        let owner = Owner::new(id_of((user, namespace)), id_of(namespace));
        Self(Arc::new(Names { user: user.into(), namespace: namespace.into(), owner }))
    }

    /// The server itself, working for the objects in a namespace. With no namespace, for the whole fleet.
    pub fn objects_in(namespace: &str) -> Self {
        Self::new("", namespace)
    }

    pub fn user(&self) -> &str {
        &self.0.user
    }

    pub fn namespace(&self) -> &str {
        &self.0.namespace
    }

    pub fn owner(&self) -> Owner {
        self.0.owner
    }
}

impl PartialEq for Tenant {
    fn eq(&self, other: &Self) -> bool {
        self.owner() == other.owner()
    }
}
