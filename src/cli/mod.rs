//! The command line.

mod certs;
mod demo;
pub mod serve;
mod values;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// A name look-up cannot be cancelled, and must not keep the process from exiting.
const BLOCKING_WORK_GRACE: Duration = Duration::from_millis(500);

/// An aggregated Kubernetes API server that merges metrics from many clusters.
#[derive(Parser)]
#[command(name = "fleet-metrics", version, max_term_width = 110)]
#[command(after_help = "Example:\n  fleet-metrics demo")]
enum Command {
    /// Run the server
    #[command(after_help = serve::EXAMPLE)]
    Serve(Box<serve::Flags>),
    /// Run the server on loopback in front of three simulated members
    #[command(after_help = "Example:\n  fleet-metrics demo --once")]
    Demo(demo::Flags),
    /// Write a CA and a serving certificate
    #[command(after_help = "Example:\n  fleet-metrics certs --out-dir pki --namespace fleet-metrics")]
    Certs(certs::Flags),
}

pub fn main() -> ExitCode {
    let Err(error) = run(Command::parse()) else { return ExitCode::SUCCESS };
    if tracing::dispatcher::has_been_set() {
        tracing::error!("{error:#}");
    } else if error
        .downcast_ref::<std::io::Error>()
        .is_none_or(|e| e.kind() != std::io::ErrorKind::BrokenPipe)
    {
        _ = writeln!(std::io::stderr(), "error: {error:#}");
    }
    ExitCode::FAILURE
}

fn run(command: Command) -> anyhow::Result<()> {
    // Each member takes a connection, and the usual soft limit is 1024. If it cannot be raised, it stays.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(flags) => serve::run(*flags).await,
            Command::Demo(flags) => demo::run(&flags).await,
            Command::Certs(flags) => certs::run(&flags),
        }
    });
    runtime.shutdown_timeout(BLOCKING_WORK_GRACE);
    result
}

/// Completes on SIGTERM or Ctrl-C. Those are caught from this call on.
fn termination() -> anyhow::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
