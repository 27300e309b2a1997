//! The ways in which a simulated member misbehaves.

use std::io::{self, Read};
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzEncoder;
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
    /// This many bytes, and then nothing.
    Stall(usize),
    /// A 429 as from an API server's priority and fairness, with this `Retry-After`.
    Throttle(String),
    /// The right reply after this many spaces, compressed.
    Gzip(usize),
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
            Self::Throttle(wait) => {
                let said = "Too many requests, please try again later.\n";
                return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, wait)], said).into_response();
            }
            Self::Gzip(spaces) => {
                let (plain, mut packed) = (io::repeat(b' ').take(spaces as u64).chain(&json[..]), Vec::new());
                let read = GzEncoder::new(plain, Compression::fast()).read_to_end(&mut packed);
                return read
                    .map(|_| ([(header::CONTENT_ENCODING, "gzip")], packed))
                    .map_err(drop)
                    .into_response();
            }
            Self::Stall(length) => {
                stream::iter([Ok(vec![b' '; length].into())]).chain(stream::pending()).boxed()
            }
            Self::Endless => stream::repeat_with(|| Ok(Bytes::from_static(&SPACES))).boxed(),
        };
        Body::from_stream(chunks).into_response()
    }
}
