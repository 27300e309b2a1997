//! Who the members are: names, labels, duplicates, reloads, and hubs as members.

use std::time::Duration;

use fleet_metrics::sim::{Adapter, Fault, SimulatedMember, kubeconfig};
use serde_json::{Value, json};

use crate::support::{FLEET_MEMBERS, JOBS, Lab, Pair, Subject, V2, extended, jobs, queue, replace};

#[tokio::test]
async fn the_extension_gives_a_name_labels_and_the_metrics_to_ask_for() {
    let lab = Lab::new();
    let members = ["1", "2", "4"].map(|value| lab.member(queue(value).with("pods/rps", "a", value)));
    let contexts = [
        extended(
            lab.context("a", &members[0]),
            &json!({"name": "paris", "labels": {"topology.kubernetes.io/region": "eu"}}),
        ),
        extended(lab.context("default", &members[1]), &json!({"labels": {"region": "us"}})),
        extended(lab.context("c", &members[2]), &json!({"metrics": ["pods/r[a-z]s"]})),
    ];
    let server = lab.serve(&contexts, &[]).await;
    server.get(JOBS).await.assert_whole("3");
    assert!(members[2].seen("queue_depth").is_empty());
    server.get(&format!("{V2}/namespaces/x/pods/a/rps")).await.assert_whole("7");
    for (selector, want) in [
        ("fleetmetrics.dev/member=paris", "1"),
        ("fleetmetrics.dev/member in (members,c)", "2"),
        ("member.fleetmetrics.dev/region=eu", "1"),
        ("member.fleetmetrics.dev/region!=eu", "2"),
    ] {
        server.get(&jobs(selector)).await.assert_whole(want);
    }
}

#[tokio::test]
async fn two_entries_for_a_cluster_count_once_through_whichever_works() {
    let lab = Lab::new();
    let cluster = queue("40");
    let (front, back) = (lab.member(cluster.clone()), lab.member(cluster));
    let server = lab.serve(&[lab.context("west-b", &back), lab.context("west-a", &front)], &[]).await;
    let unmerged = server.get(&jobs("fleetmetrics.dev/merge=none,fleetmetrics.dev/member=west-b")).await;
    unmerged.assert_whole("40");
    assert_eq!(unmerged.items()[0]["metric"]["selector"]["matchLabels"]["fleetmetrics.dev/member"], "west-a");
    assert_eq!(front.seen("queue_depth").len() + back.seen("queue_depth").len(), 1);
    drop(front);
    server.get(JOBS).await.assert_whole("40");
    back.fail("", Fault::unavailable());
    server.get(JOBS).await.assert_warned("40", &["member west-a is held"]);
}

#[tokio::test]
async fn without_a_uid_users_of_one_server_count_once_unless_distinct_or_unanswered() {
    let lab = Lab::new();
    let gateway = lab.member(Adapter { uid: None, ..queue("1") });
    let mut other_user = lab.context("c", &gateway);
    other_user["user"]["token"] = "another".into();
    let distinct = extended(lab.context("d", &gateway), &json!({"distinct": true}));
    let contexts = [lab.context("a", &gateway), lab.context("b", &gateway), other_user, distinct];
    let server = lab.serve(&contexts, &[]).await;
    server
        .get(JOBS)
        .await
        .assert_warned("2", &["members a, b, c count once, since they have the same server"]);
    server.until_member_reason("c", "mark it distinct").await;

    // A user that the gateway turns away may stand for another cluster.
    gateway.edit(|adapter| adapter.token = Some("another".into()));
    lab.serve(&contexts[1..3], &[]).await.get(JOBS).await.assert_warned("1", &["member b is left out"]);
}

fn without_uid(value: &str, signing_key: Option<&str>) -> Adapter {
    Adapter { uid: None, signing_key: signing_key.map(str::to_owned), ..queue(value) }
}

