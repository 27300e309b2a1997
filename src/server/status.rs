//! Errors, and the one place where they become a Kubernetes `Status`.

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

use super::{JSON, reply};
use crate::base::fair::Limit;
use crate::model::merge::MergeError;
use crate::model::query::{QueryError, ViaError};
use crate::providers::ProviderError;

#[derive(Debug)]
pub struct ApiError {
    code: StatusCode,
    message: String,
    /// What a 429 has met.
    pub(super) limit: Option<Limit>,
}

impl ApiError {
    pub fn new(code: StatusCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), limit: None }
    }

    pub fn no_such_route() -> Self {
        QueryError::NoSuchRoute.into()
    }

    fn reason(&self) -> &'static str {
        match self.code {
            StatusCode::BAD_REQUEST
            | StatusCode::URI_TOO_LONG
            | StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => "BadRequest",
            StatusCode::UNAUTHORIZED => "Unauthorized",
            StatusCode::FORBIDDEN => "Forbidden",
            StatusCode::NOT_FOUND => "NotFound",
            StatusCode::METHOD_NOT_ALLOWED => "MethodNotAllowed",
            StatusCode::NOT_ACCEPTABLE => "NotAcceptable",
            StatusCode::CONFLICT => "Conflict",
            StatusCode::TOO_MANY_REQUESTS => "TooManyRequests",
            StatusCode::SERVICE_UNAVAILABLE => "ServiceUnavailable",
            StatusCode::GATEWAY_TIMEOUT => "Timeout",
            StatusCode::LOOP_DETECTED => "LoopDetected",
            _ => "InternalError",
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = json!({
            "kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure",
            "message": self.message, "reason": self.reason(), "code": self.code.as_u16(),
        });
        let mut response = reply(JSON, format!("{status}\n"));
        *response.status_mut() = self.code;
        // A 503 has no Retry-After: the HPA would spend one of its few workers on ten retries.
        response.headers_mut().extend(match self.code {
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, HeaderValue::from_static("GET, HEAD"))),
            _ => None,
        });
        response
    }
}

impl From<Limit> for ApiError {
    fn from(limit: Limit) -> Self {
        Self { limit: Some(limit), ..Self::new(StatusCode::TOO_MANY_REQUESTS, format!("{limit}; try again")) }
    }
}

impl From<QueryError> for ApiError {
    fn from(error: QueryError) -> Self {
        let code = match error {
            QueryError::NoSuchRoute => StatusCode::NOT_FOUND,
            QueryError::Invalid(_) => StatusCode::BAD_REQUEST,
            QueryError::NoWatch => StatusCode::METHOD_NOT_ALLOWED,
        };
        Self::new(code, error.to_string())
    }
}

impl From<ViaError> for ApiError {
    fn from(error: ViaError) -> Self {
        let code = match error {
            ViaError::Loop => StatusCode::LOOP_DETECTED,
            ViaError::Malformed => StatusCode::BAD_REQUEST,
        };
        Self::new(code, error.to_string())
    }
}

impl From<ProviderError> for ApiError {
    fn from(error: ProviderError) -> Self {
        match error {
            ProviderError::Invalid(message) => Self::new(StatusCode::BAD_REQUEST, message),
            ProviderError::Limit(limit) => limit.into(),
            ProviderError::Merge(error) => error.into(),
        }
    }
}

impl From<MergeError> for ApiError {
    fn from(error: MergeError) -> Self {
        let code = match error {
            MergeError::NotFound(_) => StatusCode::NOT_FOUND,
            MergeError::Ambiguous(_) => StatusCode::CONFLICT,
            MergeError::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            MergeError::Arithmetic(_) | MergeError::Encoding(_) => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(code, error.to_string())
    }
}

impl From<tokio::task::JoinError> for ApiError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }
}
