//! What else scales the targets of a namespace in a member.

use serde::{Deserialize, Serialize};

use crate::cluster::objects::{ApiServer, Collection, Mirror, Object, Objects, State};
use crate::fleet::watches::replicas::Autoscaler;
use crate::model::answer::{Cause, Failure};
use crate::scaling::hpa::Target;
use crate::scaling::placement::Rival;

#[derive(PartialEq, Deserialize, Serialize)]
pub(super) struct ScaledObject {
    spec: Spec,
}

#[derive(PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
}

impl Object for ScaledObject {
    const IS_OPTIONAL: bool = true;
}

/// KEDA deletes the HPA of one that is paused, so they are watched too.
pub(super) struct ScaledObjects {
    pub mirror: Mirror<ScaledObject>,
    /// As last listed, since trouble with KEDA's CRD is none of the member's. `None` before the first try has ended.
    known: Option<Result<Vec<(Target, Rival)>, Failure>>,
}

impl ScaledObjects {
    pub fn start(server: &ApiServer, namespace: &str) -> Self {
        let collection = Collection::new("keda.sh/v1alpha1", Some(namespace), "scaledobjects");
        Self { mirror: Mirror::start(server.clone(), collection), known: None }
    }

    /// Returns whether there was news.
    pub fn refresh(&mut self) -> bool {
        if !self.mirror.has_changed() {
            return false;
        }
        let known = &mut self.known;
        self.mirror.read(|state| match state {
            State::Loading => {}
            State::Failed(_) if matches!(known, Some(Ok(_))) => {}
            // A role without the right to them leaves the member usable, and doctor reports it.
            State::Absent | State::Failed(Failure { status: Some(403), .. }) => *known = Some(Ok(Vec::new())),
            State::Failed(failure) if failure.status.is_none() && failure.cause != Cause::Status => {
                *known = Some(Err(failure.clone()));
            }
            State::Failed(failure) => {
                *known = Some(Err(Failure::new(
                    Cause::Configuration,
                    &format!("cannot list ScaledObjects: {failure}"),
                )));
            }
            State::Current(all) => {
                let all = all.iter().map(|(key, object)| {
                    let mut target = object.spec.scale_target_ref.clone();
                    if target.kind.is_empty() {
                        target.kind = "Deployment".into();
                    }
                    (target, Rival::ScaledObject(key.name.as_str().into()))
                });
                *known = Some(Ok(all.collect()));
            }
        });
        true
    }

    /// `None` while they are being listed. A ScaledObject is named before the HPA that it has made.
    pub fn rival_of(
        &self,
        target: &Target,
        hpas: Option<&Objects<Autoscaler>>,
    ) -> Option<Result<Option<Rival>, Failure>> {
        let rival = |known: &Vec<(Target, Rival)>| {
            let scaled_object = known.iter().find(|(scaled, _)| scaled.is_same(target));
            scaled_object.map(|(_, rival)| rival.clone()).or_else(|| {
                let (key, _) = hpas?.iter().find(|(_, hpa)| hpa.target().is_same(target))?;
                Some(Rival::Hpa(key.name.as_str().into()))
            })
        };
        Some(self.known.as_ref()?.as_ref().map(rival).map_err(Clone::clone))
    }
}
