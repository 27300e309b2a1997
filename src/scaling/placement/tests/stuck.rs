//! Pods that do not run, and writes that do not work.

use super::*;
use crate::scaling::hpa::{Trouble, TroubleKind};

impl Rig {
    /// So many of a member's pods are ready, and the rest are failing or only starting.
    fn has_ready(&mut self, index: usize, ready: u32, are_failing: bool) {
        let found = self.found(index);
        let rest = found.replicas - ready;
        let (failing, starting) = if are_failing { (rest, 0) } else { (0, rest) };
        let example = (failing > 0).then(|| Trouble::new(TroubleKind::Failing, "it crashes").into());
        (found.ready, found.shortfall) =
            (ready, Shortfall { failing, starting, example, ..Shortfall::default() });
        self.pass(0);
    }
}

#[test]
fn pods_in_a_crash_loop_are_replaced_until_they_have_run_for_a_minute() {
    let mut rig = Rig::new([4, 4, 4]);
    rig.has_ready(2, 0, true);
    assert_eq!([rig.after(59), rig.after(1)], ["4 4 4 Placed", "6 6 4:Unhealthy Unhealthy"]);
    (0..2).for_each(|index| rig.has_ready(index, 6, false));
    for (ready, seconds) in [(4, 30), (0, 300), (4, 59)] {
        rig.has_ready(2, ready, true);
        assert_eq!(rig.after(seconds), "6 6 4:Unhealthy Unhealthy");
    }
    assert_eq!(rig.after(1), "4 4 4 Moving");
}

#[test]
fn pods_that_are_only_starting_are_stuck_once_none_has_got_ready_for_the_progress_deadline() {
    let mut rig = Rig::new([4, 4, 4]);
    rig.has_ready(2, 0, false);
    rig.pass(400);
    rig.has_ready(2, 2, false);
    assert_eq!([rig.after(599), rig.after(1)], ["4 4 4 Placed", "5 5 4:Unhealthy Unhealthy"]);
}

#[test]
fn nothing_is_added_under_never_or_if_every_member_has_stuck_pods() {
    let mut rig = Rig { failover_after: None, ..Rig::new([2, 2, 2]) };
    rig.has_ready(2, 0, true);
    assert_eq!(rig.after(60), "2 2 2:Unhealthy Unhealthy");
    let mut rig = Rig::new([2, 2, 2]);
    for index in 0..3 {
        rig.has_ready(index, 1, true);
        rig.pass(25);
    }
    assert_eq!(rig.after(60), "2:Unhealthy 2:Unhealthy 2:Unhealthy Unhealthy");
}

#[test]
fn pods_that_each_wait_briefly_for_a_node_are_not_stuck() {
    let mut rig = Rig::new([9, 9, 9]);
    for blocked in [1, 2, 1, 2, 1, 2, 1] {
        let found = rig.found(0);
        (found.ready, found.shortfall.blocked) = (9 - blocked, blocked);
        assert_eq!(rig.after(15), "9 9 9 Placed");
    }
}

#[test]
fn a_member_whose_writes_fail_is_never_failed_over_and_is_tried_with_real_changes() {
    let mut rig = Rig { total: Some(12), ..Rig::new([2, 2, 2]) };
    rig.found(2).write_failure = Some(Failure::new(Cause::Timeout, "no"));
    assert_eq!([rig.after(0), rig.after(600)], ["5 5 2:Refused Refused"; 2]);
    rig.found(2).may_retry = true;
    assert_eq!(rig.clone().pass(0).writes, [(2, 4)]);

    // One that is to be drained is lowered only when the pod can be spared.
    (rig.total, rig.members[2].constraints.rule.weight) = (Some(10), 0);
    assert_eq!(rig.clone().pass(0).writes, []);
    rig.all_get_ready();
    assert_eq!(rig.pass(0).writes, [(2, 1)]);
}

#[test]
fn a_retry_is_a_change_even_for_a_member_that_is_at_its_plain_share() {
    let mut rig = Rig::new([3, 3, 3]);
    (rig.found(2).write_failure, rig.found(2).may_retry) = (Some(Failure::new(Cause::Status, "no")), true);
    assert_eq!(rig.pass(0).writes, [(2, 4)]);
}

#[test]
fn a_member_that_comes_back_refusing_must_still_answer_for_long_enough() {
    let mut rig = Rig::new([4, 4, 4]);
    rig.members[2].observed = failing(Cause::Timeout);
    for seconds in [0, 60] {
        rig.pass(seconds);
    }
    rig.all_get_ready();
    for observed in [failing(Cause::Credentials), running(4)] {
        rig.members[2].observed = observed;
        rig.pass(1);
    }
    rig.found(2).write_failure = Some(Failure::new(Cause::Timeout, "no"));
    assert_eq!(rig.after(50), "6 6 4:FailedOver FailedOver");
}

#[test]
fn brief_losses_of_contact_neither_delay_nor_undo_a_replacement() {
    let mut rig = Rig::new([4, 4, 4]);
    rig.has_ready(2, 0, true);
    let crashing = rig.members[2].observed.clone();
    let mut flap = |observed: &Observed| {
        rig.members[2].observed = observed.clone();
        rig.after(20)
    };
    let seen = [&failing(Cause::Timeout), &crashing].repeat(3).into_iter().map(&mut flap).collect::<Vec<_>>();
    assert_eq!(
        seen[3..],
        ["6 6 4:Unhealthy Unhealthy", "6 6 ?:Unreachable Placed", "6 6 4:Unhealthy Unhealthy"]
    );
}

#[test]
fn pods_that_keep_being_evicted_are_stuck_and_one_eviction_is_not() {
    for (evictions, want) in [(1, "4 4 4 Placed"), (9, "6 6 4:Unhealthy Unhealthy")] {
        let mut rig = Rig::new([4, 4, 4]);
        rig.has_ready(2, 0, false);
        for step in 1..9 {
            rig.found(2).shortfall.ended = step.min(evictions);
            rig.pass(15);
        }
        assert_eq!(rig.after(0), want);
    }
}
