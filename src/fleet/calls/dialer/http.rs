//! The dialer for a real member: what is sent, and what each reply means.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::{HeaderValue, StatusCode, Uri, Version, header};
use serde::Deserialize;

use super::{Catalogs, Dialer};
use crate::base::digest::Digest;
use crate::base::duration;
use crate::base::fair::{Limit, Owner, Pool, Tenant, id_of};
use crate::cluster::budget::Budget;
use crate::cluster::http::Client;
use crate::cluster::objects::{self, Reply};
use crate::fleet::calls::call::{Call, Delivery, Form, NotFound};
use crate::fleet::members::inventory::MemberSpec;
use crate::fleet::members::state::Serving;
use crate::fleet::{Fleet, Service};
use crate::model::answer::absence::{Wording, is_absent_despite_500};
use crate::model::answer::{
    Answer, COVERAGE_HEADER, Cause, Coverage, Failure, Items, status_message, warning,
};
use crate::model::query::{Api, Via};

/// What an API server says of a group or version that it does not have.
const NO_SUCH_API: &str = "the server could not find the requested resource";
const MAX_UID_LENGTH: usize = 128;
/// An API server does not serve its keys as plain JSON.
const KEY_SET: &str = "application/jwk-set+json, application/json";
const MAX_KEY_SET_SIZE: usize = 256 << 10;
const MAX_KEYS: usize = 16;

pub struct HttpDialer {
    pub client: Client,
    spec: Arc<MemberSpec>,
    replies: Arc<Pool>,
    /// The member's own, in that pool.
    account: u64,
    speaks_http1: AtomicBool,
    catalogs: Arc<Catalogs>,
    /// For requests that start here.
    via: Via,
    max_reply_size: usize,
    max_age: Option<Duration>,
}

impl HttpDialer {
    pub fn new(fleet: &Fleet, spec: Arc<MemberSpec>, client: Client) -> Self {
        Self {
            client,
            account: id_of(("member", "", &spec.name)),
            spec,
            replies: Arc::clone(&fleet.limits.replies),
            speaks_http1: AtomicBool::new(false),
            catalogs: Arc::clone(&fleet.catalogs),
            via: Via::origin(&fleet.settings.id),
            max_reply_size: fleet.settings.max_reply_size,
            max_age: fleet.settings.max_age,
        }
    }

    pub fn speaks_http1(&self) -> bool {
        self.speaks_http1.load(Ordering::Relaxed)
    }

    pub fn budget(&self, payer: Owner) -> Budget {
        Budget::of(&self.replies, payer.and(self.account))
    }

    /// For what is asked on nobody's behalf.
    pub fn own_budget(&self) -> Budget {
        self.budget(Tenant::objects_in("").owner())
    }

    async fn get(&self, path: &Uri, via: &Via, budget: Budget) -> Result<Reply, Failure> {
        let request = || {
            let mut request = objects::blank_request(objects::JSON, via);
            // Kubernetes compresses only replies of 128 KiB and more, which is where it pays.
            if !self.client.endpoint().disables_compression {
                request
                    .headers_mut()
                    .insert(header::ACCEPT_ENCODING, const { HeaderValue::from_static("gzip") });
            }
            request
        };
        let response = self.client.send_built(path, request).await?;
        self.speaks_http1.store(response.version() < Version::HTTP_2, Ordering::Relaxed);
        Reply::read(response, budget, self.max_reply_size).await
    }

    async fn get_path(&self, path: String) -> Result<Reply, Failure> {
        self.get(&objects::uri(path)?, &self.via, self.own_budget()).await
    }

    /// A member may have dropped a version since its discovery. That 404 must not pass for "no value".
    async fn try_other_versions(
        &self,
        call: &Call,
        payer: Owner,
        mut reply: Reply,
    ) -> Result<Reply, Failure> {
        for other in call.member_query.target.api().versions() {
            if *other != call.version && denies_api(&reply) {
                reply = self
                    .get(&call.in_version(other).path?, &call.member_query.via, self.budget(payer))
                    .await?;
            }
        }
        Ok(reply)
    }

    async fn deliver(&self, call: &Call, reply: Reply) -> Result<Delivery, Failure> {
        let mut answer = Answer::default();
        if let Some(coverage) = reply.headers.get(COVERAGE_HEADER) {
            answer.coverage = Coverage::from_name(coverage.as_bytes());
            answer.warnings =
                warning::from_headers(&reply.headers).iter().map(|w| self.client.redact(w)).collect();
        }
        let (member_query, max_weight) = (Arc::clone(&call.member_query), self.max_reply_size);
        let (items, mut reservation) =
            reply.parse(&self.client, move |body| Items::parse(&member_query, body, max_weight)).await?;
        self.max_age.map_or(Ok(()), |max_age| check_age(&items, max_age))?;
        answer.items = items;
        if !reservation.resize(answer.weight()) {
            return Err(Failure::crowded(Limit::Replies));
        }
        Ok(Delivery { answer: Arc::new(answer), form: Form::Plain, reservation })
    }

    async fn serving(&self, api: Api, version: &'static str, reply: Reply) -> Result<Serving, Failure> {
        let (is_nested, spec) = (is_from_nested_hub(&reply), Arc::clone(&self.spec));
        let catalogs = Arc::clone(&self.catalogs);
        let parse = move |body: &[u8]| catalogs.parse(api, body, &spec.metrics);
        let (catalog, _) = reply.parse(&self.client, parse).await?;
        Ok(Serving { version, is_nested, catalog })
    }
}

impl Dialer for HttpDialer {
    async fn log_in(&self) {
        // The first request reports any failure.
        _ = self.client.log_in().await;
    }

