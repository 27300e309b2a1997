//! The binary under test, as a child process that ends with its test.

use std::net::SocketAddr;
use std::process::{ExitStatus, Stdio};

use fleet_metrics::cluster::http::{Client, Endpoint};
use fleet_metrics::sim::LocalPki;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::{PATIENCE, Reply, send, until};

fn binary() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fleet-metrics"));
    // The tests may themselves be running in a pod, or beside someone's real clusters.
    command
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env("KUBECONFIG", "/dev/null")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    command
}

/// Runs a command to its end. Gives its standard output if it succeeds, and else all that it printed.
pub async fn run(args: &[impl AsRef<str>]) -> Result<String, String> {
    let output = binary().args(args.iter().map(AsRef::as_ref)).output();
    let output = timeout(PATIENCE, output).await.expect("the command never ended").unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(!stderr.contains("panicked"), "{stderr}");
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

pub struct Subject {
    process: Child,
    log: NamedTempFile,
    pub address: SocketAddr,
    admin: Client,
    prometheus: Client,
}

impl Subject {
    /// Its ports are open, but it may not be ready.
    pub async fn start(pki: &LocalPki, flags: &[&str]) -> Self {
        let mut command = binary();
        command.args(["serve", "--logging-format=json", "--metrics-bind-address=127.0.0.1:0"]);
        command.args(pki.serving_flags()).args(flags);
        Self::spawn(pki, command).await
    }

    /// With exactly this command line, whose first word is the name that the program is given.
    pub async fn start_as(pki: &LocalPki, command_line: &[String]) -> Self {
        let mut command = binary();
        command.arg0(&command_line[0]).args(&command_line[1..]);
        Self::spawn(pki, command).await
    }

    async fn spawn(pki: &LocalPki, mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let process = command.stderr(log.reopen().unwrap()).spawn().unwrap();
        let read_log = async || std::fs::read_to_string(&log).unwrap();
        let has_begun = |text: &String| {
            logged_address(text, "serving").is_some() || text.starts_with("error:") || text.contains("ERROR")
        };
        let text = until("the server to start", read_log, has_begun).await;
        let address = logged_address(&text, "serving").unwrap_or_else(|| panic!("{text}"));
        let prometheus = format!("http://{}", logged_address(&text, "serving Prometheus metrics").unwrap());
        let prometheus = Client::new(Endpoint::anonymous(prometheus.parse().unwrap()).into());
        Self { process, log, address, admin: pki.client(address, Some(&pki.admin)).unwrap(), prometheus }
    }

    pub async fn ready(self) -> Self {
        self.until("/readyz", |reply| reply.code == 200).await;
        self
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &[]).await
    }

    pub async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Reply {
        send(&self.admin, method, path, headers).await.unwrap()
    }

    pub async fn until(&self, path: &str, wanted: impl Fn(&Reply) -> bool) -> Reply {
        until(path, async || self.get(path).await, wanted).await
    }

    pub async fn until_whole(&self, path: &str, values: &str) {
        self.until(path, |reply| reply.is_whole(values)).await;
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub async fn until_logged(&self, text: &str) {
        until(text, async || self.log(), |log| log.contains(text)).await;
    }

    pub async fn scrape(&self) -> String {
        send(&self.prometheus, "GET", "/metrics", &[]).await.unwrap().text
    }

    /// The value of a series, which is given with its labels.
    pub async fn metric(&self, series: &str) -> Option<f64> {
        self.scrape()
            .await
            .lines()
            .find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }

    pub async fn until_metric(&self, series: &str, wanted: Option<f64>) {
        until(series, async || self.metric(series).await, |value| *value == wanted).await;
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_raw(self.process.id().unwrap().cast_signed()).unwrap(), Signal::TERM).unwrap();
    }

    pub async fn stop(self) {
        self.terminate();
        assert!(self.exit_status().await.success());
    }

    pub async fn exit_status(mut self) -> ExitStatus {
        timeout(PATIENCE, self.process.wait()).await.expect("the server never exited").unwrap()
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{log}");
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}

fn logged_address(log: &str, message: &str) -> Option<SocketAddr> {
    let in_text =
        |line: &str| line.split_once(&format!("{message} address="))?.1.split(' ').next()?.parse().ok();
    let in_json = |line: &str| {
        let line = serde_json::from_str::<Value>(line).ok().filter(|line| line["message"] == message)?;
        line["address"].as_str()?.parse().ok()
    };
    log.lines().find_map(|line| in_json(line).or_else(|| in_text(line)))
}
