//! `query`, `completions` and `--help`. `cluster::explain` covers `explain`.

use std::process::Stdio;

use fleet_metrics::sim::{Adapter, Fault, kubeconfig};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{JOBS, Lab, PATIENCE, Pair, Subject, assert_rows, queue, replace, run};

async fn query(args: &str, flag: &str) -> Result<String, String> {
    run(&["query", flag].into_iter().chain(args.split(' ')).collect::<Vec<_>>()).await
}

#[tokio::test]
async fn query_asks_members_directly_with_nothing_installed() {
    let lab = Lab::new();
    let member = |jobs, pod| {
        lab.member(queue(jobs).with("pods/rps", pod, "1").with("nodes/heat", "n", jobs).with_external(
            "q",
            Value::Null,
            jobs,
        ))
    };
    let (east, west, north) = (member("30", "a\u{1b}[2J"), member("1500m", "b"), member("9", "c"));
    let bare = lab.member(Adapter { custom_versions: vec![], ..Adapter::default() });
    north.fail("", Fault::unavailable());
    let contexts = [("east", &east), ("west", &west), ("north", &north), ("bare", &bare)]
        .map(|(name, m)| lab.context(name, m));
    let members = lab.set_members(&contexts);
    for adapter in [&east, &west] {
        adapter.edit(|adapter| adapter.timestamp = "2999-01-01T00:00:00Z".parse().ok());
    }

    let want = "\
OBJECT   MEMBER   VALUE   SHARE   AGE   STATE
jobs     east     30      95%     0s    fresh
jobs     west     1.5     5%      0s    fresh
-        north    -       -       -     missing: answered 503

OBJECT   MERGE   VALUE
jobs     sum     31.5

Note: not serving custom.metrics.k8s.io: bare
";
    assert_eq!(query("svc/jobs queue_depth", &members).await.unwrap(), want);
    assert_rows(&query("--external q --merge max", &members).await.unwrap(), &["q west 1.5", "q max 30"]);
    assert_rows(
        &query("node/n heat -l fleetmetrics.dev/member=west", &members).await.unwrap(),
        &["n sum 1.5"],
    );
    assert_rows(
        &query("pods rps -n shop -l app=web", &members).await.unwrap(),
        &["a\\u{1b}[2J east 1 50%", "b sum 1"],
    );
    assert!(east.seen("rps")[0].url.ends_with("/namespaces/shop/pods/*/rps?labelSelector=app%3Dweb"));

    let failed = query("services/jobs queue_depth --on-failure fail", &members).await.unwrap_err();
    assert_rows(&failed, &["jobs east 30", "- north - - - missing", "error: the policy is to fail"]);
    assert!(query("services/.. queue_depth", &members).await.unwrap_err().contains("\"..\""));
}

#[tokio::test]
async fn query_shows_what_a_hub_holds_and_which_rule_it_applies() {
    let Pair { lab, server, west, .. } = &Pair::start(&["--merge=*/other=max"]).await;
    replace(
        &lab.pki.path("hub"),
        kubeconfig(&[lab.pki.context("elsewhere", &west.url()), lab.pki.admin_context("hub", &server.url())]),
    );
    let hub = format!("--kubeconfig={}", lab.pki.path("hub").display());
    west.edit(|adapter| adapter.set("services/other", "jobs", "2"));
    assert_rows(&query("services/jobs other --context hub", &hub).await.unwrap(), &["jobs max 2"]);
    west.fail("queue_depth", Fault::unavailable());
    let shown: Value =
        serde_json::from_str(&query("services/jobs queue_depth --context hub -o json", &hub).await.unwrap())
            .unwrap();
    assert_eq!(
        (&shown["merged"], &shown["rule"]),
        (&json!([{"object": "jobs", "value": "70"}]), &json!("sum"))
    );
    let held = &shown["members"][1];
    assert_eq!([&held["member"], &held["value"], &held["state"]], ["west", "40", "held"]);
    assert!(held["cause"].as_str().unwrap().contains("503") && held["share"].as_f64() > Some(0.57));
    assert!(
        query("services/jobs nope --context hub", &hub)
            .await
            .unwrap_err()
            .contains("could not find the metric nope")
    );
    assert!(
        query("services/jobs nope --context nope", &hub).await.unwrap_err().contains("no context \"nope\"")
    );
}

