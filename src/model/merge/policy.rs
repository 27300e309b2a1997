//! The failure policy, as a pure function of members' outcomes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::MergeError;
use crate::base::duration;
use crate::base::text::list_within;
use crate::base::timestamp::Timestamp;
use crate::model::answer::{Answer, Coverage, Details, FailedMember, Failure, Items, SomeMembers};
use crate::model::query::{MEMBER_LABEL, ON_FAILURE_LABEL, ORIGIN_LABEL, OnFailure, STATE_LABEL};

/// Warnings past this many bytes give way to lists of names, since proxies refuse large headers.
const DETAILED_WARNINGS_SIZE: usize = 2048;
const NAME_LIST_SIZE: usize = 512;
const MOST_NAMED: usize = 20;
const CAUSE_LIST_SIZE: usize = 4096;
/// A hold that is this old is no passing fault, so someone is told how to end it.
pub const LONG_HOLD: Duration = Duration::from_mins(5);

/// How one member fared.
#[derive(Clone, Debug)]
pub struct Report {
    pub member: Arc<str>,
    pub outcome: Outcome,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Answered(Arc<Answer>),
    /// It has no value, and has only lately stopped being missed for that. It last had one at this time.
    GivenUp(Arc<Answer>, Timestamp),
    Failed(Failure, Option<Held>),
}

/// A member's last good answer, still young enough to stand in.
#[derive(Clone, Debug)]
pub struct Held {
    pub answer: Arc<Answer>,
    pub age: Duration,
}

#[derive(Debug)]
pub struct Contribution {
    pub member: Arc<str>,
    pub answer: Arc<Answer>,
    pub is_held: bool,
}

/// A member that failed, and the age of what stands in for it.
#[derive(Debug)]
struct Gap {
    member: Arc<str>,
    failure: Failure,
    held_age: Option<Duration>,
}

/// The answers that count and the members that failed, each in name order.
#[derive(Debug)]
pub struct Tally {
    policy: OnFailure,
    contributions: Vec<Contribution>,
    gaps: Vec<Gap>,
    given_up: Vec<(Arc<str>, Timestamp)>,
    /// Further warnings, which do not make the answer less than whole.
    pub remarks: Vec<String>,
}

/// What to tell of a member that has been held for long.
pub fn long_hold_advice(member: &str, age: Duration) -> String {
    format!(
        "member {member} has been held for {}. To end that, mend it, remove it (fleet-metrics leave {member}), or put \
         {ON_FAILURE_LABEL}=skip in the metric's selector (in a FleetMetric, onFailure: skip)",
        duration::age(age)
    )
}

impl Tally {
    pub fn new(policy: OnFailure, mut reports: Vec<Report>) -> Self {
        reports.sort_by(|a, b| a.member.cmp(&b.member));
        let mut tally = Self {
            policy,
            contributions: Vec::with_capacity(reports.len()),
            gaps: Vec::new(),
            given_up: Vec::new(),
            remarks: Vec::new(),
        };
        for Report { member, outcome } in reports {
            let (answer, is_held) = match outcome {
                Outcome::Answered(answer) => (Some(answer), false),
                Outcome::GivenUp(answer, last_value) => {
                    tally.given_up.push((Arc::clone(&member), last_value));
                    (Some(answer), false)
                }
                Outcome::Failed(failure, held) => {
                    let held = policy.stand_in(held);
                    let held_age = held.as_ref().map(|held| held.age);
                    tally.gaps.push(Gap { member: Arc::clone(&member), failure, held_age });
                    (held.map(|held| held.answer), true)
                }
            };
            tally.contributions.extend(answer.map(|answer| Contribution { member, answer, is_held }));
        }
        tally
    }

    /// For one that was not among the reports.
    pub fn leave_out(&mut self, member: Arc<str>, failure: Failure) {
        let index = self.gaps.partition_point(|gap| gap.member < member);
        self.gaps.insert(index, Gap { member, failure, held_age: None });
    }

