//! Which path leads where.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use http::HeaderValue;
use serde_json::json;

use super::accept::negotiate;
use super::admitted::Admitted;
use super::probes::Probe;
use super::{ApiError, JSON, Server, members, reply};
use crate::base::moment::Moment;
use crate::model::answer::{COVERAGE_HEADER, Coverage};
use crate::model::query::{Api, Via};

#[derive(Clone, Copy)]
pub(super) enum Route<'a> {
    /// Below a metrics API's version. With nothing below it, that version's discovery.
    Metrics {
        api: Api,
        version: &'static str,
        rest: &'a [&'a str],
    },
    /// `fleetmembers`, or the one with this name.
    Members(Option<&'a str>),
    /// Below `/apis`.
    Discovery(&'a [&'a str]),
    /// Below `/openapi`.
    OpenApi(&'a [&'a str]),
    /// With the name of one check, or none for all.
    Probe(Probe, Option<&'a str>),
    Version,
    Prometheus,
    Unknown,
}

impl<'a> Route<'a> {
    pub fn find(path: &'a [&'a str], served: &[Api]) -> Self {
        match path {
            ["apis", group, version, rest @ ..]
                if let Some(api) = Api::of_group(group).filter(|api| served.contains(api))
                    && let Some(version) = api.version(version) =>
            {
                Self::Metrics { api, version, rest }
            }
            ["apis", members::GROUP, members::VERSION, members::RESOURCE, name @ ..] if name.len() <= 1 => {
                Self::Members(name.first().copied())
            }
            ["apis", rest @ ..] if rest.len() <= 2 => Self::Discovery(rest),
            ["openapi", rest @ ..] => Self::OpenApi(rest),
            ["version"] => Self::Version,
            ["metrics"] => Self::Prometheus,
            [name, check @ ..] if let Some(probe) = Probe::named(name).filter(|_| check.len() <= 1) => {
                Self::Probe(probe, check.first().copied())
            }
            _ => Self::Unknown,
        }
    }

    /// The `api` label in our own metrics.
    pub fn label(self) -> &'static str {
        match self {
            Self::Metrics { rest: [], .. } | Self::Discovery(_) | Self::OpenApi(_) | Self::Version => {
                "discovery"
            }
            Self::Metrics { api, .. } => api.name(),
            Self::Members(_) => members::RESOURCE,
            Self::Probe(..) => "probe",
            Self::Prometheus | Self::Unknown => "other",
        }
    }
}

impl Server {
    pub(super) async fn respond(
        self: &Arc<Self>,
        route: Route<'_>,
        request: Admitted<'_>,
    ) -> Result<Response, ApiError> {
        match route {
            Route::Metrics { api, version, rest } => {
                let via = Via::onward(request.headers, &self.fleet.settings.id)?;
                let answered = match rest {
                    [] => self.discovery.load().serve(&[api.group(), version], request.headers),
                    _ => self.answer(api, version, rest, via, request).await,
                };
                let mut response = match answered {
                    Err(error) if error.limit.is_some() => return Err(error),
                    other => other.into_response(),
                };
                // Even a 404 has the header, since it is how a hub above tells us from an adapter.
                if response.status().is_success() || response.status() == http::StatusCode::NOT_FOUND {
                    let whole = HeaderValue::from_static(Coverage::Whole.name());
                    response.headers_mut().entry(COVERAGE_HEADER).or_insert(whole);
                }
                Ok(response)
            }
            Route::Members(name) => {
                let holds = self.fleet.cache.holds(Moment::now());
                members::serve(&*self.ready_roster()?, (&self.fleet.sharing.state(), &holds), name, &request)
            }
            Route::Discovery(path) => {
                Via::onward(request.headers, &self.fleet.settings.id)?;
                self.discovery.load().serve(path, request.headers)
            }
            Route::OpenApi(path) => self.openapi.serve(path, request.headers),
            Route::Probe(probe, check) => self.probe(probe, check, &request.params),
            Route::Version => negotiate(request.headers, &[]).map(|_| version()),
            Route::Prometheus => Arc::clone(self).scrape().await,
            Route::Unknown => Err(ApiError::no_such_route()),
        }
    }
}

fn version() -> Response {
    let about = json!({
        "major": env!("CARGO_PKG_VERSION_MAJOR"),
        "minor": env!("CARGO_PKG_VERSION_MINOR"),
        "gitVersion": concat!("v", env!("CARGO_PKG_VERSION")),
        "gitCommit": "", "gitTreeState": "", "buildDate": "", "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
    });
    reply(JSON, about.to_string())
}
