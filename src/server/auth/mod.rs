//! Who a caller is and what it may do, decided as `k8s.io/apiserver` decides it.

mod attributes;
mod authenticate;
mod authorize;
mod configmap;
mod peer;
mod reviews;
mod trust;
mod user;

pub use attributes::Attributes;
pub use authenticate::{Authenticator, Method};
pub use authorize::{Authorizer, Decision};
pub use configmap::follow_configmap;
pub use peer::Peer;
pub use reviews::{AccessReviews, ReviewError, TokenReviews};
pub use trust::{FrontProxy, IdentityHeaders, Trust, TrustStore};
pub use user::{MASTERS, User};
