//! Values that go missing without an error.

use fleet_metrics::sim::{Adapter, Fault, Refusal, kubeconfig};
use serde_json::{Value, json};

use crate::support::{
    EXTERNAL, FLEET_MEMBERS, JOBS, Lab, Pair, RESOURCE, Subject, V2, assert_rows, extended, jobs, queue,
    replace, run,
};

const ABSENT: &str = "its value is absent; it last had one at 20";

pub fn lost_series() -> Fault {
    Fault::Refuse(Refusal::no_series("queue_depth", "services", "jobs"))
}

fn with(options: &[&str]) -> String {
    jobs(&options.iter().map(|option| format!("fleetmetrics.dev/{option}")).collect::<Vec<_>>().join(","))
}

async fn west_status(server: &Subject) -> Value {
    server.get(&format!("{FLEET_MEMBERS}/west")).await.json()["status"].take()
}

#[tokio::test]
async fn each_way_of_losing_a_value_is_held_skipped_or_fails_the_query() {
    let Pair { server, west, .. } = &Pair::start(&["--discovery-interval=1s"]).await;
    let restarted = Refusal::NoMetric { metric: "queue_depth".into(), resource: "services".into() };
    for (text, fault) in [
        ("queue_depth", lost_series()),
        ("queue_depth", Fault::Refuse(restarted)),
        ("queue_depth", Fault::EmptyList),
        ("custom.metrics", Fault::Refuse(Refusal::NoApi)),
    ] {
        west.fail(text, fault);
        server.get(JOBS).await.assert_warned("70", &["member west is held", ABSENT]);
        if text == "custom.metrics" {
            server
                .until(&format!("{FLEET_MEMBERS}/west"), |reply| reply.json()["status"]["apis"] == json!([]))
                .await;
        }
        let held = server.get(JOBS).await;
        held.assert_warned("70", &["member west is held", ABSENT, "fleetmetrics.dev/expect=none"]);
        assert_eq!(held.headers["fleetmetrics-answer"], "held");
        server.get(&with(&["on-failure=skip"])).await.assert_warned("30", &["west is left out", ABSENT]);
        server.get(&with(&["merge=max"])).await.assert_warned("30", &["west is left out", ABSENT]);
        server.get(&with(&["on-failure=fail"])).await.assert_status(503, ABSENT);
        server.get(&with(&["on-failure=fail", "expect=none"])).await.assert_whole("30");

        let status = west_status(server).await;
        assert_eq!(
            json!([status["state"], status["lastError"]["cause"], status["absentValues"]]),
            json!(["Degraded", "absent", 1])
        );
        assert_eq!(server.metric("fleet_metrics_member_up{member=\"west\"}").await, Some(1.0));
        west.heal();
        server.until_whole(JOBS, "70").await;
        assert_eq!(west_status(server).await["state"], "Ready");
    }
    assert!(
        server.metric("fleet_metrics_member_failures_total{member=\"west\",cause=\"absent\"}").await
            >= Some(20.0)
    );
    assert_eq!(server.log().matches("lacks a value that is expected").count(), 4);
}

#[tokio::test]
async fn external_and_resource_metrics_are_missed_too_but_a_list_that_gets_shorter_is_not() {
    let lab = Lab::new();
    let member = |pod: &str| {
        let adapter = Adapter::default().with("pods/rps", pod, "1").with("pods/rps", &format!("{pod}2"), "1");
        lab.member(adapter.with_external("lag", Value::Null, "5").with_cpu(&format!("pods/{pod}"), "1"))
    };
    let (east, west) = (member("e"), member("w"));
    let server = lab
        .serve(&[lab.context("east", &east), lab.context("west", &west)], &["--merge=resource/*=max"])
        .await;
    let paths = [(EXTERNAL, "lag", 1), (RESOURCE, "pods", 2), (RESOURCE, "pods/w", 0), (V2, "pods/*/rps", 3)];
    let paths = paths.map(|(api, path, items)| (format!("{api}/namespaces/shop/{path}"), items));
    server.get(&paths[3].0).await.assert_whole("1 1 1 1");
    west.edit(|adapter| _ = adapter.custom.get_mut("pods/rps").unwrap().remove("w2"));
    for (path, _) in &paths {
        assert_eq!(server.get(path).await.headers["fleetmetrics-answer"], "whole");
    }
    west.edit(|adapter| {
        adapter.cpu.clear();
        adapter.external.insert("lag".into(), Vec::new());
        adapter.custom.get_mut("pods/rps").unwrap().clear();
    });
    for (path, items) in &paths {
        let reply = server.get(path).await;
        assert!(reply.warnings().contains("west is held") && reply.items().len() == *items, "{reply:?}");
    }
}

