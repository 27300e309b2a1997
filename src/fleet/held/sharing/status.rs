//! Whether sharing works, for people and for Prometheus.

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use tracing::{info, warn};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Sharing {
    #[default]
    Off,
    Working,
    /// With why.
    Failing(String),
}

#[derive(Default)]
pub struct Status {
    state: Mutex<Sharing>,
    pub writes: Counter,
    /// As of our last write.
    pub size: Gauge,
    pub dropped_answers: Gauge,
    pub dropped_expectations: Gauge,
}

impl Sharing {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Working => "working",
            Self::Failing(_) => "failing",
        }
    }
}

impl Status {
    pub fn state(&self) -> Sharing {
        self.state.lock().clone()
    }

    /// An outage is logged once, however its cause changes.
    pub(super) fn set(&self, trouble: Option<&str>, is_told: bool) {
        let new = trouble.map_or(Sharing::Working, |why| Sharing::Failing(why.into()));
        let was_failing = matches!(std::mem::replace(&mut *self.state.lock(), new), Sharing::Failing(_));
        match (trouble, was_failing) {
            (Some(cause), false) if !is_told => {
                warn!(%cause, "cannot share held answers, so this replica goes on alone");
            }
            (None, true) => info!("held answers are shared again"),
            _ => {}
        }
    }
}
