//! The threads that everything runs on: how many there are, and what runs off them.

use std::num::NonZeroUsize;

use anyhow::Context;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinError;

/// Each has a heap of its own, so the memory that we take would otherwise grow with the node's cores.
pub const MOST_WORKERS: usize = 4;
/// tokio's own setting, which wins.
pub const WORKERS_VARIABLE: &str = "TOKIO_WORKER_THREADS";

pub fn start() -> anyhow::Result<Runtime> {
    let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let workers = workers(&std::env::var_os(WORKERS_VARIABLE).unwrap_or_default().to_string_lossy(), cores)?;
    Ok(Builder::new_multi_thread().worker_threads(workers).enable_all().build()?)
}

/// tokio would read the variable itself, and panic on a bad value.
fn workers(variable: &str, cores: usize) -> anyhow::Result<usize> {
    if variable.is_empty() {
        return Ok(cores.min(MOST_WORKERS));
    }
    let count = variable.parse().map(NonZeroUsize::get);
    count.with_context(|| format!("{WORKERS_VARIABLE} is {variable:?}, but must be a count of at least 1"))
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
    use super::*;

    #[test]
    fn workers_follow_the_cores_up_to_a_cap_unless_the_variable_gives_a_count() {
        let counts =
            [("", 2), ("", 64), ("16", 2)].map(|(variable, cores)| workers(variable, cores).unwrap());
        assert_eq!(counts, [2, 4, 16]);
        for bad in ["0", "many", "500m"] {
            assert!(workers(bad, 2).unwrap_err().to_string().starts_with(WORKERS_VARIABLE));
        }
    }

    #[tokio::test]
    #[should_panic(expected = "half-way")]
    async fn a_panic_in_blocking_work_reaches_its_caller() {
        _ = blocking(|| panic!("half-way")).await;
    }
}
