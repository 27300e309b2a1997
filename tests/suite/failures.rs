//! Merge rules, and answers while members fail.

use std::time::Duration;

use fleet_metrics::sim::{Fault, Refusal, TOKEN};
use http::StatusCode;
use serde_json::json;

use crate::support::relay::{Greeting, Relay};
use crate::support::{JOBS, Lab, Pair, Subject, V2, jobs, queue, send, until};

#[tokio::test]
async fn flags_choose_by_pattern_and_a_query_overrides_them() {
    let flags = ["--merge=min", "--merge=SERVICES/queue_*=sum", "--on-failure=*/age=fail"];
    let Pair { server, east, west, .. } = &Pair::start(&flags).await;
    east.edit(|adapter| adapter.set("services/age", "jobs", "200m"));
    west.edit(|adapter| adapter.set("services/age", "jobs", "1"));
    let age = JOBS.replace("queue_depth", "age");
    server.get(&age).await.assert_whole("200m");
    for (rule, want) in [("avg", "35"), ("max", "40"), ("none", "30 40")] {
        server.get(&jobs(&format!("fleetmetrics.dev/merge={rule}"))).await.assert_whole(want);
    }
    west.fail("jobs", Fault::unavailable());
    server.get(&age).await.assert_status(503, "member west: answered 503");
    let held = server.get(&format!("{age}?metricLabelSelector=fleetmetrics.dev/on-failure=hold")).await;
    held.assert_warned("200m", &["member west is held"]);
}

#[tokio::test]
async fn each_fault_is_held_skipped_or_fails_the_query_with_its_cause() {
    let Pair { server, east, west, .. } =
        &Pair::start(&["--member-timeout=1s", "--max-member-reply-size=1Mi"]).await;
    let nan = json!({"kind": "MetricValueList", "apiVersion": "custom.metrics.k8s.io/v1beta2",
                     "items": [{"describedObject": {"name": "jobs"}, "value": "-9223372036854775808m"}]});
    for (fault, cause) in [
        (Fault::unavailable(), "answered 503"),
        (
            Fault::Refuse(Refusal::PrometheusDown),
            "answered 500: Internal error occurred: unable to fetch metrics",
        ),
        (Fault::Status(StatusCode::FORBIDDEN, "no".into()), "answered 403"),
        (Fault::Body("<html>sign in</html>".into()), "invalid reply"),
        (Fault::Body(nan.to_string()), "NaN"),
        (Fault::Body(nan.to_string().replace("-9223372036854775808m", "9223372036854775807m")), "infinity"),
        (Fault::Redirect(east.url() + "/elsewhere"), "answered 302"),
        (Fault::Status(StatusCode::LOOP_DETECTED, "a proxy loops".into()), "answered 508"),
        (Fault::Reset, "the connection broke"),
        (Fault::Endless, "--max-member-reply-size"),
        (Fault::Drip, "timed out after 1s"),
        (Fault::Hang, "timed out after 1s"),
    ] {
        west.fail("queue_depth", fault);
        let held = server.get(JOBS).await;
        held.assert_warned("70", &["member west is held", cause]);
        let short = server.get(&jobs("fleetmetrics.dev/on-failure=skip")).await;
        short.assert_warned("30", &["member west is left out", cause]);
        assert_eq!([&held, &short].map(|reply| &reply.headers["fleetmetrics-answer"]), ["held", "short"]);
        let failed = server.get(&jobs("fleetmetrics.dev/on-failure=fail")).await;
        failed.assert_status(503, cause);
        assert!(!failed.headers.contains_key("retry-after"));
        west.heal();
        server.until_whole(JOBS, "70").await;
    }
    assert!(east.seen("elsewhere").is_empty());
}

#[tokio::test]
async fn only_the_latest_answer_to_the_same_question_is_held() {
    let Pair { server, east, west, .. } = &Pair::start(&["--expect=none"]).await;
    west.fail("queue_depth", Fault::unavailable());
    server.get(&jobs("other=series")).await.assert_warned("30", &["west is left out"]);
    west.heal();
    west.edit(|adapter| adapter.custom.clear());
    server.get(JOBS).await.assert_whole("30");
    west.fail("queue_depth", Fault::unavailable());
    server.get(JOBS).await.assert_warned("30", &["member west"]);
    east.edit(|adapter| adapter.custom.clear());
    server.get(JOBS).await.assert_status(503, "member west: answered 503");
}

#[tokio::test]
async fn a_hold_ends() {
    let Pair { server, west, .. } = &Pair::start(&["--hold-for=1s"]).await;
    west.fail("queue_depth", Fault::unavailable());
    server.until(JOBS, |reply| reply.values() != "70").await.assert_warned("30", &["west is left out"]);
}

#[tokio::test]
async fn an_old_value_is_a_failure_under_max_age() {
    let Pair { server, west, .. } = &Pair::start(&["--max-age=1m", "--on-failure=skip"]).await;
    west.edit(|adapter| adapter.timestamp = "2020-01-01T00:00:00Z".parse().ok());
    server.get(JOBS).await.assert_warned("30", &["west is left out", "--max-age"]);
}

