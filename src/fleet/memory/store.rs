//! A map with a bound on its weight, in which the namespace that has the most gives way first.

use std::collections::HashMap;
use std::hash::Hash;

use hashlink::LinkedHashMap;

pub(super) struct FairStore<K, V> {
    namespaces: HashMap<String, Shelves<K, V>>,
    weight: usize,
    max_weight: usize,
}

/// Autoscalers repeat their questions. Keeping those apart stops a flood of others from pushing them out.
struct Shelves<K, V> {
    asked_once: Shelf<K, V>,
    repeated: Shelf<K, V>,
}

struct Shelf<K, V> {
    /// With their weights. The one that was put longest ago comes first.
    values: LinkedHashMap<K, (V, usize)>,
    weight: usize,
}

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

    pub fn get(&self, namespace: &str, key: &K) -> Option<&V> {
        let Shelves { asked_once, repeated } = self.namespaces.get(namespace)?;
        repeated.values.get(key).or_else(|| asked_once.values.get(key)).map(|(value, _)| value)
    }

    pub fn take(&mut self, namespace: &str, key: &K) -> Option<V> {
        let Shelves { asked_once, repeated } = self.namespaces.get_mut(namespace)?;
        let (value, weight) = repeated.take(key).or_else(|| asked_once.take(key))?;
        self.weight -= weight;
        Some(value)
    }

    /// The key must have been taken first. Returns what had to go, which may be this very value.
    pub fn put(&mut self, namespace: &str, (key, value): (K, V), weight: usize, is_repeated: bool) -> Vec<V> {
        if weight > self.max_weight {
            return vec![value];
        }
        let shelves = match self.namespaces.get_mut(namespace) {
            Some(shelves) => shelves,
            None => self
                .namespaces
                .entry(namespace.into())
                .or_insert(Shelves { asked_once: Shelf::new(), repeated: Shelf::new() }),
        };
        let shelf = if is_repeated { &mut shelves.repeated } else { &mut shelves.asked_once };
        shelf.values.insert(key, (value, weight));
        shelf.weight += weight;
        self.weight += weight;
        std::iter::from_fn(|| self.evict()).collect()
    }

    fn evict(&mut self) -> Option<V> {
        if self.weight <= self.max_weight {
            return None;
        }
        self.namespaces.retain(|_, shelves| shelves.weight() > 0);
        let largest = self.namespaces.values_mut().max_by_key(|shelves| shelves.weight())?;
        // New questions keep some room, or none could ever get to be repeated.
        let has_excess = largest.asked_once.weight > largest.weight() / 4;
        let shelf = if has_excess { &mut largest.asked_once } else { &mut largest.repeated };
        let (_, (value, weight)) = shelf.values.pop_front()?;
        shelf.weight -= weight;
        self.weight -= weight;
        Some(value)
    }

    /// `reweigh` gives a value's new weight, or `None` to remove it.
    pub fn sweep(&mut self, mut reweigh: impl FnMut(&K, &mut V) -> Option<usize>) {
        for shelf in self.namespaces.values_mut().flat_map(|both| [&mut both.asked_once, &mut both.repeated])
        {
            shelf
                .values
                .retain(|key, (value, weight)| reweigh(key, value).map(|new| *weight = new).is_some());
            shelf.weight = shelf.values.values().map(|(_, weight)| weight).sum();
        }
        self.namespaces.retain(|_, shelves| shelves.weight() > 0);
        self.weight = self.namespaces.values().map(Shelves::weight).sum();
    }

    /// With whether each has been repeated.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V, bool)> {
        let shelves =
            self.namespaces.values().flat_map(|both| [(&both.asked_once, false), (&both.repeated, true)]);
        shelves.flat_map(|(shelf, is_repeated)| {
            shelf.values.iter().map(move |(key, (value, _))| (key, value, is_repeated))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(store: &mut FairStore<u32, ()>, namespace: &str, key: u32) {
        let is_repeated = store.take(namespace, &key).is_some();
        store.put(namespace, (key, ()), 10, is_repeated);
        assert!(store.weight() <= 100);
    }

    #[test]
    fn a_flood_spares_a_repeated_question_and_all_of_a_smaller_namespace() {
        let mut store = FairStore::new(100);
        ask(&mut store, "quiet", 0);
        for key in [0].into_iter().chain(0..100) {
            ask(&mut store, "busy", key);
        }
        assert!(store.get("busy", &0).is_some() && store.get("busy", &1).is_none());
        for key in (100..200).flat_map(|key| [key; 2]) {
            ask(&mut store, "busy", key);
        }
        assert!(store.get("quiet", &0).is_some() && store.get("busy", &0).is_none());
        store.sweep(|key, ()| (*key == 0).then_some(7));
        assert_eq!((store.weight(), store.iter().count()), (7, 1));
    }
}
