//! FleetPodAutoscaler: trackers follow each selected member, and a pass turns what they found into status.

mod plan;
mod schema;
mod status;
mod sweep;
mod vpa;

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use kube::api::ApiResource;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

pub(super) use schema::FleetPodAutoscaler;
pub use sweep::Sweeps;
use sweep::Want;

use super::Writer;
use super::common::sweep::Sweeper;
use super::common::tracker::{RESYNC_INTERVAL, Tracker, Trackers};
use super::common::writer::Urgency;
use crate::base::text::printable;
use crate::cluster::objects::{ApiServer, Key, Mirrors};
use crate::controllers::fleet_pod_autoscaler::vpa::{Action, Keeper, Reason, Report, Site, Vpa};
use crate::fleet::Fleet;
use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::watches::quota;
use crate::fleet::watches::quota::{Cost, OVER_LIMIT, QuotaReservation};
use crate::fleet::watches::replicas::{AutoscalerKind, Reader, Reading, Watches};
use crate::model::answer::Failure;
use crate::runtime::{Leadership, Next, Queue, Reconciler, Stored, StoredStatus};
use plan::Plan;
use schema::Status;
use status::{Finding, VpaFinding};

/// How long a pass waits for a new tracker's first report, to spare a write that says "not read yet".
const FIRST_REPORT_WAIT: Duration = Duration::from_millis(500);

/// What an object takes for each member, as measured; twice that with a VPA.
const MEMBER_SIZE: usize = 3 << 10;

pub struct AutoscalerReconciler {
    resource: ApiResource,
    fleet: Arc<Fleet>,
    writer: Writer,
    /// Only with `--allow-vpa`.
    sweeps: Option<Arc<Sweeps>>,
    scale_watches: Arc<Watches>,
    vpa_watches: Mirrors<Vpa>,
    trackers: Trackers,
    /// Every object has an entry, and on the leader trackers for each member in it.
    objects: Arc<Mutex<HashMap<Key, Followed>>>,
}

#[derive(Default)]
struct Followed {
    members: Members,
    reservation: Option<QuotaReservation>,
}

type Members = HashMap<Arc<str>, MemberTrackers>;

#[derive(Default)]
struct MemberTrackers {
    scale: Option<Tracker<(ApiServer, AutoscalerKind), Reading>>,
    vpa: Option<VpaTracker>,
}

type VpaTracker = Tracker<(ApiServer, Option<Value>), Option<Report>>;

impl AutoscalerReconciler {
    pub fn new(
        fleet: Arc<Fleet>,
        writer: Writer,
        leadership: Leadership,
        sweeps: Option<Arc<Sweeps>>,
        scale_watches: Arc<Watches>,
    ) -> Self {
        Self {
            resource: ApiResource::erase::<FleetPodAutoscaler>(&()),
            fleet,
            writer,
            sweeps,
            scale_watches,
            vpa_watches: Mirrors::default(),
            trackers: Trackers::new(leadership),
            objects: Arc::default(),
        }
    }

    /// Gives every object a pass when the fleet changes.
    pub fn follow_roster(&self) -> impl Future<Output = anyhow::Result<()>> + use<> {
        let mut roster = self.fleet.watch_roster();
        let (objects, queue) = (Arc::clone(&self.objects), Arc::clone(&self.trackers.queue));
        async move {
            loop {
                roster.changed().await?;
                objects.lock().keys().for_each(|key| queue.push(key.clone()));
            }
        }
    }

    /// Starts and stops trackers to fit the plan and the fleet. Returns what they have found, and until when a
    /// first report is worth waiting for.
    fn track(
        &self,
        key: &Key,
        plan: &Plan,
        current: &Status,
        members: &mut Members,
    ) -> (Vec<Finding>, Option<Instant>) {
        let (roster, mut before) = (self.fleet.roster(), std::mem::take(members));
        let fits = |spec: &MemberSpec| spec.covers(Some(&key.namespace));
        let selected = roster.clusters.iter().filter(|cluster| roster.selects(cluster, &plan.members));
        let routes = selected
            .filter_map(|cluster| Some((Arc::clone(&cluster.name), self.fleet.api_of(cluster, fits)?)));
        let missing = roster.missing(&plan.members, fits).map(|(name, failure)| (name, Err(failure)));
        let (mut findings, mut newest_silent) = (Vec::new(), None);
        for (name, route) in routes.chain(missing) {
            let has_vpa =
                plan.vpa.is_some() || current.member(&name).is_some_and(|member| member.vpa.is_some());
            let minds_vpa = has_vpa && self.sweeps.is_some();
            let mut finding = Finding { member: name.to_string(), scale: None, vpa: VpaFinding::Nothing };
            match route {
                Ok(server) => {
                    let old = before.remove(&name).unwrap_or_default();
                    let vpa = minds_vpa
                        .then(|| self.track_vpa(old.vpa, key, &name, server.clone(), plan.vpa.clone()));
                    let scale = self.trackers.keep(
                        old.scale,
                        key,
                        (server, plan.source),
                        |(server, source), report| {
                            Reader::new(&self.scale_watches, server.clone(), key.clone(), *source)
                                .follow(report)
                        },
                    );
                    finding.scale = scale.latest();
                    newest_silent = newest_silent.max(finding.scale.is_none().then_some(scale.started));
                    if let Some(tracker) = &vpa {
                        let latest = tracker.latest();
                        newest_silent = newest_silent.max(latest.is_none().then_some(tracker.started));
                        finding.vpa = latest.map_or(VpaFinding::Pending, |report| {
                            report.map_or(VpaFinding::Nothing, VpaFinding::Observed)
                        });
                    }
                    members.insert(name, MemberTrackers { scale: Some(scale), vpa });
                }
                Err(failure) => {
                    if minds_vpa {
                        finding.vpa = VpaFinding::Observed(
                            Report::new(Action::Wait, Reason::ReadFailed).saying(&failure),
                        );
                    }
                    finding.scale = Some(Reading::Failed(failure));
                }
            }
            findings.push(finding);
        }
        (findings, newest_silent.map(|started| started + FIRST_REPORT_WAIT))
    }

