//! Asking the hub about tokens and rights. Its answers are cached; its failures are not, and let nobody in.

use std::sync::Arc;
use std::time::{Duration, Instant};

use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use moka::future::Cache;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tracing::{info, warn};

use super::{Attributes, Decision, User};
use crate::base::digest::Digest;
use crate::base::text::printable;
use crate::cluster::hub::{self, HubError};

const CACHE_ENTRIES: u64 = 8192;
/// Anyone can cause a review, so a flood must not be passed on to the hub.
const MAX_CONCURRENT: usize = 64;

pub struct TokenReviews {
    reviews: Reviews<TokenReview, Option<Arc<User>>>,
    ttl: Duration,
}

impl TokenReviews {
    pub fn new(hub: kube::Client, ttl: Duration) -> Self {
        Self { reviews: Reviews::new(hub), ttl }
    }

    pub(super) async fn review(&self, token: &str) -> Option<Arc<User>> {
        let spec = TokenReviewSpec { token: Some(token.into()), audiences: None };
        let read = |review: TokenReview| {
            let user = review
                .status
                .filter(|status| status.authenticated == Some(true))
                .and_then(|status| status.user);
            let user = user.map(|user| User {
                name: user.username.unwrap_or_default(),
                uid: user.uid,
                groups: user.groups.unwrap_or_default(),
                extra: user.extra.unwrap_or_default(),
            });
            (user.map(|user| Arc::new(user.authenticated())), self.ttl)
        };
        self.reviews.decide(&TokenReview { spec, ..TokenReview::default() }, read).await.ok().flatten()
    }
}

pub struct AccessReviews {
    reviews: Reviews<SubjectAccessReview, Decision>,
    allowed_ttl: Duration,
    denied_ttl: Duration,
}

impl AccessReviews {
    pub fn new(hub: kube::Client, allowed_ttl: Duration, denied_ttl: Duration) -> Self {
        Self { reviews: Reviews::new(hub), allowed_ttl, denied_ttl }
    }

    pub(super) async fn review(&self, user: &User, attributes: &Attributes) -> Result<Decision, HubError> {
        let User { name, uid, groups, extra } = user.clone();
        let (resource_attributes, non_resource_attributes) = match attributes.clone() {
            Attributes::Resource(asked) => (Some(*asked), None),
            Attributes::NonResource(asked) => (None, Some(asked)),
        };
        let (user, groups, extra) = (Some(name), Some(groups), Some(extra));
        let spec = SubjectAccessReviewSpec {
            user,
            uid,
            groups,
            extra,
            resource_attributes,
            non_resource_attributes,
        };
        let read = |review: SubjectAccessReview| {
            let status = review.status.unwrap_or_default();
            if status.allowed && status.denied != Some(true) {
                return (Decision::Allowed, self.allowed_ttl);
            }
            let reason = status.reason.filter(|reason| !reason.is_empty());
            (Decision::Denied(reason.as_deref().map(printable)), self.denied_ttl)
        };
        self.reviews.decide(&SubjectAccessReview { spec, ..SubjectAccessReview::default() }, read).await
    }
}

struct Reviews<R, V> {
    api: kube::Api<R>,
    /// Keyed by a digest, which has a fixed size and keeps tokens out of memory.
    verdicts: Cache<Digest, (V, Duration)>,
    slots: Semaphore,
    is_failing: Mutex<bool>,
}

struct OwnLifetime;

impl<V> moka::Expiry<Digest, (V, Duration)> for OwnLifetime {
    fn expire_after_create(&self, _: &Digest, (_, ttl): &(V, Duration), _: Instant) -> Option<Duration> {
        Some(*ttl)
    }

    fn expire_after_update(
        &self,
        _: &Digest,
        (_, ttl): &(V, Duration),
        _: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(*ttl)
    }
}

impl<R, V> Reviews<R, V>
where
    R: kube::Resource<DynamicType = ()> + Clone + std::fmt::Debug + Serialize + DeserializeOwned,
    V: Clone + Send + Sync + 'static,
{
    fn new(hub: kube::Client) -> Self {
        Self {
            api: kube::Api::all(hub),
            verdicts: Cache::builder().max_capacity(CACHE_ENTRIES).expire_after(OwnLifetime).build(),
            slots: Semaphore::new(MAX_CONCURRENT),
            is_failing: Mutex::new(false),
        }
    }

    /// Equal reviews that are asked for together make one call. `read` gives the verdict and how long it holds.
    async fn decide(&self, review: &R, read: impl FnOnce(R) -> (V, Duration)) -> Result<V, HubError> {
        let key = Digest::of(serde_json::to_vec(review).map_err(kube::Error::SerdeError)?);
        let ask = async {
            let answer = hub::call(|| async {
                let _slot = self.slots.acquire().await;
                self.api.create(&PostParams::default(), review).await
            });
            let answer = Box::pin(answer).await;
            self.log_change(answer.as_ref().err());
            answer.map(read)
        };
        self.verdicts.try_get_with(key, ask).await.map(|(verdict, _)| verdict).map_err(Arc::unwrap_or_clone)
    }

    fn log_change(&self, error: Option<&HubError>) {
        let (kind, was_failing) =
            (R::kind(&()), std::mem::replace(&mut *self.is_failing.lock(), error.is_some()));
        match error {
            Some(error) if !was_failing => {
                warn!(%kind, %error, "reviews fail, so callers that need one are refused");
            }
            None if was_failing => info!(%kind, "reviews work again"),
            _ => {}
        }
    }
}
