//! The minimum of a member's own HPA or ScaledObject: whose it is, setting it, and handing it back.
//!
//! One patch changes the minimum and its marks together, on condition that the object is as it was read. So the object
//! alone always tells what its own minimum is.

use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::base::label::INSTALLATION_LABEL;
use crate::cluster::objects::{ApiServer, Collection, FIELD_MANAGER, Key, Object, Written};
use crate::model::answer::{Cause, Failure};
use crate::scaling::hpa::Target;
use crate::scaling::placement::Bounds;

const OWN_MINIMUM: &str = "fleetmetrics.dev/own-min-replicas";
/// The minimum that we wrote. Any other is someone else's.
const SET_MINIMUM: &str = "fleetmetrics.dev/min-replicas";
/// KEDA's.
const DEFAULT_MAXIMUM: u32 = 100;
/// Its controller writes its status every few seconds.
const TRIES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalerKind {
    Hpa,
    ScaledObject,
}

/// The fields that we use of both kinds.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Scaler {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: Labels,
    annotations: Annotations,
    owner_references: KedaOwner,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
struct Labels {
    #[serde(rename = "fleetmetrics.dev/installation")]
    installation: Option<String>,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
struct Annotations {
    #[serde(rename = "fleetmetrics.dev/own-min-replicas")]
    own: Option<String>,
    #[serde(rename = "fleetmetrics.dev/min-replicas")]
    set: Option<String>,
    #[serde(rename = "autoscaling.keda.sh/paused")]
    paused: Option<String>,
    #[serde(rename = "autoscaling.keda.sh/paused-replicas")]
    paused_replicas: Option<String>,
    #[serde(rename = "autoscaling.keda.sh/paused-scale-out")]
    paused_scale_out: Option<String>,
}

/// The name of the ScaledObject that owns an HPA.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "Option<Vec<Target>>")]
struct KedaOwner(Option<String>);

impl From<Option<Vec<Target>>> for KedaOwner {
    fn from(owners: Option<Vec<Target>>) -> Self {
        Self(owners.into_iter().flatten().find(|owner| owner.kind == "ScaledObject").map(|owner| owner.name))
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scale_target_ref: Target,
    #[serde(alias = "minReplicaCount")]
    min_replicas: Option<u32>,
    #[serde(alias = "maxReplicaCount")]
    max_replicas: Option<u32>,
    idle_replica_count: Option<i64>,
}

impl Object for Scaler {
    const IS_OPTIONAL: bool = true;
    const IS_TENANTS: bool = true;
}

impl ScalerKind {
    pub const ALL: [Self; 2] = [Self::Hpa, Self::ScaledObject];

    pub fn collection(self, namespace: Option<&str>) -> Collection {
        match self {
            Self::Hpa => Collection::new("autoscaling/v2", namespace, "horizontalpodautoscalers"),
            Self::ScaledObject => Collection::new("keda.sh/v1alpha1", namespace, "scaledobjects"),
        }
    }

    /// Those whose minimums this installation has set, or with `None` any.
    pub fn marked(self, namespace: Option<&str>, mark: Option<&str>) -> Collection {
        let selector = mark.map_or(INSTALLATION_LABEL.into(), |mark| format!("{INSTALLATION_LABEL}={mark}"));
        self.collection(namespace).with_labels(&selector)
    }
}

impl Scaler {
    pub fn target(&self, kind: ScalerKind) -> Target {
        let mut target = self.spec.scale_target_ref.clone();
        if target.kind.is_empty() && kind == ScalerKind::ScaledObject {
            target.kind = "Deployment".into();
        }
        target
    }

    /// KEDA copies a ScaledObject's labels and annotations to its HPA, where they mean nothing.
    pub fn scaled_object(&self) -> Option<&str> {
        self.metadata.owner_references.0.as_deref()
    }

    fn minimum(&self, kind: ScalerKind) -> u32 {
        self.spec.min_replicas.unwrap_or(u32::from(kind == ScalerKind::Hpa))
    }

    /// `None` if it has no minimum of ours.
    fn recorded_minimum(&self, kind: ScalerKind) -> Option<u32> {
        let Annotations { own, set, .. } = &self.metadata.annotations;
        let is_ours = set.as_ref().is_none_or(|set| set.parse() == Ok(self.minimum(kind)));
        own.as_ref().filter(|_| is_ours)?.trim().parse().ok()
    }

    pub fn own_minimum(&self, kind: ScalerKind) -> u32 {
        self.recorded_minimum(kind).unwrap_or(self.minimum(kind)).min(self.maximum())
    }

    fn maximum(&self) -> u32 {
        self.spec.max_replicas.unwrap_or(DEFAULT_MAXIMUM)
    }

    /// For the installation with this `mark`. The error is why it would not keep to a minimum.
    pub fn bounds(&self, kind: ScalerKind, mark: &str) -> Result<Bounds, &'static str> {
        let Metadata { labels, annotations, .. } = &self.metadata;
        // KEDA takes a value that it cannot read for true.
        let is_on = |flag: &Option<String>| {
            flag.as_ref().is_some_and(|it| !["0", "f", "false"].contains(&&*it.to_lowercase()))
        };
        let is_paused = annotations.paused_replicas.is_some()
            || is_on(&annotations.paused)
            || is_on(&annotations.paused_scale_out);
        match kind {
            ScalerKind::Hpa if self.scaled_object().is_some() => {
                Err("belongs to a ScaledObject that the hub cannot read")
            }
            ScalerKind::ScaledObject if is_paused => Err("is paused"),
            ScalerKind::ScaledObject if self.spec.idle_replica_count.is_some() => {
                Err("has idleReplicaCount, and so ignores its minimum while it is idle")
            }
            _ => Ok(Bounds {
                minimum: self.minimum(kind),
                own_minimum: self.own_minimum(kind),
                maximum: self.maximum(),
                is_marked: labels.installation.as_deref() == Some(mark)
                    && self.recorded_minimum(kind).is_some(),
            }),
        }
    }

