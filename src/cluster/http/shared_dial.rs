//! One dial for all the requests that find no connection. A stalled server must not wake to a handshake for each.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Shared, WeakShared};
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::ClientError;

/// A dial may hang although the server is back, so after this long one more begins.
const NEXT_DIAL_AFTER: Duration = Duration::from_secs(1);

type Dial<T> = BoxFuture<'static, Result<Arc<Mutex<Option<T>>>, ClientError>>;

pub(super) struct Dials<T> {
    /// With when it is overdue. It goes on for as long as any request waits for it.
    latest: Mutex<Option<(WeakShared<Dial<T>>, Instant)>>,
}

/// One request's part in a dial.
pub(super) struct Share<T> {
    dial: Shared<Dial<T>>,
    /// The request that began it stays to the end.
    leaves_at: Option<Instant>,
}

impl<T: Send + 'static> Dials<T> {
    pub fn new() -> Self {
        Self { latest: Mutex::new(None) }
    }

    /// Nothing is sent until some share is waited for.
    pub fn join_or_begin(
        &self,
        dial: impl Future<Output = Result<T, ClientError>> + Send + 'static,
    ) -> Share<T> {
        let (now, mut latest) = (Instant::now(), self.latest.lock());
        if let Some((dial, overdue_at)) = latest.as_ref().filter(|(_, overdue_at)| now < *overdue_at)
            && let Some(dial) = dial.upgrade().filter(|dial| dial.peek().is_none())
        {
            return Share { dial, leaves_at: Some(*overdue_at) };
        }
        let dial = dial.map_ok(|opened| Arc::new(Mutex::new(Some(opened)))).boxed().shared();
        *latest = dial.downgrade().map(|dial| (dial, now + NEXT_DIAL_AFTER));
        Share { dial, leaves_at: None }
    }
}

impl<T> Share<T> {
    /// All get a failure. One gets what was opened, and the others should look for a connection again.
    pub async fn wait(self) -> Result<Option<T>, ClientError> {
        let ended = match self.leaves_at {
            Some(at) => timeout_at(at, self.dial).await.ok(),
            None => Some(self.dial.await),
        };
        Ok(ended.transpose()?.and_then(|opened| opened.lock().take()))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures::future::join_all;
    use tokio::time::{sleep, timeout};

    use super::*;

    /// Twenty requests wait for about 2.5 s. Gives how many dials they make, and how many of them get a result.
    async fn with_dials_that_take(millis: u64, result: Result<(), ClientError>) -> (usize, usize) {
        let (dials, made) = (Dials::new(), Arc::new(AtomicUsize::new(0)));
        let request = async || loop {
            let (made, result) = (Arc::clone(&made), result.clone());
            let dial = async move {
                made.fetch_add(1, Relaxed);
                sleep(Duration::from_millis(millis)).await;
                result
            };
            if dials.join_or_begin(dial).wait().await != Ok(None) {
                return;
            }
        };
        let ended = join_all((0..20).map(|n| timeout(Duration::from_millis(2500 + n), request()))).await;
        (made.load(Relaxed), ended.into_iter().flatten().count())
    }

    #[tokio::test(start_paused = true)]
    async fn requests_share_a_failure_and_add_one_dial_a_second_to_those_that_hang() {
        assert_eq!(with_dials_that_take(300, Err(ClientError::Connect("refused".into()))).await, (1, 20));
        assert_eq!(with_dials_that_take(60_000, Ok(())).await, (3, 0));
        assert_eq!(with_dials_that_take(1800, Ok(())).await, (3, 1), "a slow dial still ends");
    }

    #[tokio::test(start_paused = true)]
    async fn a_dial_outlives_the_request_that_began_it_but_not_the_last() {
        let dials = Dials::new();
        let [first, second] = ["a", "b"].map(|name| dials.join_or_begin(async move { Ok(name) }));
        drop(first);
        assert_eq!(second.wait().await, Ok(Some("a")));
        drop(dials.join_or_begin(async { Ok("c") }));
        assert_eq!(dials.join_or_begin(async { Ok("d") }).wait().await, Ok(Some("d")));
    }
}
