//! Reading a FleetWorkload's status, and telling what has changed in it. Nothing here does I/O.

use std::collections::BTreeMap;

use crate::base::text::list_within;
use crate::fleet::members::inventory::member_name;
use crate::model::condition::{Condition, Convention, READY};
use crate::runtime::StoredStatus;
use crate::scaling::placement::{MemberStatus, State, Status, Verdict};

const SELECTOR_LABEL: &str = "fleetmetrics.dev/workload";
const NOTE_SIZE: usize = 900;

impl StoredStatus for Status {
    fn upgraded(self) -> Self {
        let mut status = self;
        status.members.sort_by(|a, b| a.name.cmp(&b.name));
        // Before there was this field, only the reason said so.
        let was_tried_out =
            status.conditions.iter().any(|ready| matches!(&*ready.reason, "DryRun" | "NotAllowed"));
        status.in_force = status.in_force.or(status.replicas.map(|_| !was_tried_out));
        status
    }
}

impl Status {
    /// With another verdict, for this workload as its spec now is.
    #[must_use]
    pub fn judged(self, name: &str, generation: Option<i64>, verdict: &Verdict) -> Self {
        let ready = Condition::new(READY, verdict.status, verdict.reason, &verdict.message);
        Self {
            observed_generation: generation,
            selector: Some(format!("{SELECTOR_LABEL}={}", member_name(name))),
            conditions: vec![ready.succeeding(&self.conditions, Convention::Kubernetes { generation })],
            ..self
        }
    }

    /// Whether it differs only in counts that are seen, and in messages. Those may change all the time.
    pub fn is_alike(&self, other: &Self) -> bool {
        let gist = |member: &MemberStatus| {
            (
                member.state,
                member.assigned,
                member.spare,
                member.kept_replicas,
                member.proportion,
                member.load_part,
                member.emptied_at,
                member.claimed_by.is_some(),
            )
        };
        let is_alike = |(ours, theirs): (&MemberStatus, &MemberStatus)| {
            ours.name == theirs.name && gist(ours) == gist(theirs)
        };
        (self.observed_generation, self.replicas, self.in_force, self.seeded_with_zero, self.members.len())
            == (
                other.observed_generation,
                other.replicas,
                other.in_force,
                other.seeded_with_zero,
                other.members.len(),
            )
            && self.members.iter().zip(&other.members).all(is_alike)
            && !self.conditions.iter().any(|condition| condition.is_news(&other.conditions))
    }

    /// A note for each state that members have entered. To begin as Active or Absent is no news.
    pub fn changes_since(&self, before: &Self) -> Vec<(State, String)> {
        let mut entered = BTreeMap::<_, Vec<_>>::new();
        for MemberStatus { name, state, message, .. } in &self.members {
            if before
                .member(name)
                .map_or(!matches!(state, State::Active | State::Absent), |before| before.state != *state)
            {
                let why = message.as_ref().filter(|_| *state != State::Active).map(|why| format!(": {why}"));
                entered
                    .entry(*state)
                    .or_default()
                    .push(format!("member {name} is {state:?}{}", why.unwrap_or_default()));
            }
        }
        entered
            .into_iter()
            .map(|(state, notes)| (state, list_within(notes.iter(), "; ", NOTE_SIZE)))
            .collect()
    }
}
