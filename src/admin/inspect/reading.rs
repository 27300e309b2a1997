//! One metric as an autoscaler gets it, beside each member's part in it. These types are the `-o json` output.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;

use super::backend::{Answered, Backend};
use crate::base::duration;
use crate::base::quantity::Quantity;
use crate::base::selector::{Requirement, Selector};
use crate::base::timestamp::Timestamp;
use crate::model::answer::{FailedMember, SomeMembers};
use crate::model::query::{
    Api, MEMBER_LABEL, MERGE_LABEL, MergeRule, ON_FAILURE_LABEL, ORIGIN_LABEL, OnFailure, STATE_LABEL,
    encode_path,
};
use crate::providers::windows::PromQl;
use crate::scaling::hpa::MetricRequest;

/// A query to make.
#[derive(Clone)]
pub struct Ask {
    pub request: MetricRequest,
    /// For resource metrics: the resource, and the container unless it is all of them.
    pub usage: Option<(String, Option<String>)>,
    /// What members are asked in place of the route, which then only names the result.
    pub promql: Option<Arc<PromQl>>,
}

impl Ask {
    pub(super) const PROMQL_OBJECT: &str = "promql";

    pub fn of_promql(promql: Arc<PromQl>, options: Selector) -> Self {
        let route = ["namespaces", &promql.namespace, "expressions", Self::PROMQL_OBJECT, "value"];
        let ask = MetricRequest::new(Api::Custom, &route, options).into();
        Self { promql: Some(promql), ..ask }
    }

    /// Sets one of our reserved labels, in place of any value that it has.
    #[must_use]
    pub fn with_option(mut self, label: &str, value: &str) -> Self {
        self.request.selector.take(|key| key == label);
        self.request.selector.extend([Requirement::equals(label, value)]);
        self
    }

    pub(super) fn url(&self) -> String {
        format!("{}?{}", encode_path(&self.request.segments()), self.request.params())
            .trim_end_matches('?')
            .to_owned()
    }
}

impl From<MetricRequest> for Ask {
    fn from(request: MetricRequest) -> Self {
        Self { request, usage: None, promql: None }
    }
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reading {
    pub members: Vec<Part>,
    pub merged: Vec<Merged>,
    /// `None` where values are not merged, or the query failed.
    pub rule: Option<&'static str>,
    pub warnings: Vec<String>,
    pub notes: Vec<String>,
    /// Whether the replica that answered shares its held answers, if it says.
    pub sharing: Option<String>,
    /// Why an autoscaler gets no value.
    pub error: Option<String>,
    /// The members that have no value, and are not missed for that.
    pub without_value: Option<SomeMembers>,
    /// Another provider on the hub answered, which knows nothing of the fleet.
    #[serde(skip)]
    pub is_foreign: bool,
    /// The error may be the caller's alone.
    #[serde(skip)]
    pub is_unread: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub member: String,
    /// Below a nested hub: the member there.
    pub origin: Option<String>,
    pub object: Option<String>,
    pub value: Option<Quantity>,
    /// Of all the values listed, from 0 to 1.
    pub share: Option<f64>,
    pub age_seconds: Option<u64>,
    pub state: State,
    /// In words.
    pub cause: Option<String>,
    /// In one word, as in the metrics' `cause` label.
    pub reason: Option<String>,
}

impl Part {
    /// The member, and below a nested hub the member there.
    pub fn source(&self) -> String {
        self.origin.as_ref().map_or_else(|| self.member.clone(), |origin| format!("{}/{origin}", self.member))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Fresh,
    Held,
    Missing,
}

impl State {
    fn of(failed: &FailedMember) -> Self {
        if failed.held_age.is_some() { Self::Held } else { Self::Missing }
    }
}

#[derive(Serialize)]
pub struct Merged {
    pub object: String,
    pub value: Quantity,
    /// These two tell whether a pod's CPU is still that of starting up.
    #[serde(skip)]
    pub timestamp: Option<Timestamp>,
    #[serde(skip)]
    pub window: Option<Duration>,
}

/// What the three APIs' items have in common.
struct Point<'a> {
    object: &'a str,
    value: Quantity,
    timestamp: Option<Timestamp>,
    window: Option<Duration>,
    labels: &'a Value,
}

impl Reading {
    pub fn failed(error: &anyhow::Error) -> Self {
        Self { error: Some(format!("{error:#}")), is_unread: true, ..Self::default() }
    }

