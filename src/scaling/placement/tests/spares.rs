use proptest::prelude::*;

use super::super::idle::IdleLearner;
use super::*;
use crate::model::answer::{Group, Load};
use crate::scaling::hpa::{Measure, Resource};
use crate::scaling::utilization::Unit;

fn with_spares(label: Option<&str>, percent: u32) -> Rig {
    let mut rig = Rig::new([4, 4, 4]);
    for (member, region) in rig.members.iter_mut().zip(["us", "us", "eu"]) {
        member.group = Some(region.into());
    }
    rig.spare = Some(Spare { label: label.map(Into::into), percent });
    rig
}

fn settled(rig: &mut Rig) -> String {
    rig.pass(1);
    rig.all_get_ready();
    rig.pass(1);
    rig.after(1)
}

#[test]
fn spares_cover_a_member_or_a_region_within_the_caps() {
    assert_eq!(settled(&mut with_spares(None, 100)), "6 6 6 Placed");
    assert_eq!(settled(&mut with_spares(None, 50)), "4 4 4 Placed");
    let mut rig = with_spares(Some("region"), 100);
    assert_eq!(settled(&mut rig), "6 6 12 Placed");
    assert_eq!((rig.status.replicas, rig.status.spare_replicas), (Some(12), Some(12)));
    rig.members[2].constraints.rule.cap = 9;
    assert_eq!(settled(&mut rig), "6 6 9 NoSpare");
    rig.spare = None;
    assert_eq!((settled(&mut rig).as_str(), rig.status.spare_replicas), ("4 4 4 Placed", None));
}

#[test]
fn a_failover_a_new_leader_and_a_return_start_no_pod() {
    let mut rig = with_spares(None, 100);
    settled(&mut rig);
    rig.members[0].observed = failing(crate::model::answer::Cause::Unreachable);
    assert_eq!(rig.after(1), "?:Unreachable 6 6 NoSpare");
    assert_eq!(rig.status.sum_of_shares(), 12);
    assert_eq!(rig.after(60), "?:FailedOver 6 6 FailedOver");
    rig.planner = PlannerState::default();
    assert_eq!((rig.after(1).as_str(), rig.status.spare_replicas), ("?:FailedOver 6 6 FailedOver", None));
    rig.members[0].observed = running(6);
    rig.pass(1);
    assert_eq!((rig.after(60).as_str(), rig.status.sum_of_shares()), ("6 6 6 Placed", 12));
}

#[test]
fn spares_stay_spares_through_a_dry_run_and_planned_ones_are_none() {
    let mut rig = with_spares(None, 100);
    rig.mode = Mode::DryRun;
    assert_eq!((rig.after(1).as_str(), rig.status.spare_replicas), ("4 4 4 DryRun", None));
    assert_eq!(rig.status.members[0].message.as_deref(), Some("it would keep 2 spare"));
    rig.mode = Mode::Write;
    settled(&mut rig);
    (rig.mode, rig.total) = (Mode::DryRun, None);
    rig.pass(1);
    rig.pass(1);
    assert_eq!(rig.status.spares_among("east", 6), 2);
    rig.mode = Mode::Write;
    assert_eq!(rig.pass(1).seed, Some(12));
}

#[test]
fn a_small_member_that_is_lost_does_not_wear_the_others_spares_away() {
    let mut rig = Rig::new([1, 20, 20]);
    rig.spare = Some(Spare { label: None, percent: 100 });
    rig.members[0].observed = failing(crate::model::answer::Cause::Unreachable);
    rig.pass(1);
    for total in [10, 41] {
        rig.total = Some(total);
        rig.pass(60);
        settled(&mut rig);
    }
    assert_eq!(rig.after(1), "?:FailedOver 39 39 FailedOver");
}

