//! Taking turns at reading history, so that a server that starts floods neither members' Prometheus nor itself.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::time::{Instant, sleep};

const LEAST_PAUSE: Duration = Duration::from_millis(100);

type Lock = tokio::sync::Mutex<()>;
/// A member, and a namespace unless it is for all.
type Line = (Arc<str>, Option<String>);

#[derive(Default)]
pub struct Turns {
    lines: Mutex<HashMap<Line, Weak<Lock>>>,
    /// So that training takes one core at most.
    pub(super) training: Lock,
    pub done: Counter,
    pub failed: Counter,
}

impl Turns {
    /// A member has one query at a time, and then rests for as long as that took. Namespaces alternate.
    pub(super) async fn query<T, E>(
        &self,
        member: &Arc<str>,
        namespace: &str,
        ask: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let [own, all] =
            [Some(namespace.into()), None].map(|namespace| self.line((Arc::clone(member), namespace)));
        let _turn = (own.lock().await, all.lock().await);
        let began = Instant::now();
        let answer = ask.await;
        if answer.is_ok() { &self.done } else { &self.failed }.inc();
        sleep(began.elapsed().max(LEAST_PAUSE)).await;
        answer
    }

    fn line(&self, line: Line) -> Arc<Lock> {
        let mut lines = self.lines.lock();
        lines.get(&line).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            lines.retain(|_, lock| lock.strong_count() > 0);
            lines.insert(line, Arc::downgrade(&lock));
            lock
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_member_has_one_query_at_a_time_and_no_namespace_waits_for_all_of_anothers() {
        let (turns, start) = (Turns::default(), Instant::now());
        let began = async |(member, namespace): (&str, &str)| {
            let ask = async {
                let began = start.elapsed().as_secs();
                sleep(Duration::from_secs(1)).await;
                Ok::<_, ()>(began)
            };
            turns.query(&member.into(), namespace, ask).await.unwrap()
        };
        let asked = [("east", "big"), ("east", "big"), ("east", "big"), ("east", "small"), ("west", "big")];
        assert_eq!(futures::future::join_all(asked.map(began)).await, [0, 4, 6, 2, 0]);
    }
}
