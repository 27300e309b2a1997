//! Seeded runs of the whole loop. `SCALING_SEEDS` sets how many.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;
use crate::scaling::placement::{PlannerState, State};

const NAMES: [&str; 4] = ["east", "north", "south", "west"];
const TROUBLE_SECONDS: u32 = 3000;
/// Pods that the hub cannot see take more of the load each time the HPA scales down, which takes five minutes.
const SETTLING_SECONDS: u32 = 2400;
const CALM_SECONDS: u32 = 900;
/// In this long the HPA and the weights have seen a change.
const NOTICED_SECONDS: u32 = 150;

impl World {
    pub(super) fn hub(&mut self) -> &mut Hub {
        self.hub.as_mut().unwrap()
    }

    pub(super) fn counts(&self) -> Vec<u32> {
        self.members.iter().map(|member| member.replicas).collect()
    }
}

/// Runs each seed, and fails with what all those that fail have to say.
pub(super) fn on_every_seed(usual: u64, mut run: impl FnMut(u64, &mut Rng) -> Result<(), String>) {
    let seeds = 0..std::env::var("SCALING_SEEDS").map_or(usual, |count| count.parse().unwrap());
    let failed = |seed| run(seed, &mut Rng::with_seed(seed)).err().map(|why| format!("seed {seed}: {why}"));
    let failures: Vec<_> = seeds.filter_map(failed).collect();
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
}

fn world(seed: u64, rng: &mut Rng) -> World {
    let members = NAMES[..rng.usize(2..=4)].iter().map(|name| {
        let mut member = Member::new(name, rng.u32(3..12));
        (member.rule.weight, member.start_seconds) = (rng.u32(1..4), rng.choice([3, 20, 200]).unwrap());
        member.rule.floor = rng.u32(..2);
        member
    });
    let members = members.collect();
    let traffic = rng.choice([Traffic::FollowsPods, Traffic::Regional]).unwrap();
    let mut world = World::new(members, traffic, seed);
    world.hub().follows_load = rng.bool();
    if !world.hub().follows_load && (traffic == Traffic::Regional || rng.u8(..4) == 0) {
        world.hub().sample_interval = rng.choice([1, 5, 15]);
    }
    world.hub().failover_after = rng.choice([Some(60), Some(400), None]).unwrap().map(Duration::from_secs);
    world
}

/// The first member stays sound, so that the load always has somewhere to go.
fn make_trouble(world: &mut World, rng: &mut Rng) -> String {
    let (index, kind) = (rng.usize(1..world.members.len()), rng.u8(..24));
    let (member, hub) = (&mut world.members[index], world.hub.as_mut().unwrap());
    match kind {
        0 => member.health = Health::CutOff,
        1 => member.health = Health::Down,
        2 => member.health = Health::Refusing,
        3..6 => member.health = Health::Up,
        6 => member.room = rng.usize(1..4),
        7 => member.room = usize::MAX,
        8 => member.own_hpa = member.own_hpa.take().xor(Some(OwnHpa::default())),
        9 if hub.sample_interval.is_none() => member.rule.weight = rng.u32(..4),
        10 => hub.dies_after = Some(rng.usize(..2)),
        11 => member.writes = rng.choice([Writes::Slow, Writes::Rejected, Writes::TimedOut]).unwrap(),
        12 => member.metrics = rng.choice([Metrics::Partial, Metrics::Down]).unwrap(),
        13 | 14 => (member.writes, member.metrics) = (Writes::Quick, Metrics::Whole),
        15 => member.roll_out(),
        16..19 => {
            let faults = [
                PodFault::Quota(rng.usize(..4)),
                PodFault::CrashLoop,
                PodFault::DeadNodes,
                PodFault::NeverReady,
            ];
            member.fault = rng.choice(faults);
        }
        19 => member.fault = None,
        _ => world.members[rng.usize(..=index)].demand = rng.u32(3..20).into(),
    }
    hub.edit();
    format!("{}s: trouble {kind} for member {index}", world.second())
}

struct Run {
    world: World,
    log: Vec<String>,
    last_trouble: u32,
    /// The least and the most that there has been.
    demands: (f64, f64),
    states: BTreeSet<State>,
}

