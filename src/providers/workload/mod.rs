//! Every FleetWorkload, as each replica follows it: its members, and what its shares mean for metrics.

mod evaluate;
mod hpas;
mod parts;
mod serve;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

pub use evaluate::Evaluation;
pub use parts::PartsReader;

use crate::base::fair::Limit;
use crate::cluster::objects::{Key, Mirror};
use crate::fleet::held::overrides::MetricId;
use crate::fleet::watches::hub_hpas::{HubHpa, HubHpas};
use crate::fleet::watches::namespace::{NamespaceCaches, Subscription};
use crate::fleet::watches::quota;
use crate::fleet::watches::quota::{Cost, OVER_LIMIT, QuotaReservation};
use crate::fleet::watches::replicas::Watches;
use crate::fleet::{Fleet, Roster};
use crate::model::WORKLOAD_KIND;
use crate::model::answer::Failure;
use crate::model::query::MemberFilter;
use crate::runtime::Queue;
use crate::scaling::hpa::{Hpa, Target};
use crate::scaling::placement::{MemberStatus, Observed, Rule, Status, hold_overrides};
use hpas::Hpas;

/// What a workload takes for each member, as measured, beside the objects that are watched there.
const MEMBER_SIZE: usize = 2 << 10;
/// How often one that has no room tries again, and one that must give way is found.
const QUOTA_INTERVAL: Duration = Duration::from_secs(10);

/// What a FleetWorkload asks for, with its defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct ResolvedSpec {
    pub target: Target,
    pub total: Option<u32>,
    pub members: MemberFilter,
    pub placement: Vec<(MemberFilter, Rule)>,
    pub weights_from: Option<String>,
    /// It has no weights of any kind, and no tiers.
    pub follows_load: bool,
    /// `None` for never.
    pub failover_after: Option<Duration>,
    /// It has `memberAutoscalers: Floor`.
    pub sets_minimums: bool,
    pub is_dry_run: bool,
    pub spare: Option<crate::scaling::placement::Spare>,
}

