//! What we keep of a pod, and how the HPA controller counts it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::owner::Owner;
use super::trouble::{self, Trouble};
use crate::base::duration;
use crate::base::quantity::Quantity;
use crate::base::timestamp::Timestamp;
use crate::model::answer::{Group, Labels, Load, Sample, resource};

/// The controller's defaults.
const CPU_INITIALIZATION: Duration = Duration::from_mins(5);
const READINESS_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resource {
    Cpu,
    Memory,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(from = "WirePod")]
pub struct Pod {
    pub labels: Labels,
    pub is_terminating: bool,
    pub phase: Phase,
    pub started: Option<Timestamp>,
    /// Its Ready condition, which may be Unknown, and when that last changed.
    pub ready: Option<(Option<bool>, Option<Timestamp>)>,
    pub is_scheduled: bool,
    pub trouble: Option<Arc<Trouble>>,
    pub owner: Owner,
    /// In thousandths, for each [`Resource`]; or the container that has none.
    requests: [Result<i64, Box<str>>; 2],
    /// The requests of each that runs for as long as the pod does.
    containers: Arc<[ContainerRequests]>,
}

type ContainerRequests = (Box<str>, [Option<i64>; 2]);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

/// What a metrics API says of one pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodSample {
    /// In thousandths.
    pub usage: i128,
    pub at: Option<Timestamp>,
    /// The time before that which it covers.
    pub window: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodGroup {
    /// With its usage.
    Counted(i128),
    /// It is pending, or its CPU may still be that of starting up.
    Unready,
    /// It has no sample.
    Missing,
    /// It has failed, or is being deleted.
    Ignored,
}

impl PodSample {
    pub fn of_custom(sample: Sample) -> Self {
        Self {
            usage: sample.value.thousandths().clamp(i64::MIN.into(), i64::MAX.into()),
            at: sample.timestamp,
            window: Duration::ZERO,
        }
    }

    /// Of one container, or of all. `None` unless each of those has the resource.
    pub fn of(item: &resource::Item, resource: Resource, container: Option<&str>) -> Option<Self> {
        let containers =
            item.usage.of(container).map(|usage| thousandths(usage.get(resource.name())?).map(i128::from));
        let usage = containers.reduce(|sum, next| Some(sum? + next?))??;
        Some(Self { usage, at: item.timestamp, window: duration::parse(&item.window).unwrap_or_default() })
    }
}

impl Load {
    pub fn add_pod(&mut self, group: PodGroup, request: i64) {
        let pods = match group {
            PodGroup::Counted(usage) => {
                self.usage = self.usage.saturating_add(usage);
                &mut self.counted
            }
            PodGroup::Unready => &mut self.unready,
            PodGroup::Missing => &mut self.missing,
            PodGroup::Ignored => return,
        };
        *pods = *pods + Group { pods: 1, requests: request.into() };
    }
}

impl Resource {
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|resource| resource.name() == name)
    }
}

