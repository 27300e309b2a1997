//! A FleetWorkload with `Floor`, whose members keep their own HPAs.

use fastrand::Rng;

use super::member::TARGET_PERCENT;
use super::parity::{Event, world};
use super::tests::on_every_seed;
use super::*;
use crate::scaling::placement::PlannerState;

const RUN_SECONDS: u32 = 4 * 3600;

/// Each member's HPA has one of these targets.
fn with_floor(seed: u64, rng: &mut Rng, targets: &[u32]) -> World {
    let mut world = world(seed, rng);
    world.hub().sets_minimums = true;
    for member in &mut world.members {
        member.own_hpa.insert(OwnHpa::default()).target_percent = *rng.choice(targets).unwrap();
    }
    world
}

#[test]
fn with_the_hub_away_for_hours_it_serves_as_much_as_an_hpa_in_each_member() {
    on_every_seed(8, |seed, rng| {
        let mut ours = with_floor(seed, rng, &[TARGET_PERCENT]);
        let mut theirs = ours.with_an_hpa_in_each_member();
        let leaves_at = rng.u32(..3600);
        let away = leaves_at..leaves_at + rng.u32(7200..10_000);
        while ours.second() < RUN_SECONDS {
            for _ in 0..rng.u32(100..900) {
                let (is_away, leader) = (away.contains(&ours.second()), &mut ours.hub().leader);
                *leader = (!is_away).then(|| leader.take().unwrap_or_else(PlannerState::default));
                ours.run_for(1);
                theirs.run_for(1);
            }
            let event = Event::random(ours.members.len(), rng);
            if !matches!(event, Event::Restart) {
                event.happen(&mut ours);
                event.happen(&mut theirs);
            }
        }
        let served =
            (ours.totals.demand - ours.totals.unserved) / (theirs.totals.demand - theirs.totals.unserved);
        println!(
            "seed {seed}: served {served:.5}, pods {:.4}, {:?}",
            ours.totals.pods / theirs.totals.pods,
            ours.traffic
        );
        let rounding = if ours.traffic == Traffic::FollowsPods { 1e-3 } else { 1e-9 };
        if served >= 1.0 - rounding { Ok(()) } else { Err(format!("served {served:.5}, {:?}", ours.traffic)) }
    });
}

#[test]
fn the_two_loops_neither_raise_each_other_nor_oscillate_whatever_their_targets() {
    on_every_seed(12, |seed, rng| {
        let targets =
            [&[TARGET_PERCENT][..], &[30], &[80], &[35, 50, 70]][usize::try_from(seed / 2 % 4).unwrap()];
        let mut world = with_floor(seed, rng, targets);
        let lowest = targets.iter().fold(TARGET_PERCENT, |lowest, target| lowest.min(*target));
        for factor in [1.0, 3.0, 0.25] {
            world.members.iter_mut().for_each(|member| member.demand *= factor);
            world.run_for(3600);
            let settled = world.counts();
            // The stricter loop alone would stay within its tolerance of this, and each member rounds up.
            let demand: f64 = world.members.iter().map(|member| member.demand).sum();
            let most = demand * f64::from(TARGET_PERCENT) / f64::from(lowest) / 0.9 + settled.len() as f64;
            if f64::from(settled.iter().sum::<u32>()) > most {
                return Err(format!("{settled:?} for a load of {demand:.1}, with targets {targets:?}"));
            }
            for _ in 0..60 {
                world.run_for(15);
                if world.counts() != settled {
                    return Err(format!(
                        "{settled:?} became {:?}, with targets {targets:?}, {:?}",
                        world.counts(),
                        world.traffic
                    ));
                }
            }
        }
        Ok(())
    });
}
