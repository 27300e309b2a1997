//! Changes of members' counts that have yet to be told, and when an Event may tell them. Nothing here does I/O.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::{Duration, Instant};

use crate::base::text::list_within;
use crate::scaling::placement::{Cause, Change};

const NOTE_SIZE: usize = 900;
/// So many Events may come this close together. After that there is one for each `USUAL_PAUSE`.
const BURST: (u32, Duration) = (5, Duration::from_secs(5));
const USUAL_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone)]
struct Merged {
    from: u32,
    to: u32,
    /// The lowest count on the way, and the highest.
    extremes: [u32; 2],
    /// The latest of each kind.
    causes: Vec<Cause>,
}

#[derive(Clone, Default)]
pub(super) struct Untold {
    by_member: BTreeMap<String, Merged>,
    /// When the last Event was, and when a whole burst is allowed again.
    told: Option<(Instant, Instant)>,
}

impl Untold {
    pub fn add(&mut self, changes: &[Change]) {
        for Change { member, from, to, cause } in changes {
            let first = Merged { from: *from, to: *to, extremes: [*from; 2], causes: Vec::new() };
            let merged = self.by_member.entry(member.clone()).or_insert(first);
            merged.to = *to;
            merged.extremes = [merged.extremes[0].min(*to), merged.extremes[1].max(*to)];
            merged.causes.retain(|other| discriminant(other) != discriminant(cause));
            merged.causes.push(cause.clone());
        }
    }

    /// How long until the next Event. `None` if there is nothing to tell.
    pub fn wait(&self, now: Instant) -> Option<Duration> {
        let wait = self.told.map_or(Duration::ZERO, |(last, rested)| {
            let for_burst = rested.duration_since(now).saturating_sub(USUAL_PAUSE * (BURST.0 - 1));
            (last + BURST.1).duration_since(now).max(for_burst)
        });
        (!self.by_member.is_empty()).then_some(wait)
    }

    /// The next Event's note. Members that do not fit in it wait for the one after.
    pub fn take(&mut self, now: Instant) -> String {
        self.told = Some((now, self.told.map_or(now, |(_, rested)| rested.max(now)) + USUAL_PAUSE));
        let (mut notes, mut size) = (Vec::new(), 0);
        self.by_member.retain(|member, Merged { from, to, extremes, causes }| {
            let causes: Vec<_> = causes.iter().map(ToString::to_string).collect();
            let beyond = extremes.iter().filter(|count| ![*from, *to].contains(count));
            let way = beyond.map(|count| format!("by way of {count} ")).collect::<Vec<_>>().concat();
            let note = format!("member {member} from {from} {way}to {to}: {}", causes.join(", then "));
            size += note.len() + 2;
            let fits = size <= NOTE_SIZE || notes.is_empty();
            notes.extend(fits.then_some(note));
            !fits
        });
        list_within(notes.iter(), "; ", NOTE_SIZE + 100)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_that_changes_every_second_makes_few_events_and_no_gap() {
        let (mut untold, start, mut notes) = (Untold::default(), Instant::now(), Vec::new());
        for second in 0..300 {
            let cause = if second == 2 { Cause::Failover("west".into()) } else { Cause::Load(second + 1) };
            untold.add(&[Change { member: "east".into(), from: second, to: second + 1, cause }]);
            let now = start + Duration::from_secs(second.into());
            if untold.wait(now) == Some(Duration::ZERO) {
                notes.push(untold.take(now));
                assert_eq!(untold.wait(now), None);
            }
        }
        assert_eq!(notes[0], "member east from 0 to 1: its load needs 1");
        assert_eq!(notes[1], "member east from 1 to 6: west was failed over, then its load needs 6");
        assert_eq!(notes.len(), 14);
        let mut untold = Untold::default();
        untold.add(&[(5, 50), (50, 6)].map(|(from, to)| Change {
            member: "east".into(),
            from,
            to,
            cause: Cause::Load(to),
        }));
        assert_eq!(untold.take(start), "member east from 5 by way of 50 to 6: its load needs 6");
    }
}
