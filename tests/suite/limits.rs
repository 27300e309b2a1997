//! Bounds on callers and on members.

use fleet_metrics::sim::Fault;
use futures::future::join_all;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::support::{JOBS, Lab, PATIENCE, Pair, V2, jobs, queue, until};

#[tokio::test]
async fn past_the_limit_on_requests_queries_get_429_but_probes_and_discovery_do_not() {
    let Pair { server, west, .. } =
        &Pair::start(&["--max-requests-inflight=2", "--member-timeout=50s"]).await;
    west.fail("slow", Fault::Hang);
    let slow = [jobs("slow=1"), jobs("slow=2")];
    let while_full = async {
        until("both calls", async || west.seen("slow").len(), |calls| *calls == 2).await;
        server.get(JOBS).await.assert_status(429, "--max-requests-inflight");
        assert_eq!((server.get("/readyz").await.code, server.get(V2).await.code), (200, 200));
    };
    tokio::select! {
        replies = join_all(slow.iter().map(|path| server.get(path))) => panic!("{replies:?}"),
        () = while_full => {}
    }
    server.until_whole(JOBS, "70").await;
}

#[tokio::test]
async fn oversized_requests_are_refused_by_name() {
    let Pair { server, .. } = &Pair::start(&[]).await;
    server.get(&jobs(&"a,".repeat(5000))).await.assert_status(400, "metricLabelSelector is longer");
    server.get(&format!("{JOBS}?x={}", "a".repeat(40_000))).await.assert_status(414, "URL is longer");
    server.send("GET", JOBS, &[("x", &"a".repeat(70_000))]).await.assert_status(431, "headers are larger");
}

#[tokio::test]
async fn a_client_that_says_nothing_is_dropped() {
    let Pair { server, .. } = &Pair::start(&["--client-header-timeout=1s"]).await;
    let mut silent = TcpStream::connect(server.address).await.unwrap();
    assert_eq!(tokio::time::timeout(PATIENCE, silent.read(&mut [0])).await.unwrap().unwrap(), 0);
}

#[tokio::test]
async fn many_endless_replies_share_one_budget_and_leave_a_sound_member_counted() {
    let lab = Lab::new();
    let members: Vec<_> = (0..9).map(|_| lab.member(queue("1"))).collect();
    let contexts: Vec<_> =
        members.iter().enumerate().map(|(n, member)| lab.context(&format!("m{n}"), member)).collect();
    let flags = ["--max-member-reply-size=8Mi", "--max-buffered-replies-size=16Mi", "--member-timeout=30s"];
    let server = lab.serve(&contexts, &flags).await;
    for member in &members[1..] {
        member.fail("queue_depth", Fault::Endless);
    }
    server.get(JOBS).await.assert_warned("1", &["m8 is left out", "--max-buffered-replies-size"]);
}
