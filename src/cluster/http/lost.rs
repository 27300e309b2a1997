//! A request that got no response, and whether to send it again.
//!
//! A server may close a kept connection just as we use it. Nothing else is repeated, since a server that stalls or
//! drops requests must not get more of them for it.

use std::time::Duration;

use h2::Reason;

use super::ClientError;

/// A close that crossed our request reaches us within a round trip.
const LONGEST_CROSSING: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Lost {
    pub error: ClientError,
    how: How,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum How {
    /// The server says that it has not taken the request.
    Declined,
    Closed,
    /// It may have worked on it, or may yet.
    Dropped,
}

impl Lost {
    /// We closed the connection ourselves. The request may still be in the server's queue.
    pub fn in_silence() -> Self {
        Self { error: ClientError::Broken("the server answered no ping".into()), how: How::Dropped }
    }

    pub fn is_worth_repeating(&self, after: Duration) -> bool {
        self.how == How::Declined || self.how == How::Closed && after < LONGEST_CROSSING
    }
}

impl From<h2::Error> for Lost {
    fn from(error: h2::Error) -> Self {
        let how =
            if error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)) {
                How::Declined
            } else if error.is_io() {
                How::Closed
            } else {
                How::Dropped
            };
        Self { error: error.into(), how }
    }
}

impl From<hyper::Error> for Lost {
    fn from(error: hyper::Error) -> Self {
        let how = if error.is_parse() { How::Dropped } else { How::Closed };
        Self { error: error.into(), how }
    }
}
