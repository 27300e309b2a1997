//! A pass on the leader: plan, record the plan in the status, and only then write to members.
//!
//! The status is written on condition that the object is as we read it. So no member is written for a spec that is
//! out of date, or for a failover that the next leader would not know of.

use std::collections::{BTreeSet, HashMap};
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::ApiResource;
use kube::runtime::events::EventType;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::changes::Untold;
use super::minimums::{FINALIZER, Minimums, Want};
use super::readings::{Pending, Readings, Wanted};
use super::schema::FleetWorkload;
use crate::base::digest::Digest;
use crate::base::text::printable;
use crate::base::timestamp::Timestamp;
use crate::cluster::objects::Key;
use crate::controllers::Writer;
use crate::controllers::common::sweep::Sweeper;
use crate::controllers::common::writer::{About, Urgency};
use crate::fleet::Cluster;
use crate::fleet::watches::namespace::Writes;
use crate::fleet::watches::quota::OVER_LIMIT;
use crate::model::answer::{Cause, Failure};
use crate::model::query::MemberFilter;
use crate::providers::windows::Collectors;
use crate::providers::workload::{Declared, PartsReader, ResolvedSpec, View, Workloads};
use crate::runtime::{Next, NoRoom, Queue, Reconciler, Stored};
use crate::scaling::placement;
use crate::scaling::placement::{
    Autoscaler, Constraints, Decision, LoadSample, Member, MemberStatus, Mode, Observed, PlanInput,
    PlannerState, Rule, State, Status, Verdict, Weights,
};

/// Counts of pods alone are written to the status at most this often.
const DETAILS_INTERVAL: Duration = Duration::from_secs(1);
const INVALID_SPEC: &str = "InvalidSpec";
const RESYNC_INTERVAL: Duration = Duration::from_mins(5);
/// A watch that has not answered by then has failed, and says so.
const LOADING_PAUSE: Duration = Duration::from_secs(1);
/// After that, an object from before our last write may be all that a restored hub has. If not, our next write fails.
const WRITE_SHOWS_WITHIN: Duration = Duration::from_secs(10);

pub struct WorkloadReconciler {
    resource: ApiResource,
    workloads: Arc<Workloads>,
    writer: Writer,
    writes: Writes,
    allows_scale: bool,
    /// `None` without the controller that collects them.
    fleet_metrics: Option<Arc<Collectors>>,
    readings: Readings,
    pub minimums: Arc<Minimums>,
    passes: Mutex<HashMap<Key, Passes>>,
}

/// What one pass leaves for the next.
#[derive(Clone, Default)]
struct Passes {
    planner: PlannerState,
    untold: Untold,
    /// It holds only within one term as leader, and for one object and target.
    scope: (u64, Option<String>, String),
    generation: Option<i64>,
    /// A tool and an HPA both set the total.
    is_total_claimed: bool,
    /// When the status was last written, and the version of the object that this replaced.
    written: Option<(Instant, Option<String>)>,
}

impl Reconciler for WorkloadReconciler {
    type Status = Status;

    fn resource(&self) -> &ApiResource {
        &self.resource
    }

    fn queue(&self) -> &Queue {
        &self.workloads.queue
    }

    fn observe(&self, object: &Stored<Status>) {
        let key = Key::of(object);
        let spec = object.spec().and_then(|spec| ResolvedSpec::of(&key.name, &spec));
        let want =
            Want::of(&spec, has_finalizer(object)).filter(|_| object.metadata.deletion_timestamp.is_none());
        let spec = match spec {
            _ if object.metadata.deletion_timestamp.is_some() => {
                Err((INVALID_SPEC, "it is being deleted".into()))
            }
            Err(error) if error.is::<NoRoom>() => Err((OVER_LIMIT, error.to_string())),
            spec => spec.map_err(|error| (INVALID_SPEC, printable(&format!("{error:#}")))),
        };
        let created = object.metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second());
        let status = Arc::clone(&object.status);
        self.workloads
            .observe(key.clone(), Declared { created, version: object.resource_version(), spec, status });
        // Only now, when nothing more is written for it.
        self.minimums.observe(&key, want, has_finalizer(object));
    }

    fn forget(&self, key: &Key) {
        self.workloads.forget(key);
        self.minimums.observe(key, None, false);
        self.readings.forget(key);
        self.passes.lock().remove(key);
    }

    fn listed(&self, result: Result<(), &Failure>) {
        if result.is_ok() {
            self.minimums.trigger().listed();
        }
        self.workloads.listed(result.map_err(ToString::to_string));
    }

    async fn reconcile(&self, object: &Stored<Status>) -> anyhow::Result<Next> {
        let about = self.writer.about(&self.resource, object);
        let members = object.status.members.iter().filter(|member| member.state != State::Absent);
        match self.minimums.is_released(&Key::of(object), members.map(|member| &*member.name)) {
            None => self.place(object, about).await,
            Some(true) => about.write_finalizer(FINALIZER, false).await.map(|()| Next::After(LOADING_PAUSE)),
            Some(false) => self.place(object, about).await.map(|_| Next::After(LOADING_PAUSE)),
        }
    }
}

