//! `fleet-metrics explain`.

use anyhow::ensure;

use super::kubectl;
use crate::admin::inspect::workload::{self, Scaled};
use crate::admin::inspect::{AutoscalerKind, Backend, explain};
use crate::cli::print::Printer;
use crate::model::query::{Api, is_safe_segment};

pub(super) const EXAMPLES: &str = "\
The exit status is 1 if any metric has no value.

Examples:
  fleet-metrics explain hpa/worker -n shop
  fleet-metrics explain fleetworkload/web -n shop
  fleet-metrics explain fhpa/web --context karmada -o json";

#[derive(clap::Args)]
pub(super) struct Flags {
    /// hpa/NAME, fleetworkload/NAME, or fhpa/NAME for Karmada's FederatedHPA
    #[arg(value_name = "KIND/NAME", value_parser = autoscaler)]
    autoscaler: (Option<AutoscalerKind>, String),
    #[command(flatten)]
    kubectl: kubectl::Flags,
}

/// A FleetWorkload has no kind of autoscaler.
fn autoscaler(text: &str) -> Result<(Option<AutoscalerKind>, String), &'static str> {
    let refusal = "write hpa/NAME, fleetworkload/NAME or fhpa/NAME";
    let (kind, name) = text.split_once('/').filter(|(_, name)| is_safe_segment(name)).ok_or(refusal)?;
    // `kubectl get -o name` adds the group.
    let kind = match kind.to_lowercase().split('.').next().unwrap_or_default().trim_end_matches('s') {
        "hpa" | "horizontalpodautoscaler" => Some(AutoscalerKind::HorizontalPodAutoscaler),
        "fhpa" | "federatedhpa" => Some(AutoscalerKind::FederatedHpa),
        "fw" | "fleetworkload" => None,
        _ => return Err(refusal),
    };
    Ok((kind, name.into()))
}

pub(super) async fn run(Flags { autoscaler: (kind, name), kubectl }: &Flags) -> anyhow::Result<()> {
    let (hub, namespace) = kubectl.hub()?;
    let backend = kubectl.members(&Api::ALL).await?.unwrap_or_else(|| Backend::Hub(hub.clone()));
    let (kind, name) = match kind {
        Some(kind) => (*kind, name.clone()),
        None => match workload::find(&hub, &namespace, name).await? {
            Scaled::ByHpa(name) => (AutoscalerKind::HorizontalPodAutoscaler, name),
            Scaled::Otherwise(workload) => return kubectl.print(&*workload, Printer::workload),
        },
    };
    let explanation = explain(&hub, &backend, kind, (&namespace, &name), &kubectl.selector).await?;
    kubectl.print(&explanation, Printer::explanation)?;
    let failed = explanation.metrics.iter().filter(|metric| metric.reading.error.is_some()).count();
    ensure!(failed == 0, "no value for {failed} of {} metrics", explanation.metrics.len());
    Ok(())
}
