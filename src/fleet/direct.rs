//! Reading from a member's own API server, for work that needs no metrics adapter.

use std::sync::Arc;

use http::{HeaderValue, StatusCode, header};

use super::call::{self, Wanted};
use super::member::Link;
use super::{Cluster, Fleet, Service};
use crate::answer::{Cause, Failure};
use crate::query::Via;

pub struct MemberApi {
    fleet: Arc<Fleet>,
    link: Arc<Link>,
}

impl Fleet {
    /// Through an entry that wants `subject`, if the cluster has one. As for a query, it must have had its try at the UID.
    pub fn api_of(self: &Arc<Self>, cluster: &Cluster, subject: &str) -> Option<Result<MemberApi, Failure>> {
        let entries = cluster.entries.iter().filter(|entry| entry.spec.wants(subject));
        let routes = entries.map(|entry| {
            let services = || entry.facts.apis.iter().map(|(_, service)| service);
            let is_reached = entry.facts.uid.is_some()
                || services().any(|s| matches!(s, Service::Serving(_) | Service::NotServing));
            let unknown = services().find_map(|service| {
                if let Service::Unknown(why) = service { Some(why.clone()) } else { None }
            });
            let link = entry.link.clone().and_then(|link| {
                if is_reached { Ok(link) } else { Err(unknown.unwrap_or_else(Failure::not_reached)) }
            });
            (link, entry.is_up())
        });
        let (link, _) = routes.min_by_key(|(link, is_up)| (link.is_err(), !is_up))?;
        Some(link.map(|link| MemberApi { fleet: Arc::clone(self), link }))
    }
}

impl MemberApi {
    async fn get(&self, path: String, wanted: Wanted) -> Result<call::Reply, Failure> {
        call::get_as(&self.fleet, &self.link.client, path, &Via::origin(&self.fleet.settings.id), wanted)
            .await
    }

    /// One of the API server's own objects or lists. `None` is a 404.
    pub async fn object<T: serde::de::DeserializeOwned + Send + 'static>(
        &self,
        path: String,
    ) -> Result<Option<T>, Failure> {
        let reply = self.get(path, Wanted::json(&self.fleet)).await?;
        match reply.status {
            StatusCode::OK => {
                let parse = |body: &[u8]| serde_json::from_slice(body).map_err(Failure::invalid);
                Ok(Some(reply.parse(&self.link.client, parse).await?.0))
            }
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(reply.refusal(&self.link.client)),
        }
    }

    /// A page from a pod. The pod wrote it, so none of it goes into an error. `parse` also gets its content type.
    pub async fn page<T: Send + 'static>(
        &self,
        path: String,
        (accept, limit): (&'static str, usize),
        parse: impl FnOnce(&[u8], Option<HeaderValue>) -> Result<T, &'static str> + Send + 'static,
    ) -> Result<T, Failure> {
        let reply =
            self.get(path, Wanted { accept, limit: limit.min(self.fleet.settings.max_reply_size) }).await?;
        if reply.status != StatusCode::OK {
            return Err(Failure::new(Cause::Status, &format!("answered {}", reply.status)));
        }
        let content_type = reply.headers.get(header::CONTENT_TYPE).cloned();
        Ok(reply
            .parse(&self.link.client, |body| parse(body, content_type).map_err(Failure::invalid))
            .await?
            .0)
    }
}
