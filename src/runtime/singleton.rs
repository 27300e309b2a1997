//! Work that has no key. It runs at once, and then for ever, as in Karpenter.

use std::convert::Infallible;
use std::time::Duration;

use super::{Backoff, Leadership, Meter, Next};

const FIRST_BACKOFF: Duration = Duration::from_millis(1);

pub trait Singleton: Send {
    /// If so, it runs only while this replica leads. If not, on every replica.
    const NEEDS_LEADER: bool;

    fn reconcile(&mut self) -> impl Future<Output = anyhow::Result<Next>> + Send;

    /// Completes to cut a wait short.
    fn woken(&self) -> impl Future<Output = ()> + Send {
        std::future::pending()
    }
}

/// It is shut down by dropping the future, which interrupts a wait or a pass.
pub async fn run_singleton<S: Singleton>(
    mut singleton: S,
    meter: &Meter,
    leadership: &Leadership,
) -> Infallible {
    let _worker = meter.add_workers(1);
    if !S::NEEDS_LEADER {
        return repeat(&mut singleton, meter).await;
    }
    loop {
        leadership.gained().await;
        Box::pin(leadership.while_held(repeat(&mut singleton, meter))).await;
    }
}

async fn repeat(singleton: &mut impl Singleton, meter: &Meter) -> Infallible {
    let mut backoff = Backoff::default();
    loop {
        let result = meter.measure(singleton.reconcile()).await;
        // A pass may end without ever having waited.
        tokio::task::yield_now().await;
        if let Some(wait) = backoff.after(&result, FIRST_BACKOFF) {
            _ = tokio::time::timeout(wait, singleton.woken()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use prometheus_client::registry::Registry;
    use tokio::time::{Instant, timeout};

    use super::*;
    use crate::runtime::Meters;

    /// Gives these results, notes when each pass begins, and then hangs in a pass.
    struct Scripted<'a, const NEEDS_LEADER: bool> {
        results: std::vec::IntoIter<anyhow::Result<Next>>,
        passes: &'a mut Vec<Instant>,
    }

    impl<const NEEDS_LEADER: bool> Singleton for Scripted<'_, NEEDS_LEADER> {
        const NEEDS_LEADER: bool = NEEDS_LEADER;

        async fn reconcile(&mut self) -> anyhow::Result<Next> {
            self.passes.push(Instant::now());
            match self.results.next() {
                Some(result) => result,
                None => std::future::pending().await,
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn it_backs_off_resets_and_is_counted_as_karpenters_is() {
        let mut results: Vec<_> =
            (0..22).map(|n| if n % 2 == 0 { Err(anyhow!("no")) } else { Ok(Next::Requeue) }).collect();
        results.extend(
            [Next::After(Duration::from_secs(7)), Next::Requeue, Next::Requeue, Next::Done, Next::Requeue]
                .map(Ok),
        );
        let (meters, mut registry, mut passes, start) =
            (Meters::default(), Registry::default(), Vec::new(), Instant::now());
        meters.register(&mut registry);
        let singleton = Scripted::<false> { results: results.into_iter(), passes: &mut passes };
        _ = timeout(
            Duration::from_hours(2),
            run_singleton(singleton, &meters.of("test"), &Leadership::default()),
        )
        .await;

        let waits: Vec<_> = passes.windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect();
        assert_eq!(passes[0], start);
        assert_eq!([waits[0], waits[1], waits[9], waits[19]], [1, 2, 512, 524_288]);
        assert_eq!(waits[20..], [1_000_000, 1_000_000, 7000, 1, 2, 0, 1]);
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
        for line in [
            r#"reconcile_total{controller="test",result="error"} 11"#,
            r#"reconcile_total{controller="test",result="requeue"} 14"#,
            r#"reconcile_total{controller="test",result="requeue_after"} 1"#,
            r#"reconcile_total{controller="test",result="success"} 1"#,
            r#"reconcile_errors_total{controller="test"} 11"#,
            r#"reconcile_time_seconds_count{controller="test"} 27"#,
            r#"active_workers{controller="test"} 0"#,
        ] {
            assert!(text.contains(&format!("controller_runtime_{line}\n")), "{line}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_that_needs_the_leader_runs_only_while_it_leads() {
        let (leadership, mut passes, start) = (Leadership::default(), Vec::new(), Instant::now());
        let results: Vec<_> = (0..99).map(|_| Ok(Next::After(Duration::from_secs(2)))).collect();
        let singleton = Scripted::<true> { results: results.into_iter(), passes: &mut passes };
        let terms = async {
            for _ in 0..2 {
                tokio::time::sleep(Duration::from_secs(10)).await;
                leadership.hold_until(Some(Instant::now() + Duration::from_secs(3)));
            }
        };
        let meter = Meters::default().of("test");
        _ = tokio::join!(
            timeout(Duration::from_mins(1), run_singleton(singleton, &meter, &leadership)),
            terms
        );
        assert_eq!(passes.iter().map(|at| (*at - start).as_secs()).collect::<Vec<_>>(), [10, 12, 20, 22]);
    }
}
