//! FleetMetrics' forecasts, counted once for each member.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::state::{family, gauge};
use crate::providers::windows::{Collectors, Outlook};

pub struct ForecastState(pub Arc<Collectors>);

impl Collector for ForecastState {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut states = [("loading", 0_usize), ("failed", 0), ("idle", 0), ("in-use", 0)];
        for outlook in self.0.outlooks() {
            let index = match outlook {
                Outlook::Loading => 0,
                Outlook::Failed(_) => 1,
                Outlook::Made { standing, .. } => 2 + usize::from(standing.choice.is_some()),
            };
            states[index].1 += 1;
        }
        let states = states.map(|(state, count)| ([("state", state)], gauge(count)));
        family(&mut encoder, "forecasts", "Forecasts, counted once for each member.", states)?;
        let queries = [("done", &self.0.turns.done), ("failed", &self.0.turns.failed)]
            .map(|(result, count)| ([("result", result)], count.clone()));
        family(&mut encoder, "range_queries", "Queries for the history of a forecast.", queries)
    }
}

impl fmt::Debug for ForecastState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ForecastState")
    }
}
