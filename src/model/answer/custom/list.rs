//! A member's items, in four allocations however many there are. Answers are held, so their size is ours.

use crate::base::quantity::Quantity;
use crate::base::timestamp::Timestamp;
use crate::model::answer::Sample;

#[derive(Debug, Default, PartialEq)]
pub struct List {
    /// Every name and UID, and every part of an [`About`], end to end.
    text: String,
    /// Where each part begins and ends. One that is as in the last [`About`] is stored once.
    abouts: Vec<[[u32; 2]; 7]>,
    /// Timestamps and windows, which neighbours share too.
    times: Vec<(Option<Timestamp>, Option<i64>)>,
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Row {
    /// Where its name begins, where its UID does, and where that ends.
    bounds: [u32; 3],
    about: u32,
    time: u32,
    value: Quantity,
}

/// All of an item but its name, UID and sample. It is nearly always the same throughout a reply, so neighbours share it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct About<'a> {
    pub namespace: &'a str,
    pub kind: &'a str,
    pub api_version: &'a str,
    pub resource_version: &'a str,
    pub field_path: &'a str,
    pub metric: &'a str,
    /// The JSON of a valid `LabelSelector`, or empty.
    pub selector: &'a str,
}

#[derive(Clone, Copy)]
pub struct Item<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    row: &'a Row,
    list: &'a List,
}

impl<'a> Item<'a> {
    pub fn sample(self) -> Sample {
        let (timestamp, window_seconds) = self.list.times[self.row.time as usize];
        Sample { value: self.row.value, timestamp, window_seconds }
    }

    pub fn uid(self) -> &'a str {
        self.list.slice([self.row.bounds[1], self.row.bounds[2]])
    }

    pub fn about(self) -> About<'a> {
        self.list.about(self.row.about as usize)
    }

    /// Items of one list that have the same id have the same [`About`].
    pub fn about_id(self) -> u32 {
        self.row.about
    }
}

/// The items' indices, sorted stably by namespace and name, each with whether it is of the same object as the one before.
pub fn in_order(items: &[Item<'_>]) -> Vec<(usize, bool)> {
    // Pods' names begin alike. The eight bytes after what all share settle most comparisons, as one integer.
    let shared = items.first().and_then(|first| {
        items.iter().try_fold(first.name.as_bytes(), |prefix, item| {
            let name = item.name.as_bytes();
            let common = || prefix.iter().zip(name).take_while(|(a, b)| a == b).count();
            let is_same_namespace =
                std::ptr::eq(item.namespace, first.namespace) || item.namespace == first.namespace;
            is_same_namespace.then(|| if name.starts_with(prefix) { prefix } else { &prefix[..common()] })
        })
    });
    let digest = |item: &Item<'_>| {
        let rest = shared.map_or(&[][..], |prefix| &item.name.as_bytes()[prefix.len()..]);
        let padded = || std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0));
        u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded))
    };
    let key = |index: usize| (items[index].namespace, items[index].name);
    let compare = |a: &(u64, usize), b: &(u64, usize)| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(&key(b.1)));
    let mut keys: Vec<_> = items.iter().map(digest).zip(0..).collect();
    keys.sort_by(compare);
    let repeats =
        std::iter::once(false).chain(keys.windows(2).map(|pair| compare(&pair[0], &pair[1]).is_eq()));
    keys.iter().map(|(_, index)| *index).zip(repeats).collect()
}

impl List {
    /// For a value that we have made ourselves.
    pub fn of_one(about: About<'_>, name: &str, sample: Sample) -> Option<Self> {
        Self::of(about, [(name, sample)])
    }

