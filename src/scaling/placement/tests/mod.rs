mod minimums;
mod needs;
mod spares;
mod stuck;

use super::*;
use crate::model::answer::{Cause, Failure};

const MINUTE: Duration = Duration::from_mins(1);

/// A workload over east, south and west, whose writes take effect at once. Pods get ready only when a test says so.
#[derive(Clone)]
struct Rig {
    members: Vec<Member>,
    total: Option<u32>,
    failover_after: Option<Duration>,
    mode: Mode,
    sets_minimums: bool,
    spare: Option<Spare>,
    weights: Weights,
    autoscaler: Option<Autoscaler>,
    are_sources_loaded: bool,
    status: Status,
    planner: PlannerState,
    now: Instant,
}

fn running(replicas: u32) -> Observed {
    Observed::Found(Found {
        replicas,
        pods: replicas,
        ready: replicas,
        removal: Removal::UnreadyFirst,
        ..Found::default()
    })
}

fn failing(cause: Cause) -> Observed {
    Observed::Failed(Failure::new(cause, "no"))
}

impl Rig {
    /// It has had one pass.
    fn new(counts: [u32; 3]) -> Self {
        let member = |(name, count): (&str, u32)| Member {
            name: name.into(),
            constraints: Constraints::new("shop/web", name, Rule { weight: count, ..Rule::default() }),
            observed: running(count),
            is_hub: Some(false),
            older_workload: None,
            load: None,
            is_dropped: false,
            is_drained: false,
            group: None,
        };
        let mut rig = Self {
            members: ["east", "south", "west"].into_iter().zip(counts).map(member).collect(),
            total: Some(counts.iter().sum()),
            failover_after: Some(MINUTE),
            mode: Mode::Write,
            sets_minimums: false,
            spare: None,
            weights: Weights::Plain,
            autoscaler: None,
            are_sources_loaded: true,
            status: Status::default(),
            planner: PlannerState::default(),
            now: Instant::now(),
        };
        assert!(rig.pass(0).writes.is_empty());
        rig
    }

    fn found(&mut self, index: usize) -> &mut Found {
        let Observed::Found(found) = &mut self.members[index].observed else { panic!("it is not found") };
        found
    }

    fn pass(&mut self, after_seconds: u64) -> Decision {
        self.now += Duration::from_secs(after_seconds);
        let input = PlanInput {
            total: self.total,
            failover_after: self.failover_after,
            mode: self.mode,
            weights: self.weights.clone(),
            autoscaler: self.autoscaler.clone(),
            spare: self.spare.as_ref(),
            unknown_names: Vec::new(),
            members: self
                .members
                .iter()
                .cloned()
                .map(if self.sets_minimums { Member::under_floor } else { |it| it })
                .collect(),
            are_sources_loaded: self.are_sources_loaded,
            do_others_answer: false,
            before: &self.status,
            now: self.now,
            wall_time: Timestamp::now(),
        };
        let decision = plan(&input, &mut self.planner);
        self.status = Status::default().decided(&decision);
        for (index, count) in &decision.writes {
            let found = self.found(*index);
            if let Some(Rival::Autoscaler(OwnAutoscaler { bounds: Ok(bounds), .. })) = &mut found.rival {
                (bounds.minimum, bounds.is_marked) = (*count, true);
                continue;
            }
            (found.ready, found.replicas, found.pods) = (found.ready_at(*count), *count, *count);
        }
        decision
    }

    /// After a pass: each member's count, with its state unless that is Active; and the reason.
    fn after(&mut self, seconds: u64) -> String {
        let verdict = self.pass(seconds).verdict;
        let each = self.members.iter().zip(&self.status.members).map(|(member, row)| {
            let count = member.found().map_or("?".into(), |found| found.replicas.to_string());
            if row.state == State::Active { count } else { format!("{count}:{:?}", row.state) }
        });
        format!("{} {}", each.collect::<Vec<_>>().join(" "), verdict.reason)
    }

    fn all_get_ready(&mut self) {
        for member in &mut self.members {
            if let Observed::Found(found) = &mut member.observed {
                (found.ready, found.shortfall) = (found.pods, Shortfall::default());
            }
        }
    }
}

#[test]
fn a_move_raises_first_and_lowers_as_pods_get_ready() {
    let mut rig = Rig::new([5, 1, 0]);
    (rig.members[0].constraints.rule.weight, rig.members[2].constraints.rule.weight) = (0, 5);
    assert_eq!(rig.after(0), "5 1 5 Moving");
    rig.found(2).ready = 2;
    assert_eq!(rig.after(600), "3 1 5 Moving");
    rig.all_get_ready();
    assert_eq!([rig.after(0), rig.after(0)], ["0 1 5 Moving", "0 1 5 Placed"]);
    assert!(matches!(
        hold_overrides(&rig.status.members)["east"],
        crate::model::merge::HoldOverride::Emptied(_)
    ));
}

