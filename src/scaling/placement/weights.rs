//! Each member's claim on the total: its weight, its part of a FleetMetric, or what it ran at first.

use super::demand::{self, Damper, Demand};
use super::shares::sum;
use super::{Constraints, Member, Pass, PlanInput, State, Weights};

impl PlanInput<'_> {
    /// As a fraction, by the stored proportions. `None` for a member that is drained, or a standby.
    pub(super) fn part_of_total(&self, member: &Member) -> Option<(u32, u32)> {
        let own =
            self.before.member(&member.name)?.proportion.filter(|_| member.constraints.rule.weight > 0)?;
        let all = || self.before.members.iter().filter_map(|before| before.proportion);
        if own > 0 {
            Some((own, sum(all())))
        } else {
            all().all(|other| other == 0).then(|| (1, sum(all().map(|_| 1))))
        }
    }
}

impl Pass<'_> {
    /// So that no pod moves when needs end. A member that has no share just now keeps its part of the whole.
    pub(super) fn take_shares_as_proportions(&mut self) {
        let before = &self.input.before.members;
        let sharing = || before.iter().filter(|it| it.assigned > 0);
        let (shares, old) =
            (sum(sharing().map(|it| it.assigned)), sum(sharing().filter_map(|it| it.proportion)));
        for row in &mut self.rows {
            let Some(before) = self.input.before.member(&row.name).filter(|_| shares > 0) else { continue };
            let scaled = |proportion: u32| {
                (u64::from(proportion) * u64::from(shares))
                    .div_ceil(old.max(1).into())
                    .try_into()
                    .unwrap_or(u32::MAX)
            };
            let is_out = !before.state.is_seen()
                || self
                    .input
                    .members
                    .iter()
                    .any(|it| *it.name == row.name && it.constraints.rule.weight == 0);
            row.proportion = before
                .proportion
                .map(|old| if is_out && before.assigned == 0 { scaled(old) } else { before.assigned });
        }
    }

    /// `is_in_force` makes the present counts the proportions for good, if there are none yet.
    pub(super) fn all_constraints(
        &mut self,
        total: u32,
        is_in_force: bool,
        damper: &mut Damper,
    ) -> Vec<Constraints> {
        let mut all: Vec<_> = self.input.members.iter().map(|member| member.constraints).collect();
        let proportions = self.proportions(is_in_force);
        match self.input.weights {
            Weights::Plain => {}
            Weights::Needs if proportions.iter().all(|proportion| *proportion == 0) => {}
            Weights::Needs => {
                for (Constraints { rule, .. }, proportion) in
                    all.iter_mut().zip(proportions).filter(|(it, _)| it.rule.weight > 0)
                {
                    // One that ran none is a standby.
                    (rule.weight, rule.tier) = (proportion.max(1), u32::from(proportion == 0));
                }
            }
            _ => self.follow_demand(&mut all, damper),
        }
        self.reserve_for_dropped(total, &mut all);
        all
    }

    fn proportions(&mut self, is_in_force: bool) -> Vec<u32> {
        let input = self.input;
        let are_stored = input.before.members.iter().any(|before| before.proportion.is_some());
        // One that is drained ran none only for that reason.
        let count = |index: usize| {
            let (row, rule) = (&self.rows[index], input.members[index].constraints.rule);
            row.replicas.filter(|count| row.state != State::Absent && (*count > 0 || rule.weight > 0))
        };
        let known = input.members.iter().enumerate().map(|(index, member)| {
            if are_stored {
                self.rows[index].proportion.or(input.before.member(&member.name)?.proportion)
            } else {
                count(index)
            }
        });
        let known: Vec<_> = known.collect();
        let (all, number) =
            (sum(known.iter().flatten().copied()), sum(known.iter().flatten().map(|_| 1)).max(1));
        let mean = (all.saturating_add(number / 2) / number).max(all.min(1));
        let kept: Vec<_> =
            known.iter().enumerate().map(|(index, known)| known.or(count(index).map(|_| mean))).collect();
        for (row, proportion) in self.rows.iter_mut().zip(kept) {
            row.proportion = proportion.filter(|_| are_stored || is_in_force);
        }
        known.into_iter().map(|known| known.unwrap_or(mean)).collect()
    }

    fn follow_demand(&mut self, all: &mut [Constraints], damper: &mut Damper) {
        let (input, rows) = (self.input, &mut self.rows);
        self.due.push(input.now + demand::LOOK_EVERY);
        let may_get_any = |index: &usize| all[*index].rule.weight > 0 && rows[*index].state != State::Absent;
        let indices: Vec<_> = (0..rows.len()).filter(may_get_any).collect();
        let demand =
            |index: &usize| Demand { load: input.members[*index].load, in_force: rows[*index].load_part };
        let parts =
            damper.parts(&indices.iter().map(demand).collect::<Vec<_>>(), input.now).unwrap_or_default();
        for (index, part) in indices.iter().zip(&parts) {
            rows[*index].load_part = Some(*part);
        }
        for (index, weight) in indices.iter().zip(demand::weights(&parts).unwrap_or_default()) {
            all[*index].rule.weight = weight;
        }
    }

    /// A member that has left the inventory has no labels to find its weight by. It has what the others' shares
    /// leave of the total, up to its own. So they neither gain nor lose, even if it is among them under a new name.
    fn reserve_for_dropped(&self, total: u32, all: &mut [Constraints]) {
        let members = self.input.members.iter().zip(&self.rows);
        let share = |row: &super::MemberStatus| {
            self.input.before.member(&row.name).map_or(row.assigned, |it| it.assigned)
        };
        let others = sum(members.clone().filter(|(member, _)| !member.is_dropped).map(|(_, row)| share(row)));
        let mut left = total.saturating_sub(others);
        for ((_, row), Constraints { rule, .. }) in
            members.zip(all).filter(|((member, _), _)| member.is_dropped)
        {
            let floor = if rule.weight > 0 && row.state.keeps_count() { row.assigned.min(left) } else { 0 };
            left -= floor;
            *rule = super::Rule { weight: 0, floor, ..super::Rule::default() };
        }
    }
}
