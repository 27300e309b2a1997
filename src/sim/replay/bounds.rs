//! The bounds of each member's own HPA. `adopt` adds them up for the hub's, so they are taken apart again.

use super::Scenario;
use crate::scaling::placement::{Constraints, Rule, divide};

impl Scenario {
    /// Those that are not given: an even part of the minimum, and a part of the maximum by each member's peak load.
    pub(super) fn own_bounds(&self, rules: &[Rule]) -> Vec<(u32, u32)> {
        let peaks: Vec<_> =
            self.load.iter().map(|it| it.points.iter().map(|point| point.1).fold(0.0, f64::max)).collect();
        let highest = peaks.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let split = |total, rule_of: &dyn Fn(usize, Option<(u32, u32)>) -> Rule| {
            let constraints = self.load.iter().enumerate().map(|(index, column)| Constraints {
                rule: rule_of(index, self.bounds.get(&column.name).copied()),
                tie_break: index as u128,
            });
            let constraints: Vec<_> = constraints.collect();
            let parts = divide(total, &constraints).into_iter().zip(constraints);
            parts.map(|(part, of)| part.max(of.rule.floor)).collect::<Vec<_>>()
        };
        let exactly = |count| Rule { floor: count, cap: count, ..Rule::default() };
        let hpa = &self.manifests.hpa;
        let minimums = split(hpa.min_replicas, &|index, given| {
            let Rule { floor, cap, .. } = rules[index];
            given.map_or(
                Rule { floor: floor.max(hpa.min_replicas.min(1)), cap: cap.max(1), ..Rule::default() },
                |it| exactly(it.0),
            )
        });
        let maximums = split(hpa.max_replicas, &|index, given| {
            #[expect(
                clippy::cast_possible_truncation,
                clippy::cast_sign_loss,
                reason = "it is from 0 to 1,000"
            )]
            let weight = (peaks[index] / highest * 1000.0) as u32 + 1;
            let floor = minimums[index].max(1);
            given
                .map_or(Rule { weight, floor, cap: rules[index].cap.max(floor), tier: 0 }, |it| exactly(it.1))
        });
        minimums.into_iter().zip(maximums).collect()
    }
}
