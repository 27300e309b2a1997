//! Reading one autoscaler's scale in one cluster, and following it.

mod autoscaler;
mod target;

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::base::selector::Selector;
use crate::cluster::objects::{ApiServer, Collection, Key, Mirror, Mirrors, Object, State, json_size};
use crate::model::answer::{Failure, Labels};
use crate::scaling::hpa::{Phase, Pod};
pub use autoscaler::Autoscaler;
use target::{Pods, Selectors};

const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// HorizontalPodAutoscaler, or Knative's PodAutoscaler.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum AutoscalerKind {
    #[default]
    HorizontalPodAutoscaler,
    PodAutoscaler,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    /// There is no such autoscaler, or no CRD for it.
    Absent,
    Failed(Failure),
    Found(Scale),
}

/// Knative's -1 for "unknown" is left as it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub desired: Option<i32>,
    pub actual: Option<i32>,
    pub terminating: Result<i32, Failure>,
}

impl Object for Pod {
    fn owner(&self) -> Option<&Arc<str>> {
        Some(&self.owner.name)
    }

    fn weight(&self) -> usize {
        json_size(self) + self.labels.weight()
    }
}

/// A running pod, which is kept only while it is being deleted.
#[derive(PartialEq, Deserialize, Serialize)]
struct Terminating {
    metadata: PodMetadata,
}

#[derive(PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct PodMetadata {
    #[serde(default)]
    labels: Labels,
    deletion_timestamp: Option<String>,
}

impl Object for Terminating {
    const IS_METADATA: bool = true;

    fn weight(&self) -> usize {
        json_size(self) + self.metadata.labels.weight()
    }

    fn is_kept(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }
}

/// The watches that readers share: one for each cluster, namespace and kind.
#[derive(Default)]
pub struct Watches {
    autoscalers: Mirrors<Autoscaler>,
    terminating: Mirrors<Terminating>,
    pods: Mirrors<Pod>,
}

impl Watches {
    pub fn hpas(&self, server: &ApiServer, namespace: &str) -> Mirror<Autoscaler> {
        self.autoscalers.of(server, AutoscalerKind::HorizontalPodAutoscaler.collection(namespace))
    }

    pub fn pods(&self, server: &ApiServer, namespace: &str) -> Mirror<Pod> {
        self.pods.of(server, pods_in(namespace))
    }
}

fn pods_in(namespace: &str) -> Collection {
    Collection::new("v1", Some(namespace), "pods")
}

/// A watch of pods' metadata alone costs far less, but nothing beside a whole one that is there anyway.
enum PodWatch {
    Metadata(Mirror<Terminating>),
    Whole(Mirror<Pod>),
}

impl PodWatch {
    /// The terminating pods that `selector` matches, or all of them. `None` while the list is on its way.
    fn count(&mut self, selector: Option<&Selector>) -> Option<Result<usize, Failure>> {
        fn count_in<T: Object>(
            state: &State<T>,
            counts: impl Fn(&T) -> bool,
        ) -> Option<Result<usize, Failure>> {
            match state {
                State::Loading => None,
                State::Absent => Some(Err(Failure::invalid("it has no pods API"))),
                State::Failed(failure) => Some(Err(failure.clone())),
                State::Current(all) => Some(Ok(all.iter().filter(|(_, pod)| counts(pod)).count())),
            }
        }
        match self {
            Self::Metadata(pods) => pods.read(|state| {
                count_in(state, |pod| selector.is_none_or(|s| s.matches(|key| pod.metadata.labels.get(key))))
            }),
            Self::Whole(pods) => pods.read(|state| {
                count_in(state, |pod| {
                    pod.is_terminating
                        && pod.phase == Phase::Running
                        && selector.is_none_or(|s| s.matches(|key| pod.labels.get(key)))
                })
            }),
        }
    }
}

pub struct Reader {
    watches: Arc<Watches>,
    server: ApiServer,
    key: Key,
    source: AutoscalerKind,
    autoscalers: Mirror<Autoscaler>,
    /// Only while the autoscaler exists.
    pods: Option<PodWatch>,
    selectors: Selectors,
}

impl Reader {
    pub fn new(watches: &Arc<Watches>, server: ApiServer, key: Key, source: AutoscalerKind) -> Box<Self> {
        let autoscalers = watches.autoscalers.of(&server, source.collection(&key.namespace));
        Box::new(Self {
            watches: Arc::clone(watches),
            server,
            key,
            source,
            autoscalers,
            pods: None,
            selectors: Selectors::default(),
        })
    }

    /// Reports the first reading, and then each one that may differ. It never returns.
    /// There is one for each object and member, so it is kept small while it waits.
    pub async fn follow(mut self: Box<Self>, report: impl Fn(Reading)) {
        loop {
            let reading = Box::pin(self.read()).await;
            let should_retry = matches!(reading, Some(Reading::Found(Scale { terminating: Err(_), .. })));
            reading.into_iter().for_each(&report);
            let pods_changed = async {
                match &self.pods {
                    Some(PodWatch::Metadata(pods)) => pods.changed().await,
                    Some(PodWatch::Whole(pods)) => pods.changed().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = self.autoscalers.changed() => {}
                () = pods_changed => {}
                () = sleep(RETRY_PAUSE), if should_retry => {}
            }
        }
    }

    /// `None` while a list is on its way.
    async fn read(&mut self) -> Option<Reading> {
        let found = self.autoscalers.read(|state| match state {
            State::Loading => None,
            State::Absent => Some(Ok(None)),
            State::Failed(failure) => Some(Err(failure.clone())),
            State::Current(all) => {
                Some(Ok(all.get(&self.key).map(|found| found.summary(self.source, &self.key.name))))
            }
        })?;
        let Ok(Some((desired, actual, pods))) = found else {
            self.pods = None;
            return Some(found.err().map_or(Reading::Absent, Reading::Failed));
        };
        Some(Reading::Found(Scale { desired, actual, terminating: self.count_terminating(&pods).await? }))
    }

    async fn count_terminating(&mut self, wanted: &Pods) -> Option<Result<i32, Failure>> {
        let namespace = &self.key.namespace;
        if !matches!(self.pods, Some(PodWatch::Whole(_)))
            && let Some(whole) = self.watches.pods.existing(&self.server, pods_in(namespace))
        {
            self.pods = Some(PodWatch::Whole(whole));
        }
        let pods = self.pods.get_or_insert_with(|| {
            let running = pods_in(namespace).with_fields("status.phase=Running");
            PodWatch::Metadata(self.watches.terminating.of(&self.server, running))
        });
        let all = pods.count(None);
        let has_any = matches!(all, Some(Ok(1..)));
        // With no pod terminating, the selector is asked for just once: the pods of a deleted target outlive it.
        let is_needed = has_any || !self.selectors.has_tried(wanted);
        let selector =
            if is_needed { Some(self.selectors.of(wanted, &self.server, namespace).await) } else { None };
        let count = match selector.filter(|_| has_any) {
            None => all?,
            Some(Err(failure)) => Err(failure),
            Some(Ok(selector)) => pods.count(Some(&selector))?,
        };
        Some(count.map(|count| count.try_into().unwrap_or(i32::MAX)))
    }
}
