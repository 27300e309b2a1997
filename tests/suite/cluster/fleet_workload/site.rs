//! A real member with real workload controllers, and the kubelet's part played by the test.

use std::time::Duration;

use bytes::Bytes;
use fleet_metrics::base::timestamp::Timestamp;
use fleet_metrics::cluster::http::Client;
use fleet_metrics::sim::{Adapter, SimulatedMember};
use http::Request;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, extended, send};

const PODS: &str = "/api/v1/namespaces/default/pods";

pub struct Site {
    pub cluster: Cluster,
    pub adapter: SimulatedMember,
    /// With the member's account, and the role that `--grant` gives it.
    pub context: Value,
    kubelet: Option<AbortOnDropHandle<()>>,
}

pub fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "none", "resources": {"requests": {"cpu": "200m"}}}]})
}

/// Its pods have the label `app`.
pub fn deployment(name: &str, app: &str, replicas: Option<u32>) -> Value {
    let labels = json!({"app": app});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec()}});
    if let Some(replicas) = replicas {
        spec["replicas"] = replicas.into();
    }
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
}

/// As of an hour ago, which is past the HPA's rules for young pods.
pub async fn make_ready(client: &Client, pod: &str) {
    let ago = |seconds| Timestamp::ago(Duration::from_secs(seconds));
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": ago(3500)});
    let status = json!({"status": {"phase": "Running", "startTime": ago(3600), "conditions": [ready]}});
    let request =
        Request::patch(format!("{PODS}/{pod}/status")).header("content-type", "application/merge-patch+json");
    _ = client.send(&request.body(Bytes::from(status.to_string())).unwrap()).await;
}

impl Site {
    pub async fn start(lab: &Lab, name: &str, site: &str, adapter: Adapter) -> Self {
        Self::granting("scale", lab, (name, site), adapter).await
    }

    pub async fn granting(grant: &str, lab: &Lab, (name, site): (&str, &str), adapter: Adapter) -> Self {
        let (mut cluster, adapter) = Cluster::with_adapter(lab, adapter).await;
        let hpas = if grant == "floor" { ",horizontal-pod-autoscaler-controller" } else { "" };
        cluster.run_only(&format!(
            "deployment-controller,replicaset-controller,replicationcontroller-controller{hpas}"
        ));
        let context = extended(cluster.join(lab, name, &[grant]).await, &json!({"labels": {"site": site}}));
        let mut site = Self { cluster, adapter, context, kubelet: None };
        site.start_pods(true);
        site
    }

    /// Whether new pods get ready.
    pub fn start_pods(&mut self, does: bool) {
        let client = self.cluster.admin.clone();
        let kubelet = async move {
            let mut ticks = tokio::time::interval(Duration::from_millis(200));
            loop {
                ticks.tick().await;
                let pending =
                    send(&client, "GET", &format!("{PODS}?fieldSelector=status.phase=Pending"), &[]).await;
                for pod in pending.map(|reply| reply.items()).unwrap_or_default() {
                    make_ready(&client, pod["metadata"]["name"].as_str().unwrap()).await;
                }
            }
        };
        self.kubelet = does.then(|| AbortOnDropHandle::new(tokio::spawn(kubelet)));
    }

    pub async fn until_replicas(&self, count: u64) {
        let path = "/apis/apps/v1/namespaces/default/deployments/worker/scale";
        self.cluster
            .until(path, |reply| reply.json()["spec"]["replicas"].as_u64().unwrap_or_default() == count)
            .await;
    }

    /// The API server's own count of patches of a Deployment's scale.
    pub async fn writes(&self) -> u64 {
        self.cluster
            .metric(&[
                "apiserver_request_total{",
                "\"deployments\"",
                "subresource=\"scale\"",
                "verb=\"PATCH\"",
                "dry_run=\"\"",
            ])
            .await
    }
}
