//! Seeded runs of the whole loop. `SCALING_SEEDS` sets how many.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const NAMES: [&str; 4] = ["east", "north", "south", "west"];
const TROUBLE_SECONDS: u32 = 3000;
/// Pods that the hub cannot see take more of the load each time the HPA scales down, which takes five minutes.
const SETTLING_SECONDS: u32 = 2400;
const CALM_SECONDS: u32 = 900;
/// In this long the HPA and the weights have seen a change.
const NOTICED_SECONDS: u32 = 150;

fn world(seed: u64, rng: &mut Rng) -> World {
    let clusters = NAMES[..rng.usize(2..=4)].iter().map(|name| {
        let mut cluster = Cluster::new(name, rng.u32(3..12));
        (cluster.rule.weight, cluster.start_seconds) = (rng.u32(1..4), rng.choice([3, 20, 200]).unwrap());
        cluster.rule.floor = rng.u32(..2);
        cluster
    });
    let clusters = clusters.collect();
    let traffic = rng.choice([Traffic::FollowsPods, Traffic::Regional]).unwrap();
    let mut world = World::new(clusters, traffic, seed);
    world.has_weights_from = traffic == Traffic::Regional || rng.u8(..4) == 0;
    world.noise = rng.choice([0.0, 0.1, 0.2]).unwrap();
    world.failover_after = rng.choice([Some(SECOND * 60), Some(SECOND * 400), None]).unwrap();
    world
}

/// The first member stays sound, so that the load always has somewhere to go.
fn make_trouble(world: &mut World, rng: &mut Rng) -> String {
    let (index, kind) = (rng.usize(1..world.clusters.len()), rng.u8(..12));
    let cluster = &mut world.clusters[index];
    match kind {
        0 => cluster.health = Health::CutOff,
        1 => cluster.health = Health::Down,
        2 | 3 => cluster.health = Health::Up,
        4 => cluster.room = rng.usize(1..4),
        5 => cluster.room = usize::MAX,
        6 => cluster.has_own_hpa = !cluster.has_own_hpa,
        7 if !world.has_weights_from => cluster.rule.weight = rng.u32(..4),
        8 => world.dies_after = Some(rng.usize(..2)),
        _ => world.clusters[rng.usize(..=index)].demand = rng.u32(3..20).into(),
    }
    format!("{}s: trouble {kind} for member {index}", world.second)
}

struct Run {
    world: World,
    log: Vec<String>,
    last_trouble: u32,
    most_demand: f64,
    states: BTreeSet<State>,
}

impl Run {
    /// Those that the fleet can be said to have: a member that keeps its share is taken at its last word.
    fn ready(&self) -> u32 {
        let of = |cluster: &Cluster| match self.world.status.member(cluster.name) {
            Some(member) if member.state.keeps_count() => member.ready_replicas,
            Some(member) if !member.state.is_managed() => 0,
            _ => cluster.ready(),
        };
        self.world.clusters.iter().map(of).sum()
    }

    /// Returns whether a count has changed.
    fn step(&mut self) -> Result<bool, String> {
        self.world.pass_time();
        if self.world.leader.is_none() && self.world.second.is_multiple_of(20) {
            self.world.leader = Some(PlannerState::default());
        }
        let (before, loads) = (self.world.clusters.clone(), self.world.loads());
        self.world.reconcile();
        let World { clusters, total, second, status, .. } = &self.world;
        self.states.extend(status.members.iter().map(|member| member.state));
        self.most_demand = self.most_demand.max(clusters.iter().map(|cluster| cluster.demand).sum());
        // Load that has moved counts twice while it is held, and each member that fails can add that once.
        if f64::from(*total) > self.most_demand * clusters.len() as f64 {
            return Err(format!("the total has run away to {total}"));
        }
        let mut has_changed = false;
        for ((old, new), load) in
            before.iter().zip(clusters).zip(loads).filter(|((old, new), _)| old.replicas != new.replicas)
        {
            self.log.push(format!(
                "{second}s: total {total}, {} {} -> {}, load {load:.1} on {}",
                new.name,
                old.replicas,
                new.replicas,
                old.ready()
            ));
            has_changed = true;
            if old.health != Health::Up || old.has_own_hpa {
                return Err(format!("{} was written", new.name));
            } else if new.ready() < old.ready() && self.ready() < *total {
                return Err(format!("lowering {} left {} ready of {total}", new.name, self.ready()));
            } else if new.ready() < old.ready()
                && load > 1.25 * f64::from(old.ready())
                && second - self.last_trouble > NOTICED_SECONDS
            {
                return Err(format!("{} was lowered while overloaded", new.name));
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
        while self.world.second < TROUBLE_SECONDS {
            self.log.push(make_trouble(&mut self.world, rng));
            self.last_trouble = self.world.second;
            for _ in 0..rng.choice([5, 40, 200, 700]).unwrap() {
                self.step()?;
            }
        }
        self.settle()?;
        // Once all is mended, it has about the pods that the load needs.
        for cluster in &mut self.world.clusters {
            (cluster.health, cluster.room, cluster.has_own_hpa) = (Health::Up, usize::MAX, false);
        }
        self.last_trouble = self.world.second;
        self.settle()?;
        let (demand, World { total, status, .. }) = (self.world.loads().iter().sum::<f64>(), &self.world);
        let is_right =
            (demand / 1.15..=demand * 1.15 + 1.0).contains(&f64::from(*total)) && self.ready() == *total;
        let is_well = status.members.iter().all(|member| member.state == State::Active);
        if is_right && is_well { Ok(()) } else { Err(format!("it ends at {total} for a demand of {demand}")) }
    }
}

#[test]
fn through_any_trouble_no_move_runs_short_no_total_runs_away_and_it_settles() {
    let (mut states, mut failures) = (BTreeSet::new(), Vec::new());
    for seed in 0..std::env::var("SCALING_SEEDS").map_or(25, |count| count.parse().unwrap()) {
        let mut rng = Rng::with_seed(seed);
        let mut run =
            Run { world: world(seed, &mut rng), log: Vec::new(), last_trouble: 0, most_demand: 0.0, states };
        if let Err(why) = run.run(&mut rng) {
            let World { traffic, has_weights_from, noise, failover_after, status, .. } = &run.world;
            let members: Vec<_> = status.members.iter().map(|m| (m.state, m.assigned, m.load_part)).collect();
            let log = run.log[run.log.len().saturating_sub(12)..].join("\n  ");
            failures.push(format!("seed {seed}: {why}\n  {traffic:?} {has_weights_from} {noise} {failover_after:?} {members:?}\n  {log}"));
        }
        states = run.states;
    }
    assert!(failures.is_empty(), "{} failed:\n{}", failures.len(), failures.join("\n"));
    assert!(states.into_iter().eq([
        State::Active,
        State::Unreachable,
        State::FailedOver,
        State::Full,
        State::Conflict
    ]));
}

#[test]
fn a_member_that_keeps_its_share_costs_the_others_nothing_however_long_it_is_away() {
    let mut world = World::new(vec![Cluster::new("east", 5), Cluster::new("west", 5)], Traffic::Regional, 0);
    world.failover_after = None;
    for second in 0..3600 {
        world.clusters[1].health = if second < 60 { Health::Up } else { Health::CutOff };
        world.pass_time();
        world.reconcile();
        assert_eq!((world.total, world.clusters[0].replicas), (10, 5), "after {second} s");
    }
}