fn has_finalizer(object: &Stored<Status>) -> bool {
    object.finalizers().iter().any(|name| name == FINALIZER)
}

impl WorkloadReconciler {
    async fn place(&self, object: &Stored<Status>, about: About<'_, Status>) -> anyhow::Result<Next> {
        let (key, generation) = (Key::of(object), object.metadata.generation);
        if let Some((reason, flaw, current)) = self.workloads.flaw(&key) {
            self.readings.forget(&key);
            let status =
                Status::clone(&current).judged(&key.name, generation, &Verdict::not_ready(reason, flaw));
            return Ok(if status == *current {
                Next::Done
            } else {
                about.write_status(&status, Urgency::News).await?.break_value().unwrap_or(Next::Done)
            });
        }
        // Before the view is taken, or that might lack an HPA that has just been listed.
        if self.workloads.is_loading_hpas() {
            return Ok(Next::After(LOADING_PAUSE));
        }
        let Ok(Some(view)) = self.workloads.view(&key) else { return Ok(Next::Done) };
        if view.spec.sets_minimums && self.allows_scale && !view.spec.is_dry_run && !has_finalizer(object) {
            return about.write_finalizer(FINALIZER, true).await.map(|()| Next::After(LOADING_PAUSE));
        }
        let target = format!("{}/{}", view.spec.target.kind, view.spec.target.name);
        let scope = (self.writes.leadership.term(), object.uid(), target.clone());
        // A hub that has been restored has an earlier generation, and knows nothing of what members were given since.
        let holds = |passes: &&Passes| passes.scope == scope && passes.generation <= generation;
        let known = self.passes.lock().get(&key).filter(holds).cloned();
        let mut passes = Passes { generation, ..known.unwrap_or(Passes { scope, ..Passes::default() }) };
        // The watch has yet to bring our own last write, or has brought a later object than this one.
        let is_replaced = |(at, version): &(Instant, _)| {
            *version == object.resource_version() && at.elapsed() < WRITE_SHOWS_WITHIN
        };
        if passes.written.as_ref().is_some_and(is_replaced) || view.version != object.resource_version() {
            return Ok(Next::After(LOADING_PAUSE));
        }
        let current = &*view.status;
        let before = if current.target.as_ref() == Some(&target) {
            current.clone()
        } else {
            Status { target: Some(target), conditions: current.conditions.clone(), ..Status::default() }
        };
        let Some(mut input) = self.input(&key, &view, &before) else {
            return Ok(Next::After(LOADING_PAUSE));
        };
        input.autoscaler = match self.autoscaler(&key, &view, &before, generation) {
            Ok(autoscaler) => autoscaler,
            Err(Pending(wait)) => return Ok(Next::After(wait)),
        };
        let decision = placement::plan(&input, &mut passes.planner);
        if let Some(total) = decision.seed {
            return about.write_scale(total).await.map(|()| Next::After(LOADING_PAUSE));
        }

        let status = before.clone().decided(&decision).judged(&key.name, generation, &decision.verdict);
        let too_soon = passes.written.as_ref().and_then(|(at, _)| DETAILS_INTERVAL.checked_sub(at.elapsed()));
        let urgency = if status.is_alike(current) { Urgency::Details } else { Urgency::Decision };
        let mut put_off = too_soon.filter(|_| status != *current && urgency == Urgency::Details);
        if status != *current && put_off.is_none() {
            match about.write_status(&status, urgency).await? {
                ControlFlow::Continue(stored) => {
                    // A write that has changed nothing brings no event to wait for.
                    let replaced =
                        object.resource_version().filter(|version| Some(version) != stored.as_ref());
                    passes.written = Some((Instant::now(), replaced));
                }
                // A move need not wait for a count of pods to be reported.
                ControlFlow::Break(Next::After(wait)) if urgency == Urgency::Details => put_off = Some(wait),
                ControlFlow::Break(next) => return Ok(next),
            }
        }
        let is_written = status != *current && put_off.is_none();
        self.carry_out(&decision, &input, &view);
        let claimant = object.claimed_by.as_ref().filter(|_| view.hpa.is_some());
        let was_claimed = std::mem::replace(&mut passes.is_total_claimed, claimant.is_some());
        passes.untold.add(&decision.changes);
        let now = Instant::now().into_std();
        let turn = passes.untold.wait(now).filter(Duration::is_zero).map(|_| about.take_turn(Urgency::News));
        let scaled = turn.filter(Result::is_ok).map(|_| passes.untold.take(now));
        let to_tell = turn.and_then(Result::err).or(passes.untold.wait(now));
        self.passes.lock().insert(key, passes);
        if let Some(note) = scaled {
            // Events with one reason and action fold into the first one's note.
            let action = format!("Scale-{}", Digest::of(&note).short(4));
            about.publish(EventType::Normal, "Scaled", &action, &note).await;
        }
        if let Some(tool) = claimant.filter(|_| !was_claimed) {
            let note = format!(
                "take replicas out of this FleetWorkload's manifest, or its next apply resets the HPA's total: it is claimed by {tool}"
            );
            about.warn("ReplicasClaimed", "KeepTotal", &note).await;
        }
        if is_written {
            announce(&about, &status, &before).await;
        }
        let due =
            decision.due.map(|at| at.duration_since(Instant::now().into_std()) + Duration::from_millis(1));
        Ok(Next::After(due.into_iter().chain(put_off).chain(to_tell).fold(RESYNC_INTERVAL, Duration::min)))
    }