    /// Puts other items in place of each contribution's, in their order.
    pub fn replace_items(&mut self, items: impl Iterator<Item = Items>) {
        for (part, items) in self.contributions.iter_mut().zip(items) {
            part.answer = Arc::new(Answer { items, ..Answer::default() });
        }
    }

    /// Roughly the bytes that its answers take in memory.
    pub fn weight(&self) -> usize {
        self.contributions.iter().map(|part| part.answer.weight()).sum()
    }

    pub(super) fn item_count(&self) -> usize {
        self.contributions.iter().map(|part| part.answer.items.count()).sum()
    }

    /// Whether any member answered with a list, even an empty one, and not a 404.
    pub(super) fn has_list(&self) -> bool {
        self.contributions.iter().any(|part| !matches!(part.answer.items, Items::NotFound))
    }

    /// The answers to merge, unless the failures rule out a reply.
    pub fn contributions(&self) -> Result<&[Contribution], MergeError> {
        let is_short =
            |part: &&Contribution| self.policy == OnFailure::Fail && part.answer.coverage == Coverage::Short;
        let short_hubs = self.contributions.iter().filter(is_short);
        let reason = match self.policy {
            _ if self.gaps.is_empty() && short_hubs.clone().next().is_none() => {
                return Ok(&self.contributions);
            }
            OnFailure::Fail => "the policy is to fail when a member does",
            _ if self.item_count() == 0 => "no member has a value, and some failed",
            _ => return Ok(&self.contributions),
        };
        let causes = self.gaps.iter().map(|gap| format!("member {}: {}", gap.member, gap.failure));
        let causes: Vec<_> = causes.chain(short_hubs.flat_map(Contribution::relayed_warnings)).collect();
        Err(MergeError::Unavailable(format!(
            "{reason}: {}",
            list_within(causes.iter(), "; ", CAUSE_LIST_SIZE)
        )))
    }

    /// Each member that has a value, or would have but for a failure. `None` stands for a value that is not current.
    pub fn by_member(&self) -> impl Iterator<Item = (&Arc<str>, Option<&Answer>)> {
        let with_value = self.contributions.iter().filter(|part| part.answer.items.count() > 0).map(|part| {
            (
                &part.member,
                Some(&*part.answer).filter(|answer| !part.is_held && answer.coverage == Coverage::Whole),
            )
        });
        with_value.chain(self.gaps.iter().filter(|gap| gap.held_age.is_none()).map(|gap| (&gap.member, None)))
    }

    pub fn coverage(&self) -> Coverage {
        let own = self.gaps.iter().map(|gap| gap.held_age.map_or(Coverage::Short, |_| Coverage::Held));
        own.chain(self.contributions.iter().map(|part| part.answer.coverage)).max().unwrap_or_default()
    }

    /// The members that answered with no value.
    pub fn without_value(&self) -> Option<SomeMembers> {
        let empty = self.contributions.iter().filter(|part| !part.is_held && part.answer.items.count() == 0);
        let names = empty.clone().take(MOST_NAMED).map(|part| part.member.to_string()).collect();
        Some(SomeMembers { names, count: empty.count() }).filter(|members| members.count > 0)
    }

    /// Like the warnings, but with no ages, so that it stays the same while the failures do.
    pub fn describe_failures(&self) -> String {
        let gaps = self.gaps.iter().map(|Gap { member, failure, held_age }| {
            format!("member {member} is {}: {failure}", if held_age.is_some() { "held" } else { "left out" })
        });
        let hubs = self.contributions.iter().filter(|part| part.answer.coverage != Coverage::Whole);
        let hubs = hubs.map(|hub| format!("member {} has failed members of its own", hub.member));
        list_within(gaps.chain(hubs).collect::<Vec<_>>().iter(), "; ", CAUSE_LIST_SIZE)
    }

