//! From the HPAs that scale a workload in each member to a FleetWorkload and one HPA for the fleet. It changes nothing.

mod carry;
mod manifest;

use anyhow::{Context, anyhow, ensure};
use futures::future::join_all;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerSpec;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use carry::Adoption;

use crate::base::text::{list_within, printable};
use crate::cluster::objects::{ApiServer, Object, Objects};
use crate::fleet::Fleet;
use crate::fleet::watches::minimum::{Scaler, ScalerKind};
use crate::fleet::watches::scale::{Scale, Served};
use crate::model::answer::Failure;
use crate::model::query::MemberFilter;
use crate::scaling::hpa::Target;

const LIST_SIZE: usize = 2000;
/// As kubectl has them.
const SHORT_NAMES: [(&str, &str); 4] =
    [("deploy", "Deployment"), ("sts", "StatefulSet"), ("rs", "ReplicaSet"), ("rc", "ReplicationController")];

/// A workload as its user names it.
#[derive(Clone)]
pub struct Named {
    /// In any case, singular or plural, and perhaps with its group after a dot.
    pub kind: String,
    pub name: String,
}

/// One member's HPA.
#[derive(Clone)]
pub struct MemberHpa {
    pub member: String,
    pub name: String,
    /// With its own minimum, even if a FleetWorkload has raised that.
    pub spec: HorizontalPodAutoscalerSpec,
    pub scaled_object: Option<String>,
}

#[derive(PartialEq, Deserialize, Serialize)]
struct Whole(Value);

impl Object for Whole {}

impl Named {
    fn is(&self, target: &Target) -> bool {
        let typed = self.kind.to_lowercase();
        let (kind, group) =
            typed.split_once('.').map_or((&*typed, None), |(kind, group)| (kind, Some(group)));
        let kind = SHORT_NAMES.iter().find(|(short, _)| *short == kind).map_or(kind, |(_, long)| long);
        let is_of_kind =
            [Some(kind), kind.strip_suffix('s')].into_iter().flatten().any(|kind| target.is_of_kind(kind));
        is_of_kind
            && target.name == self.name
            && group.is_none_or(|group| group == target.group() || target.api_version.is_empty())
    }
}

pub async fn adopt(
    fleet: &Fleet,
    filter: &MemberFilter,
    namespace: &str,
    named: &Named,
) -> anyhow::Result<Adoption> {
    let roster = fleet.roster();
    let selected = roster.clusters.iter().filter(|cluster| roster.selects(cluster, filter));
    let routes = selected.filter_map(|cluster| {
        Some((&*cluster.name, fleet.api_of(cluster, |spec| spec.covers(Some(namespace)))?))
    });
    let read = async |(member, server): (_, Result<ApiServer, Failure>)| {
        let read = async {
            Ok::<_, Failure>((
                hpas_in(member, server.as_ref().map_err(Clone::clone)?, namespace, named).await?,
                server?,
            ))
        };
        read.await.map(|(hpas, server)| (member, server, hpas)).map_err(|why| format!("{member}: {why}"))
    };
    let results = join_all(routes.map(read)).await;
    let missing = roster
        .missing(filter, |_| true)
        .chain(roster.misnamed(filter))
        .map(|(name, why)| format!("{name}: {why}"));
    let failures: Vec<_> = results.iter().filter_map(|read| read.clone().err()).chain(missing).collect();
    ensure!(
        failures.is_empty(),
        "the bounds would be too low without these members: {}\nTo leave one out, add -l 'fleetmetrics.dev/member!=NAME'",
        list_within(failures.iter(), "; ", LIST_SIZE)
    );
    let members: Vec<_> = results.into_iter().flatten().collect();
    let (_, server, hpas) = members.iter().find(|(.., hpas)| !hpas.is_empty()).with_context(|| {
        printable(&format!(
            "no member has an HPA for {}/{} in the namespace {namespace}",
            named.kind, named.name
        ))
    })?;
    let target = Target::from(&hpas[0].spec.scale_target_ref).as_served(server).await?;
    let (mut all, mut unscaled) = (Vec::new(), Vec::new());
    for (member, server, hpas) in &members {
        let names: Vec<_> = hpas.iter().map(|hpa| printable(&hpa.name)).collect();
        ensure!(
            hpas.len() < 2,
            "in {member}, the HPAs {} all scale it, so none of them works: keep one",
            names.join(" and ")
        );
        all.extend(hpas.iter().cloned());
        if hpas.is_empty() {
            let count =
                replicas_in(server, namespace, &target).await.map_err(|why| anyhow!("{member}: {why}"))?;
            unscaled.extend(count.map(|count| ((*member).to_owned(), count)));
        }
    }
    Adoption::new(target, namespace, &all, unscaled)
}

/// The API server gives those of `autoscaling/v1` in this version too.
async fn hpas_in(
    member: &str,
    server: &ApiServer,
    namespace: &str,
    named: &Named,
) -> Result<Vec<MemberHpa>, Failure> {
    let (kind, mut found) = (ScalerKind::Hpa, Vec::new());
    for (key, Whole(object)) in
        server.list::<Whole>(&kind.collection(Some(namespace))).await?.iter().flat_map(Objects::iter)
    {
        let scaler = Scaler::deserialize(object).map_err(Failure::invalid)?;
        if named.is(&scaler.target(kind)) {
            let mut spec =
                HorizontalPodAutoscalerSpec::deserialize(&object["spec"]).map_err(Failure::invalid)?;
            spec.min_replicas = scaler.own_minimum(kind).max(1).try_into().ok();
            let scaled_object = scaler.scaled_object().map(str::to_owned);
            found.push(MemberHpa { member: member.into(), name: key.name.clone(), spec, scaled_object });
        }
    }
    Ok(found)
}

/// `None` if the member does not have the target.
async fn replicas_in(server: &ApiServer, namespace: &str, target: &Target) -> Result<Option<u32>, Failure> {
    let Served::At(path) = target.find(server, namespace).await? else { return Ok(None) };
    Ok(server.object::<Scale>(path).await?.map(|scale| scale.replicas()))
}

#[cfg(test)]
mod tests;
