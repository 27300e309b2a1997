//! A map with a bound on its weight. The namespace that has the most gives way first, and in it the tenant that has.

use std::collections::HashMap;
use std::hash::Hash;

use hashlink::LinkedHashMap;

use super::Tenant;

pub struct FairStore<K, V> {
    namespaces: HashMap<String, Vec<Shelves<K, V>>>,
    weight: usize,
    max_weight: usize,
}

/// Autoscalers repeat their queries. Keeping those apart stops a flood of others from pushing them out.
struct Shelves<K, V> {
    tenant: Tenant,
    asked_once: Shelf<K, V>,
    repeated: Shelf<K, V>,
    /// The last that its tenant gives up.
    pinned: Shelf<K, V>,
}

/// What a value takes, and how readily it goes.
#[derive(Clone, Copy)]
pub struct Weight {
    pub bytes: usize,
    pub is_pinned: bool,
}

impl From<usize> for Weight {
    fn from(bytes: usize) -> Self {
        Self { bytes, is_pinned: false }
    }
}

struct Shelf<K, V> {
    /// The one that was put longest ago comes first.
    values: LinkedHashMap<K, Stored<V>>,
    weight: usize,
}

struct Stored<V> {
    value: V,
    weight: usize,
    /// The last other tenant to ask for it, who gets it if its owner must give way.
    heir: Option<Tenant>,
}

/// Who had a key before it was taken.
#[derive(Clone)]
pub struct Owners {
    owner: usize,
    heir: Option<Tenant>,
}

impl<K: Hash + Eq, V> Shelf<K, V> {
    fn new() -> Self {
        Self { values: LinkedHashMap::new(), weight: 0 }
    }

    fn take(&mut self, key: &K) -> Option<Stored<V>> {
        self.values.remove(key).inspect(|stored| self.weight -= stored.weight)
    }

    fn put(&mut self, key: K, stored: Stored<V>) {
        self.weight += stored.weight;
        self.values.insert(key, stored);
    }
}

impl<K, V> Shelves<K, V> {
    fn weight(&self) -> usize {
        self.asked_once.weight + self.repeated.weight + self.pinned.weight
    }
}

fn index_of<K: Hash + Eq, V>(tenants: &mut Vec<Shelves<K, V>>, tenant: &Tenant) -> usize {
    tenants.iter().position(|shelves| shelves.tenant == *tenant).unwrap_or_else(|| {
        tenants.push(Shelves {
            tenant: tenant.clone(),
            asked_once: Shelf::new(),
            repeated: Shelf::new(),
            pinned: Shelf::new(),
        });
        tenants.len() - 1
    })
}

impl<K: Hash + Eq, V> FairStore<K, V> {
    pub fn new(max_weight: usize) -> Self {
        Self { namespaces: HashMap::new(), weight: 0, max_weight }
    }

    pub fn weight(&self) -> usize {
        self.weight
    }

    pub fn capacity(&self) -> usize {
        self.max_weight
    }

    pub fn get(&self, namespace: &str, key: &K) -> Option<&V> {
        let mut shelves = self
            .namespaces
            .get(namespace)?
            .iter()
            .flat_map(|shelves| [&shelves.repeated, &shelves.asked_once, &shelves.pinned]);
        shelves.find_map(|shelf| shelf.values.get(key)).map(|stored| &stored.value)
    }

    pub fn take(&mut self, namespace: &str, key: &K) -> Option<(V, Owners)> {
        let take = |(index, shelves): (_, &mut Shelves<K, V>)| {
            let shelves = [&mut shelves.repeated, &mut shelves.asked_once, &mut shelves.pinned];
            Some((shelves.into_iter().find_map(|shelf| shelf.take(key))?, index))
        };
        let (Stored { value, weight, heir }, owner) =
            self.namespaces.get_mut(namespace)?.iter_mut().enumerate().find_map(take)?;
        self.weight -= weight;
        Some((value, Owners { owner, heir }))
    }

