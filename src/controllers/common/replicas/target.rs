//! The selector of an autoscaler's pods. For an HPA, it is in its target's scale subresource.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::base::label::REVISION_LABEL;
use crate::base::selector::{Requirement, Selector};
use crate::cluster::objects::{ApiServer, Collection};
use crate::model::answer::{Cause, Failure};
use crate::model::query::is_safe_segment;

/// A subresource cannot be watched. Selectors rarely change, and the HPA controller itself looks every 15 s.
const KEPT_FOR: Duration = Duration::from_secs(10);
/// So that a burst of pods' events causes no burst of failing calls.
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Target {
    api_version: String,
    kind: String,
    name: String,
}

/// How an autoscaler's pods are found.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pods {
    OfRevision(String),
    Of(Target),
}

/// Remembers the last answer.
#[derive(Default)]
pub(super) struct Selectors(Option<Answer>);

struct Answer {
    target: Target,
    until: Instant,
    selector: Result<Selector, Failure>,
}

impl Selectors {
    pub fn has_tried(&self, pods: &Pods) -> bool {
        matches!((pods, &self.0), (Pods::Of(target), Some(last)) if last.target == *target)
    }

    pub async fn of(
        &mut self,
        pods: &Pods,
        server: &ApiServer,
        namespace: &str,
    ) -> Result<Selector, Failure> {
        let target = match pods {
            Pods::OfRevision(name) => {
                return Ok([Requirement::equals(REVISION_LABEL, name)].into_iter().collect());
            }
            Pods::Of(target) => target,
        };
        let answer = match self.0.take().filter(|last| last.target == *target) {
            Some(last) if Instant::now() < last.until => last,
            last => {
                let found = Box::pin(target.selector(server, namespace)).await;
                let until =
                    Instant::now() + if matches!(found, Ok(Some(_))) { KEPT_FOR } else { FAILURE_KEPT_FOR };
                let gone = || Failure::new(Cause::Configuration, "its HPA's target does not exist");
                let selector =
                    found.and_then(|selector| selector.or_else(|| last?.selector.ok()).ok_or_else(gone));
                Answer { target: target.clone(), until, selector }
            }
        };
        self.0.insert(answer).selector.clone()
    }
}

#[derive(Deserialize)]
struct Discovery {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
}

#[derive(Deserialize)]
struct Scale {
    status: ScaleStatus,
}

#[derive(Deserialize)]
struct ScaleStatus {
    #[serde(default)]
    selector: String,
}

impl Target {
    /// `None` if it does not exist.
    async fn selector(&self, server: &ApiServer, namespace: &str) -> Result<Option<Selector>, Failure> {
        let unusable = |why| Failure::new(Cause::Configuration, &format!("its HPA's target {why}"));
        let api_version = if self.api_version.is_empty() { "v1" } else { &self.api_version };
        if !api_version.splitn(2, '/').chain([self.name.as_str()]).all(is_safe_segment) {
            return Err(unusable("has an impossible name or apiVersion"));
        }
        let collection = |plural: &str| Collection::new(api_version, Some(namespace), plural);
        let discovery: Option<Discovery> = server.object(collection("").discovery_path()).await?;
        let mut resources = discovery.into_iter().flat_map(|discovery| discovery.resources);
        // That also passes over subresources, whose names hold a slash.
        let resource =
            resources.find(|resource| resource.kind == self.kind && is_safe_segment(&resource.name));
        let resource = resource.ok_or_else(|| unusable("is of a kind that it does not serve"))?;
        let Some(Scale { status }) =
            server.object(collection(&resource.name).path_of(&[&self.name, "scale"])).await?
        else {
            return Ok(None);
        };
        // The empty selector would match every pod in the namespace.
        let selector = status.selector.parse().ok().filter(|selector: &Selector| !selector.is_empty());
        selector.map(Some).ok_or_else(|| unusable("has no valid selector in its scale"))
    }
}
