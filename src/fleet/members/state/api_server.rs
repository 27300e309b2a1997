//! Whether the member's API server is itself answering, which its `/apis` tells.
//!
//! A 404 means "no value" only then. To ask on every 404 would double the calls to a member that does not run the
//! workload, so each way of wording one is confirmed once, until a check fails.

use std::time::Duration;

use tokio::time::Instant;

use super::MemberState;
use crate::model::answer::absence::Wording;
use crate::model::answer::{Cause, Failure};

const MAX_WORDINGS: usize = 8;
/// Calls that fail together share one check.
const CHECK_LASTS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct ApiServer {
    confirmed: Vec<Wording>,
    pub answers: bool,
    check_began: Option<Instant>,
}

impl MemberState {
    pub fn api_server_answers(&self) -> bool {
        self.api_server.answers
    }

    pub fn believes(&self, not_found: Wording) -> bool {
        self.api_server.confirmed.contains(&not_found)
    }

    /// A request has failed. Returns whether it takes a check to know if the API server answers.
    pub fn on_failed_request(&mut self, failure: &Failure, now: Instant) -> bool {
        let server = &mut self.api_server;
        server.answers &= failure.cause != Cause::Unreachable;
        let is_due = failure.cause != Cause::Unreachable
            && server.check_began.is_none_or(|at| now - at >= CHECK_LASTS);
        if is_due {
            server.check_began = Some(now);
        }
        is_due
    }

    /// With the 404 that led to the check, if one did.
    pub fn on_api_server_check(&mut self, answers: bool, not_found: Option<Wording>) {
        let server = &mut self.api_server;
        server.answers = answers;
        server.confirmed.retain(|known| answers && Some(*known) != not_found);
        server.confirmed.splice(..0, not_found.filter(|_| answers));
        server.confirmed.truncate(MAX_WORDINGS);
    }
}
