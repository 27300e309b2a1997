//! The processes under measurement, and the two that this program also plays: the members, and the floor.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use fleet_metrics::cluster::http::{Authorization, Client, Endpoint, Material, Trust};
use fleet_metrics::cluster::pki::Pair;
use fleet_metrics::sim::{SteadyMember, TOKEN};
use futures::future::join_all;
use http::Request;
use http_body_util::BodyExt;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};

use crate::load::{self, Figures};
use crate::scenario::Scenario;

#[derive(Clone, Copy)]
pub struct Process(pub u32);

impl Process {
    pub fn cpu(self) -> Duration {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap();
        let fields = stat.rsplit(')').next().unwrap().split_whitespace();
        let ticks: u64 = fields.skip(11).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum();
        Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
    }

    pub fn peak_mib(self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }
}

/// This program again, in another role.
pub fn own_program(role: &str, scenario: Scenario, pki: &Path) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args([&scenario.name(), role])
        .arg(pki)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    command
}

/// A process full of members. It answers each line on its input with a line, and ends with its input.
pub struct Members {
    child: Child,
    pub urls: Vec<String>,
}

impl Members {
    pub async fn start(scenario: Scenario, pki: &Path) -> Self {
        let mut members =
            Self { child: own_program("--be-members", scenario, pki).spawn().unwrap(), urls: Vec::new() };
        members.urls = members.ask().await.split_whitespace().map(str::to_owned).collect();
        members
    }

    /// Of the member that has had the fewest.
    pub async fn queries(&mut self) -> usize {
        self.ask().await.trim().parse().unwrap()
    }

    async fn ask(&mut self) -> String {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").await.unwrap();
        let mut line = String::new();
        BufReader::new(self.child.stdout.as_mut().unwrap()).read_line(&mut line).await.unwrap();
        line
    }
}

pub fn be_members(scenario: Scenario, pki: &Path) {
    let read = |name| std::fs::read_to_string(pki.join(name)).unwrap();
    let serving = Pair { certificate: read("server.crt"), key: read("server.key") };
    let start = |member| {
        SteadyMember::start(&serving, scenario.adapter(member), scenario.delay(), scenario.encoding())
            .unwrap()
    };
    let members: Vec<_> = (0..scenario.members()).map(start).collect();
    let mut lines = std::io::stdin().lines();
    lines.next();
    println!(
        "{}",
        members.iter().map(|member| format!("https://{}", member.address)).collect::<Vec<_>>().join(" ")
    );
    for _ in lines {
        println!("{}", members.iter().map(SteadyMember::queries).min().unwrap());
    }
}

/// The same calls to members as the server makes, with the same client, and the bodies read and dropped.
pub async fn be_floor(scenario: Scenario, pki: &Path, urls: &[String], period: Duration) -> Figures {
    let client = |url: &String| {
        let trust = Trust::Authority(Material::inline(std::fs::read(pki.join("ca.crt")).unwrap()));
        let authorization = Some(Authorization::Bearer(Material::inline(TOKEN)));
        Client::new(Endpoint { trust, authorization, ..Endpoint::anonymous(url.parse().unwrap()) }.into())
    };
    let clients: &'static [Client] = urls.iter().map(client).collect::<Vec<_>>().leak();
    let query = move |path: String| async move {
        let request = Request::get(path).body(Bytes::new()).unwrap();
        let call = async |client: &Client| {
            let mut response = client.send(&request).await.unwrap();
            while response.frame().await.transpose().unwrap().is_some() {}
            assert!(response.status().is_success());
        };
        join_all(clients.iter().map(call)).await;
        None
    };
    load::measure(scenario, &[Process(std::process::id())], period, query).await
}
