//! Learning in the background which cluster a member is, and which APIs, versions and metrics it has.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use super::call;
use super::member::{Link, Serving};
use super::turn::Turn;
use super::{Facts, Fleet, Service, hang};
use crate::cluster::objects::{self, Reply, within};
use crate::fleet::inventory::MemberSpec;
use crate::model::answer::catalog::Catalog;
use crate::model::answer::{Cause, Failure};
use crate::model::query::{Api, Via};
use crate::runtime::{Leadership, Meter, Next, Singleton, run_singleton};

/// Even a member that queries keep casting doubt on is left alone for this long.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// The pause after a failure, and the first one after a change.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A large fleet stretches the interval, so that refreshing it stays cheap.
const INTERVAL_PER_MEMBER: Duration = Duration::from_millis(30);
const UID_RETRIES: usize = 2;
const UID_RETRY_PAUSE: Duration = Duration::from_millis(200);
const MAX_UID_LENGTH: usize = 128;

/// Members mostly list the same metrics, so equal lists are stored once.
#[derive(Default)]
pub(super) struct Catalogs(Mutex<HashSet<Arc<Catalog>>>);

impl Catalogs {
    fn share(&self, catalog: Catalog) -> Arc<Catalog> {
        let mut known = self.0.lock();
        known.get(&catalog).cloned().unwrap_or_else(|| {
            known.retain(|known| Arc::strong_count(known) > 1);
            let catalog = Arc::new(catalog);
            known.insert(Arc::clone(&catalog));
            catalog
        })
    }
}

/// A change in what is known of the member behind a link.
pub(super) struct Finding {
    pub name: Arc<str>,
    pub link: Arc<Link>,
    pub change: Change,
}

pub(super) enum Change {
    Uid(Arc<str>),
    Service(Api, Service),
}

pub(super) struct Probe {
    fleet: Arc<Fleet>,
    spec: Arc<MemberSpec>,
    link: Arc<Link>,
    via: Via,
    turn: Turn,
    findings: mpsc::Sender<Finding>,
    identity: tokio::sync::Mutex<Identity>,
}

#[derive(Clone, Copy)]
enum Identity {
    Untried,
    /// The try that ended at this time failed in a way that may pass.
    Unanswered(Instant),
    /// At this time the member would not say, or had no such namespace.
    Withheld(Instant),
    Known,
}

/// One API of one member.
struct Refresh<'a> {
    probe: &'a Probe,
    api: Api,
    known: Service,
    pause: Duration,
    is_hanging: bool,
}

impl Singleton for Refresh<'_> {
    const NEEDS_LEADER: bool = false;

    /// A member's failure is a finding, never an error, so it sets its own pace and no back-off does.
    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let (probe, start) = (self.probe, Instant::now());
        let found = self.discover().await;
        // The UID is reported first, and its one try is not spent on a member that is unreachable.
        let is_reachable = !self.is_hanging && !found.as_ref().is_err_and(|f| f.cause == Cause::Unreachable);
        let is_identified = is_reachable && Box::pin(probe.identify(start)).await;
        if !is_reachable
            && let Ok(mut identity) = probe.identity.try_lock()
            && matches!(*identity, Identity::Known)
        {
            // It may come back as a rebuilt cluster. The roster keeps the old UID until there is a new one.
            *identity = Identity::Untried;
        }

        let has_failed = found.is_err();
        let service = match (found, &self.known) {
            (Ok(service), _) => service,
            (Err(failure), Service::Untried | Service::Unknown(_)) => Service::Unknown(failure),
            (Err(_), last_known) => last_known.clone(),
        };
        // A member that has just lost an API may be restarting, and it is left out without a warning.
        let is_newly_absent = service == Service::NotServing && matches!(self.known, Service::Serving(_));
        let interval = probe.interval();
        self.pause = if has_failed || is_newly_absent || !is_identified {
            RETRY_PAUSE
        } else if service != Service::NotServing {
            Duration::MAX
        } else {
            2 * self.pause
        }
        .min(interval);
        if service != self.known {
            self.known = service.clone();
            probe.report(Change::Service(self.api, service)).await;
        }
        let wait = if self.pause < interval {
            // The jitter spreads the retries of members that failed together.
            self.pause.mul_f64(1.0 - fastrand::f64() / 2.0)
        } else {
            probe.turn.wait(probe.fleet.started.elapsed(), interval)
        };
        Ok(if self.is_hanging { Next::Done } else { Next::After(wait.max(SHORTEST_PAUSE)) })
    }

    async fn woken(&self) {
        sleep(SHORTEST_PAUSE).await;
        self.probe.link.doubt[self.api].notified().await;
    }
}

impl Refresh<'_> {
    async fn discover(&mut self) -> Result<Service, Failure> {
        let (probe, api) = (self.probe, self.api);
        let (limit, member) = (probe.fleet.settings.member_timeout, &probe.link.member);
        let attempt = |limit| within(limit, Box::pin(probe.discover(api)));
        let found = if self.is_hanging {
            Box::pin(hang::outlast(limit, attempt)).await
        } else {
            attempt(limit).await
        };
        self.is_hanging = found.as_ref().is_err_and(Failure::is_timeout);
        member.health.record_discovery(
            api,
            found.as_ref().map(|(service, took)| (*service != Service::NotServing, *took)),
        );
        found.map(|(service, _)| service).inspect_err(|failure| _ = member.failures(failure.cause).inc())
    }
}

