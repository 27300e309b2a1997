//! Logs, on standard error.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

/// `verbosity` is klog's. Libraries stay at errors whatever it is, since their detail includes headers.
pub fn init(format: Format, verbosity: u32) -> anyhow::Result<()> {
    let level = match verbosity {
        0 | 1 => Level::INFO,
        2 | 3 => Level::DEBUG,
        _ => Level::TRACE,
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.boxed(),
        Format::Json => {
            lines.json().flatten_event(true).with_current_span(false).with_span_list(false).boxed()
        }
    };
    let filter = Targets::new().with_default(Level::ERROR).with_target(env!("CARGO_CRATE_NAME"), level);
    Ok(tracing_subscriber::registry().with(lines.with_filter(filter)).try_init()?)
}

/// For commands that reach members: only what their own output cannot show, such as a failing plugin's advice.
pub fn init_for_command() -> anyhow::Result<()> {
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).without_time();
    let filter =
        Targets::new().with_target(concat!(env!("CARGO_CRATE_NAME"), "::cluster::http"), Level::WARN);
    Ok(tracing_subscriber::registry().with(lines.with_filter(filter)).try_init()?)
}
