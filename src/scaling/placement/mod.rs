//! From a spec, what is seen of members and the time, to a status and writes. Nothing here does I/O.
//!
//! Members get a `standing`, weights follow `demand`, the total is made into `shares`, and `pace` says how far each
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
use std::time::Duration;

pub use divide::{Claim, Rule};
pub use observed::{Found, Observed, Removal};
pub use report::{Verdict, stakes};

use crate::base::moment::Moment;
use crate::controllers::fleet_workload::schema::{MemberStatus, State, Status};
use demand::{Damper, Demand};
use shares::{Party, Shares, sum};

pub struct Situation<'a> {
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
    pub now: Moment,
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
    pub claim: Claim,
    pub observed: Observed,
    /// `None` if it has no UID to tell by.
    pub is_hub: Option<bool>,
    /// One that has the same target there.
    pub older_workload: Option<String>,
    pub load: Option<f64>,
}

/// What a leader keeps of one workload between passes.
#[derive(Clone, Default)]
pub struct Memory {
    members: HashMap<Arc<str>, (state::Timers, pace::Fight)>,
    damper: Damper,
}

pub struct Decision {
    /// The one that is accepted.
    pub total: Option<u32>,
    pub members: Vec<MemberStatus>,
    pub unplaced: u32,
    pub verdict: Verdict,
    /// For `spec.replicas`.
    pub seed: Option<u32>,
    /// By a member's place: the count to write.
    pub writes: Vec<(usize, u32)>,
    /// Likewise, the count that a member that refuses would be given.
    pub aims: Vec<(usize, u32)>,
    /// When something may change with no news.
    pub due: Option<Moment>,
}

impl Member {
    fn found(&self) -> Option<&Found> {
        if let Observed::Found(found) = &self.observed { Some(found) } else { None }
    }
}

pub fn plan(situation: &Situation<'_>, memory: &mut Memory) -> Decision {
    let mut due = Vec::new();
    let mut rows = situation.rows(memory, &mut due);
    let claims = situation.claims(&mut rows, &mut memory.damper, &mut due);
    let running = sum(rows.iter().filter(|row| row.state.is_managed()).filter_map(|row| row.replicas));
    // A tool that applies the spec may remove the total. One that was only tried out does not come back.
    let last_total = situation
        .before
        .replicas
        .filter(|_| situation.mode == Mode::Write && report::was_in_force(situation.before));
    let total = situation.total.or(last_total).unwrap_or(running);
    let parties = situation.members.iter().zip(&rows).zip(claims).map(|((member, row), claim)| Party {
        claim,
        state: row.state,
        replicas: if row.state.keeps_count() { row.assigned } else { row.replicas.unwrap_or_default() },
        is_unseen: row.state == State::Unreachable
            && row.replicas.is_none()
            && situation.failover_after.is_none(),
        scheduled: member.found().map_or(0, |found| found.scheduled),
    });
    let parties: Vec<_> = parties.collect();
    let shares = shares::shares(total, &parties);

    let has_weights = match situation.weights {
        Weights::Plain | Weights::Measured => true,
        Weights::Awaited => rows.iter().any(|row| row.load_part.is_some()),
        Weights::Unavailable(_) => false,
    };
    let may_write = situation.mode == Mode::Write && has_weights;
    let has_heard_all = situation.are_sources_loaded
        && rows.iter().all(|row| !row.state.keeps_count() && row.state != State::FailedOver);
    let may_seed = situation.total.is_none() && (last_total.is_some() || has_heard_all && running > 0);
    for (row, assigned) in rows.iter_mut().zip(&shares.assigned) {
        row.assigned = *assigned;
    }
    let writes = if may_write && situation.total.is_some() {
        situation.writes(total, &shares, &mut rows, memory, &mut due)
    } else {
        Vec::new()
    };
    let is_fighting =
        |member: &Member| memory.members.get(&member.name).is_some_and(|(_, fight)| fight.times().is_some());
    let contested: Vec<_> = situation.members.iter().map(is_fighting).collect();
    report::explain(&mut rows, &parties, &shares, &contested);
    let refusing = rows.iter().enumerate().filter(|(_, row)| may_write && row.state.keeps_count());
    Decision {
        total: situation.total.or(last_total),
        verdict: situation.verdict(&rows, &shares, &contested, has_weights),
        seed: (may_write && may_seed).then_some(total),
        aims: refusing
            .map(|(place, _)| (place, shares.plain[place].max(u32::from(rows[place].assigned == 0))))
            .collect(),
        unplaced: shares.unplaced,
        members: rows,
        writes,
        due: due.into_iter().filter(|at| *at > situation.now).min(),
    }
}

