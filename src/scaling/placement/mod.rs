//! From a spec, what is seen of members and the time, to a status and writes. Nothing here does I/O.
//!
//! Members get a `state`, weights follow `demand`, the total is made into `shares`, and `pace` says how far each
//! may move now. All that must outlive a leader is in the status.

mod demand;
mod divide;
mod observed;
mod pace;
mod report;
mod shares;
mod state;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use demand::LoadSample;
pub use divide::{Constraints, Rule};
pub use observed::{Found, Observed, Removal};
pub use report::{Verdict, hold_overrides};
pub use status::{MemberStatus, State, Status};

use crate::base::timestamp::Timestamp;
use demand::{Damper, Demand};
use shares::{Candidate, Shares, sum};

pub struct PlanInput<'a> {
    pub total: Option<u32>,
    /// `None` for never.
    pub failover_after: Option<Duration>,
    pub mode: Mode,
    pub weights: Weights,
    /// In name order.
    pub members: Vec<Member>,
    pub are_sources_loaded: bool,
    /// Some member that is neither selected nor the hub does.
    pub do_others_answer: bool,
    pub before: &'a Status,
    pub now: Instant,
    /// Only for what goes into the status. No timer runs on it.
    pub wall_time: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Write,
    DryRun,
    NotAllowed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Weights {
    Plain,
    /// From members' `load`.
    Measured,
    /// Their FleetMetric has not had its first try.
    Awaited,
    /// With why their FleetMetric cannot be used.
    Unavailable(String),
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: Arc<str>,
    pub constraints: Constraints,
    pub observed: Observed,
    /// `None` if it has no UID to tell by.
    pub is_hub: Option<bool>,
    /// One that has the same target there.
    pub older_workload: Option<String>,
    pub load: Option<LoadSample>,
}

/// What a leader keeps of one workload between passes.
#[derive(Clone, Default)]
pub struct PlannerState {
    members: HashMap<Arc<str>, (state::Timers, pace::DriftBackoff)>,
    damper: Damper,
}

pub struct Decision {
    /// The one that is accepted.
    pub total: Option<u32>,
    /// It is being written to members.
    pub is_in_force: bool,
    pub members: Vec<MemberStatus>,
    pub unplaced: u32,
    pub verdict: Verdict,
    /// For `spec.replicas`.
    pub seed: Option<u32>,
    /// By a member's index: the count to write.
    pub writes: Vec<(usize, u32)>,
    /// Likewise, the count that a member that refuses would be given.
    pub aims: Vec<(usize, u32)>,
    /// When something may change with no news.
    pub due: Option<Instant>,
}

impl Member {
    fn found(&self) -> Option<&Found> {
        if let Observed::Found(found) = &self.observed { Some(found) } else { None }
    }
}

pub fn plan(input: &PlanInput<'_>, planner: &mut PlannerState) -> Decision {
    let mut due = Vec::new();
    let mut rows = input.rows(planner, &mut due);
    let all_constraints = input.all_constraints(&mut rows, &mut planner.damper, &mut due);
    let running = sum(rows.iter().filter(|row| row.state.is_managed()).filter_map(|row| row.replicas));
    // A tool that applies the spec may remove the total. One that was only tried out does not come back.
    let last_total =
        input.before.replicas.filter(|_| input.mode == Mode::Write && input.before.in_force == Some(true));
    let total = input.total.or(last_total).unwrap_or(running);
    let candidates =
        input.members.iter().zip(&rows).zip(all_constraints).map(|((member, row), constraints)| Candidate {
            constraints,
            state: row.state,
            replicas: if row.state.keeps_count() { row.assigned } else { row.replicas.unwrap_or_default() },
            is_unseen: row.state == State::Unreachable
                && row.replicas.is_none()
                && input.failover_after.is_none(),
            scheduled: member.found().map_or(0, |found| found.scheduled),
        });
    let candidates: Vec<_> = candidates.collect();
    let shares = shares::shares(total, &candidates);

    let has_weights = match input.weights {
        Weights::Plain | Weights::Measured => true,
        Weights::Awaited => rows.iter().any(|row| row.load_part.is_some()),
        Weights::Unavailable(_) => false,
    };
    let may_write = input.mode == Mode::Write && has_weights;
    let has_heard_all = input.are_sources_loaded
        && rows.iter().all(|row| !row.state.keeps_count() && row.state != State::FailedOver);
    let may_seed = input.total.is_none() && (last_total.is_some() || has_heard_all && running > 0);
    for (row, assigned) in rows.iter_mut().zip(&shares.assigned) {
        row.assigned = *assigned;
    }
    let writes = if may_write && input.total.is_some() {
        input.writes(total, &shares, &mut rows, planner, &mut due)
    } else {
        Vec::new()
    };
    let is_drifting =
        |member: &Member| planner.members.get(&member.name).is_some_and(|(_, drift)| drift.times().is_some());
    let contested: Vec<_> = input.members.iter().map(is_drifting).collect();
    report::explain(&mut rows, &candidates, &shares, &contested);
    let refusing = rows.iter().enumerate().filter(|(_, row)| may_write && row.state.keeps_count());
    Decision {
        total: input.total.or(last_total),
        is_in_force: input.mode == Mode::Write,
        verdict: input.verdict(&rows, &shares, &contested, has_weights),
        seed: (may_write && may_seed).then_some(total),
        aims: refusing
            .map(|(index, _)| (index, shares.plain[index].max(u32::from(rows[index].assigned == 0))))
            .collect(),
        unplaced: shares.unplaced,
        members: rows,
        writes,
        due: due.into_iter().filter(|at| *at > input.now).min(),
    }
}

