//! What the tests share: a server under test in front of simulated members, and ways to wait for it.

pub mod relay;
mod reply;
mod subject;

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use fleet_metrics::sim::{Adapter, LocalPki, SimulatedMember, kubeconfig};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

pub use reply::{Reply, send};
pub use subject::{Subject, run};

pub const V1: &str = "/apis/custom.metrics.k8s.io/v1beta1";
pub const V2: &str = "/apis/custom.metrics.k8s.io/v1beta2";
pub const EXTERNAL: &str = "/apis/external.metrics.k8s.io/v1beta1";
pub const RESOURCE: &str = "/apis/metrics.k8s.io/v1beta1";
pub const FLEET_MEMBERS: &str = "/apis/status.fleetmetrics.dev/v1alpha1/fleetmembers";
pub const JOBS: &str = "/apis/custom.metrics.k8s.io/v1beta2/namespaces/default/services/jobs/queue_depth";
/// Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_mins(1);

/// Polls `look` until what it sees is `wanted`, and returns that.
pub async fn until<T: Debug>(what: &str, look: impl AsyncFn() -> T, wanted: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = look().await;
        if wanted(&seen) {
            return seen;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}; last saw {seen:?}");
        sleep(Duration::from_millis(50)).await;
    }
}

/// [`JOBS`], with a metric selector.
pub fn jobs(selector: &str) -> String {
    format!(
        "{JOBS}?metricLabelSelector={}",
        form_urlencoded::byte_serialize(selector.as_bytes()).collect::<String>()
    )
}

pub fn queue(value: &str) -> Adapter {
    Adapter::default().with("services/queue_depth", "jobs", value)
}

/// The lines of a table, each with single spaces between its cells.
pub fn lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// Each of `wanted` must begin a line of the table.
#[track_caller]
pub fn assert_rows(text: &str, wanted: &[&str]) {
    for row in wanted {
        assert!(lines(text).iter().any(|line| line.starts_with(row)), "no {row:?} in:\n{text}");
    }
}

/// Writes a file in one step.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) {
    let draft = path.with_added_extension("tmp");
    std::fs::write(&draft, contents).unwrap();
    std::fs::rename(draft, path).unwrap();
}

pub fn extended(mut context: Value, extension: &Value) -> Value {
    context["context"]["extensions"] = json!([{"name": "fleetmetrics.dev", "extension": extension}]);
    context
}

/// Certificates and a member file.
pub struct Lab {
    pub pki: LocalPki,
}

impl Lab {
    pub fn new() -> Self {
        Self { pki: LocalPki::new().unwrap() }
    }

    pub fn member(&self, adapter: Adapter) -> SimulatedMember {
        SimulatedMember::start(&self.pki, adapter).unwrap()
    }

    pub fn context(&self, name: &str, member: &SimulatedMember) -> Value {
        self.pki.context(name, &member.url())
    }

    /// Writes the member file, and returns the flag that names it.
    pub fn set_members(&self, contexts: &[Value]) -> String {
        replace(&self.pki.path("members"), kubeconfig(contexts));
        format!("--member-kubeconfig={}", self.pki.path("members").display())
    }

    /// A server with no hub, which is ready.
    pub async fn serve(&self, contexts: &[Value], flags: &[&str]) -> Subject {
        Subject::start(&self.pki, &[&[self.set_members(contexts).as_str()], flags].concat())
            .await
            .ready()
            .await
    }
}

/// The usual fleet: `east` has a queue of 30, and `west` one of 40.
pub struct Pair {
    pub lab: Lab,
    pub east: SimulatedMember,
    pub west: SimulatedMember,
    pub server: Subject,
}

impl Pair {
    pub async fn start(flags: &[&str]) -> Self {
        let lab = Lab::new();
        let (east, west) = (lab.member(queue("30")), lab.member(queue("40")));
        let server = lab.serve(&[lab.context("east", &east), lab.context("west", &west)], flags).await;
        server.until_whole(JOBS, "70").await;
        Self { lab, east, west, server }
    }
}
