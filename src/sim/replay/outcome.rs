//! What a replay comes to: its scores, and enough of its course to plot.

use std::ops::Range;

use serde::Serialize;

use super::load::Traffic;
use super::member::Member;
use super::{Scenario, TICK_SECONDS};

/// A plot has at most so many points, however long the replay.
const POINTS: i64 = 480;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Score {
    /// Starting pods included.
    pub pod_hours: f64,
    /// The share of all load that was beyond what ready pods could serve.
    pub unserved: f64,
}

/// A stretch of time. Each pair is of the fleet and of an HPA in each member.
#[derive(Clone, Copy, Default)]
pub(super) struct Point {
    /// The highest in it, and what ready pods could serve just then.
    pub load: f64,
    pub capacity: [f64; 2],
    /// The most that was unserved at once.
    pub shortfall: [f64; 2],
    pub is_lost: bool,
    pub is_failed_over: bool,
}

/// Of one member, or of all.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Course {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub fleet: Score,
    pub hpa_in_each_member: Score,
    #[serde(skip)]
    offered: f64,
    #[serde(skip)]
    pub(super) points: Vec<Point>,
}

#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub all: Course,
    pub members: Vec<Course>,
    /// What was assumed or left out, and what may explain the result.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(super) seconds: Range<i64>,
}

pub(super) struct Recorder {
    outcome: Outcome,
    /// What one ready pod can serve.
    of_one_pod: f64,
    count: i64,
}

impl Course {
    fn add(&mut self, index: usize, step: Point, pods: [f64; 2]) {
        self.offered += step.load;
        for (side, score) in [&mut self.fleet, &mut self.hpa_in_each_member].into_iter().enumerate() {
            score.pod_hours += pods[side];
            score.unserved += step.shortfall[side];
        }
        let Some(point) = self.points.get_mut(index) else { return self.points.push(step) };
        *point = Point {
            shortfall: [0, 1].map(|side| point.shortfall[side].max(step.shortfall[side])),
            is_lost: point.is_lost || step.is_lost,
            is_failed_over: point.is_failed_over || step.is_failed_over,
            ..if step.load > point.load { step } else { *point }
        };
    }

    /// From sums over steps to hours and shares.
    fn finish(&mut self) {
        for score in [&mut self.fleet, &mut self.hpa_in_each_member] {
            score.pod_hours *= f64::from(TICK_SECONDS) / 3600.0;
            score.unserved /= self.offered.max(f64::MIN_POSITIVE);
        }
    }
}

impl Recorder {
    pub fn new(scenario: &Scenario, of_one_pod: f64) -> Self {
        let members =
            scenario.load.iter().map(|column| Course { name: column.name.clone(), ..Course::default() });
        let seconds = scenario.seconds();
        let count = POINTS.min((seconds.end - seconds.start) / i64::from(TICK_SECONDS));
        Self {
            outcome: Outcome {
                all: Course::default(),
                members: members.collect(),
                notes: Vec::new(),
                seconds,
            },
            of_one_pod,
            count,
        }
    }

    /// A lost member's pods serve nothing and cost nothing.
    pub fn record(
        &mut self,
        second: i64,
        traffic: &Traffic<'_>,
        sides: [&[Member]; 2],
        is_failed_over: impl Fn(usize) -> bool,
    ) {
        let Outcome { all, members, seconds, .. } = &mut self.outcome;
        let at = usize::try_from((second - seconds.start) * self.count / (seconds.end - seconds.start))
            .unwrap_or_default();
        let (mut sum, mut all_pods) = (Point::default(), [0.0; 2]);
        for (index, course) in members.iter_mut().enumerate() {
            let (load, is_lost) = (traffic.now[index], traffic.is_lost[index]);
            let count = |of: fn(&Member) -> u32| {
                sides.map(|side| if is_lost { 0.0 } else { f64::from(of(&side[index])) })
            };
            let (pods, capacity) =
                (count(|it| it.replicas), count(|it| it.ready).map(|ready| ready * self.of_one_pod));
            let shortfall = capacity.map(|capacity| (load - capacity).max(0.0));
            let step = Point { load, capacity, shortfall, is_lost, is_failed_over: is_failed_over(index) };
            course.add(at, step, pods);
            (sum.load, sum.is_lost, sum.is_failed_over) =
                (sum.load + load, sum.is_lost || is_lost, sum.is_failed_over || step.is_failed_over);
            for side in 0..2 {
                sum.capacity[side] += capacity[side];
                sum.shortfall[side] += shortfall[side];
                all_pods[side] += pods[side];
            }
        }
        all.add(at, sum, all_pods);
    }

    pub fn finish(mut self) -> Outcome {
        self.outcome.members.iter_mut().chain([&mut self.outcome.all]).for_each(Course::finish);
        self.outcome
    }
}

impl Score {
    /// In percent, with two digits however small it is.
    pub fn unserved_text(self) -> String {
        match self.unserved * 100.0 {
            0.0 => "0%".into(),
            ..0.001 => "under 0.001%".into(),
            percent @ ..0.1 => format!("{percent:.3}%"),
            percent => format!("{percent:.2}%"),
        }
    }

    pub fn pod_hours_text(self) -> String {
        match self.pod_hours.round() {
            ..100.0 => format!("{:.1}", self.pod_hours),
            hours @ ..1e3 => hours.to_string(),
            hours @ ..1e6 => format!("{},{:03}", (hours / 1e3).floor(), hours % 1e3),
            hours => format!("{:.2} million", hours / 1e6),
        }
    }
}

impl Outcome {
    /// The comparison.
    pub fn sentence(&self) -> String {
        let Course { fleet, hpa_in_each_member: alone, .. } = self.all;
        let cost = match (fleet.pod_hours / alone.pod_hours - 1.0) * 100.0 {
            more @ 0.05.. => format!("{more:.1}% more pod-hours"),
            more @ ..-0.05 => format!("{:.1}% fewer pod-hours", -more),
            _ => "the same pod-hours".into(),
        };
        format!(
            "With the FleetWorkload, {} of the load goes unserved, against {} with an HPA in each member, for {cost}.",
            fleet.unserved_text(),
            alone.unserved_text()
        )
    }
}
