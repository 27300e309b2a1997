//! FleetPodAutoscaler's counts, from real member API servers and under the roles in `apiservice/`.

use fleet_metrics::sim::Fault;
use serde_json::{Value, json};

use super::control_plane::Cluster;
use crate::support::{Lab, assert_rows, extended, queue, until};

pub const OBJECTS: &str = "/apis/fleetmetrics.dev/v1alpha1/namespaces/default/fleetpodautoscalers";

pub fn fleet_pod_autoscaler(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetPodAutoscaler", "metadata": {"name": name}, "spec": spec})
}

pub fn target() -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"})
}

pub fn condition(status: &Value, kind: &str) -> Value {
    status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .find(|c| c["type"] == kind)
        .cloned()
        .unwrap_or_default()
}

impl Cluster {
    /// Makes it a member with these optional roles, and gives the context for that.
    pub async fn join(&self, lab: &Lab, name: &str, roles: &[&str]) -> Value {
        self.kubectl("apply -f apiservice/member").await;
        for role in roles {
            self.kubectl(&format!("apply -f apiservice/member/optional/{role}-rbac.yaml")).await;
        }
        self.context_as(&lab.pki, name, "fleet-metrics-member", "hub").await
    }

    /// Waits for desired, actual and terminating, and `Ready`'s reason. Returns the status.
    pub async fn until_counts(&self, path: &str, wanted: Value) -> Value {
        let summary = |status: &Value| {
            let reason = &condition(status, "Ready")["reason"];
            json!([status["desiredScale"], status["actualScale"], status["replicasTerminating"], reason])
        };
        self.until(path, |reply| summary(&reply.json()["status"]) == wanted).await.json()["status"].take()
    }

