//! A cache's task: from its watches to what is seen of each target. It looks only at targets that a change concerns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::select_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::ownership::{Ownership, ReplicaSet};
use super::parent::{self, Parent, Polled, watched};
use super::rivals::Rivals;
use super::{NamespaceCache, Slot};
use crate::cluster::objects::{Collection, Key, Mirror, Object, Objects, Revision, State};
use crate::fleet::watches::replicas::Autoscaler;
use crate::model::answer::Failure;
use crate::scaling::hpa::{Pod, Target};
use crate::scaling::placement::{Found, Observed, Rival};

/// Pods change in bursts.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// `None` while a list is on its way.
type Listed<T> = Option<Result<T, Observed>>;

/// A watch, and how far its changes have been dealt with.
struct Followed<T> {
    mirror: Mirror<T>,
    revision: Option<Revision>,
}

pub(super) struct Observer {
    cache: Arc<NamespaceCache>,
    rivals: Rivals,
    pods: Followed<Pod>,
    /// Only while a target is a Deployment.
    replica_sets: Option<Followed<ReplicaSet>>,
    parents: HashMap<&'static str, Followed<Parent>>,
    /// The targets whose pods are found by their selectors.
    by_selector: HashSet<Arc<Target>>,
    /// When to look at a target again with no news.
    due: HashMap<Arc<Target>, Instant>,
}

impl<T: Object> Followed<T> {
    fn new(mirror: Mirror<T>) -> Self {
        Self { mirror, revision: None }
    }

    /// The owners or names of the objects that have changed. `None` if any may have.
    fn news(&mut self) -> Option<HashSet<Arc<str>>> {
        let (has_changed, last) = (self.mirror.has_changed(), &mut self.revision);
        self.mirror.read(|state| match state {
            State::Current(all) => {
                let changes = all.changed_since(std::mem::replace(last, all.revision())?)?;
                Some(
                    changes
                        .map(|it| it.owner.clone().unwrap_or_else(|| it.key.name.as_str().into()))
                        .collect(),
                )
            }
            _ => (last.take().is_none() && !has_changed).then(HashSet::new),
        })
    }
}

impl Observer {
    pub fn new(cache: Arc<NamespaceCache>, hpas: Mirror<Autoscaler>, pods: Mirror<Pod>) -> Self {
        Self {
            rivals: Rivals::start(hpas, &cache.server, &cache.namespace, cache.mark.clone()),
            cache,
            pods: Followed::new(pods),
            replica_sets: None,
            parents: HashMap::new(),
            by_selector: HashSet::new(),
            due: HashMap::new(),
        }
    }

    pub async fn run(mut self) {
        loop {
            self.look();
            let pause = sleep(BETWEEN_LOOKS);
            let own = [
                self.rivals.hpas.changed().boxed(),
                self.pods.mirror.changed().boxed(),
                self.rivals.scaled_objects.changed().boxed(),
                self.cache.wake.notified().boxed(),
            ];
            let parents = self.parents.values().map(|kind| kind.mirror.changed().boxed());
            let replica_sets = self.replica_sets.iter().map(|sets| sets.mirror.changed().boxed());
            let timer = self.due.values().min().map(|at| sleep_until(*at).boxed());
            select_all(parents.chain(replica_sets).chain(own).chain(timer)).await;
            pause.await;
        }
    }

    fn look(&mut self) {
        let (cache, now) = (Arc::clone(&self.cache), Instant::now());
        let mut slots = cache.slots.lock();
        let mut edited = std::mem::take(&mut *cache.edited.lock());
        if edited.iter().any(|target| slots.get(target).is_none_or(|slot| slot.observed.is_none())) {
            self.watch_kinds(&slots);
        }
        edited.extend(self.due.extract_if(|_, at| *at <= now).map(|(target, _)| target));
        let targets = if let Some(concerned) = self.concerned(&mut slots) {
            edited.into_iter().chain(concerned).collect()
        } else {
            self.by_selector.clear();
            for slot in slots.values_mut() {
                slot.ownership.take_if(|ownership| ownership.is_by_selector());
            }
            slots.keys().cloned().collect::<HashSet<_>>()
        };
        for target in targets {
            self.by_selector.remove(&target);
            let Some(slot) = slots.get_mut(&target) else { continue };
            let mut observed = self.observe(&target, slot);
            slot.write.take_if(|write| write.is_over(now));
            if let (Some(write), Some(Observed::Found(found))) = (&mut slot.write, &mut observed) {
                write.overlay(found, now);
            }
            if slot.observed != observed {
                slot.observed = observed;
                for name in &slot.workloads {
                    cache.queue.push(Key { namespace: cache.namespace.clone(), name: name.to_string() });
                }
            }
            let due = slot.write.as_ref().and_then(|write| write.due()).filter(|at| *at > now);
            self.due.extend(due.map(|at| (Arc::clone(&target), at)));
            self.by_selector.extend(slot.ownership.as_ref().filter(|it| it.is_by_selector()).map(|_| target));
        }
    }

    fn watch_kinds(&mut self, slots: &HashMap<Arc<Target>, Slot>) {
        let NamespaceCache { server, namespace, .. } = &*self.cache;
        let collection = |plural| Collection::new("apps/v1", Some(namespace), plural);
        let plurals: HashSet<_> = slots.keys().filter_map(|target| watched(target)).collect();
        self.parents.retain(|plural, _| plurals.contains(plural));
        for plural in &plurals {
            self.parents
                .entry(plural)
                .or_insert_with(|| Followed::new(Mirror::start(server.clone(), collection(plural))));
        }
        let start = || Followed::new(Mirror::start(server.clone(), collection("replicasets")));
        self.replica_sets =
            plurals.contains("deployments").then(|| self.replica_sets.take().unwrap_or_else(start));
    }

