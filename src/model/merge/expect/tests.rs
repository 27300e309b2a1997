use proptest::prelude::*;

use super::*;
use crate::base::testing::seeded;
use crate::model::merge::Retention;
use crate::model::query::MergeRule;

const MINUTE: Duration = Duration::from_mins(1);
const EXPECT_FOR: Duration = Duration::from_mins(15);
const RECENT: Terms = Terms {
    expect: Expect::Recent,
    retention: Retention { hold_for: Some(Duration::from_mins(5)), expect_for: Some(EXPECT_FOR) },
    rule: MergeRule::Sum,
    is_list: false,
    hold_override: HoldOverride::None,
};

fn minute(count: u32) -> Moment {
    Moment::EARLIEST + count * MINUTE
}

fn seen(letter: char) -> Seen {
    let failure = Failure::timeout(MINUTE);
    match letter {
        'v' => Seen::Value(Arc::new(Answer { warnings: vec!["value".into()], ..Answer::default() })),
        '-' => Seen::NoValue(Arc::default()),
        'n' => Seen::NotServing(None),
        'N' => Seen::NotServing(Some(failure)),
        'l' => Seen::Loop,
        'k' => Seen::Failed(failure.without_holding()),
        _ => Seen::Failed(failure),
    }
}

/// One letter a minute goes in: a `v`alue, `-` for none, a `f`ailure, one under `k`armada, `n`ot serving (`N` while
/// failing), a `l`oop, or `.` for no query. One comes out: `w`hole, `g`iven up, `A`bsent and held or `a`bsent and left
/// out, `F` and `f` likewise for another failure, and `e` for a failure that is held as having no value.
fn run(events: &str, terms: Terms) -> String {
    let (mut history, mut value) = (History::default(), None);
    let step = |(letter, count): (char, u32)| {
        let (now, seen) = (minute(count), seen(letter));
        if letter == '.' {
            return '.';
        } else if let Seen::Value(answer) = &seen {
            value = Some((Arc::clone(answer), now));
        }
        history = history.aged(now, terms.retention.idle_for());
        history.note(&seen, now, terms.expect_for());
        let held = value.clone().map(|(answer, at)| Held { answer, age: now.since(at) });
        match history.outcome(seen, terms, now, || held.filter(|held| held.age < terms.hold_for())) {
            Outcome::Answered(_) => 'w',
            Outcome::GivenUp(..) => 'g',
            Outcome::Failed(_, Some(held)) if held.answer.warnings.is_empty() => 'e',
            Outcome::Failed(why, held) => {
                let letter = if why.cause == Cause::Absent { 'a' } else { 'f' };
                if held.is_some() { letter.to_ascii_uppercase() } else { letter }
            }
        }
    };
    events.chars().zip(1..).map(step).collect()
}

#[test]
fn a_missing_value_is_held_then_named_then_given_up() {
    let (all, none) = (Terms { expect: Expect::All, ..RECENT }, Terms { expect: Expect::None, ..RECENT });
    let mean = Terms { rule: MergeRule::Avg, ..RECENT };
    for (terms, events, want) in [
        (RECENT, "---f", "wwwe"),
        (RECENT, "v------------------f", "wAAAAaaaaaaaaaaaggwe"),
        (RECENT, "v--v--", "wAAwAA"),
        (RECENT, "vnnNN", "wAAFF"),
        (RECENT, "nN", "ww"),
        (RECENT, "vfkf", "wFfF"),
        // Time in which it fails otherwise does not count.
        (RECENT, "v----------ffffffffffffffffffff-------", "wAAAAaaaaaaffffffffffffffffffffaaaaaag"),
        // A long gap between queries still ends in a warning, and a longer one forgets the query.
        (RECENT, "v-..........-..........-", "wA..........a..........g"),
        (RECENT, "v..............-", "w..............w"),
        (mean, "vf-f", "wFaf"),
        (Terms::default(), "-fffff", "weeeef"),
        (all, "-nlf", "aawf"),
        (all, "v--------------------", "wAAAAaaaaaaaaaaaaaaaa"),
        (none, "vf-fffff", "wFweeeef"),
        (
            Terms { retention: Retention { expect_for: Some(Duration::ZERO), ..RECENT.retention }, ..RECENT },
            "v-f",
            "wwe",
        ),
    ] {
        assert_eq!(run(events, terms), want, "{events} under {terms:?}");
    }
}