impl Run {
    /// Those that the fleet can be said to have: a member that keeps its share is taken at its last word.
    fn ready(&self) -> u32 {
        let of = |member: &Member| match self.world.hub.as_ref().unwrap().status.member(member.name) {
            Some(row) if row.state.is_seen() => member.ready(),
            Some(row) if row.state.keeps_count() => row.ready_replicas,
            Some(_) => 0,
            None => member.ready(),
        };
        self.world.members.iter().map(of).sum()
    }

    /// Returns whether the hub has changed a count.
    fn step(&mut self) -> Result<bool, String> {
        let last_total = self.world.hub().total;
        self.world.pass_time();
        let second = self.world.second();
        if second.is_multiple_of(20) {
            self.world.hub().leader.get_or_insert_with(PlannerState::default);
        }
        let before: Vec<_> =
            self.world.members.iter().map(|member| (member.replicas, member.ready())).collect();
        let loads = self.world.loads();
        self.world.reconcile();
        let (members, Hub { total, status, .. }) = (&self.world.members, self.world.hub.as_ref().unwrap());
        self.states.extend(status.members.iter().map(|member| member.state));
        let demand: f64 = members.iter().map(|member| member.demand).sum();
        self.demands = (self.demands.0.min(demand), self.demands.1.max(demand));
        // No total can account for the load of members that the hub cannot measure.
        let is_unseen = |member: &Member| member.health != Health::Up || member.metrics != Metrics::Whole;
        let unseen = members.iter().zip(&loads).filter(|(member, _)| is_unseen(member));
        let unseen: f64 = unseen.map(|(member, load)| load.max(member.replicas.into())).sum();
        if *total < last_total && f64::from(*total) + unseen < self.demands.0 / 1.15 {
            return Err(format!("the total has fallen to {total}"));
        }
        // Load that has moved counts twice while it is held, and each member that fails can add that once.
        if f64::from(*total) > self.demands.1 * members.len() as f64 {
            return Err(format!("the total has run away to {total}"));
        }
        let mut has_changed = false;
        for (((count, ready), new), load) in before.into_iter().zip(members).zip(loads) {
            if count == new.replicas {
                continue;
            }
            let name = new.name;
            self.log.push(format!(
                "{second}s: total {total}, {name} {count} -> {}, load {load:.1} on {ready}",
                new.replicas
            ));
            has_changed = true;
            if new.health != Health::Up || new.own_hpa.is_some() {
                return Err(format!("{name} was written"));
            } else if new.ready() < ready && self.ready() < *total {
                return Err(format!("lowering {name} left {} ready of {total}", self.ready()));
            } else if new.ready() < ready
                && new.rule.weight > 0
                && load > CAPACITY * f64::from(ready)
                && second - self.last_trouble > NOTICED_SECONDS
            {
                return Err(format!("{name} was lowered while overloaded"));
            }
        }
        Ok(has_changed)
    }

    fn settle(&mut self) -> Result<(), String> {
        let mut calm = 0;
        for _ in 0..SETTLING_SECONDS + CALM_SECONDS {
            calm = if self.step()? { 0 } else { calm + 1 };
            if calm == CALM_SECONDS {
                return Ok(());
            }
        }
        Err("it has not settled".into())
    }

    fn run(&mut self, rng: &mut Rng) -> Result<(), String> {
        while self.world.second() < TROUBLE_SECONDS {
            self.log.push(make_trouble(&mut self.world, rng));
            self.last_trouble = self.world.second();
            for _ in 0..rng.choice([5, 40, 200, 700]).unwrap() {
                self.step()?;
            }
        }
        self.settle()?;
        let (ready, Hub { total, failover_after, .. }) = (self.ready(), self.world.hub());
        if ready < *total && failover_after.is_some() {
            return Err(format!("it stays at {ready} ready of {total}"));
        }
        // Once all is mended, it has about the pods that the load needs.
        for member in &mut self.world.members {
            (member.health, member.room, member.own_hpa) = (Health::Up, usize::MAX, None);
            (member.writes, member.metrics, member.fault) = (Writes::Quick, Metrics::Whole, None);
            member.rule.weight = member.rule.weight.max(1);
        }
        self.world.hub().edit();
        self.last_trouble = self.world.second();
        self.settle()?;
        let (demand, ready) = (self.world.loads().iter().sum::<f64>(), self.ready());
        let Hub { total, status, .. } = self.world.hub();
        let is_about =
            |count: u32, rounding| (demand / 1.15..=demand * 1.15 + rounding).contains(&f64::from(count));
        let is_right =
            ready >= *total && is_about(*total, 1.0) && is_about(ready, status.members.len() as f64);
        let is_well = status.members.iter().all(|member| member.state == State::Active);
        if is_right && is_well {
            Ok(())
        } else {
            Err(format!("it ends at {total}, and {ready} ready, for a demand of {demand}"))
        }
    }
}

