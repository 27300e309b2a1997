//! The selector of an autoscaler's pods. For an HPA, it is in its target's scale subresource.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::label::REVISION_LABEL;
use crate::base::selector::{Requirement, Selector};
use crate::cluster::objects::ApiServer;
use crate::fleet::watches::scale::{Scale, Served};
use crate::model::answer::{Cause, Failure};
use crate::scaling::hpa::Target;

/// A subresource cannot be watched. Selectors rarely change, and the HPA controller itself looks every 15 s.
const KEPT_FOR: Duration = Duration::from_secs(10);
/// So that a burst of pods' events causes no burst of failing calls.
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(1);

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
                let found = Box::pin(selector(target, server, namespace)).await;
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

/// `None` if the target does not exist.
async fn selector(target: &Target, server: &ApiServer, namespace: &str) -> Result<Option<Selector>, Failure> {
    let unusable = |why| Failure::new(Cause::Configuration, &format!("its HPA's target {why}"));
    if !target.is_possible() {
        return Err(unusable("has an impossible name or apiVersion"));
    }
    let scale: Option<Scale> = match target.find(server, namespace).await? {
        Served::Not => return Err(unusable("is of a kind that it does not serve")),
        Served::WithoutScale => None,
        Served::At(path) => server.object(path).await?,
    };
    scale
        .map(|scale| scale.selector().ok_or_else(|| unusable("has no valid selector in its scale")))
        .transpose()
}
