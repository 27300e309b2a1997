//! The one writer of the [`Roster`]: it admits the inventory's entries, has them refreshed and publishes the result.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use hashlink::LruCache;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::duplicates;
use super::identity::{ClusterId, Evidence};
use super::inventory::{Inventory, MemberSpec, Unloaded};
use super::member::Counters;
use super::refresh::Refresher;
use crate::cluster::http::Client;
use crate::fleet::calls::connection::Connection;
use crate::fleet::calls::dialer::HttpDialer;
use crate::fleet::{Entry, Facts, Fleet, Member, Refusal, Roster, Service};
use crate::model::answer::Cause;
use crate::runtime::{Meter, Meters};

/// A new roster waits this long for its newcomers' first try, so that a rename leaves no gap and a join no warning.
const NEWCOMER_WAIT: Duration = Duration::from_millis(700);
const MAX_DEPARTED: usize = 1024;

pub struct Registry {
    fleet: Arc<Fleet>,
    entries: BTreeMap<Arc<str>, Entry>,
    refused: Vec<Refusal>,
    unloaded: Vec<Unloaded>,
    excluded: Vec<Arc<MemberSpec>>,
    refreshers: JoinSet<()>,
    meter: Arc<Meter>,
    /// By UID: the counters of clusters that may come back under another name or URL.
    departed: LruCache<Arc<str>, Arc<Counters>>,
    /// Names that have been logged as duplicates.
    duplicates: HashSet<Arc<str>>,
}

impl Registry {
    /// Keeps the fleet's roster in step with the inventory. It returns only if something it depends on has died.
    pub async fn run(
        fleet: Arc<Fleet>,
        mut inventory: watch::Receiver<Inventory>,
        meters: Meters,
    ) -> anyhow::Result<()> {
        let mut shared_identities = fleet.shared_identities.subscribe();
        let mut registry = Self {
            fleet: Arc::clone(&fleet),
            entries: BTreeMap::new(),
            refused: Vec::new(),
            unloaded: Vec::new(),
            excluded: Vec::new(),
            refreshers: JoinSet::new(),
            meter: meters.of("member-refresh").into(),
            departed: LruCache::new(MAX_DEPARTED),
            duplicates: HashSet::new(),
        };
        // Not before every source has had its try, so that replicas settle a tie for a name alike.
        registry.admit(&*inventory.wait_for(|inventory| !inventory.is_loading).await?);
        let (mut is_outdated, mut is_ready, mut wait_until) = (true, false, None::<Instant>);
        loop {
            if is_outdated && (registry.has_tried_all() || is_ready && wait_until.is_none()) {
                registry.publish();
                (is_outdated, is_ready, wait_until) = (false, true, None);
            }
            tokio::select! {
                changed = inventory.changed() => {
                    changed.context("the inventory has stopped")?;
                    registry.admit(&inventory.borrow_and_update());
                    wait_until.get_or_insert(Instant::now() + NEWCOMER_WAIT);
                }
                _ = shared_identities.changed() => {}
                () = fleet.facts_changed.notified() => registry.learn(),
                () = sleep_until(wait_until.unwrap_or_else(Instant::now)), if wait_until.is_some() => wait_until = None,
                Some(ended) = registry.refreshers.join_next() => {
                    ended.context("a member's refresher has died")?;
                    continue;
                }
            }
            is_outdated = true;
        }
    }

    fn has_tried_all(&self) -> bool {
        let apis = &self.fleet.settings.apis;
        let is_tried = |entry: &Entry| apis.iter().all(|api| entry.facts.apis[*api] != Service::Untried);
        self.entries
            .values()
            .all(|entry| entry.connection.is_err() || entry.facts.is_current && is_tried(entry))
    }

    fn admit(&mut self, inventory: &Inventory) {
        let (excluded, members): (Vec<_>, Vec<_>) =
            inventory.members.iter().cloned().partition(|spec| spec.is_excluded());
        self.excluded = excluded;
        let (admitted, refused) = self.assign_names(&members);
        for Refusal { spec, failure, .. } in refused.iter().filter(|refusal| !self.refused.contains(refusal))
        {
            warn!(member = %spec.name, cause = %failure, "an entry is refused");
        }
        (self.refused, self.unloaded) = (refused, inventory.unloaded.clone());

        let mut previous = std::mem::take(&mut self.entries);
        // An entry that is renamed while it is down cannot say that it is the same cluster.
        let renamed = previous.iter().filter(|(name, _)| !admitted.contains_key(*name));
        let renamed: Vec<_> = renamed
            .filter_map(|(_, old)| Some((old.spec.endpoint.clone().ok()?, Arc::clone(old.uid()?))))
            .collect();
        for (name, spec) in admitted {
            let mut entry = self.entry_for(spec, previous.remove(&name));
            if entry.uid().is_none() {
                let same = renamed.iter().find(|(endpoint, _)| entry.spec.endpoint.as_ref() == Ok(endpoint));
                entry.shared_uid = same.map(|(_, uid)| Arc::clone(uid));
            }
            self.entries.insert(name, entry);
        }
        for (name, entry) in previous {
            info!(member = %name, "a member has left");
            self.depart(&entry);
        }
    }

