//! Following load, taking over and handing back.

use super::*;
use crate::base::quantity::Quantity;
use crate::scaling::hpa::Hpa;

impl Rig {
    /// With no weights. It has had one pass.
    fn following(counts: [u32; 3]) -> Self {
        let mut rig = Self { weights: Weights::Needs, ..Self::new(counts) };
        rig.members.iter_mut().for_each(|member| member.constraints.rule.weight = 1);
        rig.status = Status::default();
        assert!(rig.pass(0).writes.is_empty());
        rig
    }

    /// Each member's queue, in replicas. `None` is no value, and a negative one is held.
    fn read(&mut self, queues: [Option<i128>; 3]) {
        let part = |queue: i128| if queue < 0 { Part::Unknown } else { Part::Value(queue * 1000) };
        let parts = self
            .members
            .iter()
            .zip(queues)
            .filter_map(|(member, queue)| Some((member.name.clone(), part(queue?))));
        let metric = MetricParts {
            measure: None,
            is_forecast: false,
            name: "jobs".into(),
            target: Quantity::from_nanos(1_000_000_000),
            parts: Some(parts.collect()),
        };
        let hpa = Hpa { min_replicas: 1, max_replicas: 30, ..Hpa::default() };
        self.now += Duration::from_millis(1);
        let reading = Some(Arc::new(Reading { at: self.now, metrics: vec![metric] }));
        self.autoscaler = Some(Autoscaler { hpa: Arc::new(hpa), reading });
    }

    /// The counts after so many seconds with these queues, in which every pod gets ready.
    fn with_queues(&mut self, queues: [i128; 3], seconds: u64) -> String {
        for _ in 0..seconds / 15 {
            self.now += Duration::from_secs(15);
            self.read(queues.map(Some));
            self.settled(0);
        }
        self.settled(0)
    }

    fn settled(&mut self, seconds: u64) -> String {
        for seconds in [seconds, 0] {
            self.pass(seconds);
            self.all_get_ready();
        }
        self.after(0)
    }

    fn scaled_to(&mut self, total: u32) -> String {
        self.total = Some(total);
        self.settled(0)
    }
}

#[test]
fn with_no_hpa_the_first_proportions_outlast_a_total_of_zero_and_a_leader() {
    let mut rig = Rig::following([10, 3, 1]);
    assert_eq!([rig.scaled_to(28), rig.scaled_to(0)], ["20 6 2 Placed", "0 0 0 Placed"]);
    rig.planner = PlannerState::default();
    assert_eq!(rig.scaled_to(14), "10 3 1 Placed");
}

#[test]
fn a_standby_gets_its_need_and_what_others_cannot_take_and_a_latecomer_the_mean() {
    let mut rig = Rig::following([4, 2, 0]);
    assert_eq!(rig.scaled_to(12), "8 4 0 Placed");
    (rig.members[0].constraints.rule.cap, rig.members[1].constraints.rule.cap) = (5, 4);
    assert_eq!(rig.settled(0), "5 4 3 Placed");
    assert_eq!(Rig::following([4, 2, 0]).with_queues([4, 2, 3], 15), "4 2 3 Placed");

    let mut rig = Rig { status: Status::default(), ..Rig::following([4, 2, 0]) };
    rig.members[2].observed = Observed::NoTarget;
    rig.pass(0);
    rig.members[2].observed = running(0);
    assert_eq!(rig.scaled_to(9), "4 2 3 Placed");
}

#[test]
fn needs_go_above_the_total_but_not_above_the_hpas_limit_or_a_cap() {
    let mut rig = Rig::following([20, 6, 2]);
    assert_eq!(rig.with_queues([20, 6, 4], 15), "20 6 4 Placed");
    assert_eq!(rig.with_queues([20, 20, 20], 60), "10 10 10 Placed");
    rig.members[1].constraints.rule.cap = 4;
    rig.members[2].constraints.rule.weight = 0;
    assert_eq!(rig.with_queues([20, 20, 20], 60), "24 4 0 Placed");
    assert_eq!(
        rig.pass(0).verdict.message,
        "member south: at its maxReplicas; its load needs 20 replicas, and its share is 4"
    );
    assert_eq!(rig.scaled_to(0), "0 0 0 Placed");
}

#[test]
fn growth_goes_to_the_load_faster_than_a_need_may_rise_and_stays_there() {
    let mut rig = Rig::following([2, 2, 2]);
    rig.with_queues([2, 2, 2], 15);
    rig.read([2, 2, 12].map(Some));
    assert_eq!((&*rig.scaled_to(12), rig.status.members[2].needed), ("2 2 8 Placed", Some(4)));
    rig.total = Some(16);
    assert_eq!(rig.with_queues([2, 2, 12], 600), "2 2 12 Placed");
    // The HPA lowers the total a little after the need has fallen.
    assert_eq!(rig.with_queues([2, 2, 2], 315), "2 2 12 Placed");
    assert_eq!(rig.scaled_to(6), "2 2 2 Placed");
}