#[test]
fn by_default_only_a_total_is_held_for_long() {
    const DAY: usize = 24 * 60;
    let total = Terms::default();
    let (list, max) = (Terms { is_list: true, ..total }, Terms { rule: MergeRule::Max, ..total });
    // An event that goes on for two days, and what comes out for how many minutes at first.
    for (terms, event, want) in [
        (total, "f", &[("F", 2 * DAY)][..]),
        (total, "-", &[("A", DAY), ("g", 97), ("w", 1)]),
        (total, "k", &[("f", 1)]),
        (total.with(HoldOverride::Share), "-", &[("A", 2 * DAY)]),
        (total.with(HoldOverride::Share), "k", &[("F", 2 * DAY)]),
        (total.with(HoldOverride::FailedOver), "f", &[("F", 4), ("f", DAY)]),
        (total.with(HoldOverride::FailedOver), "-", &[("A", 4), ("a", 60)]),
        (Terms { expect: Expect::All, ..total }, "-", &[("A", 2 * DAY)]),
        (RECENT, "f", &[("F", 4), ("f", DAY)]),
        (RECENT.with(HoldOverride::Share), "-", &[("A", 2 * DAY)]),
        (list, "f", &[("F", 4), ("f", DAY)]),
        (list, "-", &[("A", 4), ("a", 11), ("g", 2), ("w", 1)]),
        (max, "f", &[("F", 4), ("f", DAY)]),
        (max.with(HoldOverride::Share), "-", &[("a", 15), ("g", 2), ("w", 1)]),
    ] {
        let want: String = want.iter().map(|(letter, count)| letter.repeat(*count)).collect();
        let got = run(&format!("v{}", event.repeat(2 * DAY)), terms);
        assert_eq!(got[1..=want.len()], want, "{event} under {terms:?}");
    }
}

#[test]
fn the_message_says_when_it_last_had_a_value_and_how_to_stop_expecting_one() {
    let mut history = History::default();
    history.note(&seen('v'), minute(90), EXPECT_FOR);
    assert_eq!(
        history.absence(RECENT).to_string(),
        "its value is absent; it last had one at 1970-01-01T01:30:00Z. If it should have none, wait 15m or use \
         fleetmetrics.dev/expect=none"
    );
}

#[test]
fn only_a_value_that_goes_with_the_last_pod_is_released() {
    for (last_value, then, want) in [
        (10, '-', true),
        (6, '-', true),
        (15, '-', true),
        (4, '-', false),
        (16, '-', false),
        (10, 'f', false),
    ] {
        let mut history = History::default();
        history.note(&seen('v'), minute(last_value), EXPECT_FOR);
        history.note(&seen(then), minute(17), EXPECT_FOR);
        assert_eq!(history.release(HoldOverride::Emptied(minute(10))), want, "{last_value} {then}");
        let outcome = history.outcome(seen(then), RECENT, minute(17), || None);
        assert_eq!(matches!(outcome, Outcome::Answered(_)), want);
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// Two replicas each see some of a member's answers, and never merge until the end.
    #[test]
    fn merging_loses_no_value_and_gives_up_no_sooner_than_one_replica_would(
        events in prop::collection::vec((prop::sample::select(&['v', '-', '-', '-', '-', '-']), any::<bool>()), 1..40),
    ) {
        let limit = 4 * MINUTE;
        let (mut apart, mut together) = ([History::default(); 2], History::default());
        for ((letter, replica), count) in events.into_iter().zip(1..) {
            apart[usize::from(replica)].note(&seen(letter), minute(count), limit);
            together.note(&seen(letter), minute(count), limit);
        }
        let merged = apart[0].merged(apart[1]);
        prop_assert_eq!(merged, apart[1].merged(apart[0]));
        prop_assert_eq!(merged, merged.merged(apart[0]));
        prop_assert_eq!((merged.value_at, merged.empty_at), (together.value_at, together.empty_at));
        prop_assert!(merged.is_recent(limit) || !together.is_recent(limit));
    }
}
