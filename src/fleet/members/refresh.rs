//! Reading a member's discovery and identity in the background, as often as its state says.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tracing::info;

use super::state::{Pace, RefreshSlot, is_about_list};
use crate::cluster::http::has_terminal;
use crate::cluster::objects::within;
use crate::fleet::calls::call::NotFound;
use crate::fleet::calls::connection::Connection;
use crate::fleet::calls::dialer::Dialer;
use crate::fleet::{Fleet, Service};
use crate::model::answer::{Cause, Failure};
use crate::model::query::Api;
use crate::runtime::{Leadership, Meter, Next, Singleton, run_singleton};

/// However many queries ask for a re-probe, a member is left alone for this long.
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// A large fleet stretches the interval, so that refreshing it stays cheap.
const INTERVAL_PER_MEMBER: Duration = Duration::from_millis(30);
/// So do long lists, for each metric that each member lists, up to a point.
const INTERVAL_PER_METRIC: Duration = Duration::from_micros(30);
const LONGEST_STRETCH: Duration = Duration::from_mins(5);
const UID_RETRIES: usize = 2;
const UID_RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(in crate::fleet) struct Refresher<D> {
    pub fleet: Arc<Fleet>,
    pub connection: Arc<Connection<D>>,
    /// Only such a member needs its UID for more than its held answers.
    pub may_be_duplicate: bool,
}

/// One API of one member.
struct ApiRefresher<'a, D> {
    of: &'a Refresher<D>,
    api: Api,
    slot: RefreshSlot,
    /// Makes the APIs take turns at the UID, so that one try serves them all.
    reading_uid: &'a Mutex<()>,
    is_pause_firm: bool,
}

impl<D: Dialer> Refresher<D> {
    /// Runs until the connection is retired. Each API has a singleton of its own, so one that hangs delays no other.
    pub async fn run(self, meter: Arc<Meter>) {
        let (never_leads, slot, reading_uid) =
            (Leadership::default(), RefreshSlot::random(), &Mutex::new(()));
        let refresh_all = async {
            // A plugin's first run would otherwise use up the member's one try before we are ready.
            // In a terminal it may be waiting for a person, and has its own time limit.
            let limit = if has_terminal() { Duration::MAX } else { self.fleet.settings.member_timeout };
            _ = timeout(limit, self.connection.dialer.log_in()).await;
            let refreshers = self.fleet.settings.apis.iter().map(|&api| {
                let refresher = ApiRefresher { of: &self, api, slot, reading_uid, is_pause_firm: false };
                run_singleton(refresher, &meter, &never_leads)
            });
            futures::future::join_all(refreshers).await
        };
        self.connection.retired.run_until_cancelled(refresh_all).await;
    }

    fn interval(&self, listed: usize) -> Duration {
        let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
        let members = count(self.fleet.roster().clusters.len());
        let for_lists = LONGEST_STRETCH.min((INTERVAL_PER_METRIC * count(listed)).saturating_mul(members));
        self.fleet.settings.discovery_interval.max(INTERVAL_PER_MEMBER * members).max(for_lists)
    }

    async fn identify(&self, began: Instant, limit: Duration, is_refused: bool) {
        let member = &self.connection.member;
        let interval = self.interval(0);
        if !member.read(|state| state.wants_uid(began, interval, Instant::now())) {
            return;
        }
        let read = within(limit, self.read_uid()).await;
        let after = member.apply(|locked, now| locked.state.on_uid(read, is_refused, now));
        if after.facts_changed {
            self.fleet.facts_changed.notify_one();
        }
        if after.is_newly_withheld && self.may_be_duplicate {
            info!(member = %member.name, "no kube-system UID, so its duplicates are presumed from other evidence");
        }
    }

    async fn read_keys(&self, limit: Duration) {
        let (member, for_others) = (&self.connection.member, self.fleet.roster().needs_keys);
        if self.may_be_duplicate
            && member.read(|state| state.wants_keys(for_others, self.interval(0), Instant::now()))
            && let Ok(keys) = within(limit, self.connection.dialer.read_keys()).await
            && member.apply(|locked, now| locked.state.on_keys(keys, now))
        {
            self.fleet.facts_changed.notify_one();
        }
    }

    /// A member counts after this whatever comes of it, so a moment's 429 or 503 should not decide it.
    async fn read_uid(&self) -> Result<Option<Arc<str>>, Failure> {
        for _ in 0..UID_RETRIES {
            match self.connection.dialer.read_uid().await {
                Err(failure) if failure.cause != Cause::Credentials => {
                    sleep(failure.retry_after().unwrap_or(UID_RETRY_PAUSE)).await;
                }
                ended => return ended,
            }
        }
        self.connection.dialer.read_uid().await
    }
}

impl<D: Dialer> Singleton for ApiRefresher<'_, D> {
    const NEEDS_LEADER: bool = false;

    /// A member's failure is a finding, never an error, so its state sets the pace and no back-off does.
    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let (of, api, slot, began) = (self.of, self.api, self.slot, Instant::now());
        let member = &of.connection.member;
        let (found, took) = match self.discover().await {
            Ok((service, took)) => (Ok(service), took),
            Err(failure) => {
                member.counters.load().failures(failure.cause).inc();
                if member.read(|state| state.discovery_failure(api).is_none()) {
                    of.fleet.cache.hurry();
                }
                (Err(failure), began.elapsed())
            }
        };
        if let Some(limit) =
            member.apply(|locked, now| locked.state.on_discovery(api, found.as_ref(), took, now))
        {
            let _turn = self.reading_uid.lock().await;
            Box::pin(of.identify(began, limit, found.as_ref().is_err_and(|why| !is_about_list(why)))).await;
            Box::pin(of.read_keys(limit)).await;
        }
        let listed =
            if let Ok(Service::Serving(serving)) = &found { serving.catalog.entries().len() } else { 0 };
        let interval = of.interval(listed);
        let pace = Pace {
            interval,
            until_slot: slot.wait(of.fleet.started.elapsed(), interval),
            jitter: fastrand::f64(),
        };
        let after = member.apply(|locked, _| locked.state.on_refresh_end(api, found, pace));
        if after.facts_changed {
            of.fleet.facts_changed.notify_one();
        }
        self.is_pause_firm = after.is_firm;
        Ok(Next::After(after.pause.max(SHORTEST_PAUSE)))
    }

    async fn woken(&self) {
        if self.is_pause_firm {
            return std::future::pending().await;
        }
        sleep(SHORTEST_PAUSE).await;
        self.of.connection.reprobe[self.api].notified().await;
    }
}

impl<D: Dialer> ApiRefresher<'_, D> {
    /// With the time that it took.
    async fn discover(&self) -> Result<(Service, Duration), Failure> {
        let Refresher { connection, fleet, .. } = self.of;
        let limit = connection.member.read(|state| state.discovery_timeout(self.api));
        let found = within(limit, Box::pin(self.discover_once())).await;
        if let Err(failure) = &found {
            connection.look_into(failure, fleet.settings.member_timeout).await;
        }
        found
    }

    async fn discover_once(&self) -> Result<(Service, Duration), Failure> {
        let (connection, start) = (&self.of.connection, Instant::now());
        let (service, wording) = connection.dialer.discover(self.api).await?;
        if let Some(wording) = wording {
            let denies_known_api =
                connection.member.read(|state| matches!(state.facts().apis[self.api], Service::Serving(_)));
            connection.confirm(NotFound { wording, denies_known_api }).await?;
        }
        Ok((service, start.elapsed()))
    }
}
