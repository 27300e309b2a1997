//! What every request must pass: size limits, authentication, authorization, and the limit on requests in flight.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::future::OptionFuture;
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use tokio::time::{Instant, timeout_at};
use tracing::trace;

use super::admitted::Admitted;
use super::listener::Connection;
use super::routes::Route;
use super::{ApiError, Server};
use crate::base::fair::{Claim, Limit, id_of};
use crate::base::text::{printable, quoted};
use crate::model::query::{Params, Segments};
use crate::server::auth::{self, Attributes, Decision, Peer, ReviewError, User};

const MAX_URL_SIZE: usize = 32 * 1024;
/// The aggregator sends a header for each of a user's groups.
const MAX_HEADERS_SIZE: usize = 64 * 1024;
const LONGEST_REQUEST: Duration = Duration::from_mins(1);

pub(super) async fn handle(State(server): State<Arc<Server>>, request: Request) -> Response {
    let (start, (request, _body)) = (Instant::now(), request.into_parts());
    let mut api = Route::Unknown.label();
    let mut response = server.serve(&request, start, &mut api).await.into_response();
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache, private"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    let (code, took) = (response.status(), start.elapsed());
    server.metrics.count_request(api, code, took);
    trace!(url = %printable(&request.uri.to_string()), code = code.as_u16(), ?took, "served a request");
    response
}

impl Server {
    /// Sets `api`, the request's label in metrics, as soon as it is known.
    async fn serve(
        self: &Arc<Self>,
        request: &Parts,
        start: Instant,
        api: &mut &str,
    ) -> Result<Response, ApiError> {
        check_sizes(request)?;
        let path = Segments::decode(request.uri.path())?;
        let segments = path.as_vec();
        let route = Route::find(&segments, &self.fleet.settings.apis);
        *api = route.label();
        let params = Params::decode(request.uri.query().unwrap_or_default());
        let time_limit = params.timeout()?.map_or(LONGEST_REQUEST, |timeout| timeout.min(LONGEST_REQUEST));
        let deadline = start + time_limit;
        let attributes = Attributes::of(&request.method, &path, &params);
        let mut tenant = None;
        let work = async {
            let user = self.authenticate(request).await?;
            let tenant = &*tenant.insert(user.tenant(attributes.namespace()));
            self.authorize(&user, &attributes).await?;
            if !matches!(request.method, Method::GET | Method::HEAD) {
                return Err(ApiError::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this server is read-only: use GET",
                ));
            }
            // Probes and discovery are exempt, or a busy server would be taken for a dead one.
            let take_slot = || self.slots.claim(tenant.owner(), 1).ok_or(Limit::Requests);
            let slot = matches!(attributes, Attributes::Resource(_)).then(take_slot).transpose()?;
            let (revoked, connection) =
                (slot.as_ref().map(Claim::revoked), request.extensions.get().cloned());
            let admitted = Admitted { headers: &request.headers, params, tenant, deadline, slot, connection };
            tokio::select! {
                biased;
                response = self.respond(route, admitted) => response,
                Some(()) = OptionFuture::from(revoked) => Err(Limit::Requests.into()),
            }
        };
        let too_late =
            |_| ApiError::new(StatusCode::GATEWAY_TIMEOUT, format!("no answer within {time_limit:?}"));
        let response = timeout_at(deadline, work).await.map_err(too_late)?;
        if let Err(ApiError { limit: Some(limit), .. }) = &response {
            self.fleet.limits.refusals.count(*limit, &tenant.unwrap_or_else(User::stranger));
        }
        response
    }

    async fn authenticate(&self, request: &Parts) -> Result<Arc<User>, ApiError> {
        let found = match request.extensions.get::<Arc<Peer>>() {
            Some(peer) => self.authenticator.authenticate(peer, &request.headers).await?,
            None => None,
        };
        self.metrics.count_authentication(found.as_ref().map_or("refused", |(method, _)| method.name()));
        let (method, user) = found.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "Unauthorized"))?;
        if let Some(connection) =
            request.extensions.get::<Connection>().filter(|_| method != auth::Method::Anonymous)
        {
            connection.serves(if method == auth::Method::FrontProxy {
                Connection::FRONT_PROXY
            } else {
                id_of(&user.name)
            });
        }
        if request.headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            self.metrics.count_authorization("denied");
            let message = "impersonation is not supported on a direct call: go through the hub's API server";
            return Err(ApiError::new(StatusCode::FORBIDDEN, message));
        }
        Ok(user)
    }

    async fn authorize(&self, user: &User, attributes: &Attributes) -> Result<(), ApiError> {
        let (decision, result) = match self.authorizer.authorize(user, attributes).await {
            Ok(Decision::Allowed) => ("allowed", Ok(())),
            Ok(Decision::Denied(reason)) => {
                let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
                let message = format!(
                    "forbidden: User {} cannot {}{reason}",
                    quoted(&user.name),
                    attributes.describe()
                );
                ("denied", Err(ApiError::new(StatusCode::FORBIDDEN, message)))
            }
            Err(ReviewError::Crowded) => ("error", Err(Limit::Reviews.into())),
            Err(ReviewError::Hub(error)) => {
                let message = format!("cannot ask the hub whether this is allowed: {error}");
                ("error", Err(ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, message)))
            }
        };
        self.metrics.count_authorization(decision);
        result
    }
}

fn check_sizes(request: &Parts) -> Result<(), ApiError> {
    if request.uri.path_and_query().is_some_and(|url| url.as_str().len() > MAX_URL_SIZE) {
        return Err(ApiError::new(
            StatusCode::URI_TOO_LONG,
            format!("the URL is longer than {MAX_URL_SIZE} bytes"),
        ));
    }
    if request.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>()
        > MAX_HEADERS_SIZE
    {
        let message = format!("the headers are larger than {MAX_HEADERS_SIZE} bytes");
        return Err(ApiError::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message));
    }
    Ok(())
}