    /// The targets that the watches have news of. `None` if that may be any.
    fn concerned(&mut self, slots: &mut HashMap<Arc<Target>, Slot>) -> Option<Vec<Arc<Target>>> {
        let scaled = self.rivals.refresh();
        let (owners, of_sets) = (self.pods.news(), self.replica_sets.as_mut().map(Followed::news));
        let news: Vec<_> = self.parents.values_mut().map(Followed::news).chain(of_sets).collect();
        let (owners, news, scaled) = (owners?, news.into_iter().collect::<Option<Vec<_>>>()?, scaled?);

        let mut names: HashSet<_> = news.into_iter().flatten().chain(owners.iter().cloned()).collect();
        for owner in &owners {
            let key = Key { namespace: self.cache.namespace.clone(), name: owner.to_string() };
            let deployment =
                |state: &State<ReplicaSet>| Some(Arc::clone(&current(state)?.get(&key)?.owner.name));
            names.extend(self.replica_sets.as_ref().and_then(|sets| sets.mirror.peek(deployment)));
        }
        let named = names.iter().flat_map(|name| parent::named(name));
        let mut targets: Vec<_> =
            named.filter_map(|target| Some(Arc::clone(slots.get_key_value(&target)?.0))).collect();
        for scaled in &scaled {
            targets.extend(slots.keys().filter(|target| target.is_same(scaled)).cloned());
        }
        self.pods.mirror.peek(|state| {
            let pods = current(state)?;
            for target in &self.by_selector {
                let Some(ownership) = slots.get_mut(target).and_then(|slot| slot.ownership.as_mut()) else {
                    continue;
                };
                if owners.iter().filter(|owner| ownership.recheck(owner, pods)).count() > 0 {
                    targets.push(Arc::clone(target));
                }
            }
            Some(())
        });
        Some(targets)
    }

    fn observe(&self, target: &Arc<Target>, slot: &mut Slot) -> Option<Observed> {
        let known = slot.ownership.take();
        let parent = match self.parent(target, slot)? {
            Ok(parent) if parent.is_being_deleted => return Some(Observed::NoTarget),
            Ok(parent) => parent,
            Err(observed) => return Some(observed),
        };
        let Some(selector) = &parent.selector else { return Some(Observed::NoScale) };
        let by_owner = match self.replica_sets.as_ref().filter(|_| watched(target) == Some("deployments")) {
            Some(sets) => sets.mirror.peek(|state| match listed(state, || Observed::NoKind)? {
                Err(failed @ Observed::Failed(_)) => Some(Err(failed)),
                sets => Some(Ok(Ownership::by_owner(target, selector, sets.ok()))),
            })?,
            None => Ok(Ownership::by_owner(target, selector, None)),
        };
        let rival = self.rivals.of(target)?.map_err(Observed::Failed);
        self.pods.mirror.peek(|state| {
            let pods = listed(state, || Observed::Failed(Failure::invalid("it has no pods API")))?;
            let (by_owner, rival, pods) = match (by_owner, rival, pods) {
                (Ok(by_owner), Ok(rival), Ok(pods)) => (by_owner, rival, pods),
                (Err(failed), ..) | (_, Err(failed), _) | (.., Err(failed)) => return Some(failed),
            };
            let by_owner = by_owner.map(|own| own.with_departing(known.as_ref(), pods));
            let known = known.filter(|known| known.is_by_selector() && known.selector == *selector);
            let ownership = slot
                .ownership
                .insert(by_owner.or(known).unwrap_or_else(|| Ownership::by_selector(selector, pods)));
            let own: Vec<_> = ownership.pods(pods).map(|(_, pod)| pod).collect();
            let rival = parent.is_paused.then_some(Rival::Person).or(rival.map(Rival::Autoscaler));
            Some(Observed::Found(Found { rival, ..Found::of_pods(&parent.declared, &own, watched(target)) }))
        })
    }

    fn parent(&self, target: &Arc<Target>, slot: &mut Slot) -> Listed<Parent> {
        let Some(plural) = watched(target) else {
            let polled = slot.polled.get_or_insert_with(|| Box::new(Polled::start(&self.cache, target)));
            return Some(polled.latest.clone()?.map(|(parent, _)| parent));
        };
        let key = Key { namespace: self.cache.namespace.clone(), name: target.name.clone() };
        self.parents.get(plural)?.mirror.peek(|state| match listed(state, || Observed::NoKind)? {
            Ok(all) => Some(all.get(&key).cloned().ok_or(Observed::NoTarget)),
            Err(observed) => Some(Err(observed)),
        })
    }
}

fn current<T>(state: &State<T>) -> Option<&Objects<T>> {
    if let State::Current(objects) = state { Some(objects) } else { None }
}

fn listed<T>(state: &State<T>, absent: impl FnOnce() -> Observed) -> Listed<&Objects<T>> {
    match state {
        State::Loading => None,
        State::Absent => Some(Err(absent())),
        State::Failed(failure) => Some(Err(Observed::Failed(failure.clone()))),
        State::Current(objects) => Some(Ok(objects)),
    }
}
