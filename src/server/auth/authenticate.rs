//! Who is calling.

use std::sync::Arc;

use http::{HeaderMap, header};

use super::{Peer, TokenReviews, TrustStore, User};
use crate::base::fair::Limit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    FrontProxy,
    Certificate,
    Token,
    Anonymous,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::FrontProxy => "front_proxy",
            Self::Certificate => "certificate",
            Self::Token => "token",
            Self::Anonymous => "anonymous",
        }
    }
}

pub struct Authenticator {
    pub trust: Arc<TrustStore>,
    /// `None` without a hub.
    pub tokens: Option<TokenReviews>,
}

impl Authenticator {
    /// The first method that succeeds. `None` if there were credentials and none was good.
    pub async fn authenticate(
        &self,
        peer: &Peer,
        headers: &HeaderMap,
    ) -> Result<Option<(Method, Arc<User>)>, Limit> {
        let mut has_bad_credentials = false;
        if let Some(verdict) = peer.verdict(self.trust.current()) {
            let proxy = verdict.trust.front_proxy.as_ref().filter(|_| verdict.is_front_proxy);
            if let Some(user) = proxy.and_then(|proxy| proxy.headers.read(headers)) {
                return Ok(Some((Method::FrontProxy, Arc::new(user.authenticated()))));
            }
            if let Some(user) = &verdict.client {
                return Ok(Some((Method::Certificate, Arc::clone(user))));
            }
            has_bad_credentials = true;
        }
        if let Some((reviews, token)) = self.tokens.as_ref().zip(bearer_token(headers)) {
            return Ok(reviews.review(token).await?.map(|user| (Method::Token, user)));
        }
        Ok((!has_bad_credentials).then(|| (Method::Anonymous, Arc::new(User::anonymous()))))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let mut words = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_ascii_whitespace();
    words.next().filter(|scheme| scheme.eq_ignore_ascii_case("bearer")).and(words.next())
}
