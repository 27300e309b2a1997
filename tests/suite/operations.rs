//! Metrics, logs and shutting down.

use std::time::Duration;

use fleet_metrics::sim::Fault;

use crate::support::{JOBS, Pair, jobs, until};

#[tokio::test]
async fn metrics_count_what_happened_and_forget_a_member_that_left() {
    let Pair { lab, server, east, west } = &Pair::start(&[]).await;
    west.fail("queue_depth", Fault::unavailable());
    for selector in ["", "", "fleetmetrics.dev/on-failure=skip", "fleetmetrics.dev/on-failure=fail"] {
        server.get(&jobs(selector)).await;
    }
    for (series, want) in [
        ("answers_total{api=\"custom\",coverage=\"held\"}", 2.0),
        ("answers_total{api=\"custom\",coverage=\"short\"}", 1.0),
        ("requests_total{api=\"custom\",code=\"503\"}", 1.0),
        ("request_duration_seconds_count{api=\"custom\",code=\"503\"}", 1.0),
        ("member_up{member=\"east\"}", 1.0),
        ("member_up{member=\"west\"}", 0.0),
        ("member_failures_total{member=\"west\",cause=\"status\"}", 4.0),
        ("member_held_total{member=\"west\"}", 2.0),
        ("member_missing_total{member=\"west\"}", 2.0),
    ] {
        assert_eq!(server.metric(&format!("fleet_metrics_{series}")).await, Some(want), "{series}");
    }
    for series in [
        "fleet_metrics_member_request_duration_seconds_count{member=\"east\"}",
        "fleet_metrics_authentications_total{result=\"certificate\"}",
        "fleet_metrics_authorizations_total{decision=\"allowed\"}",
        "fleet_metrics_certificate_expiry_timestamp_seconds{certificate=\"serving\"}",
        concat!("fleet_metrics_build_info{version=\"", env!("CARGO_PKG_VERSION"), "\"}"),
        "fleet_metrics_held_bytes",
        "process_start_time_seconds",
    ] {
        assert!(server.metric(series).await > Some(0.0), "{series}");
    }
    lab.set_members(&[lab.context("east", east)]);
    until("west's series to go", async || server.scrape().await, |text| !text.contains("west")).await;
}

#[tokio::test]
async fn a_failure_is_logged_when_it_begins_and_ends_and_not_on_each_query() {
    let Pair { server, west, .. } = &Pair::start(&[]).await;
    let before = server.log().len();
    west.fail("tenant", Fault::unavailable());
    for _ in 0..30 {
        server.get(&jobs("tenant")).await.assert_warned("30", &["west"]);
        server.get(JOBS).await.assert_whole("70");
    }
    west.heal();
    server.get(&jobs("tenant")).await.assert_whole("70");
    let log = server.log();
    let lines: Vec<_> = log[before..].lines().collect();
    assert!(
        matches!(lines[..], [a, b] if a.contains("answered 503") && b.contains("recovered")),
        "{lines:?}"
    );
}

#[tokio::test]
async fn sigterm_fails_readiness_finishes_requests_and_exits_cleanly() {
    let Pair { server, west, lab: _lab, east: _east } = Pair::start(&["--member-timeout=30s"]).await;
    west.fail("last", Fault::Delay(Duration::from_secs(3)));
    let stop = async {
        until("the call", async || west.seen("last").len(), |calls| *calls == 1).await;
        server.terminate();
        server.until("/readyz", |reply| reply.code == 500 && reply.text.contains("[-]shutdown")).await
    };
    let path = jobs("last");
    tokio::join!(server.get(&path), stop).0.assert_whole("70");
    assert!(server.exit_status().await.success());
}
