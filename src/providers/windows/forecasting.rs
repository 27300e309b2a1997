//! Keeping each member's forecast: its history is read once, in pages, and then extended by our own samples.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::collection::Collection;
use super::direct::Direct;
use super::{PromQl, SampleSource, Turns};
use crate::base::duration::doubled;
use crate::base::moment::Moment;
use crate::cluster::objects::Key;
use crate::fleet::{ClusterKey, Fleet};
use crate::model::answer::{Cause, Failure};
use crate::model::query::MemberFilter;
use crate::runtime::Queue;
use crate::scaling::forecast::{Ahead, Forecaster, HISTORY_MINUTES, Standing};

/// In minutes. Prometheus allows 11,000 points. A page is halved when it fails, as when it needs too many samples.
const LARGEST_PAGE: i64 = 5040;
const SMALLEST_PAGE: i64 = 60;
/// A longer gap is read from Prometheus.
const LONGEST_GAP_MINUTES: i64 = 5;
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_secs(2), Duration::from_mins(5));
/// So that a forecast that is no longer kept up cannot stand.
const LASTS: Duration = Duration::from_mins(3);

/// How one member's forecast stands.
#[derive(Clone, Debug, Default)]
pub enum Outlook {
    #[default]
    Loading,
    /// With why its history cannot be read.
    Failed(String),
    Made {
        load: Option<f64>,
        standing: Standing,
        at: Instant,
    },
}

impl Outlook {
    pub(super) fn load(&self) -> Option<f64> {
        match self {
            Self::Made { load, at, .. } if at.elapsed() < LASTS => *load,
            _ => None,
        }
    }
}

#[derive(Clone)]
pub(super) struct Forecasting {
    pub fleet: Arc<Fleet>,
    pub collection: Arc<Mutex<Collection>>,
    pub key: Key,
    pub changes: Arc<Queue>,
    pub turns: Arc<Turns>,
}

/// The minute since 1970, and how much of it is left.
fn clock() -> (i64, Duration) {
    let second = Moment::now().since(Moment::EARLIEST).as_secs();
    ((second / 60).cast_signed(), Duration::from_secs(60 - second % 60))
}

impl Forecasting {
    /// Runs for ever, unless the plan has no forecast.
    pub async fn run(&self) {
        let plan = self.collection.lock().plan.clone();
        let (Some(ahead), SampleSource::Prometheus(promql)) = (plan.forecast, &plan.source) else { return };
        let (filter, mut rosters) = (MemberFilter::by_labels(&plan.members), self.fleet.watch_roster());
        let mut tasks: HashMap<Arc<str>, (ClusterKey, AbortOnDropHandle<()>)> = HashMap::new();
        loop {
            let (roster, mut before) = (Arc::clone(&rosters.borrow_and_update()), std::mem::take(&mut tasks));
            for cluster in
                roster.clusters.iter().filter(|cluster| roster.is_ready && roster.selects(cluster, &filter))
            {
                if !cluster.entries.iter().any(|entry| promql.fits(&entry.spec)) {
                    continue;
                }
                let kept = before.remove(&cluster.name).filter(|(key, _)| key.is_same(cluster.key));
                let task = kept.map_or_else(
                    || {
                        let follow =
                            self.clone().follow(Arc::clone(&cluster.name), Arc::clone(promql), ahead);
                        AbortOnDropHandle::new(tokio::spawn(follow))
                    },
                    |(_, task)| task,
                );
                tasks.insert(Arc::clone(&cluster.name), (cluster.key, task));
            }
            drop((roster, before));
            if rosters.changed().await.is_err() {
                return;
            }
        }
    }

    async fn follow(self, member: Arc<str>, promql: Arc<PromQl>, ahead: Ahead) {
        let (mut forecaster, mut direct) =
            (Box::new(Forecaster::new(ahead)), Direct::of_prometheus(&promql.namespace));
        let (mut page, mut failures) = (LARGEST_PAGE, 0);
        loop {
            let (minute, left) = clock();
            let first = forecaster.next_minute().unwrap_or(0).max(minute + 1 - HISTORY_MINUTES as i64);
            if minute - first < LONGEST_GAP_MINUTES {
                forecaster.push(minute, self.collection.lock().latest(&member));
                // After the clock has gone back, its forecast is for another time.
                let (load, standing) =
                    (forecaster.forecast().filter(|_| first <= minute + 1), forecaster.standing());
                self.publish(&member, Outlook::Made { load, standing, at: Instant::now() });
                sleep(left).await;
                continue;
            }
            let minutes = first..=minute.min(first + page - 1);
            let ask = async {
                let roster = self.fleet.roster();
                let cluster = roster.clusters.iter().find(|cluster| cluster.name == member);
                let cluster = cluster.ok_or_else(Failure::not_reached)?;
                Box::pin(promql.range((&self.fleet, cluster), &minutes, &mut direct)).await
            };
            let points = match self.turns.query(&member, &promql.namespace, ask).await {
                Ok(points) => {
                    (page, failures) = (LARGEST_PAGE.min(page + page / 8), 0);
                    points
                }
                // The expression may fail on just this part of the past, as on series that were duplicated then.
                Err(failure)
                    if page == SMALLEST_PAGE
                        && (failure.status == Some(422) || failure.cause == Cause::Invalid) =>
                {
                    self.publish(&member, Outlook::Failed(failure.to_string()));
                    sleep(RETRY_PAUSES.0).await;
                    Vec::new()
                }
                Err(failure) => {
                    self.publish(&member, Outlook::Failed(failure.to_string()));
                    if !matches!(
                        failure.cause,
                        Cause::Unreachable | Cause::Credentials | Cause::Configuration
                    ) {
                        page = SMALLEST_PAGE.max(page / 2);
                    }
                    sleep(doubled(RETRY_PAUSES.0, failures, RETRY_PAUSES.1)).await;
                    failures = failures.saturating_add(1);
                    continue;
                }
            };
            let train = move || {
                for (minute, load) in points {
                    forecaster.push(minute, Some(load));
                }
                forecaster.push(*minutes.end(), None);
                forecaster
            };
            let _turn = self.turns.training.lock().await;
            let Ok(trained) = tokio::task::spawn_blocking(train).await else { return };
            forecaster = trained;
        }
    }

    fn publish(&self, member: &str, outlook: Outlook) {
        if self.collection.lock().set_outlook(member, outlook) {
            self.changes.push(self.key.clone());
        }
    }
}