#[test]
fn a_held_value_lowers_no_need_and_one_members_total_gives_none() {
    let mut rig = Rig::following([2, 2, 2]);
    assert_eq!(rig.with_queues([2, 2, 8], 60), "2 2 8 Placed");
    assert_eq!(rig.with_queues([2, 2, -1], 900), "2 2 8 Placed");

    let mut rig = Rig::following([1, 1, 1]);
    rig.read([Some(9), None, None]);
    assert_eq!(rig.scaled_to(9), "3 3 3 Placed");
    assert_eq!(
        rig.pass(0).verdict.message,
        "shares may not follow the load: member south has no value of jobs"
    );
}

#[test]
fn the_shares_that_needs_gave_outlast_their_hpa() {
    let hot = || {
        let mut rig = Rig::following([8, 2, 2]);
        assert_eq!(rig.with_queues([2, 2, 8], 600), "2 2 8 Placed");
        (rig.autoscaler, rig.planner) = (None, PlannerState::default());
        rig
    };
    let mut rig = hot();
    assert_eq!([rig.settled(0), rig.settled(299), rig.settled(1)], ["2 2 8 Placed"; 3]);
    assert_eq!((&*rig.scaled_to(24), rig.status.members[2].needed), ("4 4 16 Placed", None));
    assert_eq!(hot().scaled_to(6), "1 1 4 Placed");
}

#[test]
fn a_count_that_rose_unseen_stays_for_the_window_at_no_cost_to_the_others() {
    let (mut restarted, mut cut_off) = (Rig::new([5, 2, 1]), Rig::following([5, 2, 1]));
    restarted.planner = PlannerState::default();
    cut_off.members[0].observed = failing(Cause::Timeout);
    cut_off.pass(0);
    for mut rig in [restarted, cut_off] {
        rig.members[0].observed = running(10);
        assert_eq!(
            [rig.settled(1), rig.settled(299), rig.settled(1)],
            ["10 2 1 Placed", "10 2 1 Placed", "5 2 1 Placed"]
        );
    }
}

#[test]
fn a_member_that_comes_back_has_its_last_share_and_the_others_their_needs() {
    let mut rig = Rig::following([4, 4, 4]);
    rig.with_queues([4, 4, 4], 15);
    rig.members[0].observed = failing(Cause::Timeout);
    assert_eq!(rig.with_queues([-1, 6, 6], 900), "?:FailedOver 6 6 FailedOver");
    (rig.members[0].observed, rig.planner) = (running(0), PlannerState::default());
    assert_eq!(rig.with_queues([0, 6, 6], 345), "4 6 6 Placed");
    assert_eq!(rig.with_queues([0, 6, 6], 60), "1 6 6 Placed");
}

#[test]
fn rivals_go_and_come_one_at_a_time_and_a_dry_run_shows_the_end() {
    let mut rig =
        Rig { total: None, mode: Mode::DryRun, status: Status::default(), ..Rig::following([10, 3, 1]) };
    (0..3).for_each(|index| rig.found(index).rival = Some(Rival::Person));
    rig.total = Some(28);
    rig.pass(0);
    assert_eq!(
        (rig.status.shares.as_deref(), rig.status.ready_replicas),
        (Some("east=20,south=6,west=2"), Some(14))
    );
    (rig.total, rig.mode) = (None, Mode::Write);
    rig.total = rig.pass(0).seed;
    for (index, rival) in [(2, None), (1, None), (0, None), (0, Some(Rival::Person))] {
        rig.found(index).rival = rival;
        assert_eq!((rig.pass(400).writes, rig.total), (Vec::new(), Some(14)));
    }
}

#[test]
fn a_total_that_left_out_a_member_in_conflict_gains_its_count_once() {
    let mut rig = Rig::new([3, 3, 4]);
    rig.found(2).rival = Some(Rival::Person);
    (rig.total, rig.status.replicas) = (Some(6), Some(6));
    (rig.status.members[2].state, rig.status.members[2].assigned) = (State::Conflict, 0);
    let stored = rig.status.clone();
    // A pass that seeds writes nothing else.
    (rig.total, rig.status) = (rig.clone().pass(0).seed, stored);
    let decision = rig.pass(0);
    assert_eq!(
        (decision.total, decision.seed, decision.writes, rig.pass(0).seed),
        (Some(10), None, Vec::new(), None)
    );
}

