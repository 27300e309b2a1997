//! Recorded load, run through the server's own plan and forecast, beside an HPA in each member.
//!
//! Only members' pods and the clock are simulated. Time moves in the steps of an HPA's sync.

mod bounds;
mod example;
mod fleet;
mod load;
mod manifests;
mod member;
mod outcome;
mod report;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::ensure;

pub use example::example;
pub use load::forecast_by_minute;
pub use manifests::Manifests;
pub use outcome::{Outcome, Score};
pub use report::report;

use crate::base::text::{list_within, quoted};
use crate::model::recorded::Column;
use crate::scaling::placement::{State, Status};
use fleet::Hub;
use load::Traffic;
use member::Member;
use outcome::Recorder;

const TICK_SECONDS: u8 = 15;
/// Members times days.
const MAX_SIZE: i64 = 10_000;

pub struct Scenario {
    pub manifests: Manifests,
    /// In name order.
    pub load: Vec<Column>,
    /// By member.
    pub labels: BTreeMap<String, BTreeMap<String, String>>,
    /// By member: the minimum and the maximum of its own HPA, where they are known.
    pub bounds: BTreeMap<String, (u32, u32)>,
    pub outages: Vec<Outage>,
    pub start_up: Duration,
    /// How late the metric is.
    pub delay: Duration,
    /// What a pod can serve, as a multiple of its target.
    pub capacity: f64,
}

#[derive(Clone)]
pub struct Outage {
    pub member: String,
    /// Since 1970.
    pub seconds: Range<i64>,
}

/// One step of the simulated clock.
#[derive(Clone, Copy)]
struct Tick {
    /// Since 1970.
    second: i64,
    instant: Instant,
}

/// How things stand after one step.
pub struct Progress<'a> {
    /// Since 1970.
    pub second: i64,
    /// From 0 to 1.
    pub done: f64,
    pub status: &'a Status,
}

impl Scenario {
    /// From the first point to the last.
    fn seconds(&self) -> Range<i64> {
        let ends = || {
            self.load.iter().flat_map(|column| column.points.first().into_iter().chain(column.points.last()))
        };
        let times = || ends().map(|(at, _)| *at);
        times().min().unwrap_or_default()..times().max().unwrap_or_default()
    }

    fn check(&self) -> anyhow::Result<()> {
        let (seconds, members) = (self.seconds(), self.load.len() as i64);
        let days = (seconds.end - seconds.start) / 86_400;
        ensure!(seconds.end - seconds.start >= 60, "the load must span a minute or more");
        ensure!(
            days * members <= MAX_SIZE,
            "the load's days times its members are {days} times {members}, and may be {MAX_SIZE} at most"
        );
        for name in self
            .outages
            .iter()
            .map(|outage| &outage.member)
            .chain(self.labels.keys())
            .chain(self.bounds.keys())
        {
            ensure!(
                self.load.iter().any(|column| column.name == *name),
                "the load has no member {}",
                quoted(name)
            );
        }
        for Outage { member, seconds: lost } in &self.outages {
            let is_within = lost.start < seconds.end && seconds.start < lost.end;
            ensure!(is_within, "the failure of {} is outside the time that the load spans", quoted(member));
        }
        Ok(())
    }

    pub fn run(&self, mut on_step: impl FnMut(Progress<'_>)) -> anyhow::Result<Outcome> {
        self.check()?;
        let (Manifests { target, .. }, seconds, origin) = (&self.manifests, self.seconds(), Instant::now());
        let rules = self.manifests.rules(&self.load, &self.labels)?;
        let mut traffic = Traffic::new(self);
        traffic.advance(seconds.start);
        let bounds = self.own_bounds(&rules);
        let mut alone: Vec<_> =
            bounds.iter().zip(&traffic.now).map(|(bounds, load)| Member::new(self, *bounds, *load)).collect();
        let mut hub = Hub::new(self, &rules, alone.clone());
        let mut recorder = Recorder::new(self, self.capacity * target.nanos() as f64 / 1e9);
        for (second, elapsed) in seconds.clone().zip(0..).step_by(TICK_SECONDS.into()) {
            let tick = Tick { second, instant: origin + Duration::from_secs(elapsed) };
            traffic.advance(second);
            for (index, member) in alone.iter_mut().enumerate().filter(|(index, _)| !traffic.is_lost[*index])
            {
                member.start_pods(tick);
                member.autoscale(&self.manifests, traffic.seen()[index], 0, tick);
            }
            hub.step(&traffic, tick);
            let is_failed_over = |index: usize| hub.status.members[index].state == State::FailedOver;
            recorder.record(second, &traffic, [&hub.members, &alone], is_failed_over);
            let done = elapsed as f64 / (seconds.end - seconds.start) as f64;
            on_step(Progress { second, done, status: &hub.status });
        }
        let mut outcome = recorder.finish();
        outcome.notes = [self.manifests.notes.clone(), self.notes(&bounds), hub.notes()].concat();
        Ok(outcome)
    }

    fn notes(&self, bounds: &[(u32, u32)]) -> Vec<String> {
        let named = self
            .load
            .iter()
            .zip(bounds)
            .map(|(column, (least, most))| format!("{} {least}..{most}", column.name));
        let named = list_within(named.collect::<Vec<_>>().iter(), ", ", 300);
        let assumed = format!("members' own HPAs are taken to have the bounds {named}; --bounds sets others");
        let is_short =
            self.manifests.forecast.is_some() && self.seconds().end - self.seconds().start < 7 * 86_400;
        let short = is_short
            .then(|| "a forecast starts with no history, and shows its worth only on a week or more".into());
        (self.bounds.len() < bounds.len()).then_some(assumed).into_iter().chain(short).collect()
    }
}

#[cfg(test)]
mod tests;
