//! The flags that name a member and its hub.

use std::path::PathBuf;

use anyhow::Context;

use super::serve;
use crate::admin::remote::Remote;
use crate::admin::setup::{self, installation};
use crate::base::label;
use crate::cluster::http::Endpoint;
use crate::cluster::kubeconfig::Kubeconfig;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Flags {
    /// The member, in your kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// A kubeconfig of the member's own
    #[arg(long, value_name = "PATH")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    hub: HubFlags,
}

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct HubFlags {
    /// What HPAs and `kubectl get fleetmembers` call the member
    #[arg(value_parser = member_name)]
    name: String,
    /// The cluster that runs fleet-metrics [default: the current context]
    #[arg(long, value_name = "NAME")]
    hub_context: Option<String>,
    /// The kubeconfig that has the hub [default: KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "PATH")]
    hub_kubeconfig: Option<PathBuf>,
    /// The namespace of fleet-metrics on the hub
    #[arg(long, short, value_name = "NAME", default_value = installation::NAME, value_parser = namespace)]
    namespace: String,
    /// A Secret of many members that the server mounts
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    secret: Option<String>,
}

impl Flags {
    /// The current context is the hub, and is never taken for the member.
    pub fn parties(&self) -> anyhow::Result<setup::Parties> {
        let is_named = self.context.is_some() || self.kubeconfig.is_some();
        let member = is_named.then(|| endpoint(self.kubeconfig.as_ref(), self.context.as_deref()));
        Ok(self.hub.parties(member.transpose().context("the member's kubeconfig")?))
    }
}

impl HubFlags {
    pub fn parties(&self, member: Option<Endpoint>) -> setup::Parties {
        let hub = endpoint(self.hub_kubeconfig.as_ref(), self.hub_context.as_deref());
        setup::Parties {
            name: self.name.clone(),
            member,
            hub: hub
                .map(|hub| Remote::new("the hub", hub))
                .map_err(|why| format!("the hub's kubeconfig: {why:#}")),
            namespace: self.namespace.clone(),
            secret: self.secret.clone(),
            serve_flags: &serve::DEFINITION,
        }
    }
}

pub(super) fn endpoint(file: Option<&PathBuf>, context: Option<&str>) -> anyhow::Result<Endpoint> {
    let kubeconfig = Kubeconfig::of_user(file.map(PathBuf::as_path))?;
    anyhow::ensure!(!kubeconfig.is_empty(), "there is none, or it is empty: set KUBECONFIG");
    Ok(kubeconfig.access(context)?.endpoint)
}

fn member_name(text: &str) -> Result<String, &'static str> {
    (!text.is_empty() && label::is_value(text))
        .then(|| text.to_owned())
        .ok_or("the name must be a label value: up to 63 letters, digits and inner - _ .")
}

pub(super) fn namespace(text: &str) -> Result<String, &'static str> {
    label::is_namespace(text).then(|| text.to_owned()).ok_or("not a namespace's name")
}

pub(super) fn object_name(text: &str) -> Result<String, &'static str> {
    text.split('.').all(label::is_namespace).then(|| text.to_owned()).ok_or("not an object's name")
}
