//! The flags that say what members are asked, and how their answers are treated.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::ensure;

use crate::cli::values::{GoArg, positive_duration, size};
use crate::fleet::Settings;

use crate::base::duration;
use crate::base::pattern::Choice;
use crate::model::merge::Retention;
use crate::model::query::{Api, Expect, InstallationId, MergeRule, OnFailure};

/// A request may take a minute, and must outlast its members' time-out.
const LONGEST_MEMBER_TIMEOUT: Duration = Duration::from_secs(55);

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Asking members")]
pub(in crate::cli) struct Flags {
    /// The metrics APIs to serve
    #[arg(
        long,
        value_name = "LIST",
        value_enum,
        value_delimiter = ',',
        default_value = "custom,external,resource"
    )]
    apis: Vec<Api>,
    /// The time for one member's whole reply
    #[arg(long, value_name = "DURATION", default_value = "3s", value_parser = positive_duration)]
    member_timeout: Duration,
    /// sum (the default), avg, max, min or none. PATTERN is a glob over RESOURCE/METRIC, external/METRIC,
    /// resource/pods or resource/nodes, and the first match wins; repeatable
    #[arg(long, value_name = "[PATTERN=]RULE")]
    merge: Vec<Choice<MergeRule>>,
    /// What becomes of a member that fails: hold (the default), skip or fail; repeatable, like --merge
    #[arg(long, value_name = "[PATTERN=]POLICY")]
    on_failure: Vec<Choice<OnFailure>>,
    /// Which members have failed if they have no value: recent (the default) for those that had one lately, all or
    /// none; repeatable, like --merge
    #[arg(long, value_name = "[PATTERN=]WHO")]
    expect: Vec<Choice<Expect>>,
    /// How long a member must answer without a value before recent stops expecting one [default: 24h for a total, otherwise 15m]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    expect_for: Option<Duration>,
    /// How long a member's last good answer may stand in for it [default: no limit for a total, otherwise 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    hold_for: Option<Duration>,
    /// Share held answers and expectations with other replicas, through the Secret fleet-metrics-held in the server's
    /// own namespace [default: true]
    #[arg(long, go_bool(), default_value = "true")]
    pub share_held: bool,
    /// A value with an older timestamp is that member's failure [default: off]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    max_age: Option<Duration>,
    /// How often members' versions and lists of metrics are read again [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    discovery_interval: Option<Duration>,
    /// The largest reply that a member may send
    #[arg(long, value_name = "SIZE", default_value = "32Mi", value_parser = size, help_heading = "Limits")]
    max_member_reply_size: usize,
    /// Memory for all members' replies at once, and as much again for our own [default: 128Mi, or four of the largest reply if that is more]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Limits")]
    max_buffered_replies_size: Option<usize>,
    /// Memory for held answers. Past it, the namespace that has the most gives way
    #[arg(long, value_name = "SIZE", default_value = "64Mi", value_parser = size, help_heading = "Limits")]
    max_held_size: usize,
    /// Calls to members that are unanswered at once. A query makes one for each member, and one over HTTP/1.1 counts as ten
    #[arg(long, value_name = "COUNT", default_value = "40000", help_heading = "Limits")]
    max_member_calls: NonZeroUsize,
    /// Memory for what FleetMetrics and other objects on the hub keep of their members
    #[arg(long, value_name = "SIZE", default_value = "384Mi", value_parser = size, help_heading = "Limits")]
    max_collected_size: usize,
    /// Samples that all FleetMetrics together may take. One of one member counts as one
    #[arg(long, value_name = "COUNT", default_value = "20000", help_heading = "Limits")]
    max_samples_per_second: NonZeroUsize,
}

impl Flags {
    pub fn check(&self) -> anyhow::Result<()> {
        let Self { member_timeout, max_member_reply_size: reply, .. } = *self;
        ensure!(
            member_timeout <= LONGEST_MEMBER_TIMEOUT,
            "--member-timeout is {member_timeout:?}, but can be at most {LONGEST_MEMBER_TIMEOUT:?}: a request has a minute"
        );
        let buffered = self.max_buffered_size();
        ensure!(
            buffered >= 2 * reply,
            "--max-buffered-replies-size ({buffered}) must be at least twice --max-member-reply-size ({reply})"
        );
        Ok(())
    }

    fn max_buffered_size(&self) -> usize {
        self.max_buffered_replies_size
            .unwrap_or(Settings::MAX_BUFFERED_SIZE.max(4 * self.max_member_reply_size))
    }

    pub fn settings(&self, id: InstallationId) -> Settings {
        // To Go programs, a duration of zero is one that is not set.
        let set = |duration: Option<Duration>| duration.filter(|duration| !duration.is_zero());
        Settings {
            id,
            apis: Api::ALL.into_iter().filter(|api| self.apis.contains(api)).collect(),
            member_timeout: self.member_timeout,
            discovery_interval: set(self.discovery_interval).unwrap_or(Settings::DISCOVERY_INTERVAL),
            merge: self.merge.clone(),
            on_failure: self.on_failure.clone(),
            expect: self.expect.clone(),
            retention: Retention { hold_for: self.hold_for, expect_for: self.expect_for },
            max_age: set(self.max_age),
            max_reply_size: self.max_member_reply_size,
            max_buffered_size: self.max_buffered_size(),
            max_held_size: self.max_held_size,
            max_calls: self.max_member_calls.get(),
            max_collected_size: self.max_collected_size,
            max_samples_per_second: self.max_samples_per_second.get(),
        }
    }
}
