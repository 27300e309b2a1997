//! What a member says to a query: an [`Answer`] that has been checked, or a [`Failure`]. Nothing here does I/O.

pub mod absence;
pub mod catalog;
pub mod custom;
mod details;
mod encode;
pub mod external;
mod failure;
mod json;
mod labels;
mod load;
pub mod resource;
pub mod warning;

use http::HeaderName;

pub use details::{DETAILS_HEADER, Details, FailedMember, SomeMembers};
pub use failure::{Cause, Failure};
pub use json::status_message;
pub use labels::Labels;
pub use load::{Group, Load};

use crate::base::timestamp::Timestamp;
use crate::model::query::{MemberQuery, Target};

/// On every reply of ours from a metrics API, so that a hub above knows us for a hub.
pub const COVERAGE_HEADER: HeaderName = HeaderName::from_static("fleetmetrics-answer");

/// On our answers: the merge rule that was applied.
pub const RULE_HEADER: HeaderName = HeaderName::from_static("fleetmetrics-merge");

/// How much of the fleet is in an answer. The worse sorts last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coverage {
    #[default]
    Whole,
    Held,
    Short,
}

impl Coverage {
    pub fn name(self) -> &'static str {
        match self {
            Self::Whole => "whole",
            Self::Held => "held",
            Self::Short => "short",
        }
    }

    /// What is not known to be better counts as short.
    pub fn from_name(name: &[u8]) -> Self {
        [Self::Whole, Self::Held]
            .into_iter()
            .find(|known| known.name().as_bytes() == name)
            .unwrap_or(Self::Short)
    }
}

#[derive(Debug, Default)]
pub struct Answer {
    pub items: Items,
    /// What a nested hub says of its own members.
    pub coverage: Coverage,
    pub warnings: Vec<String>,
}

#[derive(Debug, Default)]
pub enum Items {
    /// A 404: the member has no such metric or object.
    #[default]
    NotFound,
    Custom(custom::List),
    External(json::List<external::Item>),
    Resource(json::List<resource::Item>),
    /// What we have worked out of a member's pods, and when. It is pooled before anyone gets it.
    Load(Box<(Load, Timestamp)>),
}

impl Items {
    /// Reads the body of a 200, into at most about `max_weight` bytes of memory.
    pub fn parse(member_query: &MemberQuery, body: &[u8], max_weight: usize) -> Result<Self, Failure> {
        match &member_query.target {
            Target::Custom(target) => {
                custom::parse(target, member_query.nested_rule, body, max_weight).map(Self::Custom)
            }
            Target::External(target) => external::parse(target, body, max_weight).map(Self::External),
            Target::Resource(target) => resource::parse(target, body, max_weight).map(Self::Resource),
        }
    }

    pub fn custom(&self) -> impl Iterator<Item = custom::Item<'_>> {
        let list = if let Self::Custom(list) = self { Some(list) } else { None };
        list.into_iter().flat_map(custom::List::iter)
    }

    pub fn external(&self) -> &[external::Item] {
        if let Self::External(list) = self { &list.items } else { &[] }
    }

    pub fn resource(&self) -> &[resource::Item] {
        if let Self::Resource(list) = self { &list.items } else { &[] }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Custom(list) => list.len(),
            Self::Load(_) => 1,
            _ => self.external().len() + self.resource().len(),
        }
    }

    pub fn load(&self) -> Option<(Load, Timestamp)> {
        if let Self::Load(load) = self { Some(**load) } else { None }
    }

    /// Those of custom or external metrics.
    pub fn samples(&self) -> impl Iterator<Item = Sample> {
        self.custom().map(custom::Item::sample).chain(self.external().iter().map(|item| item.sample))
    }

    pub fn timestamps(&self) -> impl Iterator<Item = Option<Timestamp>> {
        self.samples().map(|sample| sample.timestamp).chain(self.resource().iter().map(|item| item.timestamp))
    }

    fn weight(&self) -> usize {
        match self {
            Self::NotFound => 0,
            Self::Load(load) => size_of_val(&**load),
            Self::Custom(list) => list.weight(),
            Self::External(list) => list.weight,
            Self::Resource(list) => list.weight,
        }
    }
}

impl Answer {
    /// Roughly the bytes it takes in memory.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.items.weight() + self.warnings.iter().map(String::len).sum::<usize>()
    }
}

/// A value and when it was measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub value: crate::base::quantity::Quantity,
    pub timestamp: Option<Timestamp>,
    pub window_seconds: Option<i64>,
}
