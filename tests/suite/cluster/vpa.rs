//! VPAs in real members, under the roles in `apiservice/`.

use serde_json::{Value, json};

use super::control_plane::Cluster;
use super::fleet_metric::STATUS_WRITES;
use super::fleet_pod_autoscaler::{OBJECTS, condition, fleet_pod_autoscaler, target};
use super::leader::{LEADER, QUICK};
use crate::support::{Lab, extended, until};

const VPAS: &str = "/apis/autoscaling.k8s.io/v1/namespaces/default/verticalpodautoscalers";
const CRD: &str = "verticalpodautoscalers.autoscaling.k8s.io";

fn with_vpa(name: &str) -> Value {
    let members = json!({"matchExpressions": [{"key": "fleetmetrics.dev/member", "operator": "In", "values": ["east", "west"]}]});
    fleet_pod_autoscaler(name, &json!({"memberSelector": members, "vpa": {"targetRef": target()}}))
}

fn least_cpu(cpu: &str) -> Value {
    json!({"resourcePolicy": {"containerPolicies": [{"containerName": "main", "minAllowed": {"cpu": cpu}}]}})
}

impl Cluster {
    async fn install_vpa(&self) {
        self.install_crd("vpa-v1-crd-gen.yaml", CRD, "v1", "VerticalPodAutoscaler").await;
    }

    async fn until_vpa_ready(&self, name: &str, reason: impl Into<Value>) -> Value {
        let reason = reason.into();
        let has_reason = |object: Value| {
            condition(&object["status"], "VPAReady")["reason"] == reason
                && object["status"]["observedGeneration"] == object["metadata"]["generation"]
        };
        self.until(&format!("{OBJECTS}/{name}"), |reply| has_reason(reply.json())).await.json()["status"]
            .take()
    }

    async fn vpa_spec(&self, name: &str) -> Value {
        self.get(&format!("{VPAS}/{name}")).await.json()["spec"].take()
    }

    async fn until_vpas(&self, names: &[&str]) {
        self.until(VPAS, |reply| {
            reply.code == 200 && reply.items().iter().map(|vpa| &vpa["metadata"]["name"]).eq(names)
        })
        .await;
    }

