//! Webster's division of a total, within floors, caps and tiers.
//!
//! Replicas are in effect handed out one at a time, each to the member with the highest weight ÷ (2 × its replicas + 1).
//! That order does not depend on the total, so a total that grows takes from nobody.

use std::collections::BTreeSet;

use crate::base::digest::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub weight: u32,
    pub floor: u32,
    pub cap: u32,
    pub tier: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct Constraints {
    pub rule: Rule,
    /// Settles ties between members that have equally many.
    pub tie_break: u128,
}

impl Default for Rule {
    fn default() -> Self {
        Self { weight: 1, floor: 0, cap: u32::MAX, tier: 0 }
    }
}

impl Rule {
    #[must_use]
    pub fn capped(self, cap: u32) -> Self {
        Self { floor: self.floor.min(cap), cap: self.cap.min(cap), ..self }
    }
}

impl Constraints {
    /// The tie-break may never change, or an upgrade would move pods. It differs by workload, so that no member wins all ties.
    pub fn new(workload: &str, member: &str, rule: Rule) -> Self {
        Self { rule, tie_break: Digest::of(format!("{workload}\n{member}")).to_u128() }
    }
}

/// One member's part in one step of the division.
struct Bid {
    index: usize,
    weight: u128,
    has: u32,
    most: u32,
    tie_break: u128,
}

/// Each claim's share. They add up to less than the total only if no member can take more.
pub fn divide(total: u32, all_constraints: &[Constraints]) -> Vec<u32> {
    let (mut shares, mut left) = (vec![0; all_constraints.len()], total);
    let tiers: BTreeSet<_> = all_constraints.iter().map(|constraints| constraints.rule.tier).collect();
    // Floors come first, and among those the members that have a weight.
    let floors = tiers.iter().flat_map(|tier| [(true, *tier, true), (true, *tier, false)]);
    for (is_floor, tier, has_weight) in floors.chain(tiers.iter().map(|tier| (false, *tier, true))) {
        let in_step = |(_, constraints): &(usize, &Constraints)| {
            (constraints.rule.tier, constraints.rule.weight > 0) == (tier, has_weight)
        };
        let bids = all_constraints.iter().enumerate().filter(in_step).map(
            |(index, &Constraints { rule, tie_break })| {
                let most = if is_floor { rule.floor } else { rule.cap };
                Bid { index, weight: rule.weight.max(1).into(), has: shares[index], most, tie_break }
            },
        );
        for Bid { index, has, .. } in hand_out(left, bids.filter(|bid| bid.has < bid.most).collect()) {
            left -= has - std::mem::replace(&mut shares[index], has);
        }
    }
    shares
}

/// What is `asked` for, or if that is more than `amount`, a part of that for each. One each comes first.
pub(super) fn in_proportion(amount: u32, asked: &[u32]) -> Vec<u32> {
    if asked.iter().map(|count| u64::from(*count)).sum::<u64>() <= amount.into() {
        return asked.to_vec();
    }
    let constraints = |(&cap, tie_break)| Constraints {
        rule: Rule { weight: cap, floor: cap.min(1), cap, tier: 0 },
        tie_break,
    };
    divide(amount, &asked.iter().zip(0..).map(constraints).collect::<Vec<_>>())
}