#[test]
fn a_total_that_falls_is_lowered_at_once_but_not_below_itself_in_ready_pods() {
    for (removal, ready, want) in [
        (Removal::UnreadyFirst, [5, 5], "3 3 0"),
        (Removal::UnreadyFirst, [5, 1], "5 3 0"),
        (Removal::Any, [5, 4], "4 3 0"),
        (Removal::FromEachRevision, [3, 3], "5 5 0"),
        (Removal::LastFirst { ready_within: 3 }, [3, 3], "3 3 0"),
        (Removal::LastFirst { ready_within: 5 }, [3, 3], "5 5 0"),
    ] {
        let mut rig = Rig::new([5, 5, 0]);
        for (index, ready) in ready.into_iter().enumerate() {
            (rig.found(index).ready, rig.found(index).removal) = (ready, removal);
        }
        rig.total = Some(6);
        assert_eq!(rig.after(0).replace("3 4 0", "4 3 0"), format!("{want} Moving"), "{ready:?}");
        rig.total = Some(0);
        assert_eq!(rig.after(0), "0 0 0 Moving");
    }
}

#[test]
fn caps_are_kept_but_a_drain_waits_for_somewhere_to_go() {
    let mut rig = Rig::new([4, 3, 3]);
    rig.members.iter_mut().for_each(|member| member.constraints.rule.weight = 0);
    assert_eq!(rig.after(0), "4 3 3 Unplaced");
    rig.members.iter_mut().for_each(|member| member.constraints.rule = Rule { cap: 2, ..Rule::default() });
    assert_eq!((rig.after(0), rig.status.unplaced_replicas), ("2 2 2 Unplaced".into(), Some(4)));
}

#[test]
fn an_unreachable_member_keeps_its_share_then_fails_over_and_comes_back_once_steady() {
    let mut rig = Rig::new([4, 4, 4]);
    rig.members[2].observed = failing(Cause::Timeout);
    assert_eq!(rig.after(0), "4 4 ?:Unreachable Placed");
    for (total, want) in [(18, "7 7"), (6, "2 2"), (12, "4 4")] {
        rig.total = Some(total);
        assert!(rig.after(1).starts_with(want), "{total}");
        rig.all_get_ready();
    }
    assert_eq!(rig.pass(0).due, Some(rig.now + Duration::from_secs(57)));
    assert_eq!([rig.after(56), rig.after(1)], ["4 4 ?:Unreachable Placed", "6 6 ?:FailedOver FailedOver"]);
    rig.all_get_ready();
    rig.planner = PlannerState::default();
    assert_eq!(rig.after(0), "6 6 ?:FailedOver FailedOver");

    for observed in [running(0), failing(Cause::Timeout), running(0)] {
        rig.members[2].observed = observed;
        rig.pass(20);
    }
    assert_eq!([rig.after(54), rig.after(1)], ["6 6 0:FailedOver FailedOver", "6 6 4 Moving"]);
    rig.all_get_ready();
    assert_eq!(rig.after(0), "4 4 4 Moving");
}

#[test]
fn pods_that_were_never_seen_ready_are_not_relied_on_when_their_member_goes() {
    let mut rig = Rig::new([5, 0, 0]);
    (rig.members[0].constraints.rule.weight, rig.members[2].constraints.rule.weight) = (0, 1);
    assert_eq!([rig.after(0), rig.after(0)], ["5 0 5 Moving"; 2]);
    rig.members[2].observed = failing(Cause::Unreachable);
    assert_eq!([rig.after(0), rig.after(60)], ["5 0 ?:Unreachable Moving", "5 0 ?:FailedOver FailedOver"]);
}