impl Pod {
    /// It counts as one of its workload's replicas.
    pub fn is_live(&self) -> bool {
        !self.is_terminating && !matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn is_ready(&self) -> bool {
        self.is_live() && matches!(self.ready, Some((Some(true), _)))
    }

    /// Of one container, or of all. The error is a container that has none.
    pub fn request<'a>(&'a self, resource: Resource, container: Option<&'a str>) -> Result<i64, &'a str> {
        let Some(name) = container else {
            return self.requests[resource as usize].as_ref().copied().map_err(AsRef::as_ref);
        };
        self.containers
            .iter()
            .find(|(own, _)| **own == *name)
            .and_then(|(_, of)| of[resource as usize])
            .ok_or(name)
    }

    pub fn has_container(&self, name: &str) -> bool {
        self.containers.iter().any(|(own, _)| **own == *name)
    }

    pub fn group(&self, sample: Option<PodSample>, is_cpu: bool, now: Timestamp) -> PodGroup {
        match sample {
            _ if self.is_terminating || self.phase == Phase::Failed => PodGroup::Ignored,
            _ if self.phase == Phase::Pending => PodGroup::Unready,
            None => PodGroup::Missing,
            Some(sample) if is_cpu && self.is_starting(sample, now) => PodGroup::Unready,
            Some(sample) => PodGroup::Counted(sample.usage),
        }
    }

    /// A pod that has been ready for a while and no longer is, is not.
    fn is_starting(&self, sample: PodSample, now: Timestamp) -> bool {
        let (Some((ready, changed)), Some(started)) = (self.ready, self.started) else { return true };
        let (is_unready, changed) = (ready == Some(false), changed.unwrap_or(started));
        if now.since(started) < CPU_INITIALIZATION {
            is_unready || sample.at.is_none_or(|at| at < changed || at.since(changed) < sample.window)
        } else {
            is_unready && changed.since(started) < READINESS_DELAY
        }
    }
}

fn thousandths(text: &str) -> Option<i64> {
    text.parse::<Quantity>().ok().filter(|amount| amount.nanos() >= 0)?.thousandths().try_into().ok()
}

type Amounts = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePod {
    metadata: Metadata,
    spec: Spec,
    status: trouble::Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: Labels,
    deletion_timestamp: Option<Timestamp>,
    owner_references: Owner,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Resources,
    overhead: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    resources: Resources,
    restart_policy: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Amounts,
}

impl Container {
    fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    fn request(&self, resource: Resource) -> Option<i64> {
        thousandths(self.resources.requests.get(resource.name())?)
    }
}

impl Spec {
    fn lasting(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|one| one.is_sidecar()))
    }

    /// As the HPA works it out.
    fn request(&self, resource: Resource) -> Result<i64, Box<str>> {
        let amount = |amounts: &Amounts| amounts.get(resource.name()).and_then(|text| thousandths(text));
        let lasting = self.lasting();
        let has_pod_level = Resource::ALL.iter().any(|any| self.resources.requests.contains_key(any.name()));
        if !has_pod_level {
            let mut requests =
                lasting.map(|one| one.request(resource).ok_or_else(|| one.name.as_str().into()));
            return requests
                .try_fold(0, |sum: i64, request: Result<_, Box<str>>| Ok(sum.saturating_add(request?)));
        }
        let of = |container: &Container| container.request(resource).unwrap_or_default();
        let (mut sidecars, mut peak) = (0_i64, lasting.map(of).fold(0, i64::saturating_add));
        for container in &self.init_containers {
            peak = peak.max(sidecars.saturating_add(of(container)));
            sidecars = sidecars.saturating_add(if container.is_sidecar() { of(container) } else { 0 });
        }
        let request = amount(&self.resources.requests)
            .unwrap_or(peak)
            .saturating_add(amount(&self.overhead).unwrap_or_default());
        if request > 0 { Ok(request) } else { Err("*".into()) }
    }
}

impl From<WirePod> for Pod {
    fn from(WirePod { metadata, spec, status }: WirePod) -> Self {
        let is_scheduled = status.condition("PodScheduled").and_then(trouble::Condition::truth) == Some(true);
        Self {
            labels: metadata.labels,
            is_terminating: metadata.deletion_timestamp.is_some(),
            phase: status.phase,
            started: status.start_time,
            ready: status.condition("Ready").map(|ready| (ready.truth(), ready.last_transition_time)),
            is_scheduled: status.phase != Phase::Pending || is_scheduled,
            trouble: status.trouble().map(Arc::new),
            owner: metadata.owner_references,
            requests: Resource::ALL.map(|resource| spec.request(resource)),
            containers: spec
                .lasting()
                .map(|one| (one.name.as_str().into(), Resource::ALL.map(|it| one.request(it))))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn requests_are_the_hpas() {
        let container = |name, cpu: &str| json!({"name": name, "resources": {"requests": {"cpu": cpu}}});
        let mut sidecar = container("sidecar", "50m");
        sidecar["restartPolicy"] = "Always".into();
        let (main, init) = (json!([container("main", "200m")]), json!([sidecar, container("setup", "1")]));
        let pod_level = |resource: &str| json!({"requests": {resource: "500m"}});
        for (spec, want) in [
            (json!({"containers": main, "initContainers": init, "overhead": {"cpu": "1"}}), Ok(250)),
            (json!({"containers": [container("main", "1"), {"name": "bare"}]}), Err("bare")),
            (
                json!({"containers": [{"name": "bare"}], "resources": pod_level("cpu"), "overhead": {"cpu": "10m"}}),
                Ok(510),
            ),
            (json!({"containers": main, "initContainers": init, "resources": pod_level("memory")}), Ok(1050)),
        ] {
            let pod = Pod::deserialize(&json!({"spec": spec})).unwrap();
            assert_eq!(pod.request(Resource::Cpu, None), want, "{spec}");
        }
    }
}
