//! Leader election between processes.

use serde_json::json;

use super::control_plane::Cluster;
use super::fleet_metric::{OBJECTS, STATUS_WRITES, fleet_metric, jobs_source, served};
use crate::support::relay::{Greeting, Relay};
use crate::support::{Lab, Subject, queue, replace, until};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/fleet-metrics/leases/fleet-metrics";
pub const LEADER: &str = "fleet_metrics_leader";
pub const QUICK: [&str; 3] = [
    "--leader-elect-lease-duration=5s",
    "--leader-elect-renew-deadline=4s",
    "--leader-elect-retry-period=250ms",
];

async fn writes(replica: &Subject) -> f64 {
    replica.metric(STATUS_WRITES).await.unwrap()
}

/// The API server's own count, so that no write can go uncounted.
async fn writes_received(hub: &Cluster) -> u64 {
    hub.metric(&["apiserver_request_total{", "resource=\"fleetmetrics\"", "subresource=\"status\""]).await
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn only_the_leader_writes_through_a_cut_a_kill_and_a_shutdown() {
    let lab = Lab::new();
    let (east, hub) = (lab.member(queue("30")), Cluster::hub(&lab).await);
    let members = lab.set_members(&[lab.context("east", &east)]);
    let start = async |flags: &[&str]| {
        hub.serve(&lab, &[&[members.as_str(), "--expect=none"], &QUICK[..], flags].concat()).await
    };
    let has_value = |has: bool| {
        east.edit(|adapter| {
            *adapter = if has { queue("30") } else { fleet_metrics::sim::Adapter::default() }
        });
    };
    let jobs = format!("{OBJECTS}/jobs");

    let relay = Relay::start(hub.address, Greeting::None).await;
    let account = std::fs::read_to_string(hub.path("account")).unwrap();
    replace(&hub.path("relayed"), account.replace(&hub.address.to_string(), &relay.address.to_string()));
    let first = start(&["--kubeconfig", hub.path("relayed").to_str().unwrap()]).await;
    first.until_metric(LEADER, Some(1.0)).await;
    let second = start(&[]).await;
    hub.apply(&[fleet_metric("jobs", &[&jobs_source()])]).await;
    hub.until_reason(&jobs, "Collecting").await;
    second.until_whole(&served("jobs", "stable"), "30").await;
    let counts = async || {
        [
            writes(&first).await.to_string(),
            writes(&second).await.to_string(),
            writes_received(&hub).await.to_string(),
        ]
    };
    until("the writes to be the leader's", counts, |[first, second, all]| first == all && second == "0")
        .await;

    drop(relay);
    second.until_metric(LEADER, Some(1.0)).await;
    assert_eq!(first.metric(LEADER).await, Some(0.0), "the old leader must stop before a new one starts");
    first.get(&served("jobs", "stable")).await.assert_whole("30");
    let before = first.metric(STATUS_WRITES).await;
    has_value(false);
    hub.until_reason(&jobs, "NoData").await;
    first.until(&served("jobs", "stable"), |reply| reply.code == 404).await;
    assert_eq!(first.metric(STATUS_WRITES).await, before);

    // Its Lease would outlast the test, so only a release can let the next replica in.
    let third = start(&["--leader-elect-lease-duration=1h"]).await;
    drop(second);
    has_value(true);
    hub.until_reason(&jobs, "Collecting").await;
    assert!(writes(&third).await > 0.0);

    let fourth = start(&[]).await;
    assert_eq!(fourth.metric(LEADER).await, Some(0.0));
    third.terminate();
    assert!(third.exit_status().await.success());
    fourth.until_metric(LEADER, Some(1.0)).await;
    assert_eq!(hub.get(LEASE).await.json()["spec"]["leaseTransitions"], json!(3));
}