    /// Likewise, for items that are in name order.
    pub fn of<'a>(about: About<'_>, items: impl IntoIterator<Item = (&'a str, Sample)>) -> Option<Self> {
        let mut list = Self::default();
        list.describe(about).ok()?;
        items.into_iter().try_for_each(|(name, sample)| list.push(name, "", sample)).ok().map(|()| list)
    }

    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        self.rows.iter().map(|row| {
            let (namespace, name) = self.key(row);
            Item { namespace, name, row, list: self }
        })
    }

    pub(in crate::model::answer) fn len(&self) -> usize {
        self.rows.len()
    }

    pub(in crate::model::answer) fn weight(&self) -> usize {
        self.text.len() + size_of_val(&*self.abouts) + size_of_val(&*self.times) + size_of_val(&*self.rows)
    }

    fn slice(&self, [start, end]: [u32; 2]) -> &str {
        &self.text[start as usize..end as usize]
    }

    #[inline]
    fn key(&self, row: &Row) -> (&str, &str) {
        (self.slice(self.abouts[row.about as usize][0]), self.slice([row.bounds[0], row.bounds[1]]))
    }

    fn about(&self, index: usize) -> About<'_> {
        let [namespace, kind, api_version, resource_version, field_path, metric, selector] =
            self.abouts[index].map(|bounds| self.slice(bounds));
        About { namespace, kind, api_version, resource_version, field_path, metric, selector }
    }

    /// For about so many items like the first few, so that a long list is not copied as it grows.
    pub(super) fn make_room(&mut self, items: usize) {
        self.text.reserve(items * (self.text.len() / self.rows.len().max(1)).min(128));
        self.rows.reserve(items);
    }

    fn append(&mut self, text: &str) -> Result<[u32; 2], String> {
        let start = u32::try_from(self.text.len());
        self.text.push_str(text);
        let bounds = start.and_then(|start| Ok([start, self.text.len().try_into()?]));
        bounds.map_err(|_| "its items take more than 4 GiB of memory".into())
    }

    /// Says what the items that are pushed from now on are about.
    pub(super) fn describe(&mut self, about: About<'_>) -> Result<(), String> {
        let About { namespace, kind, api_version, resource_version, field_path, metric, selector } = about;
        let parts = [namespace, kind, api_version, resource_version, field_path, metric, selector];
        let (mut bounds, mut is_new) =
            (self.abouts.last().copied().unwrap_or_default(), self.abouts.is_empty());
        if is_new {
            // Most lists have one item, and then this is all that they allocate.
            self.text.reserve_exact(parts.iter().map(|part| part.len()).sum::<usize>() + 32);
            self.abouts.reserve_exact(1);
            self.times.reserve_exact(1);
            self.rows.reserve_exact(1);
        }
        for (bounds, part) in bounds.iter_mut().zip(parts) {
            let last = &self.text.as_bytes()[bounds[0] as usize..bounds[1] as usize];
            if last.len() != part.len() || !last.is_empty() && last != part.as_bytes() {
                (*bounds, is_new) = (self.append(part)?, true);
            }
        }
        self.abouts.extend(is_new.then_some(bounds));
        Ok(())
    }

    pub(super) fn push(&mut self, name: &str, uid: &str, sample: Sample) -> Result<(), String> {
        let time = (sample.timestamp, sample.window_seconds);
        if self.times.last() != Some(&time) {
            self.times.push(time);
        }
        let last = |length: usize| u32::try_from(length.checked_sub(1)?).ok();
        let (about, time) =
            last(self.abouts.len()).zip(last(self.times.len())).ok_or("an item is about nothing")?;
        let ([start, middle], [_, end]) = (self.append(name)?, self.append(uid)?);
        self.rows.push(Row { bounds: [start, middle, end], about, time, value: sample.value });
        Ok(())
    }

    /// Of several items for one object the last counts, as it would for an HPA in that member, unless all are kept.
    pub(super) fn sort(&mut self, keep_duplicates: bool) {
        if self.rows.len() < 2 {
            return;
        }
        let order = in_order(&self.iter().collect::<Vec<_>>());
        let groups = order.chunk_by(|_, (_, repeats)| *repeats && !keep_duplicates);
        let mut rows = Vec::with_capacity(order.len());
        rows.extend(groups.filter_map(<[_]>::last).map(|(index, _)| self.rows[*index]));
        rows.shrink_to_fit();
        self.rows = rows;
        // Not `shrink_to_fit`, which some allocators ignore unless it halves the size.
        (self.text, self.abouts, self.times) =
            (self.text.as_str().into(), self.abouts.clone(), self.times.clone());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::testing::seeded())]

        #[test]
        fn the_order_is_that_of_plain_comparison(keys in prop::collection::vec(("aa?b?", "(web-)?[ab\\x00é]{0,2}(12345678)?[ab]?"), 0..40), is_one_namespace: bool) {
            let (mut list, sample) = (List::default(), Sample { value: "1".parse().unwrap(), timestamp: None, window_seconds: None });
            for (namespace, name) in &keys {
                list.describe(About { namespace: if is_one_namespace { "a" } else { namespace }, ..About::default() }).unwrap();
                list.push(&format!("pod-{name}"), "", sample).unwrap();
            }
            let items: Vec<_> = list.iter().collect();
            let key = |index: usize| (items[index].namespace, items[index].name);
            let mut indices: Vec<_> = (0..items.len()).collect();
            indices.sort_by_key(|index| key(*index));
            let wanted: Vec<_> = indices.iter().enumerate().map(|(n, index)| (*index, n > 0 && key(indices[n - 1]) == key(*index))).collect();
            prop_assert_eq!(in_order(&items), wanted);
        }
    }
}