#[tokio::test]
async fn a_members_words_are_escaped_shortened_and_free_of_our_token() {
    let Pair { server, west, .. } = &Pair::start(&[]).await;
    let message = format!("bad token {TOKEN}\r\nSet-Cookie: \"x\" \x1b[2J{}", "é".repeat(3000));
    west.fail("", Fault::Status(StatusCode::UNAUTHORIZED, message));
    let reply = server.get(JOBS).await;
    reply.assert_warned("70", &["answered 401: bad token [hidden]"]);
    assert!(reply.headers["warning"].len() < 1000 && !reply.headers.contains_key("set-cookie"));
    server.until_logged("answered 401").await;
    assert!(!server.log().contains(TOKEN) && !server.log().contains("\\u001b"));
}

/// A query that waits for a member is cut off by its own `timeout`, and says so. One that does not wait reports the
/// member's time-out. So the warning tells which happened, with no stopwatch.
async fn skips_west_without_waiting(server: &Subject, selector: &str) -> bool {
    server.get(&format!("{}&timeout=1s", jobs(selector))).await.warnings().contains("timed out after 2s")
}

#[tokio::test]
async fn a_query_that_hangs_stops_costing_a_wait_spares_others_and_recovers() {
    let Pair { server, west, .. } = &Pair::start(&["--member-timeout=2s"]).await;
    west.fail("tenant%3Dslow", Fault::Hang);
    assert!(!skips_west_without_waiting(server, "tenant=slow").await);
    assert_eq!(
        server.metric("fleet_metrics_member_failures_total{member=\"west\",cause=\"timeout\"}").await,
        Some(0.0)
    );
    server.get(&jobs("tenant=slow")).await.assert_warned("30", &["timed out after 2s"]);
    assert!(skips_west_without_waiting(server, "tenant=slow").await);
    server.get(&jobs("tenant=other")).await.assert_whole("70");
    west.heal();
    server.until_whole(&jobs("tenant=slow"), "70").await;
    server.until_logged("a member has recovered").await;
}

#[tokio::test]
async fn a_member_that_hangs_altogether_costs_new_queries_no_wait() {
    let Pair { server, west, .. } = &Pair::start(&["--member-timeout=2s"]).await;
    west.fail("", Fault::Hang);
    server.get(JOBS).await.assert_warned("70", &["west is held"]);
    let new_query = async || skips_west_without_waiting(server, &format!("n={}", fastrand::u64(..))).await;
    until("west to be known to hang", new_query, |is_known| *is_known).await;
    assert!(server.get(V2).await.text.contains("services/queue_depth"));
    west.heal();
    server.until_whole(JOBS, "70").await;
}

#[tokio::test]
async fn slow_queries_that_fill_a_connection_do_not_hold_up_another() {
    let Pair { server, west, .. } = &Pair::start(&["--member-timeout=50s"]).await;
    west.fail("slow", Fault::Hang);
    let slow: Vec<_> = (0..120).map(|n| jobs(&format!("slow={n}"))).collect();
    let meanwhile = async {
        until("every slow call to arrive", async || west.seen("slow").len(), |calls| *calls == slow.len())
            .await;
        server.get(JOBS).await.assert_whole("70");
    };
    tokio::select! {
        _ = futures::future::join_all(slow.iter().map(|path| server.get(path))) => panic!("the slow queries ended"),
        () = meanwhile => {}
    }
}

#[tokio::test]
async fn a_connection_that_goes_silent_is_replaced() {
    let lab = Lab::new();
    let east = lab.member(queue("30"));
    let relay = Relay::start(east.address, Greeting::None).await;
    let server = lab
        .serve(&[lab.pki.context("east", &format!("https://{}", relay.address))], &["--member-timeout=1s"])
        .await;
    server.until_whole(JOBS, "30").await;
    relay.silence();
    server.get(JOBS).await.assert_warned("30", &["east is held", "timed out"]);
    server.until_whole(JOBS, "30").await;
}

#[tokio::test]
async fn equal_queries_share_a_call_that_outlives_the_caller_who_began_it() {
    let Pair { lab, server, east, west } = &Pair::start(&["--member-timeout=30s"]).await;
    west.fail("shared", Fault::Delay(Duration::from_secs(3)));
    let (path, first) = (jobs("shared"), lab.pki.client(server.address, Some(&lab.pki.admin)).unwrap());
    tokio::select! {
        reply = send(&first, "GET", &path, &[]) => panic!("{reply:?}"),
        _ = until("the first call", async || west.seen("shared").len(), |calls| *calls == 1) => {}
    }
    drop(first);
    for reply in futures::future::join_all((0..20).map(|_| server.get(&path))).await {
        reply.assert_whole("70");
    }
    assert_eq!(west.seen("shared").len(), 1);
    let calls = east.seen("shared").len();
    server.get(&jobs("shared,fleetmetrics.dev/member=east")).await.assert_whole("30");
    assert_eq!(east.seen("shared").len(), calls + 1, "a finished call is not cached");
}
