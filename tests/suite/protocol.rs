//! Routes, discovery and errors.

use std::sync::Arc;

use fleet_metrics::server::tls::TlsOptions;
use fleet_metrics::sim::{Adapter, Fault, SimulatedMember};
use serde_json::{Value, json};

use crate::support::{JOBS, Lab, Pair, Reply, V1, V2, queue};

fn names(discovery: &Reply) -> Vec<String> {
    discovery.json()["resources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["name"].as_str().unwrap().into())
        .collect()
}

#[tokio::test]
async fn every_route_merges_in_both_versions_over_members_that_differ() {
    let lab = Lab::new();
    let member = |version, pod: &str, value: &str| {
        let adapter =
            Adapter { custom_versions: vec![version], ..Adapter::default() }.with("pods/rps", pod, "1");
        let metrics = ["pods/rps", "nodes/heat", "namespaces/users", "ingresses.networking.k8s.io/a|b"];
        lab.member(metrics.iter().fold(adapter, |adapter, metric| adapter.with(metric, "m", value)))
    };
    let (east, west) = (member("v1beta2", "z", "1500m"), member("v1beta1", "a", "0.25"));
    let bare = lab.member(Adapter { custom_versions: vec![], ..Adapter::default() });
    let contexts = [lab.context("east", &east), lab.context("west", &west), lab.context("bare", &bare)];
    let server = lab.serve(&contexts, &[]).await;
    for (version, name_field) in [(V1, "/metricName"), (V2, "/metric/name")] {
        for (route, want) in [
            ("namespaces/shop/pods/%2A/rps", "1 1750m 1"),
            ("namespaces/shop/pods/m/rps", "1750m"),
            ("nodes/*/heat", "1750m"),
            ("nodes/m/heat", "1750m"),
            ("namespaces/m/metrics/users", "1750m"),
            ("namespaces/*/metrics/users", "1750m"),
            ("namespaces/shop/ingresses.networking.k8s.io/m/a%7Cb", "1750m"),
        ] {
            let reply = server.get(&format!("{version}/{route}")).await;
            reply.assert_whole(want);
            assert_eq!(format!("/apis/{}", reply.json()["apiVersion"].as_str().unwrap()), version);
            assert!(reply.items().iter().all(|item| item.pointer(name_field).is_some()), "{reply:?}");
        }
    }
    assert!(bare.seen("rps").is_empty());
}

#[tokio::test]
async fn a_query_is_one_call_on_a_kept_connection_with_none_of_the_callers_headers() {
    let lab = Lab::new();
    let modern = lab.member(queue("30"));
    let only_http1 = TlsOptions { only_http1: true, ..TlsOptions::default() };
    let old = SimulatedMember::start_with(&lab.pki.serving, &only_http1, queue("40")).unwrap();
    let server = lab.serve(&[lab.context("modern", &modern), lab.context("old", &old)], &[]).await;
    let path = JOBS.replace("jobs", "*")
        + "?labelSelector=app%3Dweb&metricLabelSelector=fleetmetrics.dev/merge%3Dsum,verb";
    for _ in 0..20 {
        server.send("GET", &path, &[("x-remote-user", "ann"), ("cookie", "a=b")]).await.assert_whole("70");
    }
    for (member, version, most_connections) in
        [(&modern, http::Version::HTTP_2, 1), (&old, http::Version::HTTP_11, 5)]
    {
        let seen = member.seen("queue_depth");
        assert_eq!(seen.len(), 20);
        assert!(seen.iter().all(|request| request.version == version));
        assert!(seen[0].url.ends_with("/queue_depth?labelSelector=app%3Dweb&metricLabelSelector=verb"));
        let mut headers: Vec<_> =
            seen[0].headers.keys().map(http::HeaderName::as_str).filter(|n| *n != "host").collect();
        headers.sort_unstable();
        assert_eq!(headers, ["accept", "accept-encoding", "authorization", "fleetmetrics-via", "user-agent"]);
        let connections = seen.iter().map(|request| Arc::as_ptr(request.connection.as_ref().unwrap()));
        assert!(connections.collect::<std::collections::HashSet<_>>().len() <= most_connections);
    }
}

#[tokio::test]
async fn every_error_is_a_status() {
    let Pair { server, east, .. } = &Pair::start(&[]).await;
    for (path, code, text) in [
        (JOBS.replace("queue_depth", "nope"), 404, "the server could not find the metric nope for services"),
        (JOBS.replace("v1beta2", "v9"), 404, "could not find the requested resource"),
        ("/".into(), 404, "could not find"),
        ("/apis/other.example".into(), 404, "could not find"),
        ("/readyz/nope".into(), 404, "could not find"),
        (JOBS.replace("jobs", "..%2F..%2Fsecrets"), 400, "\"..\""),
        (format!("{JOBS}?metricLabelSelector=a%3D%3D%3Db"), 400, "metricLabelSelector"),
        (format!("{JOBS}?timeout=soon"), 400, "timeout"),
    ] {
        server.get(&path).await.assert_status(code, text);
    }
    server.send("DELETE", JOBS, &[]).await.assert_status(405, "GET");
    server.send("GET", JOBS, &[("accept", "text/html")]).await.assert_status(406, "application/json");
    assert!(east.seen("secrets").is_empty());
}

#[tokio::test]
async fn discovery_is_the_sorted_union_and_outlasts_its_members() {
    let lab = Lab::new();
    let (east, west) = (lab.member(Adapter::default()), lab.member(Adapter::default()));
    let server = lab
        .serve(&[lab.context("east", &east), lab.context("west", &west)], &["--discovery-interval=1s"])
        .await;
    assert_eq!(names(&server.get(V2).await), ["placeholders.fleetmetrics.dev/none"]);
    let aggregated = ("accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList");
    let tag = server.send("GET", "/apis", &[aggregated]).await.headers["etag"].to_str().unwrap().to_owned();
    assert_eq!(server.send("GET", "/apis", &[aggregated, ("if-none-match", &tag)]).await.code, 304);

    east.edit(|adapter| *adapter = adapter.clone().with("pods/b", "x", "1").with("nodes/heat", "x", "1"));
    west.edit(|adapter| {
        *adapter = adapter.clone().with("pods/b", "x", "1").with("pods/a", "x", "1").with("junk", "x", "1");
    });
    let want = ["nodes/heat", "pods/a", "pods/b"];
    server.until(V1, |reply| names(reply) == want).await;
    let reply = server.send("GET", "/apis", &[aggregated, ("if-none-match", &tag)]).await;
    assert_eq!(reply.headers["content-type"], aggregated.1);
    let resources = reply.items()[0]["versions"][0]["resources"].as_array().unwrap().clone();
    let summary = resources
        .iter()
        .map(|r| json!([r["resource"], r["scope"], r["subresources"].as_array().unwrap().len()]));
    assert_eq!(summary.collect::<Value>(), json!([["nodes", "Cluster", 1], ["pods", "Namespaced", 2]]));

    west.fail("", Fault::unavailable());
    server.until_metric("fleet_metrics_member_up{member=\"west\"}", Some(0.0)).await;
    assert_eq!(names(&server.get(V2).await), want);
    assert_eq!(
        server.get("/readyz?verbose").await.text,
        "[+]ping ok\n[+]members ok\n[+]shutdown ok\nreadyz check passed\n"
    );
}

#[tokio::test]
async fn the_group_openapi_and_version_describe_the_server() {
    let Pair { server, .. } = &Pair::start(&[]).await;
    let group = server.get("/apis/custom.metrics.k8s.io").await.json();
    assert_eq!(
        (&group["preferredVersion"]["version"], &group["versions"][1]["version"]),
        (&json!("v1beta2"), &json!("v1beta1"))
    );
    assert_eq!(server.get("/apis").await.json()["groups"][0]["versions"], group["versions"]);
    assert_eq!(server.get("/version").await.json()["gitVersion"], concat!("v", env!("CARGO_PKG_VERSION")));
    let index = server.get("/openapi/v3").await.json();
    let urls = index["paths"]
        .as_object()
        .unwrap()
        .values()
        .map(|entry| entry["serverRelativeURL"].as_str().unwrap());
    for url in urls.chain(["/openapi/v2"]) {
        let reply = server.get(url).await;
        let references: Vec<_> =
            reply.text.split("\"$ref\":\"#").skip(1).filter_map(|r| r.split('"').next()).collect();
        assert!(
            !references.is_empty() && references.iter().all(|to| reply.json().pointer(to).is_some()),
            "{url}"
        );
    }
}
