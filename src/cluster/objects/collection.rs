//! Listing the objects of one resource, a page at a time, and keeping only the fields that are used.

use std::sync::Arc;
use std::time::Instant;

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroupList;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::room::Room;
use super::{ApiServer, JSON, Key, Objects, request};
use crate::model::answer::{Cause, Failure};
use crate::model::query::encode_path;

const PAGE_SIZE: usize = 250;
/// A page is in memory whole, so one that is larger is asked for in parts.
const PAGE_BYTES: usize = 16 << 20;
/// What a parsed value takes beside its text, in a map or a list.
const VALUE_SIZE: usize = 48;
/// A whole list may take as long as this many replies.
const LIST_TIMEOUTS: u32 = 20;
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Which objects are meant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Collection {
    /// The path of its group and version.
    api: String,
    namespace: Option<String>,
    path: String,
    selectors: Vec<(&'static str, String)>,
}

/// The fields that we use of one kind.
pub trait Object: DeserializeOwned + Serialize + PartialEq + Send + Sync + 'static {
    /// If so, the server sends nothing else.
    const IS_METADATA: bool = false;
    /// Most servers do not have it or do not show it to us, so those are asked again only seldom.
    const IS_OPTIONAL: bool = false;

    /// Any tenant can store such objects. So in a collection of all namespaces, one that has too many loses some.
    const IS_TENANTS: bool = false;

    fn is_kept(&self) -> bool {
        true
    }

    /// What stays of it when its namespace has too much, so that it can say so. `None` if nothing does.
    fn stub(&self) -> Option<Self> {
        None
    }

    /// The memory that it takes.
    fn weight(&self) -> usize {
        json_size(self)
    }

    /// The name of its owner, for a kind that is looked up by that.
    fn owner(&self) -> Option<&Arc<str>> {
        None
    }
}

pub fn json_size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

/// The memory that JSON takes once it is parsed into maps and lists.
pub fn tree_size(json: &str) -> usize {
    json.len() + VALUE_SIZE * json.bytes().filter(|byte| b",:[{".contains(byte)).count()
}

/// One object as a list or a watch gives it.
pub(super) struct Item<T> {
    pub key: Key,
    pub version: String,
    pub kept: Option<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: String,
    resource_version: String,
    r#continue: String,
}

impl Collection {
    /// With no namespace: in all of them, or cluster-scoped.
    pub fn new(api_version: &str, namespace: Option<&str>, plural: &str) -> Self {
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let api = encode_path(&std::iter::once(root).chain(api_version.splitn(2, '/')).collect::<Vec<_>>());
        let scope = namespace.map(|name| encode_path(&["namespaces", name])).unwrap_or_default();
        let path = format!("{api}{scope}{}", encode_path(&[plural]));
        Self { path, api, namespace: namespace.map(str::to_owned), selectors: Vec::new() }
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    pub fn with_labels(mut self, selector: &str) -> Self {
        self.selectors.push(("labelSelector", selector.into()));
        self
    }

    pub fn with_fields(mut self, selector: &str) -> Self {
        self.selectors.push(("fieldSelector", selector.into()));
        self
    }

    /// Where its group and version are described.
    pub fn discovery_path(&self) -> String {
        self.api.clone()
    }

    /// Of the collection itself, an object, or an object's subresource.
    pub fn path_of(&self, below: &[&str]) -> String {
        self.path.clone() + &encode_path(below)
    }

    pub(super) fn query(&self, params: &[(&str, &str)]) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        format!("{}?{}", self.path, query.extend_pairs(&self.selectors).extend_pairs(params).finish())
    }
}

impl<T: Object> Item<T> {
    /// Without `has_fields`, only the metadata is read.
    pub fn parse(json: &RawValue, has_fields: bool) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Any {
            metadata: Metadata,
        }
        let Any { metadata } = serde_json::from_str(json.get()).map_err(Failure::invalid)?;
        let object =
            has_fields.then(|| serde_json::from_str(json.get())).transpose().map_err(Failure::invalid)?;
        Ok(Self {
            key: Key { namespace: metadata.namespace, name: metadata.name },
            version: metadata.resource_version,
            kept: object.filter(T::is_kept),
        })
    }
}

fn parse_page<T: Object>(body: &[u8]) -> Result<(Metadata, Vec<Item<T>>), Failure> {
    #[derive(Deserialize)]
    struct Page<'a> {
        metadata: Metadata,
        /// Required, so that some other reply is not taken for an empty list.
        #[serde(borrow, deserialize_with = "Option::deserialize")]
        items: Option<Vec<&'a RawValue>>,
    }
    let Page { metadata, items } = serde_json::from_slice(body).map_err(Failure::invalid)?;
    let items = items.into_iter().flatten().map(|json| Item::parse(json, true));
    let kept = items.filter(|item| !matches!(item, Ok(Item { kept: None, .. })));
    Ok((metadata, kept.collect::<Result<_, _>>()?))
}

