//! The conditions in every kind's status.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::timestamp::Timestamp;

pub const READY: &str = "Ready";
pub const STARTING: &str = "Starting";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Truth {
    True,
    False,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: Truth,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default)]
    pub message: String,
    #[schemars(extend("format" = "date-time"))]
    pub last_transition_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy)]
pub enum Convention {
    /// The time moves when the status changes.
    Kubernetes { generation: Option<i64> },
    /// The time moves when any field changes.
    Knative,
}

pub fn find<'a>(conditions: &'a [Condition], r#type: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.r#type == r#type)
}

impl Condition {
    pub fn new(r#type: &str, status: Truth, reason: &str, message: &str) -> Self {
        Self {
            r#type: r#type.into(),
            status,
            reason: reason.into(),
            message: message.into(),
            last_transition_time: Some(Timestamp::now().to_string()),
            observed_generation: None,
        }
    }

    /// Takes the place of its namesake among `old`.
    #[must_use]
    pub fn succeeding(mut self, old: &[Self], convention: Convention) -> Self {
        let unmoved = find(old, &self.r#type).filter(|old| match convention {
            Convention::Kubernetes { .. } => old.status == self.status,
            Convention::Knative => !self.is_news(std::slice::from_ref(old)) && old.message == self.message,
        });
        if let Some(time) = unmoved.and_then(|old| old.last_transition_time.clone()) {
            self.last_transition_time = Some(time);
        }
        if let Convention::Kubernetes { generation } = convention {
            self.observed_generation = generation;
        }
        self
    }

    /// Whether its status or reason differs from its namesake's among `old`.
    pub fn is_news(&self, old: &[Self]) -> bool {
        find(old, &self.r#type).is_none_or(|old| (old.status, &old.reason) != (self.status, &self.reason))
    }
}