/// A member's replica number k falls due at (2k + 1) × scale ÷ its weight. So a search for the time at which `amount`
/// have fallen due takes the place of handing them out.
fn hand_out(amount: u32, mut bids: Vec<Bid>) -> Vec<Bid> {
    if amount == 0 {
        return bids;
    } else if bids.iter().map(|bid| u64::from(bid.most - bid.has)).sum::<u64>() <= amount.into() {
        return bids.into_iter().map(|bid| Bid { has: bid.most, ..bid }).collect();
    }
    // With this scale, no member has two that fall due in one unit of time.
    let scale = bids.iter().map(|bid| bid.weight).max().unwrap_or(1);
    let due_before = |bid: &Bid, time: u128| {
        let due = u32::try_from((time * bid.weight).div_ceil(scale) / 2).unwrap_or(u32::MAX);
        due.clamp(bid.has, bid.most)
    };
    let given = |time| bids.iter().map(|bid| u64::from(due_before(bid, time) - bid.has)).sum::<u64>();
    let most_held = bids.iter().map(|bid| bid.has).max().unwrap_or_default();
    let (mut time, mut too_late) = (0, (2 * (u128::from(amount) + u128::from(most_held)) + 2) * scale);
    while too_late - time > 1 {
        let middle = time.midpoint(too_late);
        *(if given(middle) <= amount.into() { &mut time } else { &mut too_late }) = middle;
    }
    let tied = u64::from(amount) - given(time);
    for bid in &mut bids {
        bid.has = due_before(bid, time);
    }
    let due = |bid: &Bid, other: &Bid| ((2 * u128::from(bid.has) + 1) * other.weight, bid.has, bid.tie_break);
    bids.sort_by(|a, b| due(a, b).cmp(&due(b, a)));
    for (bid, _) in bids.iter_mut().filter(|bid| bid.has < bid.most).zip(0..tied) {
        bid.has += 1;
    }
    bids
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NO_CAP: u32 = u32::MAX;

    fn all_constraints(rules: &[(u32, u32, u32, u32)]) -> Vec<Constraints> {
        let constraints = |(n, &(weight, floor, cap, tier))| {
            Constraints::new("shop/web", &format!("m{n}"), Rule { weight, floor, cap, tier })
        };
        rules.iter().enumerate().map(constraints).collect()
    }

    #[test]
    fn worked_divisions() {
        let with =
            |floors: [u32; 3], caps: [u32; 3]| [0, 1, 2].map(|n| ([5, 3, 2][n], floors[n], caps[n], 0));
        let open = [NO_CAP; 3];
        for (rules, cases) in [
            (with([0; 3], open), &[(7, [4, 2, 1]), (10, [5, 3, 2]), (11, [6, 3, 2]), (5, [2, 2, 1])][..]),
            (with([0; 3], open), &[(2_000_000_000, [1_000_000_000, 600_000_000, 400_000_000])]),
            (with([0, 0, 3], open), &[(3, [0, 0, 3]), (7, [2, 2, 3]), (10, [4, 3, 3]), (20, [10, 6, 4])]),
            (with([0; 3], [4, NO_CAP, NO_CAP]), &[(10, [4, 4, 2]), (11, [4, 4, 3]), (12, [4, 5, 3])]),
            (with([0; 3], [4, 2, 2]), &[(10, [4, 2, 2])]),
            (
                [(5, 0, 4, 0), (3, 0, 3, 0), (2, 0, NO_CAP, 1)],
                &[(5, [3, 2, 0]), (7, [4, 3, 0]), (10, [4, 3, 3])],
            ),
            ([(5, 0, NO_CAP, 0), (3, 0, NO_CAP, 0), (0, 0, NO_CAP, 0)], &[(10, [6, 4, 0])]),
            ([(5, 0, NO_CAP, 0), (3, 0, NO_CAP, 0), (0, 1, NO_CAP, 0)], &[(10, [6, 3, 1])]),
            (with([2; 3], open), &[(0, [0, 0, 0]), (4, [2, 1, 1]), (5, [2, 2, 1])]),
        ] {
            for (total, want) in cases {
                assert_eq!(divide(*total, &all_constraints(&rules)), want, "{total} among {rules:?}");
            }
        }
    }

    #[test]
    fn tie_breaks_never_change() {
        assert_eq!(Constraints::new("shop/web", "east", Rule::default()).tie_break >> 96, 0x47fd_1767);
    }

    /// The rule as it is stated.
    fn one_at_a_time(total: u32, all_constraints: &[Constraints]) -> Vec<u32> {
        let mut shares = vec![0; all_constraints.len()];
        for _ in 0..total {
            let is_below_floor = |n: &usize| shares[*n] < all_constraints[*n].rule.floor;
            let has_room =
                |n: &usize| shares[*n] < all_constraints[*n].rule.cap && all_constraints[*n].rule.weight > 0;
            let needs_floors = (0..all_constraints.len()).any(|n| is_below_floor(&n));
            let candidates = (0..all_constraints.len())
                .filter(|n| if needs_floors { is_below_floor(n) } else { has_room(n) });
            let rank = |a: usize, b: usize| {
                (
                    all_constraints[a].rule.tier,
                    u64::from(all_constraints[b].rule.weight) * u64::from(2 * shares[a] + 1),
                    shares[a],
                    all_constraints[a].tie_break,
                )
            };
            if let Some(winner) = candidates.min_by(|a, b| rank(*a, *b).cmp(&rank(*b, *a))) {
                shares[winner] += 1;
            }
        }
        shares
    }

    fn fleets() -> impl Strategy<Value = Vec<Constraints>> {
        let weight = prop_oneof![0..6u32, 0..1_000_001u32];
        let rule = (weight, prop_oneof![Just(0), 0..5u32], prop::option::of(0..12u32), 0..3u32);
        let rule = rule.prop_map(|(weight, floor, room, tier)| {
            (weight, floor, room.map_or(NO_CAP, |room| floor + room), tier / 2)
        });
        prop::collection::vec(rule, 0..7).prop_map(|rules| all_constraints(&rules))
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, ..crate::base::testing::seeded() })]

        #[test]
        fn it_is_the_rule_as_stated_in_any_order_of_members(all_constraints in fleets(), total in 0..80u32) {
            prop_assert_eq!(divide(total, &all_constraints), one_at_a_time(total, &all_constraints));
            let reversed: Vec<_> = all_constraints.iter().rev().copied().collect();
            prop_assert!(divide(total, &reversed).iter().rev().eq(&divide(total, &all_constraints)));
        }

        #[test]
        fn shares_add_up_keep_their_bounds_and_never_shrink_as_the_total_grows(all_constraints in fleets(), total in 0..80u32) {
            let (shares, rules) = (divide(total, &all_constraints), all_constraints.iter().map(|constraints| constraints.rule));
            let most = |rule: Rule| if rule.weight > 0 { rule.cap } else { rule.floor };
            prop_assert_eq!(shares.iter().sum::<u32>(), total.min(rules.clone().map(most).fold(0, u32::saturating_add)));
            let has_floors = rules.clone().map(|rule| rule.floor).sum::<u32>() <= total;
            for (rule, share) in rules.clone().zip(&shares) {
                prop_assert!(*share <= most(rule) && (!has_floors || *share >= rule.floor));
                let has_room_below = rules.clone().zip(&shares).any(|(lower, has)| lower.tier < rule.tier && *has < most(lower));
                prop_assert!(*share <= rule.floor || !has_room_below);
            }
            prop_assert!(divide(total + 1, &all_constraints).iter().zip(&shares).all(|(after, before)| after >= before));
        }
    }
}