impl ApiServer {
    /// All of the objects or an error, unless [`Object::IS_TENANTS`]. `None` if the server has no such resource.
    pub async fn list<T: Object>(&self, collection: &Collection) -> Result<Option<Objects<T>>, Failure> {
        Ok(self.list_at_version(collection).await?.map(|(objects, _)| objects))
    }

    pub(super) async fn list_at_version<T: Object>(
        &self,
        collection: &Collection,
    ) -> Result<Option<(Objects<T>, String)>, Failure> {
        let (start, limit) = (Instant::now(), LIST_TIMEOUTS * self.timeout);
        let (mut objects, mut next) = (Objects::new(Room::of::<T>(self, collection)?), String::new());
        let mut page_size = PAGE_SIZE;
        while start.elapsed() < limit {
            let path = collection.query(&[("limit", &page_size.to_string()), ("continue", &next)]);
            let request = request(path, if T::IS_METADATA { METADATA_LIST } else { JSON }, &self.via)?;
            let most = if page_size > 1 { PAGE_BYTES.min(self.max_size) } else { self.max_size };
            // A server may take too long over a page of very large objects.
            let may_be_large = |failure: &Failure| {
                failure.cause == Cause::TooLarge
                    || T::IS_TENANTS && failure.is_timeout() && collection.namespace.is_none()
            };
            let reply = match self.send(&request, most).await {
                Err(failure) if may_be_large(&failure) && page_size > 1 => {
                    page_size = page_size.div_ceil(4);
                    continue;
                }
                other => other?,
            };
            if reply.body.len() < PAGE_BYTES.min(self.max_size) / 16 {
                page_size = PAGE_SIZE.min(4 * page_size);
            }
            let (page, items) = match reply.status {
                StatusCode::OK => reply.parse(&self.client, parse_page).await?.0,
                StatusCode::NOT_FOUND if next.is_empty() => {
                    return self.confirm_absence(collection).await.map(|()| None);
                }
                // Rights are checked before paths, so a resource that does not exist can be forbidden too.
                StatusCode::FORBIDDEN if self.lacks(collection).await => return Ok(None),
                _ => return Err(reply.refusal(&self.client)),
            };
            for item in items {
                objects.apply(item)?;
            }
            if page.r#continue.is_empty() {
                return Ok(Some((objects.listed(), page.resource_version)));
            }
            next = page.r#continue;
        }
        Err(Failure::timeout(limit))
    }

    /// Whether the server's storage is at an earlier revision than `version`, as after a restore. A watch from there
    /// would give no error and no event.
    pub(super) async fn is_behind(&self, collection: &Collection, version: &str) -> Result<bool, Failure> {
        #[derive(Deserialize)]
        struct Page {
            metadata: Metadata,
        }
        let reply = self.get(collection.query(&[("limit", "1")]), METADATA_LIST).await?;
        if reply.status != StatusCode::OK {
            return Err(reply.refusal(&self.client));
        }
        let Page { metadata } = self.parse(reply).await?;
        let [theirs, ours] = [&*metadata.resource_version, version].map(|text| text.parse::<u128>().ok());
        Ok(theirs.zip(ours).is_some_and(|(theirs, ours)| theirs < ours))
    }

    async fn lacks(&self, collection: &Collection) -> bool {
        let version = self.object::<IgnoredAny>(collection.discovery_path()).await;
        matches!(version, Ok(None)) && self.confirm_absence(collection).await.is_ok()
    }

    /// A 404 may come from a proxy that has lost its backend, or from a cluster that has the objects in another version.
    async fn confirm_absence(&self, collection: &Collection) -> Result<(), Failure> {
        let reply = self.get("/apis".into(), JSON).await?;
        let served: APIGroupList = match reply.status {
            StatusCode::OK => self.parse(reply).await?,
            StatusCode::NOT_FOUND => return reply.confirm_kubernetes(&self.client).await,
            _ => return Err(reply.refusal(&self.client)),
        };
        let wanted = collection.api.trim_start_matches("/apis/");
        let group = served.groups.iter().find(|group| wanted.split('/').next() == Some(&group.name));
        if group.is_some_and(|group| group.versions.iter().all(|version| version.group_version != wanted)) {
            return Err(Failure::new(
                Cause::Status,
                &format!("does not serve {wanted}, only other versions"),
            ));
        }
        Ok(())
    }
}
