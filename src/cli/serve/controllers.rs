//! The flags for reconcilers and leader election.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use prometheus_client::metrics::counter::Counter;

use super::access::Hub;
use crate::cli::prometheus;
use crate::cli::values::{GoArg, positive_duration};
use crate::cluster::objects::ApiServer;
use crate::controllers::Writer;
use crate::controllers::common::sweep::run_sweeps;
use crate::controllers::fleet_metric::{Kind, MetricReconciler, Permits};
use crate::controllers::fleet_pod_autoscaler::{AutoscalerReconciler, Sweeps};
use crate::controllers::fleet_workload::WorkloadReconciler;
use crate::controllers::hpa_events::{Publisher, Reporter, Written};
use crate::controllers::stage_pod_autoscaler::StageReconciler;
use crate::fleet::Fleet;
use crate::fleet::watches::hub_hpas::HubHpas;
use crate::fleet::watches::namespace::Writes;
use crate::fleet::watches::replicas::Watches;
use crate::providers::outcomes::RecentOutcomes;
use crate::providers::windows::Collectors;
use crate::providers::workload::{PartsReader, Workloads};
use crate::providers::{Provider, Providers};
use crate::runtime::tasks::Tasks;
use crate::runtime::{Elector, LeaseSettings, Reconciler, run_keyed};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Controller {
    FleetMetric,
    FleetPodAutoscaler,
    FleetWorkload,
    HpaEvents,
    KnativeMetric,
    StagePodAutoscaler,
    None,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Reconcilers")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub(super) struct Flags {
    /// The controllers to run on the hub
    #[arg(
        long,
        value_name = "LIST",
        value_enum,
        value_delimiter = ',',
        default_value = "fleet-metric,fleet-pod-autoscaler,fleet-workload,hpa-events"
    )]
    controllers: Vec<Controller>,
    /// Let objects on the hub scrape pods in their own namespace of each member, with the members' credentials
    #[arg(long, go_bool())]
    allow_scrape: bool,
    /// Let FleetWorkloads set the replicas of workloads in their own namespace of each member, with the members' credentials
    #[arg(long, go_bool())]
    allow_scale: bool,
    /// Let FleetPodAutoscalers keep a VPA in their own namespace of each member, with the members' credentials
    #[arg(long, go_bool())]
    pub allow_vpa: bool,
    /// Elect one replica to write status. Turn it off only if there is just one [default: true]
    #[arg(long, go_bool(), default_value = "true")]
    leader_elect: bool,
    /// How long others wait for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = positive_duration)]
    leader_elect_lease_duration: Duration,
    /// How long the leader goes on writing without renewing the Lease
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = positive_duration)]
    leader_elect_renew_deadline: Duration,
    /// The time between tries at the Lease
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = positive_duration)]
    leader_elect_retry_period: Duration,
    /// The Lease's name
    #[arg(long, value_name = "NAME", default_value = "fleet-metrics")]
    leader_elect_resource_name: String,
    /// The Lease's namespace [default: the pod's, else that of the hub's context]
    #[arg(long, value_name = "NAME")]
    leader_elect_resource_namespace: Option<String>,
    #[arg(long, value_parser = ["leases"], hide = true)]
    leader_elect_resource_lock: Option<String>,
    #[command(flatten)]
    prometheus: prometheus::Flags,
}

/// What has been started.
#[derive(Default)]
pub(super) struct Reconciling {
    pub is_active: bool,
    pub providers: Vec<Arc<dyn Provider>>,
    pub fleet_metrics: Option<Arc<Collectors>>,
    pub workloads: Option<(Arc<Workloads>, Writes)>,
    pub hpa_events: Option<(Arc<RecentOutcomes>, Written)>,
    /// For releasing the Lease at the end.
    pub elector: Option<Elector>,
    pub status_writes: Counter,
}

impl Flags {
    pub fn check(&self) -> anyhow::Result<()> {
        let has = |controller| self.controllers.contains(&controller);
        ensure!(
            !has(Controller::None) || self.controllers.iter().all(|one| *one == Controller::None),
            "--controllers cannot have both none and a kind"
        );
        ensure!(
            !has(Controller::KnativeMetric) || self.allow_scrape,
            "--controllers=knative-metric needs --allow-scrape"
        );
        let (duration, deadline) = (self.leader_elect_lease_duration, self.leader_elect_renew_deadline);
        let retry = self.leader_elect_retry_period;
        ensure!(
            duration > deadline && deadline > retry.mul_f64(LeaseSettings::JITTER),
            "--leader-elect-lease-duration ({duration:?}) must exceed --leader-elect-renew-deadline ({deadline:?}), \
             which must exceed 1.2 times --leader-elect-retry-period ({retry:?})"
        );
        Ok(())
    }

