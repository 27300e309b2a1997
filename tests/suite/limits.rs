//! Bounds on callers and on members.

use fleet_metrics::sim::{Fault, LocalPki};
use futures::future::{join_all, select_all};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::support::{JOBS, Lab, PATIENCE, Pair, V2, jobs, queue, send, until};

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

fn jobs_in(namespace: &str, metric: &str, member_query: usize) -> String {
    format!("{V2}/namespaces/{namespace}/services/jobs/{metric}?metricLabelSelector=q%3D{member_query}")
}

#[tokio::test]
async fn a_tenant_that_has_all_slots_or_all_calls_gives_way_and_is_named() {
    for (flag, limit) in [("--max-requests-inflight=4", "requests"), ("--max-member-calls=8", "calls")] {
        let Pair { server, west, .. } = &Pair::start(&[flag, "--member-timeout=50s"]).await;
        west.fail("slow", Fault::Hang);
        let ask = async |member_query| server.get(&jobs_in("greedy", "slow", member_query)).await;
        let first_to_end = select_all((0..4).map(|member_query| Box::pin(ask(member_query))));
        let quiet = async {
            until("the calls", async || west.seen("slow").len(), |calls| *calls == 4).await;
            ask(4).await.assert_status(429, flag.split('=').next().unwrap());
            server.get(&jobs_in("quiet", "queue_depth", 0)).await.assert_whole("70");
        };
        let ((ended, _, _others), ()) = tokio::join!(first_to_end, quiet);
        ended.assert_status(429, "try again");
        let labels = format!(r#"limit="{limit}",tenant_namespace="greedy",tenant_user="admin""#);
        assert_eq!(server.metric(&format!("fleet_metrics_refused_total{{{labels}}}")).await, Some(2.0));
    }
}

#[tokio::test]
async fn a_member_that_stalls_gives_its_room_to_a_sound_one() {
    let flags = ["--max-member-reply-size=1Mi", "--max-buffered-replies-size=2Mi", "--member-timeout=50s"];
    let Pair { server, east, west, .. } = &Pair::start(&flags).await;
    east.fail("queue_depth", Fault::Gzip(200 << 10));
    west.fail("stuck", Fault::Stall(100 << 10));
    let stuck =
        join_all((0..24).map(async |member_query| server.get(&jobs_in("shop", "stuck", member_query)).await));
    let meanwhile = async {
        let used = async || server.metric(r#"fleet_metrics_limit_used{limit="replies"}"#).await;
        until("the budget to fill", used, |used| *used > Some(1800.0 * 1024.0)).await;
        for namespace in ["bank", "shop"] {
            server.get(&jobs_in(namespace, "queue_depth", 0)).await.assert_whole("70");
        }
    };
    tokio::select! {
        replies = stuck => panic!("{replies:?}"),
        () = meanwhile => {}
    }
}

#[tokio::test]
async fn a_caller_that_does_not_read_its_replies_gives_their_room_to_another() {
    let Pair { lab, server, east, .. } =
        &Pair::start(&["--max-member-reply-size=8Mi", "--max-buffered-replies-size=16Mi"]).await;
    east.edit(|adapter| {
        (0..50).for_each(|pod| adapter.set("pods/rps", &format!("{}{pod}", "w".repeat(60_000)), "1"));
    });
    let pods = |namespace| format!("{V2}/namespaces/{namespace}/pods/*/rps");
    let mut unread = Vec::new();
    for want in [200, 200, 200, 200, 200, 429] {
        let client = lab.pki.client(server.address, Some(&lab.pki.admin)).unwrap();
        let response = client
            .send(&http::Request::get(pods("greedy")).body(bytes::Bytes::new()).unwrap())
            .await
            .unwrap();
        assert_eq!(response.status(), want);
        unread.push((client, response));
    }
    let other = lab.pki.authority.client("ann", Some("system:masters"), LocalPki::LIFETIME).unwrap();
    let reply =
        send(&lab.pki.client(server.address, Some(&other)).unwrap(), "GET", &pods("quiet"), &[]).await;
    assert_eq!(reply.unwrap().items().len(), 50);
}

#[tokio::test]
async fn a_member_that_says_429_is_left_alone_in_that_namespace() {
    for wait in ["30", "Fri, 31 Dec 2100 23:59:59 GMT"] {
        let Pair { server, west, .. } = &Pair::start(&[]).await;
        server.get(&jobs_in("shop", "queue_depth", 0)).await.assert_whole("70");
        west.fail("/shop/", Fault::Throttle(wait.into()));
        for _ in 0..10 {
            server
                .get(&jobs_in("shop", "queue_depth", 0))
                .await
                .assert_warned("70", &["west is held", "429"]);
        }
        server.get(&jobs_in("bank", "queue_depth", 0)).await.assert_whole("70");
        assert_eq!(west.seen("/shop/").len(), 2);
        assert_eq!(server.metric(r#"fleet_metrics_member_spared_total{member="west"}"#).await, Some(9.0));
    }
}

#[tokio::test]
async fn the_limit_on_a_compressed_reply_is_on_its_unpacked_size() {
    let Pair { server, west, .. } = &Pair::start(&["--max-member-reply-size=1Mi"]).await;
    west.fail("queue_depth", Fault::Gzip(1000 << 10));
    server.get(JOBS).await.assert_whole("70");
    assert_eq!(west.seen("queue_depth")[0].headers["accept-encoding"], "gzip");
    west.fail("queue_depth", Fault::Gzip(2 << 20));
    server.get(JOBS).await.assert_warned("70", &["west is held", "larger than 1048576 bytes"]);
}

#[tokio::test]
async fn a_member_whose_list_of_metrics_is_too_long_is_asked_all_the_same() {
    let lab = Lab::new();
    let mut adapter = queue("40");
    adapter.custom_versions = vec!["v1beta1"];
    adapter.custom.extend((0..1000).map(|n| (format!("pods/m{n}"), [].into())));
    let west = lab.member(adapter);
    lab.serve(&[lab.context("west", &west)], &["--max-member-reply-size=8Ki"])
        .await
        .get(JOBS)
        .await
        .assert_whole("40");
}
