//! A cluster that is read and changed with the caller's own rights.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::{HeaderMap, Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Limited};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::text::{escape, printable};
use crate::cluster::http::{Client, Endpoint, Server};
use crate::cluster::objects::{self, ApiServer, Collection, JSON, Reply, within};
use crate::model::answer::{DETAILS_HEADER, Failure, status_message};

/// The hub itself gives up on a query after a minute.
const QUERY_TIMEOUT: Duration = Duration::from_secs(65);
const MAX_ANSWER_SIZE: usize = 256 << 20;

#[derive(Clone)]
pub struct Remote {
    /// What messages call it.
    role: &'static str,
    server: ApiServer,
}

/// Names one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

pub struct Fetched {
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
            bail!("{}", escape(&message, 8192));
        }
        serde_json::from_slice(&self.body).context("the hub's reply is not JSON")
    }
}

#[derive(PartialEq, Deserialize, Serialize)]
struct Whole(Value);

impl objects::Object for Whole {}

impl Reference {
    pub fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.map(str::to_owned);
        Self { api_version: api_version.into(), kind: kind.into(), namespace, name: name.into() }
    }

    pub fn secret(namespace: &str, name: &str) -> Self {
        Self::new("v1", "Secret", Some(namespace), name)
    }

    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
        Self::new(api_version, kind, metadata["namespace"].as_str(), text(&metadata["name"]))
    }

    /// Every kind that is used here has a regular plural.
    fn path(&self) -> String {
        let plural = format!("{}s", self.kind.to_lowercase());
        Collection::new(&self.api_version, self.namespace.as_deref(), &plural).path_of(&[&self.name])
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        f.write_str(&printable(&format!("{} {scope}{}", self.kind, self.name)))
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.role, self.server.client.endpoint().server)
    }
}

impl Remote {
    pub fn new(role: &'static str, endpoint: Endpoint) -> Self {
        Self { role, server: ApiServer::hub(Client::new(endpoint.into())) }
    }

    pub fn address(&self) -> &Server {
        &self.server.client.endpoint().server
    }

    /// That of its `kube-system`, if we may read it.
    pub async fn cluster_uid(&self) -> Option<String> {
        let system = self.get(&Reference::new("v1", "Namespace", None, "kube-system")).await.ok()??;
        Some(text(&system["metadata"]["uid"]).into())
    }

    /// Logs in, and sees that it answers.
    pub async fn reach(&self) -> anyhow::Result<()> {
        self.read("/api").await.map(drop).with_context(|| format!("cannot use {self}"))
    }

    /// A credential plugin may be waiting for a person, which no call's time limit allows for.
    pub async fn logged_in(&self) -> Result<&ApiServer, Failure> {
        self.server.client.log_in().await?;
        Ok(&self.server)
    }

    pub async fn read(&self, path: &str) -> Result<Value, Failure> {
        self.send(Method::GET, path, None).await
    }

    /// Whatever it answers, with the details of a query's warnings.
    pub async fn fetch(&self, path: &str) -> anyhow::Result<Fetched> {
        self.logged_in().await.with_context(|| self.to_string())?;
        let exchange = async {
            let request = Request::get(path).header(header::ACCEPT, "application/json");
            let request = request.header(DETAILS_HEADER, "true").body(Bytes::new())?;
            let (head, body) = self.server.client.send(&request).await?.into_parts();
            let body =
                Limited::new(body, MAX_ANSWER_SIZE).collect().await.map_err(anyhow::Error::from_boxed)?;
            Ok(Fetched { status: head.status, headers: head.headers, body: body.to_bytes() })
        };
        let fetched =
            tokio::time::timeout(QUERY_TIMEOUT, exchange).await.unwrap_or_else(|_| Err(anyhow!("timed out")));
        fetched.with_context(|| self.to_string())
    }

    pub async fn get(&self, object: &Reference) -> anyhow::Result<Option<Value>> {
        let found = async { self.logged_in().await?.object(object.path()).await };
        found.await.with_context(|| format!("cannot read {object} in {self}"))
    }

    pub async fn list(&self, collection: &Collection) -> anyhow::Result<Vec<Value>> {
        let listed = async { self.logged_in().await?.list::<Whole>(collection).await }.await;
        let listed = listed.with_context(|| format!("cannot list {} in {self}", collection.path_of(&[])))?;
        Ok(listed.iter().flat_map(objects::Objects::iter).map(|(_, Whole(object))| object.clone()).collect())
    }

    /// A server-side apply, which leaves no copy of a Secret in an annotation.
    pub async fn apply(&self, object: &Value) -> anyhow::Result<()> {
        let name = Reference::of(object);
        let path = format!("{}?fieldManager=fleet-metrics&force=true", name.path());
        let applied = self.send(Method::PATCH, &path, Some(("application/apply-patch+yaml", object))).await;
        applied.map(drop).with_context(|| format!("cannot apply {name} in {self}"))
    }

    /// Changes only the fields in `patch`, so that two commands at once lose nothing of each other's.
    pub async fn merge(&self, object: &Reference, patch: &Value) -> anyhow::Result<Value> {
        let body = Some(("application/merge-patch+json", patch));
        let patched = self.send(Method::PATCH, &object.path(), body).await;
        patched.with_context(|| format!("cannot change {object} in {self}"))
    }

    pub async fn put(&self, object: &Reference, subresource: &str, body: &Value) -> Result<Value, Failure> {
        self.send(Method::PUT, &format!("{}/{subresource}", object.path()), Some((JSON, body))).await
    }

    /// Returns whether it was there.
    pub async fn delete(&self, object: &Reference) -> anyhow::Result<bool> {
        if self.get(object).await?.is_none() {
            return Ok(false);
        }
        match self.send(Method::DELETE, &object.path(), None).await {
            Err(failure) if failure.status != Some(404) => {
                Err(failure).with_context(|| format!("cannot delete {object} in {self}"))
            }
            _ => Ok(true),
        }
    }

    pub async fn post(&self, collection: &Collection, body: &Value) -> Result<Value, Failure> {
        self.send(Method::POST, &collection.path_of(&[]), Some((JSON, body))).await
    }

    async fn send(&self, method: Method, path: &str, body: Option<(&str, &Value)>) -> Result<Value, Failure> {
        let ApiServer { client, budget, max_size, timeout, .. } = self.logged_in().await?;
        let request = Request::builder().method(method).uri(path).header(header::ACCEPT, JSON);
        let request = match body {
            Some((form, body)) => request.header(header::CONTENT_TYPE, form).body(body.to_string().into()),
            None => request.body(Bytes::new()),
        };
        let request = request.map_err(Failure::invalid)?;
        let exchange = async { Reply::read(client.send(&request).await?, budget.clone(), *max_size).await };
        let reply = within(*timeout, exchange).await?;
        if !reply.status.is_success() {
            return Err(reply.refusal(client));
        }
        // Of a 201, only a short body is kept.
        if reply.status != StatusCode::OK && reply.body.is_empty() {
            return Ok(Value::Null);
        }
        serde_json::from_slice(&reply.body).map_err(Failure::invalid)
    }
}

/// Empty if it is no string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// None if it is no array.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A field in base64 that is not empty.
pub fn decoded(value: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text(value)).ok().filter(|bytes| !bytes.is_empty())
}
