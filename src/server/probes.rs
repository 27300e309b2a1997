//! `/healthz`, `/livez` and `/readyz`. No check looks at members' health: restarting us would not mend them.

use std::sync::atomic::Ordering;

use axum::response::Response;
use http::StatusCode;

use super::{ApiError, Server, reply};
use crate::model::query::Params;
use crate::providers::Provider;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probe {
    Healthz,
    Livez,
    Readyz,
}

impl Probe {
    fn name(self) -> &'static str {
        match self {
            Self::Healthz => "healthz",
            Self::Livez => "livez",
            Self::Readyz => "readyz",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Healthz, Self::Livez, Self::Readyz].into_iter().find(|probe| probe.name() == name)
    }
}

impl Server {
    /// Answers in the API server's text format.
    pub(super) fn probe(
        &self,
        probe: Probe,
        only: Option<&str>,
        params: &Params,
    ) -> Result<Response, ApiError> {
        let mut checks = vec![("ping", None)];
        if probe == Probe::Readyz {
            checks.push(("members", (!self.is_ready()).then_some("not every member has been tried yet")));
            for (name, problem) in self.providers.own().filter_map(Provider::readiness) {
                match checks.iter_mut().find(|(known, _)| *known == name) {
                    Some((_, known)) => *known = known.or(problem),
                    None => checks.push((name, problem)),
                }
            }
            checks.push((
                "shutdown",
                self.is_stopping.load(Ordering::Relaxed).then_some("the server is stopping"),
            ));
        }
        checks.retain(|(name, _)| only.is_none_or(|only| only == *name));
        if checks.is_empty() {
            return Err(ApiError::no_such_route());
        }
        checks.retain(|(name, _)| !params.all("exclude").any(|excluded| excluded == *name));
        let has_passed = checks.iter().all(|(_, problem)| problem.is_none());
        let lines = checks.iter().map(|(name, problem)| {
            problem
                .map_or_else(|| format!("[+]{name} ok\n"), |problem| format!("[-]{name} failed: {problem}\n"))
        });
        let verdict = format!("{} check {}\n", probe.name(), if has_passed { "passed" } else { "failed" });
        let text: String = if has_passed && params.get("verbose").is_none() {
            "ok".into()
        } else {
            lines.chain([verdict]).collect()
        };
        let mut response = reply("text/plain; charset=utf-8", text);
        *response.status_mut() = if has_passed { StatusCode::OK } else { StatusCode::INTERNAL_SERVER_ERROR };
        Ok(response)
    }
}
