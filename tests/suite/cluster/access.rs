//! Authentication and authorization, delegated to a real hub.

use fleet_metrics::cluster::pki::Authority;
use fleet_metrics::sim::LocalPki;
use serde_json::json;

use super::control_plane::Cluster;
use crate::support::relay::{Greeting, Relay};
use crate::support::{JOBS, Lab, V2, queue, replace, send, until};

const CONFIGMAP: &str = "configmap extension-apiserver-authentication -n kube-system";

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn each_way_of_authenticating_gets_exactly_its_rights() {
    let lab = Lab::new();
    let (east, hub) = (lab.member(queue("30")), Cluster::hub(&lab).await);
    hub.kubectl("create serviceaccount reader").await;
    hub.kubectl("create rolebinding read --clusterrole=fleet-metrics-reader --serviceaccount=default:reader --group=team").await;
    let token = format!("bearer {}", hub.kubectl("create token reader").await.trim());
    let server = hub.serve(&lab, &[&lab.set_members(&[lab.context("east", &east)])]).await;

    let foreign = Authority::new("foreign", LocalPki::LIFETIME).unwrap();
    let caller = |authority: &Authority, name, group| {
        lab.pki
            .client(server.address, Some(&authority.client(name, group, LocalPki::LIFETIME).unwrap()))
            .unwrap()
    };
    let nobody = lab.pki.client(server.address, None).unwrap();
    let proxy = lab.pki.client(server.address, Some(&hub.proxy_client)).unwrap();
    let stranger = caller(&foreign, "front-proxy", None);
    let elsewhere = JOBS.replace("default", "shop");
    let (bearer, root) =
        ([("authorization", token.as_str())], [("x-remote-user", "x"), ("x-remote-group", "system:masters")]);
    for (case, client, path, headers, code) in [
        ("anonymous probe", &nobody, "/healthz", &[][..], 200),
        ("anonymous discovery", &nobody, V2, &[], 403),
        ("unknown token", &nobody, JOBS, &[("authorization", "Bearer nope")], 401),
        ("token", &nobody, JOBS, &bearer, 200),
        ("token elsewhere", &nobody, &elsewhere, &bearer, 403),
        ("token with an unknown certificate", &stranger, JOBS, &bearer, 200),
        ("certificate in the group", &caller(&lab.pki.authority, "ann", Some("team")), JOBS, &[], 200),
        ("client CA posing as the proxy", &caller(&lab.pki.authority, "front-proxy", None), JOBS, &root, 403),
        (
            "proxy CA posing as a client",
            &caller(&hub.proxy_authority, "x", Some("system:masters")),
            JOBS,
            &root,
            401,
        ),
        ("unknown CA posing as the proxy", &stranger, JOBS, &root, 401),
        ("proxy for a group", &proxy, JOBS, &[("x-remote-user", "ann"), ("x-remote-group", "team")], 200),
        ("proxy for a comma", &proxy, JOBS, &[("x-remote-user", "ann"), ("x-remote-group", "x,team")], 403),
        ("proxy without groups", &proxy, V2, &[("x-remote-user", "system:aggregator")], 200),
        ("proxy for nobody", &proxy, JOBS, &[], 401),
    ] {
        let reply = send(client, "GET", path, headers).await.unwrap();
        assert_eq!(reply.code, code, "{case}: {reply:?}");
    }

    // The hub puts its own CA back beside ours, so this adds one.
    hub.patch(CONFIGMAP, &json!({"data": {"requestheader-client-ca-file": foreign.pair().certificate}}))
        .await;
    until(
        "the new CA",
        async || send(&stranger, "GET", JOBS, &root).await.unwrap(),
        |reply| reply.code == 200,
    )
    .await;
    hub.kubectl("delete rolebinding read").await;
    until(
        "the right to lapse",
        async || send(&nobody, "GET", JOBS, &bearer).await.unwrap(),
        |reply| reply.code == 403,
    )
    .await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn without_the_hub_cached_decisions_hold_and_new_callers_are_refused() {
    let lab = Lab::new();
    let (east, hub) = (lab.member(queue("30")), Cluster::hub(&lab).await);
    hub.kubectl("create rolebinding read --clusterrole=fleet-metrics-reader --group=team").await;
    let relay = Relay::start(hub.address, Greeting::None).await;
    let account = std::fs::read_to_string(hub.path("account")).unwrap();
    replace(&hub.path("account"), account.replace(&hub.address.to_string(), &relay.address.to_string()));
    let members = lab.set_members(&[lab.context("east", &east)]);
    let server = hub.serve(&lab, &[&members, "--authorization-webhook-cache-authorized-ttl=10m"]).await;
    let ask_as = async |name| {
        let identity = lab.pki.authority.client(name, Some("team"), LocalPki::LIFETIME).unwrap();
        send(&lab.pki.client(server.address, Some(&identity)).unwrap(), "GET", JOBS, &[]).await.unwrap()
    };
    ask_as("ann").await.assert_whole("30");

    drop(relay);
    ask_as("ann").await.assert_whole("30");
    ask_as("bob").await.assert_status(500, "cannot ask the hub");
    let nobody = lab.pki.client(server.address, None).unwrap();
    assert_eq!(send(&nobody, "GET", JOBS, &[("authorization", "Bearer x")]).await.unwrap().code, 401);
    assert_eq!(send(&nobody, "GET", "/readyz", &[]).await.unwrap().code, 200);
}
