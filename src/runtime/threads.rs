//! The threads that everything runs on: how many there are, and how they rest.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinError;

/// Each has a heap of its own, so the memory that we take would otherwise grow with the node's cores.
pub const MOST_WORKERS: usize = 4;
/// tokio's own setting, which wins.
pub const WORKERS_VARIABLE: &str = "TOKIO_WORKER_THREADS";
const GATHERING_TIME: Duration = Duration::from_millis(2);

thread_local! {
    static EXPECTS_REPLIES: Cell<bool> = const { Cell::new(false) };
}

pub fn start() -> std::io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    if std::env::var_os(WORKERS_VARIABLE).is_none() {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        builder.worker_threads(cores.min(MOST_WORKERS));
    }
    let rest = || {
        if EXPECTS_REPLIES.take() {
            std::thread::sleep(GATHERING_TIME);
        }
    };
    builder.enable_all().on_thread_park(rest).build()
}

/// Waking for one small reply costs more than reading it. So when this worker next runs out of work, it lets some gather.
pub fn expect_many_replies() {
    EXPECTS_REPLIES.set(true);
}

/// Runs `work` off the workers. Its panic is the caller's, so that a loop never goes on from half a pass.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
    match tokio::task::spawn_blocking(work).await {
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        ended => ended,
    }
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    #[should_panic(expected = "half-way")]
    async fn a_panic_in_blocking_work_reaches_its_caller() {
        _ = super::blocking(|| panic!("half-way")).await;
    }
}
