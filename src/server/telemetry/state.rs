//! Metrics that are read from the server's state at each scrape, so that a departed member's series go with it.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric};
use prometheus_client::metrics::TypedMetric;
use prometheus_client::metrics::gauge::ConstGauge;

use crate::base::moment::Moment;
use crate::fleet::held::sharing::{Sharing, Status};
use crate::fleet::{Entry, Fleet};
use crate::model::answer::Cause;
use crate::runtime::Leadership;

pub(super) fn family<L: EncodeLabelSet, M: EncodeMetric + TypedMetric>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (L, M)>,
) -> fmt::Result {
    let name = format!("fleet_metrics_{name}");
    let mut family = encoder.encode_descriptor(&name, help, None, M::TYPE)?;
    series.into_iter().try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
}

pub(super) fn single(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    metric: &impl EncodeMetric,
) -> fmt::Result {
    metric.encode(encoder.encode_descriptor(
        &format!("fleet_metrics_{name}"),
        help,
        None,
        metric.metric_type(),
    )?)
}

pub(super) fn gauge(value: impl TryInto<i64>) -> ConstGauge {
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
        family(
            out,
            "member_failures",
            "Calls to a member that failed, discovery included, and queries that missed its value.",
            failures,
        )?;
        let absent =
            roster.entries().map(|entry| ([member(entry)], gauge(entry.member.summary().absent_values)));
        family(out, "member_absent_values", "Questions to which a member lacks an expected value.", absent)?;
        let held = roster.entries().map(|entry| ([member(entry)], entry.member.counters().held.clone()));
        family(out, "member_held", "Queries in which a member's last good answer stood in.", held)?;
        let holds = self.0.cache.holds(Moment::now());
        let ages = roster.clusters.iter().map(|cluster| {
            ([("member", &*cluster.name)], gauge(holds.age(cluster.key).unwrap_or_default().as_secs()))
        });
        family(
            out,
            "member_held_age_seconds",
            "The age of the oldest answer that is standing in for a member.",
            ages,
        )?;
        let missing =
            roster.entries().map(|entry| ([member(entry)], entry.member.counters().missing.clone()));
        family(out, "member_missing", "Queries in which a member failed and nothing stood in.", missing)?;
        let spared = roster.entries().map(|entry| ([member(entry)], entry.member.counters().spared.clone()));
        family(
            out,
            "member_spared",
            "Queries that did not call a member, since it is under strain.",
            spared,
        )?;

        let counts = [
            ("counted", roster.clusters.len()),
            ("duplicate", roster.entries().count() - roster.clusters.len()),
            ("refused", roster.refused.len()),
            ("excluded", roster.excluded.len()),
            ("unloaded", roster.unloaded.len()),
        ];
        let counts = counts.map(|(state, count)| ([("state", state)], gauge(count)));
        family(out, "members", "Entries in the member list, and files that never loaded.", counts)?;
        sharing(out, &self.0.sharing)?;
        let cache = &self.0.cache;
        let dropped = [("answer", &cache.dropped_answers), ("expectation", &cache.dropped_histories)];
        let dropped = dropped.map(|(kind, counter)| ([("kind", kind)], counter.clone()));
        family(
            out,
            "memory_dropped",
            "Held answers and expectations that were pushed out of memory.",
            dropped,
        )?;
        single(
            out,
            "expectation_bytes",
            "Memory taken by what is expected of members.",
            &gauge(cache.history_bytes()),
        )?;
        single(out, "held_bytes", "Memory taken by held answers.", &gauge(cache.held_bytes()))
    }
}

fn sharing(out: &mut DescriptorEncoder<'_>, status: &Status) -> fmt::Result {
    let state = status.state();
    if state == Sharing::Off {
        return Ok(());
    }
    single(
        out,
        "sharing_up",
        "1 while held answers are shared with other replicas.",
        &gauge(state == Sharing::Working),
    )?;
    single(out, "sharing_writes", "Writes of the shared Secret.", &status.writes)?;
    single(out, "sharing_bytes", "The size of the shared Secret at its last write.", &status.size)?;
    let dropped = [("answer", &status.dropped_answers), ("expectation", &status.dropped_expectations)];
    let dropped = dropped.map(|(kind, count)| ([("kind", kind)], count.clone()));
    family(out, "sharing_dropped", "Held answers and expectations for which that write had no room.", dropped)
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
