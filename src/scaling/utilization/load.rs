//! One member's pods, sorted as the HPA sorts them and added up.

use std::sync::Arc;
use std::time::Duration;

use crate::base::duration;
use crate::base::quantity::Quantity;
use crate::base::timestamp::Timestamp;
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Answer, Items, Sample, resource};
use crate::scaling::hpa::pod::{Phase, Pod, Resource, thousandths};

/// The HPA controller's defaults.
const CPU_INITIALIZATION: Duration = Duration::from_mins(5);
const READINESS_DELAY: Duration = Duration::from_secs(30);
/// In name order.
const FIELDS: [&str; 8] = [
    "assumed",
    "counted",
    "counted-requests",
    "missing",
    "missing-requests",
    "unready",
    "unready-requests",
    "usage",
];

/// Amounts are in thousandths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub counted: Group,
    /// That of the counted pods.
    pub usage: i128,
    pub unready: Group,
    /// Those that have no sample.
    pub missing: Group,
    /// Pods that nothing is known of, and that are taken to be at the target.
    pub assumed: i128,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub pods: i128,
    pub requests: i128,
}

impl std::ops::Add for Group {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { pods: self.pods + other.pods, requests: self.requests + other.requests }
    }
}

impl Load {
    /// Fails with the name of a container that requests none of the resource.
    pub fn add_pod<'a>(
        &mut self,
        pod: &'a Pod,
        sample: Option<&resource::Item>,
        resource: Resource,
        now: Timestamp,
    ) -> Result<(), &'a str> {
        let one = Group { pods: 1, requests: pod.request(resource)?.into() };
        let group = match sample.and_then(|sample| Some((sample, usage(sample, resource)?))) {
            _ if pod.is_terminating || pod.phase == Phase::Failed => return Ok(()),
            _ if pod.phase == Phase::Pending => &mut self.unready,
            None => &mut self.missing,
            Some((sample, _)) if resource == Resource::Cpu && is_starting(pod, sample, now) => {
                &mut self.unready
            }
            Some((_, usage)) => {
                self.usage += usage;
                &mut self.counted
            }
        };
        *group = *group + one;
        Ok(())
    }

    #[must_use]
    pub fn plus(self, other: Self) -> Self {
        let (ours, theirs) = (self.fields(), other.fields());
        Self::of_fields(std::array::from_fn(|index| ours[index] + theirs[index]))
    }

    /// As an answer, so that it is held and shared like any other.
    pub fn to_answer(self) -> Arc<Answer> {
        let sample = |amount| Sample {
            value: Quantity::from_nanos(amount),
            timestamp: Some(Timestamp::now()),
            window_seconds: None,
        };
        let items = List::of(About::default(), FIELDS.into_iter().zip(self.fields().map(sample)));
        Arc::new(Answer { items: items.map_or(Items::NotFound, Items::Custom), ..Answer::default() })
    }

    /// A stored answer may hold anything, so its amounts are kept small enough to be multiplied.
    pub fn of_answer(answer: &Answer) -> Self {
        let amount = |field| {
            answer
                .items
                .custom()
                .find(|item| item.name == field)
                .map_or(0, |item| item.sample().value.nanos())
        };
        let most =
            |field: &str| if field.ends_with("requests") || field == "usage" { 1 << 72 } else { 1 << 24 };
        Self::of_fields(FIELDS.map(|field| amount(field).clamp(0, most(field))))
    }

    fn fields(self) -> [i128; 8] {
        let Self { counted, usage, unready, missing, assumed } = self;
        [
            assumed,
            counted.pods,
            counted.requests,
            missing.pods,
            missing.requests,
            unready.pods,
            unready.requests,
            usage,
        ]
    }

    fn of_fields(fields: [i128; 8]) -> Self {
        let group = |index: usize| Group { pods: fields[index], requests: fields[index + 1] };
        Self { assumed: fields[0], counted: group(1), missing: group(3), unready: group(5), usage: fields[7] }
    }
}

/// `None` unless every container in the sample has the resource.
fn usage(sample: &resource::Item, resource: Resource) -> Option<i128> {
    let containers =
        sample.usage.parts().map(|usage| thousandths(usage.get(resource.name())?).map(i128::from));
    containers.reduce(|sum, next| Some(sum? + next?))?
}

/// Whether its CPU may still be that of starting up.
fn is_starting(pod: &Pod, sample: &resource::Item, now: Timestamp) -> bool {
    let (Some((ready, changed)), Some(started)) = (pod.ready, pod.started) else { return true };
    let (is_unready, changed) = (ready == Some(false), changed.unwrap_or(started));
    if now.since(started) < CPU_INITIALIZATION {
        let window = duration::parse(&sample.window).unwrap_or_default();
        is_unready || sample.timestamp.is_none_or(|at| at < changed || at.since(changed) < window)
    } else {
        is_unready && changed.since(started) < READINESS_DELAY
    }
}
