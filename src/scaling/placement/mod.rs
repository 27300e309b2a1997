//! From a spec, what is seen of members and the time, to a status and writes. Nothing here does I/O.
//!
//! Members get a `state`, and the workload a `total`. Each member has a `need` and other `floors`, and `weights` for
//! the rest. Those make `shares`, `spare` adds to them, and `pace` says how far each member may move now. All that must outlive a leader is
//! in the status.

mod cause;
mod demand;
mod divide;
mod floors;
mod idle;
mod minimum;
mod need;
mod observed;
mod pace;
mod report;
mod shares;
mod spare;
mod state;
mod status;
mod stuck;
mod total;
mod weights;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use cause::{Cause, Change};
pub use demand::LoadSample;
pub use divide::{Constraints, Rule, divide};
pub use minimum::{Bounds, OwnAutoscaler};
pub use need::{Autoscaler, MetricParts, Part, Reading};
pub use observed::{Declared, Found, Observed, Removal, Rival, Shortfall};
pub use report::{Verdict, claims, hold_overrides};
pub use spare::Spare;
pub use status::{IdleUsage, MemberStatus, State, Status};

use crate::base::timestamp::Timestamp;
use demand::Damper;
use shares::{Candidate, Shares, sum};

pub struct PlanInput<'a> {
    pub total: Option<u32>,
    /// `None` for never.
    pub failover_after: Option<Duration>,
    pub mode: Mode,
    pub weights: Weights,
    pub spare: Option<&'a Spare>,
    pub autoscaler: Option<Autoscaler>,
    /// In name order.
    pub members: Vec<Member>,
    /// Those in the spec that no member has.
    pub unknown_names: Vec<Arc<str>>,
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
    /// Each member gets its need, and the rest goes by what members ran at first.
    Needs,
    /// Those of the spec.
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
    /// It is in the status, and not in the inventory.
    pub is_dropped: bool,
    /// Its weight is 0 because of a mark on the member.
    pub is_drained: bool,
    /// Its value of the label that `spare` names.
    pub group: Option<Arc<str>>,
}

/// What a leader keeps of one workload between passes.
#[derive(Clone, Default)]
pub struct PlannerState {
    members: Vec<(Arc<str>, MemberMemory)>,
    damper: Damper,
    readings: need::Readings,
}

#[derive(Clone, Default)]
struct MemberMemory {
    timers: state::Timers,
    /// As of this pass: all that it can run, if some of its pods are stuck.
    room: Option<u32>,
    drift: pace::DriftBackoff,
    need: Option<need::Need>,
    floor: floors::FloorTimers,
    /// Since when its need has been well above its share.
    hot_since: Option<Instant>,
    /// Why its count is to change, and to what.
    cause: Option<Cause>,
    caused: u32,
}

/// One pass over a workload. `rows` and `memories` are in the order of the input's members.
struct Pass<'a> {
    input: &'a PlanInput<'a>,
    rows: Vec<MemberStatus>,
    memories: Vec<MemberMemory>,
    /// What each is to run: its share and its spares.
    counts: Vec<u32>,
    /// When something may change with no news.
    due: Vec<Instant>,
}

pub struct Decision {
    /// The one that is accepted.
    pub total: Option<u32>,
    /// It is being written to members.
    pub is_in_force: bool,
    pub is_seeded_with_zero: bool,
    pub follows_load: bool,
    pub members: Vec<MemberStatus>,
    pub unplaced: u32,
    pub verdict: Verdict,
    /// For `spec.replicas`.
    pub seed: Option<u32>,
    /// By a member's index: the count to write.
    pub writes: Vec<(usize, u32)>,
    /// Those of them that change a count.
    pub changes: Vec<Change>,
    pub idle_usage: Vec<IdleUsage>,
    /// When something may change with no news.
    pub due: Option<Instant>,
}

impl Member {
    fn found(&self) -> Option<&Found> {
        if let Observed::Found(found) = &self.observed { Some(found) } else { None }
    }
}

impl PlanInput<'_> {
    fn follows_load(&self) -> bool {
        self.weights == Weights::Needs
    }
}

