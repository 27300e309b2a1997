//! Which entries are one cluster.
//!
//! The UID of `kube-system` settles it. Where a member withholds that, `group` presumes from its signing keys or its
//! server, and `compare` tests the presumption against the entries' values. What stays in doubt is said in answers.

mod compare;
mod group;

use std::collections::BTreeMap;

pub(in crate::fleet) use compare::{Comparisons, compare};
pub(in crate::fleet) use group::group;

use crate::base::text::list_within;
use crate::fleet::{Cluster, Roster};
use crate::model::merge::Tally;
use crate::model::query::MergeRule;
use compare::Fingerprint;

const NAME_LIST_SIZE: usize = 200;
const MOST_REMARKS: usize = 4;
const REMEDY: &str =
    "Let the hub read the namespace kube-system there, or mark them distinct if they are not";

/// Why entries that lack a UID are taken for one cluster. The weaker sorts last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presumption {
    SameKeys,
    SameServer,
}

impl Presumption {
    pub fn reason(self) -> &'static str {
        match self {
            Self::SameKeys => "they have the same signing keys",
            Self::SameServer => "they have the same server",
        }
    }
}

impl Cluster {
    /// Equal keys are proof enough once the values have agreed too. Clusters can be given the same keys.
    fn doubt(&self) -> Option<String> {
        let has_agreed = || self.entries.first().is_some_and(|entry| entry.member.comparisons.has_agreed());
        let presumption = self.presumption.filter(|why| *why == Presumption::SameServer || !has_agreed())?;
        let names = list_within(self.entries.iter().map(|entry| &entry.spec.name), ", ", NAME_LIST_SIZE);
        Some(format!(
            "members {names} count once, since {}, but it cannot be told whether they are one cluster. {REMEDY}",
            presumption.reason()
        ))
    }

    fn has_uid(&self) -> bool {
        self.entries.iter().any(|entry| entry.uid().is_some())
    }

    /// It has keys, and no other cluster was first taken for it.
    fn is_known_by_keys(&self) -> bool {
        self.entries
            .iter()
            .any(|entry| !entry.evidence.keys.is_empty() && entry.evidence.value_group.is_none())
    }
}

impl Roster {
    /// Has the tally say where a cluster may be missing from it, or be twice in a sum.
    pub fn add_doubts(&self, tally: &mut Tally, rule: MergeRule) {
        if !self.lacks_uids {
            return;
        }
        let parts = tally.contributions().unwrap_or_default().iter().filter_map(|part| {
            let index = self.clusters.binary_search_by(|cluster| cluster.name.cmp(&part.member)).ok()?;
            Some((&self.clusters[index], Fingerprint::of(&part.answer)))
        });
        let (mut doubts, mut alike) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for (cluster, fingerprint) in parts {
            doubts.extend(cluster.doubt());
            if rule.adds_up()
                && fingerprint.is_telling()
                && !cluster.entries.iter().any(|entry| entry.spec.distinct)
            {
                alike.entry(fingerprint).or_default().push(cluster);
            }
        }
        let may_be_one = |clusters: &Vec<&Cluster>| {
            clusters.len() > 1
                && !clusters.iter().all(|cluster| cluster.has_uid())
                && !clusters.iter().all(|cluster| cluster.is_known_by_keys())
        };
        doubts.extend(alike.into_values().filter(may_be_one).map(|clusters| {
            let names = list_within(clusters.iter().map(|cluster| &cluster.name), ", ", NAME_LIST_SIZE);
            format!(
                "members {names} each count, but have the same value, and it cannot be told whether they are one cluster. {REMEDY}"
            )
        }));
        tally.doubts = doubts.into_iter().take(MOST_REMARKS).collect();
    }
}
