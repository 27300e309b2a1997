//! A workload's pods in one cluster, sorted as the HPA sorts them and added up. Amounts are in thousandths.

use std::ops::Add;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Answer, Items};
use crate::base::timestamp::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct Load {
    pub counted: Group,
    /// That of the counted pods.
    pub usage: i128,
    pub unready: Group,
    /// Those that have no sample.
    pub missing: Group,
    /// Pods that nothing is known of, and that are taken to be at the target.
    pub assumed: i128,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Group {
    pub pods: i128,
    pub requests: i128,
}

impl Add for Group {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { pods: self.pods + other.pods, requests: self.requests + other.requests }
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            counted: self.counted + other.counted,
            usage: self.usage + other.usage,
            unready: self.unready + other.unready,
            missing: self.missing + other.missing,
            assumed: self.assumed + other.assumed,
        }
    }
}

impl Load {
    /// Whatever their state.
    pub fn all(self) -> Group {
        self.counted + self.unready + self.missing
    }

    /// As an answer, so that it is held and shared like any other.
    pub fn measured_at(self, at: Timestamp) -> Arc<Answer> {
        Arc::new(Answer { items: Items::Load(Box::new((self, at))), ..Answer::default() })
    }

    /// One that was stored may hold anything, so its amounts are made small enough to be multiplied.
    #[must_use]
    pub fn bounded(self) -> Self {
        let (count, amount) = (|pods: i128| pods.clamp(0, 1 << 24), |amount: i128| amount.clamp(0, 1 << 72));
        let group = |Group { pods, requests }| Group { pods: count(pods), requests: amount(requests) };
        Self {
            counted: group(self.counted),
            usage: amount(self.usage),
            unready: group(self.unready),
            missing: group(self.missing),
            assumed: count(self.assumed),
        }
    }
}