/// A reason and a message.
type Flaw = (&'static str, String);

/// A FleetWorkload as the hub has it.
pub struct Declared {
    /// In seconds.
    pub created: i64,
    pub version: Option<String>,
    /// Or why it cannot be used.
    pub spec: Result<ResolvedSpec, Flaw>,
    pub status: Arc<Status>,
}

pub struct Workloads {
    pub fleet: Arc<Fleet>,
    pub queue: Arc<Queue>,
    pub reads: parts::Reads,
    hpas: Hpas,
    started: Instant,
    caches: NamespaceCaches,
    known: Mutex<Known>,
    /// Told when the first workload comes, and when the last goes.
    count_changed: Notify,
}

#[derive(Default)]
struct Known {
    /// `None` until the first try at listing them.
    listing: Option<Result<(), String>>,
    all: BTreeMap<Key, Workload>,
    has_loaded: bool,
}

struct Workload {
    /// In seconds. Of two with one target, the older scales it.
    created: i64,
    version: Option<String>,
    spec: Result<Arc<ResolvedSpec>, Flaw>,
    status: Arc<Status>,
    /// The one that `routes` were worked out from.
    roster: Arc<Roster>,
    routes: Vec<Route>,
    scaled_by: Vec<MetricId>,
    hpa: Option<Arc<Hpa>>,
    /// It has no routes while a limit has no room for it.
    reservation: Option<Result<QuotaReservation, Limit>>,
}

impl Workload {
    fn usable(&self) -> Result<Arc<ResolvedSpec>, Flaw> {
        match &self.reservation {
            Some(Err(limit)) => Err((OVER_LIMIT, quota::explain(*limit))),
            _ => self.spec.clone(),
        }
    }
}

/// The way to one selected member.
struct Route {
    index: usize,
    subscription: Result<Arc<Subscription>, Failure>,
}

/// One workload at one moment.
pub struct View {
    /// That of the object that `spec` and `status` are from.
    pub version: Option<String>,
    pub spec: Arc<ResolvedSpec>,
    pub status: Arc<Status>,
    pub roster: Arc<Roster>,
    /// The one that scales it.
    pub hpa: Option<Arc<Hpa>>,
    /// In name order.
    pub selected: Vec<Selected>,
}

pub struct Selected {
    pub name: Arc<str>,
    /// Among the roster's clusters.
    pub index: usize,
    pub subscription: Option<Arc<Subscription>>,
    /// `None` until its lists have come.
    pub observed: Option<Observed>,
    pub older_workload: Option<String>,
}

impl Workloads {
    pub fn new(fleet: Arc<Fleet>, watches: Arc<Watches>) -> Arc<Self> {
        let queue = Arc::<Queue>::default();
        let caches = NamespaceCaches::new(watches, Arc::clone(&queue), fleet.settings.id.mark());
        Arc::new(Self {
            fleet,
            queue,
            reads: parts::Reads::default(),
            hpas: Hpas::default(),
            started: Instant::now(),
            caches,
            known: Mutex::default(),
            count_changed: Notify::new(),
        })
    }

    pub fn observe(&self, key: Key, Declared { created, version, spec, status }: Declared) {
        let (spec, mut known) = (spec.map(Arc::new), self.known.lock());
        let old = known.all.remove(&key);
        let reach = |spec: &ResolvedSpec| (spec.target.clone(), spec.members.clone(), spec.is_dry_run);
        let (before, now) = (
            old.as_ref().and_then(|old| old.spec.as_deref().ok()).map(reach),
            spec.as_deref().ok().map(reach),
        );
        let (roster, routes, scaled_by, reservation) =
            old.map(|old| (old.roster, old.routes, old.scaled_by, old.reservation)).unwrap_or_default();
        let mut workload = Workload {
            created,
            version,
            spec,
            status,
            roster,
            routes,
            scaled_by,
            hpa: self.hpas.scaler(&key),
            reservation,
        };
        if before != now {
            self.route(&key, &mut workload);
            self.wake_namespace(&known, &key);
        }
        self.publish_overrides(&key, &mut workload);
        known.all.insert(key, workload);
        if known.all.len() == 1 {
            self.count_changed.notify_one();
        }
    }

    pub fn forget(&self, key: &Key) {
        let mut known = self.known.lock();
        if let Some(workload) = known.all.remove(key) {
            self.fleet.hold_overrides.set(&key.name, &workload.scaled_by, &[], &Arc::default());
            self.wake_namespace(&known, key);
        }
        if known.all.is_empty() {
            self.count_changed.notify_one();
        }
    }

    /// A failure matters only while they have never been listed.
    pub fn listed(&self, result: Result<(), String>) {
        let mut known = self.known.lock();
        if known.listing != Some(Ok(())) {
            known.listing = Some(result);
            known.all.keys().for_each(|key| self.queue.push(key.clone()));
        }
    }

    /// Others there may have had the same target, or may have it now.
    fn wake_namespace(&self, known: &Known, key: &Key) {
        if known.listing.is_some() {
            in_namespace(known, &key.namespace).for_each(|(other, _)| self.queue.push(other.clone()));
        }
    }

    /// `Ok(None)` if there is no such workload.
    pub fn view(&self, key: &Key) -> Result<Option<View>, String> {
        let known = self.known.lock();
        known
            .listing
            .clone()
            .ok_or("FleetWorkloads have not been listed yet")?
            .map_err(|why| format!("cannot list FleetWorkloads: {why}"))?;
        let Some(workload @ Workload { roster, .. }) = known.all.get(key) else { return Ok(None) };
        let spec = workload.usable().map_err(|(_, why)| why)?;
        let older = in_namespace(&known, &key.namespace)
            .filter(|(other_key, other)| (other.created, *other_key) < (workload.created, key));
        let older = older.filter_map(|(key, other)| Some((&key.name, other.spec.as_ref().ok()?)));
        let older: Vec<_> =
            older.filter(|(_, other)| !other.is_dry_run && other.target.is_same(&spec.target)).collect();
        let selected = workload.routes.iter().map(|Route { index, subscription }| {
            let cluster = &roster.clusters[*index];
            Selected {
                name: Arc::clone(&cluster.name),
                index: *index,
                observed: subscription
                    .as_ref()
                    .map_or_else(|failure| Some(Observed::Failed(failure.clone())), |one| one.observed()),
                subscription: subscription.clone().ok(),
                older_workload: older
                    .iter()
                    .find(|(_, other)| roster.selects(cluster, &other.members))
                    .map(|(name, _)| (*name).clone()),
            }
        });
        Ok(Some(View {
            version: workload.version.clone(),
            hpa: workload.hpa.clone(),
            selected: selected.collect(),
            spec,
            status: Arc::clone(&workload.status),
            roster: Arc::clone(roster),
        }))
    }

    /// Why a workload cannot be followed, if it cannot: a reason and a message, with its status.
    pub fn flaw(&self, key: &Key) -> Option<(&'static str, String, Arc<Status>)> {
        let known = self.known.lock();
        let workload = known.all.get(key)?;
        workload.usable().err().map(|(reason, message)| (reason, message, Arc::clone(&workload.status)))
    }

    /// The hub's HPAs have not been listed yet, which takes a bounded time.
    pub fn is_loading_hpas(&self) -> bool {
        // Under the lock, each workload has its HPA once they are listed.
        let _known = self.known.lock();
        self.hpas.is_loading()
    }

    pub fn statuses(&self) -> Vec<(Key, Arc<Status>)> {
        self.known
            .lock()
            .all
            .iter()
            .map(|(key, workload)| (key.clone(), Arc::clone(&workload.status)))
            .collect()
    }

    /// Whether queries for `cpu` and `memory` have once had what they need. Workloads that come later do not count.
    fn has_loaded(&self) -> bool {
        let mut known = self.known.lock();
        let has_heard =
            |route: &Route| route.subscription.as_ref().map_or(true, |one| one.observed().is_some());
        let is_read = |workload: &Workload| {
            workload.roster.is_ready && workload.routes.iter().all(has_heard) && !self.hpas.is_loading()
        };
        known.has_loaded = known.has_loaded || known.listing.is_some() && known.all.values().all(is_read);
        known.has_loaded
    }

    /// Follows the fleet and the hub's HPAs for ever. Those are watched only while there is a workload.
    pub async fn follow(self: Arc<Self>, hub_hpas: Arc<HubHpas>) -> anyhow::Result<()> {
        let (mut rosters, mut hpas) = (self.fleet.watch_roster(), None::<Mirror<HubHpa>>);
        let mut ticks = tokio::time::interval(QUOTA_INTERVAL);
        loop {
            let hpas_changed = async {
                match &hpas {
                    Some(hpas) => hpas.changed().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                changed = rosters.changed() => {
                    changed?;
                    for (key, workload) in &mut self.known.lock().all {
                        self.route(key, workload);
                        self.queue.push(key.clone());
                    }
                    continue;
                }
                _ = ticks.tick() => {
                    for (key, workload) in &mut self.known.lock().all {
                        if workload.reservation.as_ref().is_some_and(|own| own.as_ref().map_or(true, QuotaReservation::is_revoked)) {
                            self.route(key, workload);
                            self.queue.push(key.clone());
                        }
                    }
                    continue;
                }
                () = self.count_changed.notified() => {}
                () = hpas_changed => {}
            }
            let mut known = self.known.lock();
            hpas = (!known.all.is_empty()).then(|| hpas.take().unwrap_or_else(|| hub_hpas.watch()));
            if let Some(hpas) = &mut hpas {
                hpas.read(|state| self.hpas.update(state));
            }
            for (key, workload) in &mut known.all {
                if self.scaled_by(key, workload) != workload.scaled_by {
                    self.publish_overrides(key, workload);
                }
                let hpa = self.hpas.scaler(key);
                if std::mem::replace(&mut workload.hpa, hpa) != workload.hpa {
                    self.queue.push(key.clone());
                }
            }
        }
    }

    fn route(&self, key: &Key, workload: &mut Workload) {
        let roster = self.fleet.roster();
        let name = |route: &Route| Arc::clone(&workload.roster.clusters[route.index].name);
        let old: HashMap<_, _> = workload
            .routes
            .iter()
            .filter_map(|route| Some((name(route), route.subscription.clone().ok()?)))
            .collect();
        workload.routes.clear();
        let reservation = workload.reservation.take().and_then(Result::ok);
        if let Ok(spec) = &workload.spec {
            let target = Arc::new(spec.target.clone());
            let selected = roster
                .clusters
                .iter()
                .enumerate()
                .filter(|(_, cluster)| roster.selects(cluster, &spec.members));
            let cost = Cost { bytes: selected.clone().count() * MEMBER_SIZE, ..Cost::default() };
            let has_room = workload
                .reservation
                .insert(QuotaReservation::renew(reservation, &self.fleet, &key.namespace, cost))
                .is_ok();
            workload.routes.extend(selected.filter(|_| has_room).filter_map(|(index, cluster)| {
                let subscription =
                    self.fleet.api_of(cluster, |spec| spec.covers(Some(&key.namespace)))?.map(|server| {
                        let kept = old.get(&cluster.name).filter(|old| old.is_of(&server, &target)).cloned();
                        kept.unwrap_or_else(|| Arc::new(self.caches.subscribe(server, key, &target)))
                    });
                Some(Route { index, subscription })
            }));
        }
        workload.roster = roster;
    }

    fn scaled_by(&self, key: &Key, workload: &Workload) -> Vec<MetricId> {
        let Ok(spec) = &workload.spec else { return Vec::new() };
        let weights =
            spec.weights_from.iter().map(|name| MetricId::of_own(&key.namespace, "FleetMetric", name));
        self.hpas
            .reads(key)
            .into_iter()
            .chain(weights)
            .chain([MetricId::of_own(&key.namespace, WORKLOAD_KIND, &key.name)])
            .collect()
    }

    fn publish_overrides(&self, key: &Key, workload: &mut Workload) {
        let metrics = self.scaled_by(key, workload);
        self.fleet.hold_overrides.set(
            &key.name,
            &workload.scaled_by,
            &metrics,
            &Arc::new(hold_overrides(&workload.status.members)),
        );
        workload.scaled_by = metrics;
    }
}

impl View {
    /// Members that still have a share, and are no longer in the inventory. Their pods have not gone with their entries.
    pub fn dropped(&self) -> impl Iterator<Item = &MemberStatus> {
        let Self { status, roster, spec, selected, .. } = self;
        status.members.iter().filter(|member| {
            // While a source has not loaded, they have not left. We only cannot tell where they are.
            (member.assigned > 0 || !roster.unloaded.is_empty())
                && selected.binary_search_by(|one| (*one.name).cmp(&member.name)).is_err()
                && roster.entries().all(|entry| *entry.spec.name != *member.name)
                && spec.members.selects_by_name(&member.name) != Some(false)
        })
    }
}

fn in_namespace<'a>(known: &'a Known, namespace: &'a str) -> impl Iterator<Item = (&'a Key, &'a Workload)> {
    let first = Key { namespace: namespace.into(), name: String::new() };
    known.all.range(first..).take_while(move |(key, _)| key.namespace == namespace)
}
