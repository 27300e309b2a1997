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

use super::Refusal;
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
    Refuse(Refusal),
    /// The right list without its items, as from prometheus-adapter when objects have no series.
    EmptyList,
    /// The right reply, late.
    Delay(Duration),
    Hang,
    /// The right reply, a byte at a time.
    Drip,
    /// Half of the right reply, and then a reset.
    Reset,
    Endless,
}

pub(super) fn respond(reply: Result<Value, Refusal>) -> Response {
    reply.map(|json| ([(header::CONTENT_TYPE, "application/json")], json.to_string())).into_response()
}

impl Fault {
    pub fn unavailable() -> Self {
        Self::Refuse(Refusal::ApiUnavailable)
    }

    pub(super) async fn spoil(self, sound: Result<Value, Refusal>) -> Response {
        let mut json = Bytes::from(sound.as_ref().map_or_else(|_| "{}".repeat(100), Value::to_string));
        let chunks = match self {
            Self::Status(code, message) => return ApiError::new(code, message).into_response(),
            Self::Body(body) => return body.into_response(),
            Self::Redirect(url) => return (StatusCode::FOUND, [(header::LOCATION, url)]).into_response(),
            Self::Refuse(refusal) => return refusal.into_response(),
            Self::EmptyList => {
                return respond(sound.map(|mut list| {
                    list["items"] = Value::Array(Vec::new());
                    list
                }));
            }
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
