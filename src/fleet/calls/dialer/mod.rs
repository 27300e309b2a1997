//! All I/O with one member. A dialer remembers nothing of the member, sets no deadline and never retries.

mod catalogs;
mod http;

use std::sync::Arc;

pub(in crate::fleet) use catalogs::Catalogs;
pub(in crate::fleet) use http::HttpDialer;

use super::call::{Call, Delivery};
use crate::base::fair::Owner;
use crate::fleet::Service;
use crate::model::answer::Failure;
use crate::model::answer::absence::Wording;
use crate::model::query::Api;

pub(in crate::fleet) trait Dialer: Send + Sync + 'static {
    /// Gets credentials ahead of the first request.
    fn log_in(&self) -> impl Future<Output = ()> + Send;

    /// The reply's memory is charged to `payer`. Runs `outdated` if the reply shows that the API is no longer as discovery found it.
    fn call(
        &self,
        call: &Call,
        payer: Owner,
        outdated: impl Fn() + Send + Sync,
    ) -> impl Future<Output = Result<Delivery, Failure>> + Send;

    /// With the wording of the 404, if the API is not served.
    fn discover(&self, api: Api) -> impl Future<Output = Result<(Service, Option<Wording>), Failure>> + Send;

    /// Fails unless `/apis` answers as Kubernetes does.
    fn check_api_server(&self) -> impl Future<Output = Result<(), Failure>> + Send;

    /// That of `kube-system`, or `None` if the member withholds it.
    fn read_uid(&self) -> impl Future<Output = Result<Option<Arc<str>>, Failure>> + Send;

    /// Digests of the keys that sign its service accounts' tokens, or none if the member withholds them.
    fn read_keys(&self) -> impl Future<Output = Result<Vec<Arc<str>>, Failure>> + Send;
}
