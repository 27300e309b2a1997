//! Held answers and expectations that outlive a replica, under the rights that we ship.

use fleet_metrics::sim::{Adapter, Fault, Refusal, SimulatedMember};
use serde_json::{Value, json};

use super::control_plane::Cluster;
use super::fleet_metric::{fleet_metric, jobs_source, served};
use crate::absence::lost_series;
use crate::support::{FLEET_MEMBERS, JOBS, Lab, Subject, jobs, queue, until};

const SECRET: &str = "secret/fleet-metrics-held -n fleet-metrics";
const UP: &str = "fleet_metrics_sharing_up";

struct Installation {
    lab: Lab,
    hub: Cluster,
    members: String,
    _east: SimulatedMember,
    west: SimulatedMember,
}

impl Installation {
    async fn start() -> Self {
        let lab = Lab::new();
        let (east, west) = (lab.member(queue("30")), lab.member(queue("40")));
        // A second entry, which must count once even while neither can tell its UID.
        let again = lab.pki.context("west-2", &west.url().replace("127.0.0.1", "localhost"));
        let members = lab.set_members(&[lab.context("east", &east), lab.context("west", &west), again]);
        Self { hub: Cluster::hub(&lab).await, lab, members, _east: east, west }
    }

    async fn replica(&self) -> Subject {
        self.hub.serve(&self.lab, &[&self.members]).await
    }

    async fn data(&self) -> Value {
        self.hub.get("/api/v1/namespaces/fleet-metrics/secrets/fleet-metrics-held").await.json()["data"]
            .take()
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn a_standby_and_a_new_replica_hold_and_expect_what_another_saw() {
    let installation @ Installation { hub, west, .. } = &Installation::start().await;
    let (serving, standby) = (installation.replica().await, installation.replica().await);
    serving.get(JOBS).await.assert_whole("70");
    west.fail("", Fault::unavailable());
    serving.get(JOBS).await.assert_warned("70", &["west is held"]);
    let has_read = |bytes: &Option<f64>| *bytes > Some(0.0);
    until("the standby to read", async || standby.metric("fleet_metrics_held_bytes").await, has_read).await;
    assert_eq!(standby.metric("fleet_metrics_sharing_writes_total").await, Some(0.0));
    drop(serving);
    standby.get(JOBS).await.assert_warned("70", &["west is held"]);
    installation.replica().await.get(JOBS).await.assert_warned("70", &["west is held"]);
    west.fail("", Fault::Refuse(Refusal::TeleportNoCluster));
    installation.replica().await.get(JOBS).await.assert_warned("70", &["west is held", "gateway"]);
    standby.get(&JOBS.replace("default", "bank")).await.assert_warned("30", &["west is left out"]);

    west.heal();
    west.edit(|adapter: &mut Adapter| adapter.set("services/queue_depth", "jobs", "60"));
    hub.apply(&[fleet_metric("jobs", &[&jobs_source()])]).await;
    standby.until_whole(&served("jobs", "panic"), "90").await;
    standby.until_whole(&jobs("new=question"), "90").await;
    standby.stop().await;
    west.fail("queue_depth", lost_series());
    let restarted = installation.replica().await;
    for path in [jobs("new=question"), served("jobs", "stable")] {
        restarted.get(&path).await.assert_warned("90", &["west is held", "its value is absent"]);
    }
    restarted
        .get(&format!("{}?metricLabelSelector=fleetmetrics.dev/expect=none", served("jobs", "stable")))
        .await
        .assert_whole("30");
    assert_eq!(restarted.metric(UP).await, Some(1.0));

    // Another cluster that takes west's name does not get its window.
    west.heal();
    let (lab, idle) = (&installation.lab, installation.lab.member(Adapter::default()));
    restarted.until_whole(&served("jobs", "stable"), "90").await;
    lab.set_members(&[lab.context("old-west", west), lab.context("west", &idle)]);
    restarted.until_whole(&served("jobs", "stable"), "60").await;

    // Applying the manifests again must not wipe what is shared.
    hub.kubectl("apply -k apiservice").await;
    assert!(installation.data().await["memory.json.gz"].is_string());
    // Sharing must need no more than its own role, which is all that an installation without joined members has.
    hub.kubectl("delete rolebinding/fleet-metrics-secrets -n fleet-metrics").await;
    let can = async |action: &str| {
        let line = format!(
            "auth can-i -n fleet-metrics --as=system:serviceaccount:fleet-metrics:fleet-metrics {action}"
        );
        hub.kubectl_with(&line.split(' ').collect::<Vec<_>>(), "").await.is_ok()
    };
    until("the right to go", async || can("list secrets").await, |may| !may).await;
    assert!(can("patch secrets/fleet-metrics-held").await);
    for action in [
        "list secrets",
        "create secrets",
        "get secrets/fleet-metrics-tls",
        "patch secrets/fleet-metrics-members",
    ] {
        assert!(!can(action).await, "{action}");
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn an_unusable_secret_or_missing_rights_cost_one_log_line_and_no_answer() {
    let installation @ Installation { hub, west, .. } = &Installation::start().await;
    let fails_and_holds = async |replica: &Subject| {
        west.heal();
        replica.until_whole(JOBS, "70").await;
        west.fail("queue_depth", Fault::unavailable());
        replica.get(JOBS).await.assert_warned("70", &["west is held"]);
    };
    let lines = |replica: &Subject| replica.log().matches("held answers").count();

    hub.patch(SECRET, &json!({"stringData": {"format": "1", "memory.json.gz": "rubbish"}})).await;
    let (replica, damaged) = (installation.replica().await, installation.data().await);
    fails_and_holds(&replica).await;
    until("it to be mended", async || installation.data().await, |data| *data != damaged).await;
    assert!(lines(&replica) == 1 && replica.log().contains("it is damaged"), "{}", replica.log());
    replica.stop().await;

    hub.patch(SECRET, &json!({"stringData": {"format": "2"}})).await;
    let (replica, later) = (installation.replica().await, installation.data().await);
    replica.get(JOBS).await.assert_warned("30", &["west is left out"]);
    fails_and_holds(&replica).await;
    assert_eq!((lines(&replica), replica.metric(UP).await), (1, Some(0.0)));
    replica.stop().await;
    assert_eq!(installation.data().await, later);

    // As an installation that has the new image and its old roles.
    hub.kubectl("delete rolebinding/fleet-metrics-held secret/fleet-metrics-held -n fleet-metrics").await;
    let may_list = async || {
        let account = "--as=system:serviceaccount:fleet-metrics:fleet-metrics";
        hub.kubectl_with(
            &["auth", "can-i", "list", "secrets/fleet-metrics-held", "-nfleet-metrics", account],
            "",
        )
        .await
        .is_ok()
    };
    until("the right to go", may_list, |may| !may).await;
    let replica = installation.replica().await;
    fails_and_holds(&replica).await;
    let members = replica.get(FLEET_MEMBERS).await;
    assert!(
        members.warnings().contains("answered 403") && members.items()[0]["status"]["sharing"] == "failing",
        "{members:?}"
    );
    assert_eq!((lines(&replica), replica.metric(UP).await), (1, Some(0.0)));
    let alone = hub.serve(&installation.lab, &[&installation.members, "--share-held=false"]).await;
    assert_eq!((lines(&alone), alone.metric(UP).await), (0, None));
}
