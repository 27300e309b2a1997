//! A response's body, in either version of HTTP.

use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Frame, Incoming, SizeHint};

use super::{ClientError, http2};

pub enum Body {
    Http1(Incoming),
    /// It keeps its place on the connection until it is dropped.
    Http2(Incoming, http2::User),
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = ClientError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ClientError>>> {
        let (Self::Http1(body) | Self::Http2(body, _)) = self.get_mut();
        Pin::new(body).poll_frame(context).map_err(ClientError::from)
    }

    fn size_hint(&self) -> SizeHint {
        let (Self::Http1(body) | Self::Http2(body, _)) = self;
        body.size_hint()
    }
}
