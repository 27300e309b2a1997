//! Reading and writing the objects of an API server, be it a member or the hub, with a bound on every wait and buffer.
//!
//! kube's own calls and watcher buffer whatever a server sends, which a member cannot be trusted with.

mod claims;
mod collection;
mod inflow;
mod key;
mod mirror;
mod reply;
mod room;
mod store;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, StatusCode, Uri, header};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use claims::{FIELD_MANAGER, Manager, claimant};
pub use collection::{Collection, Object, json_size, tree_size};
pub use key::Key;
pub use mirror::{Mirror, Mirrors, State};
pub use reply::{Reply, within};
pub use room::Storage;
pub use store::{Objects, Revision};

use crate::cluster::budget::Budget;
use crate::cluster::http::{Client, ClientError};
use crate::model::answer::{COVERAGE_HEADER, Cause, Failure};
use crate::model::query::{VIA_HEADER, Via};

pub const JSON: &str = "application/json";
const HUB_TIMEOUT: Duration = Duration::from_secs(10);
const HUB_REPLY_SIZE: usize = 64 << 20;

#[derive(Clone)]
pub struct ApiServer {
    pub client: Client,
    pub budget: Budget,
    /// On one reply, and on all that is kept of one collection.
    pub max_size: usize,
    pub timeout: Duration,
    pub via: Via,
    /// Without it, what is kept of its objects is charged to no tenant.
    pub storage: Option<Arc<Storage>>,
}

/// Two are equal while they share a connection, and so credentials.
impl PartialEq for ApiServer {
    fn eq(&self, other: &Self) -> bool {
        self.client.id() == other.client.id()
    }
}

pub enum Written {
    /// With the object as stored, after a patch.
    Done(Value),
    /// The object is no longer as it was read.
    Outdated,
}

/// What a pod has at a path.
pub enum Visited<T> {
    Page(T),
    /// With its `Location` header.
    Moved(StatusCode, String),
}

pub fn uri(path: String) -> Result<Uri, Failure> {
    Ok(Uri::try_from(path).map_err(|error| ClientError::Request(error.to_string()))?)
}

/// A GET with no URI yet. It is built from nothing, so no header of a caller's can be in it.
pub fn blank_request(accept: &'static str, via: &Via) -> Request<Bytes> {
    let mut request = Request::new(Bytes::new());
    request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(accept));
    if let Some(via) = via.header() {
        request.headers_mut().insert(VIA_HEADER, via.clone());
    }
    request
}

fn request(path: String, accept: &'static str, via: &Via) -> Result<Request<Bytes>, Failure> {
    let mut request = blank_request(accept, via);
    *request.uri_mut() = uri(path)?;
    Ok(request)
}

impl ApiServer {
    pub fn hub(client: Client) -> Self {
        let budget = Budget::new(4 * HUB_REPLY_SIZE);
        Self {
            client,
            budget,
            max_size: HUB_REPLY_SIZE,
            timeout: HUB_TIMEOUT,
            via: Via::default(),
            storage: None,
        }
    }

    async fn send(&self, request: &Request<Bytes>, limit: usize) -> Result<Reply, Failure> {
        let exchange =
            async { Reply::read(self.client.send(request).await?, self.budget.clone(), limit).await };
        within(self.timeout, exchange).await
    }

    async fn get(&self, path: String, accept: &'static str) -> Result<Reply, Failure> {
        self.send(&request(path, accept, &self.via)?, self.max_size).await
    }

