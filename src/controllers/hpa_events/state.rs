//! What one HPA has been told, and what is worth telling it next. Nothing here does I/O.

use std::time::Duration;

use tokio::time::Instant;

use crate::base::digest::Digest;
use crate::base::moment::Moment;
use crate::base::text::{escape, list_within};
use crate::controllers::common::writer::MAX_NOTE_LENGTH;
use crate::model::answer::Coverage;
use crate::providers::outcomes::Verdict;

/// It triples with each Event that is not of something worse, so a member that flaps soon causes few.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);
/// The API server keeps an Event for an hour.
const REMINDER: Duration = Duration::from_mins(30);
const FORGOTTEN_AFTER: Duration = Duration::from_mins(5);

impl Verdict {
    /// Of an HPA whose metrics, given by name, were answered so. The worst comes first.
    pub fn of_all(mut metrics: Vec<(&str, &Self)>) -> Self {
        let coverage = metrics.iter().map(|(_, verdict)| verdict.coverage).max().unwrap_or_default();
        let is_whole = coverage == Coverage::Whole;
        metrics
            .retain(|(_, one)| if is_whole { !one.text.is_empty() } else { one.coverage != Coverage::Whole });
        metrics.sort_by_key(|(name, one)| (std::cmp::Reverse(one.coverage), *name, one.gist.to_u128()));
        metrics.dedup_by_key(|(name, one)| (*name, one.gist));
        let good_news = is_whole.then(|| "Every metric is whole again".to_owned());
        let lines =
            metrics.iter().map(|(name, one)| format!("{name} is {}: {}", one.coverage.name(), one.text));
        let lines: Vec<_> = good_news.into_iter().chain(lines).collect();
        let text = escape(&list_within(lines.iter(), ". ", MAX_NOTE_LENGTH - 20), MAX_NOTE_LENGTH);
        let gists: Vec<_> = metrics.iter().map(|(name, one)| (name, one.gist.to_u128())).collect();
        let has_age = metrics.iter().any(|(_, one)| one.has_age);
        Self { coverage, text, gist: Digest::of(format!("{}{gists:?}", coverage.name())), has_age }
    }

    /// Tells its Event from others, in the same way on every replica. An Event's text cannot be changed, so one with
    /// an age gives way to a new one by the time of each reminder.
    pub fn event_key(&self, now: Moment) -> String {
        let period = now.since(Moment::EARLIEST).as_secs() / REMINDER.as_secs();
        let gist = self.gist.to_u128();
        if self.has_age { format!("{gist}/{period}") } else { gist.to_string() }
    }
}

#[derive(Clone, Copy)]
struct Told {
    coverage: Coverage,
    gist: Digest,
    at: Instant,
}

pub struct EventState {
    told: Option<Told>,
    pause: Duration,
    /// When the answers were last as bad as we have said.
    last_as_bad: Instant,
}

impl EventState {
    pub fn new(now: Instant) -> Self {
        Self { told: None, pause: FIRST_PAUSE, last_as_bad: now }
    }

    /// The last word was a warning.
    pub fn is_open(&self) -> bool {
        self.told.is_some_and(|told| told.coverage != Coverage::Whole)
    }

    pub fn is_over(&self, now: Instant) -> bool {
        !self.is_open() && self.told.is_none_or(|told| now - told.at >= FORGOTTEN_AFTER)
    }

    pub fn last_told(&self) -> Option<Instant> {
        self.told.map(|told| told.at)
    }

    /// Worse news is told at once, and better news once it has lasted. So the last word errs towards a warning.
    pub fn is_news(&mut self, verdict: &Verdict, now: Instant) -> bool {
        let Some(told) = self.told else { return verdict.coverage != Coverage::Whole };
        if verdict.coverage < told.coverage {
            return now - self.last_as_bad >= self.pause;
        }
        self.last_as_bad = now;
        let wait = if verdict.gist == told.gist { REMINDER } else { self.pause };
        verdict.coverage > told.coverage || self.is_open() && now - told.at >= wait
    }