#[test]
fn nothing_is_failed_over_in_doubt() {
    let doubts: [fn(&mut Rig); 4] = [
        |rig| rig.failover_after = None,
        |rig| rig.are_sources_loaded = false,
        |rig| (rig.members[0].is_hub, rig.members[1].observed) = (Some(true), failing(Cause::Timeout)),
        |rig| rig.members[2].observed = failing(Cause::Credentials),
    ];
    for (index, doubt) in doubts.into_iter().enumerate() {
        let mut rig = Rig::new([2, 2, 2]);
        rig.members[2].observed = failing(Cause::Timeout);
        doubt(&mut rig);
        for seconds in [0, 3600] {
            assert!(
                rig.pass(seconds).writes.is_empty() && rig.status.members[2].assigned == 2,
                "doubt {index}"
            );
        }
        // The wait begins only when the doubt has gone.
        (rig.failover_after, rig.are_sources_loaded, rig.members[1].observed) =
            (Some(MINUTE), true, running(2));
        if index == 1 || index == 2 {
            assert_eq!(
                [rig.after(0), rig.after(60)],
                ["2 2 ?:Unreachable Placed", "3 3 ?:FailedOver FailedOver"]
            );
        }
    }
}

#[test]
fn pods_that_cannot_be_scheduled_stay_and_as_many_are_added_until_they_run() {
    let mut rig = Rig::new([5, 5, 1]);
    (rig.total, rig.members[2].constraints.rule.tier, rig.members[2].observed) = (Some(10), 1, running(0));
    let fill_up = |rig: &mut Rig, index, room| {
        let found = rig.found(index);
        (found.ready, found.shortfall.blocked) = (room, found.replicas - room);
        rig.pass(0);
    };
    rig.planner = PlannerState::default();
    fill_up(&mut rig, 0, 3);
    assert_eq!([rig.after(59), rig.after(1)], ["5 5 0 Placed", "5:Full 7 0 Full"]);
    fill_up(&mut rig, 1, 6);
    assert_eq!([rig.after(60), rig.after(600)], ["5:Full 7:Full 1 Full"; 2]);
    rig.planner = PlannerState::default();
    assert_eq!(rig.after(0), "5:Full 7:Full 1 Full");
    rig.all_get_ready();
    assert_eq!(rig.after(0), "5 5 0 Moving");
}

#[test]
fn the_seed_waits_for_every_member_and_counts_those_in_conflict() {
    let spoilers: [fn(&mut Rig); 5] = [
        |rig| rig.mode = Mode::DryRun,
        |rig| rig.mode = Mode::NotAllowed,
        |rig| rig.are_sources_loaded = false,
        |rig| rig.members[0].observed = failing(Cause::Timeout),
        |rig| rig.members[0].observed = failing(Cause::Credentials),
    ];
    let unseeded = || {
        let mut rig = Rig { total: None, status: Status::default(), ..Rig::new([5, 1, 3]) };
        rig.found(2).rival = Some(Rival::Autoscaler(OwnAutoscaler {
            is_scaled_object: false,
            name: "theirs".into(),
            bounds: Err(""),
        }));
        rig
    };
    for spoil in spoilers {
        let mut rig = unseeded();
        spoil(&mut rig);
        let decision = rig.pass(0);
        assert_eq!((decision.seed, decision.writes), (None, Vec::new()));
    }
    let decision = unseeded().pass(0);
    assert_eq!((decision.seed, decision.writes), (Some(9), Vec::new()));
}

#[test]
fn bad_input_names_its_cause_and_changes_no_count() {
    type Spoil = fn(&mut Rig);
    let cases: [(Spoil, &str); 5] = [
        (|rig| rig.members.iter_mut().for_each(|member| member.observed = Observed::NoKind), "UnknownKind"),
        (|rig| rig.members.iter_mut().for_each(|member| member.observed = Observed::NoScale), "NoScale"),
        (
            |rig| rig.members.iter_mut().for_each(|member| member.observed = Observed::NoTarget),
            "TargetNotFound",
        ),
        (|rig| rig.weights = Weights::Unavailable("gone".into()), "WeightsUnavailable"),
        (|rig| rig.weights = Weights::Awaited, "Starting"),
    ];
    for (spoil, reason) in cases {
        let mut rig = Rig { total: Some(30), ..Rig::new([2, 2, 2]) };
        spoil(&mut rig);
        let decision = rig.pass(0);
        assert_eq!((decision.verdict.reason, decision.writes), (reason, Vec::new()));
    }
}

#[test]
fn a_count_that_someone_else_changes_is_put_back_ever_more_slowly() {
    let mut rig = Rig::new([2, 2, 2]);
    let mut waits = Vec::new();
    for _ in 0..7 {
        rig.found(0).replicas = 9;
        waits.push((0..99).find(|second| !rig.pass(u64::from(*second > 0)).writes.is_empty()).unwrap());
    }
    assert_eq!(waits, [0, 5, 10, 20, 40, 60, 60]);
    assert_eq!([rig.after(0), rig.after(300)], ["2 2 2 Contested", "2 2 2 Placed"]);
}

