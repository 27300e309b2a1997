//! Reading from the hub, with the caller's own rights.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use http::{HeaderMap, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;

use crate::base::text::printable;
use crate::cluster::http::Client;
use crate::model::answer::{DETAILS_HEADER, status_message};
use crate::model::query::{Api, encode_path};

/// The hub itself gives up after a minute.
const TIMEOUT: Duration = Duration::from_secs(65);
const MAX_REPLY_SIZE: usize = 256 << 20;

pub struct Hub(pub Client);

pub(super) struct Fetched {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Fetched {
    /// The JSON of a success, or else the server's message.
    pub fn json(&self) -> anyhow::Result<Value> {
        if !self.status.is_success() {
            let message =
                status_message(&self.body).unwrap_or_else(|| format!("the hub answered {}", self.status));
            bail!("{}", crate::base::text::escape(&message, 8192));
        }
        serde_json::from_slice(&self.body).context("the hub's reply is not JSON")
    }
}

impl Hub {
    pub(super) async fn fetch(&self, path: &str) -> anyhow::Result<Fetched> {
        let exchange = async {
            let request = Request::get(path).header(header::ACCEPT, "application/json");
            let request = request.header(DETAILS_HEADER, "true").body(Bytes::new())?;
            let (head, body) = self.0.send(&request).await?.into_parts();
            let body =
                Limited::new(body, MAX_REPLY_SIZE).collect().await.map_err(anyhow::Error::from_boxed)?;
            Ok(Fetched { status: head.status, headers: head.headers, body: body.to_bytes() })
        };
        let fetched =
            tokio::time::timeout(TIMEOUT, exchange).await.unwrap_or_else(|_| Err(anyhow!("timed out")));
        fetched.with_context(|| format!("the hub at {}", self.0.endpoint().server))
    }

    pub(super) async fn get(&self, path: &str) -> anyhow::Result<Value> {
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
    pub(super) async fn resolve(&self, api_version: &str, kind: &str) -> anyhow::Result<(String, String)> {
        let unknown = || format!("the hub has no kind {} in {}", printable(kind), printable(api_version));
        let versions = match api_version.split_once('/') {
            Some(("", _)) | None => vec!["v1".to_owned()],
            Some((group, _)) => {
                let group = self.get(&encode_path(&["apis", group])).await.with_context(unknown)?;
                let listed = group["versions"].as_array().into_iter().flatten();
                listed.filter_map(|one| one["groupVersion"].as_str().map(str::to_owned)).collect()
            }
        };
        let mut trouble = None;
        for version in versions {
            let listed = self.get(&api_path(&version)).await.unwrap_or_else(|error| {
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
