//! A response's body, in either version of HTTP.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, Incoming, SizeHint};

use super::{ClientError, http2};

pub enum Body {
    Http1(Incoming),
    Http2(http2::Body),
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = ClientError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ClientError>>> {
        match self.get_mut() {
            Self::Http1(body) => Pin::new(body).poll_frame(context).map_err(ClientError::from),
            Self::Http2(body) => body.poll_data(context).map_ok(Frame::data).map_err(ClientError::from),
        }
    }

    fn size_hint(&self) -> SizeHint {
        let mut hint = SizeHint::new();
        hint.set_lower(match self {
            Self::Http1(body) => body.size_hint().lower(),
            Self::Http2(body) => body.announced_size,
        });
        hint
    }
}
