//! The credentials that Kubernetes gives a pod.

use std::path::Path;

use anyhow::Context;

use crate::cluster::http::{Authorization, Endpoint, Material, Trust};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The cluster that we run in, if this is a pod with a service-account token.
pub fn in_cluster() -> anyhow::Result<Option<Endpoint>> {
    let file = |name| Path::new(SERVICE_ACCOUNT).join(name);
    let address =
        std::env::var("KUBERNETES_SERVICE_HOST").ok().zip(std::env::var("KUBERNETES_SERVICE_PORT").ok());
    let Some((host, port)) = address.filter(|_| file("token").exists()) else { return Ok(None) };
    let host = if host.contains(':') { format!("[{host}]") } else { host };
    Ok(Some(Endpoint {
        trust: Trust::Authority(Material::File(file("ca.crt"))),
        authorization: Some(Authorization::Bearer(Material::File(file("token")))),
        ..Endpoint::anonymous(format!("https://{host}:{port}").parse().context("KUBERNETES_SERVICE_HOST")?)
    }))
}

pub fn pod_namespace() -> Option<String> {
    let namespace = std::fs::read_to_string(Path::new(SERVICE_ACCOUNT).join("namespace")).ok()?;
    Some(namespace.trim().to_owned()).filter(|namespace| !namespace.is_empty())
}
