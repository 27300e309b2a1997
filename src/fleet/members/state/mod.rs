//! All decisions about one member, as a state machine: an event and the time go in, and a decision comes out.
//!
//! Nothing here does I/O, reads a clock or draws a random number.
//!
//! | File | Events | Decides |
//! |---|---|---|
//! | `calls` | A query arrives; a call ends | Whether the member is asked, and waited for |
//! | `backoff` | A call times out, or is told to wait | How long something is left alone |
//! | `refresh` | Discovery ends; its UID or keys are read; its entry changes | What it serves, who it is, and when to look again |
//! | `api_server` | Its `/apis` is checked | Whether its 404 is believed |
//! | `health` | Any of those | Its condition, and what is worth a log line |

mod api_server;
mod backoff;
mod calls;
mod health;
mod refresh;
mod slot;

use std::time::Duration;

use tokio::time::Instant;

pub use backoff::{Backoff, Strike};
pub use calls::{Admission, CallEnd, Wait};
pub use health::{Condition, News, Summary};
pub use refresh::{Facts, Pace, Service, Serving, is_about_list};
pub use slot::RefreshSlot;

use crate::model::query::PerApi;

pub struct MemberState {
    /// For one whole reply.
    timeout: Duration,
    calls: calls::Calls,
    facts: Facts,
    identity: refresh::Identity,
    keys_read_at: Option<Instant>,
    /// The last pause between two refreshes of each API.
    pauses: PerApi<Duration>,
    firm_pauses: PerApi<bool>,
    /// The APIs whose list of metrics takes longer than a query may.
    slow_lists: PerApi<bool>,
    api_server: api_server::ApiServer,
    health: health::Health,
}

impl MemberState {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            calls: calls::Calls::default(),
            facts: Facts::default(),
            identity: refresh::Identity::Untried,
            keys_read_at: None,
            pauses: PerApi::from_fn(|_| refresh::RETRY_PAUSE),
            firm_pauses: PerApi::default(),
            slow_lists: PerApi::default(),
            api_server: api_server::ApiServer::default(),
            health: health::Health::default(),
        }
    }
}

#[cfg(test)]
mod tests;
