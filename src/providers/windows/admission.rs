//! Collecting an object only while the server's limits have room for it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::collection::Collection;
use super::forecasting::Forecasting;
use super::sampler::Sampler;
use super::window::Window;
use super::{Plan, Turns};
use crate::cluster::objects::Key;
use crate::fleet::watches::quota::{Cost, QuotaReservation};
use crate::fleet::{Fleet, Roster};
use crate::model::query::MemberFilter;
use crate::runtime::Queue;
use crate::scaling::forecast::Forecaster;

/// All that is kept of a member, apart from its samples.
const MEMBER_SIZE: usize = 1024;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub(super) struct Admission {
    pub fleet: Arc<Fleet>,
    pub collection: Arc<Mutex<Collection>>,
    pub key: Key,
    pub changes: Arc<Queue>,
    pub turns: Arc<Turns>,
}

fn cost(plan: &Plan, roster: &Roster) -> Cost {
    let filter = MemberFilter::by_labels(&plan.members);
    let members = roster.clusters.iter().filter(|cluster| roster.selects(cluster, &filter)).count();
    let samples_in = |span: Duration| {
        usize::try_from(span.as_millis().div_ceil(plan.interval.as_millis().max(1))).unwrap_or(usize::MAX)
    };
    let forecast_size = plan.forecast.map_or(0, |_| Forecaster::SIZE);
    Cost {
        bytes: members * (MEMBER_SIZE + forecast_size + Window::size_of(samples_in(plan.stable_window))),
        samples_per_hour: members * samples_in(Duration::from_hours(1)),
    }
}

impl Admission {
    /// Runs for ever. An object that has no room keeps no samples, and so has no value.
    pub async fn run(self, start: Instant, kind: &str) {
        let Self { fleet, collection, key, changes, turns } = &self;
        let forecasting = Forecasting {
            fleet: Arc::clone(fleet),
            collection: Arc::clone(collection),
            key: key.clone(),
            changes: Arc::clone(changes),
            turns: Arc::clone(turns),
        };
        let (plan, mut rosters) = (collection.lock().plan.clone(), fleet.watch_roster());
        let renew = |old| QuotaReservation::renew(old, fleet, &key.namespace, cost(&plan, &fleet.roster()));
        loop {
            let limit = match renew(None) {
                Ok(mut reservation) => {
                    if collection.lock().over_limit.take().is_some() {
                        changes.push(key.clone());
                    }
                    let sampler = Sampler::new(
                        Arc::clone(fleet),
                        Arc::clone(collection),
                        key.clone(),
                        Arc::clone(changes),
                    );
                    let mut sampling =
                        Box::pin(futures::future::join(sampler.run(start, kind), forecasting.run()));
                    loop {
                        tokio::select! {
                            _ = &mut sampling => return,
                            () = reservation.revoked() => {}
                            _ = rosters.changed() => {}
                        }
                        match renew(Some(reservation)) {
                            Ok(renewed) => reservation = renewed,
                            Err(limit) => break limit,
                        }
                    }
                }
                Err(limit) => limit,
            };
            {
                let mut collection = collection.lock();
                collection.keep_only(|_| false);
                collection.has_begun = false;
                if collection.over_limit.replace(limit) != Some(limit) {
                    changes.push(key.clone());
                }
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}
