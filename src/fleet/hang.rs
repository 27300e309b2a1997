//! Waiting in the background for a hang to end.

use std::time::Duration;

use crate::model::answer::Failure;

/// An attempt that began before the member recovered may never return, so a new one starts at least this often.
const RETRY_INTERVAL: Duration = Duration::from_secs(3);

/// Repeats `attempt`, which takes a time limit, until it ends in anything but a time-out.
pub(super) async fn outlast<T, F>(limit: Duration, attempt: impl Fn(Duration) -> F) -> Result<T, Failure>
where
    F: Future<Output = Result<T, Failure>>,
{
    let attempt = &attempt;
    let repeat = |limit| async move {
        loop {
            match attempt(limit).await {
                Err(failure) if failure.is_timeout() => {}
                ended => return ended,
            }
        }
    };
    // Short attempts notice a recovery soon. Only a full one can succeed with a member that is slow.
    tokio::select! {
        ended = repeat(limit) => ended,
        ended = repeat(RETRY_INTERVAL), if limit > RETRY_INTERVAL => ended,
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{Instant, sleep, timeout};

    use super::*;

    /// Seconds until a member that recovers after 7 s, and then takes `latency` seconds, is seen to be back.
    async fn noticed_after(latency: u64) -> u64 {
        let start = Instant::now();
        let attempt = |limit| async move {
            let wait = if start.elapsed().as_secs() < 7 { 999 } else { latency };
            timeout(limit, sleep(Duration::from_secs(wait))).await.map_err(|_| Failure::timeout(limit))
        };
        outlast(Duration::from_secs(30), attempt).await.unwrap();
        start.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_time_out_neither_delays_recovery_nor_shuts_out_a_slow_member() {
        assert_eq!(noticed_after(0).await, 9);
        assert_eq!(noticed_after(10).await, 40);
    }
}
