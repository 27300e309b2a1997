//! `fleet-metrics query`.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::time::MissedTickBehavior;

use super::values::positive_duration;
use super::{kubectl, prometheus};
use crate::admin::inspect::{Ask, Backend, Reading};
use crate::base::selector::Selector;
use crate::cli::print::Printer;
use crate::cli::print::history::History;
use crate::model::query::{
    Api, CLUSTER_SCOPED, EXPECT_LABEL, Expect, MERGE_LABEL, MergeRule, ON_FAILURE_LABEL, OnFailure, Options,
};
use crate::providers::windows::PromQl;
use crate::scaling::hpa::MetricRequest;

pub(super) const EXAMPLES: &str = "\
The exit status is 1 if an autoscaler would get no value. Add --on-failure fail to make that so when any member fails.

Examples:
  fleet-metrics query services/jobs queue_depth -n shop
  fleet-metrics query services/jobs queue_depth --watch
  fleet-metrics query pods http_requests -l app=web --member-kubeconfig ~/.kube/config
  fleet-metrics query --external queue_length -o json
  fleet-metrics query --prometheus 'sum(rate(http_requests_total[1m]))' -n shop \\
      --prometheus-service monitoring/prometheus:9090 --member-kubeconfig ~/.kube/config";

/// In columns and rows, for a terminal that does not tell its own.
const USUAL_SIZE: (usize, usize) = (120, 40);

/// As metrics adapters name them, with the other names that kubectl takes.
const WELL_KNOWN: [(&str, &[&str]); 13] = [
    ("pods", &["pod", "po"]),
    ("services", &["service", "svc"]),
    ("nodes", &["node", "no"]),
    ("namespaces", &["namespace", "ns"]),
    ("persistentvolumes", &["persistentvolume", "pv"]),
    ("persistentvolumeclaims", &["persistentvolumeclaim", "pvc"]),
    ("deployments.apps", &["deployments", "deployment", "deploy"]),
    ("statefulsets.apps", &["statefulsets", "statefulset", "sts"]),
    ("daemonsets.apps", &["daemonsets", "daemonset", "ds"]),
    ("jobs.batch", &["jobs", "job"]),
    ("ingresses.networking.k8s.io", &["ingresses", "ingress", "ing"]),
    ("fleetworkloads.fleetmetrics.dev", &["fleetworkloads", "fleetworkload", "fw"]),
    ("fleetmetrics.fleetmetrics.dev", &["fleetmetrics", "fleetmetric"]),
];

#[derive(clap::Args)]
#[command(override_usage = "fleet-metrics query [OPTIONS] RESOURCE[/NAME] METRIC\n       \
                            fleet-metrics query [OPTIONS] --external METRIC\n       \
                            fleet-metrics query [OPTIONS] --prometheus PROMQL --member-kubeconfig PATH")]
pub(super) struct Flags {
    /// Such as services/jobs or ingresses.networking.k8s.io/front. Without a name: all that -l selects
    #[arg(value_name = "RESOURCE[/NAME]", required_unless_present_any = ["external", "promql"], requires = "metric")]
    object: Option<String>,
    /// A custom metric of that object
    metric: Option<String>,
    /// An external metric, in place of those two
    #[arg(long, value_name = "METRIC", conflicts_with = "object")]
    external: Option<String>,
    /// An expression to try in each member's Prometheus, confined as a FleetMetric's is. It needs --member-kubeconfig
    #[arg(
        long = "prometheus",
        value_name = "PROMQL",
        requires = "member_kubeconfig",
        allow_hyphen_values = true
    )]
    #[arg(conflicts_with_all = ["object", "external", "metric_selector", "cluster_scoped"])]
    promql: Option<String>,
    /// Selects a metric's series. So does -l, unless it is selecting objects
    #[arg(long, value_name = "SELECTOR", default_value = "", hide_default_value = true)]
    metric_selector: Selector,
    /// The resource has no namespace. Nodes, namespaces and persistent volumes are known not to
    #[arg(long)]
    cluster_scoped: bool,
    /// sum, avg, max, min or none [default: the server's choice, else sum]
    #[arg(long, value_name = "RULE")]
    merge: Option<MergeRule>,
    /// hold, skip or fail [default: the server's choice, else hold]
    #[arg(long, value_name = "POLICY")]
    on_failure: Option<OnFailure>,
    /// recent, all or none: which members have failed if they have no value [default: the server's choice, else recent]
    #[arg(long, value_name = "WHO")]
    expect: Option<Expect>,
    /// Keep the tables up to date, with sparklines, until Ctrl-C. Without a terminal, print plain lines
    #[arg(long, short)]
    watch: bool,
    /// The time between readings under --watch
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = positive_duration, requires = "watch")]
    interval: Duration,
    #[command(flatten)]
    kubectl: kubectl::Flags,
    #[command(flatten)]
    prometheus: prometheus::Flags,
}

