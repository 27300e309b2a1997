//! `--member-source`: inventories that are objects on the hub.
//!
//! A `MemberSource` watches its objects and lists them. Its file here translates each into a [`MemberSpec`], and the
//! `Follower` does the rest for all of them.

mod argocd;
mod cluster_api;
mod cluster_profile;
mod discovered;
mod follower;
mod go_json;
mod karmada;
mod kubeconfig_secret;
mod ocm;
mod secrets;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use argocd::ArgoCd;
pub use cluster_api::ClusterApi;
pub use cluster_profile::{ClusterProfiles, Providers};
pub use follower::Follower;
pub use karmada::Karmada;
pub use kubeconfig_secret::KubeconfigSecrets;
pub use ocm::{ClusterProxy, Ocm};
pub use secrets::InSecrets;

use super::MemberSpec;
use super::spec::{DRAIN_MARK, EXCLUDE_MARK};
use crate::cluster::objects::{Key, Objects, State};
use crate::model::answer::Failure;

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
    fn undiscovered(api: &str, failure: &Failure) -> Self {
        Self::Unreadable(format!("cannot discover {api} on the hub: {failure}").into())
    }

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
pub struct Metadata {
    labels: BTreeMap<String, String>,
    annotations: Annotations,
    deletion_timestamp: Option<String>,
}

/// Ours alone. Others are large, and kubectl's holds a Secret's data.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
struct Annotations {
    #[serde(rename = "fleetmetrics.dev/exclude")]
    exclude: Option<String>,
    #[serde(rename = "fleetmetrics.dev/drain")]
    drain: Option<String>,
    #[serde(rename = "fleetmetrics.dev/prometheus")]
    prometheus: Option<String>,
}

impl Metadata {
    /// A member with these labels and marks, and no endpoint yet.
    fn member(&self, name: &str, source: &'static str, kind: &str, key: &Key) -> MemberSpec {
        let origin = format!("{kind} {}", format!("{}/{}", key.namespace, key.name).trim_start_matches('/'));
        let mut member = MemberSpec::new(name, source, &origin);
        self.describe(&mut member);
        member
    }

    /// On top of what the member has.
    fn describe(&self, member: &mut MemberSpec) {
        member.labels.extend(self.labels.clone());
        member.mark([EXCLUDE_MARK, DRAIN_MARK].map(|mark| self.labels.get(mark)));
        member.mark([self.annotations.exclude.as_ref(), self.annotations.drain.as_ref()]);
        member.set_prometheus(self.annotations.prometheus.as_ref());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn member(metadata: Value) -> MemberSpec {
        let key = Key { namespace: String::new(), name: "east".into() };
        serde_json::from_value::<Metadata>(metadata).unwrap().member("east", "test", "Cluster", &key)
    }

    #[test]
    fn a_label_or_an_annotation_excludes_or_drains() {
        for (label, annotation, wanted) in
            [("true", "false", true), ("false", "True", true), ("false", "", false)]
        {
            let marked =
                member(json!({"labels": {EXCLUDE_MARK: label}, "annotations": {EXCLUDE_MARK: annotation}}));
            assert_eq!(marked.is_excluded(), wanted, "{label} {annotation}");
            let marked =
                member(json!({"labels": {DRAIN_MARK: label}, "annotations": {DRAIN_MARK: annotation}}));
            assert_eq!((marked.is_drained(), marked.is_excluded()), (wanted, false), "{label} {annotation}");
        }
    }

    #[test]
    fn an_annotation_names_its_prometheus() {
        let named =
            |text: &str| member(json!({"annotations": {"fleetmetrics.dev/prometheus": text}})).prometheus;
        assert_eq!(named("vm/select:8481\n"), Some(Ok("vm/select:8481".parse().unwrap())));
        assert!(named("http://select").unwrap().unwrap_err().to_string().contains("NAMESPACE/NAME:PORT"));
        assert_eq!(named(""), None);
    }
}
