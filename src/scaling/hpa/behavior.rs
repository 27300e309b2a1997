//! An HPA's `behavior`, with the controller's defaults.

use std::time::Duration;

use k8s_openapi::api::autoscaling::v2::{HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscalerBehavior};

use crate::base::quantity::Quantity;

const TOLERANCE: f64 = 0.1;
const SCALE_DOWN_WINDOW: Duration = Duration::from_mins(5);
const POLICY_PERIOD: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq)]
pub struct Behavior {
    pub tolerance: Tolerance,
    /// For so long, the highest recommendation stands in the way of a lower count.
    pub down_window: Duration,
    pub(super) up_window: Duration,
    /// For scaling down, and up. An HPA with no `behavior` at all has a simpler limit.
    pub(super) rates: Option<[Rate; 2]>,
}

/// How far a value may be from its target, as a share of that, before the count changes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub down: f64,
    pub up: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rate {
    /// None if scaling is disabled.
    pub policies: Vec<Policy>,
    /// The policy that allows the least change wins, and not the one that allows the most.
    pub takes_least: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Policy {
    pub is_percent: bool,
    pub value: i32,
    pub period: Duration,
}

impl Default for Tolerance {
    fn default() -> Self {
        Self { down: TOLERANCE, up: TOLERANCE }
    }
}

impl Tolerance {
    pub fn allows(self, ratio: f64) -> bool {
        (1.0 - self.down..=1.0 + self.up).contains(&ratio)
    }
}

impl Default for Behavior {
    fn default() -> Self {
        Self {
            tolerance: Tolerance::default(),
            down_window: SCALE_DOWN_WINDOW,
            up_window: Duration::ZERO,
            rates: None,
        }
    }
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.unsigned_abs().into())
}

impl Rate {
    fn of(rules: &HPAScalingRules, usual: &[(bool, i32)]) -> Self {
        let given = |policy: &HPAScalingPolicy| Policy {
            is_percent: policy.type_ == "Percent",
            value: policy.value,
            period: seconds(policy.period_seconds),
        };
        let select = rules.select_policy.as_deref();
        let policies = match &rules.policies {
            _ if select == Some("Disabled") => Vec::new(),
            Some(policies) => policies.iter().map(given).collect(),
            None => usual
                .iter()
                .map(|&(is_percent, value)| Policy { is_percent, value, period: POLICY_PERIOD })
                .collect(),
        };
        Self { policies, takes_least: select == Some("Min") }
    }
}

impl From<&HorizontalPodAutoscalerBehavior> for Behavior {
    fn from(behavior: &HorizontalPodAutoscalerBehavior) -> Self {
        let [down, up] =
            [&behavior.scale_down, &behavior.scale_up].map(|rules| rules.clone().unwrap_or_default());
        let tolerance = |rules: &HPAScalingRules| {
            let given = rules.tolerance.as_ref().and_then(|given| given.0.parse::<Quantity>().ok());
            given.map_or(TOLERANCE, |given| given.nanos() as f64 / 1e9)
        };
        Self {
            tolerance: Tolerance { down: tolerance(&down), up: tolerance(&up) },
            down_window: down.stabilization_window_seconds.map_or(SCALE_DOWN_WINDOW, seconds),
            up_window: up.stabilization_window_seconds.map(seconds).unwrap_or_default(),
            rates: Some([Rate::of(&down, &[(true, 100)]), Rate::of(&up, &[(true, 100), (false, 4)])]),
        }
    }
}