pub(super) async fn run(flags: &Flags) -> anyhow::Result<()> {
    let common = &flags.kubectl;
    // A mistake in the query should not take a round of the members to come out.
    let direct = flags.ask(&common.members_namespace())?;
    direct.request.query()?;
    let (backend, ask) = if let Some(members) = common.members(&[direct.request.api]).await? {
        ensure!(
            common.context.is_none(),
            "--context names a hub; pick a member with -l fleetmetrics.dev/member=NAME"
        );
        (members, direct)
    } else {
        let (hub, namespace) = common.hub()?;
        (Backend::Hub(hub), flags.ask(&namespace)?)
    };
    let reading = Reading::take(&backend, &ask).await?;
    if flags.watch {
        let stop = super::termination()?;
        return tokio::select! {
            // A reader that has had enough, such as `head`, is the usual way to end it.
            ended = watch(flags, &backend, &ask, reading) => ended.or_else(|error| if super::is_broken_pipe(&error) { Ok(()) } else { Err(error) }),
            () = stop => Ok(()),
        };
    }
    common.print(&reading, Printer::reading)?;
    if let Some(error) = reading.error {
        bail!("{error}");
    }
    Ok(())
}

/// Once there has been a `reading`, a hub that cannot be reached is shown like any other error, and waited out.
async fn watch(flags: &Flags, backend: &Backend, ask: &Ask, mut reading: Reading) -> anyhow::Result<()> {
    let (mut history, mut ticks) = (History::default(), tokio::time::interval(flags.interval));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.reset();
    let can_draw = io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb");
    loop {
        if flags.kubectl.wants_json() {
            writeln!(io::stdout(), "{}", serde_json::to_string(&reading)?)?;
        } else if can_draw {
            history.add(&reading);
            let size = terminal_size::terminal_size().map_or(USUAL_SIZE, |(w, h)| (w.0.into(), h.0.into()));
            flags.kubectl.print(&reading, |printer, reading| printer.frame(reading, &history, size))?;
        } else {
            flags.kubectl.print(&reading, Printer::log)?;
        }
        ticks.tick().await;
        reading = Reading::take(backend, ask).await.unwrap_or_else(|error| Reading::failed(&error));
    }
}

impl Flags {
    fn ask(&self, namespace: &str) -> anyhow::Result<Ask> {
        let selector = self.kubectl.selector.clone();
        let mut ask = match (&self.external, &self.promql) {
            (Some(metric), _) => {
                MetricRequest::new(Api::External, &["namespaces", namespace, metric], selector).into()
            }
            (_, Some(text)) => {
                ensure!(
                    selector.requirements().iter().all(|wanted| Options::is_reserved(&wanted.key)),
                    "with --prometheus, -l takes only options and members: select series in the expression"
                );
                let promql =
                    PromQl::new(text, namespace, &self.prometheus.settings()).context("--prometheus")?;
                Ask::of_promql(promql, selector)
            }
            (None, None) => self.custom(namespace),
        };
        ask.request.selector.extend(self.metric_selector.requirements().iter().cloned());
        let options = [
            (MERGE_LABEL, self.merge.map(MergeRule::name)),
            (ON_FAILURE_LABEL, self.on_failure.map(OnFailure::name)),
            (EXPECT_LABEL, self.expect.map(Expect::name)),
        ];
        let given = options.into_iter().filter_map(|(label, value)| Some((label, value?)));
        Ok(given.fold(ask, |ask, (label, value)| ask.with_option(label, value)))
    }

    fn custom(&self, namespace: &str) -> Ask {
        let (object, metric) =
            (self.object.as_deref().unwrap_or_default(), self.metric.as_deref().unwrap_or_default());
        let (resource, name) = object.split_once('/').unwrap_or((object, "*"));
        let resource = resource.to_lowercase();
        let known = WELL_KNOWN.iter().find(|(_, aliases)| aliases.contains(&resource.as_str()));
        let route = match known.map_or(resource.as_str(), |(plural, _)| plural) {
            "namespaces" => vec!["namespaces", name, "metrics", metric],
            resource if self.cluster_scoped || CLUSTER_SCOPED.contains(&resource) => {
                vec![resource, name, metric]
            }
            resource => vec!["namespaces", namespace, resource, name, metric],
        };
        let mut objects = self.kubectl.selector.clone();
        let series = objects.take(|key| name != "*" || Options::is_reserved(key)).into_iter().collect();
        MetricRequest { objects, ..MetricRequest::new(Api::Custom, &route, series) }.into()
    }
}
