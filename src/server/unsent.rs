//! A reply on its way to a caller. It counts as in flight until it is sent, so slow readers cannot pile up replies.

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

/// The HTTP layer keeps what it has been given. So a reply that is larger is given in pieces, and can be taken back.
const PIECE_SIZE: usize = 64 * 1024;

/// What a reply has until its last byte is sent.
struct Rights {
    _claims: [Option<Claim>; 2],
    _deadline: Option<AbortOnDropHandle<()>>,
}

struct Piece {
    json: Vec<u8>,
    _rights: Arc<Rights>,
}

struct Pieces {
    /// Emptied if its room goes to another tenant.
    json: Arc<Mutex<Vec<u8>>>,
    sent: usize,
    length: usize,
    rights: Arc<Rights>,
    _watcher: AbortOnDropHandle<()>,
}

impl Server {
    pub(super) fn body(&self, json: Vec<u8>, request: Admitted<'_>) -> Result<Body, Limit> {
        let deadline = request.connection.map(Connection::cut_unless_dropped_soon);
        let rights = |room| Arc::new(Rights { _claims: [request.slot, room], _deadline: deadline });
        if json.len() <= PIECE_SIZE {
            return Ok(Bytes::from_owner(Piece { json, _rights: rights(None) }).into());
        }
        let room = self.unsent.claim(request.tenant.owner(), json.len()).ok_or(Limit::Unsent)?;
        let (length, json, revoked) = (json.len(), Arc::new(Mutex::new(json)), room.revoked());
        let watched = Arc::clone(&json);
        let watcher = tokio::spawn(async move {
            revoked.await;
            *watched.lock() = Vec::new();
        });
        let rights = rights(Some(room));
        Ok(Body::new(Pieces { json, sent: 0, length, rights, _watcher: AbortOnDropHandle::new(watcher) }))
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
        let end = self.length.min(self.sent + PIECE_SIZE);
        let range = std::mem::replace(&mut self.sent, end)..end;
        Poll::Ready((!range.is_empty()).then(|| {
            let json = self.json.lock().get(range).ok_or("the reply was read too slowly")?.to_vec();
            Ok(Frame::data(Bytes::from_owner(Piece { json, _rights: Arc::clone(&self.rights) })))
        }))
    }

    fn is_end_stream(&self) -> bool {
        self.sent == self.length
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.length - self.sent) as u64)
    }
}