    /// An entry keeps the name that it has. Among newcomers, the first that is usable gets it.
    fn assign_names(&self, specs: &[Arc<MemberSpec>]) -> (BTreeMap<Arc<str>, Arc<MemberSpec>>, Vec<Refusal>) {
        let (incumbents, mut newcomers): (Vec<_>, Vec<_>) = specs
            .iter()
            .partition(|spec| self.entries.get(&spec.name).is_some_and(|e| e.spec.origin == spec.origin));
        newcomers
            .sort_by_key(|spec| spec.endpoint.as_ref().is_err_and(|why| why.cause == Cause::Configuration));
        let (mut admitted, mut refused) = (BTreeMap::new(), Vec::new());
        for spec in incumbents.into_iter().chain(newcomers) {
            let owner: &mut Arc<MemberSpec> =
                admitted.entry(Arc::clone(&spec.name)).or_insert_with(|| Arc::clone(spec));
            if owner.origin != spec.origin {
                refused.push(Refusal::new(spec, owner));
            }
        }
        (admitted, refused)
    }

    /// Keeps as much as still holds: the connection if only labels changed, and all we know unless the
    /// server is another.
    fn entry_for(&mut self, spec: Arc<MemberSpec>, previous: Option<Entry>) -> Entry {
        let (member, facts, server) = match previous {
            Some(old) if old.spec.endpoint == spec.endpoint && old.spec.metrics == spec.metrics => {
                return Entry { spec, ..old };
            }
            Some(old) if spec.server().zip(old.server.as_ref()).is_none_or(|(new, old)| new == old) => {
                old.retire();
                old.member.apply(|locked, _| locked.state.on_reconnect());
                (old.member, Facts { is_current: false, ..old.facts }, old.server)
            }
            other => {
                other.inspect(|old| self.depart(old));
                info!(member = %spec.name, origin = %spec.origin, "a member has joined");
                let member = Member::new(Arc::clone(&spec.name), self.fleet.settings.member_timeout);
                (Arc::new(member), Facts::default(), None)
            }
        };
        let connection = spec.endpoint.clone().map(|endpoint| {
            let dialer = HttpDialer::new(&self.fleet, Arc::clone(&spec), Client::new(endpoint));
            let connection = Connection::new(Arc::clone(&member), dialer, spec.is_karmadas());
            let refresher = Refresher {
                fleet: Arc::clone(&self.fleet),
                connection: Arc::clone(&connection),
                may_be_duplicate: !spec.distinct,
            };
            self.refreshers.spawn(refresher.run(Arc::clone(&self.meter)));
            connection
        });
        let server = spec.server().cloned().or(server);
        let address = ClusterId::of_address(&spec.name, server.as_ref());
        Entry {
            spec,
            member,
            facts,
            server,
            address,
            shared_uid: None,
            shared_evidence: None,
            evidence: Evidence::default(),
            connection,
        }
    }

    fn depart(&mut self, entry: &Entry) {
        entry.retire();
        if let Some(uid) = entry.facts.uid.clone().filter(|_| !entry.spec.distinct) {
            self.departed.insert(uid, entry.member.counters());
        }
    }

    /// Takes members' latest facts. A member whose UID is new to it gets that cluster's counters.
    fn learn(&mut self) {
        for Entry { spec, member, facts, .. } in self.entries.values_mut() {
            let before = std::mem::replace(facts, member.read(|state| state.facts().clone())).uid;
            let Some(uid) = facts.uid.as_ref().filter(|uid| before.as_ref() != Some(uid)) else { continue };
            let returning = if spec.distinct { None } else { self.departed.remove(uid) };
            if let Some(counters) = returning.or_else(|| before.is_some().then(Arc::default)) {
                let replaced = member.counters.swap(counters);
                if let Some(before) = before.filter(|_| !spec.distinct) {
                    self.departed.insert(before, replaced);
                }
            }
        }
    }

    fn publish(&mut self) {
        for entry in self.entries.values_mut() {
            let shared = self.fleet.shared_identities.borrow();
            entry.shared_uid = shared.uids.get(&entry.address).cloned().or(entry.shared_uid.take());
            entry.shared_evidence =
                shared.evidence.get(&entry.address).cloned().or(entry.shared_evidence.take());
            entry.evidence = entry.facts.evidence.or(&entry.shared_evidence.clone().unwrap_or_default());
        }
        let mut without_uid =
            self.entries.values().filter(|entry| !entry.spec.distinct && entry.withholds_uid());
        let (lacks_uids, needs_keys) =
            (without_uid.clone().next().is_some(), without_uid.any(|entry| !entry.evidence.keys.is_empty()));
        let clusters = duplicates::group(self.entries.values());
        let logged = std::mem::take(&mut self.duplicates);
        for (cluster, entry) in
            clusters.iter().flat_map(|c| c.entries.iter().skip(1).map(move |entry| (c, entry)))
        {
            if !logged.contains(&entry.spec.name) {
                info!(member = %entry.spec.name, of = %cluster.name, "an entry is a duplicate, and counts once");
            }
            self.duplicates.insert(Arc::clone(&entry.spec.name));
        }
        let roster = Roster {
            is_ready: true,
            clusters,
            unloaded: self.unloaded.clone(),
            refused: self.refused.clone(),
            excluded: self.excluded.clone(),
            lacks_uids,
            needs_keys,
        };
        let before = self.fleet.roster.send_replace(Arc::new(roster));
        if needs_keys && !before.needs_keys {
            // A duplicate of theirs counts twice until they have read their keys.
            for connection in self.entries.values().filter_map(|entry| entry.connection.as_ref().ok()) {
                connection.reprobe.iter().for_each(|(_, refresher)| refresher.notify_one());
            }
        }
    }
}
