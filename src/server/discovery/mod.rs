//! Discovery, served from bytes that are ready in memory. If it ever waited for a member, the hub would mark the whole
//! API unavailable.

mod render;
mod union;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::response::Response;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};

use super::accept::{self, negotiate};
use super::{ApiError, JSON, reply};
use crate::base::digest::Digest;
use crate::fleet::Fleet;
use crate::model::answer::catalog::Catalog;
use crate::model::query::Api;
use union::Catalogs;

const AGGREGATED: [&str; 2] = [
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
    "application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList",
];
/// Members whose lists keep changing cannot keep us rebuilding.
const REBUILD_PAUSE: Duration = Duration::from_millis(250);

/// JSON and its ETag.
pub(super) struct Document {
    json: Bytes,
    pub hash: String,
}

impl Document {
    pub fn new(value: &impl serde::Serialize) -> Self {
        // Our documents hold only strings, lists and maps with string keys, which always serialize.
        let json = Bytes::from(serde_json::to_vec(value).unwrap_or_default());
        Self { hash: Digest::of(&json).short(16), json }
    }

    pub fn serve(&self, content_type: &'static str, request: &HeaderMap) -> Response {
        let tag = format!("\"{}\"", self.hash);
        let known = request.get_all(header::IF_NONE_MATCH).iter().filter_map(|value| value.to_str().ok());
        let is_known =
            known.flat_map(|tags| tags.split(',')).any(|known| known.trim().trim_start_matches("W/") == tag);
        let mut response = reply(content_type, if is_known { Bytes::new() } else { self.json.clone() });
        *response.status_mut() = if is_known { StatusCode::NOT_MODIFIED } else { StatusCode::OK };
        response.headers_mut().extend(HeaderValue::try_from(tag).ok().map(|tag| (header::ETAG, tag)));
        response.headers_mut().insert(header::VARY, HeaderValue::from_static("Accept"));
        response
    }
}

pub(super) struct Documents {
    pub has_members: bool,
    /// By the path below `/apis`, and content type.
    documents: HashMap<(String, &'static str), Document>,
}

impl Documents {
    pub fn before_members(apis: &[Api]) -> Self {
        Self { has_members: false, ..Self::new(apis, &Catalogs::default()) }
    }

    fn new(apis: &[Api], catalogs: &Catalogs) -> Self {
        let groups: Vec<_> =
            apis.iter().map(|api| catalogs.group(*api)).chain([render::members_group()]).collect();
        let mut documents =
            HashMap::from([((String::new(), JSON), Document::new(&render::group_list(&groups)))]);
        for content_type in AGGREGATED {
            let version = accept::parameter(content_type, "v").unwrap_or_default();
            documents
                .insert((String::new(), content_type), Document::new(&render::aggregated(&groups, version)));
        }
        for group in &groups {
            documents.insert((group.name.into(), JSON), Document::new(&render::group(group)));
            for version in group.versions {
                let list = Document::new(&render::resource_list(group, version));
                documents.insert((format!("{}/{version}", group.name), JSON), list);
            }
        }
        Self { has_members: true, documents }
    }

    pub fn serve(&self, path: &[&str], request: &HeaderMap) -> Result<Response, ApiError> {
        let content_type = negotiate(request, if path.is_empty() { &AGGREGATED } else { &[] })?;
        let document =
            self.documents.get(&(path.join("/"), content_type)).ok_or_else(ApiError::no_such_route)?;
        Ok(document.serve(content_type, request))
    }
}

/// `own` lists the custom metrics that we collect ourselves.
pub(super) async fn follow(
    fleet: &Fleet,
    own: Arc<Catalog>,
    published: &ArcSwap<Documents>,
) -> anyhow::Result<()> {
    let (mut rosters, mut built_from) = (fleet.watch_roster(), None);
    loop {
        let catalogs = Catalogs::of(&*rosters.wait_for(|roster| roster.is_ready).await?, &own);
        if built_from.replace(catalogs.clone()).as_ref() != Some(&catalogs) {
            let apis = fleet.settings.apis.clone();
            published.store(Arc::new(
                tokio::task::spawn_blocking(move || Documents::new(&apis, &catalogs)).await?,
            ));
            tokio::time::sleep(REBUILD_PAUSE).await;
        }
        rosters.changed().await?;
    }
}
