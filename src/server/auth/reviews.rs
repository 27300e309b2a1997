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
use crate::base::fair::{Limit, Owner, Pool, id_of};
use crate::base::text::printable;
use crate::cluster::hub::{self, HubError};

const CACHE_ENTRIES: u64 = 8192;
/// How many reviews are put to the hub at once, and how many requests may wait for one. Anyone can cause a review, so
/// callers that are not known to be authenticated have their own, smaller share.
const FOR_USERS: (usize, usize) = (64, 1024);
const FOR_STRANGERS: (usize, usize) = (8, 256);
/// A token that was good so lately is reviewed as its user's.
const TOKEN_KNOWN_FOR: Duration = Duration::from_hours(1);

pub enum ReviewError {
    Crowded,
    Hub(HubError),
}

pub struct TokenReviews {
    reviews: Reviews<TokenReview, Option<Arc<User>>>,
    ttl: Duration,
    known: Cache<Digest, Owner>,
}

impl TokenReviews {
    pub fn new(hub: kube::Client, ttl: Duration) -> Self {
        let known = Cache::builder().max_capacity(CACHE_ENTRIES).time_to_live(TOKEN_KNOWN_FOR).build();
        Self { reviews: Reviews::new(hub), ttl, known }
    }

    pub(super) async fn review(&self, token: &str) -> Result<Option<Arc<User>>, Limit> {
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
        let digest = Digest::of(token);
        let owner = self.known.get(&digest).await;
        let user =
            match self.reviews.decide(&TokenReview { spec, ..TokenReview::default() }, owner, read).await {
                Err(ReviewError::Crowded) => return Err(Limit::Reviews),
                reviewed => reviewed.ok().flatten(),
            };
        if let Some(user) = &user {
            self.known.insert(digest, user.tenant("").owner()).await;
        }
        Ok(user)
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

    pub(super) async fn review(&self, user: &User, attributes: &Attributes) -> Result<Decision, ReviewError> {
        // Nobody has checked the namespace yet, so a user must gain nothing by naming many.
        let owner = user
            .is_authenticated()
            .then(|| user.tenant(attributes.namespace()).owner().and(id_of([&user.name])));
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
        self.reviews
            .decide(&SubjectAccessReview { spec, ..SubjectAccessReview::default() }, owner, read)
            .await
    }
}

struct Reviews<R, V> {
    api: kube::Api<R>,
    /// Keyed by a digest, which has a fixed size and keeps tokens out of memory.
    verdicts: Cache<Digest, (V, Duration)>,
    users: Lane,
    strangers: Lane,
    is_failing: Mutex<bool>,
}

struct Lane {
    calls: Semaphore,
    waiting: Arc<Pool>,
}

impl Lane {
    fn new((calls, waiting): (usize, usize)) -> Self {
        Self { calls: Semaphore::new(calls), waiting: Pool::new(waiting) }
    }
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
            users: Lane::new(FOR_USERS),
            strangers: Lane::new(FOR_STRANGERS),
            is_failing: Mutex::new(false),
        }
    }

    /// Equal reviews that are asked for together make one call. `read` gives the verdict and how long it holds.
    async fn decide(
        &self,
        review: &R,
        owner: Option<Owner>,
        read: impl FnOnce(R) -> (V, Duration),
    ) -> Result<V, ReviewError> {
        let json = serde_json::to_vec(review)
            .map_err(|error| ReviewError::Hub(kube::Error::SerdeError(error).into()))?;
        let key = Digest::of(json);
        if let Some((verdict, _)) = self.verdicts.get(&key).await {
            return Ok(verdict);
        }
        let lane = if owner.is_some() { &self.users } else { &self.strangers };
        let index = lane
            .waiting
            .claim(owner.unwrap_or_else(|| User::stranger().owner()), 1)
            .ok_or(ReviewError::Crowded)?;
        let ask = async {
            let answer = hub::call(|| async {
                let _slot = lane.calls.acquire().await;
                self.api.create(&PostParams::default(), review).await
            });
            let answer = Box::pin(answer).await;
            self.log_change(answer.as_ref().err());
            answer.map(read)
        };
        let verdict =
            index.guard(Box::pin(self.verdicts.try_get_with(key, ask))).await.ok_or(ReviewError::Crowded)?;
        verdict.map(|(verdict, _)| verdict).map_err(|error| ReviewError::Hub(Arc::unwrap_or_clone(error)))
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