pub fn plan(input: &PlanInput<'_>, planner: &mut PlannerState) -> Decision {
    let mut pass = Pass::new(input, std::mem::take(&mut planner.members).into_iter().collect());
    let total = pass.total();
    if pass.update_needs(total.count, &mut planner.readings) && input.follows_load() {
        pass.take_shares_as_proportions();
    }
    pass.update_kept(total.count, &planner.readings);
    let mut all_constraints = pass.all_constraints(total.count, total.is_in_force, &mut planner.damper);
    let follows_load = input.follows_load() && pass.has_needs();
    let divided = if follows_load {
        pass.apply_needs(total.count, &planner.readings, &mut all_constraints)
    } else {
        total.count
    };
    let candidates = pass.candidates(all_constraints);
    let shares = shares::shares(divided, &candidates);
    pass.assign(&candidates, &shares, !follows_load);
    let lack_of_spares = pass.add_spares(total.count, &candidates);
    pass.note_causes(total.count);

    let has_weights = match input.weights {
        Weights::Needs | Weights::Plain | Weights::Measured => true,
        Weights::Awaited => pass.rows.iter().any(|row| row.load_part.is_some()),
        Weights::Unavailable(_) => false,
    };
    let may_write = input.mode == Mode::Write && has_weights;
    let mut writes = Vec::new();
    if may_write && total.is_in_force {
        writes = pass.writes(divided, &shares);
        writes.extend(pass.retries(divided, &shares, &writes));
    }
    pass.explain(&candidates, &shares);
    let verdict =
        pass.verdict(&total, &shares, has_weights, (planner.readings.remark.as_deref(), lack_of_spares));
    let changes = pass.changes(&writes);
    let Pass { rows, memories, due, .. } = pass;
    planner.members = input.members.iter().map(|member| Arc::clone(&member.name)).zip(memories).collect();
    Decision {
        total: total.accepted,
        is_in_force: input.mode == Mode::Write,
        is_seeded_with_zero: total.is_seeded_with_zero,
        follows_load,
        verdict,
        seed: total.seed.filter(|_| may_write),
        unplaced: shares.unplaced,
        members: rows,
        writes,
        changes,
        idle_usage: planner.readings.idle_usage(input),
        due: due.into_iter().filter(|at| *at > input.now).min(),
    }
}

impl<'a> Pass<'a> {
    /// With each member's state and counts. One that keeps its count has that as `assigned`.
    fn new(input: &'a PlanInput<'a>, mut known: HashMap<Arc<str>, MemberMemory>) -> Self {
        let (may_fail_over, mut due) = (input.may_fail_over(), Vec::new());
        let row = |member: &Member| {
            let (before, found) = (input.before.member(&member.name), member.found());
            let mut memory = known.remove(&member.name).unwrap_or_default();
            let member_state = input.member_state(member, before, &mut memory.timers, may_fail_over);
            match found.filter(|_| member_state.state.is_managed() && input.mode == Mode::Write) {
                Some(found) => memory.drift.see(found.setting(), input.now),
                None => memory.drift.expected = None,
            }
            due.extend(member_state.due);
            memory.room = member_state.room;
            let (replicas, ready_replicas) = match (found, before) {
                (Some(found), _) => (Some(found.replicas), found.ready),
                _ if member_state.state == State::Absent => (Some(0), 0),
                (None, before) => before.map_or((None, 0), |before| (before.replicas, before.ready_replicas)),
            };
            let without_spares = replicas.map(|count| count - input.before.spares_among(&member.name, count));
            let kept = match before {
                _ if found.is_some() => without_spares,
                Some(before) if before.state.is_seen() => without_spares,
                before => before.map(|before| before.assigned),
            };
            let is_weighed = !matches!(input.weights, Weights::Plain | Weights::Needs);
            let row = MemberStatus {
                name: member.name.to_string(),
                state: member_state.state,
                assigned: kept.unwrap_or_default(),
                replicas,
                min_replicas: found.map_or_else(
                    || {
                        before
                            .and_then(|before| before.min_replicas)
                            .filter(|_| member_state.state != State::Absent)
                    },
                    |found| found.bounds.map(|bounds| bounds.minimum),
                ),
                drained: member.is_drained.then_some(true),
                ready_replicas,
                spare: None,
                needed: None,
                kept_replicas: None,
                proportion: None,
                load_part: before.and_then(|before| before.load_part).filter(|_| is_weighed),
                emptied_at: before.and_then(|before| before.emptied_at).filter(|_| replicas == Some(0)),
                claimed_by: found.and_then(|found| found.claimed_by.as_deref()).map(Into::into),
                message: member_state.message,
            };
            (row, memory)
        };
        let (rows, memories) = input.members.iter().map(row).unzip();
        Self { input, rows, memories, counts: Vec::new(), due }
    }

    /// A dry run shows what would happen once nothing else scales the target.
    fn planned_state(&self, index: usize) -> State {
        match self.rows[index].state {
            State::Conflict if self.input.mode != Mode::Write => State::Active,
            state => state,
        }
    }

    fn candidates(&self, all_constraints: Vec<Constraints>) -> Vec<Candidate> {
        let candidate = |(index, constraints)| {
            let (row, state): (&MemberStatus, _) = (&self.rows[index], self.planned_state(index));
            Candidate {
                constraints,
                state,
                replicas: match row.replicas {
                    _ if state.keeps_count() => row.assigned,
                    Some(count) => count - self.input.before.spares_among(&row.name, count),
                    None => 0,
                },
                is_unseen: state == State::Unreachable
                    && row.replicas.is_none()
                    && self.input.failover_after.is_none(),
                room: self.memories[index].room,
                is_in_doubt: self.input.members[index]
                    .found()
                    .is_some_and(|found| found.shortfall.example.is_some()),
            }
        };
        all_constraints.into_iter().enumerate().map(candidate).collect()
    }

