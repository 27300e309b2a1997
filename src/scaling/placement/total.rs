//! Which total to plan for, and when to give the workload one.

use super::shares::sum;
use super::{Mode, Pass, State};

pub(super) struct Total {
    /// The one to divide.
    pub count: u32,
    /// For `status.replicas`.
    pub accepted: Option<u32>,
    /// For `spec.replicas`.
    pub seed: Option<u32>,
    /// It is 0 only because nothing ran, so it is not written to members.
    pub is_seeded_with_zero: bool,
    /// Members are scaled to it.
    pub is_in_force: bool,
}

impl Pass<'_> {
    pub(super) fn total(&self) -> Total {
        let (input, before) = (self.input, self.input.before);
        let is_writing = input.mode == Mode::Write;
        let seen = || self.rows.iter().filter(|row| row.state.is_seen());
        let running =
            sum(seen()
                .filter_map(|row| row.replicas.map(|count| count - before.spares_among(&row.name, count))));
        let was_zero = before.seeded_with_zero == Some(true);
        // A tool that applies the spec may remove the total. One that was only tried out does not come back.
        let last = before.replicas.filter(|_| is_writing && before.in_force == Some(true));
        let accepted = input.total.or(last);
        if let Some(count) = accepted.filter(|count| *count > 0 || !was_zero) {
            let left_out =
                if last == Some(count) && count > 0 { self.left_out_by_earlier_release() } else { 0 };
            return Total {
                count,
                accepted,
                seed: Some(count.saturating_add(left_out)).filter(|seed| input.total != Some(*seed)),
                is_seeded_with_zero: false,
                is_in_force: is_writing && input.total.is_some(),
            };
        }
        let has_heard_all = input.are_sources_loaded
            && seen().next().is_some()
            && self.rows.iter().all(|row| row.state.is_seen() || row.state == State::Absent);
        // The status must say that a 0 is ours before the spec has it.
        let may_seed = has_heard_all && (running > 0 || was_zero && input.total.is_none());
        Total {
            count: running,
            accepted,
            seed: may_seed.then_some(running),
            is_seeded_with_zero: was_zero || is_writing && has_heard_all && running == 0,
            is_in_force: false,
        }
    }

    /// 73e1a74 stored totals without the counts of members in conflict, and gave those a share of 0.
    fn left_out_by_earlier_release(&self) -> u32 {
        let left_out =
            self.input.before.members.iter().filter(|it| it.state == State::Conflict && it.assigned == 0);
        sum(left_out.filter_map(|before| before.replicas))
    }
}
