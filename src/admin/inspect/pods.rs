//! The hub's own pods, as its HPA controller sees them.

use k8s_openapi::api::core::v1::{Container, Pod};

use crate::base::quantity::Quantity;
use crate::scaling::hpa::calculator::{HubPod, Standing};

/// `usage` is the resource whose requests matter, and the container unless it is all of them.
pub(super) fn on_hub(pod: &Pod, usage: Option<&(String, Option<String>)>) -> HubPod {
    let status = pod.status.clone().unwrap_or_default();
    let phase = status.phase.as_deref().unwrap_or("Pending");
    let mut conditions = status.conditions.iter().flatten();
    let is_ready = phase == "Running" && conditions.any(|one| one.type_ == "Ready" && one.status == "True");
    let standing = match phase {
        _ if pod.metadata.deletion_timestamp.is_some() => Standing::Ignored,
        "Failed" => Standing::Ignored,
        "Pending" => Standing::Pending,
        _ if is_ready => Standing::Counted,
        _ => Standing::Warming,
    };
    let request = usage.and_then(|(resource, container)| request(pod, resource, container.as_deref()));
    HubPod { name: pod.metadata.name.clone().unwrap_or_default(), standing, is_ready, request }
}

fn request(pod: &Pod, resource: &str, container: Option<&str>) -> Option<Quantity> {
    let spec = pod.spec.as_ref()?;
    let is_sidecar = |init: &&Container| init.restart_policy.as_deref() == Some("Always");
    let all = spec.containers.iter().chain(spec.init_containers.iter().flatten().filter(is_sidecar));
    let wanted = all.filter(|one| container.is_none_or(|name| one.name == name));
    let requests = wanted.map(|one| one.resources.as_ref()?.requests.as_ref()?.get(resource)?.0.parse().ok());
    requests.reduce(|sum: Option<Quantity>, next| sum?.checked_add(next?).ok())?
}