    pub fn new(
        workloads: Arc<Workloads>,
        writer: Writer,
        writes: Writes,
        allows_scale: bool,
        fleet_metrics: Option<Arc<Collectors>>,
        reader: PartsReader,
    ) -> Self {
        let readings = Readings::new(reader, Arc::clone(&workloads.queue), writes.leadership.clone());
        let resource = ApiResource::erase::<FleetWorkload>(&());
        Self {
            resource,
            minimums: Minimums::new(Arc::clone(&workloads.fleet), allows_scale),
            workloads,
            writer,
            writes,
            allows_scale,
            fleet_metrics,
            readings,
            passes: Mutex::default(),
        }
    }

    fn autoscaler(
        &self,
        key: &Key,
        view: &View,
        before: &Status,
        generation: Option<i64>,
    ) -> Result<Option<Autoscaler>, Pending> {
        let View { spec, hpa, .. } = view;
        let Some(hpa) = hpa.clone() else {
            self.readings.forget(key);
            return Ok(None);
        };
        if spec.total == Some(0) {
            self.readings.forget(key);
            return Ok(Some(Autoscaler { hpa, reading: None }));
        }
        // A lower total could otherwise take pods that a member needs, if needs have never been known.
        let has_needs = before.members.iter().any(|member| member.needed.is_some());
        let is_new = spec.total > before.replicas || spec.total < before.replicas && !has_needs;
        let wanted = if spec.follows_load && is_new { Wanted::Since(generation) } else { Wanted::Latest };
        Ok(Some(Autoscaler { reading: self.readings.get(key, &hpa, wanted)?, hpa }))
    }

