//! `fleet-metrics serve`. Each group of flags builds its part of the server; this file starts and stops the whole.

mod access;
mod controllers;
mod go_flags;
mod members;
mod serving;
mod sources;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::cluster::http::Endpoint;
use crate::cluster::kubeconfig;
use crate::cluster::pki::{self, Roots};
use crate::fleet::held::sharing::{Flusher, Sharer};
use crate::fleet::{Fleet, Registry};
use crate::providers::Providers;
use crate::runtime::Elector;
use crate::runtime::tasks::Tasks;
use crate::server::Server;
use crate::server::auth::TrustStore;
use crate::server::listener::{ListenOptions, Listener};
use crate::server::telemetry::{
    CertificateExpiry, FleetState, ForecastState, Leader, Metrics, WorkloadState, logging,
};
use crate::server::tls::ServingCertificate;
use controllers::Reconciling;

pub(super) const EXAMPLE: &str = "\
Other flags of Go metrics adapters are accepted if they cannot matter here, and refused by name if they would.

Example:
  fleet-metrics serve --kubeconfig hub.yaml --member-kubeconfig members/ --secure-port 6443 \\
      --tls-cert-file pki/tls.crt --tls-private-key-file pki/tls.key --merge '*/latency_*=max'";

/// On top of a member's time-out: for authorization before it, and sending the reply after it.
const GRACE_MARGIN: Duration = Duration::from_secs(6);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// For reading a running server's command line.
pub(super) static DEFINITION: std::sync::LazyLock<clap::Command> =
    std::sync::LazyLock::new(<Flags as clap::CommandFactory>::command);

#[derive(clap::Parser)]
#[command(args_override_self = true)]
pub struct Flags {
    #[command(flatten)]
    sources: sources::Flags,
    #[command(flatten)]
    members: members::Flags,
    #[command(flatten)]
    controllers: controllers::Flags,
    #[command(flatten)]
    serving: serving::Flags,
    #[command(flatten)]
    access: access::Flags,
    #[command(flatten)]
    go: go_flags::Flags,
    /// 2 adds why connections ended; 4 logs every request
    #[arg(long = "v", short, value_name = "LEVEL", default_value_t = 0, help_heading = "Logging")]
    verbosity: u32,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t, help_heading = "Logging")]
    logging_format: logging::Format,
}

pub(super) async fn run(flags: Flags) -> anyhow::Result<()> {
    logging::init(flags.logging_format, flags.verbosity)?;
    let mut terminated = pin!(super::termination()?);
    tokio::select! {
        started = Running::start(&flags, kubeconfig::in_cluster()?) => started?.serve_until(terminated).await,
        () = &mut terminated => Ok(()),
    }
}

/// A server whose ports are open.
pub struct Running {
    pub address: SocketAddr,
    server: Arc<Server>,
    listener: Listener,
    tasks: Tasks,
    elector: Option<Elector>,
    flusher: Option<Flusher>,
    shutdown_delay: Duration,
    grace: Duration,
}