    async fn call(
        &self,
        call: &Call,
        payer: Owner,
        outdated: impl Fn() + Send + Sync,
    ) -> Result<Delivery, Failure> {
        let Call { member_query, path, .. } = call;
        let mut reply =
            self.get(path.as_ref().map_err(Failure::clone)?, &member_query.via, self.budget(payer)).await?;
        if denies_api(&reply) {
            outdated();
            reply = Box::pin(self.try_other_versions(call, payer, reply)).await?;
        }
        let no_value = |reply: Reply, form| {
            Ok(Delivery { answer: Arc::default(), form, reservation: reply.reservation })
        };
        let is_nested = is_from_nested_hub(&reply);
        match reply.status {
            StatusCode::INTERNAL_SERVER_ERROR if is_absent_despite_500(member_query, &reply.body) => {
                no_value(reply, Form::Plain)
            }
            _ if reply.is_loop_of_ours() => no_value(reply, Form::Loop),
            StatusCode::NOT_FOUND
                if !is_nested && (member_query.nested_rule.is_none() || denies_api(&reply)) =>
            {
                let not_found =
                    NotFound { wording: Wording::of(&reply.body), denies_known_api: denies_api(&reply) };
                no_value(reply, Form::NotFound(not_found))
            }
            // An adapter that is sent our options finds no series, and a hub that is not uses its own.
            StatusCode::OK | StatusCode::NOT_FOUND if is_nested != member_query.nested_rule.is_some() => {
                outdated();
                Err(Failure::new(Cause::Invalid, "it has just changed between an adapter and a hub"))
            }
            StatusCode::NOT_FOUND => no_value(reply, Form::Plain),
            StatusCode::OK => self.deliver(call, reply).await,
            _ => Err(reply.refusal(&self.client)),
        }
    }

    /// Finds the best version that works. Only a member that denies having any is not serving the API.
    async fn discover(&self, api: Api) -> Result<(Service, Option<Wording>), Failure> {
        let (mut failure, mut wording) = (None, None);
        for version in api.versions() {
            let reply = self.get_path(format!("/apis/{}/{version}", api.group())).await?;
            let found = match reply.status {
                StatusCode::OK => self.serving(api, version, reply).await,
                StatusCode::NOT_FOUND => {
                    wording = Some(Wording::of(&reply.body));
                    continue;
                }
                _ if reply.is_loop_of_ours() => return Ok((Service::Looping, None)),
                _ => Err(reply.refusal(&self.client)),
            };
            match found {
                Ok(serving) => return Ok((Service::Serving(serving), None)),
                Err(this) if this.is_strain() => return Err(this),
                Err(this) => _ = failure.get_or_insert(this),
            }
        }
        failure.map_or(Ok((Service::NotServing, wording)), Err)
    }

    async fn check_api_server(&self) -> Result<(), Failure> {
        self.get_path("/apis".into()).await?.confirm_kubernetes(&self.client).await
    }

    async fn read_uid(&self) -> Result<Option<Arc<str>>, Failure> {
        #[derive(Deserialize)]
        struct Namespace {
            metadata: Metadata,
        }
        #[derive(Deserialize)]
        struct Metadata {
            uid: Arc<str>,
        }

        let reply = self.get_path("/api/v1/namespaces/kube-system".into()).await?;
        match reply.status {
            StatusCode::OK => {
                // What is not even JSON, such as a proxy's login page, may pass.
                let parse = |body: &[u8]| match serde_json::from_slice::<Namespace>(body) {
                    Err(error) if !error.is_data() => Err(Failure::invalid(error)),
                    read => Ok(read.ok()),
                };
                let (namespace, _) = reply.parse(&self.client, parse).await?;
                let uid = namespace.map(|namespace| namespace.metadata.uid);
                Ok(uid.filter(|uid| (1..=MAX_UID_LENGTH).contains(&uid.len())))
            }
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(None),
            _ => Err(reply.refusal(&self.client)),
        }
    }

    async fn read_keys(&self) -> Result<Vec<Arc<str>>, Failure> {
        #[derive(Default, Deserialize)]
        struct KeySet {
            keys: Vec<Key>,
        }
        /// RSA keys have a modulus `n`, and elliptic ones an `x`.
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Key {
            kid: String,
            n: String,
            x: String,
        }

        let path = Uri::from_static("/openid/v1/jwks");
        let response = self.client.send_built(&path, || objects::blank_request(KEY_SET, &self.via)).await?;
        let reply = Reply::read(response, self.own_budget(), MAX_KEY_SET_SIZE).await?;
        match reply.status {
            StatusCode::OK => {
                let KeySet { keys } = serde_json::from_slice(&reply.body).unwrap_or_default();
                let keys = keys
                    .into_iter()
                    .map(|Key { kid, n, x }| [kid, n, x].concat())
                    .filter(|key| !key.is_empty());
                Ok(keys.take(MAX_KEYS).map(|key| Digest::of(key).short(8).into()).collect())
            }
            status if status.is_server_error() => Err(reply.refusal(&self.client)),
            _ => Ok(Vec::new()),
        }
    }
}

fn denies_api(reply: &Reply) -> bool {
    reply.status == StatusCode::NOT_FOUND
        && status_message(&reply.body).is_none_or(|message| message == NO_SUCH_API)
}

fn is_from_nested_hub(reply: &Reply) -> bool {
    reply.headers.contains_key(COVERAGE_HEADER)
}

fn check_age(items: &Items, max_age: Duration) -> Result<(), Failure> {
    let message = match items.timestamps().min() {
        Some(None) => "a value has no timestamp, which --max-age needs".to_owned(),
        Some(Some(oldest)) if oldest.age() > max_age => {
            format!("a value is {} old, and --max-age is {max_age:?}", duration::age(oldest.age()))
        }
        _ => return Ok(()),
    };
    Err(Failure::new(Cause::Stale, &message))
}