#[test]
fn through_any_trouble_no_move_runs_short_no_total_runs_away_and_it_settles() {
    let mut states = BTreeSet::new();
    on_every_seed(25, |seed, rng| {
        let mut run = Run {
            world: world(seed, rng),
            log: Vec::new(),
            last_trouble: 0,
            demands: (f64::MAX, 0.0),
            states: BTreeSet::new(),
        };
        let ended = run.run(rng);
        states.append(&mut run.states);
        ended.map_err(|why| {
            let (traffic, Hub { sample_interval, failover_after, status, .. }) =
                (run.world.traffic, run.world.hub.as_ref().unwrap());
            let members = status.members.iter().zip(&run.world.members);
            let members: Vec<_> = members
                .map(|(row, m)| (row.state, row.assigned, m.health, m.writes, m.metrics, m.fault))
                .collect();
            let log = run.log[run.log.len().saturating_sub(10)..].join("\n  ");
            format!("{why}\n  {traffic:?} {sample_interval:?} {failover_after:?} {members:?}\n  {log}")
        })
    });
    let all = [
        State::Active,
        State::Unreachable,
        State::Refused,
        State::FailedOver,
        State::Full,
        State::Unhealthy,
        State::Conflict,
    ];
    assert!(states.into_iter().eq(all));
}

#[test]
fn noise_moves_no_pods_under_weights_from_however_seldom_it_is_sampled() {
    on_every_seed(12, |seed, rng| {
        let members = NAMES[..3].iter().map(|name| Member::new(name, rng.u32(10..30))).collect();
        let mut world = World::new(members, Traffic::Regional, seed);
        let interval = [1, 15, 20, 30, 60, 120][usize::try_from(seed % 6).unwrap()];
        // The total is fixed, so that whatever moves is the weights' doing.
        (world.hpa.min_replicas, world.hpa.max_replicas) = (world.hub().total, world.hub().total);
        world.hub().sample_interval = Some(interval);
        world.run_for(300);
        let before = world.counts();
        world.noise = 0.15;
        let has_moved = |_: &u32| {
            world.run_for(10);
            world.counts() != before
        };
        let moved = (0..360).find(has_moved);
        moved
            .map_or(Ok(()), |step| Err(format!("every {interval} s: {before:?} moved after {} s", 10 * step)))
    });
}

#[test]
fn a_member_that_keeps_its_share_costs_the_others_nothing_however_long_it_is_away() {
    let mut world = World::new(vec![Member::new("east", 5), Member::new("west", 5)], Traffic::Regional, 0);
    world.hub().failover_after = None;
    world.run_for(60);
    world.members[1].health = Health::CutOff;
    for minute in 0..60 {
        world.run_for(60);
        assert_eq!((world.hub().total, world.members[0].replicas), (10, 5), "after {minute} minutes");
    }
}

#[test]
fn an_hpa_in_each_member_follows_its_own_load_and_serves_it() {
    let members = vec![Member::new("east", 20), Member::new("west", 2)];
    let mut world = World::new(members, Traffic::Regional, 0).with_an_hpa_in_each_member();
    world.members[1].demand = 5.0;
    world.run_for(600);
    let Totals { unserved, .. } = world.totals;
    world.run_for(600);
    assert_eq!(world.counts(), [20, 5]);
    assert!(unserved > 0.0 && world.totals.unserved - unserved < 1e-6, "{:?}", world.totals);
}
