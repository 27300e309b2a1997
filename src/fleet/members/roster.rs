//! The fleet at one moment, with its entries grouped by cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::identity::{ClusterId, ClusterKey, Evidence};
use super::inventory::{MemberSpec, Unloaded};
use super::state::MemberState;
use crate::base::digest::Digest;
use crate::cluster::http::Server;
use crate::fleet::calls::connection::Connection;
use crate::fleet::calls::dialer::HttpDialer;
use crate::fleet::{Facts, Member, Presumption};
use crate::model::answer::{Cause, Failure};
use crate::model::query::{InstallationId, MemberFilter};

#[derive(Default)]
pub struct Roster {
    /// The member list is loaded, and each member has had one try.
    pub is_ready: bool,
    pub clusters: Vec<Cluster>,
    pub unloaded: Vec<Unloaded>,
    pub refused: Vec<Refusal>,
    /// They are neither called nor missed, even by name, and take no name from a member.
    pub excluded: Vec<Arc<MemberSpec>>,
    /// Some entry that may be a duplicate has no UID.
    pub(in crate::fleet) lacks_uids: bool,
    /// Such an entry has signing keys, so those of the others are worth reading.
    pub(in crate::fleet) needs_keys: bool,
}

/// What counts once in an answer.
pub struct Cluster {
    /// Its first entry's.
    pub name: Arc<str>,
    pub key: ClusterKey,
    /// In name order.
    pub entries: Vec<Entry>,
    /// `None` if its entries are sure to be one cluster.
    pub presumption: Option<Presumption>,
}

#[derive(Clone)]
pub struct Entry {
    pub spec: Arc<MemberSpec>,
    pub member: Arc<Member>,
    pub facts: Facts,
    /// The last one that it had, which outlasts a time in which it is unusable.
    pub(in crate::fleet) server: Option<Server>,
    /// The id of its name and that server.
    pub(in crate::fleet) address: ClusterId,
    pub(in crate::fleet) shared_uid: Option<Arc<str>>,
    pub(in crate::fleet) shared_evidence: Option<Evidence>,
    /// Ours, and where we have none that of other replicas.
    pub(in crate::fleet) evidence: Evidence,
    pub(in crate::fleet) connection: Result<Arc<Connection<HttpDialer>>, Failure>,
}

/// An entry whose name another one has.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub spec: Arc<MemberSpec>,
    /// What it goes by in warnings and in `fleetmembers`.
    pub name: Arc<str>,
    pub failure: Failure,
    owner: Arc<MemberSpec>,
}

impl Refusal {
    pub(in crate::fleet) fn new(spec: &Arc<MemberSpec>, owner: &Arc<MemberSpec>) -> Self {
        let message = format!("its name is taken: {} wants that of {}", spec.origin, owner.origin);
        Self {
            name: format!("{}.refused-{}", spec.name, Digest::of(&spec.origin).short(4)).into(),
            failure: Failure::new(Cause::Configuration, &message),
            owner: Arc::clone(owner),
            spec: Arc::clone(spec),
        }
    }
}

