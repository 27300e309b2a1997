//! Metrics that are read from the server's state at each scrape, so that a departed member's series go with it.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::fleet::{Entry, Fleet};
use crate::model::answer::Cause;
use crate::runtime::Leadership;

fn family<L: EncodeLabelSet, M: EncodeMetric + TypedMetric>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (L, M)>,
) -> fmt::Result {
    let name = format!("fleet_metrics_{name}");
    let mut family = encoder.encode_descriptor(&name, help, None, M::TYPE)?;
    series.into_iter().try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
}

fn single(encoder: &mut DescriptorEncoder<'_>, name: &str, help: &str, gauge: &ConstGauge) -> fmt::Result {
    gauge.encode(encoder.encode_descriptor(
        &format!("fleet_metrics_{name}"),
        help,
        None,
        gauge.metric_type(),
    )?)
}

fn gauge(value: impl TryInto<i64>) -> ConstGauge {
    ConstGauge::new(value.try_into().unwrap_or(i64::MAX))
}

pub struct FleetState(pub Arc<Fleet>);

impl Collector for FleetState {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        fn member(entry: &Entry) -> (&'static str, &str) {
            ("member", &entry.spec.name)
        }
        let (roster, out) = (self.0.roster(), &mut encoder);
        let up = roster
            .entries()
            .filter(|entry| !entry.spec.is_set_aside)
            .map(|entry| ([member(entry)], gauge(entry.is_up())));
        family(out, "member_up", "0 while nothing that the member is asked works.", up)?;
        let latency =
            roster.entries().map(|entry| ([member(entry)], entry.member.counters().latency.clone()));
        family(out, "member_request_duration_seconds", "Time for a member to answer a query.", latency)?;
        let failures = roster.entries().flat_map(|entry| {
            Cause::ALL.map(|cause| {
                ([member(entry), ("cause", cause.name())], entry.member.counters().failures(cause).clone())
            })
        });
        family(out, "member_failures", "Calls to a member that failed, discovery included.", failures)?;
        let held = roster.entries().map(|entry| ([member(entry)], entry.member.counters().held.clone()));
        family(out, "member_held", "Queries in which a member's last good answer stood in.", held)?;
        let missing =
            roster.entries().map(|entry| ([member(entry)], entry.member.counters().missing.clone()));
        family(out, "member_missing", "Queries in which a member failed and nothing stood in.", missing)?;

        let counts = [
            ("counted", roster.clusters.len()),
            ("duplicate", roster.entries().count() - roster.clusters.len()),
            ("refused", roster.refused.len()),
            ("unloaded", roster.unloaded.len()),
        ];
        let counts = counts.map(|(state, count)| ([("state", state)], gauge(count)));
        family(out, "members", "Entries in the member list, and files that never loaded.", counts)?;
        single(out, "held_bytes", "Memory taken by held answers.", &gauge(self.0.held_bytes()))
    }
}

pub struct Leader(pub Leadership);

impl Collector for Leader {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        single(&mut encoder, "leader", "1 on the replica that writes status.", &gauge(self.0.is_held()))
    }
}

impl fmt::Debug for Leader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Leader")
    }
}

/// Gives each certificate's role, and when it expires if there is one.
pub struct CertificateExpiry<F>(pub F);

impl<F: Fn() -> Vec<(&'static str, Option<i64>)> + Send + Sync + 'static> Collector for CertificateExpiry<F> {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let series =
            self.0().into_iter().filter_map(|(role, at)| Some(([("certificate", role)], gauge(at?))));
        family(
            &mut encoder,
            "certificate_expiry_timestamp_seconds",
            "When a certificate in use expires.",
            series,
        )
    }
}

impl fmt::Debug for FleetState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("FleetState")
    }
}

impl<F> fmt::Debug for CertificateExpiry<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("CertificateExpiry")
    }
}
