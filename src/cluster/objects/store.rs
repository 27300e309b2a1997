//! A collection's objects in memory: by key, by owner, and with what has lately changed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::collection::Item;
use super::{Key, Object};
use crate::model::answer::{Cause, Failure};

/// What the maps take for an entry, however small.
const ENTRY_WEIGHT: usize = 256;
/// One change is remembered for so many objects. So a reader that has missed some goes through only a few for each.
const OBJECTS_PER_CHANGE: usize = 8;
const FEWEST_CHANGES: usize = 16;

/// Up to a bound on their size.
pub struct Objects<T> {
    by_key: BTreeMap<Arc<Key>, (T, usize)>,
    by_owner: HashMap<Arc<str>, Vec<Arc<Key>>>,
    weight: usize,
    /// The latest last. Each is an object's owner if its kind has those, and else its own name.
    changes: VecDeque<Arc<str>>,
    /// `None` while they are being listed.
    revision: Option<Revision>,
}

/// Counts changes, from a random number for each list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Revision(u64);

impl<T> Default for Objects<T> {
    fn default() -> Self {
        Self {
            by_key: BTreeMap::new(),
            by_owner: HashMap::new(),
            weight: 0,
            changes: VecDeque::new(),
            revision: None,
        }
    }
}

impl<T: PartialEq> PartialEq for Objects<T> {
    fn eq(&self, other: &Self) -> bool {
        self.by_key == other.by_key
    }
}

impl<T: Object> Objects<T> {
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.by_key.get(key).map(|(object, _)| object)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &T)> {
        self.by_key.iter().map(|(key, (object, _))| (&**key, object))
    }

    pub fn owners(&self) -> impl Iterator<Item = &Arc<str>> {
        self.by_owner.keys()
    }

    pub fn owned_by(&self, owner: &str) -> impl Iterator<Item = (&Key, &T)> + use<'_, T> {
        self.by_owner.get(owner).into_iter().flatten().filter_map(|key| Some((&**key, self.get(key)?)))
    }

    pub fn revision(&self) -> Option<Revision> {
        self.revision
    }

    /// The owners or names of the objects that have changed. `None` if that is no longer known.
    pub fn changed_since(&self, Revision(earlier): Revision) -> Option<impl Iterator<Item = &Arc<str>>> {
        let count = usize::try_from(self.revision?.0.wrapping_sub(earlier)).ok()?;
        Some(self.changes.range(self.changes.len().checked_sub(count)?..))
    }

    pub(super) fn listed(self) -> Self {
        Self { revision: Some(Revision(fastrand::u64(..))), ..self }
    }

    /// Returns whether anything that we keep has changed.
    pub(super) fn apply(&mut self, Item { key, kept, .. }: Item<T>, limit: usize) -> Result<bool, Failure> {
        if self.get(&key) == kept.as_ref() {
            return Ok(false);
        }
        let size = |object| serde_json::to_vec(object).map_or(0, |json| json.len());
        let weight = kept
            .as_ref()
            .map_or(0, |object| ENTRY_WEIGHT + key.namespace.len() + key.name.len() + size(object));
        let total = self.weight + weight - self.by_key.get(&key).map_or(0, |(_, old)| *old);
        if total > limit {
            return Err(Failure::new(Cause::TooLarge, &format!("its objects take more than {limit} bytes")));
        }
        self.weight = total;
        let (key, old) = self
            .by_key
            .remove_entry(&key)
            .map_or_else(|| (Arc::new(key), None), |(key, (old, _))| (key, Some(old)));
        let [was, is] = [&old, &kept].map(|object| object.as_ref().and_then(T::owner).cloned());
        if was != is {
            self.reindex(&key, was.as_ref(), is.as_ref());
        }
        match (was, is) {
            (None, None) => self.note(key.name.as_str().into()),
            (was, is) => was
                .filter(|was| Some(was) != is.as_ref())
                .into_iter()
                .chain(is)
                .for_each(|owner| self.note(owner)),
        }
        self.by_key.extend(kept.map(|object| (key, (object, weight))));
        Ok(true)
    }

    fn reindex(&mut self, key: &Arc<Key>, was: Option<&Arc<str>>, is: Option<&Arc<str>>) {
        if let Some((owner, keys)) = was.and_then(|owner| Some((owner, self.by_owner.get_mut(owner)?))) {
            keys.retain(|other| !Arc::ptr_eq(other, key));
            if keys.is_empty() {
                self.by_owner.remove(owner);
            }
        }
        if let Some(owner) = is {
            self.by_owner
                .entry(Arc::clone(owner))
                .or_insert_with(|| Vec::with_capacity(1))
                .push(Arc::clone(key));
        }
    }

    fn note(&mut self, subject: Arc<str>) {
        let Some(Revision(revision)) = &mut self.revision else { return };
        *revision = revision.wrapping_add(1);
        let most = FEWEST_CHANGES.max(self.by_key.len() / OBJECTS_PER_CHANGE);
        self.changes.drain(..self.changes.len().saturating_sub(most - 1));
        self.changes.push_back(subject);
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(PartialEq, Deserialize, Serialize)]
    struct Owned(Arc<str>);

    impl Object for Owned {
        fn owner(&self) -> Option<&Arc<str>> {
            Some(&self.0)
        }
    }

    #[test]
    fn a_reader_learns_which_owners_have_changed_or_that_it_has_missed_some() {
        let set = |objects: &mut Objects<Owned>, name: &str, owner: Option<&str>| {
            let key = Key { namespace: String::new(), name: name.into() };
            objects
                .apply(
                    Item { key, version: String::new(), kept: owner.map(|it| Owned(it.into())) },
                    usize::MAX,
                )
                .unwrap();
        };
        let mut objects = Objects::default().listed();
        let start = objects.revision().unwrap();
        for (name, owner) in
            [("a", Some("x")), ("b", Some("x")), ("b", Some("x")), ("a", Some("y")), ("b", None)]
        {
            set(&mut objects, name, owner);
        }
        let changed: Vec<_> = objects.changed_since(start).unwrap().map(|owner| &**owner).collect();
        assert_eq!(changed, ["x", "x", "x", "y", "x"]);
        assert_eq!((objects.owners().count(), &*objects.owned_by("y").next().unwrap().0.name), (1, "a"));
        assert!(Objects::<Owned>::default().listed().changed_since(start).is_none());
        (0..FEWEST_CHANGES).for_each(|n| set(&mut objects, &n.to_string(), Some("z")));
        assert!(objects.changed_since(start).is_none());
    }
}
