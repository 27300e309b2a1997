//! controller-runtime's five metrics, under its names and labels, so that its dashboards work.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::time::Instant;

use super::Next;

const BUCKETS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25,
    1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0,
    50.0, 60.0,
];

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone)]
pub struct Meters {
    total: Family<Labels<2>, Counter>,
    errors: Family<Labels<1>, Counter>,
    time: Family<Labels<1>, Histogram, fn() -> Histogram>,
    workers: Family<Labels<1>, Gauge>,
    active: Family<Labels<1>, Gauge>,
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            total: Family::default(),
            errors: Family::default(),
            time: Family::new_with_constructor(|| Histogram::new(BUCKETS)),
            workers: Family::default(),
            active: Family::default(),
        }
    }
}

impl Meters {
    pub fn register(&self, registry: &mut Registry) {
        let registry = registry.sub_registry_with_prefix("controller_runtime");
        registry.register("reconcile", "Passes, by result", self.total.clone());
        registry.register("reconcile_errors", "Passes that failed", self.errors.clone());
        registry.register("reconcile_time_seconds", "Time for a pass", self.time.clone());
        registry.register("max_concurrent_reconciles", "Passes that may run at once", self.workers.clone());
        registry.register("active_workers", "Passes that are running", self.active.clone());
    }

    /// Its counters and gauges exist from now on, at zero.
    pub fn of(&self, controller: &'static str) -> Meter {
        let label = [("controller", controller)];
        let total =
            |result| self.total.get_or_create_owned(&[("controller", controller), ("result", result)]);
        Meter {
            controller,
            success: total("success"),
            error: total("error"),
            requeue: total("requeue"),
            requeue_after: total("requeue_after"),
            errors: self.errors.get_or_create_owned(&label),
            time: self.time.clone(),
            workers: self.workers.get_or_create_owned(&label),
            active: self.active.get_or_create_owned(&label),
        }
    }
}

/// One controller's series. Singletons of one kind, such as each member's refresh, share one.
#[derive(Clone)]
pub struct Meter {
    controller: &'static str,
    success: Counter,
    error: Counter,
    requeue: Counter,
    requeue_after: Counter,
    errors: Counter,
    time: Family<Labels<1>, Histogram, fn() -> Histogram>,
    workers: Gauge,
    active: Gauge,
}

/// Raises a gauge until it is dropped, which a cancelled pass also does.
pub(super) struct Raised<'a>(&'a Gauge, i64);

impl<'a> Raised<'a> {
    fn by(gauge: &'a Gauge, count: i64) -> Self {
        gauge.inc_by(count);
        Self(gauge, count)
    }
}

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.0.dec_by(self.1);
    }
}

impl Meter {
    pub(super) fn add_workers(&self, count: u16) -> Raised<'_> {
        Raised::by(&self.workers, count.into())
    }

    /// Counts and times a pass, and logs it if it fails.
    pub(super) async fn measure(
        &self,
        pass: impl Future<Output = anyhow::Result<Next>>,
    ) -> anyhow::Result<Next> {
        let (start, _active) = (Instant::now(), Raised::by(&self.active, 1));
        let result = pass.await;
        self.time.get_or_create(&[("controller", self.controller)]).observe(start.elapsed().as_secs_f64());
        match &result {
            Ok(Next::Done) => &self.success,
            Ok(Next::Requeue) => &self.requeue,
            Ok(Next::After(_)) => &self.requeue_after,
            Err(error) => {
                tracing::warn!(controller = self.controller, error = %format_args!("{error:#}"), "a pass failed");
                self.errors.inc();
                &self.error
            }
        }
        .inc();
        result
    }
}
