//! Writing the Events. Their names follow from what they say, so replicas that have the same news write it once.

use std::time::Duration;

use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use serde_json::{Value, json};

use crate::base::digest::Digest;
use crate::base::moment::Moment;
use crate::cluster::hub::{self, HubError};
use crate::cluster::objects::Key;
use crate::model::answer::Coverage;
use crate::providers::outcomes::Verdict;

/// The same news from longer ago than this was of another outage, or is due for a reminder.
const RECENT: Duration = Duration::from_mins(5);
/// Leaves room for the suffix in an object's 253.
const MAX_PREFIX_LENGTH: usize = 200;

/// Tries at an Event, by `reason` and `result`.
pub type Written = Family<[(&'static str, &'static str); 2], Counter>;

pub struct Publisher {
    pub hub: kube::Client,
    /// This replica.
    pub instance: String,
    pub written: Written,
}

/// One HPA's Events.
struct Board<'a> {
    events: kube::Api<Event>,
    hpa: &'a Key,
    uid: &'a str,
    now: Moment,
}

impl Publisher {
    /// `since_last` is the time since this replica last told the HPA anything.
    pub(super) async fn publish(
        &self,
        (hpa, uid): (&Key, &str),
        verdict: &Verdict,
        since_last: Option<Duration>,
    ) -> Result<(), HubError> {
        let (r#type, reason) = match verdict.coverage {
            Coverage::Whole => ("Normal", "FleetMetricsWhole"),
            Coverage::Held => ("Warning", "FleetMetricsHeld"),
            Coverage::Short => ("Warning", "FleetMetricsShort"),
        };
        let board = Board {
            events: kube::Api::namespaced(self.hub.clone(), &hpa.namespace),
            hpa,
            uid,
            now: Moment::now(),
        };
        let mut event = Event {
            type_: Some(r#type.into()),
            reason: Some(reason.into()),
            note: Some(verdict.text.clone()),
            action: Some("ServeMetrics".into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(env!("CARGO_PKG_NAME").into()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        };
        event.metadata.name = Some(board.name_for(verdict));
        let regarding = event.regarding.insert(<_>::default());
        (regarding.api_version, regarding.kind) =
            (Some("autoscaling/v2".into()), Some("HorizontalPodAutoscaler".into()));
        (regarding.namespace, regarding.name, regarding.uid) =
            (Some(hpa.namespace.clone()), Some(hpa.name.clone()), Some(uid.into()));

        let result = match hub::call_once(Box::pin(board.events.create(&PostParams::default(), &event))).await
        {
            Err(error) if error.is_conflict() => board.repeat(verdict, since_last).await,
            created => created.map(|_| "written"),
        };
        self.written
            .get_or_create(&[("reason", reason), ("result", *result.as_ref().unwrap_or(&"failed"))])
            .inc();
        result.map(drop)
    }
}

impl Board<'_> {
    fn name_for(&self, verdict: &Verdict) -> String {
        let prefix: String = self.hpa.name.chars().take(MAX_PREFIX_LENGTH).collect();
        let suffix = Digest::of(format!("{}{}", self.uid, verdict.event_key(self.now))).short(8);
        format!("{}.{suffix}", prefix.trim_end_matches(['.', '-']))
    }

    /// An empty patch changes nothing and returns the Event, so we need no right to read everybody's.
    async fn patch(&self, verdict: &Verdict, patch: Value) -> Result<Event, HubError> {
        let (name, patch) = (self.name_for(verdict), Patch::Merge(patch));
        hub::call_once(Box::pin(self.events.patch(&name, &PatchParams::default(), &patch))).await
    }

    /// Counts an Event once more, unless another replica has just told this very news.
    async fn repeat(
        &self,
        verdict: &Verdict,
        since_last: Option<Duration>,
    ) -> Result<&'static str, HubError> {
        let (found, now) = (self.patch(verdict, json!({})).await?, Timestamp::now());
        let told_at = last_time(&found);
        let mut is_told = told_at > now.checked_sub(since_last.unwrap_or(RECENT).min(RECENT)).ok();
        if is_told && verdict.coverage != Coverage::Whole {
            is_told = match self.patch(&Verdict::of_all(Vec::new()), json!({})).await {
                Err(error) if error.is_not_found() => true,
                whole => last_time(&whole?) < told_at,
            };
        }
        if is_told {
            return Ok("duplicate");
        }
        let count = found.series.map_or(1, |series| series.count).saturating_add(1);
        let patch = json!({"metadata": {"resourceVersion": found.metadata.resource_version},
                           "series": {"count": count, "lastObservedTime": MicroTime(now)}});
        match self.patch(verdict, patch).await {
            Err(error) if error.is_conflict() => Ok("duplicate"),
            patched => patched.map(|_| "written"),
        }
    }
}

fn last_time(event: &Event) -> Option<Timestamp> {
    event
        .series
        .as_ref()
        .map(|series| &series.last_observed_time)
        .or(event.event_time.as_ref())
        .map(|at| at.0)
}
