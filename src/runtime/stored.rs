//! What is kept of an object that a tenant has stored on the hub.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::Resource;
use kube::api::{ApiResource, DynamicObject};
use kube::core::DynamicResourceScope;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::base::fair::Limit;
use crate::base::label::ALGORITHM_ANNOTATION;
use crate::cluster::objects::{Manager, Object, claimant, json_size, tree_size};

/// On a spec and labels, once they are parsed. That is some 15,000 values.
const MAX_SIZE: usize = 1 << 20;
/// The copies of its metadata, and what a reconciler has for any object.
const FIXED_WEIGHT: usize = 2 << 10;

/// One that cannot be read is taken to be empty, and is then written anew.
pub trait StoredStatus: Default + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// As this release would have stored it.
    #[must_use]
    fn upgraded(self) -> Self {
        self
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}", Limit::Stored)]
pub struct NoRoom;

/// No object fails to be read as this, so none can break the watch for all.
#[derive(PartialEq, Deserialize, Serialize)]
#[serde(from = "Wire", bound = "S: StoredStatus")]
pub struct Stored<S> {
    pub metadata: ObjectMeta,
    /// Its JSON, unless it is too large or has found no room.
    spec: Option<Arc<str>>,
    size: usize,
    pub status: Arc<S>,
    /// A tool whose manifest has `spec.replicas` in it.
    pub claimed_by: Option<Arc<str>>,
}

#[derive(Deserialize)]
struct Wire {
    metadata: WireMetadata,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireMetadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Vec<String>>,
    labels: Option<Box<RawValue>>,
    annotations: Option<BTreeMap<String, String>>,
    managed_fields: Vec<Manager>,
}

impl<S: StoredStatus> From<Wire> for Stored<S> {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let WireMetadata { name, namespace, uid, resource_version, generation, labels, .. } = metadata;
        let [spec, labels, status] =
            [&spec, &labels, &status].map(|json| json.as_deref().map_or("null", RawValue::get));
        let mut annotations = metadata.annotations.unwrap_or_default();
        let claimed_by = claimant(&metadata.managed_fields, &annotations);
        annotations.retain(|key, _| key == ALGORITHM_ANNOTATION);
        let size = tree_size(spec) + tree_size(labels) + json_size(&annotations);
        let fits = size <= MAX_SIZE;
        Self {
            metadata: ObjectMeta {
                name,
                namespace,
                uid,
                resource_version,
                generation,
                creation_timestamp: metadata.creation_timestamp,
                deletion_timestamp: metadata.deletion_timestamp,
                finalizers: metadata.finalizers,
                labels: fits.then(|| serde_json::from_str(labels).ok()).flatten(),
                annotations: fits.then_some(annotations),
                ..ObjectMeta::default()
            },
            spec: fits.then(|| spec.into()),
            size,
            claimed_by,
            status: Arc::new(serde_json::from_str::<S>(status).unwrap_or_default().upgraded()),
        }
    }
}

impl<S> Stored<S> {
    pub(super) fn has_spec(&self) -> bool {
        self.spec.is_some()
    }

    pub fn spec(&self) -> anyhow::Result<Value> {
        let json = self.spec.as_deref().unwrap_or_default();
        ensure!(self.spec.is_some() || self.size > MAX_SIZE, NoRoom);
        ensure!(
            self.spec.is_some(),
            "it is too large: its spec and labels take {} KiB in memory, and the limit is {} KiB",
            self.size >> 10,
            MAX_SIZE >> 10
        );
        serde_json::from_str(json).context("spec")
    }

    /// With its spec, and no status.
    pub fn to_dynamic(&self) -> anyhow::Result<DynamicObject> {
        Ok(DynamicObject {
            types: None,
            metadata: self.metadata.clone(),
            data: json!({"spec": self.spec()?}),
        })
    }
}

impl<S> Clone for Stored<S> {
    fn clone(&self) -> Self {
        let Self { metadata, spec, size, status, claimed_by } = self;
        Self {
            metadata: metadata.clone(),
            spec: spec.clone(),
            size: *size,
            status: Arc::clone(status),
            claimed_by: claimed_by.clone(),
        }
    }
}

impl<S: StoredStatus> Object for Stored<S> {
    const IS_TENANTS: bool = true;

    fn stub(&self) -> Option<Self> {
        let metadata = ObjectMeta { labels: None, annotations: None, ..self.metadata.clone() };
        self.spec.as_ref().map(|_| Self { metadata, spec: None, ..self.clone() })
    }

    /// Its reconciler keeps the spec and labels too.
    fn weight(&self) -> usize {
        let finalizers = tree_size(&json!(self.metadata.finalizers).to_string());
        FIXED_WEIGHT
            + 2 * finalizers
            + self.spec.as_ref().map_or(0, |_| 2 * self.size)
            + json_size(&self.status)
    }
}

impl<S> Resource for Stored<S> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl StoredStatus for Vec<u8> {}

    #[test]
    fn an_object_that_is_too_large_or_too_deep_is_still_read_and_says_so() {
        let read = |labels: &str, spec: &str| {
            let json = format!(
                r#"{{"metadata": {{"name": "a", "labels": {labels}}}, "spec": {spec}, "status": "odd"}}"#
            );
            serde_json::from_str::<Stored<Vec<u8>>>(&json).unwrap()
        };
        let many = json!((0..20_000).map(|n| (n.to_string(), "")).collect::<BTreeMap<_, _>>()).to_string();
        let plain = read(r#"{"team": "shop"}"#, "[1]");
        assert!(plain.spec().unwrap() == json!([1]) && plain.metadata.labels.is_some());
        for large in [read(&many, "{}"), read("null", &many)] {
            assert!(large.spec().unwrap_err().to_string().contains("too large") && large.weight() < 4096);
        }
        assert!(read("null", &("[".repeat(500) + &"]".repeat(500))).spec().is_err());
    }
}
