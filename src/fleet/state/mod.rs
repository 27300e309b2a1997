//! All decisions about one member, as a state machine: an event and the time go in, and a decision comes out.
//!
//! Nothing here does I/O, reads a clock or draws a random number.
//!
//! | File | Events | Decides |
//! |---|---|---|
//! | `calls` | A query arrives; a call ends | Whether the member is asked, waited for or retried |
//! | `refresh` | Discovery ends; its UID is read; its entry changes | What it serves, who it is, and when to look again |
//! | `api_server` | Its `/apis` is checked | Whether its 404 is believed |
//! | `health` | Any of those | Its condition, and what is worth a log line |

mod api_server;
mod calls;
mod health;
mod refresh;
mod slot;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use calls::{Admission, CallEnd};
pub use health::{Condition, News, Summary};
pub use refresh::{Facts, Pace, Service, Serving};
pub use slot::RefreshSlot;

use super::call::Call;
use crate::model::query::PerApi;

pub struct MemberState {
    /// For one whole reply.
    timeout: Duration,
    calls: HashMap<Arc<Call>, calls::CallState>,
    facts: Facts,
    identity: refresh::Identity,
    /// The last pause between two refreshes of each API.
    pauses: PerApi<Duration>,
    api_server: api_server::ApiServer,
    health: health::Health,
}

impl MemberState {
    pub fn new(timeout: Duration) -> Self {
        Self {
            timeout,
            calls: HashMap::new(),
            facts: Facts::default(),
            identity: refresh::Identity::Untried,
            pauses: PerApi::from_fn(|_| refresh::RETRY_PAUSE),
            api_server: api_server::ApiServer::default(),
            health: health::Health::default(),
        }
    }
}

#[cfg(test)]
mod tests;