#[tokio::test]
async fn without_a_uid_signing_keys_tell_two_urls_of_a_cluster_and_otherwise_the_answer_has_the_doubt() {
    let lab = Lab::new();
    let fleet = async |adapters: [Adapter; 2]| {
        let members = adapters.map(|adapter| lab.member(adapter));
        (lab.serve(&[lab.context("a", &members[0]), lab.context("b", &members[1])], &[]).await, members)
    };
    let with_uid = Adapter { signing_key: Some("k".into()), ..queue("7") };
    for (first, want) in
        [(without_uid("7", Some("k")), "7"), (with_uid, "7"), (without_uid("7", Some("l")), "14")]
    {
        fleet([first, without_uid("7", Some("k"))]).await.0.until_whole(JOBS, want).await;
    }
    let (server, members) = fleet([without_uid("7", None), without_uid("7", None)]).await;
    server.get(JOBS).await.assert_warned("14", &["members a, b each count, but have much the same value"]);
    members[1].edit(|adapter| adapter.set("services/queue_depth", "jobs", "8"));
    server.get(JOBS).await.assert_whole("15");
}

#[tokio::test]
async fn clusters_that_share_their_keys_and_agree_on_one_metric_hide_neither_another_nor_a_failure() {
    let lab = Lab::new();
    let member = |depth| lab.member(without_uid(depth, Some("k")).with("services/equal", "jobs", "5"));
    let (east, west, equal) = (member("30"), member("40"), JOBS.replace("queue_depth", "equal"));
    let contexts = [lab.context("east", &east), lab.context("west", &west)];
    west.fail("/namespaces/default/", Fault::unavailable());
    let server = lab.serve(&contexts, &[]).await;
    server.get(JOBS).await.assert_warned("30", &["member west is left out: it may be another cluster"]);
    west.heal();
    let server = lab.serve(&contexts, &[]).await;
    server.get(&equal).await.assert_whole("5");
    server.get(JOBS).await.assert_warned("40", &["cannot be told", "east: its value differs"]);
    server.until_whole(JOBS, "70").await;
    east.edit(|adapter| adapter.set("services/queue_depth", "jobs", "39"));
    server.get(JOBS).await.assert_warned("79", &["much the same value"]);
}

#[tokio::test]
async fn a_hold_outlasts_the_removal_of_a_duplicate_and_a_new_name() {
    let lab = Lab::new();
    let (east, [a, b]) =
        (lab.member(queue("30")), [(); 2].map(|()| lab.member(without_uid("40", Some("k")))));
    let server =
        lab.serve(&[lab.context("east", &east), lab.context("a", &a), lab.context("b", &b)], &[]).await;
    server.until_whole(JOBS, "70").await;
    east.fail("", Fault::unavailable());
    b.fail("queue_depth", crate::absence::lost_series());
    lab.set_members(&[lab.context("renamed", &east), lab.context("b", &b)]);
    let reply = server.until(JOBS, |reply| reply.warnings().contains("member renamed")).await;
    reply.assert_warned("70", &["member renamed is held", "member b is held"]);
}

/// One URL that leads to a member for each token.
fn gateway(lab: &Lab, behind: &[(&str, &SimulatedMember)]) -> (Vec<Value>, impl Sized + use<>) {
    let client = |(token, member): &(&str, &SimulatedMember)| {
        (format!("Bearer {token}"), lab.pki.client(member.address, None).unwrap())
    };
    let clients: std::collections::HashMap<_, _> = behind.iter().map(client).collect();
    let forward = async move |request: axum::extract::Request| {
        let client = &clients[request.headers()["authorization"].to_str().unwrap()];
        let path = request.uri().path_and_query().unwrap().as_str();
        let reply = crate::support::send(client, "GET", path, &[]).await.unwrap();
        (http::StatusCode::from_u16(reply.code).unwrap(), reply.text)
    };
    let router = axum::Router::new().fallback(forward);
    let (address, server) = fleet_metrics::sim::serve(&lab.pki.serving, &<_>::default(), router).unwrap();
    let context = |(token, _): &(&str, _)| {
        let mut context = lab.pki.context(token, &format!("https://{address}"));
        context["user"]["token"] = (*token).into();
        context
    };
    (behind.iter().map(context).collect(), server)
}