impl Running {
    /// What is wrong with the flags, the files or the hub comes out before a port opens. `own_cluster` is the hub
    /// unless a flag names another.
    pub async fn start(flags: &Flags, own_cluster: Option<Endpoint>) -> anyhow::Result<Self> {
        let mut tasks = Tasks::default();
        flags.go.check()?;
        flags.members.check()?;
        flags.controllers.check()?;
        let certificate = flags.serving.certificate(&mut tasks)?;
        let opened = flags.sources.open()?;
        let access = flags.access.connect(own_cluster, flags.controllers.allow_vpa, &mut tasks).await?;
        let fleet = Fleet::new(flags.members.settings(access.id));
        let grace = fleet.settings.member_timeout + GRACE_MARGIN;
        let inventory = flags.sources.start(opened, access.hub.as_ref(), &mut tasks)?;
        let mut flusher = None;
        if let Some(hub) = access.hub.as_ref().filter(|_| flags.members.share_held) {
            let (sharer, last_write) =
                Sharer::start(Arc::clone(&fleet), hub.server.clone(), &hub.namespace).await?;
            tasks.spawn("sharing held answers", sharer.run());
            flusher = Some(last_write);
        }
        let listener = flags.serving.listen(Arc::clone(&certificate), grace)?;

        tasks
            .spawn("the member registry", Registry::run(Arc::clone(&fleet), inventory, tasks.meters.clone()));
        let Reconciling {
            is_active,
            providers,
            fleet_metrics,
            workloads,
            hpa_events,
            elector,
            status_writes,
        } = flags.controllers.start(access.hub.as_ref(), &fleet, &mut tasks);
        let mut metrics = metrics(&fleet, certificate, Arc::clone(&access.authenticator.trust));
        tasks.meters.register(metrics.registry());
        if is_active {
            metrics.registry().register(
                "fleet_metrics_status_writes",
                "Tries at writing an object's status",
                status_writes,
            );
            metrics.registry().register_collector(Box::new(Leader(tasks.leadership.clone())));
        }
        if let Some(collectors) = fleet_metrics {
            metrics.registry().register_collector(Box::new(ForecastState(collectors)));
        }
        if let Some((workloads, writes)) = workloads {
            metrics.registry().register_collector(Box::new(WorkloadState(workloads, writes)));
        }
        let (outcomes, written) = hpa_events.unzip();
        if let Some(written) = written {
            metrics.registry().register("fleet_metrics_hpa_events", "Tries at an Event on an HPA", written);
        }
        let server = Server::new(
            Arc::clone(&fleet),
            (Providers::new(fleet, providers), outcomes),
            access.authenticator,
            access.authorizer,
            metrics,
            flags.serving.max_in_flight(),
        );
        tasks.spawn("discovery", Arc::clone(&server).refresh_discovery());
        tasks.spawn("rechecking for hpa-events", Arc::clone(&server).recheck());
        if let Some(address) = flags.serving.metrics_address() {
            let (listener, routes) =
                (Listener::bind(address, ListenOptions::default())?, server.metrics_only());
            info!(address = %listener.address, "serving Prometheus metrics");
            tasks.spawn("Prometheus metrics", async {
                listener.serve(routes, CancellationToken::new()).await;
                Ok(())
            });
        }
        info!(address = %listener.address, version = env!("CARGO_PKG_VERSION"), "serving");
        let shutdown_delay = flags.serving.shutdown_delay_duration;
        Ok(Self {
            address: listener.address,
            server,
            listener,
            tasks,
            elector,
            flusher,
            shutdown_delay,
            grace,
        })
    }

    /// After `stop`, readiness fails and requests in flight finish. If a background task dies, so does the server.
    pub async fn serve_until(mut self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let close = CancellationToken::new();
        let drain = async {
            stop.await;
            info!("stopping");
            self.server.begin_stopping();
            sleep(self.shutdown_delay).await;
            // The port stays open meanwhile, so that probes see why we are leaving.
            let idle = async {
                while !self.server.is_idle() {
                    sleep(POLL_INTERVAL).await;
                }
            };
            _ = timeout(self.grace / 2, idle).await;
            close.cancel();
        };
        let ended = tokio::select! {
            _ = futures::future::join(self.listener.serve(self.server.api(), close.clone()), drain) => Ok(()),
            death = self.tasks.first_death() => Err(death),
        };
        if let Some(flusher) = self.flusher {
            flusher.flush().await;
        }
        self.tasks.stop().await;
        if let Some(elector) = self.elector {
            elector.release().await;
        }
        ended
    }
}

fn metrics(fleet: &Arc<Fleet>, serving: Arc<ServingCertificate>, trust: Arc<TrustStore>) -> Metrics {
    let expiries = move || {
        // A bundle keeps its old CA during a rotation, so it is good until its last one expires.
        let last_expiry =
            |roots: &Roots| roots.certificates().chunks(1).filter_map(pki::earliest_expiry).max();
        let trust = trust.current();
        vec![
            ("serving", serving.expiry()),
            ("client_ca", trust.clients.as_deref().and_then(last_expiry)),
            ("front_proxy_ca", trust.front_proxy.as_ref().and_then(|proxy| last_expiry(&proxy.roots))),
        ]
    };
    Metrics::new(
        &fleet.settings.apis,
        vec![Box::new(FleetState(Arc::clone(fleet))), Box::new(CertificateExpiry(expiries))],
    )
}
