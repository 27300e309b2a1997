//! The one writer of the [`Roster`]: it admits the inventory's entries, runs their probes and publishes the result.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

use super::member::Link;
use super::probe::{Change, Finding, Probe};
use super::{Entry, Facts, Fleet, Member, Refusal, Roster, Service, roster};
use crate::cluster::http::Client;
use crate::fleet::inventory::{Inventory, MemberSpec, Unloaded};
use crate::model::answer::Cause;
use crate::runtime::{Meter, Meters};

/// A new roster waits this long for its newcomers' first try, so that a rename leaves no gap and a join no warning.
const NEWCOMER_WAIT: Duration = Duration::from_millis(700);
const FINDINGS_QUEUE: usize = 1024;

pub struct Registry {
    fleet: Arc<Fleet>,
    entries: BTreeMap<Arc<str>, Entry>,
    refused: Vec<Refusal>,
    unloaded: Vec<Unloaded>,
    probes: JoinSet<()>,
    meter: Arc<Meter>,
    findings: mpsc::Sender<Finding>,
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
        let (findings, mut found) = mpsc::channel(FINDINGS_QUEUE);
        let mut registry = Self {
            fleet,
            entries: BTreeMap::new(),
            refused: Vec::new(),
            unloaded: Vec::new(),
            probes: JoinSet::new(),
            meter: meters.of("member-refresh").into(),
            findings,
            duplicates: HashSet::new(),
        };
        // Not before every source has had its try, so that replicas settle a tie for a name alike.
        registry.admit(&*inventory.wait_for(|inventory| !inventory.is_loading).await?);
        let (mut is_outdated, mut is_ready, mut wait_until) = (true, false, None::<Instant>);
        let mut batch = Vec::new();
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
                _ = found.recv_many(&mut batch, FINDINGS_QUEUE) => batch.drain(..).for_each(|f| registry.learn(f)),
                () = sleep_until(wait_until.unwrap_or_else(Instant::now)), if wait_until.is_some() => wait_until = None,
                Some(ended) = registry.probes.join_next() => {
                    ended.context("a member's probe has died")?;
                    continue;
                }
            }
            is_outdated = true;
        }
    }

    fn has_tried_all(&self) -> bool {
        let apis = &self.fleet.settings.apis;
        let is_tried = |entry: &Entry| apis.iter().all(|api| entry.facts.apis[*api] != Service::Untried);
        self.entries.values().all(|entry| entry.link.is_err() || is_tried(entry))
    }

    fn admit(&mut self, inventory: &Inventory) {
        let (admitted, refused) = self.assign_names(&inventory.members);
        for Refusal { spec, failure, .. } in refused.iter().filter(|refusal| !self.refused.contains(refusal))
        {
            warn!(member = %spec.name, cause = %failure, "an entry is refused");
        }
        (self.refused, self.unloaded) = (refused, inventory.unloaded.clone());

        let mut previous = std::mem::take(&mut self.entries);
        for (name, spec) in admitted {
            let entry = self.entry_for(spec, previous.remove(&name));
            self.entries.insert(name, entry);
        }
        for (name, entry) in previous {
            info!(member = %name, "a member has left");
            entry.link.iter().for_each(|link| link.retired.cancel());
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
        let previous = match previous {
            Some(old) if old.spec.endpoint == spec.endpoint && old.spec.metrics == spec.metrics => {
                return Entry { spec, ..old };
            }
            Some(old) => {
                old.link.iter().for_each(|link| link.retired.cancel());
                Some(old).filter(|old| old.spec.server() == spec.server() || spec.endpoint.is_err())
            }
            None => None,
        };
        let (member, facts) = previous.map_or_else(
            || {
                info!(member = %spec.name, origin = %spec.origin, "a member has joined");
                (Arc::new(Member::new(Arc::clone(&spec.name))), Facts::default())
            },
            |old| (old.member, old.facts),
        );
        let link = spec
            .endpoint
            .clone()
            .map(|endpoint| Arc::new(Link::new(Arc::clone(&member), Client::new(endpoint))));
        if let Ok(link) = &link {
            let probe = Probe::new(
                Arc::clone(&self.fleet),
                Arc::clone(&spec),
                Arc::clone(link),
                self.findings.clone(),
            );
            self.probes.spawn(probe.run(facts.clone(), Arc::clone(&self.meter)));
        }
        Entry { spec, member, facts, link }
    }

    fn learn(&mut self, Finding { name, link, change }: Finding) {
        let Some(entry) = self.entries.get_mut(&name).filter(|_| !link.retired.is_cancelled()) else {
            return;
        };
        match change {
            Change::Service(api, service) => entry.facts.apis[api] = service,
            Change::Uid(uid) => {
                // New credentials have led to another cluster behind the same URL.
                if entry.facts.uid.replace(Arc::clone(&uid)).is_some_and(|old| old != uid) {
                    self.fleet.held.forget(|member| member == entry.member.id);
                }
            }
        }
    }

    fn publish(&mut self) {
        let clusters = roster::group(self.entries.values());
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
        };
        let before = self.fleet.roster.send_replace(Arc::new(roster));
        let is_gone =
            |old: &&Entry| self.entries.get(&old.spec.name).is_none_or(|new| new.member.id != old.member.id);
        let gone: HashSet<_> = before.entries().filter(is_gone).map(|entry| entry.member.id).collect();
        if !gone.is_empty() {
            self.fleet.held.forget(|member| gone.contains(&member));
        }
    }
}
