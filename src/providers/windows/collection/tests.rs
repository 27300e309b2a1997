use super::*;
use crate::model::merge::Retention;
use crate::model::query::{Api, Expect, MergeRule, OnFailure, Query};
use crate::providers::windows::{Average, SampleSource};

const SECOND: Duration = Duration::from_secs(1);

/// A collection over east and west, which holds for 10 s and expects for 30 s.
struct Rig {
    collection: Collection,
    now: Moment,
}

impl Rig {
    fn new(on_failure: OnFailure, expect: Expect, rule: MergeRule) -> Self {
        let plan = Plan {
            forecast: None,
            source: SampleSource::Query(Query::from_url(Api::Custom, "nodes/n/heat").unwrap().into()),
            members: crate::base::selector::Selector::default(),
            stable_window: 60 * SECOND,
            panic_window: 2 * SECOND,
            interval: SECOND,
            average: Average::Linear,
            rule,
            on_failure,
            expect: Some(expect),
        };
        let retention = Retention { hold_for: Some(10 * SECOND), expect_for: Some(30 * SECOND) };
        let terms = Terms { expect, retention, rule, ..Terms::default() };
        Self {
            collection: Collection { has_begun: true, ..Collection::new(plan, terms) },
            now: Moment::now(),
        }
    }

    fn usual() -> Self {
        Self::new(OnFailure::Hold, Expect::Recent, MergeRule::Sum)
    }

    /// Samples both for some seconds, and then reads the stable and panic values.
    async fn run(&mut self, seconds: u32, fleet: [Seen<Sampled>; 2]) -> [Option<String>; 2] {
        for _ in 0..seconds {
            tokio::time::advance(SECOND).await;
            self.now = self.now + SECOND;
            for (member, seen) in ["east", "west"].into_iter().zip(fleet.clone()) {
                self.collection.record(
                    member.into(),
                    Instant::now(),
                    Observation { at: self.now, ..seen.into() },
                );
            }
        }
        [Span::Stable, Span::Panic].map(|span| self.collection.value(span).map(|value| value.to_string()))
    }
}

fn sampled(units: i128) -> Sampled {
    Sampled { values: [units * 1_000_000_000, 0], ..Sampled::default() }
}

fn value(units: i128) -> Seen<Sampled> {
    Seen::Value(sampled(units))
}

fn none() -> Seen<Sampled> {
    Seen::NoValue(Arc::default())
}

fn failure() -> Seen<Sampled> {
    Seen::Failed(Failure::timeout(SECOND))
}

fn both(value: &str) -> [Option<String>; 2] {
    [Some(value.into()), Some(value.into())]
}

#[tokio::test(start_paused = true)]
async fn a_member_that_fails_or_loses_its_value_is_held_past_the_panic_window_skipped_or_fatal() {
    let policies =
        [(OnFailure::Hold, both("70")), (OnFailure::Skip, both("30")), (OnFailure::Fail, [None, None])];
    for ((policy, want), lack) in policies.iter().flat_map(|row| [(row, failure()), (row, none())]) {
        let mut rig = Rig::new(*policy, Expect::Recent, MergeRule::Sum);
        rig.run(3, [value(30), value(40)]).await;
        assert_eq!(rig.run(5, [value(30), lack.clone()]).await, *want, "{policy:?}");
        assert_eq!(rig.run(5, [lack.clone(), lack.clone()]).await[0].is_some(), *policy == OnFailure::Hold);
        assert_eq!(rig.run(6, [lack.clone(), lack]).await, [None, None]);
        assert!(matches!(rig.collection.progress(), Progress::Failed(why) if why.contains("member west")));
    }
}

#[tokio::test(start_paused = true)]
async fn by_default_a_sum_is_held_through_any_failure_and_for_a_day_without_its_value() {
    for (rule, lack, minutes, want) in [
        (MergeRule::Sum, failure(), 3000, "70"),
        (MergeRule::Sum, none(), 1439, "70"),
        (MergeRule::Sum, none(), 1442, "30"),
        (MergeRule::Max, failure(), 4, "40"),
        (MergeRule::Max, failure(), 6, "30"),
    ] {
        let mut rig = Rig::new(OnFailure::Hold, Expect::Recent, rule);
        rig.collection.terms.retention = Retention::default();
        let mut read = rig.run(3, [value(30), value(40)]).await;
        for _ in 0..minutes {
            tokio::time::advance(59 * SECOND).await;
            rig.now = rig.now + 59 * SECOND;
            read = rig.run(1, [value(30), lack.clone()]).await;
        }
        assert_eq!(read, both(want), "{rule:?} after {minutes} minutes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_interval_is_still_held_but_a_cluster_that_is_not_ready_never_is() {
    let mut rig = Rig::usual();
    rig.run(1, [value(30), value(40)]).await;
    tokio::time::advance(50 * SECOND).await;
    rig.now = rig.now + 50 * SECOND;
    assert_eq!(rig.run(1, [value(30), none()]).await, both("70"));
    assert_eq!(rig.run(1, [value(30), failure()]).await, both("70"));
    assert_eq!(rig.run(1, [value(30), Seen::Failed(Failure::new(Cause::NotReady, ""))]).await, both("30"));
}

#[tokio::test(start_paused = true)]
async fn load_that_moves_counts_twice_only_in_a_total_that_expects_it() {
    for (expect, rule, want) in [
        (Expect::Recent, MergeRule::Sum, "50"),
        (Expect::None, MergeRule::Sum, "20"),
        (Expect::Recent, MergeRule::Max, "20"),
    ] {
        let mut rig = Rig::new(OnFailure::Hold, expect, rule);
        rig.run(9, [value(30), none()]).await;
        assert_eq!(rig.run(1, [none(), value(20)]).await, both(want), "{expect:?} {rule:?}");
        assert_eq!(rig.run(32, [none(), none()]).await, [None, None]);
        assert_eq!(rig.collection.progress(), Progress::NoData("no value in east, west".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_replica_holds_and_expects_what_another_saw_for_the_time_that_is_left() {
    let (mut rig, mut history) = (Rig::usual(), History::default());
    history.note(&value(40), rig.now, SECOND);
    rig.now = rig.now + 6 * SECOND;
    let recalled = Observation {
        seen: none(),
        at: rig.now,
        history,
        last_value: Some((sampled(40), 6 * SECOND)),
        hold_override: HoldOverride::None,
    };
    rig.collection.record("west".into(), Instant::now(), recalled);
    assert_eq!(rig.run(3, [value(30), none()]).await, both("70"));
    assert_eq!(rig.run(1, [value(30), none()]).await, both("30"));
    assert!(
        matches!(rig.collection.progress(), Progress::Collecting(why) if why.contains("west is left out"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_nested_hubs_short_samples_make_the_mean_short_while_they_are_in_its_window() {
    let mut rig = Rig::usual();
    let short = Seen::Value(Sampled {
        coverage: Coverage::Short,
        warnings: vec!["a is left out".into()],
        ..sampled(0)
    });
    rig.run(3, [value(30), short]).await;
    rig.run(59, [value(30), value(40)]).await;
    let [stable, panic] = [Span::Stable, Span::Panic].map(|span| rig.collection.tally(span));
    assert_eq!([stable.coverage(), panic.coverage()], [Coverage::Short, Coverage::Whole]);
    assert_eq!(stable.details().remarks, ["member west reports: earlier in the window, a is left out"]);
    assert_eq!(rig.run(1, [value(30), value(40)]).await, both("70"));
    assert_eq!(rig.collection.tally(Span::Stable).coverage(), Coverage::Whole);
}