    /// `None` while the fleet or a member's lists are on their way, which takes a bounded time.
    fn input<'a>(
        &self,
        key: &Key,
        view @ View { spec, roster, selected, .. }: &'a View,
        before: &'a Status,
    ) -> Option<PlanInput<'a>> {
        let (weights, loads) = self.loads(key, spec);
        let (id, workload) = (&self.workloads.fleet.settings.id, format!("{}/{}", key.namespace, key.name));
        let is_hub = |cluster: &Cluster| cluster.is_hub(id);
        let member = |name: &Arc<str>, rule, observed| Member {
            name: Arc::clone(name),
            constraints: Constraints::new(&workload, name, rule),
            observed,
            is_hub: None,
            older_workload: None,
            load: loads.get(name).copied(),
            is_dropped: false,
            is_drained: false,
            group: None,
        };
        let members = selected.iter().map(|one| {
            let cluster = &roster.clusters[one.index];
            let rule = spec
                .placement
                .iter()
                .find(|(members, _)| roster.selects(cluster, members))
                .map(|(_, rule)| *rule);
            let (rule, is_drained) = (rule.unwrap_or_default(), cluster.is_drained());
            let member = member(
                &one.name,
                if is_drained { Rule { weight: 0, ..rule } } else { rule },
                one.observed.clone()?,
            );
            let member = Member {
                is_hub: is_hub(cluster),
                older_workload: one.older_workload.clone(),
                is_drained,
                group: spec.spare.as_ref().and_then(|spare| label_of(cluster, spare.label.as_ref()?)),
                ..member
            };
            Some(if spec.sets_minimums { member.under_floor() } else { member })
        });
        let mut members = members.collect::<Option<Vec<_>>>().filter(|_| roster.is_ready)?;
        let dropped = view.dropped().filter(|known| before.member(&known.name).is_some()).map(|known| {
            let entry =
                spec.placement.iter().find(|(members, _)| members.selects_by_name(&known.name) == Some(true));
            let observed = Observed::Failed(view.why_dropped(Cause::Unreachable));
            let rule = entry.map(|(_, rule)| *rule).unwrap_or_default();
            Member { is_dropped: true, ..member(&known.name.as_str().into(), rule, observed) }
        });
        members.extend(dropped);
        members.sort_by(|a, b| a.name.cmp(&b.name));
        let mut others = roster.clusters.iter().filter(|cluster| !roster.selects(cluster, &spec.members));
        Some(PlanInput {
            total: spec.total,
            failover_after: spec.failover_after,
            mode: match (self.allows_scale, spec.is_dry_run) {
                (false, _) => Mode::NotAllowed,
                (true, true) => Mode::DryRun,
                (true, false) => Mode::Write,
            },
            weights,
            spare: spec.spare.as_ref(),
            autoscaler: None,
            unknown_names: unknown_names(view),
            members,
            are_sources_loaded: roster.unloaded.is_empty(),
            do_others_answer: others.any(|cluster| {
                is_hub(cluster) == Some(false) && cluster.entries.iter().any(crate::fleet::Entry::is_up)
            }),
            before,
            now: Instant::now().into_std(),
            wall_time: Timestamp::now(),
        })
    }

    fn loads(&self, key: &Key, spec: &ResolvedSpec) -> (Weights, HashMap<Arc<str>, LoadSample>) {
        let Some(name) = &spec.weights_from else {
            return (if spec.follows_load { Weights::Needs } else { Weights::Plain }, HashMap::new());
        };
        let collectors = self
            .fleet_metrics
            .as_ref()
            .ok_or_else(|| "the server's --controllers leaves out fleet-metric".to_owned());
        match collectors.and_then(|all| {
            all.stable_by_member(&Key { namespace: key.namespace.clone(), name: name.into() })
        }) {
            Ok(Some(loads)) => (Weights::Measured, loads),
            Ok(None) => (Weights::Awaited, HashMap::new()),
            Err(why) => {
                (Weights::Unavailable(format!("cannot use the FleetMetric {name}: {why}")), HashMap::new())
            }
        }
    }

    fn carry_out(&self, decision: &Decision, input: &PlanInput<'_>, view: &View) {
        let subscription = |index: usize| {
            let name = &input.members[index].name;
            Some((name, view.selected.iter().find(|one| one.name == *name)?.subscription.as_ref()?))
        };
        for (index, count) in &decision.writes {
            if let Some((member, subscription)) = subscription(*index) {
                subscription.write(
                    *count,
                    decision.members[*index].min_replicas.is_some(),
                    member,
                    &self.writes,
                );
            }
        }
    }
}

fn label_of(cluster: &Cluster, key: &str) -> Option<Arc<str>> {
    cluster.entries.iter().find_map(|entry| MemberFilter::label_of(&entry.spec.labels, key)).map(Into::into)
}

fn unknown_names(View { spec, roster, .. }: &View) -> Vec<Arc<str>> {
    let filters = spec.placement.iter().map(|(members, _)| members).chain([&spec.members]);
    let mut unknown: BTreeSet<_> =
        filters.flat_map(MemberFilter::names).filter(|_| roster.unloaded.is_empty()).collect();
    unknown.retain(|name| roster.names().all(|known| **known != **name));
    unknown.into_iter().map(|name| printable(name).into()).collect()
}

async fn announce(about: &About<'_, Status>, status: &Status, before: &Status) {
    for (state, note) in status.changes_since(before) {
        let kind = if matches!(state, State::Active | State::Absent) {
            EventType::Normal
        } else {
            EventType::Warning
        };
        // Events with one reason and action fold into the first one's note.
        about
            .publish(kind, &format!("{state:?}"), &format!("Place-{}", Digest::of(&note).short(4)), &note)
            .await;
    }
    let is_new =
        |member: &&MemberStatus| before.member(&member.name).is_none_or(|old| old.claimed_by.is_none());
    if let Some(note) = placement::claims(status.members.iter().filter(is_new)) {
        about.warn("ReplicasClaimed", "Place", &note).await;
    }
    // Every change of the total passes through these two.
    let is_routine = |reason: &str| matches!(reason, "Moving" | "Placed");
    for condition in
        status.conditions.iter().filter(|new| new.is_news(&before.conditions) && !is_routine(&new.reason))
    {
        about.announce(condition).await;
    }
}
