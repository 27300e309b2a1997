//! Each member: how the server finds it, and whether its account has the roles that the server's flags need.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{sleep, timeout};

use super::rights::{Right, denied};
use super::{Check, Finding, Subject};
use crate::admin::remote::{Reference, Remote, items, text};
use crate::admin::setup::account::Grant;
use crate::admin::setup::listing::{Listed, State};
use crate::admin::setup::store::Store;
use crate::admin::setup::{account, listing, workloads};
use crate::cluster::http::Endpoint;
use crate::fleet::held::sharing::SECRET_NAME;
use crate::model::answer::Cause;

const MEMBERS_AT_ONCE: usize = 32;
const TIME_FOR_ONE: Duration = Duration::from_secs(5);
const TIME_FOR_ALL: Duration = Duration::from_secs(30);
/// Each switch of the server's, and the grant that it needs.
const SWITCHES: [(&str, &str, Grant); 4] = [
    ("allow-scale", "scale", Grant::Scale),
    ("allow-scale", "floor", Grant::Floor),
    ("allow-scrape", "scrape", Grant::Scrape),
    ("allow-vpa", "vpa", Grant::Vpa),
];

pub async fn check(subject: &Subject<'_>) -> anyhow::Result<Vec<Finding>> {
    let listed = match listing::read(subject.hub).await {
        Err(failure) if failure.status == Some(404) => {
            return Ok(vec![Check::Members.warning(
                "members cannot be checked, since the hub does not serve fleetmembers",
                "Switch on apiServices.status in the chart.",
            )]);
        }
        listed => listed?,
    };
    let mut findings: Vec<_> = listed.iter().map(judge).collect();
    if listed.iter().all(|member| member.status.state == State::Excluded) {
        findings.push(
            Check::Members.failed("there are no members", "Run `fleet-metrics join NAME --context CONTEXT`."),
        );
    }
    findings.extend(
        roles(subject, &listed).await.unwrap_or_else(|error| vec![Check::MemberRights.hindered(&error)]),
    );
    if let Some(member) =
        listed.first().filter(|member| ["working", "failing"].contains(&&*member.status.sharing))
    {
        findings.push(sharing(subject, member).await.unwrap_or_else(|error| Check::Sharing.hindered(&error)));
    }
    Ok(findings)
}

/// The server misses its Secret only when it next writes, so that is looked for too.
async fn sharing(Subject { hub, installation, .. }: &Subject<'_>, any: &Listed) -> anyhow::Result<Finding> {
    let secret = Reference::secret(&installation.namespace, SECRET_NAME);
    if any.status.sharing == "working" && hub.get(&secret).await?.is_some() {
        return Ok(Check::Sharing.passed("replicas share what they hold"));
    }
    Ok(Check::Sharing.warning(
        "replicas cannot share what they hold, so a restart during an outage makes answers short",
        format!("Apply the chart again, which makes {secret} and its Role."),
    ))
}

fn judge(member: &Listed) -> Finding {
    match member.status.state {
        State::Ready if member.status.apis.is_empty() => Check::Members.warning(
            member.summary(),
            "Install metrics-server or an adapter there, unless it is only for PromQL or scrapes.",
        ),
        State::Ready | State::Excluded => Check::Members.passed(member.summary()),
        State::Duplicate | State::Pending | State::Unknown => {
            Check::Members.warning(member.summary(), member.remedy())
        }
        // Anyone can cause this, by expecting a metric that does not exist.
        State::Degraded if member.last_cause() == Some(Cause::Absent) => {
            Check::Members.warning(member.summary(), member.remedy())
        }
        State::Degraded | State::Failed | State::Refused => {
            Check::Members.failed(member.summary(), member.remedy())
        }
    }
}

