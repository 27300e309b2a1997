//! Whether the hub passes requests on to the server.

use futures::future::join_all;
use serde_json::Value;

use super::{Check, Finding, Subject};
use crate::admin::remote::{items, text};
use crate::cluster::objects::Collection;
use crate::model::query::{Api, encode_path};

const CHECK: Check = Check::ApiServices;

pub async fn list(subject: &Subject<'_>) -> anyhow::Result<Vec<Value>> {
    subject.hub.list(&Collection::new("apiregistration.k8s.io/v1", None, "apiservices")).await
}

pub fn ours(subject: &Subject<'_>, all: &[Value]) -> Vec<Value> {
    all.iter().filter(|api| owner(api) == own_service(subject)).cloned().collect()
}

fn own_service(subject: &Subject<'_>) -> String {
    format!("{}/{}", subject.installation.namespace, subject.name)
}

fn owner(api: &Value) -> String {
    let service = &api["spec"]["service"];
    format!("{}/{}", text(&service["namespace"]), text(&service["name"]))
}

fn availability(api: &Value) -> &Value {
    items(&api["status"]["conditions"]).iter().find(|one| one["type"] == "Available").unwrap_or(&Value::Null)
}

pub fn is_available(api: &Value) -> bool {
    availability(api)["status"] == "True"
}

pub async fn check(subject: &Subject<'_>, all: &[Value]) -> Vec<Finding> {
    let (ours, service) = (ours(subject, all), own_service(subject));
    let mut findings = join_all(ours.iter().map(|api| probe(subject, api))).await;
    if ours.is_empty() {
        let elsewhere =
            all.iter().map(|api| &api["spec"]["service"]).find(|other| other["name"] == subject.name);
        let remedy =
            elsewhere.map_or("Install the chart, with its apiServices switched on.".into(), |other| {
                format!(
                    "Run doctor with --namespace={}, where there is an installation.",
                    text(&other["namespace"])
                )
            });
        findings.push(CHECK.failed(format!("no APIService points at the Service {service}"), remedy));
    } else if ours.iter().all(|api| Api::of_group(text(&api["spec"]["group"])).is_none()) {
        findings.push(CHECK.warning(
            "no metrics API is registered, so HPAs cannot ask the server",
            "Switch on apiServices.custom in the chart, with takeOver if another adapter has it.",
        ));
    }
    let shares_group = |other: &&Value| ours.iter().any(|api| api["spec"]["group"] == other["spec"]["group"]);
    for other in all.iter().filter(shares_group).filter(|other| owner(other) != service) {
        let name = text(&other["metadata"]["name"]);
        findings.push(CHECK.failed(
            format!("{name} is served by {}, so HPAs may read that in place of the fleet", owner(other)),
            format!("Run `kubectl delete apiservice {name}`, and stop its installer from making it again."),
        ));
    }
    findings
}

/// The hub's own probe verifies no certificate, so an APIService that is Available must still be tried.
async fn probe(subject: &Subject<'_>, api: &Value) -> Finding {
    let (name, spec) = (text(&api["metadata"]["name"]), &api["spec"]);
    let is_off = |api: Api| !subject.installation.values("apis").iter().any(|on| on == api.name());
    if let Some(off) = Api::of_group(text(&spec["group"])).filter(|api| is_off(*api)) {
        return CHECK.failed(
            format!("{name} is registered, but the server's --apis leaves it out"),
            format!("Add {} to --apis, or delete the APIService.", off.name()),
        );
    }
    if !is_available(api) {
        let condition = availability(api);
        let remedy = match text(&condition["reason"]) {
            "ServiceNotFound" | "ServicePortError" => {
                "Apply the chart again, to restore the Service and its port."
            }
            "EndpointsNotFound" | "MissingEndpoints" => "Get a pod ready. Errors at start-up are in its log.",
            _ => {
                "Let the hub's API server reach the pods' secure port. Look at NetworkPolicies and firewalls."
            }
        };
        return CHECK.failed(format!("{name} is not available: {}", text(&condition["message"])), remedy);
    }
    match subject.hub.read(&encode_path(&["apis", text(&spec["group"]), text(&spec["version"])])).await {
        Err(failure) if failure.to_string().contains("x509") => CHECK.failed(
            format!("the hub does not trust the server for {name}: {failure}"),
            "Give the pods a valid certificate for the Service's name, and put its CA in the APIService's caBundle.",
        ),
        Err(failure) => CHECK.failed(
            format!("{name} does not answer through the hub: {failure}"),
            "Read the server's log. A 401 means that it does not trust the hub's front proxy.",
        ),
        Ok(_) if spec["insecureSkipTLSVerify"] == true => CHECK.warning(
            format!("{name} answers, but the hub does not verify who answers"),
            "Replace its insecureSkipTLSVerify with a caBundle.",
        ),
        Ok(_) => CHECK.passed(format!("{name} answers through the hub")),
    }
}
