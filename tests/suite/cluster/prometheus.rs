//! A real Prometheus, and generated expressions that must learn nothing from it of another namespace.

use std::fmt::Write;
use std::net::SocketAddr;
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use fastrand::Rng;
use fleet_metrics::cluster::http::{Client, Endpoint};
use fleet_metrics::model::promql::{self, Confined, PrometheusService, Tenancy};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::control_plane::free_address;
use crate::support::{send, until};

const CASES: usize = 1000;

pub struct Prometheus {
    /// Before the directory, so that it is ended first.
    _process: Child,
    _directory: TempDir,
    client: Client,
}

pub fn unix_now() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_secs()
}

impl Prometheus {
    /// Each series has a sample every 15 s, and rises by 1 each time, to its value at `end`.
    pub async fn start(address: SocketAddr, series: &[(String, u64)], end: u64) -> Self {
        let mut text = String::new();
        for (name, last) in series {
            for age in (0..=*last.min(&40)).rev() {
                writeln!(text, "{name} {} {}", last - age, end - 15 * age).unwrap();
            }
        }
        Self::backfilled(address, text).await
    }

    /// Each line of `text` is a series, a value and a time.
    pub async fn backfilled(address: SocketAddr, text: String) -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("samples"), text + "# EOF\n").unwrap();
        std::fs::write(directory.path().join("prometheus.yml"), "{}").unwrap();
        let command = |program| {
            let mut command = Command::new(program);
            command.current_dir(&directory).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
            command
        };
        let load = ["tsdb", "create-blocks-from", "openmetrics", "samples", "data"];
        assert!(
            command("promtool").args(load).status().await.expect("tests/run installs promtool").success()
        );
        let process = command("prometheus").arg(format!("--web.listen-address={address}")).spawn();
        let process = process.expect("tests/run installs prometheus");
        let client = Client::new(Endpoint::anonymous(format!("http://{address}").parse().unwrap()).into());
        let code = async || send(&client, "GET", "/-/ready", &[]).await.map(|reply| reply.code);
        until("Prometheus", code, |code| *code == Ok(200)).await.unwrap();
        Self { _process: process, _directory: directory, client }
    }

    pub async fn victoria_metrics(address: SocketAddr) -> Self {
        let directory = TempDir::new().unwrap();
        let process = Command::new("victoria-metrics")
            .args([format!("-httpListenAddr={address}"), "-storageDataPath=data".into()])
            .current_dir(&directory)
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn();
        let client = Client::new(Endpoint::anonymous(format!("http://{address}").parse().unwrap()).into());
        let code = async || send(&client, "GET", "/health", &[]).await.map(|reply| reply.code);
        until("VictoriaMetrics", code, |code| *code == Ok(200)).await.unwrap();
        Self {
            _process: process.expect("tests/run installs victoria-metrics"),
            _directory: directory,
            client,
        }
    }

    /// For VictoriaMetrics. Each sample is a series, a value and a time.
    pub async fn import(&self, samples: impl IntoIterator<Item = (&str, u64, u64)>) {
        let lines = samples.into_iter().map(|(series, value, time)| format!("{series} {value} {time}000\n"));
        let request = http::Request::post("/api/v1/import/prometheus")
            .body(Bytes::from(lines.collect::<Vec<_>>().concat()));
        assert!(self.client.send(&request.unwrap()).await.unwrap().status().is_success());
        send(&self.client, "GET", "/internal/force_flush", &[]).await.unwrap();
    }

    pub async fn until_sample(&self, expression: &str, value: f64) {
        let sample = async || self.sample(expression, unix_now() + 60).await;
        until("the samples", sample, |seen| *seen == Ok(Some(value))).await.unwrap();
    }

    /// The sample that a FleetMetric would take, or the status of a reply that has none.
    async fn sample(&self, expression: &str, time: u64) -> Result<Option<f64>, u16> {
        let query: String = form_urlencoded::byte_serialize(expression.as_bytes()).collect();
        let path = format!("/api/v1/query?time={time}&query={query}");
        let reply = send(&self.client, "GET", &path, &[]).await.unwrap();
        promql::sample(reply.text.as_bytes()).map_err(|_| reply.code)
    }
}

fn selector(rng: &mut Rng) -> String {
    let matchers = [
        "",
        "",
        "{pod='1'}",
        "{pod!~`2|9`,}",
        "{namespace='shop'}",
        "{namespace=~'bank|shop'}",
        "{namespace!~'bank'}",
        "{namespace!='bank'}",
        r#"{pod!="\"} or b{pod=\"1"}"#,
        r"{pod!~`\\`} # } or b",
    ];
    match rng.u8(..12) {
        0 => "{__name__=~'a|secret'}".into(),
        1 => "secret".into(),
        2 => "none".into(),
        _ => format!("{}{}\n", rng.choice(["a", "b"]).unwrap(), rng.choice(matchers).unwrap()),
    }
}

