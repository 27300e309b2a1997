//! StagePodAutoscaler on a real hub, under its own role.

use serde_json::json;

use super::control_plane::Cluster;
use super::fleet_pod_autoscaler::condition;
use crate::support::Lab;

const WEB: &str = "/apis/serving.knative.dev/v1/namespaces/default/stagepodautoscalers/web";
const NOT_READY: &str = "PodAutoscalerStageNotReady";

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn a_stage_pod_autoscaler_follows_the_hubs_own_pod_autoscaler() {
    let lab = Lab::new();
    let hub = Cluster::hub(&lab).await;
    hub.kubectl("apply -f apiservice/optional/stage-pod-autoscaler-rbac.yaml").await;
    let _server = hub.serve(&lab, &["--controllers=stage-pod-autoscaler"]).await;
    hub.install_crd(
        "stagepodautoscaler.yaml",
        "stagepodautoscalers.serving.knative.dev",
        "v1",
        "StagePodAutoscaler",
    )
    .await;
    hub.apply(&[json!({"apiVersion": "serving.knative.dev/v1", "kind": "StagePodAutoscaler", "metadata": {"name": "web"}, "spec": {}})]).await;
    let status = hub.until_counts(WEB, json!([null, null, null, NOT_READY])).await;
    assert_eq!(condition(&status, "PodAutoscalerStageReady")["status"], "Unknown");

    hub.install_pod_autoscaler().await;
    hub.scale_pod_autoscaler(Some(-1), 3).await;
    hub.terminating_pod("old", &json!({"serving.knative.dev/revision": "web-0"}), "Running").await;
    hub.terminating_pod("a", &json!({"serving.knative.dev/revision": "web-1"}), "Running").await;
    let status = hub.until_counts(WEB, json!([-1, 3, 1, null])).await;
    assert_eq!(condition(&status, "PodAutoscalerStageReady")["status"], "True");

    hub.scale_pod_autoscaler(None, 7).await;
    hub.terminating_pod("b", &json!({"serving.knative.dev/revision": "web-1"}), "Running").await;
    hub.until_counts(WEB, json!([-1, 3, 2, NOT_READY])).await;
    hub.scale_pod_autoscaler(Some(8), 7).await;
    hub.until_counts(WEB, json!([8, 7, 2, null])).await;
    hub.kubectl("delete podautoscalers.autoscaling.internal.knative.dev web").await;
    hub.until_counts(WEB, json!([8, 7, 2, NOT_READY])).await;
}