    async fn parse<T: DeserializeOwned + Send + 'static>(&self, reply: Reply) -> Result<T, Failure> {
        let parse = |body: &[u8]| serde_json::from_slice(body).map_err(Failure::invalid);
        Ok(reply.parse(&self.client, parse).await?.0)
    }

    /// `None` is a 404 from the API server itself.
    pub async fn object<T: DeserializeOwned + Send + 'static>(
        &self,
        path: String,
    ) -> Result<Option<T>, Failure> {
        let reply = self.get(path, JSON).await?;
        match reply.status {
            StatusCode::OK => self.parse(reply).await.map(Some),
            StatusCode::NOT_FOUND if reply.names_missing_object() => Ok(None),
            StatusCode::NOT_FOUND => {
                self.get("/apis".into(), JSON).await?.confirm_kubernetes(&self.client).await.map(|()| None)
            }
            _ => Err(reply.refusal(&self.client)),
        }
    }

    /// Whether what is at `path` is served by a fleet-metrics.
    pub async fn is_ours(&self, path: String) -> Result<bool, Failure> {
        let reply = self.get(path, JSON).await?;
        match reply.status {
            StatusCode::OK | StatusCode::NOT_FOUND => Ok(reply.headers.contains_key(COVERAGE_HEADER)),
            _ => Err(reply.refusal(&self.client)),
        }
    }

    /// A page from a pod. The pod wrote it, so none of it goes into an error. `parse` also gets its content type.
    pub async fn page<T: Send + 'static>(
        &self,
        path: String,
        (accept, limit): (&'static str, usize),
        parse: impl FnOnce(&[u8], Option<HeaderValue>) -> Result<T, &'static str> + Send + 'static,
    ) -> Result<Visited<T>, Failure> {
        let reply = self.send(&request(path, accept, &self.via)?, limit.min(self.max_size)).await?;
        if let Some(location) = reply.headers.get(header::LOCATION).filter(|_| reply.status.is_redirection())
        {
            let location = self.client.redact(&String::from_utf8_lossy(location.as_bytes()));
            return Ok(Visited::Moved(reply.status, location));
        }
        if reply.status != StatusCode::OK {
            return Err(Failure::new(Cause::Status, &format!("answered {}", reply.status)));
        }
        let content_type = reply.headers.get(header::CONTENT_TYPE).cloned();
        let parse = |body: &[u8]| parse(body, content_type).map(Visited::Page).map_err(Failure::invalid);
        Ok(reply.parse(&self.client, parse).await?.0)
    }

    /// Whatever a Service answers through the proxy, up to `limit` bytes.
    pub async fn proxied(&self, path: String, limit: usize) -> Result<Reply, Failure> {
        self.send(&request(path, JSON, &self.via)?, limit.min(self.max_size)).await
    }

    /// The body of a PATCH is a JSON Patch if it is a list, and else a merge patch.
    pub async fn write(&self, method: Method, path: String, body: &Value) -> Result<Written, Failure> {
        self.write_accepting(JSON, method, path, body).await
    }

    /// For a large object: only its metadata comes back.
    pub async fn write_without_echo(
        &self,
        method: Method,
        path: String,
        body: &Value,
    ) -> Result<Written, Failure> {
        self.write_accepting(mirror::METADATA, method, path, body).await
    }

    async fn write_accepting(
        &self,
        accept: &'static str,
        method: Method,
        path: String,
        body: &Value,
    ) -> Result<Written, Failure> {
        let mut request = request(path, accept, &self.via)?;
        let content_type = match (method == Method::PATCH, body.is_array()) {
            (true, true) => "application/json-patch+json",
            (true, false) => "application/merge-patch+json",
            (false, _) => JSON,
        };
        request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        *request.body_mut() = body.to_string().into();
        *request.method_mut() = method;
        let reply = self.send(&request, self.max_size).await?;
        match reply.status {
            StatusCode::OK => self.parse(reply).await.map(Written::Done),
            StatusCode::CREATED | StatusCode::ACCEPTED => Ok(Written::Done(Value::Null)),
            StatusCode::CONFLICT => Ok(Written::Outdated),
            // To a POST, it says that the namespace is missing.
            StatusCode::NOT_FOUND if request.method() != Method::POST => Ok(Written::Outdated),
            _ => Err(reply.refusal(&self.client)),
        }
    }
}
