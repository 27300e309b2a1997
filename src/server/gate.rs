//! What every request must pass: size limits, authentication, the limit on requests in flight, and authorization.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode, header};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};
use tracing::trace;

use super::admitted::Admitted;
use super::routes::Route;
use super::{ApiError, Server};
use crate::base::text::{printable, quoted};
use crate::model::query::{Params, Segments};
use crate::server::auth::{Attributes, Decision, Peer, User};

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
        let patience = params.timeout()?.map_or(LONGEST_REQUEST, |timeout| timeout.min(LONGEST_REQUEST));
        let deadline = start + patience;
        let attributes = Attributes::of(&request.method, &path, &params);
        let work = async {
            let user = self.authenticate(request).await?;
            // Probes and discovery are exempt, or a busy server would be taken for a dead one.
            let slot = matches!(attributes, Attributes::Resource(_)).then(|| self.take_slot()).transpose()?;
            self.authorize(&user, &attributes).await?;
            if !matches!(request.method, Method::GET | Method::HEAD) {
                return Err(ApiError::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "this server is read-only: use GET",
                ));
            }
            let connection = request.extensions.get().cloned();
            self.respond(route, Admitted { headers: &request.headers, params, deadline, slot, connection })
                .await
        };
        let too_late =
            |_| ApiError::new(StatusCode::GATEWAY_TIMEOUT, format!("no answer within {patience:?}"));
        timeout_at(deadline, work).await.map_err(too_late)?
    }

    async fn authenticate(&self, request: &Parts) -> Result<Arc<User>, ApiError> {
        let found = match request.extensions.get::<Arc<Peer>>() {
            Some(peer) => self.authenticator.authenticate(peer, &request.headers).await,
            None => None,
        };
        self.metrics.count_authentication(found.as_ref().map_or("refused", |(method, _)| method.name()));
        let (_, user) = found.ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "Unauthorized"))?;
        if request.headers.keys().any(|name| name.as_str().starts_with("impersonate-")) {
            self.metrics.count_authorization("denied");
            let message = "impersonation is not supported on a direct call: go through the hub's API server";
            return Err(ApiError::new(StatusCode::FORBIDDEN, message));
        }
        Ok(user)
    }

    fn take_slot(&self) -> Result<OwnedSemaphorePermit, ApiError> {
        Arc::clone(&self.free_slots).try_acquire_owned().map_err(|_| {
            let message =
                format!("{} requests are in flight (--max-requests-inflight); try again", self.max_in_flight);
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, message)
        })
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
            Err(error) => {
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
