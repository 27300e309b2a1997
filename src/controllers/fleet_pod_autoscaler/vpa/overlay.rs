//! A three-way merge of a VPA's spec: the live one, the one that we last applied, and the one that we want.

use serde_json::Value;

use crate::base::quantity::Quantity;

/// Fields that hold a quantity, or a map of them. Elsewhere `1e3` and `1k` are two names.
const QUANTITIES: [&str; 5] = ["minAllowed", "maxAllowed", "oomBumpUpRatio", "oomMinBumpUp", "quantity"];
/// The one list whose entries have names.
const POLICIES: &str = "containerPolicies";
/// The one list that means something else when it is empty than when it is absent.
const KEPT_WHEN_EMPTY: &str = "controlledResources";

/// Others' fields stay, and so does the live spelling of an equal value. So the result is `live` if nothing is to do.
pub(super) fn overlay(live: &Value, applied: &Value, wanted: &Value) -> Value {
    merge("", false, live, applied, wanted)
}

/// Null stands for a field that is absent.
fn merge(field: &str, is_quantity: bool, live: &Value, applied: &Value, wanted: &Value) -> Value {
    let is_quantity = is_quantity || QUANTITIES.contains(&field);
    let merged = match (live, applied, wanted) {
        (_, Value::Null, Value::Null) => return live.clone(),
        (_, _, Value::Object(_)) | (Value::Object(_), Value::Object(_), Value::Null) => {
            let keys =
                [live, wanted].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
            let fields = keys
                .map(|key| (key.clone(), merge(key, is_quantity, &live[key], &applied[key], &wanted[key])));
            fields.filter(|(_, value)| !value.is_null()).collect()
        }
        _ if field == POLICIES => merge_policies(live, applied, wanted),
        _ if is_quantity && amount(live).is_some() && amount(live) == amount(wanted) => live.clone(),
        _ => wanted.clone(),
    };
    // Go clients drop what is empty.
    match (is_empty(&merged) && field != KEPT_WHEN_EMPTY, is_empty(live)) {
        (true, true) => live.clone(),
        (true, false) => Value::Null,
        (false, _) => merged,
    }
}

/// A policy that we no longer want goes whole.
fn merge_policies(live: &Value, applied: &Value, wanted: &Value) -> Value {
    fn entries(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    fn namesake<'a>(list: &'a Value, of: &Value) -> &'a Value {
        entries(list).find(|entry| entry["containerName"] == of["containerName"]).unwrap_or(&Value::Null)
    }
    let kept = entries(live).filter_map(|entry| match (namesake(applied, entry), namesake(wanted, entry)) {
        (Value::Object(_), Value::Null) => None,
        (applied, wanted) => Some(overlay(entry, applied, wanted)),
    });
    kept.chain(entries(wanted).filter(|entry| namesake(live, entry).is_null()).cloned()).collect()
}

fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(serde_json::Map::is_empty)
}

fn amount(value: &Value) -> Option<i128> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.parse().ok().map(Quantity::nanos)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policies(list: &Value) -> Value {
        json!({"resourcePolicy": {"containerPolicies": list}})
    }

    #[test]
    fn what_go_clients_and_admission_make_of_a_spec_is_no_difference() {
        let main = |least: Value| policies(&json!([{"containerName": "main", "minAllowed": least}]));
        for (wanted, live) in [
            (main(json!({"cpu": "0.5", "memory": "1024Mi"})), main(json!({"cpu": "500m", "memory": "1Gi"}))),
            (main(json!({"cpu": 2})), main(json!({"cpu": "2"}))),
            (main(json!({})), policies(&json!([{"containerName": "main", "mode": "Auto"}]))),
            (policies(&json!([])), json!({"resourcePolicy": {}})),
            (
                json!({"a": 1, "resourcePolicy": {}}),
                json!({"a": 1, "recommenders": [{"name": "x"}], "startupBoost": {}}),
            ),
            (
                policies(&json!([{"containerName": "a"}, {"containerName": "b"}])),
                policies(
                    &json!([{"containerName": "b"}, {"containerName": "sidecar"}, {"containerName": "a"}]),
                ),
            ),
        ] {
            assert_eq!(overlay(&live, &wanted, &wanted), live, "{wanted}");
        }
    }

    #[test]
    fn drift_is_undone() {
        let controlled = policies(&json!([{"containerName": "a", "controlledResources": []}]));
        let least = |cpu| policies(&json!([{"containerName": "a", "minAllowed": {"cpu": cpu}}]));
        for (wanted, live) in [
            (json!({"targetRef": {"name": "1k"}}), json!({"targetRef": {"name": "1e3"}})),
            (json!({"updatePolicy": {"updateMode": "Off"}}), json!({})),
            (controlled, policies(&json!([{"containerName": "a"}]))),
            (least("0.5"), least("501m")),
            (least("0.5"), json!({"resourcePolicy": "nonsense"})),
        ] {
            assert_eq!(overlay(&live, &wanted, &wanted), wanted, "{live}");
        }
    }

    #[test]
    fn what_we_no_longer_want_goes_and_what_others_added_stays() {
        let applied = json!({"updatePolicy": {"updateMode": "Initial", "minReplicas": 2},
                             "resourcePolicy": {"containerPolicies": [{"containerName": "a", "mode": "Off"}]}});
        let wanted = json!({"updatePolicy": {"updateMode": "Off"}});
        assert_eq!(overlay(&applied, &applied, &wanted), wanted);

        let mut live = applied.clone();
        live["updatePolicy"]["evictAfterOOMSeconds"] = 5.into();
        live["resourcePolicy"]["containerPolicies"]
            .as_array_mut()
            .unwrap()
            .push(json!({"containerName": "sidecar"}));
        let mut kept = policies(&json!([{"containerName": "sidecar"}]));
        kept["updatePolicy"] = json!({"updateMode": "Off", "evictAfterOOMSeconds": 5});
        assert_eq!(overlay(&live, &applied, &wanted), kept);
    }
}