    /// With a minimum and our mark it sets that. Without, it hands the own minimum back.
    fn patch(&self, kind: ScalerKind, wanted: Option<(u32, &str)>) -> Value {
        let own = self.own_minimum(kind);
        let minimum = wanted.map_or(own, |(count, _)| count.clamp(own, self.maximum()));
        let [own_text, set_text] = [own, minimum].map(|count| wanted.map(|_| count.to_string()));
        let field = if kind == ScalerKind::Hpa { "minReplicas" } else { "minReplicaCount" };
        json!({
            "metadata": {"labels": {INSTALLATION_LABEL: wanted.map(|(_, mark)| mark)},
                         "annotations": {OWN_MINIMUM: own_text, SET_MINIMUM: set_text}},
            "spec": {field: minimum},
        })
    }
}

/// Sets one autoscaler's minimum for the installation with this mark, or with `None` hands its own back.
pub async fn write(
    server: &ApiServer,
    kind: ScalerKind,
    key: &Key,
    wanted: Option<(u32, &str)>,
) -> Result<Written, Failure> {
    let path = kind.collection(Some(&key.namespace)).path_of(&[&key.name]);
    for _ in 0..TRIES {
        let Some(object) = server.object::<Value>(path.clone()).await? else { return Ok(Written::Outdated) };
        let mut patch = Scaler::deserialize(&object).map_err(Failure::invalid)?.patch(kind, wanted);
        patch["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        let path = format!("{path}?fieldManager={FIELD_MANAGER}");
        if let done @ Written::Done(_) = server.write_without_echo(Method::PATCH, path, &patch).await? {
            return Ok(done);
        }
    }
    Err(Failure::new(Cause::Status, "it changed each time that it was read"))
}

/// Hands back the minimums of those among `marked` that are not `wanted`. Returns those, and how many stay.
pub async fn hand_back(
    server: &ApiServer,
    (kind, marked): (ScalerKind, &Collection),
    is_wanted: impl Fn(&Key, &Target) -> bool,
) -> Result<(Vec<Key>, usize), Failure> {
    let Some(all) = server.list::<Scaler>(marked).await? else { return Ok(<_>::default()) };
    let (mut done, mut staying, mut failure) = (Vec::new(), 0, None);
    for (key, scaler) in all.iter().filter(|(_, scaler)| scaler.scaled_object().is_none()) {
        if is_wanted(key, &scaler.target(kind)) {
            staying += 1;
        } else {
            // One that cannot be written must not shield the rest.
            match write(server, kind, key, None).await {
                Ok(_) => done.push(key.clone()),
                Err(why) => {
                    failure =
                        Some(Failure::new(Cause::Status, &format!("{}/{}: {why}", key.namespace, key.name)));
                }
            }
        }
    }
    failure.map_or(Ok((done, staying)), Err)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn merge(object: &mut Value, patch: &Value) {
        for (key, value) in patch.as_object().unwrap() {
            match value {
                Value::Object(_) => merge(&mut object[key], value),
                _ => object[key] = value.clone(),
            }
        }
    }

    #[test]
    fn a_scaled_object_that_would_ignore_its_minimum_says_why() {
        let bounds = |annotations: Value, spec: Value| {
            let scaler =
                Scaler::deserialize(json!({"metadata": {"annotations": annotations}, "spec": spec})).unwrap();
            scaler.bounds(ScalerKind::ScaledObject, "us").map(|bounds| (bounds.own_minimum, bounds.maximum))
        };
        assert_eq!(bounds(json!({"autoscaling.keda.sh/paused": "false"}), json!({})), Ok((0, 100)));
        assert_eq!(bounds(json!({}), json!({"minReplicaCount": 2, "maxReplicaCount": 9})), Ok((2, 9)));
        assert_eq!(bounds(json!({"autoscaling.keda.sh/paused-replicas": "0"}), json!({})), Err("is paused"));
        assert!(bounds(json!({}), json!({"idleReplicaCount": 0})).is_err());
    }

    proptest! {
        #![proptest_config(crate::base::testing::seeded())]

        #[test]
        fn the_last_minimum_of_its_owner_comes_back_whatever_was_written_between(steps in prop::collection::vec((0..4u8, 1..30u32), 0..12)) {
            let (kind, mut own) = (ScalerKind::Hpa, 2);
            let mut object = json!({"spec": {"minReplicas": own, "maxReplicas": 20}});
            let mut write = |wanted, by_owner: Option<u32>| {
                let scaler = Scaler::deserialize(&object).unwrap();
                let is_news = by_owner.is_some_and(|count| count != scaler.minimum(kind));
                merge(&mut object, &by_owner.map_or_else(|| scaler.patch(kind, wanted), |count| json!({"spec": {"minReplicas": count}})));
                // Unless we write in between, an owner that goes back to our number cannot be told from us.
                let scaler = Scaler::deserialize(&object).unwrap();
                if is_news {
                    merge(&mut object, &scaler.patch(kind, Some((0, "us"))));
                }
                (is_news, scaler.minimum(kind))
            };
            for (step, count) in steps {
                match step {
                    0 => own = if write(None, Some(count.min(20))).0 { count.min(20) } else { own },
                    1 => prop_assert_eq!(write(None, None).1, own),
                    _ => prop_assert_eq!(write(Some((count, ["us", "another"][usize::from(step % 2)])), None).1, count.clamp(own, 20)),
                }
            }
            prop_assert_eq!(write(None, None).1, own);
        }
    }
}