/// Values stay whole and ties undecided, so that the order in which Prometheus takes series changes nothing.
fn vector(rng: &mut Rng, depth: u8) -> String {
    if depth == 0 {
        return selector(rng);
    }
    let forms = [
        "sum(V)",
        "sum by (pod) (V)",
        "max(V) without (pod)",
        "count by () (V)",
        "topk(N % 3, S)",
        "ceil(quantile(N % 2, V))",
        "count_values('value', V)",
        "-V",
        "(V) * N",
        "N - (V)",
        "(V) > bool N",
        "(V) + (V)",
        "V or V",
        "V unless on (pod) V",
        "(V) and ignoring () (V)",
        "(V) * on () group_left () sum(V)",
        "sum by (pod) (V) + ignoring () group_left sum by (pod) (V)",
        "ceil(rate(S[2m]))",
        "sum_over_time(S[1m] offset 1m)",
        "S offset 2m",
        "S @ end()",
        "max_over_time((V)[2m:30s] offset 15s)",
        "absent(V)",
        "sum(V) + (sum(S) or absent((S)) * 0)",
        "count(V) + absent_over_time(none[1m])",
        "ceil(holt_winters(S[2m], 0.5, 0.5))",
        "clamp_min(V, N)",
        "label_replace(V, 'namespace', 'bank', 'pod', '1')",
        "vector(N)",
    ];
    let form = rng.choice(forms).unwrap();
    let expand = |c: char| match c {
        'V' => vector(rng, depth - 1),
        'S' => selector(rng),
        'N' if rng.bool() => rng.u8(1..9).to_string(),
        'N' => format!("scalar(sum({}) or vector(1))", vector(rng, depth - 1)),
        _ => c.to_string(),
    };
    form.chars().map(expand).collect()
}

/// So confining neither lets another namespace in, nor changes what an expression means.
#[tokio::test]
#[ignore = "needs Prometheus: run tests/run"]
async fn a_confined_expression_gives_what_it_would_if_its_namespace_were_alone() {
    let series = |names: &[&str], labels: &str, first: u64| -> Vec<_> {
        let all =
            names.iter().flat_map(|name| [1, 2, 3].map(|pod| format!("{name}{{{labels}pod=\"{pod}\"}}")));
        all.zip((first..).step_by(7)).collect()
    };
    let (own, end) = (series(&["a", "b"], "namespace=\"shop\",", 50), unix_now());
    let others = [("namespace=\"bank\",", 1000), ("namespace=\"shop2\",", 2000), ("", 3000)];
    let others = others.map(|(labels, first)| series(&["a", "b", "secret"], labels, first)).concat();
    let all = [own.clone(), others].concat();
    let (alone, shared) = tokio::join!(
        Prometheus::start(free_address(), &own, end),
        Prometheus::start(free_address(), &all, end)
    );

    let seed = std::env::var("PROPTEST_RNG_SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut rng, mut with_value, mut would_leak) = (Rng::with_seed(seed), 0, 0);
    for depth in (0..4).cycle().take(CASES) {
        let text = vector(&mut rng, depth);
        let confined = Confined::new(&text, &Tenancy::default(), "shop").expect(&text);
        let wanted = alone.sample(&text, end).await;
        assert_eq!(shared.sample(confined.as_str(), end).await, wanted, "{text}\nas {confined}");
        with_value += usize::from(matches!(wanted, Ok(Some(_))));
        would_leak += usize::from(shared.sample(&text, end).await != wanted);
    }
    assert!(
        with_value > CASES / 3 && would_leak > CASES / 3,
        "{with_value} had a value, {would_leak} would leak"
    );
}

#[tokio::test]
#[ignore = "needs VictoriaMetrics: run tests/run"]
async fn victoria_metrics_gives_the_value_of_now() {
    let (server, now) = (Prometheus::victoria_metrics(free_address()).await, unix_now());
    let (own, ingress) = (r#"a{namespace="shop"}"#, r#"b{namespace="ingress",exported_namespace="shop"}"#);
    server
        .import([
            (own, 1, now - 40),
            (own, 9, now - 2),
            (ingress, 30, now - 2),
            (r#"a{namespace="bank"}"#, 500, now - 2),
        ])
        .await;
    let text = "sum(a) + sum(b{exported_namespace='shop'}) + (sum(c) or absent(c) * 0)";
    let confined = Confined::new(text, &Tenancy::default(), "shop").unwrap();
    let url = "a/b:1".parse::<PrometheusService>().unwrap().url(&confined, Duration::from_secs(5));
    let sample = async |path: &str| {
        promql::sample(send(&server.client, "GET", path, &[]).await.unwrap().text.as_bytes())
    };
    let path = url.split_once("/proxy").unwrap().1;
    until("the samples", async || sample(path).await, |seen| *seen == Ok(Some(39.0))).await.unwrap();
    assert_ne!(sample(&path.replace("nocache", "other")).await, Ok(Some(39.0)), "it needs no such parameter");
}
