//! The flags for reconcilers and leader election.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use prometheus_client::metrics::counter::Counter;

use super::access::Hub;
use crate::cli::values::{GoArg, positive_duration};
use crate::collect::Collectors;
use crate::controller::{Elector, LeaseSettings, run_keyed};
use crate::fleet::Fleet;
use crate::kinds::{Kind, MetricReconciler, Permits, Writer};
use crate::tasks::Tasks;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Controller {
    FleetMetric,
    KnativeMetric,
    None,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Reconcilers")]
pub(super) struct Flags {
    /// The kinds to reconcile on the hub
    #[arg(long, value_name = "LIST", value_enum, value_delimiter = ',', default_value = "fleet-metric")]
    controllers: Vec<Controller>,
    /// Let objects on the hub scrape pods in their own namespace of each member, with the members' credentials
    #[arg(long, go_bool())]
    allow_scrape: bool,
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
}

/// What has been started.
#[derive(Default)]
pub(super) struct Reconciling {
    pub collectors: Vec<Arc<Collectors>>,
    /// For releasing the Lease at the end.
    pub elector: Option<Elector>,
    pub status_writes: Counter,
}

impl Flags {
    pub fn check(&self) -> anyhow::Result<()> {
        let has = |controller| self.controllers.contains(&controller);
        ensure!(
            !has(Controller::None) || self.kinds().is_empty(),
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

    fn kinds(&self) -> Vec<Kind> {
        let all =
            [(Controller::FleetMetric, Kind::FleetMetric), (Controller::KnativeMetric, Kind::KnativeMetric)];
        all.into_iter()
            .filter(|(controller, _)| self.controllers.contains(controller))
            .map(|(_, kind)| kind)
            .collect()
    }

    /// Without a hub there is nothing to reconcile.
    pub fn start(&self, hub: Option<&Hub>, fleet: &Arc<Fleet>, tasks: &mut Tasks) -> Reconciling {
        let (mut started, kinds) = (Reconciling::default(), self.kinds());
        let Some(Hub { client, namespace }) = hub.filter(|_| !kinds.is_empty()) else { return started };
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let identity = format!("{host}_{:032x}", fastrand::u128(..));
        let writer = Writer::new(client.clone(), &identity, started.status_writes.clone());
        if self.leader_elect {
            let settings = LeaseSettings {
                namespace: self.leader_elect_resource_namespace.as_ref().unwrap_or(namespace).clone(),
                name: self.leader_elect_resource_name.clone(),
                identity,
                duration: self.leader_elect_lease_duration,
                renew_deadline: self.leader_elect_renew_deadline,
                retry_period: self.leader_elect_retry_period,
            };
            let elector = Elector::new(client.clone(), settings, tasks.leadership.clone());
            tasks.spawn_singleton("leader-election", started.elector.insert(elector).clone());
        } else {
            tasks.leadership.assume();
        }
        let permits = Permits { scrape: self.allow_scrape, apis: fleet.settings.apis.clone() };
        for kind in kinds {
            let (name, collectors) = (kind.controller(), Collectors::new(kind.served(), Arc::clone(fleet)));
            let reconciler =
                MetricReconciler::new(kind, permits.clone(), Arc::clone(&collectors), writer.clone());
            tasks.spawn(
                name,
                run_keyed(reconciler, client.clone(), tasks.meters.of(name), tasks.leadership.clone()),
            );
            tasks.spawn(name, Arc::clone(&collectors).supervise());
            started.collectors.push(collectors);
        }
        started
    }
}
