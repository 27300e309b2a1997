//! Whether a caller may do what it asks.

use super::{AccessReviews, Attributes, MASTERS, ReviewError, User};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allowed,
    /// With the hub's reason, if it gave one.
    Denied(Option<String>),
}

pub struct Authorizer {
    /// A trailing `*` makes one a prefix.
    pub open_paths: Vec<String>,
    /// `None` without a hub.
    pub reviews: Option<AccessReviews>,
}

impl Authorizer {
    pub async fn authorize(&self, user: &User, attributes: &Attributes) -> Result<Decision, ReviewError> {
        if user.is_in(MASTERS) || self.is_open(attributes) {
            return Ok(Decision::Allowed);
        }
        match &self.reviews {
            Some(reviews) => reviews.review(user, attributes).await,
            None => Ok(Decision::Denied(Some(format!("with no hub to ask, only {MASTERS} is admitted")))),
        }
    }

    fn is_open(&self, attributes: &Attributes) -> bool {
        let Attributes::NonResource(asked) = attributes else { return false };
        let path = asked.path.as_deref().unwrap_or_default().trim_start_matches('/');
        let mut open = self.open_paths.iter().map(|open| open.trim_start_matches('/'));
        open.any(|open| open.strip_suffix('*').map_or(open == path, |prefix| path.starts_with(prefix)))
    }
}