impl Situation<'_> {
    /// Each member's status but for its share. One that keeps its count has that as `assigned`.
    fn rows(&self, memory: &mut Memory, due: &mut Vec<Moment>) -> Vec<MemberStatus> {
        let (may_fail_over, mut known) = (self.may_fail_over(), std::mem::take(&mut memory.members));
        let row = |member: &Member| {
            let (before, found) = (self.before.member(&member.name), member.found());
            let (mut timers, mut fight) = known.remove(&member.name).unwrap_or_default();
            let standing = self.standing(member, before, &mut timers, may_fail_over);
            match found.filter(|_| standing.state.is_managed() && self.mode == Mode::Write) {
                Some(found) => fight.see(found.replicas, self.now),
                None => fight.expected = None,
            }
            memory.members.insert(Arc::clone(&member.name), (timers, fight));
            due.extend(standing.due);
            let (replicas, ready_replicas) = match (found, before) {
                (Some(found), _) => (Some(found.replicas), found.ready),
                _ if standing.state == State::Absent => (Some(0), 0),
                (None, before) => before.map_or((None, 0), |before| (before.replicas, before.ready_replicas)),
            };
            let kept = match before {
                _ if found.is_some() => replicas,
                Some(before) if before.state.is_managed() => replicas,
                before => before.map(|before| before.assigned),
            };
            MemberStatus {
                name: member.name.to_string(),
                state: standing.state,
                assigned: kept.unwrap_or_default(),
                replicas,
                ready_replicas,
                load_part: before
                    .and_then(|before| before.load_part)
                    .filter(|_| self.weights != Weights::Plain),
                emptied_at: before.and_then(|before| before.emptied_at).filter(|_| replicas == Some(0)),
                message: standing.message,
            }
        };
        self.members.iter().map(row).collect()
    }

    /// With their weights replaced by their parts of the load, where that is asked for.
    fn claims(&self, rows: &mut [MemberStatus], damper: &mut Damper, due: &mut Vec<Moment>) -> Vec<Claim> {
        let mut claims: Vec<_> = self.members.iter().map(|member| member.claim).collect();
        if self.weights == Weights::Plain {
            return claims;
        }
        due.push(self.now + demand::LOOK_EVERY);
        let may_get_any = |place: &usize| {
            claims[*place].rule.weight > 0 && !matches!(rows[*place].state, State::Absent | State::Conflict)
        };
        let places: Vec<_> = (0..rows.len()).filter(may_get_any).collect();
        let demands: Vec<_> = places
            .iter()
            .map(|place| Demand { load: self.members[*place].load, in_force: rows[*place].load_part })
            .collect();
        let parts = damper.parts(&demands, self.now).unwrap_or_default();
        for (place, part) in places.iter().zip(&parts) {
            rows[*place].load_part = Some(*part);
        }
        for (place, weight) in places.iter().zip(demand::weights(&parts).unwrap_or_default()) {
            claims[*place].rule.weight = weight;
        }
        claims
    }

    fn writes(
        &self,
        total: u32,
        shares: &Shares,
        rows: &mut [MemberStatus],
        memory: &mut Memory,
        due: &mut Vec<Moment>,
    ) -> Vec<(usize, u32)> {
        let managed =
            self.members.iter().zip(&*rows).enumerate().filter(|(_, (_, row))| row.state.is_managed());
        let (places, members): (Vec<_>, Vec<_>) = managed
            .filter_map(|(place, (member, row))| Some((place, (member.found()?, row.assigned))))
            .unzip();
        // Only the pods that were last seen ready count for a member that we cannot write.
        let keepers = rows.iter().filter(|row| row.state.keeps_count());
        let relied_on = sum(keepers.map(|row| row.ready_replicas.min(row.assigned))).min(shares.reserved);
        // Caps are kept even if that leaves too few. A member that is only being drained waits for somewhere to go.
        let needed =
            (total - relied_on).min(sum(places.iter().map(|place| self.members[*place].claim.rule.cap)));

        let mut writes = Vec::new();
        for ((place, (found, _)), count) in
            places.into_iter().zip(&members).zip(pace::counts(&members, needed))
        {
            let Some((_, fight)) = memory.members.get_mut(&self.members[place].name) else { continue };
            due.extend(fight.times().into_iter().flat_map(<[_; 2]>::from));
            if count != found.replicas
                && !found.is_writing
                && fight.times().is_none_or(|(pause_ends, _)| pause_ends <= self.now)
            {
                fight.expected = Some(count);
                rows[place].emptied_at = (count == 0).then(|| self.now.into());
                writes.push((place, count));
            }
        }
        writes
    }
}

#[cfg(test)]
mod tests;
