//! The whole server under load, beside the floor and optionally a peer. `benches/run` starts it, on Linux.

// A benchmark reports by panicking.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

#[allow(dead_code, reason = "shared with the tests")]
#[path = "../../tests/suite/cluster/control_plane.rs"]
mod control_plane;
mod forecasts;
mod hub;
mod load;
mod overload;
mod placed;
mod process;
mod reply;
mod scenario;
#[allow(dead_code, unused_imports, reason = "shared with the tests")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod workloads;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use fleet_metrics::base::quantity::Quantity;
use fleet_metrics::sim::LocalPki;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use hub::{Hub, Server};
use load::Figures;
use process::{Members, Process};
use scenario::Scenario;

const MEMBERS_PER_HUB: usize = 100;
const IDLE_SECONDS: usize = 60;

#[derive(Parser)]
#[command(bin_name = "benches/run")]
struct Flags {
    /// By default, all
    scenarios: Vec<Scenario>,
    /// The absolute path of a karmada-metrics-adapter to run beside ours
    #[arg(long, value_name = "PATH")]
    peer: Option<PathBuf>,
    /// How long each is under load
    #[arg(long, default_value_t = 5)]
    seconds: u64,
    /// cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,
    #[arg(long, hide = true)]
    be_members: Option<PathBuf>,
    #[arg(long, hide = true)]
    be_floor: Option<PathBuf>,
    #[arg(long, hide = true, num_args = 1..)]
    urls: Vec<String>,
}

#[tokio::main]
async fn main() {
    let (flags, files) = (Flags::parse(), getrlimit(Resource::Nofile));
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    if let Some(pki) = &flags.be_members {
        return process::be_members(flags.scenarios[0], pki);
    } else if let Some(pki) = &flags.be_floor {
        let figures =
            process::be_floor(flags.scenarios[0], pki, &flags.urls, Duration::from_secs(flags.seconds)).await;
        return println!("{}", serde_json::to_string(&figures).unwrap());
    }
    println!(
        "{:<10} {:<6} {:>12} {:>9} {:>9} {:>10} {:>9} {:>14}",
        "SCENARIO", "", "CPU/QUERY ms", "p50 ms", "p99 ms", "QUERIES/s", "PEAK MiB", "FIRST ANSWER s"
    );
    for scenario in if flags.scenarios.is_empty() { Scenario::value_variants() } else { &flags.scenarios } {
        Box::pin(run(*scenario, &flags)).await;
    }
}