    /// Where needs have not made it a floor, a count that is kept comes on top, so that it costs the others nothing.
    fn assign(&mut self, candidates: &[Candidate], shares: &Shares, is_on_top: bool) {
        for ((row, candidate), share) in self.rows.iter_mut().zip(candidates).zip(&shares.assigned) {
            let rule = candidate.constraints.rule;
            let kept = row.kept_replicas.filter(|_| is_on_top && row.state.is_managed() && rule.weight > 0);
            // Its need may not be in the total, and its pending pods are what brings it new nodes.
            let needed = Some(rule.floor).filter(|_| !is_on_top && row.state.is_stuck());
            row.assigned = kept.or(needed).map_or(*share, |least| least.min(rule.cap).max(*share));
        }
    }

    /// For members whose last write failed. Only a write that changes the count shows whether they work again.
    fn retries(&self, total: u32, shares: &Shares, writes: &[(usize, u32)]) -> Vec<(usize, u32)> {
        let relied_on = self.rows.iter().filter(|row| row.state.is_managed() || row.state.keeps_count());
        let mut spare = sum(relied_on.map(|row| row.ready_replicas)).saturating_sub(total);
        let refusing = self
            .input
            .members
            .iter()
            .enumerate()
            .filter(|(index, _)| self.rows[*index].state == State::Refused);
        let retry = |(index, member): (usize, &Member)| {
            let (found, rule) = (member.found().filter(|found| found.may_retry)?, member.constraints.rule);
            // A minimum is written with its marks, so any write shows it.
            if found.bounds.is_some() {
                return Some((
                    index,
                    found.setting_for(shares.plain[index]).max(found.setting()).min(rule.cap),
                ));
            }
            let count = shares.plain[index].max(found.replicas.saturating_sub(1));
            let may_grow = total > 0 && rule.weight > 0 && count < rule.cap;
            // One that runs nothing has no share for as long as it refuses. Any other could be given others' stuck pods.
            let might_get_more = count == 0 || self.input.failover_after.is_some();
            let count = count + u32::from(count == found.replicas && may_grow && might_get_more);
            let lost = found.ready_at(found.replicas).saturating_sub(found.ready_at(count));
            spare = spare.checked_sub(lost).filter(|_| lost == 0 || writes.is_empty())?;
            Some((index, count))
        };
        refusing.filter_map(retry).collect()
    }

    fn writes(&mut self, total: u32, shares: &Shares) -> Vec<(usize, u32)> {
        let input = self.input;
        let managed =
            input.members.iter().zip(&self.rows).enumerate().filter(|(_, (_, row))| row.state.is_managed());
        let (indices, as_set): (Vec<_>, Vec<_>) = managed
            .filter_map(|(index, (member, _))| Some((index, (member.found()?.as_set(), self.counts[index]))))
            .unzip();
        let members: Vec<_> =
            as_set.iter().map(|(found, share)| (&**found, found.setting_for(*share))).collect();
        // Only the pods that were last seen ready count for a member that we cannot write.
        let keepers = self.rows.iter().filter(|row| row.state.keeps_count());
        let relied_on = sum(keepers.map(|row| row.ready_replicas.min(row.assigned))).min(shares.reserved);
        // Caps are kept even if that leaves too few. A member that is only being drained waits for somewhere to go.
        let has_stuck = self.rows.iter().any(|row| row.state.is_stuck());
        let spares = indices
            .iter()
            .filter(|_| !has_stuck)
            .map(|index| self.counts[*index] - self.rows[*index].assigned);
        let needed = (total - relied_on)
            .saturating_add(sum(spares))
            .min(sum(indices.iter().map(|index| input.members[*index].constraints.rule.cap)));

        let mut writes = Vec::new();
        for ((index, (found, _)), count) in
            indices.into_iter().zip(&members).zip(pace::counts(&members, needed))
        {
            let drift = &mut self.memories[index].drift;
            self.due.extend(drift.times().into_iter().flat_map(<[_; 2]>::from));
            if (count != found.replicas || found.bounds.is_some_and(|bounds| !bounds.is_marked))
                && !found.is_writing
                && drift.times().is_none_or(|(pause_ends, _)| pause_ends <= input.now)
            {
                drift.expected = Some(count);
                self.rows[index].emptied_at =
                    (count == 0 && self.rows[index].min_replicas.is_none()).then_some(input.wall_time);
                writes.push((index, count));
            }
        }
        writes
    }
}

#[cfg(test)]
mod tests;
