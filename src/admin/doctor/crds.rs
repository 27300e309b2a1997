//! Whether the hub has the kinds that the server reconciles, with all their fields.

use serde_json::Value;

use super::{Check, Finding, Subject};
use crate::admin::remote::{Reference, items, text};

const REMEDY: &str =
    "Upgrade the chart, or run `fleet-metrics crds | kubectl apply --server-side --force-conflicts -f -`.";

pub async fn check(Subject { hub, installation, .. }: &Subject<'_>) -> anyhow::Result<Vec<Finding>> {
    if !installation.is_found() {
        return Ok(vec![Check::Crds.skipped("the server's flags are not known")]);
    }
    let (controllers, mut findings) = (installation.controllers(), Vec::new());
    for wanted in serde_saphyr::from_multiple::<Value>(&crate::controllers::crds()?)? {
        let kind = text(&wanted["spec"]["names"]["kind"]);
        if !controllers.iter().any(|name| name.replace('-', "").eq_ignore_ascii_case(kind)) {
            continue;
        }
        let Some(found) = hub.get(&Reference::of(&wanted)).await? else {
            findings.push(
                Check::Crds.failed(format!("{kind} is not installed, though its controller is on"), REMEDY),
            );
            continue;
        };
        let wanted = &wanted["spec"]["versions"][0];
        let found =
            items(&found["spec"]["versions"]).iter().find(|version| version["name"] == wanted["name"]);
        let schema = |version: &Value| version["schema"]["openAPIV3Schema"].clone();
        findings.push(match lacking(&schema(wanted), &found.map(schema).unwrap_or_default()) {
            Some(field) => Check::Crds
                .warning(format!("{kind} is out of date, so the hub drops its field {field}"), REMEDY),
            None => Check::Crds.passed(format!("{kind} is installed")),
        });
    }
    Ok(findings)
}

/// The path of the first field that only `wanted` has.
fn lacking(wanted: &Value, found: &Value) -> Option<String> {
    if let Some(element) = wanted.get("items") {
        return lacking(element, &found["items"]);
    }
    wanted["properties"].as_object()?.iter().find_map(|(name, field)| match found["properties"].get(name) {
        Some(theirs) => lacking(field, theirs).map(|rest| format!("{name}.{rest}")),
        None => Some(name.clone()),
    })
}