async fn run(scenario: Scenario, flags: &Flags) {
    if scenario == Scenario::Workloads {
        return workloads::run().await;
    } else if scenario == Scenario::Forecasts {
        return forecasts::run().await;
    } else if scenario == Scenario::Churn {
        return workloads::run_with_churn().await;
    } else if scenario == Scenario::Overload {
        let values: serde_json::Value =
            serde_saphyr::from_str(include_str!("../../apiservice/values.yaml")).unwrap();
        let limit: Quantity = values["resources"]["limits"]["memory"].as_str().unwrap().parse().unwrap();
        return overload::run(limit.to_count().unwrap() as f64 / f64::from(1 << 20)).await;
    }
    let pki = LocalPki::new().unwrap();
    let (hub, members) = (Hub::start(&pki).await, Members::start(scenario, &pki.path("")).await);
    // It makes few queries, and the system counts CPU time in steps of 10 ms.
    let seconds = flags.seconds * if scenario == Scenario::Wan { 4 } else { 1 };
    let mut bench = Bench { scenario, members, period: Duration::from_secs(seconds) };
    if scenario == Scenario::TwoTier {
        let chunks = bench.members.urls.chunks(MEMBERS_PER_HUB).enumerate();
        let lower: Vec<_> = chunks.map(|(n, urls)| hub.tier(&format!("lower-{n}"), urls, false)).collect();
        futures::future::join_all(lower.iter().map(Server::until_ready)).await;
        let top = hub.tier("top", &lower.iter().map(|server| server.url.clone()).collect::<Vec<_>>(), true);
        bench.measure("top", &top, &[top.process]).await;
        bench
            .measure(
                "all",
                &top,
                &lower.iter().chain([&top]).map(|server| server.process).collect::<Vec<_>>(),
            )
            .await;
        return;
    }
    hub.list(&bench.members.urls).await;
    let server = hub.ours();
    if scenario == Scenario::Idle {
        return idle(&server).await;
    }
    let ours = bench.measure("ours", &server, &[server.process]).await;
    drop(server);
    if scenario == Scenario::Discovery {
        return;
    }

    let mut floor = process::own_program("--be-floor", scenario, &pki.path(""));
    let floor = floor.args(["--seconds", &seconds.to_string(), "--urls"]).args(&bench.members.urls).output();
    let floor: Figures = serde_json::from_slice(&floor.await.unwrap().stdout).expect("the floor failed");
    print(scenario, "floor", &floor, None);
    let peer = if let Some(program) = &flags.peer {
        let server = hub.peer(program);
        let peer = bench.measure("peer", &server, &[server.process]).await;
        let (cpu, p50, memory) =
            (peer.cpu_ms / ours.cpu_ms, peer.p50_ms / ours.p50_ms, peer.peak_mib / ours.peak_mib);
        format!(
            "; peer/ours: CPU {cpu:.1}, p50 {p50:.1}, memory {memory:.1}; its wrong replies: {}",
            peer.wrong
        )
    } else {
        String::new()
    };
    println!("{:<10} ours/floor: CPU {:.1}{peer}", "", ours.cpu_ms / floor.cpu_ms);
}

struct Bench {
    scenario: Scenario,
    members: Members,
    period: Duration,
}

impl Bench {
    async fn measure(&mut self, who: &str, server: &Server, processes: &[Process]) -> Figures {
        let first_answer = server.until_right(self.scenario).await;
        let before = self.members.queries().await;
        let figures = load::measure(self.scenario, processes, self.period, server.asker()).await;
        print(
            self.scenario,
            who,
            &figures,
            Some(first_answer).filter(|_| self.scenario != Scenario::TwoTier),
        );
        if who != "peer" {
            assert_eq!(figures.wrong, 0, "wrong replies");
            let has_asked_all = self.members.queries().await - before >= figures.queries;
            assert!(
                has_asked_all || self.scenario == Scenario::Discovery,
                "a query did not reach every member"
            );
        }
        figures
    }
}

async fn idle(server: &Server) {
    server.until_right(Scenario::Idle).await;
    // A new member's APIs are looked for more often at first.
    tokio::time::sleep(Duration::from_secs(30)).await;
    let mut seconds = Vec::new();
    for _ in 0..IDLE_SECONDS {
        let before = server.process.cpu();
        tokio::time::sleep(Duration::from_secs(1)).await;
        seconds.push(server.process.cpu().saturating_sub(before).as_secs_f64() * 100.0);
    }
    let (mean, most) =
        (seconds.iter().sum::<f64>() / IDLE_SECONDS as f64, seconds.iter().copied().fold(0.0, f64::max));
    println!(
        "idle       ours   {mean:.2}% of a core, {most:.0}% in its busiest second, {:.0} MiB",
        server.process.peak_mib()
    );
}

fn print(scenario: Scenario, who: &str, figures: &Figures, first_answer: Option<Duration>) {
    let Figures { cpu_ms, p50_ms, p99_ms, per_second, peak_mib, .. } = figures;
    let (name, first) =
        (scenario.name(), first_answer.map(|took| format!("{:.1}", took.as_secs_f64())).unwrap_or_default());
    println!(
        "{name:<10} {who:<6} {cpu_ms:>12.2} {p50_ms:>9.1} {p99_ms:>9.1} {per_second:>10.1} {peak_mib:>9.1} {first:>14}"
    );
}