    /// The key must have just been taken, which gives `had`. Returns what had to go, which may be this very value.
    pub fn put(
        &mut self,
        namespace: &str,
        (key, value): (K, V),
        weight: impl Into<Weight>,
        (had, asker): (Option<Owners>, Option<&Tenant>),
    ) -> Vec<(V, Tenant)> {
        let tenants = match self.namespaces.get_mut(namespace) {
            Some(tenants) => tenants,
            None => self.namespaces.entry(namespace.into()).or_default(),
        };
        let (Weight { bytes: weight, is_pinned }, is_repeated) = (weight.into(), had.is_some());
        let Owners { owner, heir } = had.unwrap_or_else(|| Owners {
            owner: index_of(tenants, &asker.cloned().unwrap_or_else(|| Tenant::objects_in(namespace))),
            heir: None,
        });
        let shelves = &mut tenants[owner];
        if weight > self.max_weight {
            return vec![(value, shelves.tenant.clone())];
        }
        let heir = asker.filter(|asker| **asker != shelves.tenant).cloned().or(heir);
        let shelf = match (is_pinned, is_repeated) {
            (true, _) => &mut shelves.pinned,
            (false, true) => &mut shelves.repeated,
            (false, false) => &mut shelves.asked_once,
        };
        shelf.put(key, Stored { value, weight, heir });
        self.weight += weight;
        std::iter::from_fn(|| self.evict()).flatten().collect()
    }

    /// `None` once there is room. Otherwise one value goes, or passes to its heir.
    #[expect(clippy::option_option, reason = "a step may yield nothing")]
    fn evict(&mut self) -> Option<Option<(V, Tenant)>> {
        if self.weight <= self.max_weight {
            return None;
        }
        self.tidy();
        // Half of the room is for what is pinned, whoever has it. Beyond that it counts towards a share like the rest.
        let pinned: usize = self.namespaces.values().flatten().map(|shelves| shelves.pinned.weight).sum();
        let is_spared = pinned <= self.max_weight / 2;
        let weight =
            |shelves: &Shelves<K, V>| shelves.weight() - if is_spared { shelves.pinned.weight } else { 0 };
        let tenants = self.namespaces.values_mut().max_by_key(|all| all.iter().map(weight).sum::<usize>())?;
        let largest = tenants.iter_mut().max_by_key(|shelves| weight(shelves))?;
        // New queries keep some room, or none could ever get to be repeated.
        let has_excess = largest.asked_once.weight > largest.repeated.weight / 3;
        let is_pinned = largest.weight() == largest.pinned.weight;
        let shelf = match (is_pinned, has_excess) {
            (true, _) => &mut largest.pinned,
            (false, true) => &mut largest.asked_once,
            (false, false) => &mut largest.repeated,
        };
        let (key, mut stored) = shelf.values.pop_front()?;
        shelf.weight -= stored.weight;
        let Some(heir) = stored.heir.take() else {
            self.weight -= stored.weight;
            return Some(Some((stored.value, largest.tenant.clone())));
        };
        let index = index_of(tenants, &heir);
        let Shelves { pinned, repeated, .. } = &mut tenants[index];
        if is_pinned { pinned } else { repeated }.put(key, stored);
        Some(None)
    }

    fn tidy(&mut self) {
        self.namespaces.retain(|_, tenants| {
            tenants.retain(|shelves| shelves.weight() > 0);
            !tenants.is_empty()
        });
    }

    /// Unpins the values that are no longer `is_needed`, which are then the first of the repeated ones to go.
    pub fn keep_pinned(&mut self, is_needed: impl Fn(&V) -> bool) {
        for Shelves { pinned, repeated, .. } in self.namespaces.values_mut().flatten() {
            for (key, stored) in std::mem::replace(pinned, Shelf::new()).values {
                if is_needed(&stored.value) {
                    pinned.put(key, stored);
                } else {
                    repeated.weight += stored.weight;
                    repeated.values.cursor_front_mut().insert_before(key, stored);
                }
            }
        }
    }

