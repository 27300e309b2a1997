//! What real adapters, API servers and gateways answer when they have no value, in their own words.

use axum::response::{IntoResponse, Response};
use http::{StatusCode, header};
use serde_json::{Value, json};

const KEDA_PREFIX: &str = "rpc error: code = Unknown desc = error when getting metric values";

#[derive(Clone, Debug)]
pub enum Refusal {
    /// prometheus-adapter does not list the metric, as after a restart while Prometheus is down.
    NoMetric {
        metric: String,
        resource: String,
    },
    /// It lists the metric, but the object has no series or does not exist.
    NoSeries {
        metric: String,
        resource: String,
        name: String,
    },
    /// Its Prometheus fails.
    PrometheusDown,
    /// metrics-server or an API server lacks an object of this resource.
    NoObject {
        resource: String,
        name: String,
    },
    KedaUnnamed,
    KedaNoScaledObject(String),
    KedaNoMetric(String),
    KedaScalerFails(String),
    DatadogNoMetric(String),
    DatadogStale,
    /// kube-aggregator has no such APIService.
    NoApi,
    /// It has one, whose adapter is down.
    ApiUnavailable,
    Unauthorized,
    /// ingress-nginx has no rule for the host.
    IngressDefault,
    TeleportNoCluster,
    RancherNoCluster,
}

impl Refusal {
    pub(super) fn no_metric(metric: &str, resource: &str) -> Self {
        Self::NoMetric { metric: metric.into(), resource: resource.into() }
    }

    pub fn no_series(metric: &str, resource: &str, name: &str) -> Self {
        Self::NoSeries { metric: metric.into(), resource: resource.into(), name: name.into() }
    }
}

fn status(code: StatusCode, reason: Option<&str>, message: &str, details: Option<Value>) -> Response {
    let mut json = json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
                          "message": message, "code": code.as_u16()});
    for (key, value) in [("reason", reason.map(Value::from)), ("details", details)] {
        if let Some(value) = value {
            json[key] = value;
        }
    }
    (code, [(header::CONTENT_TYPE, "application/json")], json.to_string()).into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let not_found =
            |message: &str, details| status(StatusCode::NOT_FOUND, Some("NotFound"), message, details);
        let internal = |cause: &str| {
            let (message, details) =
                (format!("Internal error occurred: {cause}"), json!({"causes": [{"message": cause}]}));
            status(StatusCode::INTERNAL_SERVER_ERROR, Some("InternalError"), &message, Some(details))
        };
        let untyped = |message: &str| status(StatusCode::INTERNAL_SERVER_ERROR, None, message, None);
        let lacks = "the server could not find the metric";
        match self {
            Self::NoMetric { metric, resource } => {
                not_found(&format!("{lacks} {metric} for {resource}"), None)
            }
            Self::NoSeries { metric, resource, name } => {
                not_found(&format!("{lacks} {metric} for {resource} {name}"), None)
            }
            Self::PrometheusDown => internal("unable to fetch metrics"),
            Self::NoObject { resource, name } => not_found(
                &format!("{resource} {name:?} not found"),
                Some(json!({"name": name, "kind": resource})),
            ),
            Self::KedaUnnamed => untyped("scaledObject name is not specified"),
            Self::KedaNoScaledObject(name) => untyped(&format!(
                "{KEDA_PREFIX} error getting scalers ScaledObject.keda.sh {name:?} not found"
            )),
            Self::KedaNoMetric(metric) => {
                untyped(&format!("{KEDA_PREFIX} no matching metrics found for {metric}"))
            }
            Self::KedaScalerFails(metric) => {
                untyped(&format!("{KEDA_PREFIX} metric:{metric} encountered error"))
            }
            Self::DatadogNoMetric(metric) => {
                internal(&format!("DatadogMetric not found for metric name: {metric}"))
            }
            Self::DatadogStale => {
                internal("DatadogMetric is stale, last updated: 2026-01-01 00:00:00 +0000 UTC")
            }
            Self::NoApi => (StatusCode::NOT_FOUND, "404 page not found\n").into_response(),
            Self::ApiUnavailable => {
                (StatusCode::SERVICE_UNAVAILABLE, "service unavailable\n").into_response()
            }
            Self::Unauthorized => {
                status(StatusCode::UNAUTHORIZED, Some("Unauthorized"), "Unauthorized", None)
            }
            Self::IngressDefault => (StatusCode::NOT_FOUND, "default backend - 404").into_response(),
            Self::TeleportNoCluster => not_found("Kubernetes cluster \"west\" not found", None),
            Self::RancherNoCluster => {
                let json = json!({"Code": {"Code": "NotFound", "Status": 404}, "Message": "no such cluster"});
                (StatusCode::NOT_FOUND, json.to_string()).into_response()
            }
        }
    }
}
