//! A reply on its way to a caller. It counts as in flight until it is sent, so slow readers cannot pile up replies.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::Body;
use bytes::Bytes;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use super::admitted::Admitted;
use super::listener::Connection;
use crate::base::fair::{Claim, Limit};
use crate::model::merge::Json;

/// What a reply has until its last byte is sent.
struct Rights {
    _claims: [Option<Claim>; 2],
    _deadline: Option<AbortOnDropHandle<()>>,
}

struct Piece {
    json: Vec<u8>,
    _rights: Arc<Rights>,
}

/// The HTTP layer keeps what it has been given. So it is given one piece at a time, and the rest can be taken back.
struct Pieces {
    /// Emptied if their room goes to another tenant.
    unsent: Arc<Mutex<VecDeque<Vec<u8>>>>,
    bytes_left: usize,
    rights: Arc<Rights>,
    _watcher: AbortOnDropHandle<()>,
}

impl Server {
    pub(super) fn body(&self, Json { mut pieces }: Json, request: Admitted<'_>) -> Result<Body, Limit> {
        let deadline = request.connection.map(Connection::cut_unless_dropped_soon);
        let rights = |room| Arc::new(Rights { _claims: [request.slot, room], _deadline: deadline });
        if let [only] = &mut pieces[..] {
            return Ok(Bytes::from_owner(Piece { json: std::mem::take(only), _rights: rights(None) }).into());
        }
        let bytes_left = pieces.iter().map(Vec::len).sum();
        let room = self.unsent.claim(request.tenant.owner(), bytes_left).ok_or(Limit::Unsent)?;
        let (unsent, revoked) = (Arc::new(Mutex::new(VecDeque::from(pieces))), room.revoked());
        let watched = Arc::clone(&unsent);
        let watcher = tokio::spawn(async move {
            revoked.await;
            watched.lock().clear();
        });
        let rights = rights(Some(room));
        Ok(Body::new(Pieces { unsent, bytes_left, rights, _watcher: AbortOnDropHandle::new(watcher) }))
    }
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.json
    }
}

impl hyper::body::Body for Pieces {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Poll::Ready((self.bytes_left > 0).then(|| {
            let json = self.unsent.lock().pop_front().ok_or("the reply was read too slowly")?;
            self.bytes_left -= json.len();
            Ok(Frame::data(Bytes::from_owner(Piece { json, _rights: Arc::clone(&self.rights) })))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes_left == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes_left as u64)
    }
}