    /// `reweigh` gives a value's new weight, or `None` to remove it.
    pub fn sweep(&mut self, mut reweigh: impl FnMut(&K, &mut V) -> Option<usize>) {
        let all = self.namespaces.values_mut().flatten();
        for shelf in
            all.flat_map(|shelves| [&mut shelves.asked_once, &mut shelves.repeated, &mut shelves.pinned])
        {
            shelf.values.retain(|key, Stored { value, weight, .. }| {
                reweigh(key, value).map(|new| *weight = new).is_some()
            });
            shelf.weight = shelf.values.values().map(|stored| stored.weight).sum();
        }
        self.tidy();
        self.weight = self.namespaces.values().flatten().map(Shelves::weight).sum();
    }

    /// With whether each has been repeated.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V, bool)> {
        let all = self.namespaces.values().flatten();
        all.flat_map(|shelves| {
            [(&shelves.asked_once, false), (&shelves.repeated, true), (&shelves.pinned, true)]
        })
        .flat_map(|(shelf, is_repeated)| {
            shelf.values.iter().map(move |(key, stored)| (key, &stored.value, is_repeated))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(store: &mut FairStore<u32, ()>, user: &str, namespace: &str, key: u32) {
        let had = store.take(namespace, &key).map(|((), index)| index);
        store.put(namespace, (key, ()), 10, (had, Some(&Tenant::new(user, namespace))));
        assert!(store.weight() <= 100);
    }

    #[test]
    fn a_flood_spares_a_repeated_question_and_all_of_a_smaller_namespace() {
        let mut store = FairStore::new(100);
        ask(&mut store, "hpa", "quiet", 0);
        for key in [0].into_iter().chain(0..100) {
            ask(&mut store, "hpa", "busy", key);
        }
        assert!(store.get("busy", &0).is_some() && store.get("busy", &1).is_none());
        for key in (100..200).flat_map(|key| [key; 2]) {
            ask(&mut store, &key.to_string(), "busy", key);
        }
        assert!(store.get("quiet", &0).is_some());
        store.sweep(|key, ()| (*key == 0).then_some(7));
        assert_eq!(store.weight(), 7 * store.iter().count());
    }

    #[test]
    fn what_is_pinned_is_the_last_of_its_tenant_to_go_and_takes_no_other_namespaces_share() {
        let pin = |store: &mut FairStore<u32, ()>, key| {
            let pinned = Weight { bytes: 10, is_pinned: true };
            store.put("shop", (key, ()), pinned, (None, Some(&Tenant::new("hpa", "shop"))));
        };
        let flood = |store: &mut _| {
            (100..200).flat_map(|key| [key; 2]).for_each(|key| ask(store, "hpa", "shop", key));
        };
        let mut store = FairStore::new(100);
        (0..5).for_each(|key| pin(&mut store, key));
        (0..60).for_each(|namespace| ask(&mut store, "hpa", &namespace.to_string(), 0));
        assert!((0..5).all(|key| store.get("shop", &key).is_some()));
        store.sweep(|_, ()| None);
        ask(&mut store, "hpa", "quiet", 0);
        (0..8).for_each(|key| pin(&mut store, key));
        flood(&mut store);
        assert!((0..8).all(|key| store.get("shop", &key).is_some()));
        (8..30).for_each(|key| pin(&mut store, key));
        assert!(store.get("quiet", &0).is_some() && store.get("shop", &29).is_some());
        store.keep_pinned(|()| false);
        flood(&mut store);
        assert!(store.get("shop", &29).is_none());
    }

    #[test]
    fn a_user_cannot_push_out_what_another_asks_in_the_same_namespace() {
        for first in ["alice", "hpa"] {
            let mut store = FairStore::new(100);
            ask(&mut store, first, "shop", 0);
            for key in [1000, 1001, 0] {
                ask(&mut store, "hpa", "shop", key);
            }
            for key in (0..100).flat_map(|key| [key; 2]) {
                ask(&mut store, "alice", "shop", key);
            }
            assert!(
                store.get("shop", &0).is_some() && store.get("shop", &1).is_none(),
                "{first} asked first"
            );
        }
    }
}
