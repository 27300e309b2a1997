//! The loop that turns recent outcomes of queries into Events. It watches the hub's HPAs only while there is trouble.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::autoscaling::v1::Scale;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::Publisher;
use super::reads::Read;
use super::state::EventState;
use crate::base::fair::{FairRateLimiter, id_of};
use crate::base::selector::Selector;
use crate::cluster::objects::{ApiServer, Collection, Key, Mirror, State};
use crate::fleet::watches::hub_hpas::{HubHpa, HubHpas};
use crate::model::answer::{Cause, Coverage};
use crate::providers::outcomes::{RecentOutcome, RecentOutcomes, Snapshot, Verdict};
use crate::runtime::{Next, Singleton};
use crate::scaling::hpa::Target;

const PASS_INTERVAL: Duration = Duration::from_secs(1);
const IDLE: Duration = Duration::from_mins(10);
const RETRY: Duration = Duration::from_secs(15);
const WRITES_PER_SECOND: f64 = 10.0;

pub struct Reporter {
    outcomes: Arc<RecentOutcomes>,
    hub: ApiServer,
    publisher: Publisher,
    hub_hpas: Arc<HubHpas>,
    hpas: Option<Mirror<HubHpa>>,
    /// After the hub has refused the watch.
    watch_not_before: Instant,
    cases: HashMap<Key, Case>,
    turns: FairRateLimiter,
    /// Since the last Event that was written.
    has_complained: bool,
}

/// An HPA that has, or has just had, trouble.
struct Case {
    uid: String,
    target: Target,
    pods: Pods,
    state: EventState,
    not_before: Instant,
}

/// Which pods an HPA asks about.
enum Pods {
    NotLookedUp,
    Unknown,
    Selected(Selector),
}

enum Job {
    LookUpPods,
    Tell(Verdict),
}

/// What a look at all the HPAs has found.
#[derive(Default)]
struct Survey {
    jobs: Vec<(Key, Job)>,
    claimed: HashSet<u64>,
    open: HashSet<String>,
}

impl Singleton for Reporter {
    const NEEDS_LEADER: bool = false;

    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let (snapshot, attended) = self.outcomes.snapshot();
        let Survey { jobs, claimed, open } = self.survey(&snapshot, &attended);
        let is_attending = self.outcomes.settle(&claimed, open);
        for (key, job) in jobs {
            self.carry_out(&key, job).await;
        }
        if is_attending {
            return Ok(Next::After(PASS_INTERVAL));
        }
        self.hpas = None;
        self.cases.retain(|_, case| !case.state.is_over(Instant::now()));
        self.cases.shrink_to_fit();
        Ok(Next::After(IDLE))
    }

    async fn woken(&self) {
        self.outcomes.began().await;
    }
}

impl Reporter {
    pub fn new(
        outcomes: Arc<RecentOutcomes>,
        hub: ApiServer,
        hub_hpas: Arc<HubHpas>,
        publisher: Publisher,
    ) -> Self {
        let now = Instant::now();
        Self {
            outcomes,
            hub,
            publisher,
            hub_hpas,
            hpas: None,
            watch_not_before: now,
            cases: HashMap::new(),
            turns: FairRateLimiter::new(WRITES_PER_SECOND, now),
            has_complained: false,
        }
    }

    fn survey(&mut self, snapshot: &Snapshot, attended: &HashSet<String>) -> Survey {
        let now = Instant::now();
        if self.hpas.is_none() && !attended.is_empty() && now >= self.watch_not_before {
            self.hpas = Some(self.hub_hpas.watch());
        }
        let look = |state: &State<HubHpa>| match state {
            State::Current(hpas) => {
                self.cases.retain(|key, case| {
                    hpas.get(key).is_some_and(|hpa| hpa.uid == case.uid)
                        && (case.state.last_told().is_none() || !case.state.is_over(now))
                });
                let mut survey = Survey::default();
                for (key, hpa) in hpas.iter().filter(|(key, _)| attended.contains(&key.namespace)) {
                    survey.examine(key, hpa, snapshot, &mut self.cases);
                }
                Ok(survey)
            }
            State::Failed(failure) => Err(Some(failure.clone())),
            State::Loading | State::Absent => Err(None),
        };
        let failure = match self.hpas.as_ref().map_or(Err(None), |hpas| hpas.peek(look)) {
            Ok(survey) => return survey,
            Err(failure) => failure,
        };
        if let Some(failure) = failure {
            self.complain("cannot list and watch horizontalpodautoscalers", &failure);
            if failure.cause == Cause::Credentials {
                (self.hpas, self.watch_not_before) = (None, now + RETRY);
            }
        }
        // Warnings that are open stay so until the HPAs can be read again.
        let open = self.cases.iter().filter(|(_, case)| case.state.is_open());
        let open: HashSet<_> = open.map(|(key, _)| key.namespace.clone()).collect();
        let in_open = |one: &&RecentOutcome| one.is_claimed && !open.is_empty();
        let claimed = snapshot.values().flatten().filter(in_open).map(|one| one.id).collect();
        Survey { jobs: Vec::new(), claimed, open }
    }