    /// Makes the query as it is, and again unmerged. Sent together, the two mostly share their calls to members.
    pub async fn take(backend: &Backend, ask: &Ask) -> anyhow::Result<Self> {
        let unmerged = ask.clone().with_option(MERGE_LABEL, MergeRule::None.name());
        let (whole, mut parts) = tokio::try_join!(backend.ask(ask), backend.ask(&unmerged))?;
        if whole.list.is_err() && parts.list.is_err() {
            // Under `fail` there are no parts to see, and they are what tells who is to blame.
            parts = backend.ask(&unmerged.with_option(ON_FAILURE_LABEL, OnFailure::Skip.name())).await?;
        }
        let mut reading =
            Self { notes: backend.notes(ask), error: whole.list.clone().err(), ..Self::default() };
        (reading.merged, reading.is_unread) = (merged(ask, &whole)?, whole.is_refused);
        if reading.merged.is_empty() {
            let nobody =
                if whole.is_foreign { "the hub's provider has no value" } else { "no member has a value" };
            reading.error.get_or_insert_with(|| nobody.into());
        }
        if whole.is_foreign {
            let group = ask.request.api.group();
            reading.warnings.push(format!(
                "the hub's {group} is not served by fleet-metrics, so this is not the fleet's value"
            ));
            return Ok(Self { is_foreign: true, ..reading });
        }
        reading.rule = whole.rule.filter(|_| ask.request.api != Api::Resource).map(MergeRule::name);
        reading.add_parts(ask, &whole, &parts);
        // The two replies can differ, and what the real one says of a member must not go unmentioned.
        let is_shown = |failed: &FailedMember| {
            reading.members.iter().any(|part| part.member == failed.member && part.state == State::of(failed))
        };
        let unexplained = whole.details.failed.iter().filter(|failed| !is_shown(failed));
        let remarks = whole.details.remarks.iter().cloned().chain(caveats(ask, &whole));
        reading.warnings = unexplained.map(FailedMember::warning).chain(remarks).collect();
        let is_counted = |hub: &str| reading.members.iter().any(|part| part.member == hub);
        reading.warnings.extend(backend.nested_hub_among_members(ask.request.api, is_counted));
        reading.without_value = whole.details.without_value;
        reading.add_sharing(whole.details.sharing.or(parts.details.sharing));
        Ok(reading)
    }

    /// That it works is worth a line only while a member depends on it.
    fn add_sharing(&mut self, sharing: Option<String>) {
        let is_holding = self.members.iter().any(|part| part.state == State::Held);
        match sharing.as_deref() {
            Some("failing") => self.warnings.push(
                "the server cannot share held answers, so another replica would not have them; kubectl get fleetmembers says why".into(),
            ),
            Some("working") if is_holding => self.notes.push("held answers are shared with the server's other replicas".into()),
            Some("off") if is_holding => self.notes.push("held answers are not shared, so another replica may lack them".into()),
            _ => {}
        }
        self.sharing = sharing;
    }

