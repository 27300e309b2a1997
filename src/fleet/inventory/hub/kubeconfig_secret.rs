//! The two sources whose Secrets each hold a kubeconfig. Its current context is the member.

use std::collections::BTreeMap;

use anyhow::Context;

use super::secrets::{Format, Secret};
use crate::cluster::kubeconfig::{Guard, Kubeconfig};
use crate::cluster::objects::Collection;
use crate::fleet::inventory::MemberSpec;
use crate::fleet::inventory::spec::EXTENSION;

const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";

pub struct KubeconfigSecrets {
    pub selector: String,
    pub guard: Guard,
}

impl Format for KubeconfigSecrets {
    const SOURCE: &'static str = "secrets";

    fn select(&self, secrets: Collection) -> Collection {
        secrets.with_labels(&self.selector)
    }

    fn complete(&self, member: MemberSpec, secret: &Secret) -> MemberSpec {
        with_kubeconfig(member, secret, &["kubeconfig", "value", "value.yaml"], &self.guard)
    }
}

pub struct ClusterApi(pub Guard);

impl Format for ClusterApi {
    const SOURCE: &'static str = "cluster-api";

    fn select(&self, secrets: Collection) -> Collection {
        secrets.with_labels(CLUSTER_NAME_LABEL).with_fields("type=cluster.x-k8s.io/secret")
    }

    /// A cluster's CA keys have the same label and type, so only the name tells them apart.
    fn name<'a>(&self, secret: &'a str, labels: &'a BTreeMap<String, String>) -> Option<&'a str> {
        secret
            .strip_suffix("-kubeconfig")
            .filter(|name| labels.get(CLUSTER_NAME_LABEL).is_some_and(|label| label == name))
    }

    fn complete(&self, member: MemberSpec, secret: &Secret) -> MemberSpec {
        with_kubeconfig(member, secret, &["value"], &self.0)
    }
}

fn with_kubeconfig(member: MemberSpec, secret: &Secret, keys: &[&str], guard: &Guard) -> MemberSpec {
    let complete = || {
        let key = keys.iter().find(|key| secret.data.contains_key(**key));
        let bytes =
            secret.bytes(key.with_context(|| format!("its Secret has no key {}", keys.join(" or ")))?)?;
        Ok(member.clone().with_context(Kubeconfig::parse_guarded(&bytes, guard)?.context(None)?))
    };
    complete().unwrap_or_else(|error| {
        // Our extension may be in there, with the name and labels that queries select it by.
        let is_misdescribed = keys
            .iter()
            .flat_map(|key| secret.bytes(key))
            .any(|bytes| String::from_utf8_lossy(&bytes).contains(EXTENSION));
        MemberSpec { is_misdescribed, ..member }.with_endpoint(Err(error))
    })
}
