//! Work that follows one thing in one cluster on behalf of one object, in a task of its own. A pass only looks at
//! what trackers last found, so no cluster can delay it.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::objects::Key;
use crate::runtime::{Leadership, Queue};

/// Trackers push their object's key when they have news. This is for one that has died.
pub const RESYNC_INTERVAL: Duration = Duration::from_mins(1);

/// What one reconciler's trackers share.
pub struct Trackers {
    pub queue: Arc<Queue>,
    leadership: Leadership,
}

pub struct Tracker<Input, Output> {
    input: Box<Input>,
    latest: Arc<Mutex<Option<Output>>>,
    pub started: Instant,
    task: AbortOnDropHandle<()>,
}

/// Where a tracker's work puts what it finds.
pub type Report<Output> = Box<dyn Fn(Output) + Send + Sync>;

impl Trackers {
    pub fn new(leadership: Leadership) -> Self {
        Self { queue: Arc::default(), leadership }
    }

    /// `old`, if it is still at work on this input, and otherwise a new one. Work ends with our leadership.
    pub fn keep<
        Input: PartialEq,
        Output: PartialEq + Send + 'static,
        Work: Future<Output = ()> + Send + 'static,
    >(
        &self,
        old: Option<Tracker<Input, Output>>,
        key: &Key,
        input: Input,
        start: impl FnOnce(&Input, Report<Output>) -> Work,
    ) -> Tracker<Input, Output> {
        // One that is replaced lives until the end of this call, so that the new one takes over its watches.
        let _replaced = match old {
            Some(old) if *old.input == input && !old.task.is_finished() => return old,
            other => other,
        };
        let latest = Arc::new(Mutex::new(None));
        let (slot, queue, key) = (Arc::clone(&latest), Arc::clone(&self.queue), key.clone());
        let report = move |found| {
            let mut slot = slot.lock();
            if slot.as_ref() != Some(&found) {
                *slot = Some(found);
                queue.push(key.clone());
            }
        };
        // Boxed, or each future that it is passed through would have room for it.
        let (work, leadership) = (Box::pin(start(&input, Box::new(report))), self.leadership.clone());
        let task = tokio::spawn(async move { _ = leadership.while_held(work).await });
        Tracker {
            input: Box::new(input),
            latest,
            started: Instant::now(),
            task: AbortOnDropHandle::new(task),
        }
    }
}

impl<Input, Output: Clone> Tracker<Input, Output> {
    /// `None` before its first report.
    pub fn latest(&self) -> Option<Output> {
        self.latest.lock().clone()
    }
}
