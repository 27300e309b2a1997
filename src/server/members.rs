//! `kubectl get fleetmembers`: how this replica sees each entry of the member list. It shows no credentials.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use axum::response::Response;
use http::{StatusCode, header};
use serde::Serialize;
use serde_json::json;

use super::admitted::Admitted;
use super::table::TableRequest;
use super::{ApiError, JSON, reply};

use crate::base::digest::Digest;
use crate::base::duration;
use crate::base::table::{Column, Row, Table};
use crate::base::text::quoted;
use crate::base::timestamp::Timestamp;
use crate::fleet::held::sharing::Sharing;
use crate::fleet::members::inventory::{MemberSpec, Unloaded};
use crate::fleet::{Cluster, Condition, Entry, Holds, Refusal, Roster, Service};
use crate::model::answer::{Cause, warning};
use crate::model::merge::{LONG_HOLD, long_hold_advice};

pub(super) const GROUP: &str = "status.fleetmetrics.dev";
pub(super) const VERSION: &str = "v1alpha1";
pub(super) const RESOURCE: &str = "fleetmembers";
pub(super) const KIND: &str = "FleetMember";
pub(super) const LIST_KIND: &str = "FleetMemberList";
const API_VERSION: &str = "status.fleetmetrics.dev/v1alpha1";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FleetMember {
    kind: &'static str,
    api_version: &'static str,
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    creation_timestamp: Option<Timestamp>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    source: &'static str,
    origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    server: Option<String>,
    #[serde(rename = "clusterUID", skip_serializing_if = "Option::is_none")]
    cluster_uid: Option<String>,
    state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    duplicate_of: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    drained: bool,
    apis: Vec<ServedApi>,
    absent_values: usize,
    /// The time of the oldest answer that is standing in for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    held_since: Option<Timestamp>,
    /// Whether this replica shares what it holds and expects.
    sharing: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    latency: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_success_time: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<LastError>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
enum State {
    Ready,
    Degraded,
    Failed,
    Pending,
    Duplicate,
    Excluded,
    #[default]
    Refused,
}

#[derive(Serialize)]
struct ServedApi {
    name: &'static str,
    version: &'static str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hub: bool,
}

#[derive(Serialize)]
struct LastError {
    time: Timestamp,
    cause: &'static str,
    message: String,
}

pub(super) fn serve(
    roster: &Roster,
    (sharing, holds): (&Sharing, &Holds),
    name: Option<&str>,
    request: &Admitted<'_>,
) -> Result<Response, ApiError> {
    let table = TableRequest::negotiate(request, true)?;
    let entries = roster.clusters.iter().flat_map(|cluster| {
        cluster.entries.iter().map(|e| FleetMember::admitted(e, cluster, holds.age(cluster.key)))
    });
    let others = roster
        .refused
        .iter()
        .map(FleetMember::refused)
        .chain(roster.unloaded.iter().map(FleetMember::unloaded));
    let mut members: Vec<_> = entries.chain(others).collect();
    let mut names: HashSet<_> = members.iter().map(|member| member.metadata.name.clone()).collect();
    let excluded = roster.excluded.iter();
    members.extend(excluded.map(|spec| FleetMember::excluded(spec, names.insert(spec.name.to_string()))));
    for member in &mut members {
        member.status.sharing = sharing.name();
    }
    members.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    let plain = if let Some(name) = name {
        members.retain(|member| member.metadata.name == name);
        let missing =
            || ApiError::new(StatusCode::NOT_FOUND, format!("{RESOURCE}.{GROUP} {} not found", quoted(name)));
        json!(members.first().ok_or_else(missing)?)
    } else {
        request.params.refuse_watch()?;
        let (labels, fields) = (request.params.selector("labelSelector")?, request.params.fields()?);
        members.retain(|FleetMember { metadata, .. }| {
            fields.matches("", &metadata.name)
                && labels.matches(|key| metadata.labels.get(key).map(String::as_str))
        });
        json!({"kind": LIST_KIND, "apiVersion": API_VERSION, "metadata": {}, "items": members})
    };
    let mut response = match table {
        Some(form) => reply(form.content_type, form.encode(to_table(&members))),
        None => reply(JSON, plain.to_string()),
    };
    if let Sharing::Failing(why) = sharing {
        response
            .headers_mut()
            .insert(header::WARNING, warning::to_header(&format!("held answers are not shared: {why}")));
    }
    Ok(response)
}

impl FleetMember {
    fn new(metadata: Metadata, status: Status) -> Self {
        Self { kind: KIND, api_version: API_VERSION, metadata, status }
    }

    fn listed(spec: &MemberSpec) -> Self {
        let server = spec.server().map(ToString::to_string);
        Self::new(
            Metadata { name: spec.name.to_string(), labels: spec.labels.clone(), creation_timestamp: None },
            Status { source: spec.source, origin: spec.origin.clone(), server, ..Status::default() },
        )
    }

    fn admitted(entry: &Entry, cluster: &Cluster, held_for: Option<Duration>) -> Self {
        let Self { metadata, status, .. } = Self::listed(&entry.spec);
        let health = entry.member.summary();
        let last_error = health.last_error.map(|(at, failure)| LastError {
            time: Timestamp::ago(at.elapsed()),
            cause: failure.cause.name(),
            message: failure.to_string(),
        });
        let duplicate_of = (cluster.name != entry.spec.name).then(|| cluster.name.to_string());
        let trouble = last_error.as_ref().map(|error| error.message.clone());
        let (state, reason) = match (&entry.spec.endpoint, &duplicate_of, health.condition) {
            (Err(failure), ..) if failure.cause == Cause::NotReady => {
                (State::Failed, Some(failure.to_string()))
            }
            (Err(failure), ..) => (State::Refused, Some(failure.to_string())),
            (_, Some(first), _) => {
                let doubt = cluster.presumption.map(|presumption| {
                    format!(
                        "; that is presumed since {}, so mark it distinct if it is another cluster",
                        presumption.reason()
                    )
                });
                let doubt = doubt.unwrap_or_default();
                (State::Duplicate, Some(format!("a duplicate of {first}, so the two count once{doubt}")))
            }
            (.., Condition::Failed) => (State::Failed, trouble),
            (.., Condition::Degraded) => (State::Degraded, trouble),
            (.., Condition::Ready) if health.last_success.is_none() || !entry.facts.is_current => {
                (State::Pending, Some("not reached yet".into()))
            }
            (.., Condition::Ready) => (State::Ready, None),
        };
        let held_for = held_for.filter(|_| duplicate_of.is_none());
        let advice = held_for.filter(|age| *age >= LONG_HOLD).map(|age| long_hold_advice(&cluster.name, age));
        let reason = reason.into_iter().chain(advice).reduce(|cause, advice| format!("{cause}; {advice}"));
        let drained = cluster.is_drained();
        let reason = reason.or_else(|| drained.then(|| "it is drained of every FleetWorkload".into()));
        let apis = entry.facts.apis.iter().filter_map(|(api, service)| match service {
            Service::Serving(serving) => {
                Some(ServedApi { name: api.name(), version: serving.version, hub: serving.is_nested })
            }
            _ => None,
        });
        let status = Status {
            cluster_uid: entry.facts.uid.as_deref().map(str::to_owned),
            state,
            reason,
            duplicate_of,
            drained,
            apis: apis.collect(),
            absent_values: health.absent_values,
            held_since: held_for.map(Timestamp::ago),
            latency: health.latency.map(|latency| format!("{}ms", latency.as_micros().div_ceil(1000))),
            last_success_time: health.last_success.map(|at| Timestamp::ago(at.elapsed())),
            last_error,
            ..status
        };
        Self::new(Metadata { creation_timestamp: Some(entry.member.counters().since), ..metadata }, status)
    }

    fn refused(Refusal { spec, name, failure, .. }: &Refusal) -> Self {
        let mut member = Self::listed(spec);
        (member.metadata.name, member.status.reason) = (name.to_string(), Some(failure.to_string()));
        member
    }

    fn excluded(spec: &MemberSpec, is_name_free: bool) -> Self {
        let mut member = Self::listed(spec);
        if !is_name_free {
            member.metadata.name = format!("{}.excluded-{}", spec.name, Digest::of(&spec.origin).short(4));
        }
        member.status.state = State::Excluded;
        member.status.reason = Some("it is marked as excluded, so it is neither asked nor missed".into());
        member
    }

    fn unloaded(Unloaded { name, source, origin, failure }: &Unloaded) -> Self {
        Self::new(
            Metadata { name: name.to_string(), ..Metadata::default() },
            Status { source, origin: origin.clone(), reason: Some(failure.to_string()), ..Status::default() },
        )
    }
}

fn to_table(members: &[FleetMember]) -> Table {
    let narrow = ["Source", "State", "APIs", "Latency", "Last Success", "Held", "Reason"].map(Column::new);
    let wide = ["Server", "Origin", "Last Error", "Absent Values", "Sharing"].map(Column::wide);
    let ago = |time: Timestamp| format!("{} ago", duration::age(time.age()));
    let rows = members.iter().map(|member| {
        let status = &member.status;
        let apis = status.apis.iter().map(|api| api.name).collect::<Vec<_>>().join(",");
        let cells = [
            Some(member.metadata.name.clone()),
            Some(status.source.into()),
            Some(format!("{:?}", status.state)),
            Some(apis).filter(|apis| !apis.is_empty()),
            status.latency.clone(),
            status.last_success_time.map(ago),
            status.held_since.map(|since| duration::age(since.age())),
            status.reason.clone(),
            status.server.clone(),
            Some(status.origin.clone()),
            status.last_error.as_ref().map(|error| format!("{}: {}", ago(error.time), error.message)),
            Some(status.absent_values.to_string()),
            Some(status.sharing.into()),
        ];
        Row { cells: cells.map(|cell| cell.unwrap_or_else(|| "<none>".into())).into(), object: json!(member) }
    });
    Table { columns: [Column::name()].into_iter().chain(narrow).chain(wide).collect(), rows: rows.collect() }
}