#[tokio::test]
async fn query_warns_of_a_hub_beside_its_members_and_shows_a_held_one_as_held() {
    let Pair { lab, server: inner, east, west: _west } = Pair::start(&[]).await;
    replace(
        &lab.pki.path("all"),
        kubeconfig(&[lab.context("east", &east), lab.pki.admin_context("sub", &inner.url())]),
    );
    let members = format!("--member-kubeconfig={}", lab.pki.path("all").display());
    assert_rows(
        &query("services/jobs queue_depth", &members).await.unwrap(),
        &["Warning: sub is itself a hub"],
    );
    let narrowed =
        query("services/jobs queue_depth -l fleetmetrics.dev/member!=sub", &members).await.unwrap();
    assert!(!narrowed.contains("Warning"), "{narrowed}");

    let outer = Subject::start(&lab.pki, &[&members]).await;
    outer.until_whole(JOBS, "100").await;
    inner.terminate();
    inner.exit_status().await;
    replace(&lab.pki.path("hub"), kubeconfig(&[lab.pki.admin_context("hub", &outer.url())]));
    let shown =
        query("services/jobs queue_depth", &format!("--kubeconfig={}", lab.pki.path("hub").display())).await;
    assert_rows(&shown.unwrap(), &["- sub - - - held", "jobs sum 100"]);
}

#[tokio::test]
async fn without_a_terminal_watch_prints_plain_lines_and_outlasts_the_hub() {
    let Pair { lab, server, east, west } = Pair::start(&[]).await;
    replace(&lab.pki.path("hub"), kubeconfig(&[lab.pki.admin_context("hub", &server.url())]));
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_fleet-metrics"));
    command.args("query svc/jobs queue_depth --watch --interval=50ms --kubeconfig".split(' '));
    let mut watch =
        command.arg(lab.pki.path("hub")).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut until_line = async |wanted: &str| {
        let find = async {
            loop {
                let line = lines.next_line().await.unwrap().unwrap();
                assert!(line.chars().all(|c| matches!(c, ' '..='~')), "{line:?}");
                if line.split_once("Z ").unwrap().1.starts_with(wanted) {
                    break;
                }
            }
        };
        tokio::time::timeout(PATIENCE, find).await.expect(wanted);
    };
    until_line("jobs sum=70 east=30 west=40").await;
    east.edit(|adapter| adapter.set("services/queue_depth", "jobs", "35"));
    west.fail("queue_depth", Fault::unavailable());
    until_line("jobs sum=75 east=35 west=40(held)").await;
    until_line("warning: west: answered 503").await;
    server.stop().await;
    until_line("error: the hub at").await;
    drop(lines);
    tokio::time::timeout(PATIENCE, watch.wait()).await.expect("it outlived its reader").unwrap();
}

#[tokio::test]
async fn every_command_has_an_example_and_completes_in_each_shell() {
    let commands = ["serve", "demo", "query", "explain", "crds", "certs", "completions"];
    for command in commands {
        let help = run(&[command, "--help"]).await.unwrap();
        assert!(
            help.split_once("Example")
                .is_some_and(|(_, rest)| rest.contains(&format!("fleet-metrics {command}"))),
            "{help}"
        );
    }
    for shell in ["bash", "zsh", "fish"] {
        let script = run(&["completions", shell]).await.unwrap();
        assert!(commands.iter().chain(&["member-kubeconfig"]).all(|word| script.contains(word)), "{shell}");
    }
}
