//! What a collection may take in memory, and who gives way when it is full.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::{ApiServer, Collection, Key, Object};
use crate::base::fair::{Claim, Limit, Pool, Refusals, Tenant};
use crate::model::answer::{Cause, Failure};

/// A claim grows in such steps. The first also stands for the watch itself.
const STEP: usize = 4 << 10;
/// A collection that tenants share has this part of the pool's size to itself.
const SHARED_PART: usize = 6;
const LEAST_SHARED: usize = 16 << 20;
/// Listing what does not fit only loads the server.
const RETRY_PAUSE: Duration = Duration::from_secs(15);

/// The memory that tenants' objects are charged to.
pub struct Storage {
    pub pool: Arc<Pool>,
    pub refusals: Arc<Refusals>,
}

pub(super) struct Room {
    limit: usize,
    used: usize,
    /// Something has been deleted since the last object was left out, and that one would fit.
    worth_listing_at: usize,
    storage: Option<Arc<Storage>>,
    users: Users,
}

enum Users {
    /// It has all of the objects, or fails.
    One(Option<(Tenant, Claim)>),
    /// The largest objects of the namespace that has the most are left out.
    Namespaces { holdings: HashMap<String, Holding>, short: BTreeSet<String> },
}

#[derive(Default)]
struct Holding {
    weight: usize,
    objects: BTreeSet<(usize, Arc<Key>)>,
}

impl Room {
    pub fn whole(limit: usize) -> Self {
        Self { limit, used: 0, worth_listing_at: 0, storage: None, users: Users::One(None) }
    }

    pub fn shared(limit: usize) -> Self {
        let users = Users::Namespaces { holdings: HashMap::new(), short: BTreeSet::new() };
        Self { users, ..Self::whole(limit) }
    }

    pub fn of<T: Object>(server: &ApiServer, collection: &Collection) -> Result<Self, Failure> {
        let storage = server.storage.clone();
        let mut room = match (collection.namespace(), &storage) {
            (None, Some(storage)) if T::IS_TENANTS => {
                Self::shared(LEAST_SHARED.max(storage.pool.capacity() / SHARED_PART))
            }
            (Some(namespace), Some(storage)) => {
                let tenant = Tenant::objects_in(namespace);
                let claim =
                    storage.pool.claim(tenant.owner(), STEP).ok_or_else(|| storage.refuse(&tenant))?;
                Self { users: Users::One(Some((tenant, claim))), ..Self::whole(server.max_size) }
            }
            _ => Self::whole(server.max_size),
        };
        room.storage = storage;
        Ok(room)
    }

    /// An object's weight goes from `old` to `new`, where 0 is none.
    pub fn book(&mut self, key: &Arc<Key>, old: usize, new: usize) -> Result<(), Failure> {
        let (before, limit) = (self.used, self.limit);
        let used = before - old + new;
        match &mut self.users {
            Users::One(_) if used > limit => {
                let message = format!("its objects take more than {limit} bytes");
                return Err(Failure::new(Cause::TooLarge, &message).asking_to_wait(RETRY_PAUSE));
            }
            Users::One(Some((_, claim))) if used / STEP != before / STEP => {
                if !claim.resize((used / STEP + 1) * STEP) {
                    return Err(self.refusal());
                }
            }
            Users::One(_) => {}
            Users::Namespaces { holdings, .. } => {
                let holding = holdings.entry(key.namespace.clone()).or_default();
                holding.weight = holding.weight - old + new;
                holding.objects.remove(&(old, Arc::clone(key)));
                holding.objects.extend((new > 0).then(|| (new, Arc::clone(key))));
                if holding.objects.is_empty() {
                    holdings.remove(&key.namespace);
                }
            }
        }
        self.used = used;
        Ok(())
    }

    /// While it is over its limit: an object that must go, and is no longer booked.
    pub fn evict(&mut self) -> Option<Arc<Key>> {
        let Users::Namespaces { holdings, short } = &mut self.users else { return None };
        let is_full = self.used > self.limit;
        let heaviest = is_full.then(|| holdings.values_mut().max_by_key(|holding| holding.weight))??;
        let (weight, key) = heaviest.objects.pop_last()?;
        (heaviest.weight, self.used) = (heaviest.weight - weight, self.used - weight);
        if let Some(storage) = &self.storage {
            storage.refusals.count(Limit::Stored, &Tenant::objects_in(&key.namespace));
        }
        short.insert(key.namespace.clone());
        self.worth_listing_at = self.limit.saturating_sub(weight).min(self.used.saturating_sub(1));
        Some(key)
    }

    /// The namespaces that have had objects left out.
    pub fn short(&self) -> impl Iterator<Item = &String> {
        let short = if let Users::Namespaces { short, .. } = &self.users { Some(short) } else { None };
        short.into_iter().flatten()
    }

    /// Another list would bring some of what was left out.
    pub fn has_space_again(&self) -> bool {
        self.short().next().is_some() && self.used <= self.worth_listing_at
    }

    /// Completes if it must give way to a namespace that has less.
    pub fn revoked(&self) -> Option<impl Future<Output = ()> + use<>> {
        if let Users::One(Some((_, claim))) = &self.users { Some(claim.revoked()) } else { None }
    }

    fn refusal(&self) -> Failure {
        match (&self.storage, &self.users) {
            (Some(storage), Users::One(Some((tenant, _)))) => storage.refuse(tenant),
            _ => no_room(),
        }
    }
}

impl Storage {
    fn refuse(&self, tenant: &Tenant) -> Failure {
        self.refusals.count(Limit::Collected, tenant);
        no_room()
    }
}

pub(super) fn no_room() -> Failure {
    Failure::new(Cause::Overloaded, "there is no room for its objects (--max-collected-size)")
        .asking_to_wait(RETRY_PAUSE)
}
