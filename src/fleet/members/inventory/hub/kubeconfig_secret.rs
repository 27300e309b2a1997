//! Secrets that each hold a kubeconfig. Its current context is the member.

use anyhow::Context;

use super::secrets::{Format, Secret};
use crate::cluster::kubeconfig::{Guard, Kubeconfig};
use crate::cluster::objects::Collection;
use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::members::inventory::spec::EXTENSION;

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

pub(super) fn with_kubeconfig(
    member: MemberSpec,
    secret: &Secret,
    keys: &[&str],
    guard: &Guard,
) -> MemberSpec {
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