#[tokio::test]
async fn clusters_behind_one_gateway_are_told_apart_by_their_keys_or_by_their_values() {
    let check = async |keys: [Option<&str>; 2]| {
        let lab = Lab::new();
        let (east, west) = (lab.member(without_uid("30", keys[0])), lab.member(without_uid("40", keys[1])));
        let (contexts, _gateway) = gateway(&lab, &[("east", &east), ("west", &west), ("west-2", &west)]);
        let server = lab.serve(&contexts, &[]).await;
        let is_right = |reply: &crate::support::Reply| {
            let is_in_doubt = reply.warnings().contains("east, west, west-2 count once");
            assert!(reply.values() == "70" || is_in_doubt && keys[0] == keys[1], "{keys:?}: {reply:?}");
            !is_in_doubt
        };
        server.until(JOBS, is_right).await;
        server.until_member_reason("west-2", "a duplicate of west").await;
        west.fail("", Fault::unavailable());
        server.get(JOBS).await.assert_warned("70", &["member west is held"]);
    };
    tokio::join!(check([Some("k"), Some("l")]), check([Some("k"), Some("k")]), check([None, None]));
}

#[tokio::test]
async fn a_duplicate_does_not_count_while_its_uid_is_being_read() {
    let Pair { lab, server, east, west } = &Pair::start(&["--member-timeout=30s"]).await;
    let mut twin = Adapter::default();
    west.edit(|adapter| twin = adapter.clone());
    let twin = lab.member(twin);
    twin.fail("kube-system", Fault::Delay(Duration::from_secs(2)));
    lab.set_members(&[lab.context("east", east), lab.context("west", west), lab.context("twin", &twin)]);
    let look = async || {
        assert_eq!(server.get(JOBS).await.values(), "70");
        server.metric("fleet_metrics_members{state=\"duplicate\"}").await
    };
    crate::support::until("the duplicate", look, |count| *count == Some(1.0)).await;
    server.get(JOBS).await.assert_whole("70");
}

#[tokio::test]
async fn files_come_and_go_and_what_never_loaded_is_named() {
    let lab = Lab::new();
    let members = ["1", "2", "4"].map(|value| lab.member(queue(value)));
    let directory = lab.pki.path("fleet");
    std::fs::create_dir(&directory).unwrap();
    let write = |file: &str, name, index: usize| {
        replace(&directory.join(file), kubeconfig(&[lab.context(name, &members[index])]));
    };
    write("m.yaml", "east", 0);
    replace(&directory.join("z.yaml"), "clusters: [");
    let server =
        Subject::start(&lab.pki, &["--member-kubeconfig", directory.to_str().unwrap()]).await.ready().await;
    server.get(JOBS).await.assert_warned("1", &["z.yaml is left out: the file never loaded"]);
    server.get(&jobs("fleetmetrics.dev/member=east")).await.assert_whole("1");
    write("z.yaml", "west", 1);
    server.until_whole(JOBS, "3").await;

    write("a.yaml", "east", 2);
    server.until_logged("its name is taken").await;
    replace(&directory.join("z.yaml"), "");
    server.until_logged("it has no contexts").await;
    server
        .get(JOBS)
        .await
        .assert_warned("3", &["member east.refused-", "a.yaml, context east wants that of"]);
    std::fs::remove_file(directory.join("m.yaml")).unwrap();
    server.until_whole(JOBS, "6").await;
}

#[tokio::test]
async fn a_member_that_drops_a_version_is_not_lost_until_its_next_discovery() {
    let Pair { server, west, .. } = &Pair::start(&["--discovery-interval=1h"]).await;
    west.edit(|adapter| adapter.custom_versions = vec!["v1beta1"]);
    server.get(JOBS).await.assert_whole("70");
}

#[tokio::test]
async fn an_entry_whose_labels_cannot_be_read_is_missed_by_a_query_on_labels() {
    let lab = Lab::new();
    let (east, west) = (lab.member(queue("30")), lab.member(queue("40")));
    let contexts = [
        extended(lab.context("east", &east), &json!({"labels": {"region": "eu"}})),
        extended(lab.context("west", &west), &json!({"lables": {"region": "eu"}})),
    ];
    let reply = lab.serve(&contexts, &[]).await.get(&jobs("member.fleetmetrics.dev/region=eu")).await;
    reply.assert_warned("30", &["west is left out", "lables"]);
}

