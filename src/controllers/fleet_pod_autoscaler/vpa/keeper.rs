//! Observing and applying, again and again, for one VPA in one member.

use std::time::Duration;

use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Action, Live, Reason, Report, Site, Vpa, collection, observe};
use crate::base::duration::doubled;
use crate::cluster::objects::{Mirror, Mirrors, State};

/// After a write. It doubles with each write in a run past the first few, so that a fight with another controller slows.
const WRITE_PAUSE: Duration = Duration::from_millis(250);
const FREE_WRITES: u32 = 8;
const RUN_ENDS_AFTER: Duration = Duration::from_mins(1);
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// How long a member is believed to drop the same fields. Its CRD may be upgraded.
const SETTLED_FOR: Duration = Duration::from_mins(10);

pub struct Keeper {
    site: Site,
    /// `None` has it removed.
    wanted: Option<Value>,
    vpas: Mirror<Vpa>,
    settled: Option<(Value, Instant)>,
}

impl Keeper {
    pub fn new(watches: &Mirrors<Vpa>, site: Site, wanted: Option<Value>) -> Self {
        let vpas = watches.of(&site.server, collection(Some(&site.key.namespace)));
        Self { site, wanted, vpas, settled: None }
    }

    /// Reports each observation. It never returns.
    pub async fn run(mut self, report: impl Fn(Option<Report>)) {
        let mut failed: Option<(Action, Duration)> = None;
        let (mut run, mut last_write) = (0u32, Instant::now());
        loop {
            let live = self.next_other_than(None).await;
            let observed = Box::pin(self.observe(&live)).await;
            let action = observed.as_ref().map_or(Action::NoAction, |observed| observed.action);
            // A failure stays on show while the same thing is tried again.
            let last_wait = failed.take().filter(|(tried, _)| *tried == action).map(|(_, wait)| wait);
            if last_wait.is_none() {
                report(observed.clone());
            }
            let wait = match Box::pin(self.site.apply(action, self.wanted.as_ref(), &live)).await {
                Ok(false) => SETTLED_FOR,
                Ok(true) => {
                    run = if last_write.elapsed() < RUN_ENDS_AFTER { run.saturating_add(1) } else { 1 };
                    last_write = Instant::now();
                    sleep(doubled(WRITE_PAUSE, run.saturating_sub(FREE_WRITES), LONGEST_RETRY)).await;
                    LONGEST_RETRY
                }
                Err(failure) => {
                    report(
                        observed.map(|observed| {
                            Report { reason: Reason::WriteFailed, ..observed }.saying(failure)
                        }),
                    );
                    failed
                        .insert((action, last_wait.map_or(FIRST_RETRY, |wait| LONGEST_RETRY.min(2 * wait))))
                        .1
                }
            };
            _ = timeout(wait, self.next_other_than(Some(&live))).await;
        }
    }

    async fn observe(&mut self, live: &Live) -> Option<Report> {
        self.settled.take_if(|(_, since)| since.elapsed() >= SETTLED_FOR);
        let (wanted, owner) = (self.wanted.as_ref(), &self.site.owner);
        let observed = observe(wanted, live, owner, self.settled.as_ref().map(|(spec, _)| spec));
        if let (Some(Report { action: Action::Update, .. }), Some(wanted), Live::Present(vpa)) =
            (&observed, wanted, live)
            && vpa.applied() == *wanted
            && self.site.would_undo(vpa, wanted).await
        {
            self.settled = Some((vpa.spec.clone(), Instant::now()));
            return observe(Some(wanted), live, owner, Some(&vpa.spec));
        }
        observed
    }

    async fn next_other_than(&mut self, known: Option<&Live>) -> Live {
        loop {
            let live = self.vpas.read(|state| match state {
                State::Loading => None,
                State::Absent => Some(Live::NoCrd),
                State::Failed(failure) => Some(Live::Unreadable(failure.clone())),
                State::Current(all) => Some(
                    all.get(&self.site.key).map_or(Live::Missing, |vpa| Live::Present(vpa.clone().into())),
                ),
            });
            match live {
                Some(live) if known != Some(&live) => return live,
                _ => self.vpas.changed().await,
            }
        }
    }
}
