//! `--member-source`: inventories that are objects on the hub.
//!
//! A `MemberSource` watches its objects and lists them. Its file here translates each into a [`MemberSpec`], and the
//! `Follower` does the rest for all of them.

mod argocd;
mod cluster_profile;
mod follower;
mod karmada;
mod kubeconfig_secret;
mod secrets;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use argocd::ArgoCd;
pub use cluster_profile::{ClusterProfiles, Providers};
pub use follower::Follower;
pub use karmada::Karmada;
pub use kubeconfig_secret::{ClusterApi, KubeconfigSecrets};
pub use secrets::InSecrets;

use super::MemberSpec;
use crate::cluster::objects::{Key, Objects, State};

pub trait MemberSource: Send + Sync + 'static {
    /// Its name in `--member-source`.
    const NAME: &'static str;
    /// All that one member is made from. It is translated again only when this changes.
    type Entry: PartialEq + Send + Sync;

    fn list(&mut self) -> impl Future<Output = Result<Vec<(Key, Self::Entry)>, Trouble>> + Send;

    /// Why the last list may be out of date.
    fn hindrance(&self) -> Option<Arc<str>> {
        None
    }

    /// Completes when a new list may differ.
    fn changed(&self) -> impl Future<Output = ()> + Send;

    fn translate(&self, key: &Key, entry: &Self::Entry) -> MemberSpec;
}

/// Why there is no list.
#[derive(Clone, PartialEq)]
pub enum Trouble {
    Loading,
    Unreadable(Arc<str>),
}

impl Trouble {
    fn absent(api: &str) -> Self {
        Self::Unreadable(format!("the hub does not serve {api}; waiting for it").into())
    }
}

/// The objects of a watch that is current.
fn current<'a, T>(state: &'a State<T>, api: &str) -> Result<&'a Objects<T>, Trouble> {
    match state {
        State::Loading => Err(Trouble::Loading),
        State::Absent => Err(Trouble::absent(api)),
        State::Failed(failure) => {
            Err(Trouble::Unreadable(format!("cannot read {api} on the hub: {failure}").into()))
        }
        State::Current(objects) => Ok(objects),
    }
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: BTreeMap<String, String>,
    deletion_timestamp: Option<String>,
}

impl Metadata {
    /// A member with these labels, and no endpoint yet.
    fn member(&self, name: &str, source: &'static str, kind: &str, key: &Key) -> MemberSpec {
        let origin = format!("{kind} {}", format!("{}/{}", key.namespace, key.name).trim_start_matches('/'));
        MemberSpec { labels: self.labels.clone(), ..MemberSpec::new(name, source, &origin) }
    }
}
