//! A collection's objects in memory: by key, by owner, and with what has lately changed.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use super::collection::Item;
use super::room::Room;
use super::{Key, Object};
use crate::model::answer::Failure;

/// What the maps take for an entry, however small.
const ENTRY_WEIGHT: usize = 256;
/// One change is remembered for so many objects. So a reader that has missed some goes through only a few for each.
const OBJECTS_PER_CHANGE: usize = 8;
const FEWEST_CHANGES: usize = 16;

/// Up to a bound on their size.
pub struct Objects<T> {
    by_key: BTreeMap<Arc<Key>, (T, usize)>,
    by_owner: HashMap<Arc<str>, Vec<Arc<Key>>>,
    pub(super) room: Room,
    /// The latest last.
    changes: VecDeque<Change>,
    /// `None` while they are being listed.
    revision: Option<Revision>,
}

/// An object has come, changed or gone. One that has changed hands is a change for each owner.
pub struct Change {
    pub key: Arc<Key>,
    pub owner: Option<Arc<str>>,
}

/// Counts changes, from a random number for each list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Revision(u64);

impl<T: PartialEq> PartialEq for Objects<T> {
    fn eq(&self, other: &Self) -> bool {
        self.by_key == other.by_key && self.room.short().eq(other.room.short())
    }
}

impl<T: Object> Objects<T> {
    pub(super) fn new(room: Room) -> Self {
        Self {
            by_key: BTreeMap::new(),
            by_owner: HashMap::new(),
            room,
            changes: VecDeque::new(),
            revision: None,
        }
    }

    /// The namespaces that store more than their share, and so have had objects left out.
    pub fn short(&self) -> impl Iterator<Item = &String> {
        self.room.short()
    }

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

    /// `None` if that is no longer known.
    pub fn changed_since(&self, Revision(earlier): Revision) -> Option<impl Iterator<Item = &Change>> {
        let count = usize::try_from(self.revision?.0.wrapping_sub(earlier)).ok()?;
        Some(self.changes.range(self.changes.len().checked_sub(count)?..))
    }

    pub(super) fn listed(self) -> Self {
        Self { revision: Some(Revision(fastrand::u64(..))), ..self }
    }

    /// Returns whether anything that we keep has changed.
    pub(super) fn apply(&mut self, Item { key, kept, .. }: Item<T>) -> Result<bool, Failure> {
        if self.get(&key) == kept.as_ref() {
            return Ok(false);
        }
        let known = self.by_key.get_key_value(&key).map(|(key, (_, weight))| (Arc::clone(key), *weight));
        let (key, old_weight) = known.unwrap_or_else(|| (Arc::new(key), 0));
        self.put(&key, old_weight, kept)?;
        while let Some(key) = self.room.evict() {
            self.put(&key, 0, self.get(&key).and_then(T::stub))?;
        }
        Ok(true)
    }

    fn put(&mut self, key: &Arc<Key>, booked: usize, object: Option<T>) -> Result<(), Failure> {
        let weigh = |object: &T| ENTRY_WEIGHT + key.namespace.len() + key.name.len() + object.weight();
        let weight = object.as_ref().map_or(0, weigh);
        self.room.book(key, booked, weight)?;
        self.replace(key, object.map(|object| (object, weight)));
        Ok(())
    }

    fn replace(&mut self, key: &Arc<Key>, new: Option<(T, usize)>) {
        let old = self.by_key.remove(key);
        let [was, is] =
            [&old, &new].map(|entry| entry.as_ref().and_then(|(object, _)| object.owner()).cloned());
        if was != is {
            self.reindex(key, was.as_ref(), is.as_ref());
        }
        if was.is_some() && is.is_some() && was != is {
            self.note(key, was.clone());
        }
        self.note(key, is.or(was));
        self.by_key.extend(new.map(|entry| (Arc::clone(key), entry)));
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

    fn note(&mut self, key: &Arc<Key>, owner: Option<Arc<str>>) {
        let Some(Revision(revision)) = &mut self.revision else { return };
        *revision = revision.wrapping_add(1);
        let most = FEWEST_CHANGES.max(self.by_key.len() / OBJECTS_PER_CHANGE);
        self.changes.drain(..self.changes.len().saturating_sub(most - 1));
        self.changes.push_back(Change { key: Arc::clone(key), owner });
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

    fn set(objects: &mut Objects<Owned>, key: &str, owner: Option<&str>) -> Result<bool, Failure> {
        let (namespace, name) = key.split_once('/').unwrap_or(("", key));
        let key = Key { namespace: namespace.into(), name: name.into() };
        objects.apply(Item { key, version: String::new(), kept: owner.map(|it| Owned(it.into())) })
    }

    #[test]
    fn a_reader_learns_which_owners_have_changed_or_that_it_has_missed_some() {
        let listed = || Objects::new(Room::whole(usize::MAX)).listed();
        let mut objects = listed();
        let start = objects.revision().unwrap();
        for (name, owner) in
            [("a", Some("x")), ("b", Some("x")), ("b", Some("x")), ("a", Some("y")), ("b", None)]
        {
            set(&mut objects, name, owner).unwrap();
        }
        let changed: Vec<_> =
            objects.changed_since(start).unwrap().filter_map(|it| it.owner.as_deref()).collect();
        assert_eq!(changed, ["x", "x", "x", "y", "x"]);
        assert_eq!((objects.owners().count(), &*objects.owned_by("y").next().unwrap().0.name), (1, "a"));
        assert!(listed().changed_since(start).is_none());
        (0..FEWEST_CHANGES).for_each(|n| _ = set(&mut objects, &n.to_string(), Some("z")));
        assert!(objects.changed_since(start).is_none());
    }

    #[test]
    fn the_namespace_that_stores_the_most_loses_its_largest_objects_whoever_came_first() {
        let (mut objects, large) = (Objects::new(Room::shared(10_000)), "x".repeat(2000));
        set(&mut objects, "greedy/small", Some("x")).unwrap();
        (0..50).for_each(|n| _ = set(&mut objects, &format!("greedy/{n}"), Some(&large)));
        (0..10).for_each(|n| _ = set(&mut objects, &format!("quiet/{n}"), Some("x")));
        let count =
            |objects: &Objects<Owned>, of| objects.iter().filter(|(key, _)| key.namespace == of).count();
        assert_eq!((count(&objects, "quiet"), count(&objects, "greedy")), (10, 4));
        assert_eq!(objects.owned_by("x").count(), 11);
        assert!(objects.short().eq(["greedy"]) && !objects.room.has_space_again());
        (0..50).for_each(|n| _ = set(&mut objects, &format!("greedy/{n}"), None));
        assert!(objects.room.has_space_again());

        let mut whole = Objects::new(Room::whole(3000));
        assert!(set(&mut whole, "a", Some(&large)).is_ok() && set(&mut whole, "b", Some(&large)).is_err());
    }
}
