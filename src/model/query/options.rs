//! The reserved labels through which a query chooses its own merge rule, failure policy, expectation and members.

use std::collections::BTreeMap;
use std::str::FromStr;

use super::QueryError;
use crate::base::label;
use crate::base::selector::{Requirement, Selector};
use crate::base::text::quoted;

pub const MERGE_LABEL: &str = "fleetmetrics.dev/merge";
pub const ON_FAILURE_LABEL: &str = "fleetmetrics.dev/on-failure";
pub const EXPECT_LABEL: &str = "fleetmetrics.dev/expect";
/// How a nested hub is told what to expect. As a label it would be the caller's choice, and override that hub's flags.
pub(super) const EXPECT_PARAMETER: &str = "fleetmetricsExpect";
/// How a nested hub is told that we add up the items of a list, so that it holds them as it does a total.
pub(super) const TOTAL_PARAMETER: &str = "fleetmetricsTotal";
/// How `explain` asks for what the hub's HPA controller gets.
pub const AS_HPA_PARAMETER: &str = "fleetmetricsAsHPA";
/// Only for a FleetWorkload's metrics of resources.
pub const CONTAINER_LABEL: &str = "fleetmetrics.dev/container";
pub const MEMBER_LABEL: &str = "fleetmetrics.dev/member";
/// Only in replies.
pub const STATE_LABEL: &str = "fleetmetrics.dev/state";
/// Only in replies, on an item from a hub of hubs: the member of the lowest hub that it came from.
pub const ORIGIN_LABEL: &str = "fleetmetrics.dev/origin";
const MEMBER_LABEL_PREFIX: &str = "member.fleetmetrics.dev/";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MergeRule {
    #[default]
    Sum,
    Avg,
    Max,
    Min,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnFailure {
    #[default]
    Hold,
    Skip,
    Fail,
}

/// Which members have failed if they have no value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expect {
    /// Those that have had one lately.
    #[default]
    Recent,
    All,
    None,
}

impl Expect {
    pub const ALL: [Self; 3] = [Self::Recent, Self::All, Self::None];

    pub fn name(self) -> &'static str {
        match self {
            Self::Recent => "recent",
            Self::All => "all",
            Self::None => "none",
        }
    }
}

impl MergeRule {
    pub const ALL: [Self; 5] = [Self::Sum, Self::Avg, Self::Max, Self::Min, Self::None];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Max => "max",
            Self::Min => "min",
            Self::None => "none",
        }
    }

    /// Unmerged items count too, since whoever reads them may add them up.
    pub fn adds_up(self) -> bool {
        matches!(self, Self::Sum | Self::None)
    }
}

impl OnFailure {
    pub const ALL: [Self; 3] = [Self::Hold, Self::Skip, Self::Fail];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hold => "hold",
            Self::Skip => "skip",
            Self::Fail => "fail",
        }
    }

    /// What stands in for a failed member, given its last good answer.
    pub fn stand_in<T>(self, held: Option<T>) -> Option<T> {
        held.filter(|_| self == Self::Hold)
    }
}

impl FromStr for MergeRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        by_name(Self::ALL, Self::name, text)
    }
}

impl FromStr for OnFailure {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        by_name(Self::ALL, Self::name, text)
    }
}

impl FromStr for Expect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        by_name(Self::ALL, Self::name, text)
    }
}

fn by_name<T: Copy, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
    text: &str,
) -> Result<T, String> {
    let found = all.into_iter().find(|value| name(*value) == text);
    found.ok_or_else(|| format!("{} is not one of {}", quoted(text), all.map(name).join(", ")))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub merge: Option<MergeRule>,
    pub on_failure: Option<OnFailure>,
    pub expect: Option<Expect>,
    /// What a hub above expects.
    pub inherited_expect: Option<Expect>,
    /// Whoever asks adds up the items of a list.
    pub is_added_up: bool,
    pub members: MemberFilter,
    pub container: Option<Container>,
    /// It is for the hub's own pods alone.
    pub is_for_hub: bool,
}

/// A container's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Container(pub String);

impl FromStr for Container {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        label::is_namespace(text)
            .then(|| Self(text.into()))
            .ok_or_else(|| format!("{} is no container's name", quoted(text)))
    }
}

impl Options {
    /// The whole domain is ours, so that a misspelt option is refused and not sent to members.
    pub fn is_reserved(key: &str) -> bool {
        key.starts_with("fleetmetrics.dev/") || key.contains(".fleetmetrics.dev/")
    }

    pub(super) fn take_from(selector: &mut Selector) -> Result<Self, QueryError> {
        let mut options = Self::default();
        for requirement in selector.take(Self::is_reserved) {
            let key = requirement.key.clone();
            options.apply(requirement).map_err(|cause| QueryError::Invalid(format!("{key}: {cause}")))?;
        }
        Ok(options)
    }

    fn apply(&mut self, requirement: Requirement) -> Result<(), String> {
        match requirement.key.as_str() {
            MERGE_LABEL => return set_once(&mut self.merge, &requirement),
            ON_FAILURE_LABEL => return set_once(&mut self.on_failure, &requirement),
            EXPECT_LABEL => return set_once(&mut self.expect, &requirement),
            CONTAINER_LABEL => return set_once(&mut self.container, &requirement),
            MEMBER_LABEL => self.members.by_name.push(requirement),
            other => {
                let key = other.strip_prefix(MEMBER_LABEL_PREFIX).map(str::to_owned).ok_or_else(|| {
                    let known = [
                        MERGE_LABEL,
                        ON_FAILURE_LABEL,
                        EXPECT_LABEL,
                        CONTAINER_LABEL,
                        MEMBER_LABEL,
                        MEMBER_LABEL_PREFIX,
                    ]
                    .join(", ");
                    format!("no such option; there are {known}KEY")
                })?;
                self.members.by_label.push(Requirement { key, ..requirement });
            }
        }
        Ok(())
    }
}

