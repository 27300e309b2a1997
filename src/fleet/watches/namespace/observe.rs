//! A cache's task: from its watches to what is seen of each target.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::select_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::parent::{Parent, Polled, watched};
use super::rivals::ScaledObjects;
use super::{NamespaceCache, Slot};
use crate::base::selector::Selector;
use crate::cluster::objects::{Key, Mirror, Objects, State};
use crate::fleet::watches::replicas::Autoscaler;
use crate::model::answer::Failure;
use crate::scaling::hpa::{Pod, Target};
use crate::scaling::placement::{Found, Observed, Rival};

/// Pods change in bursts, and each look goes through all of them.
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// `None` while a list is on its way.
type Listed<T> = Option<Result<T, Observed>>;

pub(super) async fn follow(cache: Arc<NamespaceCache>, mut hpas: Mirror<Autoscaler>, mut pods: Mirror<Pod>) {
    let (mut parents, mut keda) = (HashMap::new(), ScaledObjects::start(&cache.server, &cache.namespace));
    loop {
        keda.refresh();
        let due = hpas.read(|hpas| pods.read(|pods| look(&cache, &mut parents, &keda, hpas, pods)));
        let pause = sleep(BETWEEN_LOOKS);
        let own = [
            hpas.changed().boxed(),
            pods.changed().boxed(),
            keda.mirror.changed().boxed(),
            cache.wake.notified().boxed(),
        ];
        let timer = due.map(|at| sleep_until(at).boxed());
        select_all(parents.values().map(|mirror| mirror.changed().boxed()).chain(own).chain(timer)).await;
        pause.await;
    }
}

/// Returns when to look again with no news.
fn look(
    cache: &Arc<NamespaceCache>,
    parents: &mut HashMap<&'static str, Mirror<Parent>>,
    keda: &ScaledObjects,
    hpas: &State<Autoscaler>,
    pods: &State<Pod>,
) -> Option<Instant> {
    let (mut slots, now) = (cache.slots.lock(), Instant::now());
    parents.retain(|plural, _| slots.keys().any(|target| watched(target) == Some(*plural)));
    for (target, plural) in slots.keys().filter_map(|target| Some((target, watched(target)?))) {
        let start = || Mirror::start(cache.server.clone(), target.collection(&cache.namespace, plural));
        parents.entry(plural).or_insert_with(start).read(|_| ());
    }
    let by_label = if let State::Current(pods) = pods { ByLabel::new(pods) } else { ByLabel::default() };
    for (target, slot) in slots.iter_mut() {
        let parent = parent(cache, target, slot, parents);
        slot.selector = parent.as_ref().and_then(|parent| parent.as_ref().ok()?.selector.clone());
        let found = |parent: Parent| {
            let Some(selector) = parent.selector else { return Some(Observed::NoScale) };
            let no_pods = Observed::Failed(Failure::invalid("it has no pods API"));
            let autoscaler = match (listed(hpas, || Observed::NoKind)?, listed(pods, || no_pods)?) {
                (Err(failed @ Observed::Failed(_)), _) | (_, Err(failed)) => return Some(failed),
                _ if keda.is_loading() => return None,
                (hpas, Ok(_)) => keda.rival_of(target, hpas.ok()),
            };
            let mut found = by_label.count(&selector, watched(target));
            found.replicas = parent.replicas;
            found.rival = parent.is_paused.then_some(Rival::Person).or(autoscaler);
            Some(Observed::Found(found))
        };
        let mut observed = parent.and_then(|parent| parent.map_or_else(Some, found));
        slot.write.take_if(|write| write.is_over(now));
        if let (Some(write), Some(Observed::Found(found))) = (&mut slot.write, &mut observed) {
            write.overlay(found);
        }
        if slot.observed != observed {
            slot.observed = observed;
            for name in &slot.workloads {
                cache.queue.push(Key { namespace: cache.namespace.clone(), name: name.to_string() });
            }
        }
    }
    slots.values().filter_map(|slot| slot.write.as_ref()?.due()).min()
}

fn listed<T>(state: &State<T>, absent: impl FnOnce() -> Observed) -> Listed<&Objects<T>> {
    match state {
        State::Loading => None,
        State::Absent => Some(Err(absent())),
        State::Failed(failure) => Some(Err(Observed::Failed(failure.clone()))),
        State::Current(objects) => Some(Ok(objects)),
    }
}

fn parent(
    cache: &Arc<NamespaceCache>,
    target: &Arc<Target>,
    slot: &mut Slot,
    parents: &HashMap<&str, Mirror<Parent>>,
) -> Listed<Parent> {
    let Some(plural) = watched(target) else {
        let polled = slot.polled.get_or_insert_with(|| Box::new(Polled::start(cache, target)));
        return Some(polled.latest.clone()?.map(|(parent, _)| parent));
    };
    let key = Key { namespace: cache.namespace.clone(), name: target.name.clone() };
    parents.get(plural)?.peek(|state| {
        Some(
            listed(state, || Observed::NoKind)?
                .and_then(|all| all.get(&key).cloned().ok_or(Observed::NoTarget)),
        )
    })
}

/// Live pods, so that no target has to go through all of a namespace's.
#[derive(Default)]
struct ByLabel<'a> {
    all: Vec<&'a Pod>,
    with: HashMap<(&'a str, &'a str), Vec<&'a Pod>>,
}

impl<'a> ByLabel<'a> {
    fn new(pods: &'a Objects<Pod>) -> Self {
        let mut index = Self::default();
        for (_, pod) in pods.iter().filter(|(_, pod)| pod.is_live()) {
            index.all.push(pod);
            for label in pod.labels.iter() {
                index.with.entry(label).or_default().push(pod);
            }
        }
        index
    }

    fn count(&self, selector: &Selector, plural: Option<&str>) -> Found {
        let exact = selector
            .requirements()
            .iter()
            .filter_map(|wanted| Some((wanted.key.as_str(), wanted.exact_value()?)));
        let fewest = exact
            .map(|label| self.with.get(&label).map_or(&[][..], Vec::as_slice))
            .min_by_key(|pods| pods.len());
        let pods = fewest
            .unwrap_or(&self.all)
            .iter()
            .copied()
            .filter(|pod| selector.matches(|key| pod.labels.get(key)));
        Found::of_pods(&pods.collect::<Vec<_>>(), plural)
    }
}
