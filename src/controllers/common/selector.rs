//! A label selector in a spec.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::selector::Selector;

const LABEL_VALUE: &str = r"^([A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?)?$";
pub const LABEL_KEY: &str =
    r"^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$";

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    #[schemars(extend("maxProperties" = 32, "x-kubernetes-validations" = [
        {"rule": format!("self.all(key, key.matches(r'{LABEL_KEY}'))"), "message": "a key is no valid label key"},
    ]))]
    pub match_labels: Option<BTreeMap<String, LabelValue>>,
    #[schemars(length(max = 32))]
    pub match_expressions: Option<Vec<LabelRequirement>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
     "message": "In and NotIn take values; Exists and DoesNotExist take none"},
]))]
pub struct LabelRequirement {
    #[schemars(pattern(LABEL_KEY), length(max = 317))]
    pub key: String,
    #[schemars(length(max = 12), extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    pub operator: String,
    #[schemars(length(max = 64))]
    pub values: Option<Vec<LabelValue>>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct LabelValue(#[schemars(pattern(LABEL_VALUE), length(max = 63))] pub String);

/// The schema's rules for a selector that is sent to members' adapters.
pub fn no_reserved_keys() -> serde_json::Value {
    serde_json::json!([{
        "rule": "(!has(self.matchLabels) || self.matchLabels.all(key, !key.contains('fleetmetrics.dev/'))) \
                 && (!has(self.matchExpressions) || self.matchExpressions.all(e, !e.key.contains('fleetmetrics.dev/')))",
        "message": "fleetmetrics.dev labels cannot stand here: use merge, onFailure and memberSelector",
    }])
}

pub fn selector(labels: Option<&LabelSelector>) -> anyhow::Result<Selector> {
    Selector::from_object(serde_json::from_value(serde_json::to_value(labels.cloned().unwrap_or_default())?)?)
}
