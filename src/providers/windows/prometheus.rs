//! One sample from one member's Prometheus, through its API server's service proxy.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::time::Instant;

use super::direct::Direct;
use super::window::{Values, nanos_of};
use crate::cluster::objects::ApiServer;
use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::{Cluster, Fleet};
use crate::model::answer::{Cause, Failure};
use crate::model::promql::{self, Confined, PrometheusService, Refused, Tenancy};

/// Some 20,000 series. An expression should add them up itself.
const MAX_REPLY_SIZE: usize = 4 << 20;

const RANGE_TIMEOUT: Duration = Duration::from_secs(30);

/// What the operator says of members' Prometheus.
#[derive(Clone, Default)]
pub struct PrometheusSettings {
    /// For members that name none of their own.
    pub service: Option<PrometheusService>,
    pub tenancy: Tenancy,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PromQl {
    pub namespace: String,
    pub expression: Confined,
    default_service: Option<PrometheusService>,
}

impl PromQl {
    /// What members' `metrics` patterns are matched against.
    pub(super) const SUBJECT: &str = "prometheus/query";

    pub fn new(text: &str, namespace: &str, settings: &PrometheusSettings) -> Result<Arc<Self>, Refused> {
        let expression = Confined::new(text, &settings.tenancy, namespace)?;
        Ok(Arc::new(Self {
            namespace: namespace.into(),
            expression,
            default_service: settings.service.clone(),
        }))
    }

    pub(super) fn fits(&self, spec: &MemberSpec) -> bool {
        spec.wants(Self::SUBJECT) && spec.covers(Some(&self.namespace))
    }

    /// `None` for an empty vector. A Prometheus that is not there is a failure, since the operator has said that it is.
    pub(super) async fn sample(
        &self,
        fleet: &Fleet,
        cluster: &Cluster,
        direct: &mut Direct,
    ) -> Result<Option<Values>, Failure> {
        let api = fleet.api_of(cluster, |spec| self.fits(spec));
        direct.sample((fleet, cluster), api, |api| self.evaluate(cluster, api)).await
    }

    /// The total in each of these minutes since 1970 that has one.
    pub(super) async fn range(
        &self,
        (fleet, cluster): (&Fleet, &Cluster),
        minutes: &RangeInclusive<i64>,
        direct: &mut Direct,
    ) -> Result<Vec<(i64, f64)>, Failure> {
        let read = async |api: ApiServer| {
            let api = ApiServer { timeout: api.timeout.max(RANGE_TIMEOUT), ..api };
            let url = self.service_of(cluster)?.range_url(&self.expression, minutes, api.timeout);
            let all = ask(&api, url, promql::matrix).await?;
            #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
            let points = all
                .iter()
                .flat_map(|one| &one.points)
                .map(|(at, value)| ((at / 60.0).round() as i64, *value));
            Ok(Some(points.filter(|(minute, _)| minutes.contains(minute)).collect()))
        };
        let api = fleet.api_of(cluster, |spec| self.fits(spec));
        Ok(direct.sample((fleet, cluster), api, read).await?.unwrap_or_default())
    }

    async fn evaluate(&self, cluster: &Cluster, api: ApiServer) -> Result<Option<Values>, Failure> {
        let (url, start) = (self.service_of(cluster)?.url(&self.expression, api.timeout), Instant::now());
        let values = |total| {
            nanos_of(total).map(|nanos| [nanos, 0]).ok_or_else(|| Failure::invalid("its total is too large"))
        };
        let sample = ask(&api, url, promql::sample).await.and_then(|total| total.map(values).transpose());
        if let Some(counters) = cluster.entries.first().map(|entry| entry.member.counters()) {
            match &sample {
                Ok(_) => counters.latency.observe(start.elapsed().as_secs_f64()),
                Err(failure) => _ = counters.failures(failure.cause).inc(),
            }
        }
        sample
    }

    fn service_of(&self, cluster: &Cluster) -> Result<PrometheusService, Failure> {
        let own = cluster.entries.iter().find_map(|entry| entry.spec.prometheus.clone());
        own.or_else(|| self.default_service.clone().map(Ok)).unwrap_or_else(|| {
            let message =
                "PromQL needs --prometheus-service, or the member's own fleetmetrics.dev/prometheus";
            Err(Failure::new(Cause::Configuration, message))
        })
    }
}

async fn ask<T: Send + 'static>(
    api: &ApiServer,
    url: String,
    parse: fn(&[u8]) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let reply = api.proxied(url, MAX_REPLY_SIZE).await.map_err(|failure| match failure.cause {
        Cause::TooLarge => {
            Failure::new(Cause::TooLarge, "its Prometheus's reply is too large: add it up with sum()")
        }
        _ => failure,
    })?;
    if reply.status != StatusCode::OK {
        let refusal = reply.refusal(&api.client);
        return Err(refusal.reworded(&match promql::error_message(&reply.body) {
            Some(said) => {
                format!("its Prometheus answered {}: {}", reply.status.as_u16(), api.client.redact(&said))
            }
            None => format!("the way to its Prometheus {refusal}"),
        }));
    }
    Ok(reply.parse(&api.client, parse).await?.0)
}
