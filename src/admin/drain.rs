//! Taking a member out of every FleetWorkload, or ending that.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tabwriter::TabWriter;

use super::remote::{Reference, Remote, decoded};
use super::setup::listing::{self, Listed, State};
use super::setup::store::{Place, Store};
use super::setup::workloads::{self, Workload};
use super::setup::{Parties, poll, tell};
use crate::base::text::printable;
use crate::fleet::members::inventory::DRAIN_MARK;
use crate::scaling::placement::MemberStatus;

/// The kubelet takes about a minute to update a mounted Secret.
const MARK_SHOWS_WITHIN: Duration = Duration::from_mins(3);
/// For a workload to take up the mark. A list of them is no cheap call.
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Drain {
    pub parties: Parties,
    pub undo: bool,
    pub wait: Duration,
}

pub async fn run(Drain { parties, undo, wait }: &Drain) -> anyhow::Result<()> {
    let (name, wanted) = (&parties.name, !undo);
    let (hub, installation) = parties.installation().await?;
    let listed = async || {
        let all = listing::read(&hub).await.context("cannot read fleetmembers")?;
        let found =
            all.into_iter().find(|one| one.metadata.name == *name && one.status.state != State::Excluded);
        found.with_context(|| format!("no member is called {name}: see kubectl get fleetmembers"))
    };
    let member = listed().await?;
    let joined = Store::new(&installation, parties.secret.as_deref()).places(name);
    match joined.iter().find(|place| place.is_origin_of(&member)) {
        Some(Place::Shared(secret, key)) => mark_kubeconfig(&hub, secret, key, wanted).await?,
        _ if member.status.source == "kubeconfig" && member.status.drained == wanted => {}
        _ => mark_object(&hub, &member, wanted).await?,
    }
    if wait.is_zero() {
        return Ok(());
    }
    let shows = |seen: &anyhow::Result<Listed>| seen.as_ref().is_ok_and(|one| one.status.drained == wanted);
    let member = poll(MARK_SHOWS_WITHIN.min(*wait), listed, shows).await?;
    if *undo {
        let origin = printable(&member.status.origin);
        ensure!(
            !member.status.drained,
            "{name} is still drained: look for another mark on {origin}, or in its kubeconfig"
        );
        return Ok(writeln!(std::io::stdout(), "{name} is no longer drained, and gets its shares back.")?);
    }
    ensure!(
        member.status.drained,
        "{name} is marked, but the server has not seen that yet. Run drain again to wait"
    );
    until_drained(&hub, member.status.duplicate_of.as_ref().unwrap_or(name), *wait).await
}

/// The object that the server has the member from.
async fn mark_object(hub: &Remote, member: &Listed, is_drained: bool) -> anyhow::Result<()> {
    let origin = &member.status.origin;
    let (kind, key) = origin.split_once(' ').unwrap_or_default();
    let (namespace, name) =
        key.split_once('/').map_or((None, key), |(namespace, name)| (Some(namespace), name));
    let api_version = match kind {
        "Secret" => "v1".into(),
        "Cluster" => "cluster.karmada.io/v1alpha1".into(),
        "ManagedCluster" => "cluster.open-cluster-management.io/v1".into(),
        "ClusterProfile" => hub.resolve("multicluster.x-k8s.io/v1alpha1", kind).await?.0,
        _ => bail!(
            "{} comes from {}, which only you can change. {} `drain: true` in its extension fleetmetrics.dev, and run this again",
            member.metadata.name,
            printable(origin),
            if is_drained { "Put" } else { "Remove" }
        ),
    };
    let object = Reference::new(&api_version, kind, namespace, name);
    let patch = if is_drained {
        json!({"annotations": {DRAIN_MARK: "true"}})
    } else {
        json!({"annotations": {DRAIN_MARK: null}, "labels": {DRAIN_MARK: null}})
    };
    hub.merge(&object, &json!({"metadata": patch})).await?;
    tell(format_args!("hub: {} {object}", if is_drained { "marked" } else { "unmarked" }));
    Ok(())
}

/// One that `join` has written into the Secret that the pods mount.
async fn mark_kubeconfig(
    hub: &Remote,
    secret: &Reference,
    key: &str,
    is_drained: bool,
) -> anyhow::Result<()> {
    let stored = hub.get(secret).await?.unwrap_or_default();
    let mut document: Value = decoded(&stored["data"][key])
        .and_then(|text| serde_saphyr::from_slice(&text).ok())
        .unwrap_or_default();
    let is_alone = document["contexts"][1].is_null();
    let extension = document
        .pointer_mut("/contexts/0/context/extensions/0")
        .filter(|it| it["name"] == "fleetmetrics.dev");
    let extension = extension.and_then(|it| it["extension"].as_object_mut()).filter(|_| is_alone).with_context(|| {
        format!("join did not write the key {key} of {secret}: set `drain` in its extension fleetmetrics.dev yourself")
    })?;
    extension.remove("drain");
    extension.extend(is_drained.then(|| ("drain".into(), true.into())));
    let data = BASE64_STANDARD.encode(serde_json::to_string_pretty(&document)? + "\n");
    let patch =
        json!({"metadata": {"resourceVersion": stored["metadata"]["resourceVersion"]}, "data": {key: data}});
    hub.merge(secret, &patch).await?;
    tell(format_args!("hub: changed the key {key} of {secret}, which the pods see in about a minute"));
    Ok(())
}

async fn until_drained(hub: &Remote, name: &str, wait: Duration) -> anyhow::Result<()> {
    let look = async || {
        tokio::time::sleep(LOOK_INTERVAL).await;
        workloads::list(hub).await
    };
    let is_moving = |one: &&Workload| {
        one.status.in_force != Some(false)
            && one.share_of(name).is_some_and(|row| !workloads::is_at_floor(row))
    };
    tell(format_args!("waiting for the pods of {name} to move"));
    let all =
        poll(wait, look, |seen| seen.as_ref().is_ok_and(|all| all.iter().filter(is_moving).count() == 0))
            .await?;
    let left: Vec<_> = all.iter().filter_map(|one| Some((one, one.share_of(name)?))).collect();
    let mut table = TabWriter::new(std::io::stdout()).padding(3);
    if !left.is_empty() {
        writeln!(table, "FLEETWORKLOAD\tPODS LEFT\tWHY")?;
    }
    for (workload, row) in &left {
        writeln!(
            table,
            "{}\t{}\t{}",
            workload.name,
            row.replicas.unwrap_or(row.assigned),
            printable(&why(workload, row))
        )?;
    }
    table.flush()?;
    let moving = all.iter().filter(is_moving).count();
    ensure!(
        moving == 0,
        "{name} still runs pods of {moving} FleetWorkloads after {wait:?}. The drain goes on"
    );
    let rest = if left.is_empty() { "" } else { ", but for the pods above" };
    Ok(writeln!(std::io::stdout(), "{name} is drained{rest}.")?)
}

fn why(workload: &Workload, row: &MemberStatus) -> String {
    let ready = workload.status.conditions.first().filter(|_| !workloads::is_at_floor(row));
    let of_workload = ready
        .filter(|ready| ready.reason != "Placed")
        .map(|ready| format!("the workload is {}", ready.reason));
    row.message.iter().cloned().chain(of_workload).collect::<Vec<_>>().join("; ")
}
