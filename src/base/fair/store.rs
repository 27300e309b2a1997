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

/// Autoscalers repeat their questions. Keeping those apart stops a flood of others from pushing them out.
struct Shelves<K, V> {
    tenant: Tenant,
    asked_once: Shelf<K, V>,
    repeated: Shelf<K, V>,
}

struct Shelf<K, V> {
    /// With their weights. The one that was put longest ago comes first.
    values: LinkedHashMap<K, (V, usize)>,
    weight: usize,
}

/// Who had a key before it was taken.
#[derive(Clone, Copy)]
pub struct Place(usize);

impl<K: Hash + Eq, V> Shelf<K, V> {
    fn new() -> Self {
        Self { values: LinkedHashMap::new(), weight: 0 }
    }

    fn take(&mut self, key: &K) -> Option<(V, usize)> {
        self.values.remove(key).inspect(|(_, weight)| self.weight -= weight)
    }
}

impl<K, V> Shelves<K, V> {
    fn weight(&self) -> usize {
        self.asked_once.weight + self.repeated.weight
    }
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
        let mut shelves =
            self.namespaces.get(namespace)?.iter().flat_map(|both| [&both.repeated, &both.asked_once]);
        shelves.find_map(|shelf| shelf.values.get(key)).map(|(value, _)| value)
    }

    pub fn take(&mut self, namespace: &str, key: &K) -> Option<(V, Place)> {
        let take = |(place, both): (_, &mut Shelves<K, V>)| {
            Some((both.repeated.take(key).or_else(|| both.asked_once.take(key))?, place))
        };
        let ((value, weight), place) =
            self.namespaces.get_mut(namespace)?.iter_mut().enumerate().find_map(take)?;
        self.weight -= weight;
        Some((value, Place(place)))
    }

    /// The key must have just been taken, which gives `had`. Of that tenant and `asker`, the one that has less gets it,
    /// so nobody can push out another's question by asking it too. Returns what had to go, which may be this very value.
    pub fn put(
        &mut self,
        namespace: &str,
        (key, value): (K, V),
        weight: usize,
        (had, asker): (Option<Place>, Option<&Tenant>),
    ) -> Vec<(V, Tenant)> {
        let tenants = match self.namespaces.get_mut(namespace) {
            Some(tenants) => tenants,
            None => self.namespaces.entry(namespace.into()).or_default(),
        };
        let place_of = |tenants: &mut Vec<Shelves<K, V>>, tenant: &Tenant| {
            tenants.iter().position(|both| both.tenant == *tenant).unwrap_or_else(|| {
                tenants.push(Shelves {
                    tenant: tenant.clone(),
                    asked_once: Shelf::new(),
                    repeated: Shelf::new(),
                });
                tenants.len() - 1
            })
        };
        let place = match (had, asker.map(|asker| place_of(tenants, asker))) {
            (Some(Place(old)), Some(new)) if tenants[old].weight() <= tenants[new].weight() => old,
            (_, Some(place)) | (Some(Place(place)), None) => place,
            (None, None) => place_of(tenants, &Tenant::objects_in(namespace)),
        };
        let shelves = &mut tenants[place];
        if weight > self.max_weight {
            return vec![(value, shelves.tenant.clone())];
        }
        let shelf = if had.is_some() { &mut shelves.repeated } else { &mut shelves.asked_once };
        shelf.values.insert(key, (value, weight));
        shelf.weight += weight;
        self.weight += weight;
        std::iter::from_fn(|| self.evict()).collect()
    }

    fn evict(&mut self) -> Option<(V, Tenant)> {
        if self.weight <= self.max_weight {
            return None;
        }
        self.tidy();
        let tenants =
            self.namespaces.values_mut().max_by_key(|all| all.iter().map(Shelves::weight).sum::<usize>())?;
        let largest = tenants.iter_mut().max_by_key(|shelves| shelves.weight())?;
        // New questions keep some room, or none could ever get to be repeated.
        let has_excess = largest.asked_once.weight > largest.weight() / 4;
        let shelf = if has_excess { &mut largest.asked_once } else { &mut largest.repeated };
        let (_, (value, weight)) = shelf.values.pop_front()?;
        shelf.weight -= weight;
        self.weight -= weight;
        Some((value, largest.tenant.clone()))
    }

    fn tidy(&mut self) {
        self.namespaces.retain(|_, tenants| {
            tenants.retain(|shelves| shelves.weight() > 0);
            !tenants.is_empty()
        });
    }

    /// `reweigh` gives a value's new weight, or `None` to remove it.
    pub fn sweep(&mut self, mut reweigh: impl FnMut(&K, &mut V) -> Option<usize>) {
        let all = self.namespaces.values_mut().flatten();
        for shelf in all.flat_map(|both| [&mut both.asked_once, &mut both.repeated]) {
            shelf
                .values
                .retain(|key, (value, weight)| reweigh(key, value).map(|new| *weight = new).is_some());
            shelf.weight = shelf.values.values().map(|(_, weight)| weight).sum();
        }
        self.tidy();
        self.weight = self.namespaces.values().flatten().map(Shelves::weight).sum();
    }

    /// With whether each has been repeated.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V, bool)> {
        let all = self.namespaces.values().flatten();
        all.flat_map(|both| [(&both.asked_once, false), (&both.repeated, true)]).flat_map(
            |(shelf, is_repeated)| {
                shelf.values.iter().map(move |(key, (value, _))| (key, value, is_repeated))
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(store: &mut FairStore<u32, ()>, user: &str, namespace: &str, key: u32) {
        let had = store.take(namespace, &key).map(|((), place)| place);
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
    fn a_user_cannot_push_out_what_another_asks_in_the_same_namespace() {
        let mut store = FairStore::new(100);
        for key in [1, 2, 0] {
            ask(&mut store, "alice", "shop", key);
        }
        ask(&mut store, "hpa", "shop", 0);
        for key in (0..100).flat_map(|key| [key; 2]) {
            ask(&mut store, "alice", "shop", key);
        }
        assert!(store.get("shop", &0).is_some() && store.get("shop", &1).is_none());
    }
}
