//! One request to one member, and what comes of it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use http::Uri;

use crate::base::fair::id_of;
use crate::cluster::budget::Reservation;
use crate::cluster::objects;
use crate::model::answer::absence::Wording;
use crate::model::answer::{Answer, Failure};
use crate::model::query::MemberQuery;

pub(in crate::fleet) type Called = Result<Arc<Delivery>, Failure>;

/// An answer, and its part of the budget. That is given back when the last query is done with it.
pub(in crate::fleet) struct Delivery {
    pub answer: Arc<Answer>,
    pub form: Form,
    pub reservation: Reservation,
}

/// How an answer came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::fleet) enum Form {
    /// It can be taken at its word.
    Plain,
    NotFound(NotFound),
    Loop,
}

/// A 404, which may be a gateway's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::fleet) struct NotFound {
    pub wording: Wording,
    /// It denies an API that was served. Any Go server does so in the words that were confirmed for other APIs.
    pub denies_known_api: bool,
}

/// All that decides what a call asks. A query makes one for each kind of member, not for each member.
#[derive(PartialEq, Eq)]
pub struct Call {
    pub member_query: Arc<MemberQuery>,
    /// The same for all calls about one namespace in one API.
    pub lane: u64,
    pub version: &'static str,
    /// Sent to a nested hub, so that it gives up on its members before we give up on it.
    nested_timeout: Option<Duration>,
    pub path: Result<Uri, Failure>,
    /// Its answer may stand in for the member later.
    pub is_held: bool,
}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.member_query.hash(state);
    }
}

impl Call {
    pub fn new(
        member_query: Arc<MemberQuery>,
        version: &'static str,
        nested_timeout: Option<Duration>,
    ) -> Self {
        let (group, tail) = (member_query.target.api().group(), member_query.tail());
        let separator = if tail.contains('?') { '&' } else { '?' };
        let timeout =
            nested_timeout.map(|timeout| format!("{separator}timeout={}ms", timeout.as_millis().max(1)));
        let path = objects::uri(format!("/apis/{group}/{version}{tail}{}", timeout.unwrap_or_default()));
        Self {
            is_held: true,
            lane: id_of((group, member_query.target.namespace())),
            member_query,
            version,
            nested_timeout,
            path,
        }
    }

    pub fn in_version(&self, version: &'static str) -> Self {
        Self {
            is_held: self.is_held,
            ..Self::new(Arc::clone(&self.member_query), version, self.nested_timeout)
        }
    }

    /// The time that a nested hub gets from a caller who waits for `time_limit`. It comes in steps, so that equal
    /// queries make equal calls.
    pub fn nested_timeout(member_timeout: Duration, time_limit: Duration) -> Duration {
        let step = (member_timeout / 25).max(Duration::from_millis(1));
        let steps = (time_limit * 4 / 5).as_nanos() / step.as_nanos();
        step * u32::try_from(steps).unwrap_or(u32::MAX).min(20)
    }

    /// Whether a nested hub used up a time that was shortened for the sake of an impatient caller.
    pub fn was_cut_short(&self, member_timeout: Duration, took: Duration) -> bool {
        let usual = Self::nested_timeout(member_timeout, 2 * member_timeout);
        // It keeps a sixth of that time back for answering.
        self.nested_timeout.is_some_and(|given| given < usual && took >= given * 2 / 3)
    }
}