#[test]
fn weights_follow_a_load_that_has_moved_and_neither_noise_nor_a_lost_value() {
    let mut rig = Rig { weights: Weights::Measured, total: Some(30), ..Rig::new([1, 1, 1]) };
    let run = |rig: &mut Rig, seconds: u64, loads: &dyn Fn(u64) -> [Option<f64>; 3]| {
        let mut shares = Vec::new();
        for second in 0..seconds {
            for (member, load) in rig.members.iter_mut().zip(loads(second)) {
                member.load = load.map(|mean| LoadSample { mean, at: rig.now });
            }
            rig.pass(1);
            shares.extend(rig.status.shares.clone());
        }
        shares.dedup();
        shares
    };
    assert_eq!(run(&mut rig, 1, &|_| [Some(60.0), Some(40.0), Some(0.0)]), ["east=17,south=12,west=1"]);
    let noisy = |second| {
        if second % 6 < 3 { [Some(72.0), Some(32.0), Some(0.0)] } else { [Some(48.0), Some(48.0), Some(0.0)] }
    };
    assert_eq!(run(&mut rig, 600, &noisy).len(), 1);
    assert_eq!(run(&mut rig, 12, &|_| [Some(10.0), Some(10.0), Some(80.0)])[1..], ["east=3,south=3,west=24"]);
    rig.planner = PlannerState::default();
    assert_eq!(run(&mut rig, 600, &|_| [Some(10.0), Some(10.0), None]), ["east=3,south=3,west=24"]);
    assert_eq!(run(&mut rig, 12, &|_| [Some(0.0); 3])[1..], ["east=10,south=10,west=10"]);
}

#[test]
fn a_restart_changes_nothing_even_in_a_tie() {
    for total in 0..20 {
        let mut rig = Rig { total: Some(total), ..Rig::new([1, 1, 1]) };
        rig.pass(0);
        rig.all_get_ready();
        (rig.status, rig.planner) = (Status::default(), PlannerState::default());
        assert_eq!(rig.pass(0).writes, []);
    }
}

#[test]
fn a_drain_during_a_rollout_takes_no_ready_pod_until_others_are_ready() {
    let mut rig = Rig::new([10, 0, 0]);
    let east = rig.found(0);
    (east.pods, east.ready, east.removal) = (13, 2, Removal::FromEachRevision);
    (rig.members[0].constraints.rule.weight, rig.members[2].constraints.rule.weight) = (0, 1);
    assert_eq!([rig.after(0), rig.after(60)], ["10 0 10 Moving"; 2]);
    rig.found(2).ready = 10;
    assert_eq!(rig.after(0), "0 0 10 Moving");
}

#[test]
fn a_total_that_is_removed_comes_back_only_if_it_was_in_force() {
    for (mode, seed) in [(Mode::Write, 12), (Mode::DryRun, 9), (Mode::NotAllowed, 9)] {
        let mut rig = Rig { mode, total: Some(12), ..Rig::new([3, 3, 3]) };
        rig.pass(0);
        (rig.mode, rig.total) = (Mode::Write, None);
        assert_eq!(rig.pass(0).seed, Some(seed), "{mode:?}");
    }
    let mut rig = Rig { total: Some(12), ..Rig::new([3, 3, 3]) };
    rig.members[0].observed = Observed::NoScale;
    assert_eq!(rig.pass(0).verdict.reason, "NoScale");
    rig.total = None;
    assert_eq!(rig.pass(0).seed, Some(12));
}

#[test]
fn what_must_not_run_twice_is_not_started_for_a_member_that_was_never_seen() {
    let mut rig = Rig { status: Status::default(), failover_after: None, ..Rig::new([0, 1, 0]) };
    (rig.members[1].observed, rig.members[2].constraints.rule) =
        (failing(Cause::Unreachable), Rule { tier: 1, ..Rule::default() });
    assert_eq!([rig.after(0), rig.after(3600)], ["0 ?:Unreachable 0 Unreachable"; 2]);
}

#[test]
fn a_total_of_zero_from_a_backup_takes_no_pod_for_the_scale_down_window() {
    let mut rig = Rig::new([1, 1, 1]);
    rig.total = Some(0);
    assert_eq!([rig.after(0), rig.after(0)], ["0 0 0 Moving", "0 0 0 Placed"]);
    rig.planner = PlannerState::default();
    rig.members.iter_mut().for_each(|member| member.observed = running(4));
    assert_eq!(
        [rig.after(0), rig.after(299), rig.after(1)],
        ["4 4 4 Placed", "4 4 4 Placed", "0 0 0 Moving"]
    );
}
