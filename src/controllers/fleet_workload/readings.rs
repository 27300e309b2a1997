//! When the leader reads members' load: as often as an HPA does, and before it divides a higher total.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::objects::Key;
use crate::providers::workload::PartsReader;
use crate::runtime::{Leadership, Queue};
use crate::scaling::hpa::Hpa;
use crate::scaling::placement::Reading;

/// An HPA's own.
const INTERVAL: Duration = Duration::from_secs(15);
/// After a higher total, the HPA's next one goes first, so that it does not cause a second reading.
const SLACK: Duration = Duration::from_secs(1);
/// A pass that has waited this long goes ahead with the reading that there is.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
/// Periodic readings of one namespace that are under way at once. A new leader has them all due together.
const AT_ONCE: usize = 2;

pub(super) struct Readings {
    reader: Arc<PartsReader>,
    queue: Arc<Queue>,
    leadership: Leadership,
    all: Mutex<HashMap<Key, Schedule>>,
}

struct Schedule {
    /// The term as leader and the HPA that it is for.
    scope: (u64, Arc<Hpa>),
    latest: Arc<Mutex<Option<Arc<Reading>>>>,
    /// The generation of the spec that a pass wanted a new reading for, and when.
    asked: Option<(Option<i64>, Instant)>,
    waiting_since: Option<Instant>,
    turns: Arc<Semaphore>,
    task: Option<AbortOnDropHandle<()>>,
}

/// A pass is to wait for a reading, at most this long. It is woken when that has come.
pub(super) struct Pending(pub Duration);

#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Latest,
    /// One that began after this generation of the spec was seen.
    Since(Option<i64>),
}

impl Readings {
    pub fn new(reader: PartsReader, queue: Arc<Queue>, leadership: Leadership) -> Self {
        Self { reader: Arc::new(reader), queue, leadership, all: Mutex::default() }
    }

    pub fn forget(&self, key: &Key) {
        self.all.lock().remove(key);
    }

    /// Also keeps the workload's load being read, until it is forgotten or the term ends.
    pub fn get(&self, key: &Key, hpa: &Arc<Hpa>, wanted: Wanted) -> Result<Option<Arc<Reading>>, Pending> {
        let (mut all, now, scope) =
            (self.all.lock(), Instant::now(), (self.leadership.term(), Arc::clone(hpa)));
        if all.get(key).is_none_or(|schedule| schedule.scope != scope) {
            let shared = all.iter().find(|(other, _)| other.namespace == key.namespace);
            let turns = shared
                .map_or_else(|| Arc::new(Semaphore::new(AT_ONCE)), |(_, other)| Arc::clone(&other.turns));
            let schedule = Schedule {
                scope,
                latest: Arc::default(),
                asked: None,
                waiting_since: None,
                turns,
                task: None,
            };
            all.insert(key.clone(), schedule);
        }
        let Some(schedule) = all.get_mut(key) else { return Ok(None) };
        let Wanted::Since(generation) = wanted else {
            if schedule.task.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
                self.start(key, schedule, false);
            }
            schedule.waiting_since = None;
            return Ok(schedule.latest.lock().clone());
        };
        let asked_at = match schedule.asked {
            Some((asked_for, at)) if asked_for == generation => at,
            _ => {
                self.start(key, schedule, true);
                schedule.asked.insert((generation, now)).1
            }
        };
        let latest = schedule.latest.lock().clone();
        let ends_at = *schedule.waiting_since.get_or_insert(now) + LONGEST_WAIT;
        if latest.as_ref().is_none_or(|latest| latest.at < asked_at.into_std()) && now < ends_at {
            return Err(Pending(ends_at - now));
        }
        schedule.waiting_since.take_if(|_| now < ends_at);
        Ok(latest)
    }

    fn start(&self, key: &Key, schedule: &mut Schedule, mut is_urgent: bool) {
        let (reader, queue, leadership) =
            (Arc::clone(&self.reader), Arc::clone(&self.queue), self.leadership.clone());
        let (key, (term, hpa)) = (key.clone(), schedule.scope.clone());
        let (latest, turns) = (Arc::clone(&schedule.latest), Arc::clone(&schedule.turns));
        let read_on = async move {
            while leadership.is_held() && leadership.term() == term {
                let turn = if is_urgent { None } else { turns.acquire().await.ok() };
                let reading = Box::pin(reader.read(&key, &hpa)).await;
                let next = Instant::from_std(reading.at)
                    + INTERVAL
                    + SLACK * u32::from(std::mem::take(&mut is_urgent));
                *latest.lock() = Some(Arc::new(reading));
                drop(turn);
                queue.push(key.clone());
                sleep_until(next).await;
            }
        };
        schedule.task = Some(AbortOnDropHandle::new(tokio::spawn(read_on)));
    }
}
