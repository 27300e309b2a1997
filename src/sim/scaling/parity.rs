//! A default FleetWorkload beside an HPA in each member, on the same load.

use fastrand::Rng;

use super::tests::on_every_seed;
use super::*;
use crate::scaling::placement::PlannerState;

const NAMES: [&str; 4] = ["east", "north", "south", "west"];
const RUN_SECONDS: u32 = 7200;
/// For a new leader to take over.
const RESTART_SECONDS: u32 = 20;

pub(super) fn world(seed: u64, rng: &mut Rng) -> World {
    let members = NAMES[..rng.usize(2..=4)].iter().map(|name| {
        let most = rng.choice([3, 10, 40]).unwrap();
        let mut member = Member::new(name, rng.u32(1..=most));
        member.start_seconds = rng.choice([5, 20, 120]).unwrap();
        member
    });
    let members = members.collect();
    World::new(members, [Traffic::Regional, Traffic::FollowsPods][usize::from(seed % 2 == 1)], seed)
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// By this factor, of one member or of all.
    Load(Option<usize>, f64),
    /// This part of the first one's load goes to the second.
    Shift(usize, usize, f64),
    Rollout(usize),
    /// For so many seconds.
    Outage(usize, u32),
    Restart,
}

impl Event {
    pub fn random(members: usize, rng: &mut Rng) -> Self {
        let (one, factor) = (rng.usize(..members), 2f64.powf(2.4 * rng.f64() - 1.2));
        match rng.u8(..12) {
            0..4 => Self::Load(Some(one), factor),
            4..6 => Self::Load(None, factor),
            6..9 => Self::Shift(one, (one + rng.usize(1..members)) % members, 0.8 * rng.f64()),
            9 => Self::Rollout(one),
            10 => Self::Outage(one, rng.choice([30, 200, 900]).unwrap()),
            _ => Self::Restart,
        }
    }

    pub fn happen(self, world: &mut World) {
        let members = &mut world.members;
        match self {
            Self::Load(which, factor) => {
                for (_, member) in
                    members.iter_mut().enumerate().filter(|(index, _)| which.is_none_or(|it| it == *index))
                {
                    member.demand = (member.demand * factor).clamp(0.3, 80.0);
                }
            }
            Self::Shift(from, to, part) => {
                let moved = members[from].demand * part;
                members[from].demand -= moved;
                members[to].demand += moved;
            }
            Self::Rollout(index) => members[index].roll_out(),
            Self::Outage(index, seconds) => {
                members[index].health = Health::Down;
                world.run_for(seconds);
                world.members[index].health = Health::Up;
            }
            Self::Restart => {
                world.hub.iter_mut().for_each(|hub| hub.leader = None);
                world.run_for(RESTART_SECONDS);
                world.hub.iter_mut().for_each(|hub| hub.leader = Some(PlannerState::default()));
            }
        }
    }
}

#[test]
fn it_serves_as_much_as_an_hpa_in_each_member_for_at_most_a_twentieth_more_pods() {
    on_every_seed(24, |seed, rng| {
        let mut ours = world(seed, rng);
        ours.noise = rng.choice([0.0, 0.05, 0.15]).unwrap();
        let (mut theirs, mut log) = (ours.with_an_hpa_in_each_member(), Vec::new());
        let mut pause = 60;
        while ours.second() < RUN_SECONDS {
            let event = Event::random(ours.members.len(), rng);
            for world in [&mut ours, &mut theirs] {
                world.run_for(pause);
            }
            let gap = (theirs.totals.unserved - ours.totals.unserved, ours.totals.pods - theirs.totals.pods);
            let (second, total) = (ours.second(), ours.hub().total);
            log.push(format!(
                "{second}s: {total} {:?} beside {:?}, {gap:.0?}, then {event:.2?}",
                ours.counts(),
                theirs.counts()
            ));
            event.happen(&mut ours);
            event.happen(&mut theirs);
            pause = rng.u32(100..900);
        }
        let [served, pods] = [|of: Totals| of.demand - of.unserved, |of: Totals| of.pods]
            .map(|of| of(ours.totals) / of(theirs.totals));
        println!("seed {seed}: served {served:.5}, pods {pods:.4}, {:?}, noise {}", ours.traffic, ours.noise);
        // A balancer sends load where the pods are, so after an outage the two fleets round differently for good.
        let rounding = if ours.traffic == Traffic::FollowsPods { 1e-3 } else { 1e-9 };
        let is_as_good = served >= 1.0 - rounding && pods <= 1.05;
        if is_as_good {
            Ok(())
        } else {
            Err(format!(
                "served {served:.5}, pods {pods:.3}, {:?} {}\n  {}",
                ours.traffic,
                ours.noise,
                log.join("\n  ")
            ))
        }
    });
}

#[test]
fn steady_load_moves_no_pod_from_the_start_or_once_a_change_has_passed() {
    on_every_seed(24, |seed, rng| {
        let mut world = world(seed, rng);
        for _ in 0..3 {
            let before = world.counts();
            for step in 0..120 {
                if step == 30 {
                    Event::Restart.happen(&mut world);
                }
                world.run_for(5);
                if world.counts() != before {
                    return Err(format!("{before:?} became {:?} at {} s", world.counts(), world.second()));
                }
            }
            Event::random(world.members.len(), rng).happen(&mut world);
            world.run_for(1800);
        }
        Ok(())
    });
}
