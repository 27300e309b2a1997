//! The ways in which a simulated member misbehaves.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{StatusCode, header};
use serde_json::Value;
use tokio::time::sleep;

use crate::server::ApiError;

const DRIP_INTERVAL: Duration = Duration::from_millis(100);
static SPACES: [u8; 64 * 1024] = [b' '; _];

#[derive(Clone, Debug)]
pub enum Fault {
    /// A `Status` with this code and message.
    Status(StatusCode, String),
    /// A 200 with this body.
    Body(String),
    Redirect(String),
    /// The plain 404 of a proxy that has lost its backend.
    Lost,
    /// The right reply, late.
    Delay(Duration),
    Hang,
    /// The right reply, a byte at a time.
    Drip,
    /// Half of the right reply, and then a reset.
    Reset,
    Endless,
}

pub(super) fn respond(reply: Result<Value, ApiError>) -> Response {
    reply.map(|json| ([(header::CONTENT_TYPE, "application/json")], json.to_string())).into_response()
}

impl Fault {
    pub fn unavailable() -> Self {
        Self::Status(StatusCode::SERVICE_UNAVAILABLE, "the adapter is down".into())
    }

    pub(super) async fn spoil(self, sound: Result<Value, ApiError>) -> Response {
        let mut json = Bytes::from(sound.as_ref().map_or_else(|_| "{}".repeat(100), Value::to_string));
        let chunks = match self {
            Self::Status(code, message) => return ApiError::new(code, message).into_response(),
            Self::Body(body) => return body.into_response(),
            Self::Redirect(url) => return (StatusCode::FOUND, [(header::LOCATION, url)]).into_response(),
            Self::Lost => return (StatusCode::NOT_FOUND, "default backend - 404").into_response(),
            Self::Delay(delay) => {
                sleep(delay).await;
                return respond(sound);
            }
            Self::Hang => return std::future::pending().await,
            Self::Drip => stream::iter(json)
                .then(|byte| async move {
                    sleep(DRIP_INTERVAL).await;
                    Ok(Bytes::from(vec![byte]))
                })
                .boxed(),
            Self::Reset => {
                stream::iter([Ok(json.split_to(json.len() / 2)), Err(io::Error::other("reset"))]).boxed()
            }
            Self::Endless => stream::repeat_with(|| Ok(Bytes::from_static(&SPACES))).boxed(),
        };
        Body::from_stream(chunks).into_response()
    }
}
