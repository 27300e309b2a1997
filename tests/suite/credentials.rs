//! The ways that kubeconfigs reach a member and log in to it.

use std::os::unix::fs::PermissionsExt;

use fleet_metrics::cluster::pki::Authority;
use fleet_metrics::server::tls::TlsOptions;
use fleet_metrics::sim::{Adapter, LocalPki, SimulatedMember};
use serde_json::{Value, json};

use crate::support::relay::{Greeting, Relay};
use crate::support::{JOBS, Lab, Pair, Subject, queue, replace, until};

const EXEC_VERSION: &str = "client.authentication.k8s.io/v1";

/// A `user` whose plugin is this shell script, which runs beside the kubeconfig.
fn plugin(lab: &Lab, name: &str, script: &str) -> Value {
    replace(&lab.pki.path(name), format!("#!/bin/sh\ncd \"$(dirname \"$0\")\"\n{script}\n"));
    std::fs::set_permissions(lab.pki.path(name), std::fs::Permissions::from_mode(0o700)).unwrap();
    json!({"exec": {"apiVersion": EXEC_VERSION, "command": format!("./{name}"), "provideClusterInfo": true}})
}

fn issue(lab: &Lab, status: &Value) {
    replace(
        &lab.pki.path("issued"),
        json!({"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}).to_string(),
    );
}

fn with_user(mut context: Value, user: Value) -> Value {
    context["user"] = user;
    context
}

fn last_authorization(member: &SimulatedMember) -> String {
    member.seen("queue_depth").last().unwrap().headers["authorization"].to_str().unwrap().into()
}

#[tokio::test]
async fn a_plugin_runs_once_and_again_after_a_401_or_expiry() {
    let lab = Lab::new();
    let east = lab.member(Adapter { token: Some("one".into()), ..queue("30") });
    issue(&lab, &json!({"token": "one"}));
    let user = plugin(&lab, "login", "echo \"$KUBERNETES_EXEC_INFO\" >>runs; cat issued");
    let server = lab.serve(&[with_user(lab.context("east", &east), user)], &[]).await;
    for _ in 0..3 {
        server.until_whole(JOBS, "30").await;
    }
    let only_run: Value =
        serde_json::from_str(&std::fs::read_to_string(lab.pki.path("runs")).unwrap()).unwrap();
    assert_eq!(
        (&only_run["spec"]["interactive"], &only_run["spec"]["cluster"]["server"]),
        (&json!(false), &json!(east.url()))
    );

    issue(&lab, &json!({"token": "two", "expirationTimestamp": "2020-01-01T00:00:00Z"}));
    east.edit(|adapter| adapter.token = Some("two".into()));
    server.get(JOBS).await.assert_whole("30");
    east.edit(|adapter| adapter.token = None);
    issue(&lab, &json!({"token": "three"}));
    server.until(JOBS, |_| last_authorization(&east) == "Bearer three").await;
}

#[tokio::test]
async fn a_plugin_may_give_a_client_certificate() {
    let Pair { lab, server: inner, .. } = &Pair::start(&[]).await;
    issue(
        lab,
        &json!({"clientCertificateData": lab.pki.admin.certificate, "clientKeyData": lab.pki.admin.key}),
    );
    let context = with_user(lab.pki.context("inner", &inner.url()), plugin(lab, "login", "cat issued"));
    replace(&lab.pki.path("outer"), fleet_metrics::sim::kubeconfig(&[context]));
    let outer =
        Subject::start(&lab.pki, &["--member-kubeconfig", lab.pki.path("outer").to_str().unwrap()]).await;
    outer.until_whole(JOBS, "70").await;
}

#[tokio::test]
async fn broken_plugins_cost_only_their_members_and_leave_no_process() {
    let lab = Lab::new();
    let (east, other) = (lab.member(queue("30")), lab.member(queue("1")));
    let missing = json!({"exec": {"apiVersion": EXEC_VERSION, "command": "no-such-plugin", "installHint": "Install it."}});
    let broken = [
        ("missing", missing),
        ("failing", plugin(&lab, "failing", "echo not logged in >&2; exit 3")),
        ("babbling", plugin(&lab, "babbling", "echo '{\"status\": \"top-secret\"}'")),
        ("hanging", plugin(&lab, "hanging", "sleep 600 & echo $! >child; wait")),
    ];
    let mut contexts = broken.map(|(name, user)| with_user(lab.context(name, &other), user)).to_vec();
    contexts.push(lab.context("east", &east));
    let server = lab.serve(&contexts, &["--member-timeout=1s"]).await;
    let causes = [
        "not found. Install it.",
        "exit status: 3",
        "no valid ExecCredential",
        "hanging is left out: timed out",
    ];
    server
        .until(JOBS, |reply| causes.iter().all(|cause| reply.warnings().contains(cause)))
        .await
        .assert_warned("30", &[]);
    assert!(server.log().contains("not logged in") && !server.log().contains("top-secret"));

    let child = std::fs::read_to_string(lab.pki.path("child")).unwrap();
    server.terminate();
    assert!(server.exit_status().await.success());
    let state = async || std::fs::read_to_string(format!("/proc/{}/stat", child.trim())).unwrap_or_default();
    until("the plugin's child to end", state, |stat| stat.is_empty() || stat.contains(") Z")).await;
}

#[tokio::test]
async fn a_token_file_is_read_again() {
    let lab = Lab::new();
    let east = lab.member(Adapter { token: Some("one".into()), ..queue("30") });
    replace(&lab.pki.path("token"), "one\n");
    let user = json!({"tokenFile": "token", "token": "stale", "as": "reader"});
    let server = lab.serve(&[with_user(lab.context("east", &east), user)], &[]).await;
    server.get(JOBS).await.assert_whole("30");
    assert_eq!(east.seen("queue_depth")[0].headers["impersonate-user"], "reader");
    east.edit(|adapter| adapter.token = None);
    replace(&lab.pki.path("token"), "two\r\n");
    server.until(JOBS, |_| last_authorization(&east) == "Bearer two").await;
}

#[tokio::test]
async fn members_are_reached_through_proxies_prefixes_and_other_names() {
    let lab = Lab::new();
    let named = lab.pki.authority.server(&["cluster.test"], LocalPki::LIFETIME).unwrap();
    let foreign = Authority::new("foreign", LocalPki::LIFETIME)
        .unwrap()
        .server(&["127.0.0.1"], LocalPki::LIFETIME)
        .unwrap();
    let start =
        |pair, value| SimulatedMember::start_with(pair, &TlsOptions::default(), queue(value)).unwrap();
    let (renamed, unverified) = (start(&named, "1"), start(&foreign, "2"));
    let gateway = lab.member(Adapter { prefix: "/k8s/clusters/c-1".into(), ..queue("4") });
    let proxied = ["8", "16"].map(|value| lab.member(queue(value)));
    let connect = Relay::start(proxied[0].address, Greeting::Connect).await;
    let socks = Relay::start(proxied[1].address, Greeting::Socks5).await;
    let with = |name, member, field: &str, value: Value| {
        let mut context = lab.context(name, member);
        context["cluster"][field] = value;
        context
    };
    let mut insecure = with("insecure", &unverified, "insecure-skip-tls-verify", true.into());
    insecure["cluster"]["certificate-authority"] = "".into();
    let contexts = [
        with("renamed", &renamed, "tls-server-name", "cluster.test".into()),
        insecure,
        with("gateway", &gateway, "server", format!("{}/k8s/clusters/c-1/", gateway.address).into()),
        with("connect", &proxied[0], "proxy-url", format!("http://ann:pw@{}", connect.address).into()),
        with("socks", &proxied[1], "proxy-url", format!("socks5://bob:pw@{}", socks.address).into()),
        lab.context("wrong-name", &renamed),
        with_user(lab.context("wrong-ca", &unverified), json!({"token": "another"})),
    ];
    let reply = lab.serve(&contexts, &[]).await.get(JOBS).await;
    reply.assert_warned(
        "31",
        &["wrong-name is left out", "not valid for name", "wrong-ca is left out", "UnknownIssuer"],
    );
    assert!(connect.heard.lock().contains("Proxy-Authorization: Basic YW5uOnB3"));
    assert!(socks.heard.lock().contains("bob"));
}