#[test]
fn each_write_has_its_cause() {
    let causes = |rig: &mut Rig, seconds| {
        let causes: Vec<_> =
            rig.pass(seconds).changes.iter().map(|it| (it.from, it.to, it.cause.to_string())).collect();
        rig.all_get_ready();
        causes
    };
    assert_eq!(causes(&mut with_spares(None, 100), 1), vec![(4, 6, "it keeps 2 spare".into()); 3]);
    let mut rig = Rig::new([4, 4, 4]);
    rig.total = Some(15);
    assert_eq!(causes(&mut rig, 1), vec![(4, 5, "the total went from 12 to 15".into()); 3]);
    rig.pass(1);
    rig.members[0].observed = running(2);
    assert_eq!(causes(&mut rig, 1), [(2, 5, "its count was not its share".into())]);
    let mut rig = Rig::new([4, 4, 4]);
    rig.members[0].constraints.rule.weight = 0;
    assert_eq!(causes(&mut rig, 1), vec![(4, 6, "east is being drained".into()); 2]);
    assert_eq!(causes(&mut rig, 1), [(4, 0, "east is being drained".into())]);
    rig.members[1].observed = failing(crate::model::answer::Cause::Unreachable);
    rig.pass(1);
    assert_eq!(causes(&mut rig, 60), [(6, 12, "south was failed over".into())]);
}

fn load(pods: i128, usage: i128) -> Load {
    Load { counted: Group { pods, requests: pods * 1000 }, usage, ..Load::default() }
}

#[test]
fn a_spares_memory_and_idle_cpu_are_no_load_and_its_work_is() {
    let mut rig = with_spares(None, 100);
    settled(&mut rig);
    let [cpu, memory] = [Resource::Cpu, Resource::Memory].map(|of| Measure::Utilization(of, None));
    assert_eq!(rig.status.without_spares("east", &memory, load(6, 3000)), load(4, 2000));
    assert_eq!(rig.status.without_spares("east", &cpu, load(6, 3000)), load(4, 3000));
    rig.status.idle_usage = Some(vec![IdleUsage { metric: "cpu".into(), per_pod: 200 }]);
    assert_eq!(rig.status.without_spares("east", &cpu, load(6, 3000)), load(4, 2600));
}

#[test]
fn idle_usage_is_learned_from_pods_that_come_apart_from_the_trend_and_not_under_overload() {
    let learned = |readings: &[(i128, i128)]| {
        let mut learner = IdleLearner::default();
        readings.iter().fold(None, |estimate, (pods, usage)| {
            let parts = Some([("east".into(), Part::Pods(load(*pods, *usage), Unit::Percent))].into());
            let (name, target) = (String::new(), "60".parse().unwrap());
            learner.see(&MetricParts { name, measure: None, is_forecast: false, target, parts }, estimate)
        })
    };
    assert_eq!(learned(&[(12, 6000), (12, 6000), (18, 7200), (18, 7200)]), Some(200));
    assert_eq!(learned(&[(12, 6000), (12, 6000), (18, 6000), (18, 6000)]), Some(0));
    assert_eq!(learned(&[(12, 5000), (12, 5500), (12, 6000), (18, 6500), (18, 7000)]), Some(0));
    // A release that idles higher, and a total that would run away on that.
    let release = [
        (12, 120),
        (24, 240),
        (24, 240),
        (24, 1680),
        (40, 2800),
        (40, 2800),
        (48, 3360),
        (60, 4200),
        (70, 4900),
        (80, 5600),
    ];
    assert_eq!(learned(&release), Some(70));
    assert_eq!(learned(&[(12, 12000), (12, 12000), (24, 14000), (24, 14000)]), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::with_cases(64) })]
    #[test]
    fn after_the_loss_of_any_group_the_ready_pods_are_the_total(
        total in 1..500_u32,
        rules in prop::collection::vec((1..9_u32, 0..3_u32, 0..2_u32, 0..40_u8), 2..30),
    ) {
        let mut rig = with_spares(Some("zone"), 100);
        let first = rig.members[0].clone();
        rig.members = rules.iter().enumerate().map(|(index, &(weight, floor, tier, zone))| {
            let name: Arc<str> = format!("m{index:02}").into();
            let constraints = Constraints::new("shop/web", &name, Rule { weight, floor, tier, ..Rule::default() });
            Member { name, constraints, observed: running(1), group: Some(zone.to_string().into()), ..first.clone() }
        }).collect();
        prop_assume!(rules.iter().any(|rule| rule.3 != rules[0].3));
        (rig.total, rig.status) = (Some(total), Status::default());
        settled(&mut rig);
        for lost in &rig.members {
            let left = rig.members.iter().filter(|member| member.group != lost.group);
            prop_assert!(left.map(|member| member.found().unwrap().ready).sum::<u32>() >= total);
        }
    }
}