#[tokio::test]
async fn a_gateways_404_is_a_plain_failure_whatever_is_expected_and_from_a_cold_start() {
    let Pair { lab, server, east, west } = &Pair::start(&["--expect=none"]).await;
    let gateways =
        [Refusal::IngressDefault, Refusal::TeleportNoCluster, Refusal::RancherNoCluster, Refusal::NoApi];
    for refusal in gateways {
        west.fail("", Fault::Refuse(refusal));
        server.get(JOBS).await.assert_warned("70", &["west is held", "a gateway may have lost it"]);
        let cold =
            lab.serve(&[lab.context("east", east), lab.context("west", west)], &["--expect=none"]).await;
        cold.get(JOBS).await.assert_warned("30", &["west is left out", "a gateway may have lost it"]);
        west.heal();
        server.until_whole(JOBS, "70").await;
    }
}

#[tokio::test]
async fn a_member_that_never_had_a_value_costs_one_call_and_is_missed_only_if_all_are_expected() {
    let lab = Lab::new();
    let (east, idle) = (lab.member(queue("30")), lab.member(Adapter::default()));
    let bare = lab.member(Adapter { custom_versions: Vec::new(), ..Adapter::default() });
    let other = extended(lab.context("other", &lab.member(queue("1"))), &json!({"metrics": ["pods/*"]}));
    let contexts =
        [lab.context("east", &east), lab.context("idle", &idle), lab.context("bare", &bare), other];
    let server = lab.serve(&contexts, &["--expect=*/strict=all"]).await;
    server.get(JOBS).await.assert_whole("30");
    let checks = || idle.seen("").iter().filter(|seen| seen.url == "/apis").count();
    let before = checks();
    server.get(&JOBS.replace("queue_depth", "another")).await.assert_status(404, "another");
    assert_eq!(checks(), before);

    let reply = server.get(&with(&["expect=all"])).await;
    reply.assert_warned("30", &["bare is left out: its value is absent", "idle is left out", "expect=all"]);
    assert!(!reply.warnings().contains("other"));
    server
        .get(&JOBS.replace("queue_depth", "strict"))
        .await
        .assert_status(503, "member east: its value is absent");
    server.get(&with(&["expect=some"])).await.assert_status(400, "recent, all, none");
}

#[tokio::test]
async fn a_value_is_given_up_with_a_warning_and_a_log_line() {
    let Pair { server, west, .. } = &Pair::start(&["--hold-for=1s", "--expect-for=3s"]).await;
    west.fail("queue_depth", lost_series());
    let given_up = server.until(JOBS, |reply| reply.headers["fleetmetrics-answer"] == "whole").await;
    given_up.assert_warned("30", &["member west is no longer expected to have a value"]);
    server.until_logged("a member's value is no longer expected").await;
    server.until_whole(JOBS, "30").await;
    assert_eq!(west_status(server).await["state"], "Ready");
}

