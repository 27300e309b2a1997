//! A closed loop of queries, and its figures.

use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::process::Process;
use crate::scenario::Scenario;

const WARM_UP: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize, Serialize)]
pub struct Figures {
    /// With those of the warm-up.
    pub queries: usize,
    pub wrong: usize,
    pub cpu_ms: f64,
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub per_second: f64,
    pub peak_mib: f64,
}

/// `query` gives the reply's body, if there is one to check. CPU and memory are the totals of `processes`.
pub async fn measure<F: Future<Output = Option<Bytes>> + Send>(
    scenario: Scenario,
    processes: &[Process],
    period: Duration,
    query: impl Fn(String) -> F + Clone + Send + 'static,
) -> Figures {
    let cpu = || processes.iter().map(|process| process.cpu()).sum::<Duration>();
    let warm_up = run(scenario, WARM_UP, query.clone()).await;
    let (start, cpu_before) = (Instant::now(), cpu());
    let mut replies = run(scenario, period, query).await;
    let (took, used, count) = (start.elapsed(), cpu().saturating_sub(cpu_before), replies.len());
    replies.sort();
    let percentile = |percent: usize| replies[count * percent / 100].0.as_secs_f64() * 1000.0;
    Figures {
        queries: warm_up.len() + count,
        wrong: warm_up.iter().chain(&replies).filter(|(_, is_right)| !is_right).count(),
        cpu_ms: used.as_secs_f64() * 1000.0 / count as f64,
        p50_ms: percentile(50),
        p99_ms: percentile(99),
        per_second: count as f64 / took.as_secs_f64(),
        peak_mib: processes.iter().map(|process| process.peak_mib()).sum(),
    }
}

/// How long each reply took, and whether it was right.
async fn run<F: Future<Output = Option<Bytes>> + Send>(
    scenario: Scenario,
    period: Duration,
    query: impl Fn(String) -> F + Clone + Send + 'static,
) -> Vec<(Duration, bool)> {
    let (mut workers, end) = (tokio::task::JoinSet::new(), Instant::now() + period);
    for worker in 0..scenario.workers() {
        let query = query.clone();
        workers.spawn(async move {
            let mut replies = Vec::new();
            while Instant::now() < end {
                let start = Instant::now();
                let body = query(scenario.path(worker, replies.len())).await;
                replies.push((start.elapsed(), body.is_none_or(|body| scenario.is_right(&body))));
            }
            replies
        });
    }
    workers.join_all().await.concat()
}