    /// Never empty unless the answer is whole. Members that are left out come first.
    pub fn details(&self) -> Details {
        let mut brief = Brief::default();
        let oldest = self.gaps.iter().filter_map(|gap| Some((gap.held_age?, &gap.member))).max();
        if let Some((age, member)) = oldest.filter(|(age, _)| *age >= LONG_HOLD) {
            brief.add(long_hold_advice(member, age));
        }
        for (state, is_held) in [("left out", false), ("held", true)] {
            let gaps = self.gaps.iter().filter(|gap| gap.held_age.is_some() == is_held);
            let others: Vec<_> = gaps.filter(|gap| !brief.add_failed(gap)).map(|gap| &gap.member).collect();
            brief.name_others(state, &others);
        }
        let lacking = self.contributions.iter().filter(|part| part.answer.coverage != Coverage::Whole);
        let unrelayed = lacking.filter(|hub| !hub.relayed_warnings().into_iter().all(|text| brief.add(text)));
        let others: Vec<_> = unrelayed.map(|hub| &hub.member).collect();
        brief.name_others("hubs with failed members", &others);
        let untold = self.given_up.iter().filter(|(member, at)| {
            !brief.add(format!(
                "member {member} is no longer expected to have a value; it last had one at {at}"
            ))
        });
        let others: Vec<_> = untold.map(|(member, _)| member).collect();
        brief.name_others("no longer expected to have a value", &others);
        // A nested hub whose answer is whole may have given up on a value too.
        let whole = self.contributions.iter().filter(|part| part.answer.coverage == Coverage::Whole);
        for text in
            whole.filter(|hub| !hub.answer.warnings.is_empty()).flat_map(Contribution::relayed_warnings)
        {
            brief.add(text);
        }
        brief.details.remarks.extend(self.remarks.iter().cloned());
        brief.details
    }
}

impl Contribution {
    /// Marks an item that is not merged as this member's. A nested hub has marked it before.
    pub(super) fn label(&self, labels: &mut BTreeMap<String, String>) {
        if let Some(below) = labels.insert(MEMBER_LABEL.into(), self.member.to_string()) {
            labels.entry(ORIGIN_LABEL.into()).or_insert(below);
        }
        let is_held = self.is_held || labels.get(STATE_LABEL).is_some_and(|state| state == "held");
        labels.insert(STATE_LABEL.into(), if is_held { "held" } else { "fresh" }.into());
    }

    fn relayed_warnings(&self) -> Vec<String> {
        let Self { member, answer, .. } = self;
        if answer.warnings.is_empty() {
            return vec![format!("member {member} reports: its answer is {}", answer.coverage.name())];
        }
        answer.warnings.iter().map(|warning| format!("member {member} reports: {warning}")).collect()
    }
}

/// Details while there is room for their warnings, and then only names.
#[derive(Default)]
struct Brief {
    details: Details,
    size: usize,
}

impl Brief {
    /// Returns whether there was room.
    fn add_failed(&mut self, Gap { member, failure, held_age }: &Gap) -> bool {
        let has_room = self.size < DETAILED_WARNINGS_SIZE;
        if has_room {
            let failed = self.details.failed.push_mut(FailedMember {
                member: member.to_string(),
                cause: Some(failure.cause.name().into()),
                message: failure.to_string(),
                held_age: held_age.map(duration::age),
            });
            self.size += failed.warning().len();
        }
        has_room
    }

    fn add(&mut self, remark: String) -> bool {
        let has_room = self.size < DETAILED_WARNINGS_SIZE;
        if has_room {
            self.size += self.details.remarks.push_mut(remark).len();
        }
        has_room
    }

    fn name_others(&mut self, state: &str, members: &[&Arc<str>]) {
        if !members.is_empty() {
            let names = list_within(members.iter(), ", ", NAME_LIST_SIZE);
            self.details.remarks.push(format!("more members are {state}: {names}"));
        }
    }
}