impl Probe {
    pub fn new(
        fleet: Arc<Fleet>,
        spec: Arc<MemberSpec>,
        link: Arc<Link>,
        findings: mpsc::Sender<Finding>,
    ) -> Self {
        let via = Via::origin(&fleet.settings.id);
        Self { fleet, spec, link, via, turn: Turn::random(), findings, identity: Identity::Untried.into() }
    }

    /// Runs until the link is retired. Each API has a singleton of its own, so one that hangs delays no other.
    pub async fn run(self, known: Facts, meter: Arc<Meter>) {
        let never_leads = Leadership::default();
        let refresh_all = async {
            // A plugin's first run would otherwise use up the member's one try before we are ready.
            _ = timeout(self.fleet.settings.member_timeout, self.link.client.log_in()).await;
            let refreshes = self.fleet.settings.apis.iter().map(|&api| {
                let refresh = Refresh {
                    probe: &self,
                    api,
                    known: known.apis[api].clone(),
                    pause: RETRY_PAUSE,
                    is_hanging: false,
                };
                run_singleton(refresh, &meter, &never_leads)
            });
            futures::future::join_all(refreshes).await
        };
        self.link.retired.run_until_cancelled(refresh_all).await;
    }

    fn interval(&self) -> Duration {
        let members = u32::try_from(self.fleet.roster().clusters.len()).unwrap_or(u32::MAX);
        self.fleet.settings.discovery_interval.max(INTERVAL_PER_MEMBER * members)
    }

    async fn report(&self, change: Change) {
        let finding = Finding { name: Arc::clone(&self.spec.name), link: Arc::clone(&self.link), change };
        // It fails only when the registry has gone, and this task with it.
        _ = self.findings.send(finding).await;
    }

    async fn get(&self, path: String) -> Result<Reply, Failure> {
        call::get(&self.fleet, &self.link.client, &objects::uri(path)?, &self.via).await
    }

    /// Finds the best version that works. Only a member that denies having any is not serving the API.
    async fn discover(&self, api: Api) -> Result<(Service, Duration), Failure> {
        let (start, mut failure) = (Instant::now(), None);
        for version in api.versions() {
            let reply = self.get(format!("/apis/{}/{version}", api.group())).await?;
            let found = match reply.status {
                StatusCode::OK => self.serving(api, version, reply).await,
                StatusCode::NOT_FOUND => continue,
                StatusCode::LOOP_DETECTED => return Ok((Service::NotServing, start.elapsed())),
                _ => Err(reply.refusal(&self.link.client)),
            };
            match found {
                Ok(serving) => return Ok((Service::Serving(serving), start.elapsed())),
                Err(this) => _ = failure.get_or_insert(this),
            }
        }
        failure.map_or(Ok((Service::NotServing, start.elapsed())), Err)
    }

    async fn serving(&self, api: Api, version: &'static str, reply: Reply) -> Result<Serving, Failure> {
        let (is_nested, spec) = (call::is_from_nested_hub(&reply), Arc::clone(&self.spec));
        let parse = move |body: &[u8]| Catalog::parse(api, body, |subject| spec.wants(subject));
        let (catalog, _) = reply.parse(&self.link.client, parse).await?;
        Ok(Serving { version, is_nested, catalog: self.fleet.catalogs.share(catalog) })
    }

    /// Tries for the UID, unless a try has ended `since` then. Returns whether the matter is settled for now.
    async fn identify(&self, since: Instant) -> bool {
        let mut identity = self.identity.lock().await;
        match *identity {
            Identity::Known => return true,
            Identity::Withheld(at) if at.elapsed() < 6 * self.interval() => return true,
            Identity::Unanswered(at) if at >= since => return false,
            _ => {}
        }
        *identity = match within(self.fleet.settings.member_timeout, self.read_uid_patiently()).await {
            Ok(Some(uid)) => {
                self.report(Change::Uid(uid)).await;
                Identity::Known
            }
            Ok(None) => {
                if !self.spec.distinct && !matches!(*identity, Identity::Withheld(_)) {
                    info!(member = %self.spec.name, "no kube-system UID, so only an identical entry counts as its duplicate");
                }
                Identity::Withheld(Instant::now())
            }
            Err(_) => Identity::Unanswered(Instant::now()),
        };
        !matches!(*identity, Identity::Unanswered(_))
    }

    /// A member counts after this whatever comes of it, so a moment's 429 or 503 should not decide it.
    async fn read_uid_patiently(&self) -> Result<Option<Arc<str>>, Failure> {
        for _ in 0..UID_RETRIES {
            match self.read_uid().await {
                Err(failure) if failure.cause != Cause::Credentials => sleep(UID_RETRY_PAUSE).await,
                ended => return ended,
            }
        }
        self.read_uid().await
    }

    async fn read_uid(&self) -> Result<Option<Arc<str>>, Failure> {
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            uid: Arc<str>,
        }

        let reply = self.get("/api/v1/namespaces/kube-system".into()).await?;
        match reply.status {
            StatusCode::OK => {
                let parse = |body: &[u8]| Ok(serde_json::from_slice::<Namespace>(body).ok());
                let (namespace, _) = reply.parse(&self.link.client, parse).await?;
                let uid = namespace.map(|namespace| namespace.metadata.uid);
                Ok(uid.filter(|uid| (1..=MAX_UID_LENGTH).contains(&uid.len())))
            }
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(None),
            _ => Err(reply.refusal(&self.link.client)),
        }
    }
}