impl PlanInput<'_> {
    /// Each member's status but for its share. One that keeps its count has that as `assigned`.
    fn rows(&self, planner: &mut PlannerState, due: &mut Vec<Instant>) -> Vec<MemberStatus> {
        let (may_fail_over, mut known) = (self.may_fail_over(), std::mem::take(&mut planner.members));
        let row = |member: &Member| {
            let (before, found) = (self.before.member(&member.name), member.found());
            let (mut timers, mut drift) = known.remove(&member.name).unwrap_or_default();
            let member_state = self.member_state(member, before, &mut timers, may_fail_over);
            match found.filter(|_| member_state.state.is_managed() && self.mode == Mode::Write) {
                Some(found) => drift.see(found.replicas, self.now),
                None => drift.expected = None,
            }
            planner.members.insert(Arc::clone(&member.name), (timers, drift));
            due.extend(member_state.due);
            let (replicas, ready_replicas) = match (found, before) {
                (Some(found), _) => (Some(found.replicas), found.ready),
                _ if member_state.state == State::Absent => (Some(0), 0),
                (None, before) => before.map_or((None, 0), |before| (before.replicas, before.ready_replicas)),
            };
            let kept = match before {
                _ if found.is_some() => replicas,
                Some(before) if before.state.is_managed() => replicas,
                before => before.map(|before| before.assigned),
            };
            MemberStatus {
                name: member.name.to_string(),
                state: member_state.state,
                assigned: kept.unwrap_or_default(),
                replicas,
                ready_replicas,
                load_part: before
                    .and_then(|before| before.load_part)
                    .filter(|_| self.weights != Weights::Plain),
                emptied_at: before.and_then(|before| before.emptied_at).filter(|_| replicas == Some(0)),
                message: member_state.message,
            }
        };
        self.members.iter().map(row).collect()
    }

    /// With their weights replaced by their parts of the load, where that is asked for.
    fn all_constraints(
        &self,
        rows: &mut [MemberStatus],
        damper: &mut Damper,
        due: &mut Vec<Instant>,
    ) -> Vec<Constraints> {
        let mut all_constraints: Vec<_> = self.members.iter().map(|member| member.constraints).collect();
        if self.weights == Weights::Plain {
            return all_constraints;
        }
        due.push(self.now + demand::LOOK_EVERY);
        let may_get_any = |index: &usize| {
            all_constraints[*index].rule.weight > 0
                && !matches!(rows[*index].state, State::Absent | State::Conflict)
        };
        let indices: Vec<_> = (0..rows.len()).filter(may_get_any).collect();
        let demands: Vec<_> = indices
            .iter()
            .map(|index| Demand { load: self.members[*index].load, in_force: rows[*index].load_part })
            .collect();
        let parts = damper.parts(&demands, self.now).unwrap_or_default();
        for (index, part) in indices.iter().zip(&parts) {
            rows[*index].load_part = Some(*part);
        }
        for (index, weight) in indices.iter().zip(demand::weights(&parts).unwrap_or_default()) {
            all_constraints[*index].rule.weight = weight;
        }
        all_constraints
    }

    fn writes(
        &self,
        total: u32,
        shares: &Shares,
        rows: &mut [MemberStatus],
        planner: &mut PlannerState,
        due: &mut Vec<Instant>,
    ) -> Vec<(usize, u32)> {
        let managed =
            self.members.iter().zip(&*rows).enumerate().filter(|(_, (_, row))| row.state.is_managed());
        let (indices, members): (Vec<_>, Vec<_>) = managed
            .filter_map(|(index, (member, row))| Some((index, (member.found()?, row.assigned))))
            .unzip();
        // Only the pods that were last seen ready count for a member that we cannot write.
        let keepers = rows.iter().filter(|row| row.state.keeps_count());
        let relied_on = sum(keepers.map(|row| row.ready_replicas.min(row.assigned))).min(shares.reserved);
        // Caps are kept even if that leaves too few. A member that is only being drained waits for somewhere to go.
        let needed = (total - relied_on)
            .min(sum(indices.iter().map(|index| self.members[*index].constraints.rule.cap)));

        let mut writes = Vec::new();
        for ((index, (found, _)), count) in
            indices.into_iter().zip(&members).zip(pace::counts(&members, needed))
        {
            let Some((_, drift)) = planner.members.get_mut(&self.members[index].name) else { continue };
            due.extend(drift.times().into_iter().flat_map(<[_; 2]>::from));
            if count != found.replicas
                && !found.is_writing
                && drift.times().is_none_or(|(pause_ends, _)| pause_ends <= self.now)
            {
                drift.expected = Some(count);
                rows[index].emptied_at = (count == 0).then(|| self.wall_time);
                writes.push((index, count));
            }
        }
        writes
    }
}

#[cfg(test)]
mod tests;