    /// With no kubelet, a finalizer keeps a deleted pod as it is.
    pub async fn terminating_pod(&self, name: &str, labels: &Value, phase: &str) {
        let metadata = json!({"name": name, "labels": labels, "finalizers": ["example.com/keep"]});
        let spec = json!({"containers": [{"name": "main", "image": "none"}]});
        self.apply(&[json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})]).await;
        self.patch(&format!("pod/{name} --subresource=status"), &json!({"status": {"phase": phase}})).await;
        self.kubectl(&format!("delete pod {name} --wait=false")).await;
    }

    pub async fn install_pod_autoscaler(&self) {
        self.install_crd(
            "podautoscaler.yaml",
            "podautoscalers.autoscaling.internal.knative.dev",
            "v1alpha1",
            "PodAutoscaler",
        )
        .await;
        self.apply(&[
            json!({"apiVersion": "autoscaling.internal.knative.dev/v1alpha1", "kind": "PodAutoscaler",
            "metadata": {"name": "web", "labels": {"serving.knative.dev/revision": "web-1"}},
            "spec": {"protocolType": "http1", "scaleTargetRef": target()}}),
        ])
        .await;
    }

    pub async fn scale_pod_autoscaler(&self, desired: Option<i32>, actual: i32) {
        let status = json!({"serviceName": "web", "metricsServiceName": "web", "desiredScale": desired, "actualScale": actual});
        self.patch(
            "podautoscalers.autoscaling.internal.knative.dev/web --subresource=status",
            &json!({"status": status}),
        )
        .await;
    }

    async fn web_with_hpa(&self, replicas: u32) {
        self.kubectl(&format!("create deployment web --image=none --replicas={replicas}")).await;
        let mut spec = json!({"scaleTargetRef": target(), "minReplicas": 4, "maxReplicas": 9});
        // No cluster serves it any more, and HPAs that name it still work.
        spec["scaleTargetRef"]["apiVersion"] = "apps/v1beta2".into();
        self.apply(&[json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"}, "spec": spec})]).await;
    }

    async fn scale_hpa(&self, desired: i32, current: i32) {
        let status = json!({"status": {"desiredReplicas": desired, "currentReplicas": current}});
        self.patch("hpa/web --subresource=status", &status).await;
    }

    async fn open_watches(&self, resource: &str) -> u64 {
        let resource = format!("resource=\"{resource}\"");
        self.metric(&["apiserver_longrunning_requests{", &resource, "scope=\"namespace\""]).await
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn counts_follow_members_that_join_refuse_stop_and_return() {
    let lab = Lab::new();
    let (hub, mut west) = tokio::join!(Cluster::hub(&lab), Cluster::start(&lab.pki));
    let (east_context, west_context) =
        (hub.join(&lab, "east", &["autoscaler"]).await, west.join(&lab, "west", &[]).await);
    let members = lab.set_members(std::slice::from_ref(&east_context));
    let server = hub.serve(&lab, &[&members, "--leader-elect=false"]).await;
    let web = format!("{OBJECTS}/web");
    assert_eq!(hub.open_watches("horizontalpodautoscalers").await, 0);

    hub.apply(&[fleet_pod_autoscaler("web", &json!({})), fleet_pod_autoscaler("other", &json!({}))]).await;
    hub.until_counts(&web, json!([null, null, null, "NotFound"])).await;
    hub.web_with_hpa(1).await;
    hub.until_counts(&web, json!([null, null, 0, "ScaleUnknown"])).await;
    hub.scale_hpa(4, 3).await;
    hub.terminating_pod("leaving", &json!({"app": "web"}), "Running").await;
    hub.terminating_pod("never-ran", &json!({"app": "web"}), "Pending").await;
    hub.terminating_pod("stranger", &json!({"app": "db"}), "Running").await;
    let status = hub.until_counts(&web, json!([4, 3, 1, "Counted"])).await;
    assert_eq!(
        status["members"],
        json!([{"name": "east", "desiredScale": 4, "actualScale": 3, "replicasTerminating": 1}])
    );
    assert_eq!(hub.open_watches("horizontalpodautoscalers").await, 1, "objects in a namespace share a watch");

    west.web_with_hpa(1).await;
    west.scale_hpa(5, 4).await;
    let contexts = [east_context, extended(west_context, &json!({"labels": {"region": "us"}}))];
    lab.set_members(&contexts);
    let status = hub.until_counts(&web, json!([4, 3, 1, "MemberFailed"])).await;
    assert!(
        condition(&status, "Ready")["message"].as_str().unwrap().starts_with("member west: answered 403"),
        "{status}"
    );
    west.join(&lab, "west", &["autoscaler"]).await;
    hub.until_counts(&web, json!([9, 7, 1, "Counted"])).await;
    assert_rows(
        &hub.kubectl("get fleetpodautoscalers").await,
        &["NAME DESIRED ACTUAL TERMINATING READY", "web 9 7 1 True"],
    );

    let mut restarted = None;
    west.outage(async || {
        hub.until_counts(&web, json!([9, 7, 1, "MemberFailed"])).await;
        // The last numbers outlast our own restart too.
        drop(server);
        restarted = Some(hub.serve(&lab, &[&members, "--leader-elect=false"]).await);
        hub.scale_hpa(6, 3).await;
        let status = hub.until_counts(&web, json!([11, 7, 1, "MemberFailed"])).await;
        assert_eq!(
            [&status["members"][0]["stale"], &status["members"][1]["stale"]],
            [&Value::Null, &json!(true)]
        );
    })
    .await;
    west.scale_hpa(2, 2).await;
    hub.until_counts(&web, json!([8, 5, 1, "Counted"])).await;

    // A 404 from something that is no API server does not say that there is no autoscaler.
    let stranger = lab.member(queue("1"));
    stranger.fail("/apis", Fault::Refuse(fleet_metrics::sim::Refusal::IngressDefault));
    lab.set_members(&[contexts[0].clone(), lab.context("west", &stranger)]);
    hub.until_counts(&web, json!([8, 5, 1, "MemberFailed"])).await;
    lab.set_members(&contexts);

    // East has no CRD for it.
    west.install_pod_autoscaler().await;
    west.scale_pod_autoscaler(Some(-1), 0).await;
    hub.patch("fpa/web", &json!({"spec": {"source": "PodAutoscaler"}})).await;
    let status = hub.until_counts(&web, json!([null, 0, 0, "ScaleUnknown"])).await;
    assert_eq!(status["members"][0], json!({"name": "east", "absent": true}));
    west.scale_pod_autoscaler(Some(0), 0).await;
    hub.until_counts(&web, json!([0, 0, 0, "Counted"])).await;

    hub.patch("fpa/web", &json!({"spec": {"memberSelector": {"matchLabels": {"region": "eu"}}, "vpa": {"targetRef": target()}}})).await;
    let status = hub.until_counts(&web, json!([null, null, null, "NoMembers"])).await;
    assert_eq!(condition(&status, "VPAReady")["reason"], "NotAllowed");
    hub.kubectl("delete fpa other").await;
    for resource in ["horizontalpodautoscalers", "podautoscalers", "pods"] {
        until("the watch to end", async || west.open_watches(resource).await, |open| *open == 0).await;
    }

    // The real controller raises the Deployment to the HPA's minimum, and writes the status itself.
    west.run_controllers();
    hub.apply(&[fleet_pod_autoscaler(
        "web",
        &json!({"source": "HorizontalPodAutoscaler", "memberSelector": {"matchLabels": {"region": "us"}}}),
    )])
    .await;
    hub.until_counts(&web, json!([4, 4, 0, "Counted"])).await;
}
