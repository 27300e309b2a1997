//! A watch of another project's resource, in whichever version the hub serves.

use std::time::Duration;

use serde_json::Value;

use crate::cluster::objects::{ApiServer, Collection, Mirror, Object, State};
use crate::model::answer::{Cause, Failure};

/// Discovery cannot be watched.
const LOOK_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Discovered<T> {
    hub: ApiServer,
    group: &'static str,
    plural: &'static str,
    namespace: String,
    /// Once a version is known.
    served: Option<(Collection, Mirror<T>)>,
}

impl<T: Object> Discovered<T> {
    pub fn new(hub: &ApiServer, group: &'static str, plural: &'static str, namespace: &str) -> Self {
        Self { hub: hub.clone(), group, plural, namespace: namespace.into(), served: None }
    }

    /// It fails if the hub's discovery does.
    pub async fn read<R>(&mut self, look: impl FnOnce(&State<T>) -> R) -> Result<R, Failure> {
        // The hub may have moved to another version.
        let is_lost = |state: &State<_>| {
            matches!(state, State::Absent | State::Failed(Failure { cause: Cause::Status, .. }))
        };
        if self.served.as_mut().is_none_or(|(_, mirror)| mirror.read(is_lost)) {
            let found = self.discover().await?;
            if found.as_ref() != self.served.as_ref().map(|(collection, _)| collection) {
                self.served = found.map(|found| (found.clone(), Mirror::start(self.hub.clone(), found)));
            }
        }
        Ok(match &mut self.served {
            Some((_, mirror)) => mirror.read(look),
            None => look(&State::Absent),
        })
    }

    pub async fn changed(&self) {
        match &self.served {
            Some((_, mirror)) => mirror.changed().await,
            None => tokio::time::sleep(LOOK_INTERVAL).await,
        }
    }

    /// Other APIs share a group, so its preferred version may not have this one.
    async fn discover(&self) -> Result<Option<Collection>, Failure> {
        let group: Value = self.hub.object(format!("/apis/{}", self.group)).await?.unwrap_or_default();
        let versions = group["versions"].as_array().into_iter().flatten();
        for version in versions.filter_map(|entry| entry["groupVersion"].as_str()) {
            let collection = Collection::new(version, Some(&self.namespace), self.plural);
            let served: Value = self.hub.object(collection.discovery_path()).await?.unwrap_or_default();
            let mut resources = served["resources"].as_array().into_iter().flatten();
            if resources.any(|resource| resource["name"] == self.plural) {
                return Ok(Some(collection));
            }
        }
        Ok(None)
    }
}
