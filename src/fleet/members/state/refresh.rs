//! What a member serves and which cluster it is, and when to look again.
//!
//! A refresh of one API is its discovery, then perhaps a try at the UID. What discovery found counts only after that
//! try, so a duplicate is recognised before it is asked.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::MemberState;
use super::backoff::LONGEST_PAUSE;
use crate::fleet::members::identity::{ClusterId, Evidence};
use crate::model::answer::catalog::Catalog;
use crate::model::answer::{Cause, Failure};
use crate::model::query::{Api, PerApi};

/// The pause after a failure, and the first one after a change.
pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// For a list of metrics that has been slow, from a member that answers otherwise.
const SLOW_LIST_TIMEOUT: Duration = Duration::from_secs(30);
/// A member that withholds its UID is asked again after this many intervals.
const WITHHELD_FOR_INTERVALS: u32 = 6;

/// What refreshes have learned. A roster takes it whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// That of its `kube-system` namespace.
    pub uid: Option<Arc<str>>,
    /// It has said that it will not tell its UID.
    pub withholds_uid: bool,
    pub evidence: Evidence,
    pub apis: PerApi<Service>,
    /// A refresh has ended since its entry last changed. Until then new credentials may lead to another cluster.
    pub is_current: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Service {
    #[default]
    Untried,
    /// Its discovery has never succeeded.
    Unknown(Failure),
    NotServing,
    /// It leads back to this installation.
    Looping,
    Serving(Serving),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Serving {
    pub version: &'static str,
    /// It is itself fleet-metrics.
    pub is_nested: bool,
    pub catalog: Arc<Catalog>,
}

#[derive(Clone, Copy)]
pub(super) enum Identity {
    Untried,
    /// The try that ended at this time failed in a way that may pass.
    Unanswered(Instant),
    /// At this time the member would not say, or had no such namespace.
    Withheld(Instant),
    Known,
}

/// The fleet's rhythm, and this member's place in it.
#[derive(Clone, Copy)]
pub struct Pace {
    pub interval: Duration,
    pub until_slot: Duration,
    /// From 0 to 1. It spreads the retries of members that failed together.
    pub jitter: f64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct AfterRefresh {
    pub facts_changed: bool,
    pub pause: Duration,
    /// The member is under strain, so no query may cut the pause short.
    pub is_firm: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct AfterUid {
    pub facts_changed: bool,
    pub is_newly_withheld: bool,
}

impl MemberState {
    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// Its entry has new credentials or settings for the same server. All that is known stays until its UID differs.
    pub fn on_reconnect(&mut self) {
        (self.identity, self.facts.is_current) = (Identity::Untried, false);
        self.pauses = PerApi::from_fn(|_| RETRY_PAUSE);
        self.keys_read_at = None;
    }

    pub fn discovery_timeout(&self, api: Api) -> Duration {
        if self.slow_lists[api] { self.timeout.max(SLOW_LIST_TIMEOUT) } else { self.timeout }
    }

    /// Returns the time for a try at its UID, which is not spent on a member that cannot be reached. After a time-out,
    /// that try also tells a slow list from a member that has gone.
    pub fn on_discovery(
        &mut self,
        api: Api,
        found: Result<&Service, &Failure>,
        took: Duration,
        now: Instant,
    ) -> Option<Duration> {
        if !found.is_err_and(|why| why.cause == Cause::Overloaded) {
            self.health.on_discovery(
                api,
                found.map(|service| matches!(service, Service::Serving(_))),
                took,
                now,
            );
        }
        self.calls.on_discovery(found.is_ok(), now);
        self.api_server.answers |= found.is_ok();
        self.slow_lists[api] &= took > self.timeout / 2;
        let Some(cause @ (Cause::Timeout | Cause::Unreachable)) = found.err().map(|why| why.cause) else {
            return Some(self.timeout);
        };
        if !matches!(self.identity, Identity::Unanswered(_)) {
            // It may come back as a rebuilt cluster. The old UID stands until there is a new one.
            self.identity = Identity::Untried;
        }
        (cause == Cause::Timeout).then_some(self.timeout / 2)
    }

    /// A try that has ended since this refresh `began`, for another API, serves for this one too.
    pub fn wants_uid(&self, began: Instant, interval: Duration, now: Instant) -> bool {
        match self.identity {
            Identity::Untried => true,
            Identity::Unanswered(at) => at < began,
            Identity::Withheld(at) => now - at >= WITHHELD_FOR_INTERVALS * interval,
            Identity::Known => false,
        }
    }

    /// `Ok(None)` if the member withholds it. `is_refused` is whether this refresh's discovery was.
    pub fn on_uid(
        &mut self,
        read: Result<Option<Arc<str>>, Failure>,
        is_refused: bool,
        now: Instant,
    ) -> AfterUid {
        let mut after = AfterUid::default();
        self.identity = match read {
            // A gateway that has lost the cluster refuses everything alike, as does one that refuses our credentials.
            Ok(None) if is_refused && !self.facts.withholds_uid => Identity::Unanswered(now),
            Ok(Some(uid)) => {
                let before = self.facts.uid.replace(uid);
                after.facts_changed = before != self.facts.uid;
                if before.is_some() && after.facts_changed {
                    self.health.on_other_cluster();
                }
                Identity::Known
            }
            Ok(None) => {
                after.facts_changed = !std::mem::replace(&mut self.facts.withholds_uid, true);
                after.is_newly_withheld = after.facts_changed;
                Identity::Withheld(now)
            }
            Err(_) => Identity::Unanswered(now),
        };
        after
    }

    /// A member that tells its UID needs keys only `for_others` to be compared with. They can change at any time.
    pub fn wants_keys(&self, for_others: bool, interval: Duration, now: Instant) -> bool {
        let is_of_use = match self.identity {
            Identity::Withheld(_) => true,
            Identity::Known => for_others,
            Identity::Untried | Identity::Unanswered(_) => false,
        };
        is_of_use && self.keys_read_at.is_none_or(|at| now - at >= WITHHELD_FOR_INTERVALS * interval)
    }

    /// There are none if the member withholds them, and the old ones then stand. Returns whether they have changed.
    pub fn on_keys(&mut self, keys: Vec<Arc<str>>, now: Instant) -> bool {
        self.keys_read_at = Some(now);
        let have_changed = !keys.is_empty() && keys != self.facts.evidence.keys;
        if have_changed {
            self.facts.evidence.keys = keys;
        }
        have_changed
    }

    pub fn on_values_differ(&mut self, group: ClusterId) {
        self.facts.evidence.value_group = Some(group);
    }

    pub fn on_refresh_end(&mut self, api: Api, found: Result<Service, Failure>, pace: Pace) -> AfterRefresh {
        let failure = found.as_ref().err().cloned();
        let is_identified = matches!(self.identity, Identity::Known | Identity::Withheld(_));
        // An API that is not served can be refused with 429 too.
        let was_absent = self.facts.apis[api] == Service::NotServing;
        let lacks_only_list = failure.as_ref().is_some_and(|why| {
            is_identified && is_about_list(why) && !(was_absent && why.status == Some(429))
        });
        if failure.as_ref().is_some_and(Failure::is_timeout) {
            self.slow_lists[api] = is_identified;
        }
        let known = &mut self.facts.apis[api];
        let service = match (found, &*known) {
            (Ok(service), _) => service,
            // Queries need no list, and find the version for themselves.
            (Err(_), Service::Untried | Service::Unknown(_) | Service::NotServing) if lacks_only_list => {
                let version = api.versions().first().copied().unwrap_or_default();
                Service::Serving(Serving { version, is_nested: false, catalog: Arc::default() })
            }
            (Err(failure), Service::Untried | Service::Unknown(_)) => Service::Unknown(failure),
            (Err(_), last_known) => last_known.clone(),
        };
        let is_firm = failure.as_ref().is_some_and(|why| why.is_strain() || is_about_list(why));
        let was_firm = std::mem::replace(&mut self.firm_pauses[api], is_firm);
        let pause = match (&*known, &service) {
            _ if is_firm && was_firm => self.pauses[api].saturating_mul(2),
            _ if failure.is_some() || !is_identified => RETRY_PAUSE,
            (_, Service::Serving(_)) => Duration::MAX,
            // A member that has just lost an API may be restarting.
            (Service::Serving(_), _) => RETRY_PAUSE,
            _ => self.pauses[api].saturating_mul(2),
        }
        .min(pace.interval);
        self.pauses[api] = pause;
        let facts_changed = *known != service || !self.facts.is_current;
        (*known, self.facts.is_current) = (service, true);
        let pause =
            if pause < pace.interval { pause.mul_f64(1.0 - pace.jitter / 2.0) } else { pace.until_slot };
        let asked = failure.and_then(|why| why.retry_after()).unwrap_or_default().min(LONGEST_PAUSE);
        AfterRefresh { facts_changed, pause: pause.max(asked), is_firm }
    }
}

/// A list of metrics can be slow or long while queries are neither.
pub fn is_about_list(failure: &Failure) -> bool {
    matches!(failure.cause, Cause::Timeout | Cause::TooLarge | Cause::Overloaded)
        || matches!(failure.status, Some(429 | 504))
}
