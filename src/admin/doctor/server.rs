//! Whether the server's pods run, and one of them leads.

use std::time::Duration;

use serde_json::Value;

use super::{Check, Finding, Subject};
use crate::admin::remote::text;
use crate::admin::setup::installation::Installation;
use crate::admin::setup::poll;
use crate::base::duration;
use crate::base::timestamp::Timestamp;

/// More than two of a leader's default retry periods.
const RENEWAL_WAIT: Duration = Duration::from_secs(5);

/// `is_served` tells a server that runs in some other way from one that does not run.
pub fn deployment(Subject { installation, name, host, .. }: &Subject<'_>, is_served: bool) -> Finding {
    let Installation { namespace, deployment, .. } = installation;
    let reference = Installation::reference(namespace, name);
    let count = |field: &Value| field.as_u64().unwrap_or(0);
    let (wanted, ready) =
        (count(&deployment["spec"]["replicas"]), count(&deployment["status"]["readyReplicas"]));
    let (message, remedy) = if !installation.is_found() {
        (
            format!("there is no {reference} in {host}, so the server's flags are not known"),
            "Install the chart, or say where the server runs with --namespace, --name or --host-context."
                .into(),
        )
    } else if wanted == 0 {
        (
            format!("{reference} is scaled to 0"),
            format!("Run `kubectl -n {namespace} scale deployment {name} --replicas=2`."),
        )
    } else {
        let mut message = format!("{ready} of {wanted} pods of {reference} are ready");
        // The old pods stay ready while a new one cannot start.
        let old = count(&deployment["status"]["replicas"])
            .saturating_sub(count(&deployment["status"]["updatedReplicas"]));
        if old > 0 {
            message = format!("{message}, but its rollout has not replaced {old} old ones");
        } else if ready >= wanted {
            return Check::Deployment.passed(message);
        }
        (
            message,
            format!(
                "Read `kubectl -n {namespace} describe pods` and `kubectl -n {namespace} logs deployment/{name}`."
            ),
        )
    };
    if is_served || ready > 0 {
        Check::Deployment.warning(message, remedy)
    } else {
        Check::Deployment.failed(message, remedy)
    }
}

pub async fn lease(Subject { hub, installation, .. }: &Subject<'_>) -> anyhow::Result<Vec<Finding>> {
    let Some(lease) = installation.lease() else {
        return Ok(vec![Check::Lease.skipped("the server elects no leader")]);
    };
    let read = async || anyhow::Ok(hub.get(&lease).await?.unwrap_or_default()["spec"].clone());
    let first = read().await?;
    if first.is_null() && !installation.is_found() {
        return Ok(vec![
            Check::Lease.skipped(format!("there is no {lease}, and the server's flags are not known")),
        ]);
    }
    let age = |spec: &Value| text(&spec["renewTime"]).parse().ok().map(Timestamp::age);
    // Our clock may be wrong, so a Lease that looks old is watched for a renewal.
    let is_held = |spec: &Value| {
        let lasts = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(0));
        !text(&spec["holderIdentity"]).is_empty()
            && (age(spec).is_some_and(|age| age <= lasts) || spec["renewTime"] != first["renewTime"])
    };
    let spec = poll(RENEWAL_WAIT, read, |seen| seen.as_ref().map_or(true, is_held)).await?;
    if is_held(&spec) {
        return Ok(vec![
            Check::Lease.passed(format!("{lease} is held by {}", text(&spec["holderIdentity"]))),
        ]);
    }
    let since = age(&spec)
        .map_or("has never been taken".into(), |age| format!("was last renewed {} ago", duration::age(age)));
    Ok(vec![Check::Lease.failed(
        format!("no replica leads, so no status is written and no member is scaled: {lease} {since}"),
        "See that a pod is running and has its rights to the Lease. Its log says why it cannot take it.",
    )])
}
