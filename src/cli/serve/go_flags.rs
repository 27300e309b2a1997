//! The flags of Go adapters that have no counterpart here, so that their manifests can be reused.

use anyhow::bail;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use tracing::info;

use crate::cli::values::GoArg;

/// Losing one of these quietly would matter. Each comes with what to do instead.
const REFUSED: [(&str, &str); 3] = [
    ("audit-policy-file", AUDIT_ADVICE),
    ("audit-webhook-config-file", AUDIT_ADVICE),
    ("tls-sni-cert-key", "put every name in the one certificate of --tls-cert-file"),
];
const AUDIT_ADVICE: &str = "there is no audit log here, but the hub's own records every aggregated request";

/// Without a policy file, Go writes no audit log either.
const IGNORED: &str = "vmodule log-flush-frequency stderrthreshold log_dir log_file log_file_max_size log_backtrace_at \
    feature-gates lister-kubeconfig client-qps client-burst debug-socket-path audit-log-path audit-log-maxage audit-log-maxbackup \
    audit-log-maxsize audit-log-format audit-log-mode audit-log-version audit-webhook-mode audit-webhook-version \
    audit-webhook-initial-backoff audit-webhook-batch-initial-backoff \
    cluster-api-qps cluster-api-burst kube-api-qps kube-api-burst profiling-bind-address";
const IGNORED_SWITCHES: &str = "logtostderr alsologtostderr add_dir_header skip_headers skip_log_headers one_output \
    legacy_stderr_threshold_behavior log-text-split-stream log-json-split-stream \
    profiling contention-profiling enable-priority-and-fairness permit-address-sharing audit-log-compress enable-pprof";
/// These follow `audit-log-` and `audit-webhook-`.
const AUDIT_TUNING: &str = "batch-buffer-size batch-max-size batch-max-wait batch-throttle-burst batch-throttle-qps \
    truncate-max-batch-size truncate-max-event-size";
const AUDIT_TUNING_SWITCHES: &str = "batch-throttle-enable truncate-enabled";

pub(super) struct Flags {
    ignored: Vec<String>,
    refused: Vec<String>,
}

impl Flags {
    pub fn check(&self) -> anyhow::Result<()> {
        if !self.refused.is_empty() {
            bail!("{}", self.refused.join("; "));
        }
        if !self.ignored.is_empty() {
            info!(flags = %self.ignored.join(" "), "these flags have no effect here");
        }
        Ok(())
    }
}

fn names(plain: &'static str, audit_tuning: &'static str) -> impl Iterator<Item = String> {
    let tuning = audit_tuning
        .split(' ')
        .flat_map(|name| ["log", "webhook"].map(|sink| format!("audit-{sink}-{name}")));
    plain.split(' ').map(str::to_owned).chain(tuning)
}

fn hidden(name: String) -> Arg {
    // Go takes klog's flags with hyphens too.
    let alias = name.contains('_').then(|| name.replace('_', "-"));
    Arg::new(name.clone()).long(name).aliases(alias).hide(true)
}

impl clap::Args for Flags {
    fn augment_args(command: Command) -> Command {
        command
            .args(names(IGNORED, AUDIT_TUNING).map(hidden))
            .args(names(IGNORED_SWITCHES, AUDIT_TUNING_SWITCHES).map(|name| hidden(name).go_bool()))
            .args(REFUSED.map(|(name, _)| hidden(name.into()).action(ArgAction::Append)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let known = names(IGNORED, AUDIT_TUNING).chain(names(IGNORED_SWITCHES, AUDIT_TUNING_SWITCHES));
        let ignored = known.filter(|name| matches.value_source(name) == Some(ValueSource::CommandLine));
        let has_value =
            |name| matches.get_many::<String>(name).into_iter().flatten().any(|value| !value.is_empty());
        let refused = REFUSED.into_iter().filter(|(name, _)| has_value(*name));
        Ok(Self {
            ignored: ignored.map(|name| format!("--{name}")).collect(),
            refused: refused.map(|(name, advice)| format!("--{name} is not supported: {advice}")).collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}
