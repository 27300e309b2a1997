//! From a FleetWorkload to what it asks for, with its defaults filled in.

use std::time::Duration;

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::schema::{self, MemberAutoscalers, Placement, Spec};
use crate::base::duration;
use crate::controllers::common::selector::{LabelSelector, selector};
use crate::model::WORKLOAD_KIND;
use crate::model::query::MemberFilter;
use crate::providers::workload::ResolvedSpec;
use crate::scaling::hpa::Target;
use crate::scaling::placement::{Rule, Spare};

const FAILOVER_AFTER: Duration = Duration::from_mins(1);

impl ResolvedSpec {
    /// The schema should have refused a bad spec, but the CRD on a hub may not be ours.
    pub fn of(name: &str, spec: &Value) -> anyhow::Result<Self> {
        let spec = Option::<Spec>::deserialize(spec).context("spec")?.unwrap_or_default();
        let given = spec.target_ref.unwrap_or_default();
        let target = Target {
            api_version: given.api_version.unwrap_or_else(|| "apps/v1".into()),
            kind: given.kind.unwrap_or_else(|| "Deployment".into()),
            name: given.name.unwrap_or_else(|| name.into()),
        };
        ensure!(target.is_possible(), "targetRef has an impossible name or apiVersion");
        ensure!(
            target.kind != WORKLOAD_KIND,
            "targetRef cannot be a FleetWorkload, which has no pods to be seen ready"
        );
        let failover_after = match spec.failover_after.as_deref() {
            None => Some(FAILOVER_AFTER),
            Some("never") => None,
            Some(text) => Some(duration::parse(text).context("failoverAfter")?),
        };
        let placement =
            spec.placement.iter().flatten().map(|entry| Ok((filter(entry.members.as_ref())?, rule(entry)?)));
        let is_fixed = |entry: &Placement| entry.tier.is_some() || entry.weight > Some(0);
        ensure!(
            spec.spare.is_none() || failover_after.is_some(),
            "spare cannot go with failoverAfter: never"
        );
        Ok(Self {
            spare: spec.spare.map(spare).transpose()?,
            follows_load: spec.weights_from.is_none() && !spec.placement.iter().flatten().any(is_fixed),
            target,
            total: count(spec.replicas, "replicas")?,
            members: filter(spec.member_selector.as_ref()).context("memberSelector")?,
            placement: placement.collect::<anyhow::Result<_>>().context("placement")?,
            weights_from: spec.weights_from.map(|from| from.fleet_metric),
            failover_after,
            sets_minimums: spec.member_autoscalers == Some(MemberAutoscalers::Floor),
            is_dry_run: spec.dry_run.unwrap_or_default(),
        })
    }
}

fn spare(given: schema::Spare) -> anyhow::Result<Spare> {
    let percent = count(given.percent, "spare.percent")?.unwrap_or(100);
    ensure!((1..=100).contains(&percent), "spare.percent must be from 1 to 100");
    Ok(Spare { label: given.for_loss_of.filter(|key| key != "member"), percent })
}

fn filter(labels: Option<&LabelSelector>) -> anyhow::Result<MemberFilter> {
    Ok(MemberFilter::by_labels(&selector(labels)?))
}

fn count(given: Option<i32>, field: &str) -> anyhow::Result<Option<u32>> {
    given.map(u32::try_from).transpose().ok().with_context(|| format!("{field} cannot be negative"))
}

fn rule(entry: &Placement) -> anyhow::Result<Rule> {
    let usual = Rule::default();
    let rule = Rule {
        weight: count(entry.weight, "weight")?.unwrap_or(usual.weight),
        floor: count(entry.min_replicas, "minReplicas")?.unwrap_or(usual.floor),
        cap: count(entry.max_replicas, "maxReplicas")?.unwrap_or(usual.cap),
        tier: count(entry.tier, "tier")?.unwrap_or(usual.tier),
    };
    ensure!(rule.floor <= rule.cap, "minReplicas cannot be above maxReplicas");
    Ok(rule)
}