    async fn vpa_patches(&self) -> u64 {
        let series = "apiserver_request_total{";
        self.metric(&[
            series,
            "\"verticalpodautoscalers\"",
            "verb=\"PATCH\"",
            "dry_run=\"\"",
            "subresource=\"\"",
        ])
        .await
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn a_vpa_is_kept_without_loops_and_anothers_is_left_alone() {
    let lab = Lab::new();
    let hub = Cluster::hub(&lab).await;
    let members = lab.set_members(&[hub.join(&lab, "east", &["autoscaler", "vpa"]).await]);
    let server = hub.serve(&lab, &[&members, "--allow-vpa"]).await;
    for bad in [
        json!({}),
        json!({"targetRef": target(), "updatePolicy": {"updateMode": "Sometimes"}}),
        json!({"targetRef": target(), "resourcePolicy": least_cpu("lots")["resourcePolicy"]}),
    ] {
        let object = fleet_pod_autoscaler("bad", &json!({"vpa": bad})).to_string();
        assert!(
            hub.kubectl_with(&["apply", "-f", "-"], &object).await.unwrap_err().contains("spec.vpa"),
            "{object}"
        );
    }

    hub.apply(&[with_vpa("web")]).await;
    assert_eq!(hub.until_vpa_ready("web", "CRDNotInstalled").await["members"][0]["vpa"]["action"], "Wait");
    hub.install_vpa().await;
    hub.until_vpa_ready("web", "InSync").await;
    assert_eq!(
        hub.vpa_spec("web").await,
        json!({"targetRef": target(), "updatePolicy": {"updateMode": "Off"}})
    );

    // An older CRD, which prunes what it does not know.
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let policy = json!({"type": "object", "properties": {"updateMode": {"type": "string"}}});
    let spec = json!({"type": "object", "properties": {"targetRef": open, "resourcePolicy": open, "recommenders": open, "updatePolicy": policy}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": open}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    hub.patch(&format!("crd/{CRD}"), &json!({"spec": {"versions": [version]}})).await;
    let mut newer = least_cpu("0.5");
    newer["updatePolicy"] = json!({"minReplicas": 3});
    hub.patch("fpa/web", &json!({"spec": {"vpa": newer}})).await;
    let status = hub.until_vpa_ready("web", "InSync").await;
    assert!(status["members"][0]["vpa"]["message"].as_str().unwrap().contains("drops"), "{status}");

    let (vpa, patches) = (format!("{CRD}/web"), hub.vpa_patches().await);
    let mut theirs = least_cpu("500m");
    theirs["recommenders"] = json!([{"name": "theirs"}]);
    hub.patch(&vpa, &json!({"spec": theirs})).await;
    let advice =
        |cpu: Value| json!({"containerRecommendations": [{"containerName": "main", "target": {"cpu": cpu}}]});
    let writes = server.metric(STATUS_WRITES).await;
    hub.patch(
        &format!("{vpa} --subresource=status"),
        &json!({"status": {"recommendation": advice(json!(2))}}),
    )
    .await;
    let shows_advice =
        |object: Value| object["status"]["members"][0]["vpa"]["recommendation"] == advice(json!("2"));
    hub.until(&format!("{OBJECTS}/web"), |reply| shows_advice(reply.json())).await;
    assert_eq!(hub.vpa_patches().await, patches + 1, "the only patch since is the test's own");
    assert_eq!(server.metric(STATUS_WRITES).await, writes.map(|writes| writes + 1.0));

    hub.patch(&vpa, &json!({"spec": {"targetRef": {"name": "db"}}})).await;
    let spec = until(
        "the drift to be undone",
        async || hub.vpa_spec("web").await,
        |spec| spec["targetRef"] == target(),
    )
    .await;
    assert_eq!(
        [&spec["recommenders"], &spec["resourcePolicy"]],
        [&theirs["recommenders"], &theirs["resourcePolicy"]]
    );
    hub.patch("fpa/web", &json!({"spec": {"vpa": {"resourcePolicy": null}}})).await;
    hub.until_vpa_ready("web", "InSync").await;
    assert_eq!(hub.vpa_spec("web").await["resourcePolicy"], Value::Null);

    hub.apply(&[json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "spec": {"targetRef": {"name": "db"}},
                       "metadata": {"name": "theirs", "labels": {"fleetmetrics.dev/installation": "another"}}})]).await;
    let before = hub.get(&format!("{VPAS}/theirs")).await.json();
    hub.apply(&[with_vpa("theirs")]).await;
    hub.until_vpa_ready("theirs", "Conflict").await;
    hub.until("/api/v1/namespaces/default/events?fieldSelector=reason=VPAConflict", |reply| {
        reply.text.contains("member east")
    })
    .await;
    hub.kubectl("delete fpa theirs").await;
    hub.patch("fpa/web", &json!({"spec": {"vpa": null}})).await;
    hub.until_vpa_ready("web", Value::Null).await;
    hub.until_vpas(&["theirs"]).await;
    assert_eq!(hub.get(&format!("{VPAS}/theirs")).await.json(), before);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn a_new_leader_finishes_the_work_and_sweeps_a_member_that_was_away() {
    let lab = Lab::new();
    let (hub, mut west) = tokio::join!(Cluster::hub(&lab), Cluster::start(&lab.pki));
    tokio::join!(hub.install_vpa(), west.install_vpa());
    let roles = ["autoscaler", "vpa"];
    // Nothing tells that "twin" is the same cluster as "east", and its sweep must spare what east is selected for.
    let twin = extended(hub.join(&lab, "twin", &roles).await, &json!({"distinct": true}));
    let members =
        lab.set_members(&[hub.join(&lab, "east", &roles).await, twin, west.join(&lab, "west", &roles).await]);
    let flags = [&[&members, "--allow-vpa"], &QUICK[..]].concat();
    let first = hub.serve(&lab, &flags).await;
    first.until_metric(LEADER, Some(1.0)).await;
    let second = hub.serve(&lab, &flags).await;
    hub.apply(&["deleted", "deselected", "kept"].map(with_vpa)).await;
    west.until_vpas(&["deleted", "deselected", "kept"]).await;
    hub.until_vpas(&["deleted", "deselected", "kept"]).await;

    let uid = async || hub.get(&format!("{VPAS}/kept")).await.json()["metadata"]["uid"].take();
    let before = uid().await;

    west.outage(async || {
        hub.kubectl("delete fpa deleted").await;
        hub.patch(
            "fpa/deselected",
            &json!({"spec": {"memberSelector": {"matchLabels": {"fleetmetrics.dev/member": "east"}}}}),
        )
        .await;
        hub.apply(&[with_vpa("new")]).await;
        hub.until_vpas(&["deselected", "kept", "new"]).await;
        hub.until_vpa_ready("new", "ReadFailed").await;
        assert_eq!(second.metric(STATUS_WRITES).await, Some(0.0));
        drop(first);
    })
    .await;
    west.until_vpas(&["kept", "new"]).await;
    hub.until_vpa_ready("new", "InSync").await;

    // A replica that cannot list the objects does not take them for deleted.
    drop(second);
    let rules =
        hub.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/fleet-metrics").await.json()["rules"].take();
    let without: Value =
        serde_json::from_str(&rules.to_string().replace("fleetpodautoscalers", "others")).unwrap();
    hub.patch("clusterrole/fleet-metrics", &json!({"rules": without})).await;
    let third = hub.serve(&lab, &[&members, "--allow-vpa", "--leader-elect=false"]).await;
    let passes = "controller_runtime_reconcile_total{controller=\"vpa-sweep\",result=\"requeue_after\"}";
    until("a sweep of each member", async || third.metric(passes).await, |passes| *passes >= Some(3.0)).await;
    hub.kubectl("delete fpa new").await;
    west.until_vpas(&["kept", "new"]).await;
    hub.patch("clusterrole/fleet-metrics", &json!({"rules": rules})).await;
    west.until_vpas(&["kept"]).await;
    assert_eq!(uid().await, before);
}
