//! Why a member's count changes.

use std::fmt;

use super::{MemberStatus, Pass, State};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    Total {
        from: u32,
        to: u32,
    },
    /// With the count that it needs.
    Load(u32),
    Forecast(u32),
    /// With `weightsFrom`.
    PartOfLoad,
    /// These four name the member that it happened to.
    Failover(String),
    Return(String),
    StuckPods(String),
    Drain(String),
    /// With how many it now has.
    Spares(u32),
    Division,
    Drift,
}

/// One write to one member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub member: String,
    pub from: u32,
    pub to: u32,
    pub cause: Cause,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Total { from, to } => write!(f, "the total went from {from} to {to}"),
            Self::Load(count) => write!(f, "its load needs {count}"),
            Self::Forecast(count) => write!(f, "its forecast load needs {count}"),
            Self::PartOfLoad => f.write_str("its part of the load changed"),
            Self::Failover(member) => write!(f, "{member} was failed over"),
            Self::Return(member) => write!(f, "{member} is back from a failover"),
            Self::StuckPods(member) => write!(f, "pods in {member} got stuck, or run again"),
            Self::Drain(member) => write!(f, "{member} is being drained"),
            Self::Spares(count) => write!(f, "it keeps {count} spare"),
            Self::Division => f.write_str("the total was divided anew"),
            Self::Drift => f.write_str("its count was not its share"),
        }
    }
}

impl Pass<'_> {
    /// A lowering may wait for many passes, so each cause is kept until the member has its count.
    pub(super) fn note_causes(&mut self, total: u32) {
        let (input, before) = (self.input, self.input.before);
        let pairs = || self.rows.iter().filter_map(|row| Some((before.member(&row.name)?, row)));
        let changed = |is: fn(State, State) -> bool| {
            pairs()
                .find(|(old, new)| old.state != new.state && is(old.state, new.state))
                .map(|(_, new)| new.name.clone())
        };
        let is_drained = |(member, row): &(&super::Member, &MemberStatus)| {
            member.constraints.rule.weight == 0
                && before.member(&row.name).is_some_and(|old| old.count() > row.assigned)
        };
        let of_fleet = changed(|_, new| new == State::FailedOver)
            .map(Cause::Failover)
            .or_else(|| changed(|old, _| old == State::FailedOver).map(Cause::Return))
            .or_else(|| changed(|old, new| old.is_stuck() != new.is_stuck()).map(Cause::StuckPods))
            .or_else(|| {
                input
                    .members
                    .iter()
                    .zip(&self.rows)
                    .find(is_drained)
                    .map(|(_, row)| Cause::Drain(row.name.clone()))
            });
        let of_stuck =
            self.rows.iter().find(|row| row.state.is_stuck()).map(|row| Cause::StuckPods(row.name.clone()));
        let of_total =
            before.replicas.filter(|from| *from != total).map(|from| Cause::Total { from, to: total });
        for (index, (row, memory)) in self.rows.iter().zip(&mut self.memories).enumerate() {
            let (old, count) = (before.member(&row.name), self.counts[index]);
            if old.is_some_and(|old| old.count() == count) && before.in_force == Some(true) {
                memory
                    .cause
                    .take_if(|_| input.members[index].found().is_some_and(|it| it.setting() == count));
                continue;
            }
            let old_share =
                old.filter(|_| before.in_force == Some(true)).map(|old| old.assigned).or(row.replicas);
            let by_need = memory.need.as_ref().filter(|need| {
                input.follows_load()
                    && old.is_some_and(|old| {
                        need.count == row.assigned
                            || old
                                .needed
                                .is_some_and(|was| was.cmp(&need.count) == old.assigned.cmp(&row.assigned))
                    })
            });
            let own = match by_need {
                _ if old_share == Some(row.assigned) => Some(Cause::Spares(count - row.assigned)),
                Some(need) if need.is_forecast => Some(Cause::Forecast(need.count)),
                Some(need) => Some(Cause::Load(need.count)),
                None => old.filter(|old| old.load_part != row.load_part).map(|_| Cause::PartOfLoad),
            };
            let cause = [&of_fleet, &own, &of_total, &of_stuck].into_iter().flatten().next().cloned();
            // A spare that is on its way out is still in the status, which is no new cause.
            let is_same_count =
                std::mem::replace(&mut memory.caused, count) == count && memory.cause.is_some();
            if !is_same_count {
                memory.cause = Some(cause.unwrap_or(Cause::Division));
            }
        }
    }

    pub(super) fn changes(&self, writes: &[(usize, u32)]) -> Vec<Change> {
        let change = |&(index, to): &(usize, u32)| {
            let (row, from) = (&self.rows[index], self.input.members[index].found()?.setting());
            let cause = self.memories[index].cause.clone().unwrap_or(Cause::Drift);
            (row.state.is_managed() && from != to).then(|| Change {
                member: row.name.clone(),
                from,
                to,
                cause,
            })
        };
        writes.iter().filter_map(change).collect()
    }
}
