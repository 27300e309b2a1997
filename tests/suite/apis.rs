//! External and resource metrics, `--apis`, and `fleetmembers`.

use fleet_metrics::sim::{Adapter, ExternalProvider, Fault, Refusal, TOKEN, kubeconfig};
use http::StatusCode;
use serde_json::{Value, json};

use crate::support::{
    EXTERNAL, FLEET_MEMBERS, JOBS, Lab, RESOURCE, Reply, Subject, V2, extended, queue, replace,
};

const TABLE: (&str, &str) = ("accept", "application/json;as=Table;v=v1;g=meta.k8s.io,application/json");

/// One field of each item.
fn each(reply: &Reply, pointer: &str) -> Value {
    reply.items().iter().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[tokio::test]
async fn external_metrics_merge_by_labels_under_the_same_policies() {
    let lab = Lab::new();
    let name = "Pubsub|a:b@c";
    let shards = |values: [(&str, &str); 2]| {
        values.iter().fold(Adapter::default(), |all, (shard, value)| {
            all.with_external(name, json!({"q": "x", "shard": shard}), value)
        })
    };
    let (east, west) =
        (lab.member(shards([("a", "10"), ("b", "20")])), lab.member(shards([("a", "25"), ("c", "15")])));
    let server = lab
        .serve(
            &[lab.context("east", &east), lab.context("west", &west)],
            &["--on-failure=external/pubsub*=skip"],
        )
        .await;
    let path = format!("{EXTERNAL}/namespaces/shop/Pubsub%7Ca:b@c");
    server.get(&path).await.assert_whole("35 20 15");
    let largest = server.get(&format!("{path}?labelSelector=q%3Dx,fleetmetrics.dev/merge%3Dmax")).await;
    largest.assert_whole("40");
    assert_eq!(
        (each(&largest, "/metricName"), each(&largest, "/metricLabels")),
        (json!([name]), json!([{"q": "x"}]))
    );
    assert!(east.seen("Pubsub").last().unwrap().url.ends_with("?labelSelector=q%3Dx"));
    assert!(server.get(EXTERNAL).await.text.contains(name));
    server.get(&format!("{EXTERNAL}/namespaces/shop/nope")).await.assert_status(404, "the metric nope");
    server.get(&format!("{path}?watch=true")).await.assert_status(405, "watched");

    west.fail("Pubsub", Fault::unavailable());
    server.get(&path).await.assert_warned("10 20", &["west is left out"]);
    east.edit(|adapter| adapter.external.values_mut().for_each(Vec::clear));
    server.get(&path).await.assert_status(503, "member west");
    let empty = server
        .get(&format!("{path}?labelSelector=fleetmetrics.dev/member%3Deast,fleetmetrics.dev/expect%3Dnone"))
        .await;
    assert_eq!((empty.code, &empty.json()["items"]), (200, &json!([])));
}

#[tokio::test]
async fn keda_and_datadog_are_asked_for_what_they_do_not_list_and_may_lack_it() {
    let lab = Lab::new();
    let provider = |external_provider, metric| {
        lab.member(Adapter { external_provider, ..Adapter::default() }.with_external(
            metric,
            Value::Null,
            "5",
        ))
    };
    let members = [
        ("east", provider(ExternalProvider::Keda("worker"), "s0-redis")),
        ("no-metric", provider(ExternalProvider::Keda("worker"), "s0-other")),
        ("no-object", provider(ExternalProvider::Keda("other"), "s0-redis")),
        ("west", provider(ExternalProvider::Datadog, "lag")),
    ];
    let contexts: Vec<_> = members.iter().map(|(name, member)| lab.context(name, member)).collect();
    let server = lab.serve(&contexts, &["--on-failure=fail"]).await;
    let path =
        format!("{EXTERNAL}/namespaces/shop/s0-redis?labelSelector=scaledobject.keda.sh/name%3Dworker");
    let reply = server.get(&path).await;
    reply.assert_whole("5");
    assert_eq!(each(&reply, "/metricName"), json!(["s0-redis"]));
    server.get(&format!("{EXTERNAL}/namespaces/shop/lag")).await.assert_whole("5");
    for (refusal, cause) in [
        (Refusal::KedaScalerFails("s0-redis".into()), "encountered error"),
        (Refusal::DatadogStale, "is stale"),
        (Refusal::KedaNoScaledObject("worker".into()), "member east: its value is absent"),
    ] {
        members[0].1.fail("s0-redis", Fault::Refuse(refusal));
        server.get(&path).await.assert_status(503, cause);
    }
}

#[tokio::test]
async fn resource_metrics_name_their_member_in_either_version() {
    let lab = Lab::new();
    let east = lab.member(
        Adapter::default()
            .with_cpu("pods/web", "250000000n")
            .with_cpu("pods/db-0", "1")
            .with_cpu("nodes/n", "2"),
    );
    let west = lab
        .member(Adapter { resource_versions: vec!["v1"], ..Adapter::default().with_cpu("pods/db-0", "3") });
    let server = lab.serve(&[lab.context("east", &east), lab.context("west", &west)], &[]).await;
    let member = "/metadata/annotations/fleetmetrics.dev~1member";
    for base in [RESOURCE, "/apis/metrics.k8s.io/v1"] {
        for list in ["pods", "namespaces/shop/pods"] {
            let reply = server.get(&format!("{base}/{list}")).await;
            assert_eq!(format!("/apis/{}", reply.json()["apiVersion"].as_str().unwrap()), base);
            assert_eq!(each(&reply, member), json!(["east", "west", "east"]));
            assert_eq!(each(&reply, "/containers/0/usage/cpu"), json!(["1", "3", "250000000n"]));
        }
        let node = server.get(&format!("{base}/nodes/n")).await.json();
        let annotations =
            json!({"fleetmetrics.dev/member": "east", "resource.karmada.io/query-from-cluster": "east"});
        assert_eq!([&node["kind"], &node["usage"]["cpu"], &node["window"]], ["NodeMetrics", "2", "15.02s"]);
        assert_eq!(node["metadata"]["annotations"], annotations);
    }

    let pods = format!("{RESOURCE}/namespaces/shop/pods");
    server.get(&format!("{pods}/db-0")).await.assert_status(409, "east, west. Pick one with labelSelector=");
    let picked = server.get(&format!("{pods}/db-0?labelSelector=fleetmetrics.dev/member%3Dwest")).await;
    assert_eq!(picked.json().pointer(member), Some(&json!("west")));
    server.get(&format!("{pods}/nope")).await.assert_status(404, "\"nope\" not found");
    let selectors = "labelSelector=app%3Dweb&fieldSelector=metadata.name%3Dweb";
    let table = server.send("GET", &format!("{pods}?{selectors}"), &[TABLE]).await.json();
    assert_eq!(table["rows"].as_array().unwrap().len(), 1);
    assert_eq!(table["rows"][0]["cells"], json!(["web", "250m", "64Mi", "15.02s", "east"]));
    assert!(
        west.seen("/pods").last().unwrap().url.ends_with(&format!("/v1/namespaces/shop/pods?{selectors}"))
    );
    assert!(east.seen("/api/v1/").iter().all(|request| request.url.ends_with("/kube-system")));

    west.fail("/pods", Fault::unavailable());
    let held = server.get(&pods).await;
    assert!(held.warnings().contains("west is held"));
    assert_eq!(each(&held, "/metadata/annotations/fleetmetrics.dev~1state"), json!([null, "held", null]));
}

#[tokio::test]
async fn a_name_that_a_hub_below_has_twice_is_a_conflict_and_not_its_failure() {
    let lab = Lab::new();
    let [a, b] = ["pods/web", "pods/db-0"]
        .map(|own| lab.member(Adapter::default().with_cpu("pods/db-0", "1").with_cpu(own, "1")));
    let inner = lab.serve(&[lab.context("a", &a), lab.context("b", &b)], &[]).await;
    replace(&lab.pki.path("outer"), kubeconfig(&[lab.pki.admin_context("sub", &inner.url())]));
    let outer = Subject::start(&lab.pki, &["--member-kubeconfig", lab.pki.path("outer").to_str().unwrap()])
        .await
        .ready()
        .await;
    let pod = async |name| outer.get(&format!("{RESOURCE}/namespaces/shop/pods/{name}")).await;
    pod("db-0").await.assert_status(409, "sub/a, sub/b");
    assert_eq!(pod("web").await.json()["kind"], "PodMetrics");
    pod("nope").await.assert_status(404, "not found");
}

#[tokio::test]
async fn an_api_that_is_off_appears_nowhere_and_is_asked_of_no_member() {
    let lab = Lab::new();
    let east = lab.member(queue("30").with_external("queue", Value::Null, "5"));
    let server = lab.serve(&[lab.context("east", &east)], &["--apis=external"]).await;
    server.get(&format!("{EXTERNAL}/namespaces/shop/queue")).await.assert_whole("5");
    for path in [JOBS, V2, "/apis/custom.metrics.k8s.io", RESOURCE, "/openapi/v3/apis/metrics.k8s.io/v1"] {
        server.get(path).await.assert_status(404, "requested resource");
    }
    let aggregated = ("accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,*/*");
    for path in ["/apis", "/openapi/v2", "/openapi/v3", "/metrics", FLEET_MEMBERS] {
        let text = server.send("GET", path, &[aggregated]).await.text.replace("external.metrics.k8s.io", "");
        assert!(!text.contains("custom") && !text.contains("metrics.k8s.io"), "{path}");
    }
    assert!(east.seen("/apis/").iter().all(|request| request.url.starts_with(EXTERNAL)));
}

#[tokio::test]
async fn one_api_that_hangs_leaves_the_members_others_alone() {
    let lab = Lab::new();
    let east = lab.member(queue("30").with_cpu("nodes/n", "1"));
    east.fail("/apis/metrics.k8s.io", Fault::Hang);
    let server = lab.serve(&[lab.context("east", &east)], &["--member-timeout=1s"]).await;
    server.get(&format!("{RESOURCE}/nodes")).await.assert_status(503, "member east: timed out");
    server.get(JOBS).await.assert_whole("30");
}

#[tokio::test]
async fn fleetmembers_shows_every_entry_with_its_state_and_no_credential() {
    let lab = Lab::new();
    let (east, west) = (lab.member(queue("30").with_cpu("nodes/n", "1")), lab.member(queue("40")));
    west.fail("", Fault::Status(StatusCode::UNAUTHORIZED, format!("bad token {TOKEN}")));
    let mut unusable = lab.context("north", &east);
    unusable["user"] = json!({"tokenFile": "missing"});
    let labelled = extended(lab.context("east", &east), &json!({"labels": {"region": "eu"}}));
    let members =
        lab.set_members(&[labelled, lab.context("east-2", &east), unusable, lab.context("west", &west)]);
    replace(&lab.pki.path("more"), kubeconfig(&[lab.context("east", &west)]));
    let server =
        Subject::start(&lab.pki, &[&members, "--member-kubeconfig", lab.pki.path("more").to_str().unwrap()])
            .await
            .ready()
            .await;

    let all = server.get(FLEET_MEMBERS).await;
    assert_eq!(each(&all, "/status/state"), json!(["Ready", "Duplicate", "Refused", "Refused", "Failed"]));
    for (item, reason) in
        all.items()[1..].iter().zip(["duplicate of east", "name is taken", "missing", "answered 401"])
    {
        assert!(item["status"]["reason"].as_str().unwrap().contains(reason), "{item}");
    }
    assert!(!all.text.contains(TOKEN));
    let status = &server.get(&format!("{FLEET_MEMBERS}/east")).await.json()["status"];
    assert_eq!(
        status["apis"],
        json!([{"name": "custom", "version": "v1beta2"}, {"name": "resource", "version": "v1beta1"}])
    );
    assert!(
        status["latency"].is_string()
            && status["lastSuccessTime"].is_string()
            && status["source"] == "kubeconfig"
    );
    for (selector, want) in
        [("labelSelector=region%3Deu", "east"), ("fieldSelector=metadata.name%3Dwest", "west")]
    {
        assert_eq!(
            each(&server.get(&format!("{FLEET_MEMBERS}?{selector}")).await, "/metadata/name"),
            json!([want])
        );
    }
    server.get(&format!("{FLEET_MEMBERS}/nobody")).await.assert_status(404, "\"nobody\" not found");
}
