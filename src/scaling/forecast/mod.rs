//! The load to be ready for, from one series' own past. It takes one step a minute, and does no I/O.
//!
//! Each `season` offers what the load did next at the same point of past hours, days or weeks. The `trial` runs a small
//! model of an HPA on every such candidate all the time. One is used only while it has left less load unserved than
//! the same pods would have as plain headroom.

mod history;
mod season;
mod trial;

use std::time::Duration;

use history::History;
use season::{LEVELS, Level, SEASONS, Season};
use trial::Trial;

pub use history::MINUTES as HISTORY_MINUTES;

/// Each of a season's values is tried at these sizes.
const SCALES: [f32; 3] = [0.85, 1.0, 1.2];
const CANDIDATES: usize = SEASONS.len() * LEVELS.len() * SCALES.len();
/// The metric is a minute late, and a forecast stands for a minute.
const LATENESS_MINUTES: usize = 2;
const CHOOSE_EVERY_MINUTES: i64 = 15;
/// No forecast is above this many times the highest load that was seen lately.
const CEILING: f32 = 2.0;
/// A value counts as at most this many times that, so that one glitch cannot outweigh weeks.
const LARGEST_JUMP: f32 = 4.0;
/// That highest load halves in four weeks.
const HIGHEST_DECAY: f32 = 1.0 - std::f32::consts::LN_2 / HISTORY_MINUTES as f32;

/// How long a pod takes to start, in whole minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ahead(usize);

impl TryFrom<Duration> for Ahead {
    type Error = &'static str;

    fn try_from(length: Duration) -> Result<Self, Self::Error> {
        let minutes = usize::try_from(length.as_secs().div_ceil(60)).ok();
        let is_allowed = (Duration::from_mins(1)..=Duration::from_hours(1)).contains(&length);
        minutes.filter(|_| is_allowed).map(Self).ok_or("it must be from 1m to 1h")
    }
}

/// What the forecast rests on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Standing {
    /// Those that have a value.
    pub history_minutes: usize,
    /// `None` while it adds nothing.
    pub choice: Option<Choice>,
}

/// The candidate in use, and how it has done, mostly in the last week.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Choice {
    pub pattern: &'static str,
    /// As a multiple of what the same pods would have left unserved as headroom.
    pub unserved: f64,
    /// As a multiple of those of an HPA with no forecast.
    pub pods: f64,
}

pub struct Forecaster {
    ahead: Ahead,
    /// Since 1970. `None` before the first step.
    next_minute: Option<i64>,
    history: History,
    level: Level,
    seasons: [Season; SEASONS.len()],
    highest: f32,
    trial: Trial,
    chosen: Option<(usize, Choice)>,
    forecast: Option<f32>,
}

impl Forecaster {
    /// A bound on its memory, in bytes.
    pub const SIZE: usize = 96 << 10;

    pub fn new(ahead: Ahead) -> Self {
        Self {
            ahead,
            next_minute: None,
            history: History::default(),
            level: Level::default(),
            seasons: SEASONS.each_ref().map(Season::new),
            highest: 0.0,
            trial: Trial::new(ahead.0 + 1),
            chosen: None,
            forecast: None,
        }
    }

    pub fn next_minute(&self) -> Option<i64> {
        self.next_minute
    }

    /// Minutes that were skipped are a gap, and one that it has had is ignored.
    pub fn push(&mut self, minute: i64, load: Option<f64>) {
        let next = self.next_minute.unwrap_or(minute);
        if minute < next {
            return;
        } else if minute - next >= HISTORY_MINUTES as i64 {
            *self = Self::new(self.ahead);
        } else {
            (next..minute).for_each(|skipped| self.step(skipped, None));
        }
        #[expect(clippy::cast_possible_truncation, reason = "seven digits are plenty")]
        self.step(
            minute,
            load.map(|load| load as f32).filter(|load| load.is_finite()).map(|load| load.max(0.0)),
        );
    }

    /// As of the last step. The caller takes the present load if that is higher.
    pub fn forecast(&self) -> Option<f64> {
        self.forecast.map(f64::from)
    }

    pub fn standing(&self) -> Standing {
        Standing { history_minutes: self.history.known(), choice: self.chosen.map(|(_, choice)| choice) }
    }

    fn step(&mut self, minute: i64, load: Option<f32>) {
        self.next_minute = Some(minute + 1);
        let most = if self.highest > 0.0 { LARGEST_JUMP * self.highest } else { f32::MAX };
        let load = load.map(|load| load.min(most));
        self.history.push(load);
        self.level.push(load);
        self.highest = (self.highest * HIGHEST_DECAY).max(load.unwrap_or(0.0));
        let horizon = self.ahead.0 + LATENESS_MINUTES;
        let values =
            self.seasons.iter_mut().flat_map(|season| season.step(&self.history, &self.level, horizon));
        let mut candidates = [0.0; CANDIDATES];
        for (candidate, value) in
            candidates.iter_mut().zip(values.flat_map(|value| SCALES.map(|scale| value * scale)))
        {
            *candidate = value.min(CEILING * self.highest);
        }
        self.trial.step(load, &candidates);
        if minute % CHOOSE_EVERY_MINUTES == 0 {
            self.chosen = self.trial.best().map(|(index, unserved, pods)| {
                (
                    index,
                    Choice { pattern: SEASONS[index / (LEVELS.len() * SCALES.len())].name, unserved, pods },
                )
            });
        }
        self.forecast = self.chosen.map(|(index, _)| candidates[index]).filter(|value| value.is_normal());
    }
}

impl Standing {
    /// Why it adds nothing, if it does not.
    pub fn why_idle(&self) -> Option<&'static str> {
        self.choice.is_none().then_some(match self.history_minutes {
            0 => "there is no history",
            minutes if minutes < 3 * 1440 => "no pattern has proved itself yet; a daily one takes three days",
            _ => "no pattern has done better than plain headroom",
        })
    }
}

#[cfg(test)]
mod tests;
