//! Under `Floor`, a member keeps its own autoscaler, and its share is written as that one's minimum.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Found, Member, Observed, Rival, Rule};

/// The bounds of a member's own autoscaler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The minimum that it has, or the one that we are writing.
    pub minimum: u32,
    /// The one that it would have without us.
    pub own_minimum: u32,
    pub maximum: u32,
    /// Its marks say whose minimum it has, and what its own is.
    pub is_marked: bool,
}

/// An HPA or a ScaledObject in a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnAutoscaler {
    pub is_scaled_object: bool,
    pub name: Arc<str>,
    /// Or why it would not keep to a minimum.
    pub bounds: Result<Bounds, &'static str>,
}

impl OwnAutoscaler {
    pub fn describe(&self) -> String {
        format!("{} {}", if self.is_scaled_object { "ScaledObject" } else { "HPA" }, self.name)
    }
}

impl Member {
    /// Its autoscaler is then no rival, and that one's bounds are its floor and cap.
    #[must_use]
    pub fn under_floor(mut self) -> Self {
        let Observed::Found(found) = &mut self.observed else { return self };
        let Some(Rival::Autoscaler(own)) = &found.rival else { return self };
        let bounds = own.bounds.and_then(|bounds| match found.replicas {
            0 if !own.is_scaled_object && bounds.own_minimum > 0 => {
                Err("is switched off while the target has 0 replicas")
            }
            _ => Ok(bounds),
        });
        match bounds {
            Ok(bounds) => {
                let rule = self.constraints.rule;
                let cap = rule.cap.min(bounds.maximum).max(bounds.own_minimum);
                self.constraints.rule =
                    Rule { floor: rule.floor.clamp(bounds.own_minimum, cap), cap, ..rule };
                (found.rival, found.claimed_by, found.bounds) = (None, None, Some(bounds));
            }
            Err(why) => found.rival = Some(Rival::Unbound(own.clone(), why)),
        }
        self
    }
}

impl Found {
    /// The count that we set: the target's, or its autoscaler's minimum.
    pub(super) fn setting(&self) -> u32 {
        self.bounds.map_or(self.replicas, |bounds| bounds.minimum)
    }

    /// What to set for this share.
    pub(super) fn setting_for(&self, share: u32) -> u32 {
        self.bounds.map_or(share, |bounds| share.max(bounds.own_minimum))
    }

    /// Pods beyond a minimum may go at any time, so no move relies on them.
    pub(super) fn as_set(&self) -> Cow<'_, Self> {
        if self.bounds.is_none() {
            return Cow::Borrowed(self);
        }
        Cow::Owned(Self { replicas: self.setting(), ..self.clone() })
    }
}
