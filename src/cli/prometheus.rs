//! The flags that say where members' Prometheus is, which `serve` and `query` share.

use super::values::GoArg;
use crate::model::promql::{NamespaceLabel, PrometheusService, Tenancy};
use crate::providers::windows::PrometheusSettings;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Flags {
    /// Where PromQL is sent in each member that names no Prometheus of its own: NAMESPACE/NAME:PORT, with https: before
    /// it and /PREFIX after it if need be
    #[arg(long, value_name = "SERVICE", help_heading = "PromQL")]
    prometheus_service: Option<PrometheusService>,
    /// The label that holds a series' namespace, by which every expression is confined
    #[arg(long, value_name = "LABEL", default_value = "namespace", help_heading = "PromQL")]
    prometheus_namespace_label: NamespaceLabel,
    /// Let a selector read series of other namespaces whose exported_namespace is its own, such as an ingress
    /// controller's [default: true]
    #[arg(long, go_bool(), default_value = "true", help_heading = "PromQL")]
    prometheus_trust_exported_namespace: bool,
}

impl Flags {
    pub fn settings(&self) -> PrometheusSettings {
        PrometheusSettings {
            service: self.prometheus_service.clone(),
            tenancy: Tenancy {
                label: self.prometheus_namespace_label.clone(),
                trusts_exported: self.prometheus_trust_exported_namespace,
            },
        }
    }
}
