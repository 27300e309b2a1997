//! Spare replicas: what each member runs beyond its share, so that the loss of a group of members starts no pod.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::shares::{Candidate, shares, sum};
use super::{MemberStatus, Mode, Pass, State};

/// Each loss costs a division. That of a smaller group is worked out only if the spares for these do not cover it.
const LARGEST_GROUPS: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spare {
    /// Members that have the same value of this label are lost together. With none, each is lost alone.
    pub label: Option<String>,
    /// Of the total.
    pub percent: u32,
}

/// Members that are lost together.
struct Group {
    name: String,
    members: Vec<usize>,
}

impl Pass<'_> {
    /// Sets `counts`, and each member's `spare`. Returns why the spares fall short, if they do.
    pub(super) fn add_spares(&mut self, total: u32, candidates: &[Candidate]) -> Option<String> {
        self.counts = self.rows.iter().map(|row| row.assigned).collect();
        let lack = self.input.spare.and_then(|spare| self.cover_losses(spare, total, candidates));
        for ((row, member), count) in self.rows.iter_mut().zip(&self.input.members).zip(&self.counts) {
            let before = self.input.before.member(&row.name).and_then(|before| before.spare).unwrap_or(0);
            // A spare that is no longer wanted is still one until it has gone.
            let left = member.found().map(|found| found.setting().saturating_sub(row.assigned).min(before));
            let spare = match row.state {
                State::Unreachable | State::Refused if row.assigned > 0 => left.unwrap_or(before),
                state if state.is_managed() && self.input.mode == Mode::Write => {
                    (count - row.assigned).max(left.unwrap_or(0))
                }
                state if state.is_seen() => left.unwrap_or(0),
                _ => 0,
            };
            row.spare = Some(spare).filter(|spare| *spare > 0);
        }
        lack
    }

    fn cover_losses(&mut self, spare: &Spare, total: u32, candidates: &[Candidate]) -> Option<String> {
        let covered =
            u32::try_from((u64::from(total) * u64::from(spare.percent)).div_ceil(100)).unwrap_or(total);
        let is_using = |(row, candidate): (&MemberStatus, &Candidate)| match row.state {
            State::FailedOver | State::Unreachable => row.assigned > 0 || row.replicas > Some(0),
            _ => candidate.room.is_some_and(|room| room < row.assigned),
        };
        let using: Vec<_> = self.rows.iter().zip(candidates).map(is_using).collect();
        let sound = self.as_if_sound(candidates, &using);
        let mut lack = None;
        for (rank, group) in self.groups(spare).iter().enumerate() {
            let lost = sum(group.members.iter().map(|index| self.counts[*index]));
            if rank >= LARGEST_GROUPS && sum(self.counts.iter().copied()) - lost >= covered {
                continue;
            }
            let mut left = sound.clone();
            for index in &group.members {
                left[*index].state = State::FailedOver;
            }
            let after = shares(covered, &left);
            for (index, share) in after.assigned.iter().enumerate() {
                if candidates[index].state.is_managed() {
                    self.counts[index] = self.counts[index].max(*share);
                }
            }
            if after.unplaced > 0 {
                lack.get_or_insert_with(|| {
                    format!(
                        "after the loss of {}, no member could take {} of the replicas",
                        group.name, after.unplaced
                    )
                });
            }
        }
        if using.contains(&true) {
            lack.get_or_insert_with(|| "spares are in use, and none are added for a further loss".into());
        }
        let is_unknown = |_: &&String| self.input.members.iter().all(|member| member.group.is_none());
        let unknown = spare.label.as_ref().filter(is_unknown);
        unknown
            .map(|label| format!("no member has the label {label}, so each is taken to be lost alone"))
            .or(lack)
    }

    /// Members that are already lost count as sound, or each loss would call for spares for the next.
    fn as_if_sound(&self, candidates: &[Candidate], are_lost: &[bool]) -> Vec<Candidate> {
        let mut all = candidates.to_vec();
        for ((candidate, row), is_lost) in all.iter_mut().zip(&self.rows).zip(are_lost) {
            if *is_lost {
                (candidate.state, candidate.room) = (State::Active, None);
            }
            // Where shares follow the load, a lost member's is taken to go to the others in proportion to theirs.
            let size = if *is_lost { row.replicas } else { row.needed };
            let rule = &mut candidate.constraints.rule;
            if self.input.follows_load() && self.has_needs() && rule.weight > 0 {
                let is_standby = rule.tier > 0 && size <= Some(1);
                (rule.weight, rule.tier) = (size.unwrap_or(0).max(1), is_standby.into());
            }
        }
        all
    }

    /// Those that have a share, from the largest.
    fn groups(&self, spare: &Spare) -> Vec<Group> {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (index, member) in self.input.members.iter().enumerate() {
            let name = match spare.label.as_ref().zip(member.group.as_ref()) {
                Some((label, value)) => format!("{label}={value}"),
                None => format!("member {}", member.name),
            };
            by_name.entry(name).or_default().push(index);
        }
        let share = |group: &Group| sum(group.members.iter().map(|index| self.rows[*index].assigned));
        let is_lost = |index: &usize| self.rows[*index].is_replaced();
        let mut groups: Vec<_> = by_name.into_iter().map(|(name, members)| Group { name, members }).collect();
        groups.retain(|group| share(group) > 0 || group.members.iter().any(is_lost));
        groups.sort_by_key(|group| Reverse(share(group)));
        groups
    }
}