    async fn carry_out(&mut self, key: &Key, job: Job) {
        let (Some(case), now) = (self.cases.get_mut(key), Instant::now()) else { return };
        if now < case.not_before {
            return;
        }
        if let Err(wait) = self.turns.take(id_of(&key.namespace), id_of(&key.name), now) {
            case.not_before = now + wait;
            return;
        }
        let Job::Tell(verdict) = job else {
            case.pods =
                selector(&self.hub, &key.namespace, &case.target).await.map_or(Pods::Unknown, Pods::Selected);
            return;
        };
        let since_last = case.state.last_told().map(|at| now - at);
        match self.publisher.publish((key, &case.uid), &verdict, since_last).await {
            Ok(()) => {
                case.state.tell(&verdict, Instant::now());
                self.has_complained = false;
            }
            Err(error) => {
                case.not_before = Instant::now() + RETRY;
                self.complain("cannot create and patch events.events.k8s.io", &error);
            }
        }
    }

    fn complain(&mut self, what: &str, error: &dyn std::fmt::Display) {
        if std::mem::replace(&mut self.has_complained, true) {
            debug!(%error, "hpa-events {what}");
        } else {
            warn!(%error, "hpa-events {what}, so HPAs are not told of held or short answers");
        }
    }
}

impl Survey {
    fn examine(&mut self, key: &Key, hpa: &HubHpa, snapshot: &Snapshot, cases: &mut HashMap<Key, Case>) {
        let now = Instant::now();
        let reads: Vec<_> =
            hpa.spec.metrics.iter().filter_map(|spec| Read::of(&key.namespace, spec)).collect();
        let target = &hpa.spec.target;
        if let Some(case) = cases.get_mut(key).filter(|case| case.target != *target) {
            (case.target, case.pods) = (target.clone(), Pods::NotLookedUp);
        }
        let pods = cases.get(key).and_then(|case| match &case.pods {
            Pods::Selected(selector) => Some(selector),
            Pods::NotLookedUp | Pods::Unknown => None,
        });
        let mut seen: Vec<(&Read<'_>, &RecentOutcome)> = Vec::new();
        for read in &reads {
            let alike = snapshot.get(&read.signature).into_iter().flatten();
            seen.extend(alike.filter(|one| read.is_asked_by(&one.query, pods)).map(|one| (read, one)));
        }
        let is_troubled = seen.iter().any(|(_, one)| one.is_troubled());
        if !is_troubled && !cases.get(key).is_some_and(|case| case.state.is_open()) {
            return;
        }
        self.open.insert(key.namespace.clone());
        self.claimed.extend(seen.iter().map(|(_, one)| one.id));

        let case = cases.entry(key.clone()).or_insert_with(|| Case {
            uid: hpa.uid.clone(),
            target: target.clone(),
            pods: Pods::NotLookedUp,
            state: EventState::new(now),
            not_before: now,
        });
        if matches!(case.pods, Pods::NotLookedUp) && seen.iter().any(|(read, _)| read.source.is_of_pods()) {
            self.jobs.push((key.clone(), Job::LookUpPods));
            return;
        }
        let answered: Vec<_> =
            seen.iter().filter_map(|(read, one)| Some((&*read.name, one.verdict.as_deref()?))).collect();
        // A query that fails is no good news, and neither is silence.
        let is_unclear = answered.is_empty() || answered.len() < seen.len();
        let verdict = Verdict::of_all(answered);
        if !(is_unclear && verdict.coverage == Coverage::Whole) && case.state.is_news(&verdict, now) {
            self.jobs.push((key.clone(), Job::Tell(verdict)));
        }
    }
}

/// We have the right to the scale of Kubernetes' own workloads only.
async fn selector(hub: &ApiServer, namespace: &str, target: &Target) -> Option<Selector> {
    (target.group() == "apps").then_some(())?;
    let all = Collection::new("apps/v1", Some(namespace), &format!("{}s", target.kind.to_lowercase()));
    let scale: Scale = hub.object(all.path_of(&[&target.name, "scale"])).await.ok()??;
    scale.status?.selector?.parse().ok()
}
