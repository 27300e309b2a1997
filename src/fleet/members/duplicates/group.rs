//! Grouping entries by cluster, from what is known of each. Nothing here does I/O.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use super::Presumption;
use crate::fleet::members::identity::{ClusterId, ClusterKey, Evidence};
use crate::fleet::{Cluster, Entry};

/// The entries that have the same route and credentials, and so must lead to one cluster.
struct Destination<'a, R> {
    route: Option<R>,
    uid: Option<&'a str>,
    withholds_uid: bool,
    evidence: Evidence,
    is_distinct: bool,
}

/// What is known of the destinations that have been put together so far.
#[derive(Default)]
struct Group<'a> {
    uid: Option<&'a str>,
    has_keys: bool,
    value_group: Option<ClusterId>,
    presumption: Option<Presumption>,
}

/// Returns the groups, and the index of each destination's.
fn assign<'a, R: Hash + Eq>(destinations: &[Destination<'a, R>]) -> (Vec<Group<'a>>, Vec<usize>) {
    let (mut groups, mut assigned) = (Vec::<Group<'a>>::new(), vec![0; destinations.len()]);
    let (mut by_uid, mut by_key, mut by_route) =
        (HashMap::new(), HashMap::<_, BTreeSet<usize>>::new(), HashMap::<_, BTreeSet<usize>>::new());
    // Those of which more is known go first, so that the others can join them.
    let mut order: Vec<_> = destinations.iter().enumerate().collect();
    order.sort_by_key(|(_, one)| {
        (one.uid.is_none(), one.evidence.keys.is_empty(), one.evidence.value_group.is_none())
    });
    for (index, Destination { route, uid, withholds_uid, evidence, is_distinct }) in order {
        let Evidence { keys, value_group } = evidence;
        let may_be =
            |group: &&usize| groups[**group].value_group.zip(*value_group).is_none_or(|(a, b)| a == b);
        let with_keys: BTreeSet<_> =
            keys.iter().filter_map(|key| by_key.get(key)).flatten().filter(may_be).collect();
        let on_route = route.iter().filter_map(|route| by_route.get(route)).flatten().filter(may_be);
        let on_route: BTreeSet<_> =
            on_route.filter(|group| keys.is_empty() || !groups[**group].has_keys).collect();
        // Evidence that fits several clusters says nothing.
        let only = |found: BTreeSet<&usize>| found.first().filter(|_| found.len() == 1).map(|group| **group);
        let joined = match uid {
            _ if *is_distinct => None,
            Some(uid) => by_uid.get(uid).map(|group| (*group, None)),
            // It has not answered. Behind a gateway it may be another cluster, which would then never be missed.
            None if !withholds_uid => None,
            None if with_keys.is_empty() => {
                only(on_route).map(|group| (group, Some(Presumption::SameServer)))
            }
            None => only(with_keys).map(|group| (group, Some(Presumption::SameKeys))),
        };
        let (chosen, presumption) = joined.unwrap_or_else(|| {
            groups.push(Group { uid: uid.filter(|_| !is_distinct), ..Group::default() });
            (groups.len() - 1, None)
        });
        let group = &mut groups[chosen];
        group.has_keys |= !keys.is_empty();
        group.value_group = group.value_group.or(*value_group);
        group.presumption = group.presumption.max(presumption);
        assigned[index] = chosen;
        if !is_distinct && (uid.is_some() || *withholds_uid) {
            by_uid.extend(uid.map(|uid| (uid, chosen)));
            for key in keys {
                by_key.entry(key).or_default().insert(chosen);
            }
            if let Some(route) = route {
                by_route.entry(route).or_default().insert(chosen);
            }
        }
    }
    (groups, assigned)
}

/// The entries come in name order, and so do the clusters.
pub fn group<'a>(entries: impl Iterator<Item = &'a Entry> + Clone) -> Vec<Cluster> {
    let (mut destinations, mut known) = (Vec::new(), HashMap::new());
    let index_of = |entry: &'a Entry| {
        let endpoint = entry.spec.endpoint.as_ref().ok();
        let mut add = || {
            destinations.push(Destination {
                route: endpoint.map(|endpoint| endpoint.route()),
                uid: None,
                withholds_uid: false,
                evidence: Evidence::default(),
                is_distinct: entry.spec.distinct,
            });
            destinations.len() - 1
        };
        let index = match endpoint.filter(|_| !entry.spec.distinct) {
            Some(endpoint) => *known.entry(endpoint.destination()).or_insert_with(add),
            None => add(),
        };
        let destination = &mut destinations[index];
        destination.uid = entry.uid().map(|uid| &**uid).or(destination.uid);
        destination.withholds_uid |= entry.withholds_uid();
        destination.evidence = destination.evidence.or(&entry.evidence);
        index
    };
    let indices: Vec<_> = entries.clone().map(index_of).collect();
    let (groups, assigned) = assign(&destinations);

    let (mut clusters, mut cluster_of) = (Vec::new(), HashMap::new());
    for (entry, group) in entries.zip(indices.into_iter().map(|index| assigned[index])) {
        let index = *cluster_of.entry(group).or_insert_with(|| {
            let (address, Group { uid, presumption, .. }) = (entry.address, &groups[group]);
            let id = match (uid, entry.uid()) {
                (Some(uid), _) => ClusterId::of_uid(uid),
                (None, Some(uid)) => ClusterId::of_both(address, uid),
                (None, None) => address,
            };
            clusters.push(Cluster {
                name: Arc::clone(&entry.spec.name),
                key: ClusterKey::new(id, address),
                entries: Vec::with_capacity(1),
                presumption: *presumption,
            });
            clusters.len() - 1
        });
        let Cluster { key, entries, .. } = &mut clusters[index];
        if entries.len() == 1 && key.id == key.address {
            (key.address, key.is_kept_twice) = (entry.address, true);
        }
        entries.push(entry.clone());
    }
    clusters
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `ROUTE:UID:KEYS:VALUE_GROUP`, with a letter for each key. The UID is `-` if it is withheld, and `?` if unknown.
    fn destination(text: &str) -> Destination<'_, &str> {
        let mut parts = text.split(':').chain(std::iter::repeat(""));
        let [route, uid, keys, value_group] = [(); 4].map(|()| parts.next().unwrap());
        Destination {
            route: Some(route),
            uid: Some(uid).filter(|uid| !matches!(*uid, "-" | "?")),
            withholds_uid: uid == "-",
            evidence: Evidence {
                keys: keys.chars().map(|key| key.to_string().into()).collect(),
                value_group: (!value_group.is_empty()).then(|| ClusterId::of_uid(value_group)),
            },
            is_distinct: false,
        }
    }

    #[test]
    fn uids_go_before_values_values_before_keys_and_keys_before_servers() {
        use Presumption::{SameKeys, SameServer};
        for (given, count, presumption) in [
            ("a:1:k b:1:l", 1, None),
            ("a:1:k a:2:k", 2, None),
            ("a:1::x b:1::y", 1, None),
            ("a:- b:-", 2, None),
            ("a:- a:-", 1, Some(SameServer)),
            ("a:- a:-:k", 1, Some(SameServer)),
            ("a:- a:1", 1, Some(SameServer)),
            ("a:- a:?", 2, None),
            ("a:-:k a:-:l", 2, None),
            ("a:-:k b:-:k", 1, Some(SameKeys)),
            ("a:-:kl b:-:lm", 1, Some(SameKeys)),
            ("a:-:k b:1:k", 1, Some(SameKeys)),
            ("a:-:k:x b:-:k:y", 2, None),
            ("a:-::x a:-::y a:-::x", 2, Some(SameServer)),
            // These fit several clusters.
            ("a:- a:1 a:2", 3, None),
            ("a:-:k b:1:k c:2:k", 3, None),
            ("a:- a:-::x a:-::y", 3, None),
        ] {
            let mut destinations: Vec<_> = given.split(' ').map(destination).collect();
            for _ in 0..2 {
                let (groups, _) = assign(&destinations);
                let found = groups.iter().filter_map(|group| group.presumption).max();
                assert_eq!((groups.len(), found), (count, presumption), "{given}");
                destinations.reverse();
            }
        }
    }
}