const WEST_HELD: &str = "fleet_metrics_member_held_total{member=\"west\"}";

/// Lists east, and `context` for west. Returns once the server has that entry, which a label shows.
async fn relist(Pair { lab, server, east, .. }: &Pair, context: Value) {
    let mark = fastrand::u64(..).to_string();
    lab.set_members(&[lab.context("east", east), extended(context, &json!({"labels": {"mark": mark}}))]);
    server.until(FLEET_MEMBERS, |reply| reply.text.contains(&mark)).await;
}

#[tokio::test]
async fn what_is_known_of_a_member_outlives_new_credentials_and_labels() {
    let pair @ Pair { lab, server, west, .. } = &Pair::start(&[]).await;
    west.fail("", Fault::unavailable());
    for (round, token) in [(1.0, "rotated"), (2.0, "rotated"), (3.0, "rotated again")] {
        let mut context = lab.context("west", west);
        context["user"]["token"] = token.into();
        relist(pair, context).await;
        server.get(JOBS).await.assert_warned("70", &["west is held"]);
        assert_eq!(
            west.seen("queue_depth").last().unwrap().headers["authorization"],
            format!("Bearer {token}")
        );
        assert_eq!(server.metric(WEST_HELD).await, Some(round));
    }
}

#[tokio::test]
async fn it_follows_the_cluster_to_a_new_url_and_never_passes_to_another_cluster() {
    let pair @ Pair { lab, server, west, .. } = &Pair::start(&[]).await;
    let failing = |member: SimulatedMember| {
        member.fail("queue_depth", Fault::unavailable());
        member
    };
    west.fail("queue_depth", Fault::unavailable());
    server.get(JOBS).await.assert_warned("70", &["west is held"]);

    let mut cluster = Adapter::default();
    west.edit(|adapter| cluster = adapter.clone());
    let (moved, other) = (failing(lab.member(cluster)), failing(lab.member(queue("1"))));
    for (member, want, held) in [(&moved, "70", 2.0), (&other, "30", 0.0), (west, "70", 3.0)] {
        relist(pair, lab.context("west", member)).await;
        server.until(FLEET_MEMBERS, |reply| reply.items()[1]["status"]["apis"][0].is_object()).await;
        server.get(JOBS).await.assert_warned(want, &["member west"]);
        assert_eq!(server.metric(WEST_HELD).await, Some(held));
    }

    // A gateway picks the cluster by the credentials.
    west.edit(|adapter| adapter.uid = Some("another".into()));
    let mut context = lab.context("west", west);
    context["user"]["token"] = "for another".into();
    relist(pair, context).await;
    server.until(FLEET_MEMBERS, |reply| reply.items()[1]["status"]["clusterUID"] == "another").await;
    server.get(JOBS).await.assert_warned("30", &["west is left out"]);
    assert_eq!(server.metric(WEST_HELD).await, Some(0.0));
}

#[tokio::test]
async fn a_member_that_was_never_reached_has_failed_and_readiness_waits_for_its_try() {
    let lab = Lab::new();
    let (east, west) = (lab.member(queue("30")), lab.member(queue("40")));
    west.fail("", Fault::Hang);
    let members = lab.set_members(&[lab.context("east", &east), lab.context("west", &west)]);
    let subject = Subject::start(&lab.pki, &[&members, "--member-timeout=50s"]).await;
    assert!(subject.get("/readyz").await.text.contains("[-]members failed"));
    assert_eq!((subject.get("/livez").await.code, subject.get(V2).await.code), (200, 200));
    subject.get(JOBS).await.assert_status(503, "starting");

    let server = Subject::start(&lab.pki, &[&members, "--member-timeout=1s"]).await.ready().await;
    server.get(JOBS).await.assert_warned("30", &["west is left out: timed out"]);
    west.heal();
    server.until_whole(JOBS, "70").await;
}