    fn track_vpa(
        &self,
        old: Option<VpaTracker>,
        key: &Key,
        member: &str,
        server: ApiServer,
        wanted: Option<Value>,
    ) -> VpaTracker {
        self.trackers.keep(old, key, (server, wanted), |(server, wanted), report| {
            let site = Site {
                server: server.clone(),
                member: member.into(),
                key: key.clone(),
                owner: self.fleet.settings.id.mark(),
            };
            Keeper::new(&self.vpa_watches, site, wanted.clone()).run(report)
        })
    }

    /// Breaks if it is too early to say.
    fn wanted(&self, object: &Stored<Status>, current: &Status) -> ControlFlow<Next, Status> {
        let (key, generation, mut objects) =
            (Key::of(object), object.metadata.generation, self.objects.lock());
        let Some(Followed { members, reservation }) =
            objects.get_mut(&key).filter(|_| self.fleet.roster().is_ready)
        else {
            return ControlFlow::Break(Next::Done);
        };
        let (roster, old) = (self.fleet.roster(), reservation.take());
        let admit = |plan: Plan| {
            let selected =
                roster.clusters.iter().filter(|cluster| roster.selects(cluster, &plan.members)).count();
            let cost = Cost {
                bytes: selected * MEMBER_SIZE * (1 + usize::from(plan.vpa.is_some())),
                ..Cost::default()
            };
            let renewed = QuotaReservation::renew(old, &self.fleet, &key.namespace, cost);
            *reservation = Some(
                renewed
                    .map_err(|limit| (OVER_LIMIT, quota::explain(limit)))?
                    .waking(&self.trackers.queue, &key),
            );
            Ok(plan)
        };
        let plan = object
            .spec()
            .and_then(|spec| Plan::of(&spec))
            .map_err(|error| ("InvalidSpec", printable(&format!("{error:#}"))));
        let plan = match plan.and_then(admit) {
            Ok(plan) => plan,
            Err((reason, why)) => {
                members.clear();
                return ControlFlow::Continue(status::unusable(reason, &why, generation, current));
            }
        };
        let (findings, wait_until) = self.track(&key, &plan, current, members);
        drop(objects);
        match wait_until.and_then(|until| until.checked_duration_since(Instant::now())) {
            Some(wait) => ControlFlow::Break(Next::After(wait)),
            None => ControlFlow::Continue(status::wanted(
                &plan,
                generation,
                current,
                findings,
                self.sweeps.is_some(),
            )),
        }
    }
}

impl StoredStatus for Status {}

impl Reconciler for AutoscalerReconciler {
    type Status = Status;

    fn resource(&self) -> &ApiResource {
        &self.resource
    }

    fn queue(&self) -> &Queue {
        &self.trackers.queue
    }

    fn observe(&self, object: &Stored<Status>) {
        self.objects.lock().entry(Key::of(object)).or_default();
        self.sweeps.iter().for_each(|sweeps| sweeps.observe(Key::of(object), Want::of(object)));
    }

    fn forget(&self, key: &Key) {
        self.objects.lock().remove(key);
        self.sweeps.iter().for_each(|sweeps| sweeps.observe(key.clone(), None));
    }

    fn listed(&self, result: Result<(), &Failure>) {
        self.sweeps.iter().filter(|_| result.is_ok()).for_each(|sweeps| sweeps.trigger().listed());
    }

    async fn reconcile(&self, object: &Stored<Status>) -> anyhow::Result<Next> {
        let current = Status::clone(&object.status);
        let wanted = match self.wanted(object, &current) {
            ControlFlow::Break(next) => return Ok(next),
            ControlFlow::Continue(wanted) if wanted == current => return Ok(Next::After(RESYNC_INTERVAL)),
            ControlFlow::Continue(wanted) => wanted,
        };
        let about = self.writer.about(&self.resource, object);
        let is_news = wanted.observed_generation != current.observed_generation
            || wanted.conditions.iter().any(|condition| condition.is_news(&current.conditions));
        let urgency = if is_news { Urgency::News } else { Urgency::Details };
        if let ControlFlow::Break(next) = about.write_status(&wanted, urgency).await? {
            return Ok(next);
        }
        for condition in wanted.conditions.iter().filter(|condition| condition.is_news(&current.conditions)) {
            about.announce(condition).await;
        }
        let is_conflict = |member: &&schema::MemberStatus| {
            member.vpa.as_ref().is_some_and(|vpa| vpa.reason == Reason::Conflict)
        };
        let mut conflicts = wanted.members.iter().filter(is_conflict);
        if conflicts.any(|member| !current.member(&member.name).is_some_and(|old| is_conflict(&old)))
            && let Some(condition) = crate::model::condition::find(&wanted.conditions, status::VPA_READY)
        {
            about.warn("VPAConflict", "KeepVPA", &condition.message).await;
        }
        Ok(Next::After(RESYNC_INTERVAL))
    }
}
