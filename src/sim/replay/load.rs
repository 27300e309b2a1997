//! The load that reaches each member at each step, and what its metric and its forecast say of that.

use std::collections::VecDeque;

use super::{Scenario, TICK_SECONDS};
use crate::scaling::forecast::{Ahead, Forecaster};

/// Prometheus's own look-back, and the longest that a sparse series' value stands.
const STANDS_SECONDS: (i64, i64) = (300, 3600);

pub(super) struct Traffic<'a> {
    scenario: &'a Scenario,
    /// For each member, its points from the last one that is not in the future.
    points: Vec<&'a [(i64, f64)]>,
    pub now: Vec<f64>,
    pub is_lost: Vec<bool>,
    /// Back to the step that the metric shows, the oldest first.
    past: VecDeque<Vec<f64>>,
    forecasters: Vec<Forecaster>,
}

/// Beyond its ends, a series `stands` for so many seconds. Then the member is taken not to have been there.
fn interpolated(points: &mut &[(i64, f64)], second: i64, stands: i64) -> f64 {
    while points.get(1).is_some_and(|(at, _)| *at <= second) {
        *points = &points[1..];
    }
    match **points {
        [(from, low), (to, high), ..] if from < second => {
            low + (high - low) * (second - from) as f64 / (to - from) as f64
        }
        [(at, value), ..] if (at - second).abs() <= stands => value,
        _ => 0.0,
    }
}

impl<'a> Traffic<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        let members = scenario.load.iter();
        Self {
            scenario,
            points: members.clone().map(|column| &*column.points).collect(),
            now: vec![0.0; members.len()],
            is_lost: vec![false; members.len()],
            past: VecDeque::new(),
            forecasters: members.filter_map(|_| scenario.manifests.forecast.map(Forecaster::new)).collect(),
        }
    }

    /// A lost member's load goes to the others, in proportion to their own. With no others it stays, unserved.
    pub fn advance(&mut self, second: i64) {
        let Scenario { load, outages, delay, .. } = self.scenario;
        let (mut moved, mut own, mut others) = (0.0, 0.0, 0.0);
        for (index, column) in load.iter().enumerate() {
            let interval = column.points.first_chunk().map_or(0, |[first, next]| next.0 - first.0);
            self.now[index] =
                interpolated(&mut self.points[index], second, STANDS_SECONDS.0.max(2 * interval));
            self.is_lost[index] =
                outages.iter().any(|it| it.seconds.contains(&second) && it.member == column.name);
            if self.is_lost[index] {
                moved += self.now[index];
            } else {
                (own, others) = (own + self.now[index], others + 1.0);
            }
        }
        for (load, is_lost) in self.now.iter_mut().zip(&self.is_lost).filter(|_| moved > 0.0 && others > 0.0)
        {
            *load = if *is_lost {
                0.0
            } else {
                *load + moved * if own > 0.0 { *load / own } else { 1.0 / others }
            };
        }
        // A lost member's metric shows no fall, or its HPA would scale it down just as it came back.
        let last = self.past.back().unwrap_or(&self.now);
        let shown =
            (0..load.len()).map(|index| if self.is_lost[index] { last[index] } else { self.now[index] });
        self.past.push_back(shown.collect());
        if self.past.len() as u64 > delay.as_secs().div_ceil(TICK_SECONDS.into()) + 1 {
            self.past.pop_front();
        }
        for (index, forecaster) in self.forecasters.iter_mut().enumerate() {
            forecaster.push(
                second / 60,
                self.past.front().map(|seen| seen[index]).filter(|_| !self.is_lost[index]),
            );
        }
    }

    /// What each member's metric shows.
    pub fn seen(&self) -> &[f64] {
        self.past.front().unwrap_or(&self.now)
    }

    /// What the FleetWorkload's HPA gets from a member.
    pub fn metric(&self, index: usize) -> f64 {
        self.forecasters.get(index).and_then(Forecaster::forecast).unwrap_or(0.0).max(self.seen()[index])
    }
}

/// The load to be ready for at each whole minute that `points` span, from those up to that time alone.
pub fn forecast_by_minute(points: &[(i64, f64)], ahead: Ahead) -> impl Iterator<Item = (i64, f64)> {
    let minutes = points.first().zip(points.last()).map(|(first, last)| (first.0 + 59) / 60..=last.0 / 60);
    let (mut forecaster, mut rest) = (Forecaster::new(ahead), points.iter().copied().peekable());
    let (mut last, mut interval) = (None::<(i64, f64)>, 0);
    minutes.into_iter().flatten().map(move |minute| {
        let mut peak = None::<f64>;
        while let Some((at, value)) = rest.next_if(|(at, _)| *at <= minute * 60) {
            interval = last.replace((at, value)).map_or(0, |(before, _)| at - before);
            peak = Some(peak.map_or(value, |peak| peak.max(value)));
        }
        let stands =
            |(at, _): &(i64, f64)| minute * 60 - at < interval.clamp(STANDS_SECONDS.0, STANDS_SECONDS.1);
        forecaster.push(minute, peak.or(last.filter(stands).map(|(_, value)| value)));
        (minute * 60, forecaster.forecast().unwrap_or(0.0).max(last.map_or(0.0, |(_, value)| value)))
    })
}