impl Roster {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.clusters.iter().flat_map(|cluster| &cluster.entries)
    }

    pub fn selects(&self, cluster: &Cluster, filter: &MemberFilter) -> bool {
        let specs = cluster.entries.iter().map(|entry| &entry.spec);
        filter.selects(&specs.clone().map(|spec| (&*spec.name, &spec.labels)))
            || specs.clone().any(|spec| spec.is_misdescribed) && self.may_want_unknown(filter)
    }

    /// What the member list ought to hold and does not. That is as missing as a member that is down.
    pub fn missing(
        &self,
        filter: &MemberFilter,
        fits: impl Fn(&MemberSpec) -> bool,
    ) -> impl Iterator<Item = (Arc<str>, Failure)> {
        let unloaded = self.unloaded.iter().filter(|_| self.may_want_unknown(filter));
        let refused = self.refused.iter().filter(move |Refusal { spec, owner, .. }| {
            let is_covered = spec.server() == owner.server() && fits(owner);
            !is_covered && fits(spec) && filter.selects(&std::iter::once((&*spec.name, &spec.labels)))
        });
        let all = unloaded
            .map(|source| (&source.name, &source.failure))
            .chain(refused.map(|entry| (&entry.name, &entry.failure)));
        all.map(|(name, failure)| (Arc::clone(name), failure.clone()))
    }

    /// The names that are asked for, and that no member has. A total would be short without them.
    pub fn misnamed(&self, filter: &MemberFilter) -> impl Iterator<Item = (Arc<str>, Failure)> {
        let mut unknown: BTreeSet<_> = filter.named().collect();
        if !unknown.is_empty() {
            let unloaded = self.unloaded.iter().map(|source| &source.name);
            for name in self.names().chain(unloaded) {
                unknown.remove(&**name);
            }
        }
        unknown
            .into_iter()
            .map(|name| (name.into(), Failure::new(Cause::Configuration, "no member has this name")))
    }

    fn may_want_unknown(&self, filter: &MemberFilter) -> bool {
        filter.may_want_unknown(|name| self.names().any(|known| **known == *name))
    }

    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> {
        self.entries().map(|entry| &entry.spec).chain(&self.excluded).map(|spec| &spec.name)
    }
}

impl Cluster {
    /// One that cannot be called, for a simulation.
    pub fn named(name: &str) -> Self {
        let key = ClusterKey::new(ClusterId::of_uid(name), ClusterId::of_address(name, None));
        Self { name: name.into(), key, entries: Vec::new(), presumption: None }
    }

    /// `None` if it has no UID to tell by. An adapter that is reached as one of the hub's Services needs none.
    pub fn is_hub(&self, id: &InstallationId) -> Option<bool> {
        let is_service = |entry: &Entry| entry.spec.server().is_some_and(Server::is_service);
        let by_uid = self.entries.iter().find_map(Entry::uid).map(|uid| id.is_on(uid));
        by_uid.or_else(|| self.entries.iter().any(is_service).then_some(true))
    }

    /// It is to run no share of any FleetWorkload.
    pub fn is_drained(&self) -> bool {
        self.entries.iter().any(|entry| entry.spec.is_drained())
    }

    /// The failure, with whether this cluster may be held through it.
    pub fn failed(&self, failure: Failure) -> Failure {
        let bars_holding = |entry: &Entry| {
            let is_silent =
                || failure.cause == Cause::Unreachable || !entry.member.read(MemberState::api_server_answers);
            entry.connection.as_ref().is_err_and(|why| !why.allows_holding())
                || entry.spec.is_karmadas() && is_silent()
        };
        if self.entries.iter().any(bars_holding) { failure.without_holding() } else { failure }
    }

    /// The namespaces that its entries are limited to; or `None` alone, for all of them.
    pub fn scopes(&self) -> BTreeSet<Option<&str>> {
        if self.entries.iter().any(|entry| entry.spec.covers(None)) {
            return [None].into();
        }
        self.entries.iter().flat_map(|entry| &entry.spec.namespaces).map(|name| Some(name.as_str())).collect()
    }
}

impl Entry {
    /// Until it can tell, it is taken for the cluster that other replicas found under its name and server.
    pub(in crate::fleet) fn uid(&self) -> Option<&Arc<str>> {
        self.facts.uid.as_ref().or(self.shared_uid.as_ref().filter(|_| !self.facts.withholds_uid))
    }

    /// Likewise, until it can tell, it does as it did for other replicas.
    pub(in crate::fleet) fn withholds_uid(&self) -> bool {
        self.uid().is_none() && (self.facts.withholds_uid || self.shared_evidence.is_some())
    }

    pub(in crate::fleet) fn retire(&self) {
        self.connection.iter().for_each(|connection| connection.retired.cancel());
    }

    pub fn is_up(&self) -> bool {
        self.connection.is_ok() && self.member.summary().condition != super::state::Condition::Failed
    }
}
