//! Each member's share, given that some cannot be written and some cannot run all of theirs.

use super::State;
use super::divide::{Constraints, divide};

#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub constraints: Constraints,
    pub state: State,
    /// The count that it has. For one that keeps its count, the count that we go on relying on.
    pub replicas: u32,
    /// It has never answered, and may run pods that must not run twice. So it is taken to have its plain share.
    pub is_unseen: bool,
    /// All that it can run, if some of its pods are stuck.
    pub room: Option<u32>,
    /// Some of its pods may be about to count as stuck, so it takes on no more for others.
    pub is_in_doubt: bool,
}

pub(super) struct Shares {
    pub assigned: Vec<u32>,
    /// What each would get if all that have a share could be written and had room.
    pub plain: Vec<u32>,
    /// The part of the total that is left to members that keep their count.
    pub reserved: u32,
    pub unplaced: u32,
}

pub(super) fn sum(counts: impl IntoIterator<Item = u32>) -> u32 {
    counts.into_iter().fold(0, u32::saturating_add)
}

pub(super) fn shares(total: u32, candidates: &[Candidate]) -> Shares {
    let within = |total, cap: &dyn Fn(usize, &Candidate) -> u32| {
        let constraints = |(index, candidate): (usize, &Candidate)| Constraints {
            rule: candidate.constraints.rule.capped(cap(index, candidate)),
            ..candidate.constraints
        };
        divide(total, &candidates.iter().enumerate().map(constraints).collect::<Vec<_>>())
    };
    let open_if = |is_open: bool| if is_open { u32::MAX } else { 0 };
    let is_keeper = |candidate: &Candidate| {
        candidate.state.keeps_count() && (candidate.replicas > 0 || candidate.is_unseen)
    };
    let plain = within(total, &|_, candidate| open_if(candidate.state.is_managed() || is_keeper(candidate)));

    // A total that falls must not fall on the others alone, so they never get less than the plain division.
    let keepers = || candidates.iter().zip(&plain).filter(|(candidate, _)| is_keeper(candidate));
    let kept =
        |candidate: &Candidate, plain: u32| if candidate.is_unseen { plain } else { candidate.replicas };
    let reserved =
        sum(keepers()
            .map(|(candidate, plain)| kept(candidate, *plain).min(candidate.room.unwrap_or(u32::MAX))))
        .min(sum(keepers().map(|(_, plain)| *plain)));
    let rest = total - reserved;
    let base = if keepers().next().is_none() {
        plain.clone()
    } else {
        within(rest, &|_, candidate| open_if(candidate.state.is_managed()))
    };

    let is_stuck = |candidate: &Candidate| candidate.state.is_managed() && candidate.room.is_some();
    let room = |index: usize, candidate: &Candidate| match candidate.room {
        _ if !candidate.state.is_managed() => 0,
        Some(room) => room,
        None if candidate.is_in_doubt => base[index].max(candidate.replicas),
        None => u32::MAX,
    };
    let running = if candidates.iter().any(is_stuck) { within(rest, &room) } else { base.clone() };
    let assign = |(index, candidate): (usize, &Candidate)| match candidate.state {
        // Its stuck pods are the only sign that it is still in trouble, so they stay, even those that it took on for others.
        _ if is_stuck(candidate) => {
            let if_it_had_room = within(rest, &|other, candidate| {
                if other == index { u32::MAX } else { room(other, candidate) }
            })[index];
            base[index].max(candidate.replicas.min(if_it_had_room))
        }
        state if state.keeps_count() => kept(candidate, plain[index]),
        _ => running[index],
    };
    Shares {
        assigned: candidates.iter().enumerate().map(assign).collect(),
        unplaced: rest - sum(base.iter().copied()),
        plain,
        reserved,
    }
}