#[tokio::test]
async fn a_name_that_no_member_has_is_a_failed_member() {
    let Pair { server, .. } = &Pair::start(&[]).await;
    server
        .get(&with(&["member in (east,wset)"]))
        .await
        .assert_warned("30", &["wset is left out: no member has this name"]);
    server.get(&with(&["member=wset"])).await.assert_status(503, "member wset");
    server.get(&with(&["member notin (wset)"])).await.assert_whole("70");
    server.get(&with(&["member in (east,wset)", "member!=wset"])).await.assert_whole("30");
}

#[tokio::test]
async fn a_value_or_total_that_an_hpa_cannot_hold_gets_a_warning() {
    let Pair { server, east, west, .. } = &Pair::start(&[]).await;
    for (member, pod) in [(east, "a"), (west, "b")] {
        member.edit(|adapter| {
            adapter.set("services/queue_depth", "jobs", "5P");
            adapter.set("pods/bytes", pod, "5P");
        });
    }
    server.get(JOBS).await.assert_warned("10P", &["the value 10P is beyond"]);
    server.get(&with(&["merge=avg"])).await.assert_whole("5P");
    server
        .get(&format!("{V2}/namespaces/a/pods/*/bytes"))
        .await
        .assert_warned("5P 5P", &["total 10P is beyond"]);
}

#[tokio::test]
async fn a_nested_hub_is_told_what_to_expect_in_a_way_that_an_older_one_ignores() {
    let Pair { lab, server: inner, west, .. } = &Pair::start(&["--expect=none"]).await;
    let file = lab.pki.path("outer");
    replace(&file, kubeconfig(&[lab.pki.admin_context("inner", &inner.url())]));
    let outer =
        Subject::start(&lab.pki, &["--member-kubeconfig", file.to_str().unwrap()]).await.ready().await;
    outer.get(JOBS).await.assert_whole("70");
    west.fail("queue_depth", lost_series());
    let held = outer.get(JOBS).await;
    held.assert_warned("70", &["member inner reports: member west is held", ABSENT]);
    assert_eq!(held.headers["fleetmetrics-answer"], "held");
    outer.get(&with(&["on-failure=fail"])).await.assert_status(503, "member west: its value is absent");
    outer.get(&with(&["expect=none"])).await.assert_whole("30");
    assert!(west.seen("").iter().all(|seen| !seen.url.to_lowercase().contains("expect")));
}

#[tokio::test]
async fn the_default_of_a_hub_above_does_not_weaken_a_nested_hub_that_expects_all() {
    let lab = Lab::new();
    let (east, idle, file) = (lab.member(queue("30")), lab.member(Adapter::default()), lab.pki.path("outer"));
    let inner = lab.serve(&[lab.context("east", &east), lab.context("idle", &idle)], &["--expect=all"]).await;
    replace(&file, kubeconfig(&[lab.pki.admin_context("inner", &inner.url())]));
    let outer =
        Subject::start(&lab.pki, &["--member-kubeconfig", file.to_str().unwrap()]).await.ready().await;
    outer.get(JOBS).await.assert_warned("30", &["member inner reports: member idle is left out"]);
    outer.get(&with(&["expect=none"])).await.assert_whole("30");
}

#[tokio::test]
async fn query_tells_an_absent_value_from_other_causes() {
    let Pair { lab, server, west, .. } = &Pair::start(&[]).await;
    replace(&lab.pki.path("hub"), kubeconfig(&[lab.pki.admin_context("hub", &server.url())]));
    let hub = format!("--kubeconfig={}", lab.pki.path("hub").display());
    let query = async |flag| run(&["query", "services/jobs", "queue_depth", &hub, flag]).await.unwrap();
    west.fail("queue_depth", lost_series());
    let reading: Value = serde_json::from_str(&query("-ojson").await).unwrap();
    let west = &reading["members"][1];
    assert_eq!(
        json!([west["value"], west["state"], west["reason"], reading["sharing"]]),
        json!(["40", "held", "absent", "off"])
    );
    assert_rows(&query("--merge=avg").await, &["- west - - - missing: its value is absent", "jobs avg 30"]);
    assert!(!query("--expect=none").await.contains("west"));
}