fn set_once<T: FromStr<Err = String> + PartialEq>(
    slot: &mut Option<T>,
    given: &Requirement,
) -> Result<(), String> {
    let value = given.exact_value().ok_or("takes exactly one value, after =")?.parse()?;
    if slot.as_ref().is_some_and(|earlier| *earlier != value) {
        return Err("given twice, with different values".into());
    }
    *slot = Some(value);
    Ok(())
}

/// Which members a query wants. The default wants all.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MemberFilter {
    by_name: Vec<Requirement>,
    by_label: Vec<Requirement>,
}

impl MemberFilter {
    /// For a selector on members' labels, in which `fleetmetrics.dev/member` stands for the name.
    pub fn by_labels(selector: &Selector) -> Self {
        let (by_name, by_label) =
            selector.requirements().iter().cloned().partition(|wanted| wanted.key == MEMBER_LABEL);
        Self { by_name, by_label }
    }

    /// `None` if there are no names.
    pub fn by_names<'a>(names: impl Iterator<Item = &'a str>) -> Option<Self> {
        let names = Some(names.collect::<Vec<_>>().join(",")).filter(|names| !names.is_empty())?;
        Some(Self::by_labels(&format!("{MEMBER_LABEL} in ({names})").parse().ok()?))
    }

    pub fn is_empty(&self) -> bool {
        self.by_name.is_empty() && self.by_label.is_empty()
    }

    /// Whether a member that we know nothing of could be wanted: yes, unless those that are wanted are all known.
    pub fn may_want_unknown(&self, is_known: impl Fn(&str) -> bool) -> bool {
        let mut lists = self.by_name.iter().filter(|wanted| wanted.is_list_of_values());
        !lists.any(|wanted| wanted.values.iter().all(|name| is_known(name)))
    }

    /// Every name in it, whether it asks for that member or for the others.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.iter().flat_map(|wanted| &wanted.values).map(String::as_str)
    }

    /// For a member whose labels are not known. `None` if it hangs on those.
    pub fn selects_by_name(&self, name: &str) -> Option<bool> {
        let fits = self.by_name.iter().all(|wanted| wanted.matches(std::iter::once(name)));
        (!fits || self.by_label.is_empty()).then_some(fits)
    }

    /// The members that it asks for by name, with `=` or `in`.
    pub fn named(&self) -> impl Iterator<Item = &str> {
        let names =
            self.by_name.iter().find(|wanted| wanted.is_list_of_values()).map(|wanted| &wanted.values);
        let is_wanted =
            |name: &&str| self.by_name.iter().all(|wanted| wanted.matches(std::iter::once(*name)));
        names.into_iter().flatten().map(String::as_str).filter(is_wanted)
    }

    /// A member's value of a label, by the name that a selector would give it.
    pub fn label_of<'a>(labels: &'a BTreeMap<String, String>, name: &str) -> Option<&'a str> {
        label_values(labels, name).next()
    }

    /// Whether a cluster is wanted, given the name and labels of each entry that leads to it.
    pub fn selects<'a>(
        &self,
        entries: &(impl Iterator<Item = (&'a str, &'a BTreeMap<String, String>)> + Clone),
    ) -> bool {
        self.by_name.iter().all(|wanted| wanted.matches(entries.clone().map(|(name, _)| name)))
            && self.by_label.iter().all(|wanted| {
                wanted.matches(entries.clone().flat_map(|(_, labels)| label_values(labels, &wanted.key)))
            })
    }
}

/// A key cannot have two prefixes, so `region` also stands for `topology.kubernetes.io/region`.
fn label_values<'a>(labels: &'a BTreeMap<String, String>, name: &str) -> impl Iterator<Item = &'a str> {
    let is_exact = labels.contains_key(name);
    let is_wanted =
        move |key: &str| if is_exact { key == name } else { key.rsplit('/').next() == Some(name) };
    labels.iter().filter(move |(key, _)| is_wanted(key)).map(|(_, value)| value.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_chosen_by_any_of_their_names_and_labels() {
        let labels = [("a.io/region", "eu"), ("a.io/tier", "gold"), ("tier", "tin")];
        let (labels, none) = (labels.map(|(k, v)| (k.to_owned(), v.to_owned())).into(), BTreeMap::new());
        for (selector, want) in [
            ("fleetmetrics.dev/member=alias", true),
            ("fleetmetrics.dev/member!=alias", false),
            ("fleetmetrics.dev/member notin (west)", true),
            ("member.fleetmetrics.dev/region=eu", true),
            ("member.fleetmetrics.dev/tier=gold", false),
            ("!member.fleetmetrics.dev/region", false),
        ] {
            let options = Options::take_from(&mut selector.parse().unwrap()).unwrap();
            assert_eq!(
                options.members.selects(&[("east", &labels), ("alias", &none)].into_iter()),
                want,
                "{selector}"
            );
        }
    }
}
