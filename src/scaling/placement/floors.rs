//! What each member gets before the rest of the total is divided: its need, or a count that it keeps for a while.

use std::time::{Duration, Instant};

use super::divide::in_proportion;
use super::need::Readings;
use super::shares::sum;
use super::{Constraints, Found, Mode, Pass, State};

/// A need can fall a sync or two before the total does. Until then, what it frees is not started elsewhere.
const TOTAL_FOLLOWS_WITHIN: Duration = Duration::from_secs(30);

/// What a leader remembers of one member's floor.
#[derive(Clone, Copy, Default)]
pub(super) struct FloorTimers {
    /// Its count could be seen at the last pass.
    was_seen: bool,
    kept_since: Option<Instant>,
    last_share: u32,
    rose_at: Option<Instant>,
    last_floor: u32,
    fell_at: Option<Instant>,
}

impl Pass<'_> {
    /// Starts and ends the counts that members keep for the scale-down window.
    pub(super) fn update_kept(&mut self, total: u32, readings: &Readings) {
        let (input, now, follows_load) = (self.input, self.input.now, self.input.follows_load());
        let (window, was_in_force) = (readings.window(), input.before.in_force == Some(true));
        // Only a workload that has been in force has proportions.
        let is_resumed =
            follows_load && !was_in_force && input.before.members.iter().any(|it| it.proportion.is_some());
        // Only a change to 0 empties the fleet at once. A 0 that was there before may be from a backup.
        let is_emptied = total == 0 && input.before.replicas != Some(0);
        let is_in_force = input.mode == Mode::Write && (was_in_force || is_resumed) && !is_emptied;
        for ((member, row), memory) in input.members.iter().zip(&mut self.rows).zip(&mut self.memories) {
            let (timers, count) = (&mut memory.floor, member.found().map(Found::setting));
            let was_seen = std::mem::replace(&mut timers.was_seen, count.is_some());
            let before = input
                .before
                .member(&member.name)
                .filter(|before| is_in_force && before.state != State::Absent);
            let Some(before) = before.filter(|_| !matches!(row.state, State::Absent | State::Conflict))
            else {
                timers.kept_since = None;
                continue;
            };
            let last_count = before.replicas.map(|replicas| replicas.max(before.count()));
            let rose_unseen = !was_seen && count > last_count && (follows_load || last_count.is_some());
            // Its own autoscaler has gone, and may have run more than its minimum.
            let has_lost_autoscaler =
                before.min_replicas.is_some() && row.min_replicas.is_none() && count > Some(before.count());
            let is_taken_over =
                is_resumed || has_lost_autoscaler || follows_load && before.state == State::Conflict;
            let has_failed_over = follows_load && row.state == State::FailedOver && before.state != row.state;
            let own = count.map(|count| count - input.before.spares_among(&member.name, count));
            let new =
                own.filter(|_| rose_unseen || is_taken_over).or(has_failed_over.then_some(before.assigned));
            // No traffic comes to a member without pods, so after a drain its need alone would never bring any back.
            let is_empty =
                follows_load && row.state == State::Active && count == Some(0) && before.assigned == 0;
            let part = input
                .part_of_total(member)
                .filter(|_| is_empty && memory.need.is_some() && !readings.can_wake);
            let new =
                new.max(part.and_then(|(own, all)| {
                    (u64::from(total) * u64::from(own) / u64::from(all)).try_into().ok()
                }));
            row.kept_replicas = new.max(before.kept_replicas).filter(|kept| *kept > 0);

            let is_asked_for = |kept: u32| {
                follows_load
                    && memory.need.as_ref().is_some_and(|need| need.count < kept && kept <= need.wanted)
            };
            let starts_anew = new.is_some() || row.kept_replicas.is_some_and(is_asked_for);
            let since = timers.kept_since.filter(|_| !starts_anew).unwrap_or(now);
            row.kept_replicas.take_if(|_| row.state.is_managed() && since + window <= now && new.is_none());
            timers.kept_since = row.kept_replicas.filter(|_| row.state.is_managed()).map(|_| since);
            self.due.extend(timers.kept_since.map(|since| since + window));
        }
    }

    /// Raises members' floors to their needs. Returns how many replicas to divide, which may be more than `total`.
    pub(super) fn apply_needs(&mut self, total: u32, readings: &Readings, all: &mut [Constraints]) -> u32 {
        let input = self.input;
        let most_of = |index: usize| {
            let (row, rule) = (&self.rows[index], all[index].rule);
            match self.planned_state(index) {
                _ if rule.weight == 0 => 0,
                state if state.is_managed() => rule.cap,
                state if state.keeps_count() => rule.cap.min(row.assigned),
                _ => 0,
            }
        };
        let most: Vec<_> = (0..all.len()).map(most_of).collect();
        let shares: Vec<_> =
            self.rows.iter().map(|row| input.before.member(&row.name).map_or(0, |it| it.assigned)).collect();
        let needs: Vec<_> =
            self.rows.iter().zip(&most).map(|(row, most)| row.needed.unwrap_or(0).min(*most)).collect();
        let limit = input.autoscaler.as_ref().map_or(u32::MAX, |of| of.hpa.max_replicas.max(total));
        let (mut floors, mut beyond_needs) = (in_proportion(limit, &needs), 0_u32);
        for (index, floor) in floors.iter_mut().enumerate() {
            let has_share = self.planned_state(index).is_managed() || self.rows[index].state.keeps_count();
            let (row, timers, share) =
                (&mut self.rows[index], &mut self.memories[index].floor, shares[index]);
            row.needed = row.needed.map(|needed| if *floor < needs[index] { *floor } else { needed });
            // Pods that came after the last reading, as in a failover, may well be busy.
            if std::mem::replace(&mut timers.last_share, share) < share {
                timers.rose_at = Some(input.now);
            }
            let is_unread = input.autoscaler.is_some() && readings.last_at < timers.rose_at;
            // These may be idle, so the HPA's limit does not make them cost others their needs.
            let kept = row.kept_replicas.max(is_unread.then_some(share)).unwrap_or(0).min(most[index]);
            beyond_needs = beyond_needs.saturating_add(kept.saturating_sub(*floor));
            *floor = if has_share { all[index].rule.floor.max(*floor).max(kept) } else { 0 };
        }

        if readings.gives_needs
            && input.mode == Mode::Write
            && input.before.replicas.is_some_and(|last| last < total)
        {
            self.grant_growth(total, &shares, &most, &mut floors);
        }
        // What a member cannot run moves to the others, and is then in their needs.
        let running = sum(floors
            .iter()
            .zip(&self.memories)
            .map(|(floor, memory)| memory.room.unwrap_or(u32::MAX).min(*floor)));
        let waiting = self.memories.iter_mut().zip(&floors).zip(shares.iter().zip(&most)).map(
            |((memory, floor), (share, most))| {
                let timers = &mut memory.floor;
                if std::mem::replace(&mut timers.last_floor, *floor) > *floor {
                    timers.fell_at = Some(input.now);
                }
                let ends_at = timers.fell_at.map(|at| at + TOTAL_FOLLOWS_WITHIN).filter(|at| *at > input.now);
                self.due.extend(ends_at);
                ends_at.map_or(0, |_| share.min(most).saturating_sub(*floor))
            },
        );
        let (waiting, needed): (Vec<_>, _) = (waiting.collect(), sum(floors.iter().copied()));
        for ((constraints, floor), more) in
            all.iter_mut().zip(floors).zip(in_proportion(total.saturating_sub(needed), &waiting))
        {
            constraints.rule.floor = floor + more;
        }
        total.max(running.min(limit.saturating_add(beyond_needs)))
    }

    /// What a higher total leaves over goes to members whose load asks for more than their need has reached.
    fn grant_growth(&mut self, total: u32, shares: &[u32], most: &[u32], floors: &mut [u32]) {
        let has: Vec<_> = floors.iter().zip(shares).map(|(floor, share)| *floor.max(share)).collect();
        let lacks = self.memories.iter().zip(most).zip(&has).map(|((memory, most), has)| {
            memory.need.as_ref().map_or(0, |need| need.wanted.min(*most).saturating_sub(*has))
        });
        let grants =
            in_proportion(total.saturating_sub(sum(has.iter().copied())), &lacks.collect::<Vec<_>>());
        for (index, grant) in grants.into_iter().enumerate().filter(|(_, grant)| *grant > 0) {
            floors[index] = has[index] + grant;
            self.rows[index].kept_replicas = Some(floors[index]);
            self.memories[index].floor.kept_since = Some(self.input.now);
        }
    }
}
