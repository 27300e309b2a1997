//! A reply's body as it arrives: unpacked, within a limit, and charged to a budget.

use std::io::{self, Write};
use std::time::Duration;

use flate2::write::MultiGzDecoder;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::time::Instant;

use crate::base::fair::Limit;
use crate::cluster::budget::Reservation;
use crate::cluster::http::Body;
use crate::model::answer::{Cause, Failure};

/// A `Content-Length` alone gets no more of the budget than this, as the bytes may never come.
const MAX_ROOM_AHEAD: usize = 256 * 1024;
/// Go servers write a long body in pieces of about 4 KiB.
const FULL_PIECE: usize = 4000;
/// A body that is still arriving after this long has stalled.
const STALLED_AFTER: Duration = Duration::from_millis(500);
/// Its window, tables and buffer.
const DECODER_SIZE: usize = 80 * 1024;

pub(super) struct Inflow<'a> {
    bytes: Vec<u8>,
    reservation: &'a mut Reservation,
    /// On the unpacked bytes.
    limit: usize,
    overhead: usize,
    began: Instant,
}

impl<'a> Inflow<'a> {
    pub fn new(reservation: &'a mut Reservation, limit: usize) -> Self {
        Self { bytes: Vec::new(), reservation, limit, overhead: 0, began: Instant::now() }
    }

    pub async fn read(mut self, mut body: Body) -> Result<Vec<u8>, Failure> {
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        self.make_room(if announced > self.limit { announced } else { announced.min(MAX_ROOM_AHEAD) })?;
        while let Some(data) = self.next(&mut body).await? {
            self.append(&data)?;
        }
        Ok(self.bytes)
    }

    pub async fn read_gzip(mut self, mut body: Body) -> Result<Vec<u8>, Failure> {
        let failure = |error: io::Error| {
            error.downcast().unwrap_or_else(|error| Failure::invalid(format_args!("gzip: {error}")))
        };
        self.overhead = DECODER_SIZE;
        self.make_room(1)?;
        let mut decoder = MultiGzDecoder::new(self);
        while let Some(data) = decoder.get_ref().next(&mut body).await? {
            decoder.write_all(&data).map_err(failure)?;
        }
        Ok(decoder.finish().map_err(failure)?.bytes)
    }

    /// While it waits, its room can go to another reply.
    async fn next(&self, body: &mut Body) -> Result<Option<bytes::Bytes>, Failure> {
        let frame = match self.reservation.claim() {
            Some(claim) => {
                claim.guard(body.frame()).await.ok_or_else(|| self.no_room(self.bytes.capacity()))?
            }
            None => body.frame().await,
        };
        Ok(frame.transpose()?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    fn append(&mut self, data: &[u8]) -> Result<(), Failure> {
        self.make_room(self.bytes.len() + data.len())?;
        self.bytes.extend_from_slice(data);
        Ok(())
    }

    fn make_room(&mut self, needed: usize) -> Result<(), Failure> {
        let (limit, had) = (self.limit, self.bytes.capacity());
        if needed > limit {
            let message = format!("its reply is larger than {limit} bytes (at most --max-member-reply-size)");
            return Err(Failure::new(Cause::TooLarge, &message));
        }
        if needed > had {
            // A first piece that is not small is seldom the last.
            let capacity = needed
                .max(if had == 0 && needed >= FULL_PIECE { 8 * FULL_PIECE } else { 2 * had })
                .min(limit);
            if !self.reservation.resize(capacity + self.overhead) {
                return Err(self.no_room(capacity - had));
            }
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        Ok(())
    }

    /// It is the member's failure only if asking again would not help. Otherwise the caller should do that.
    fn no_room(&self, more: usize) -> Failure {
        if self.began.elapsed() >= STALLED_AFTER || self.reservation.is_excessive(more) {
            Failure::new(
                Cause::Overloaded,
                "there is no room for its reply among the others (--max-buffered-replies-size)",
            )
        } else {
            Failure::crowded(Limit::Replies)
        }
    }
}

impl Write for Inflow<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.append(data).map(|()| data.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
