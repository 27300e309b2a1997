//! Who dials, of the requests that find no connection. A stalled server must not wake to a handshake for each.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::ClientError;

/// A dial may hang although the server is back, so after this long one more begins.
const NEXT_DIAL_AFTER: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Dials {
    latest: Mutex<Option<TheirDial>>,
}

pub(super) enum Turn {
    Ours(OurDial),
    Theirs(TheirDial),
}

/// Others wait until it is dropped.
pub(super) struct OurDial(watch::Sender<Option<ClientError>>);

#[derive(Clone)]
pub(super) struct TheirDial {
    failure: watch::Receiver<Option<ClientError>>,
    overdue_at: Instant,
}

impl Dials {
    pub fn turn(&self) -> Turn {
        let (now, mut latest) = (Instant::now(), self.latest.lock());
        if let Some(dial) = latest.as_ref().filter(|dial| now < dial.overdue_at && !dial.has_ended()) {
            return Turn::Theirs(dial.clone());
        }
        let (sender, failure) = watch::channel(None);
        *latest = Some(TheirDial { failure, overdue_at: now + NEXT_DIAL_AFTER });
        Turn::Ours(OurDial(sender))
    }
}

impl OurDial {
    pub fn fail(self, error: &ClientError) {
        self.0.send_replace(Some(error.clone()));
    }
}

impl TheirDial {
    fn has_ended(&self) -> bool {
        self.failure.has_changed().unwrap_or(true)
    }

    /// Unless it fails, look for a connection again.
    pub async fn wait(mut self) -> Result<(), ClientError> {
        _ = timeout_at(self.overdue_at, self.failure.changed()).await;
        self.failure.borrow().clone().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures::future::join_all;
    use tokio::time::{sleep, timeout};

    use super::*;

    /// How many dials twenty requests make in `patience`, and how many of them are told of a failure.
    async fn dials_that_fail_after(delay: Duration, patience: Duration) -> (usize, usize) {
        let (dials, made, error) = (Dials::default(), Cell::new(0), ClientError::Connect("refused".into()));
        let request = async || loop {
            match dials.turn() {
                Turn::Ours(dial) => {
                    made.set(made.get() + 1);
                    sleep(delay).await;
                    return dial.fail(&error);
                }
                Turn::Theirs(dial) => {
                    if dial.wait().await.is_err() {
                        return;
                    }
                }
            }
        };
        let ended = join_all((0..20).map(|_| timeout(patience, request()))).await;
        (made.get(), ended.into_iter().flatten().count())
    }

    #[tokio::test(start_paused = true)]
    async fn requests_share_a_failure_and_add_one_dial_a_second_to_those_that_hang() {
        let patience = Duration::from_millis(2500);
        assert_eq!(dials_that_fail_after(Duration::from_millis(300), patience).await, (1, 20));
        assert_eq!(dials_that_fail_after(Duration::from_mins(1), patience).await, (3, 0));
    }

    #[tokio::test(start_paused = true)]
    async fn a_dial_that_is_given_up_passes_the_turn_on_at_once() {
        let (dials, start) = (Dials::default(), Instant::now());
        let (first, Turn::Theirs(second)) = (dials.turn(), dials.turn()) else { panic!("two dials at once") };
        drop(first);
        assert_eq!((second.wait().await, start.elapsed()), (Ok(()), Duration::ZERO));
        assert!(matches!(dials.turn(), Turn::Ours(_)));
    }
}