    pub fn tell(&mut self, verdict: &Verdict, now: Instant) {
        match self.told {
            Some(told) if now - told.at >= REMINDER => self.pause = FIRST_PAUSE,
            Some(told) if verdict.coverage <= told.coverage => self.pause = LONGEST_PAUSE.min(self.pause * 3),
            _ => {}
        }
        self.told = Some(Told { coverage: verdict.coverage, gist: verdict.gist, at: now });
        self.last_as_bad = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::answer::{Cause, Details, FailedMember, Failure};
    use crate::model::merge::{self, Outcome, Report, Tally};
    use crate::model::query::OnFailure;
    use Coverage::{Held, Short, Whole};

    fn verdict(coverage: Coverage, member: &str, age: u64) -> Verdict {
        let failed = FailedMember {
            member: member.into(),
            cause: Some("status".into()),
            message: "answered 503".into(),
            held_age: (coverage == Held).then(|| format!("{age}s")),
        };
        let failed = Vec::from_iter((coverage != Whole).then_some(failed));
        Verdict::of_all(vec![("lag", &Verdict::new(coverage, &Details { failed, ..Details::default() }))])
    }

    /// The seconds at which an Event is written.
    fn events(seconds: u64, answer: impl Fn(u64) -> (Coverage, String)) -> Vec<(u64, Coverage)> {
        let start = Instant::now();
        let mut state = EventState::new(start);
        let told = (0..seconds).filter_map(|second| {
            let ((coverage, member), now) = (answer(second), start + Duration::from_secs(second));
            let verdict = verdict(coverage, &member, second);
            state.is_news(&verdict, now).then(|| state.tell(&verdict, now)).map(|()| (second, coverage))
        });
        told.collect()
    }

    #[test]
    fn an_outage_is_held_then_short_with_a_reminder_then_whole() {
        let outage = |second| match second {
            10..310 => (Held, "west".into()),
            310..3000 => (Short, "west".into()),
            _ => (Whole, String::new()),
        };
        assert_eq!(events(9000, outage), [(10, Held), (310, Short), (2110, Short), (3004, Whole)]);
        assert_eq!(verdict(Held, "west", 3).text, "lag is held: member west is held: answered 503");
    }

    #[test]
    fn each_reminder_of_a_long_hold_is_a_new_event_with_its_age_and_how_to_end_it() {
        let (start, mut told) = (Instant::now(), Vec::new());
        let mut state = EventState::new(start);
        for age in (0..4 * 100).map(|step| Duration::from_secs(15 * step)) {
            let failed = |member: usize| {
                let held = merge::Held { answer: std::sync::Arc::default(), age };
                let outcome = Outcome::Failed(Failure::new(Cause::Status, &"x".repeat(300)), Some(held));
                Report { member: format!("m{member}").into(), outcome }
            };
            let details = Tally::new(OnFailure::Hold, (0..9).map(failed).collect()).details();
            let verdict = Verdict::of_all(vec![("lag", &Verdict::new(Coverage::Held, &details))]);
            if state.is_news(&verdict, start + age) {
                state.tell(&verdict, start + age);
                told.push((verdict.event_key(Moment::EARLIEST + age), verdict.text));
            }
        }
        assert_eq!(told.iter().map(|(key, _)| key).collect::<std::collections::HashSet<_>>().len(), 5);
        for ((_, text), age) in told[1..].iter().zip(["5m", "35m", "65m", "95m"]) {
            assert!(text.contains(&format!("has been held for {age}.")) && text.contains("=skip"), "{text}");
        }
    }

    #[test]
    fn a_member_that_flaps_or_members_that_take_turns_cause_few_events() {
        for period in [1, 15, 60, 400] {
            let flapping =
                |second: u64| ([Held, Whole][usize::from(second / period % 2 == 1)], "west".into());
            assert!(events(3600, flapping).len() <= 16, "{period}");
            assert!(events(3600, |second| (Short, format!("m{}", second / period))).len() <= 16, "{period}");
        }
    }

    #[test]
    fn another_message_is_other_news_but_another_age_or_socket_error_is_not() {
        let gist = |cause: &str, message: &str| {
            let (cause, message) = (Some(cause.into()), message.into());
            let failed = FailedMember { member: "west".into(), cause, message, held_age: None };
            Verdict::new(Short, &Details { failed: vec![failed], ..Details::default() }).gist
        };
        assert_ne!(gist("status", "answered 503: down"), gist("status", "answered 500: no Prometheus"));
        assert_eq!(gist("stale", "its value is 61s old"), gist("stale", "its value is 76s old"));
        assert_eq!(gist("unreachable", "Connection refused"), gist("unreachable", "Connection reset"));
    }

    #[test]
    fn a_note_fits_an_event_whatever_members_say() {
        let details = Details { remarks: vec!["\u{1b}é".repeat(2000); 9], ..Details::default() };
        let (one, name) = (Verdict::new(Short, &details), "é".repeat(999));
        let text = Verdict::of_all(vec![(&name, &one), ("b", &one)]).text;
        assert!(text.len() <= 1024 && text.is_ascii());
    }
}
