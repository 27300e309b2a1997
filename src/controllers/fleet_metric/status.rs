//! What an object's status should be, and how soon a difference must be written. Nothing here does I/O.

use super::Kind;
use super::schema::{FleetMetricStatus as Status, MemberForecast};
use crate::fleet::watches::quota::OVER_LIMIT;
use crate::model::condition;
use crate::model::condition::{Condition, Convention, READY, STARTING, Truth};
use crate::providers::windows::{Outlook, Progress, Snapshot};
use crate::scaling::forecast::Choice;

const MOST_FORECASTS: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Difference {
    None,
    /// Values, or a message. These may change all the time, so they are written only now and then.
    Details,
    /// The spec is new, and has had the same result. Or the last member's history has been read.
    Generation,
    /// `Ready` has another status or reason.
    Condition,
}

pub(super) fn ready(status: &Status) -> Option<&Condition> {
    condition::find(&status.conditions, READY)
}

fn has_history(status: &Status) -> bool {
    status.forecasts.iter().flatten().all(|member| member.history_hours.is_some())
}

fn described(member: &str, outlook: &Outlook) -> MemberForecast {
    let idle = |why: &str| MemberForecast {
        member: member.into(),
        message: format!("it adds nothing: {why}"),
        ..<_>::default()
    };
    let standing = match outlook {
        Outlook::Loading => return idle("its history is being read"),
        Outlook::Failed(why) => return idle(&format!("its history cannot be read: {why}")),
        Outlook::Made { standing, .. } => standing,
    };
    let history_hours = Some(standing.history_minutes as i64 / 60);
    let Some(Choice { pattern, unserved, pods }) = standing.choice else {
        return MemberForecast { history_hours, ..idle(standing.why_idle().unwrap_or_default()) };
    };
    let message = format!(
        "lately it would have taken {:.0}% more pods, and left {:.0}% less load unserved than those as plain headroom",
        (pods - 1.0) * 100.0,
        (1.0 - unserved) * 100.0
    );
    MemberForecast { member: member.into(), history_hours, pattern: Some(pattern.into()), message }
}

pub(super) fn wanted(
    kind: Kind,
    generation: Option<i64>,
    current: &Status,
    snapshot: &Snapshot,
) -> (Status, Difference) {
    let (status, reason, message) = match &snapshot.progress {
        // A new leader that is still taking its first sample knows less than the status does.
        Progress::Starting
            if ready(current).is_some_and(|old| {
                old.status == Truth::Unknown || current.observed_generation == generation
            }) =>
        {
            return (current.clone(), Difference::None);
        }
        Progress::Starting => (Truth::Unknown, STARTING, ""),
        Progress::Collecting(message) => (Truth::True, "Collecting", message.as_str()),
        Progress::Unusable(message) | Progress::Failed(message) => {
            (Truth::False, "CollectionFailed", message.as_str())
        }
        Progress::OverLimit(message) => (Truth::False, OVER_LIMIT, message.as_str()),
        Progress::NoData(message) => (Truth::False, "NoData", message.as_str()),
    };
    let is_ours = kind == Kind::FleetMetric;
    let convention = if is_ours { Convention::Kubernetes { generation } } else { Convention::Knative };
    let condition =
        Condition::new(READY, status, reason, message).succeeding(&current.conditions, convention);
    let is_news = condition.is_news(&current.conditions);
    let [stable, panic] = [snapshot.stable, snapshot.panic]
        .map(|value| value.filter(|_| is_ours).map(|value| value.to_string()));
    let forecast = snapshot.forecast.as_ref();
    let wanted = Status {
        observed_generation: generation,
        stable,
        panic,
        forecast: forecast.and_then(|of| of.value).map(|value| value.to_string()),
        forecasts: forecast
            .map(|of| of.members.iter().take(MOST_FORECASTS).map(|(name, it)| described(name, it)).collect()),
        conditions: vec![condition],
    };
    let difference = if is_news {
        Difference::Condition
    } else if current.observed_generation != generation || has_history(current) != has_history(&wanted) {
        Difference::Generation
    } else if wanted != *current {
        Difference::Details
    } else {
        Difference::None
    };
    (wanted, difference)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_change_is_a_difference_and_only_a_new_status_moves_the_time() {
        let snapshot = |progress, value: &str| Snapshot {
            progress,
            stable: value.parse().ok(),
            panic: value.parse().ok(),
            forecast: None,
        };
        let collecting = |message: &str, value| snapshot(Progress::Collecting(message.into()), value);
        let (mut current, first) =
            wanted(Kind::FleetMetric, Some(1), &Status::default(), &collecting("", "70"));
        assert_eq!((first, current.stable.as_deref()), (Difference::Condition, Some("70")));
        current.conditions[0].last_transition_time = Some("long ago".into());
        for (generation, snapshot, want, keeps_time) in [
            (1, collecting("", "70"), Difference::None, true),
            (1, snapshot(Progress::Starting, ""), Difference::None, true),
            (1, collecting("", "71"), Difference::Details, true),
            (1, collecting("member west is held", "70"), Difference::Details, true),
            (2, collecting("", "70"), Difference::Generation, true),
            (2, snapshot(Progress::Starting, ""), Difference::Condition, false),
            (1, snapshot(Progress::NoData("none".into()), ""), Difference::Condition, false),
        ] {
            let (status, difference) = wanted(Kind::FleetMetric, Some(generation), &current, &snapshot);
            let time = status.conditions[0].last_transition_time.as_deref();
            assert_eq!((difference, time == Some("long ago")), (want, keeps_time), "{:?}", snapshot.progress);
        }
    }
}
