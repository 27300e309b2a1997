//! The command line.

mod adopt;
mod certs;
mod demo;
mod doctor;
mod drain;
mod explain;
mod forecast;
mod join;
mod kubectl;
mod leave;
mod parties;
mod print;
mod prometheus;
mod query;
mod replay;
pub mod serve;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

/// A name look-up cannot be cancelled, and must not keep the process from exiting.
const BLOCKING_WORK_GRACE: Duration = Duration::from_millis(500);
const PURGE_DELAY_MS: std::ffi::c_long = 10;
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (", env!("COMMIT"), ")");
/// The file that kubectl runs for `kubectl fleet-metrics`.
const PLUGIN: &str = "kubectl-fleet_metrics";

/// An aggregated Kubernetes API server that merges metrics from many clusters.
#[derive(Parser)]
#[command(name = "fleet-metrics", version = VERSION, max_term_width = 110)]
#[command(after_help = "Example:\n  fleet-metrics demo")]
enum Command {
    /// Run the server
    #[command(after_help = serve::EXAMPLE)]
    Serve(Box<serve::Flags>),
    /// Run the server on loopback in front of three simulated members
    #[command(after_help = "Example:\n  fleet-metrics demo --once")]
    Demo(demo::Flags),
    /// Run a FleetWorkload and its HPA over recorded load, beside an HPA in each member
    #[command(after_help = replay::EXAMPLES)]
    Replay(Box<replay::Flags>),
    /// Print the forecast that the server would have made of recorded load
    #[command(after_help = forecast::EXAMPLE)]
    Forecast(forecast::Flags),
    /// Make a cluster a member: create an account in it, and give the hub a kubeconfig for that
    #[command(after_help = join::EXAMPLES)]
    Join(Box<join::Flags>),
    /// Print a FleetWorkload and an HPA that do for the fleet what members' own HPAs do
    #[command(after_help = adopt::EXAMPLES)]
    Adopt(Box<adopt::Flags>),
    /// Move a member's share of every FleetWorkload to the others
    #[command(after_help = drain::EXAMPLES)]
    Drain(Box<drain::Flags>),
    /// Take a member off the hub, and delete the hub's account in it
    #[command(after_help = leave::EXAMPLES)]
    Leave(Box<leave::Flags>),
    /// Check an installation and its members, and say how to mend what is wrong
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(doctor::Flags),
    /// Show each member's value of a metric, and the merged one
    #[command(after_help = query::EXAMPLES)]
    Query(Box<query::Flags>),
    /// Show where each of an autoscaler's numbers comes from, and settings that cannot work on a hub
    #[command(after_help = explain::EXAMPLES)]
    Explain(Box<explain::Flags>),
    /// Print the CustomResourceDefinitions
    #[command(after_help = "Example:\n  fleet-metrics crds | kubectl apply --server-side -f -")]
    Crds,
    /// Write a CA and a serving certificate
    #[command(after_help = "Example:\n  fleet-metrics certs --out-dir pki --namespace fleet-metrics")]
    Certs(certs::Flags),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(fleet-metrics completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// Every command and flag, for completions and for the manual.
pub fn definition() -> clap::Command {
    Command::command()
}

pub fn main() -> ExitCode {
    // By default the allocator keeps freed pages for a second, and each thread keeps its half-empty ones to
    // itself. Under load that is a good part of our memory.
    if std::env::var_os("MIMALLOC_PURGE_DELAY").is_none() {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
        mimalloc::option_set(mimalloc::sys::mi_option_page_full_retain, 0);
        mimalloc::option_set(mimalloc::sys::mi_option_page_max_reclaim, 0);
    }
    let command = parse(arguments());
    let is_server = matches!(command, Command::Serve(_));
    let Err(error) = run(command) else { return ExitCode::SUCCESS };
    if is_server && tracing::dispatcher::has_been_set() {
        tracing::error!("{error:#}");
    } else if !is_broken_pipe(&error) {
        _ = writeln!(std::io::stderr(), "error: {error:#}");
    }
    ExitCode::FAILURE
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// Exits if the command line is wrong, or asks for help.
fn parse(arguments: Vec<OsString>) -> Command {
    let mut program = definition();
    if arguments.first().is_some_and(|name| Path::new(name).ends_with(PLUGIN)) {
        program = as_plugin(program.bin_name("kubectl fleet-metrics")).mut_subcommands(as_plugin);
    }
    Command::from_arg_matches(&program.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
}

/// Someone who has only the plugin must be able to paste the examples.
fn as_plugin(command: clap::Command) -> clap::Command {
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    command.after_help(examples.replace("\n  fleet-metrics ", "\n  kubectl fleet-metrics "))
}

/// Under the name of Karmada's adapter we stand in for it, since its installers fix the command line.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.first().is_some_and(|program| Path::new(program).ends_with("karmada-metrics-adapter")) {
        if arguments.get(1).is_some_and(|first| first == "version") {
            arguments[1] = "--version".into();
        } else {
            arguments.splice(1..1, ["serve", "--member-source=karmada"].map(OsString::from));
        }
    }
    arguments
}

fn run(command: Command) -> anyhow::Result<()> {
    // Each member takes a connection, and the usual soft limit is 1024. If it cannot be raised, it stays.
    let files = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
    if matches!(command, Command::Query(_) | Command::Explain(_) | Command::Adopt(_)) {
        crate::server::telemetry::logging::init_for_command()?;
    }
    if !matches!(command, Command::Serve(_) | Command::Demo(_)) {
        crate::cluster::http::share_terminal();
    }
    let runtime = crate::runtime::threads::start()?;
    let result = runtime.block_on(async {
        match command {
            Command::Serve(flags) => serve::run(*flags).await,
            Command::Demo(flags) => demo::run(&flags).await,
            Command::Replay(flags) => replay::run(&flags),
            Command::Forecast(flags) => forecast::run(&flags),
            Command::Join(flags) => Box::pin(join::run(*flags)).await,
            Command::Adopt(flags) => Box::pin(adopt::run(&flags)).await,
            Command::Drain(flags) => Box::pin(drain::run(*flags)).await,
            Command::Leave(flags) => Box::pin(leave::run(*flags)).await,
            Command::Doctor(flags) => Box::pin(doctor::run(&flags)).await,
            Command::Query(flags) => query::run(&flags).await,
            Command::Explain(flags) => explain::run(&flags).await,
            Command::Crds => Ok(std::io::stdout().write_all(crate::controllers::crds()?.as_bytes())?),
            Command::Certs(flags) => certs::run(&flags),
            Command::Completions { shell } => completions(shell),
        }
    });
    runtime.shutdown_timeout(BLOCKING_WORK_GRACE);
    result
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // Through a buffer, since the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut definition(), env!("CARGO_PKG_NAME"), &mut script);
    Ok(std::io::stdout().write_all(&script)?)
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