/// Discovery needs no role, so a member without one looks ready until it is queried. Only accounts that `join` made are
/// asked, since no other has roles that are known here.
async fn roles(
    Subject { hub, host, installation, .. }: &Subject<'_>,
    listed: &[Listed],
) -> anyhow::Result<Vec<Finding>> {
    let mut wanted = vec![(None, rights_of(None)?)];
    let workloads = workloads::list(hub).await.unwrap_or_default();
    let with_floor = workloads.iter().filter(|workload| workload.sets_minimums).count();
    let is_used = |grant| match grant {
        Grant::Floor => with_floor > 0,
        Grant::Scale => workloads.is_empty() || with_floor < workloads.len(),
        _ => true,
    };
    for (switch, name, grant) in
        SWITCHES.into_iter().filter(|(switch, _, grant)| installation.is_on(switch) && is_used(*grant))
    {
        wanted.push((Some((switch, name)), rights_of(Some(grant))?));
    }
    let is_asked = |member: &Listed| !matches!(member.status.state, State::Excluded | State::Refused);
    let joined: Vec<_> = Store::new(installation, None)
        .all(host)
        .await?
        .into_iter()
        .filter(|entry| listed.iter().any(|member| is_asked(member) && entry.place.is_origin_of(member)))
        .filter_map(|entry| Some((entry.name, entry.endpoint?)))
        .collect();
    let ask = async |(name, endpoint): &(String, Endpoint)| {
        let skipped =
            |why: &str| vec![Check::MemberRights.skipped(format!("{name} cannot be asked from here: {why}"))];
        match timeout(TIME_FOR_ONE, ask(name, &Remote::new("the member", endpoint.clone()), &wanted)).await {
            Ok(found) => found.unwrap_or_else(|error| skipped(&error.to_string())),
            Err(_) => skipped("timed out"),
        }
    };
    let asked = stream::iter(&joined).map(ask).buffered(MEMBERS_AT_ONCE);
    let mut findings: Vec<_> = asked.take_until(sleep(TIME_FOR_ALL)).collect().await;
    if let left @ 1.. = joined.len() - findings.len() {
        findings.push(vec![
            Check::MemberRights.skipped(format!("{left} more were not asked within {TIME_FOR_ALL:?}")),
        ]);
    }
    Ok(findings.into_iter().flatten().collect())
}

/// The switch and the grant's name, or `None` for the role that every member needs; and its rights.
type Role<'a> = (Option<(&'a str, &'a str)>, Vec<Right>);

async fn ask(name: &str, member: &Remote, wanted: &[Role<'_>]) -> anyhow::Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (optional, rights) in wanted {
        let missing = denied(member, None, rights).await?.join(", ");
        findings.extend((!missing.is_empty()).then(|| match optional {
            None => {
                Check::MemberRights.failed(format!("in {name}, the hub may not: {missing}"), "Join it again.")
            }
            // It may have been granted in some namespaces only, or be a member that is never scaled.
            Some((switch, grant)) => Check::MemberRights.warning(
                format!(
                    "in {name}, the hub lacks rights for --{switch} in some or all namespaces: {missing}"
                ),
                format!("Join it again with --grant {grant}, unless that is meant."),
            ),
        }));
    }
    if findings.is_empty() {
        findings.push(
            Check::MemberRights.passed(format!("{name} grants what metrics and the --allow-* flags need")),
        );
    }
    Ok(findings)
}

fn rights_of(grant: Option<Grant>) -> anyhow::Result<Vec<Right>> {
    let mut rights = Vec::new();
    for rule in account::manifests(grant)?.iter().flat_map(|object| items(&object["rules"])) {
        let (group, name) = (text(&rule["apiGroups"][0]), rule["resourceNames"][0].as_str());
        for resource in items(&rule["resources"]).iter().map(text) {
            // That role's own comment invites narrowing it to the kinds in use.
            let (group, resource) =
                if resource == "*/scale" { ("apps", "deployments/scale") } else { (group, resource) };
            rights.extend(items(&rule["verbs"]).iter().map(|verb| Right {
                verb: text(verb).into(),
                group: group.into(),
                resource: resource.into(),
                namespace: None,
                name: name.map(str::to_owned),
            }));
        }
    }
    Ok(rights)
}
