//! Finding APIs and kinds on the hub, as its autoscalers do.

use anyhow::{Context, anyhow, bail};
use http::StatusCode;
use serde_json::Value;

use crate::admin::remote::Remote;
use crate::base::text::printable;
use crate::model::query::{Api, encode_path};

impl Remote {
    pub(super) async fn json(&self, path: &str) -> anyhow::Result<Value> {
        self.fetch(path).await?.json()
    }

    /// The version of `api` that the hub prefers, as its autoscalers do.
    pub(super) async fn version(&self, api: Api) -> anyhow::Result<&'static str> {
        let group = self.fetch(&format!("/apis/{}", api.group())).await?;
        if group.status == StatusCode::NOT_FOUND {
            bail!("the hub does not serve {}: no APIService is registered for it", api.group());
        }
        let preferred =
            group.json()?["preferredVersion"]["version"].as_str().and_then(|version| api.version(version));
        preferred
            .with_context(|| format!("the hub prefers a version of {} that is unknown here", api.group()))
    }

    /// A version in which the hub has a kind, and the kind's plural. Autoscalers go by the group and the kind alone, so
    /// the version in `api_version` is ignored.
    pub async fn resolve(&self, api_version: &str, kind: &str) -> anyhow::Result<(String, String)> {
        let unknown = || format!("the hub has no kind {} in {}", printable(kind), printable(api_version));
        let versions = match api_version.split_once('/') {
            Some(("", _)) | None => vec!["v1".to_owned()],
            Some((group, _)) => {
                let group = self.json(&encode_path(&["apis", group])).await.with_context(unknown)?;
                let listed = group["versions"].as_array().into_iter().flatten();
                listed.filter_map(|one| one["groupVersion"].as_str().map(str::to_owned)).collect()
            }
        };
        let mut trouble = None;
        for version in versions {
            let listed = self.json(&api_path(&version)).await.unwrap_or_else(|error| {
                trouble = Some(error);
                Value::Null
            });
            let entries =
                listed["resources"].as_array().into_iter().flatten().filter(|entry| entry["kind"] == kind);
            let mut names = entries.filter_map(|entry| entry["name"].as_str());
            if let Some(plural) = names.find(|name| !name.contains('/')) {
                return Ok((version, plural.into()));
            }
        }
        Err(trouble.map_or_else(|| anyhow!(unknown()), |error| error.context(unknown())))
    }
}

/// Where the objects of an `apiVersion` are served.
pub(super) fn api_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some(("", _)) | None => "/api/v1".into(),
        Some((group, version)) => encode_path(&["apis", group, version]),
    }
}
