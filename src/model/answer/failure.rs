//! Why a member gave no answer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::base::fair::Limit;
use crate::base::text::escape;

const MAX_MESSAGE_LENGTH: usize = 320;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Timeout,
    /// No connection, or one that broke.
    Unreachable,
    /// Its credentials could not be had, or it refused them.
    Credentials,
    /// A status other than 200 and 404.
    Status,
    Invalid,
    TooLarge,
    /// Older than `--max-age`.
    Stale,
    /// A limit of ours.
    Overloaded,
    /// Its entry cannot be used.
    Configuration,
    /// Its inventory says so.
    NotReady,
    /// It answers, but without a value that is expected of it.
    Absent,
}

impl Cause {
    pub const ALL: [Self; 11] = [
        Self::Timeout,
        Self::Unreachable,
        Self::Credentials,
        Self::Status,
        Self::Invalid,
        Self::TooLarge,
        Self::Stale,
        Self::Overloaded,
        Self::Configuration,
        Self::NotReady,
        Self::Absent,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Unreachable => "unreachable",
            Self::Credentials => "credentials",
            Self::Status => "status",
            Self::Invalid => "invalid",
            Self::TooLarge => "too_large",
            Self::Stale => "stale",
            Self::Overloaded => "overloaded",
            Self::Configuration => "configuration",
            Self::NotReady => "not_ready",
            Self::Absent => "absent",
        }
    }
}

/// Its message is short and printable, whatever it was made from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub cause: Cause,
    message: Arc<str>,
    allows_holding: bool,
    /// The HTTP status, if one was the failure.
    pub status: Option<u16>,
    /// How many seconds the member has asked to be left alone.
    retry_after: Option<u8>,
    /// A limit of ours that other queries have filled. It says nothing of the member.
    pub crowded_at: Option<Limit>,
}

impl Failure {
    pub fn new(cause: Cause, message: &str) -> Self {
        Self {
            cause,
            message: escape(message, MAX_MESSAGE_LENGTH).into(),
            allows_holding: cause != Cause::NotReady,
            status: None,
            retry_after: None,
            crowded_at: None,
        }
    }

    pub fn timeout(after: Duration) -> Self {
        let after = Duration::new(after.as_secs(), after.subsec_millis() * 1_000_000);
        Self::new(Cause::Timeout, &format!("timed out after {after:?}"))
    }

    pub fn crowded(limit: Limit) -> Self {
        Self { crowded_at: Some(limit), ..Self::new(Cause::Overloaded, &limit.to_string()) }
    }

    pub fn not_reached() -> Self {
        Self::new(Cause::Unreachable, "it has only just joined, and has not been reached yet")
    }

    pub fn invalid(why: impl fmt::Display) -> Self {
        Self::new(Cause::Invalid, &format!("sent an invalid reply: {why}"))
    }

    /// FederatedHPA already corrects for a cluster that is not ready or whose pods it cannot list, so holding such
    /// a one would count it twice.
    pub fn allows_holding(&self) -> bool {
        self.allows_holding
    }

    #[must_use]
    pub fn without_holding(self) -> Self {
        Self { allows_holding: false, ..self }
    }

    #[must_use]
    pub fn asking_to_wait(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait.as_secs().try_into().unwrap_or(u8::MAX)), ..self }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after.map(|seconds| Duration::from_secs(seconds.into()))
    }

    /// More calls would make it worse.
    pub fn is_strain(&self) -> bool {
        self.is_timeout() || self.retry_after.is_some()
    }

    /// The same failure in other words.
    #[must_use]
    pub fn reworded(&self, message: &str) -> Self {
        Self { message: escape(message, MAX_MESSAGE_LENGTH).into(), ..*self }
    }

    pub fn is_timeout(&self) -> bool {
        self.cause == Cause::Timeout
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