    fn elect(
        &self,
        hub: &kube::Client,
        namespace: &String,
        identity: String,
        tasks: &mut Tasks,
    ) -> Option<Elector> {
        if !self.leader_elect {
            tasks.leadership.assume();
            return None;
        }
        let settings = LeaseSettings {
            namespace: self.leader_elect_resource_namespace.as_ref().unwrap_or(namespace).clone(),
            name: self.leader_elect_resource_name.clone(),
            identity,
            duration: self.leader_elect_lease_duration,
            renew_deadline: self.leader_elect_renew_deadline,
            retry_period: self.leader_elect_retry_period,
        };
        let elector = Elector::new(hub.clone(), settings, tasks.leadership.clone());
        tasks.spawn_singleton("leader-election", elector.clone());
        Some(elector)
    }

    /// Without a hub there is nothing to reconcile.
    pub fn start(&self, hub: Option<&Hub>, fleet: &Arc<Fleet>, tasks: &mut Tasks) -> Reconciling {
        let (mut started, has) =
            (Reconciling::default(), |controller| self.controllers.contains(&controller));
        let Some(Hub { client, server, namespace }) = hub.filter(|_| !has(Controller::None)) else {
            return started;
        };
        started.is_active = true;
        let server = &ApiServer { storage: Some(Arc::clone(&fleet.limits.storage)), ..server.clone() };
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{host}_{:032x}", fastrand::u128(..));
        let writer = Writer::new(
            client.clone(),
            &identity,
            started.status_writes.clone(),
            Arc::clone(&fleet.limits.refusals),
        );
        let hub_hpas = Arc::new(HubHpas::new(server.clone()));
        if has(Controller::HpaEvents) {
            let (outcomes, written) = started.hpa_events.insert(<_>::default()).clone();
            let publisher = Publisher { hub: client.clone(), instance: identity.clone(), written };
            tasks.spawn_singleton(
                "hpa-events",
                Reporter::new(outcomes, server.clone(), Arc::clone(&hub_hpas), publisher),
            );
        }
        started.elector = self.elect(client, namespace, identity, tasks);
        let permits = Permits {
            scrape: self.allow_scrape,
            apis: fleet.settings.apis.clone(),
            prometheus: self.prometheus.settings(),
        };
        for (controller, name, kind) in [
            (Controller::FleetMetric, "fleet-metric", Kind::FleetMetric),
            (Controller::KnativeMetric, "knative-metric", Kind::KnativeMetric),
        ] {
            if has(controller) {
                let collectors = Collectors::new(kind.served(), Arc::clone(fleet));
                run(
                    name,
                    MetricReconciler::new(kind, permits.clone(), Arc::clone(&collectors), writer.clone()),
                    server,
                    tasks,
                );
                tasks.spawn(name, Arc::clone(&collectors).supervise());
                if kind == Kind::FleetMetric {
                    started.fleet_metrics = Some(Arc::clone(&collectors));
                }
                started.providers.push(collectors);
            }
        }
        let watches = Arc::<Watches>::default();
        if has(Controller::FleetWorkload) {
            let (name, workloads) =
                ("fleet-workload", Workloads::new(Arc::clone(fleet), Arc::clone(&watches)));
            let writes = Writes {
                leadership: tasks.leadership.clone(),
                done: Counter::default(),
                failed: Counter::default(),
            };
            tasks.spawn(name, Arc::clone(&workloads).follow(hub_hpas));
            started.providers.push(Arc::clone(&workloads) as _);
            let providers = Providers::new(Arc::clone(fleet), started.providers.clone());
            let reconciler = WorkloadReconciler::new(
                Arc::clone(&workloads),
                writer.clone(),
                writes.clone(),
                self.allow_scale,
                started.fleet_metrics.clone(),
                PartsReader::new(Arc::clone(&workloads), providers, server.clone()),
            );
            let (minimums, sweep) = (Arc::clone(&reconciler.minimums), "minimum-sweep");
            tasks.spawn(sweep, run_sweeps(minimums, tasks.meters.of(sweep), tasks.leadership.clone()));
            run(name, reconciler, server, tasks);
            started.workloads = Some((workloads, writes));
        }
        if has(Controller::FleetPodAutoscaler) {
            let (name, leadership) = ("fleet-pod-autoscaler", tasks.leadership.clone());
            let sweeps = self.allow_vpa.then(|| Sweeps::new(Arc::clone(fleet), server.clone()));
            if let Some(sweeps) = sweeps.clone() {
                tasks
                    .spawn("vpa-sweep", run_sweeps(sweeps, tasks.meters.of("vpa-sweep"), leadership.clone()));
            }
            let reconciler =
                AutoscalerReconciler::new(Arc::clone(fleet), writer.clone(), leadership, sweeps, watches);
            tasks.spawn(name, reconciler.follow_roster());
            run(name, reconciler, server, tasks);
        }
        if has(Controller::StagePodAutoscaler) {
            let reconciler = StageReconciler::new(server.clone(), writer, tasks.leadership.clone());
            run("stage-pod-autoscaler", reconciler, server, tasks);
        }
        started
    }
}

/// `name` is its `controller` label in metrics.
fn run(name: &'static str, reconciler: impl Reconciler, hub: &ApiServer, tasks: &mut Tasks) {
    tasks.spawn(name, run_keyed(reconciler, hub.clone(), tasks.meters.of(name), tasks.leadership.clone()));
}
