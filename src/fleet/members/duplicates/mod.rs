//! Which entries are one cluster.
//!
//! The UID of `kube-system` settles it. Where a member withholds that, `group` presumes from its signing keys or its
//! server, and `compare` tests the presumption against the entries' values. What stays in doubt is said in answers.

mod compare;
mod group;

use std::sync::Arc;

pub(in crate::fleet) use compare::{Comparisons, ask_each};
pub(in crate::fleet) use group::group;

use crate::base::text::list_within;
use crate::fleet::{Cluster, Roster};
use crate::model::answer::Failure;
use crate::model::merge::Tally;
use crate::model::query::MergeRule;
use compare::{Findings, Fingerprint};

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
    fn findings(&self) -> Findings {
        self.entries.first().map(|entry| entry.member.comparisons.findings()).unwrap_or_default()
    }

    /// Equal keys are proof enough while the values agree too. Clusters can be given the same keys.
    fn doubt(&self) -> Option<String> {
        let (presumption, Findings { has_agreed, dissent }) = (self.presumption?, self.findings());
        if presumption == Presumption::SameKeys && has_agreed && dissent.is_none() {
            return None;
        }
        let names = list_within(self.entries.iter().map(|entry| &entry.spec.name), ", ", NAME_LIST_SIZE);
        let dissent = dissent.map(|(entry, why, _)| format!(" ({entry}: {why})")).unwrap_or_default();
        Some(format!(
            "members {names} count once, since {}, but it cannot be told whether they are one cluster{dissent}. {REMEDY}",
            presumption.reason()
        ))
    }

    /// An entry that is missed like a member of its own, since only its keys have ever spoken against that.
    fn unproven_entry(&self) -> Option<(Arc<str>, Failure)> {
        self.presumption.filter(|why| *why == Presumption::SameKeys)?;
        let Findings { has_agreed, dissent } = self.findings();
        let (entry, why, _) = dissent.filter(|_| !has_agreed)?;
        Some((
            entry,
            why.reworded(&format!("it may be another cluster than the one whose keys it has: {why}")),
        ))
    }

    fn was_told_apart_by_values(&self) -> bool {
        self.entries.iter().any(|entry| entry.evidence.value_group.is_some())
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
        let (mut doubts, mut unproven, mut values) = (Vec::new(), Vec::new(), Vec::new());
        for (cluster, fingerprint) in parts {
            doubts.extend(cluster.doubt());
            unproven.extend(cluster.unproven_entry());
            if rule.adds_up()
                && fingerprint.is_telling()
                && !cluster.entries.iter().any(|entry| entry.spec.distinct)
            {
                values.push((fingerprint, cluster));
            }
        }
        values.sort_by_key(|(fingerprint, _)| *fingerprint);
        let alike = values.chunk_by(|(low, one), (high, other)| {
            low == high
                || low.is_near(*high) && one.was_told_apart_by_values() && other.was_told_apart_by_values()
        });
        let alike = alike.map(|run| run.iter().map(|(_, cluster)| *cluster).collect());
        let may_be_one = |clusters: &Vec<&Cluster>| {
            clusters.len() > 1
                && !clusters.iter().all(|cluster| cluster.has_uid())
                && !clusters.iter().all(|cluster| cluster.is_known_by_keys())
        };
        doubts.extend(alike.filter(may_be_one).map(|clusters| {
            let names = list_within(clusters.iter().map(|cluster| &cluster.name), ", ", NAME_LIST_SIZE);
            format!(
                "members {names} each count, but have much the same value, and it cannot be told whether they are one cluster. {REMEDY}"
            )
        }));
        for (entry, why) in unproven {
            tally.leave_out(entry, why);
        }
        tally.remarks.extend(doubts.into_iter().take(MOST_REMARKS));
    }
}
