//! Held answers and expectations that outlive a replica, under the rights that we ship.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use fleet_metrics::sim::{Adapter, Fault, Refusal, SimulatedMember};
use serde_json::{Value, json};

use super::autoscaling::queue_metric;
use super::control_plane::Cluster;
use super::fleet_metric::{fleet_metric, jobs_source, served};
use crate::absence::lost_series;
use crate::support::{FLEET_MEMBERS, JOBS, Lab, Subject, jobs, queue, run, until};

const SECRET: &str = "secret/fleet-metrics-held -n fleet-metrics";
const UP: &str = "fleet_metrics_sharing_up";

struct Installation {
    lab: Lab,
    hub: Cluster,
    members: String,
    east: SimulatedMember,
    west: SimulatedMember,
}

impl Installation {
    async fn start() -> Self {
        let lab = Lab::new();
        let (east, west) = (lab.member(queue("30")), lab.member(queue("40")));
        // A second entry, which must count once even while neither can tell its UID.
        let again = lab.pki.context("west-2", &west.url().replace("127.0.0.1", "localhost"));
        let members = lab.set_members(&[lab.context("east", &east), lab.context("west", &west), again]);
        Self { hub: Cluster::hub(&lab).await, lab, members, east, west }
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

    // Someone has removed the right to the Secret.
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

impl Installation {
    /// Makes every stored answer and history look as if its value were older, by this much.
    async fn age_stored_values(&self, by: Duration) {
        let packed = BASE64_STANDARD.decode(self.data().await["memory.json.gz"].as_str().unwrap()).unwrap();
        let mut document: Value = serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap();
        for member_query in document["questions"].as_array_mut().unwrap() {
            for (list, time) in [("answers", "at"), ("histories", "valueAt")] {
                for stored in member_query[list].as_array_mut().unwrap() {
                    stored[1][time] = (stored[1][time].as_u64().unwrap() - 1000 * by.as_secs()).into();
                }
            }
        }
        let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        serde_json::to_writer(&mut encoder, &document).unwrap();
        let packed = BASE64_STANDARD.encode(encoder.finish().unwrap());
        self.hub.patch(SECRET, &json!({"data": {"memory.json.gz": packed}})).await;
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn a_hold_of_days_keeps_an_hpas_replicas_and_is_told_everywhere_with_its_age() {
    let mut installation = Installation::start().await;
    installation.hub.run_only("horizontal-pod-autoscaler-controller");
    let Installation { lab, hub, east, west, .. } = &installation;
    let of_pods = json!({"pods": {"selector": {}, "metric": "busy"}});
    for (member, pod) in [(east, "a"), (west, "b")] {
        member.edit(|adapter| adapter.set("pods/busy", pod, "2"));
    }
    hub.apply(&[fleet_metric("busy", &[&of_pods, &json!({"interval": "1s"})])]).await;
    let (first, busy) = (installation.replica().await, served("busy", "stable"));
    first.until_whole(JOBS, "70").await;
    first.until_whole(&busy, "4").await;
    west.fail("/namespaces/default/", Fault::unavailable());
    first.get(JOBS).await.assert_warned("70", &["west is held"]);
    first.until(&busy, |reply| reply.warnings().contains("west is held")).await;
    first.stop().await;
    installation.age_stored_values(Duration::from_hours(3 * 24)).await;

    let server = installation.replica().await;
    hub.register(lab, &server).await;
    hub.autoscale("worker", &queue_metric(&json!({}))).await;
    hub.until_replicas("worker", 7).await;
    let advice =
        "member west has been held for 3d. To end that, mend it, remove it (fleet-metrics leave west)";
    server.get(&busy).await.assert_warned("4", &[advice]);
    server.get(&jobs("fleetmetrics.dev/merge=max")).await.assert_warned("30", &["west is left out"]);
    until("the Event", async || hub.kubectl("describe hpa worker").await, |text| text.contains(advice)).await;
    let kubeconfig = format!("--kubeconfig={}", hub.path("kubeconfig").display());
    let explained = run(&["explain", "hpa/worker", &kubeconfig]).await.unwrap();
    let listed = hub.kubectl("get fleetmembers west").await;
    assert!(
        explained.contains(advice) && listed.contains(advice) && listed.contains(" 3d "),
        "{explained}{listed}"
    );
    let age = r#"fleet_metrics_member_held_age_seconds{member="west"}"#;
    assert!(server.metric(age).await >= Some(3.0 * 86400.0));

    west.heal();
    server.until_metric(age, Some(0.0)).await;
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn what_tells_clusters_apart_without_a_uid_is_read_from_a_real_one_and_outlives_a_replica() {
    let Installation { lab, hub, east, west, .. } = &Installation::start().await;
    for member in [east, west] {
        member.edit(|adapter| (adapter.uid, adapter.signing_key) = (None, Some("shared".into())));
    }
    hub.kubectl("create serviceaccount nobody").await;
    let real = hub.context_as(&lab.pki, "real", "default", "nobody").await;
    let mut again = lab.pki.context("real-2", &hub.url().replace("127.0.0.1", "localhost"));
    again["user"] = real["user"].clone();
    let members = lab.set_members(&[lab.context("east", east), lab.context("west", west), real, again]);
    let (first, ours) = (hub.serve(lab, &[&members]).await, jobs("fleetmetrics.dev/member in (east,west)"));
    first.until_member_reason("real-2", "a duplicate of real, so the two count once; that is presumed since they have the same signing keys").await;
    first.until_whole(&ours, "70").await;
    first.stop().await;
    west.fail("", Fault::unavailable());
    hub.serve(lab, &[&members]).await.get(&ours).await.assert_warned("70", &["west is held"]);
}
