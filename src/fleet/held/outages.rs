//! Seeded outages that outlast every timer, under a paused clock and with default flags. Members fail and lose their
//! series for days, while replicas are replaced and the server is away. Each total is judged against the true values.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::cache::tests::{MINUTE, cluster};
use super::sharing::tests::replace_replica;
use crate::base::moment::Moment;
use crate::base::quantity::Quantity;
use crate::fleet::{Cluster, Fleet, Settings};
use crate::model::answer::custom::{About, List};
use crate::model::answer::{Answer, Cause, Coverage, Failure, Items, Sample};
use crate::model::merge::{Report, Retention, Seen, Tally, single_value};
use crate::model::query::{Api, MergeRule, Query, Via};

const DAY: Duration = Duration::from_hours(24);
const TOTAL: &str = "namespaces/shop/services/jobs/depth";
const NAMES: [&str; 4] = ["east", "north", "south", "west"];

#[derive(Clone, Copy, PartialEq)]
enum Health {
    Sound,
    Failing,
    LostSeries,
}

struct TrueMember {
    health: Health,
    /// What it last had, which is all that can be known of it.
    value: i128,
    /// The most that it can have been without its series since.
    absent_for: Duration,
}

fn new_fleet() -> Arc<Fleet> {
    let settings = Settings::one_off(vec![Api::Custom], MINUTE);
    Fleet::new(Settings { retention: Retention::default(), max_held_size: 1 << 20, ..settings })
}

fn answer(value: i128, coverage: Coverage) -> Seen {
    let sample = Sample { value: Quantity::from_nanos(value), timestamp: None, window_seconds: None };
    let about = About { namespace: "shop", ..About::default() };
    let items = Items::Custom(List::of_one(about, "jobs", sample).unwrap());
    Seen::Value(Arc::new(Answer { items, coverage, ..Answer::default() }))
}

impl TrueMember {
    fn reply(&self) -> Seen {
        match self.health {
            Health::Sound => answer(self.value, Coverage::Whole),
            Health::Failing => Seen::Failed(Failure::new(Cause::Status, "answered 503")),
            Health::LostSeries => Seen::NoValue(Arc::default()),
        }
    }
}

/// All that a query does once its calls have ended.
fn ask(fleet: &Arc<Fleet>, url: &str, names: &[&str], seen: Vec<Seen>) -> (Option<i128>, Coverage) {
    let query = Query::from_url(Api::Custom, url).unwrap();
    let lookup = fleet.round(&query, Via::default(), MINUTE).lookup;
    let clusters: Vec<_> = names.iter().copied().map(Cluster::named).collect();
    clusters.iter().zip(&seen).for_each(|(cluster, seen)| lookup.hold(cluster, seen, Moment::now()));
    let clusters: Vec<_> = clusters.iter().collect();
    let outcomes = lookup.outcomes(&clusters, seen, Moment::now()).zip(names);
    let reports = outcomes.map(|(outcome, name)| Report { member: (*name).into(), outcome });
    let tally = Tally::new(lookup.policy, reports.collect());
    (single_value(&tally, MergeRule::Sum).ok().flatten().map(Quantity::nanos), tally.coverage())
}

/// The last two members are under a nested hub. Returns the longest time for which a member was held.
async fn run(seed: u64) -> Duration {
    let (mut rng, mut hubs) = (Rng::with_seed(seed), [new_fleet(), new_fleet()]);
    let mut members =
        NAMES.map(|_| TrueMember { health: Health::Sound, value: 0, absent_for: Duration::ZERO });
    let (start, mut longest) = (Moment::now(), Duration::ZERO);
    while Moment::now().since(start) < 6 * DAY {
        for member in members.iter_mut().filter(|member| member.health == Health::Sound) {
            (member.value, member.absent_for) = (rng.i128(1..1 << 40), Duration::ZERO);
        }
        let replies = |members: &[TrueMember]| members.iter().map(TrueMember::reply).collect::<Vec<_>>();
        // A maximum shares the total's memory, and gives up long before it.
        ask(
            &hubs[1],
            &format!("{TOTAL}?metricLabelSelector=fleetmetrics.dev/merge=max"),
            &NAMES[2..],
            replies(&members[2..]),
        );
        let (below, coverage) = ask(&hubs[1], TOTAL, &NAMES[2..], replies(&members[2..]));
        let seen = [replies(&members[..2]), vec![answer(below.unwrap(), coverage)]].concat();
        let is_sound = members.iter().all(|member| member.health == Health::Sound);
        assert_eq!(
            ask(&hubs[0], TOTAL, &["east", "north", "nested"], seen),
            (
                Some(members.iter().map(|member| member.value).sum()),
                if is_sound { Coverage::Whole } else { Coverage::Held }
            ),
            "seed {seed}, after {:?}",
            Moment::now().since(start)
        );
        let holds = hubs.each_ref().map(|hub| hub.cache.holds(Moment::now()));
        let ages = holds.iter().flat_map(|holds| NAMES.map(|name| holds.age(cluster(name)))).flatten();
        longest = ages.fold(longest, Duration::max);

        let pause = rng.choice([15, 15, 135, 600, 3500]).map(Duration::from_secs).unwrap();
        for member in &mut members {
            if rng.u8(..100) == 0 {
                member.health = rng.choice([Health::Sound, Health::Failing, Health::LostSeries]).unwrap();
            }
            if member.health == Health::LostSeries {
                member.absent_for += pause;
                member.health = if member.absent_for < DAY { member.health } else { Health::Sound };
            }
        }
        let replaced = rng.usize(..8);
        if let Some(hub) = hubs.get_mut(replaced) {
            *hub = replace_replica(hub, new_fleet(), pause).await;
        } else {
            tokio::time::advance(pause).await;
        }
    }
    longest
}

#[tokio::test(start_paused = true)]
async fn a_total_is_the_sum_of_each_members_last_true_value_however_long_an_outage_lasts() {
    let mut longest = Duration::ZERO;
    for seed in 0..8 {
        longest = longest.max(run(seed).await);
    }
    assert!(longest > 2 * DAY, "no outage outlasted every timer: {longest:?}");
}