#[tokio::test]
async fn a_hub_below_gets_our_rule_and_policy_and_its_warnings_are_relayed() {
    let Pair { lab, server: inner, west, .. } = &Pair::start(&["--member-timeout=30s"]).await;
    let (north, file) = (lab.member(queue("35")), lab.pki.path("outer"));
    replace(&file, kubeconfig(&[lab.pki.admin_context("inner", &inner.url()), lab.context("north", &north)]));
    let outer =
        Subject::start(&lab.pki, &["--member-kubeconfig", file.to_str().unwrap()]).await.ready().await;
    for (rule, want) in [("sum", "105"), ("max", "40"), ("none", "30 40 35")] {
        outer.get(&jobs(&format!("fleetmetrics.dev/merge={rule}"))).await.assert_whole(want);
    }
    // The inner hub would wait 30 s, but for the shorter time-out that it is sent.
    west.fail("queue_depth", Fault::Hang);
    outer.get(JOBS).await.assert_warned("105", &["member inner reports: member west is held"]);
    let unmerged = outer.get(&jobs("fleetmetrics.dev/merge=none")).await;
    let labels = json!({"fleetmetrics.dev/member": "inner", "fleetmetrics.dev/origin": "west", "fleetmetrics.dev/state": "held"});
    assert_eq!(unmerged.items()[1]["metric"]["selector"]["matchLabels"], labels);
    outer.get(&jobs("fleetmetrics.dev/on-failure=fail")).await.assert_status(503, "member west: timed out");
}

#[tokio::test]
async fn hubs_in_a_ring_count_each_cluster_once() {
    let Pair { lab, server: first, east, west } = &Pair::start(&[]).await;
    let (north, file) = (lab.member(queue("5")), lab.pki.path("second"));
    replace(&file, kubeconfig(&[lab.pki.admin_context("first", &first.url()), lab.context("north", &north)]));
    let second =
        Subject::start(&lab.pki, &["--member-kubeconfig", file.to_str().unwrap()]).await.ready().await;
    let hubs =
        [("second", &second), ("itself", first)].map(|(name, hub)| lab.pki.admin_context(name, &hub.url()));
    lab.set_members(&[&[lab.context("east", east), lab.context("west", west)], &hubs[..]].concat());
    first.until_whole(JOBS, "75").await;
    second.get(JOBS).await.assert_whole("75");
}

#[tokio::test]
async fn a_member_that_is_not_chosen_is_neither_called_nor_missed() {
    let lab = Lab::new();
    let members = ["1", "2", "4"].map(|value| lab.member(queue(value)));
    let entry = |name, place: usize, env: &str, exclude: bool| {
        extended(lab.context(name, &members[place]), &json!({"labels": {"env": env}, "exclude": exclude}))
    };
    let mut contexts = vec![
        entry("east", 0, "prod", false),
        entry("west", 1, "prod", false),
        entry("test", 2, "test", false),
    ];
    // One that is excluded may be broken, and may have a member's name.
    contexts.push(extended(
        lab.pki.context("old", "ftp://old"),
        &json!({"name": "east", "labels": {"env": "prod"}, "exclude": true}),
    ));
    let server = lab.serve(&contexts, &["--member-selector=env=prod", "--expect=all"]).await;
    server.get(JOBS).await.assert_whole("3");
    assert!(members[2].seen("").is_empty() && !server.log().contains("member east"));

    contexts[1] = entry("west", 1, "prod", true);
    let flag = lab.set_members(&contexts);
    server.until_whole(JOBS, "1").await;
    server.get(&jobs("fleetmetrics.dev/member in (east,west)")).await.assert_whole("1");
    server
        .get(&jobs("fleetmetrics.dev/member in (east,test)"))
        .await
        .assert_warned("1", &["no member has this name"]);
    let listed = server.get(FLEET_MEMBERS).await.items();
    let states: Vec<_> = listed.iter().map(|member| member["status"]["state"].as_str().unwrap()).collect();
    assert_eq!(states, ["Ready", "Excluded", "Excluded"]);
    let shown = crate::support::run(&["query", "services/jobs", "queue_depth", &flag]).await.unwrap();
    crate::support::assert_rows(&shown, &["jobs sum 5", "Note: excluded: west, east"]);
}
