//! Leader election on a Lease, by client-go's rules.

use std::time::Duration;

use anyhow::anyhow;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff;
use kube::api::PostParams;
use tokio::time::{Instant, timeout};
use tracing::{info, warn};

use super::{Leadership, Next, Singleton};
use crate::cluster::hub::HubError;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct LeaseSettings {
    pub namespace: String,
    pub name: String,
    /// This process's, and no other's.
    pub identity: String,
    pub duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

#[derive(Clone)]
pub struct Elector {
    api: kube::Api<Lease>,
    settings: LeaseSettings,
    leadership: Leadership,
    /// The record, and when we first saw it so. Clocks differ, so its own times are never compared with ours.
    observed: Option<(LeaseSpec, Instant)>,
    was_leading: bool,
    was_failing: bool,
}

impl LeaseSettings {
    /// A candidate waits between one retry period and this many.
    pub const JITTER: f64 = 1.2;
}

impl Singleton for Elector {
    const NEEDS_LEADER: bool = false;

    /// An unreachable hub is no error here, as a back-off would lose the Lease.
    async fn reconcile(&mut self) -> anyhow::Result<Next> {
        let LeaseSettings { renew_deadline, retry_period, .. } = self.settings;
        let start = Instant::now();
        let tried = match timeout(renew_deadline / 2, self.acquire_or_renew()).await {
            Ok(tried) => tried.map_err(HubError::from),
            Err(_) => Err(HubError::timeout(renew_deadline / 2)),
        };
        match &tried {
            // Counted from before the call, since others count from when they see its result.
            Ok(is_ours) => self.leadership.hold_until(is_ours.then(|| start + renew_deadline)),
            Err(error) if self.was_failing || error.is_conflict() => {}
            Err(error) => warn!(%error, "cannot use the Lease; without it, no status is written"),
        }
        self.was_failing = tried.is_err();
        let is_leading = self.leadership.is_held();
        if std::mem::replace(&mut self.was_leading, is_leading) != is_leading {
            info!(identity = %self.settings.identity, "{}", if is_leading { "leading" } else { "no longer leading" });
        }
        let jitter = if is_leading { 0.0 } else { LeaseSettings::JITTER * fastrand::f64() };
        let pause = retry_period.mul_f64(1.0 + jitter);
        // A silent leader's Lease is taken as it runs out, and not up to a pause later.
        Ok(Next::After(self.rivals_time_left().map_or(pause, |left| left.min(pause))))
    }
}

impl Elector {
    pub fn new(hub: kube::Client, settings: LeaseSettings, leadership: Leadership) -> Self {
        let api = kube::Api::namespaced(hub, &settings.namespace);
        Self { api, settings, leadership, observed: None, was_leading: false, was_failing: false }
    }

    /// Whether the Lease is now ours. An update carries the version that was read, so of two rivals only one succeeds.
    async fn acquire_or_renew(&mut self) -> kube::Result<bool> {
        let name = &self.settings.name;
        let Some(mut lease) = self.api.get_opt(name).await? else {
            let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
            let spec = LeaseSpec { lease_transitions: Some(0), ..self.claim(LeaseSpec::default()) };
            self.api.create(&PostParams::default(), &Lease { metadata, spec: Some(spec) }).await?;
            return Ok(true);
        };
        let spec = lease.spec.take().unwrap_or_default();
        self.observed.take_if(|(seen, _)| *seen != spec);
        self.observed.get_or_insert_with(|| (spec.clone(), Instant::now()));
        if self.rivals_time_left().is_some() {
            return Ok(false);
        }
        lease.spec = Some(self.claim(spec));
        self.api.replace(name, &PostParams::default(), &lease).await?;
        Ok(true)
    }

    /// For how much longer the Lease is another's, unless it is renewed.
    fn rivals_time_left(&self) -> Option<Duration> {
        let (spec, since) = self.observed.as_ref().filter(|(spec, _)| !self.is_ours(spec))?;
        spec.holder_identity.as_ref().filter(|holder| !holder.is_empty())?;
        let duration = Duration::from_secs(spec.lease_duration_seconds?.try_into().ok()?);
        duration.checked_sub(since.elapsed())
    }

    fn is_ours(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.settings.identity)
    }

    fn claim(&self, mut spec: LeaseSpec) -> LeaseSpec {
        let now = MicroTime(jiff::Timestamp::now());
        if !self.is_ours(&spec) {
            spec.holder_identity = Some(self.settings.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions = Some(spec.lease_transitions.unwrap_or(0).saturating_add(1));
        }
        // Rounded up: others must wait at least as long as we assume.
        let seconds = self.settings.duration.as_millis().div_ceil(1000).try_into().unwrap_or(i32::MAX);
        LeaseSpec { renew_time: Some(now), lease_duration_seconds: Some(seconds), ..spec }
    }

    /// Lets another replica take over at once. Whatever writes or renews must have been stopped.
    pub async fn release(self) {
        self.leadership.hold_until(None);
        let release = async {
            // A renewal that was already on its way can still change the version.
            loop {
                match self.clear_holder().await.map_err(HubError::from) {
                    Err(error) if error.is_conflict() => {}
                    ended => return ended.map_err(anyhow::Error::from),
                }
            }
        };
        if let Err(error) =
            timeout(RELEASE_TIMEOUT, release).await.unwrap_or_else(|_| Err(anyhow!("timed out")))
        {
            warn!(%error, "cannot release the Lease; if it is ours, it will expire");
        }
    }

    async fn clear_holder(&self) -> kube::Result<()> {
        let Some(mut lease) = self.api.get_opt(&self.settings.name).await? else { return Ok(()) };
        if let Some(spec) = lease.spec.as_mut().filter(|spec| self.is_ours(spec)) {
            (spec.holder_identity, spec.lease_duration_seconds) = (Some(String::new()), Some(1));
            self.api.replace(&self.settings.name, &PostParams::default(), &lease).await?;
        }
        Ok(())
    }
}
