//! Each member's share, given that some cannot be written and some cannot run all of theirs.

use super::divide::{Claim, divide};
use crate::controllers::fleet_workload::schema::State;

pub(super) struct Party {
    pub claim: Claim,
    pub state: State,
    /// The count that it has. For one that keeps its count, the count that we go on relying on.
    pub replicas: u32,
    /// It has never answered, and may run pods that must not run twice. So it is taken to have its plain share.
    pub is_unseen: bool,
    /// For one that is full, this is all that it has room for.
    pub scheduled: u32,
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

pub(super) fn shares(total: u32, parties: &[Party]) -> Shares {
    let within = |total, cap: &dyn Fn(usize, &Party) -> u32| {
        let claim = |(place, party): (usize, &Party)| Claim {
            rule: party.claim.rule.capped(cap(place, party)),
            ..party.claim
        };
        divide(total, &parties.iter().enumerate().map(claim).collect::<Vec<_>>())
    };
    let open_if = |is_open: bool| if is_open { u32::MAX } else { 0 };
    let is_keeper = |party: &Party| party.state.keeps_count() && (party.replicas > 0 || party.is_unseen);
    let plain = within(total, &|_, party| open_if(party.state.is_managed() || is_keeper(party)));

    // A total that falls must not fall on the others alone, so they never get less than the plain division.
    let keepers = || parties.iter().zip(&plain).filter(|(party, _)| is_keeper(party));
    let kept = |party: &Party, plain: u32| if party.is_unseen { plain } else { party.replicas };
    let reserved =
        sum(keepers().map(|(party, plain)| kept(party, *plain))).min(sum(keepers().map(|(_, plain)| *plain)));
    let rest = total - reserved;
    let base = if keepers().next().is_none() {
        plain.clone()
    } else {
        within(rest, &|_, party| open_if(party.state.is_managed()))
    };

    let room = |party: &Party| {
        if party.state == State::Full { party.scheduled } else { open_if(party.state.is_managed()) }
    };
    let has_full = parties.iter().any(|party| party.state == State::Full);
    let running = if has_full { within(rest, &|_, party| room(party)) } else { base.clone() };
    let assign = |(place, party): (usize, &Party)| match party.state {
        // Its pending pods are the only sign that it is still full, so they stay, even those that it took on for others.
        State::Full => {
            let if_it_had_room =
                within(rest, &|other, party| if other == place { u32::MAX } else { room(party) })[place];
            base[place].max(party.replicas.min(if_it_had_room))
        }
        state if state.keeps_count() => kept(party, plain[place]),
        _ => running[place],
    };
    Shares {
        assigned: parties.iter().enumerate().map(assign).collect(),
        unplaced: rest - sum(base.iter().copied()),
        plain,
        reserved,
    }
}