#[test]
fn a_seed_of_zero_empties_nothing_and_is_taken_again_until_someone_sets_a_total() {
    let asleep = || {
        let mut rig = Rig { total: None, status: Status::default(), ..Rig::following([0, 0, 0]) };
        assert_eq!([rig.pass(0).seed, rig.pass(0).seed], [None, Some(0)]);
        assert_eq!(rig.scaled_to(0), "0 0 0 Placed");
        rig
    };
    let mut rig = asleep();
    rig.members[1].observed = running(4);
    let decision = rig.pass(0);
    assert_eq!((decision.seed, decision.writes), (Some(4), Vec::new()));

    let mut rig = asleep();
    assert_eq!([rig.scaled_to(3), rig.scaled_to(0)], ["1 1 1 Placed", "0 0 0 Placed"]);
}

#[test]
fn a_member_that_drops_out_of_the_inventory_costs_and_adds_nothing_even_if_it_was_only_renamed() {
    let mut rig = Rig { failover_after: None, ..Rig::new([2, 2, 8]) };
    let renamed = Member { name: "west-2".into(), ..rig.members[2].clone() };
    let west = &mut rig.members[2];
    (west.is_dropped, west.observed, west.constraints.rule) =
        (true, failing(Cause::Unreachable), Rule::default());
    assert_eq!(rig.settled(9000), "2 2 ?:Unreachable Unreachable");
    rig.members.push(renamed);
    assert_eq!(rig.settled(0), "2 2 ?:Unreachable 8 Unreachable");
}

#[test]
fn fixed_weights_that_leave_a_member_hot_for_five_minutes_are_imbalanced() {
    let mut rig = Rig::new([10, 10, 10]);
    assert_eq!(rig.with_queues([13, 10, 7], 900), "10 10 10 Placed");
    assert_eq!(rig.with_queues([16, 10, 4], 300), "10 10 10 Placed");
    assert_eq!(rig.with_queues([16, 10, 4], 15), "10 10 10 Imbalanced");
}

#[test]
fn survivors_are_not_lowered_on_a_reading_from_before_the_failover() {
    let mut rig = Rig { failover_after: Some(Duration::from_secs(2)), ..Rig::following([4, 4, 4]) };
    rig.with_queues([4, 4, 4], 30);
    rig.members[0].observed = failing(Cause::Timeout);
    assert_eq!([rig.settled(0), rig.settled(2)][1], "?:FailedOver 6 6 FailedOver");
    rig.members[0].observed = running(0);
    assert_eq!([rig.settled(1), rig.settled(2)][1], "4 6 6 Placed");
    assert_eq!(rig.with_queues([0, 6, 6], 30), "4 6 6 Placed");
}

#[test]
fn a_count_that_is_kept_costs_no_other_member_its_need_at_the_hpas_limit() {
    let mut rig = Rig::following([4, 13, 13]);
    rig.with_queues([4, 13, 13], 30);
    (rig.members[0].observed, rig.planner) = (running(20), PlannerState::default());
    assert_eq!(rig.with_queues([4, 13, 13], 60), "20 13 13 Placed");
}

#[test]
fn a_member_gets_pods_back_after_a_drain_or_a_total_of_zero_though_it_shows_no_load() {
    let mut rig = Rig::following([3, 3, 3]);
    rig.members[0].constraints.rule.weight = 0;
    assert_eq!(rig.with_queues([0, 4, 5], 600), "0 4 5 Placed");
    rig.members[0].constraints.rule.weight = 1;
    assert_eq!(rig.with_queues([0, 4, 5], 15), "3 4 5 Placed");
    rig.scaled_to(0);
    rig.read([Some(0); 3]);
    assert_eq!(rig.scaled_to(1), "1 1 1 Placed");
}

#[test]
fn a_newcomer_without_a_value_costs_the_others_nothing() {
    let mut rig = Rig { status: Status::default(), ..Rig::following([6, 6, 0]) };
    rig.members[2].observed = Observed::NoTarget;
    for step in 0..90 {
        if step == 30 {
            rig.members[2].observed = running(1);
        }
        rig.read([Some(1), Some(11), None]);
        rig.settled(15);
    }
    assert_eq!(rig.settled(0), "1 11 1 Placed");
}

#[test]
fn every_field_of_the_status_can_be_cleared_by_a_merge_patch() {
    let full =
        Status { follows_load: Some(true), seeded_with_zero: Some(true), ..Rig::following([1, 1, 1]).status };
    let keys = |status| serde_json::json!(status).as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(keys(Status::default()), keys(full));
}