    fn add_parts(&mut self, ask: &Ask, whole: &Answered, unmerged: &Answered) {
        // The real reply goes first: a nested hub is held for that query, and seldom for the unmerged one.
        let failures = || whole.details.failed.iter().chain(&unmerged.details.failed);
        let mut points = points(ask, unmerged);
        // An absent value is held when unmerged, but not in a mean, a maximum or a minimum.
        let is_left_out =
            |member: &Value| whole.details.failed.iter().any(|f| *member == f.member && f.held_age.is_none());
        points
            .retain(|point| point.labels[STATE_LABEL] != "held" || !is_left_out(&point.labels[MEMBER_LABEL]));
        let total: f64 = points.iter().map(|point| point.value.nanos() as f64).sum();
        for Point { object, value, timestamp, labels, .. } in points {
            let member = labels[MEMBER_LABEL].as_str().unwrap_or_default();
            let failed = failures().find(|failed| failed.member == member);
            self.members.push(Part {
                member: member.into(),
                origin: labels[ORIGIN_LABEL].as_str().map(str::to_owned),
                object: Some(object.into()),
                value: Some(value),
                share: (total > 0.0).then(|| value.nanos() as f64 / total),
                age_seconds: timestamp.map(|at| at.age().as_secs()),
                state: if labels[STATE_LABEL] == "held" { State::Held } else { State::Fresh },
                cause: failed.map(|failed| failed.message.clone()),
                reason: failed.and_then(|failed| failed.cause.clone()),
            });
        }
        for failed in failures() {
            if self.members.iter().all(|part| part.member != failed.member) {
                self.members.push(Part {
                    member: failed.member.clone(),
                    origin: None,
                    object: None,
                    value: None,
                    share: None,
                    age_seconds: None,
                    state: State::of(failed),
                    cause: Some(failed.message.clone()),
                    reason: failed.cause.clone(),
                });
            }
        }
    }
}

/// Where an autoscaler would get less from this query than the tables suggest.
fn caveats(ask: &Ask, whole: &Answered) -> Option<String> {
    let listed = whole.list.iter().filter_map(|list| list["items"].as_array()).map(Vec::len).sum::<usize>();
    let lacking = listed.saturating_sub(points(ask, whole).len());
    match (&ask.usage, ask.request.route.last()) {
        (Some((resource, None)), _) if lacking > 0 => {
            Some(format!("{lacking} more pods have no {resource} sample for some container"))
        }
        (Some((resource, Some(container))), _) if lacking > 0 => Some(format!(
            "{lacking} more pods have no {resource} sample for the container {container}; one without it fails the metric"
        )),
        (_, Some(metric)) if ask.request.api == Api::External && *metric != metric.to_lowercase() => {
            Some(format!("an HPA would ask for this metric in lower case, as {}", metric.to_lowercase()))
        }
        _ => None,
    }
}

/// What an autoscaler makes of the reply: it adds up external items, and takes the others one by one.
fn merged(ask: &Ask, whole: &Answered) -> anyhow::Result<Vec<Merged>> {
    let points = points(ask, whole);
    if let (Api::External, Some(first)) = (ask.request.api, points.first()) {
        let value = points.iter().try_fold(Quantity::default(), |sum, point| sum.checked_add(point.value))?;
        return Ok(vec![Merged { object: first.object.into(), value, timestamp: None, window: None }]);
    }
    Ok(points
        .into_iter()
        .map(|Point { object, value, timestamp, window, .. }| Merged {
            object: object.into(),
            value,
            timestamp,
            window,
        })
        .collect())
}

fn points<'a>(ask: &'a Ask, answered: &'a Answered) -> Vec<Point<'a>> {
    let items = answered.list.iter().filter_map(|list| list["items"].as_array()).flatten();
    let quantity = |value: &Value| value.as_str()?.parse::<Quantity>().ok();
    let read = |item: &'a Value| {
        let (object, value, labels) = match (ask.request.api, &ask.usage) {
            (Api::Resource, Some((resource, container))) => {
                let containers = item["containers"].as_array()?.iter();
                let wanted =
                    containers.filter(|found| container.as_ref().is_none_or(|name| found["name"] == **name));
                let usages = wanted.map(|found| quantity(&found["usage"][resource]));
                let total = usages.reduce(|sum, next| sum?.checked_add(next?).ok())?;
                (item["metadata"]["name"].as_str(), total, &item["metadata"]["annotations"])
            }
            (Api::External, _) => (
                ask.request.route.last().map(String::as_str),
                quantity(&item["value"]),
                &item["metricLabels"],
            ),
            _ => {
                let selector = item.get("selector").unwrap_or(&item["metric"]["selector"]);
                (item["describedObject"]["name"].as_str(), quantity(&item["value"]), &selector["matchLabels"])
            }
        };
        let timestamp = item["timestamp"].as_str().and_then(|text| text.parse().ok());
        let window = item["window"].as_str().and_then(|text| duration::parse(text).ok());
        Some(Point { object: object?, value: value?, timestamp, window, labels })
    };
    items.filter_map(read).collect()
}
