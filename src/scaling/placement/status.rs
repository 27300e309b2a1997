//! From a decision to the status that says it, and the Events for what has changed. Nothing here does I/O.

use std::collections::BTreeMap;

use super::{Decision, Verdict};
use crate::base::text::list_within;
use crate::controllers::fleet_workload::schema::{MemberStatus, State, Status};
use crate::fleet::members::inventory::member_name;
use crate::model::condition::{Condition, Convention, READY};

const SELECTOR_LABEL: &str = "fleetmetrics.dev/workload";
/// It is a column of `kubectl get`.
const SHARES_SIZE: usize = 48;
const NOTE_SIZE: usize = 900;

impl Status {
    /// With another verdict, for this workload as its spec now is.
    pub fn judged(self, name: &str, generation: Option<i64>, verdict: &Verdict) -> Self {
        let ready = Condition::new(READY, verdict.status, verdict.reason, &verdict.message);
        Self {
            observed_generation: generation,
            selector: Some(format!("{SELECTOR_LABEL}={}", member_name(name))),
            conditions: vec![ready.succeeding(&self.conditions, Convention::Kubernetes { generation })],
            ..self
        }
    }

    pub fn decided(self, Decision { total, members, unplaced, .. }: &Decision) -> Self {
        let ready =
            members.iter().filter(|member| member.state.is_managed()).map(|member| member.ready_replicas);
        let shares = members
            .iter()
            .filter(|member| member.assigned > 0)
            .map(|member| format!("{}={}", member.name, member.assigned));
        Self {
            // An HPA proposes this very number while within its tolerance, so it must not be a count of pods.
            replicas: *total,
            ready_replicas: Some(ready.fold(0, u32::saturating_add)),
            unplaced_replicas: Some(*unplaced),
            shares: Some(list_within(shares.collect::<Vec<_>>().iter(), ",", SHARES_SIZE)),
            members: members.clone(),
            ..self
        }
    }

    /// Whether it differs only in counts that are seen, and in messages. Those may change all the time.
    pub fn is_alike(&self, other: &Self) -> bool {
        let gist =
            |member: &MemberStatus| (member.state, member.assigned, member.load_part, member.emptied_at);
        let is_alike = |(ours, theirs): (&MemberStatus, &MemberStatus)| {
            ours.name == theirs.name && gist(ours) == gist(theirs)
        };
        (self.observed_generation, self.replicas, self.members.len())
            == (other.observed_generation, other.replicas, other.members.len())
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
