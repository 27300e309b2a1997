//! The ways through docs/install.md.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::pod::Pod;
use crate::cluster::control_plane::Cluster;
use crate::cluster::install::{OURS, bundle};
use crate::support::{JOBS, Lab, jobs, queue, until};

impl Cluster {
    /// Each APIService that is not the API server's own, as `NAME=SERVICE`.
    async fn aggregated(&self) -> Vec<String> {
        let list = self.object("apiservices").await;
        let named = list["items"].as_array().unwrap().iter().filter_map(|item| {
            Some(format!(
                "{}={}",
                item["metadata"]["name"].as_str()?,
                item["spec"]["service"]["name"].as_str()?
            ))
        });
        named.collect()
    }

    /// Upgrades the release so that it calls `pod`, which was started before and so has the old certificate.
    pub(super) async fn route_to(&self, pod: &Pod) {
        self.helm(&format!("--reuse-values {}", pod.port_flag())).await.unwrap();
        self.route_service_to_loopback().await;
        self.until_registered().await;
    }
}

const REGISTERED: [&str; 3] = [
    "v1alpha1.status.fleetmetrics.dev=fleet-metrics",
    "v1beta1.custom.metrics.k8s.io=fleet-metrics",
    "v1beta2.custom.metrics.k8s.io=fleet-metrics",
];

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn install_join_scale_upgrade_and_uninstall() {
    let lab = Lab::new();
    let ((east, adapter), mut hub) =
        tokio::join!(Cluster::with_adapter(&lab, queue("30")), Cluster::start(&lab.pki));
    let _tokens = east.run_token_controller();
    hub.kubectl("apply -f apiservice/namespace.yaml").await;
    hub.helm("").await.unwrap();
    hub.run_controllers();
    // The namespace admits only pods that fit the restricted profile.
    let pods = hub.until("/api/v1/namespaces/fleet-metrics/pods", |reply| reply.items().len() == 2).await;
    let image = concat!("registry.example.com/fleet-metrics:", env!("CARGO_PKG_VERSION"));
    assert_eq!(pods.items()[0]["spec"]["containers"][0]["image"], image);
    let certificate = hub.object("secret/fleet-metrics-tls").await["data"].take();
    let pod = Pod::start(&lab, &hub).await;
    hub.route_to(&pod).await;
    assert!(hub.object("secret/fleet-metrics-tls").await["data"] == certificate, "the certificate changed");

    hub.command(&east, "join east @ --label=region=eu").await.unwrap();
    hub.until(&jobs("member.fleetmetrics.dev/region=eu"), |reply| reply.is_whole("30")).await;
    hub.kubectl("apply -f docs/examples/hub-workload.yaml").await;
    hub.until_replicas("worker", 3).await;
    adapter.edit(|adapter| adapter.set("services/queue_depth", "jobs", "50"));
    hub.until_replicas("worker", 5).await;

    let account = "system:serviceaccount:fleet-metrics-member:hub";
    assert!(!east.may(account, "list pods").await && !east.may(account, "get secrets").await);
    hub.command(&east, "join east @ --grant=scrape").await.unwrap();
    assert!(east.may(account, "list pods").await);

    let spec = json!({"object": {"resource": "services", "name": "jobs", "metric": "queue_depth"}});
    hub.apply(&[json!({"apiVersion": "fleetmetrics.dev/v1alpha1", "kind": "FleetMetric",
                       "metadata": {"name": "jobs"}, "spec": spec})])
        .await;
    let fleet_metric = "/apis/fleetmetrics.dev/v1alpha1/namespaces/default/fleetmetrics/jobs";
    hub.until(fleet_metric, |reply| reply.json()["status"]["stable"] == "50").await;
    assert_eq!(hub.aggregated().await, REGISTERED);
    hub.uninstall().await;
    assert_eq!(hub.aggregated().await, [""; 0]);
    let crd = hub.object("crd/fleetmetrics.fleetmetrics.dev").await;
    assert!(crd.is_object() && crd["metadata"]["deletionTimestamp"].is_null());
    hub.helm("").await.unwrap();
    assert_eq!(hub.get(fleet_metric).await.code, 200);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn anothers_api_is_taken_only_when_asked_and_its_adapter_can_then_join() {
    let lab = Lab::new();
    let (hub, adapter) = Cluster::with_adapter(&lab, queue("5")).await;
    let theirs = |version: &str, group: &str| {
        json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
               "metadata": {"name": format!("{version}.{group}")},
               "spec": {"group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 300,
                        "service": {"namespace": "default", "name": "other"}}})
    };
    // The first is in a version that we do not have, and the second in a group that we do not register.
    hub.apply(&[theirs("v2", "custom.metrics.k8s.io"), theirs("v1beta1", "metrics.k8s.io")]).await;
    let before = hub.aggregated().await;
    let refusal = hub.helm("").await.unwrap_err();
    for text in ["v1beta2.custom.metrics.k8s.io is served by default/adapter", "v2.custom.", "takeOver: true"]
    {
        assert!(refusal.contains(text), "{refusal}");
    }
    assert_eq!(hub.aggregated().await, before);

    let take_over = format!(
        "--set takeOver=true --set members.adapters.hub.server={} --set members.adapters.hub.tlsServerName=adapter.default.svc \
         --set-file members.adapters.hub.caBundle={}",
        adapter.url(),
        lab.pki.path("ca.crt").display()
    );
    // No pod ever gets ready here, so the group must stay theirs.
    assert!(hub.helm(&format!("{take_over} --wait --timeout=1s")).await.is_err());
    assert_eq!(hub.aggregated().await, [&[REGISTERED[0].to_owned()], &before[..]].concat());
    hub.helm(&take_over).await.unwrap();
    let untouched = "v1beta1.metrics.k8s.io=other";
    assert_eq!(hub.aggregated().await, [REGISTERED[0], REGISTERED[1], untouched, REGISTERED[2]]);
    hub.uninstall().await;
    assert_eq!(hub.aggregated().await, [untouched]);

    // What was taken goes when its API is switched off, although no upgrade has adopted it yet.
    hub.helm(&format!("{take_over} --set apiServices.resource=true")).await.unwrap();
    hub.apply(&[theirs("v1beta2", "custom.metrics.k8s.io")]).await;
    hub.helm(&take_over).await.unwrap();
    assert_eq!(hub.aggregated().await, REGISTERED);

    let (east, pod) = (lab.member(queue("30")), Pod::start(&lab, &hub).await);
    hub.route_to(&pod).await;
    hub.until(JOBS, |reply| reply.is_whole("5")).await;
    assert!(hub.may(super::ACCOUNT, "get services.custom.metrics.k8s.io").await);
    lab.set_members(&[lab.context("east", &east)]);
    let file = lab.pki.path("members");
    hub.kubectl(&format!(
        "create secret generic fleet-metrics-members -n fleet-metrics --from-file={}",
        file.display()
    ))
    .await;
    pod.refresh_volumes(&hub).await;
    hub.until(JOBS, |reply| reply.is_whole("35")).await;
    hub.get(&jobs("fleetmetrics.dev/member=hub")).await.assert_whole("5");

    // An upgrade that changes nothing adopts them, and does not interrupt them.
    let uids = format!("get {OURS} -o jsonpath={{..uid}}");
    let before = hub.kubectl(&uids).await;
    hub.kubectl("delete service fleet-metrics -n fleet-metrics").await;
    hub.helm("--reuse-values").await.unwrap();
    assert_eq!(hub.kubectl(&uids).await, before);
    hub.uninstall().await;
    assert_eq!(hub.aggregated().await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn on_karmada_two_releases_share_a_ca() {
    let lab = Lab::new();
    let (host, karmada) = tokio::join!(Cluster::start(&lab.pki), Cluster::start(&lab.pki));
    let (_tokens, east) = (karmada.run_token_controller(), lab.member(queue("30").with_cpu("pods/web", "1")));
    karmada.install_crd("cluster.yaml", "clusters.cluster.karmada.io", "v1alpha1", "Cluster").await;
    karmada.kubectl("create namespace karmada-cluster").await;
    let secret = json!({"namespace": "karmada-cluster", "name": "east"});
    karmada
        .apply(&[
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": secret,
                   "data": {"caBundle": bundle(&lab.pki), "token": BASE64_STANDARD.encode("token")}}),
            json!({"apiVersion": "cluster.karmada.io/v1alpha1", "kind": "Cluster", "metadata": {"name": "east"},
                   "spec": {"syncMode": "Push", "apiEndpoint": east.url(), "secretRef": secret}}),
        ])
        .await;
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    karmada.patch("cluster/east --subresource=status", &ready).await;

    host.helm("-f apiservice/karmada.yaml --set layout=host").await.unwrap();
    let control_plane = "-f apiservice/karmada.yaml --set layout=control-plane";
    assert!(karmada.helm(control_plane).await.unwrap_err().contains("tls.caBundle"));
    let ca = host.path("shared-ca.crt");
    let read_ca = r"kubectl -n fleet-metrics get secret fleet-metrics-tls -o 'jsonpath={.data.ca\.crt}'";
    host.shell(&format!("{read_ca} | base64 -d >{}", ca.display())).await.unwrap();
    let flags = format!("--set-file tls.caBundle={} --set controlPlane.externalName=localhost", ca.display());
    let nothing_yet = "--set apiServices.custom=false,apiServices.resource=false,apiServices.status=false";
    karmada.helm(&format!("{control_plane} {flags} {nothing_yet}")).await.unwrap();
    host.shell(&format!(
        "apiservice/account-kubeconfig karmada fleet-metrics/fleet-metrics-token --kubeconfig {} --server {} |
         kubectl -n fleet-metrics create secret generic fleet-metrics-hub --from-file kubeconfig=/dev/stdin",
        karmada.path("kubeconfig").display(),
        karmada.url().replace("127.0.0.1", "localhost")
    ))
    .await
    .unwrap();

    let pod = Pod::start(&lab, &host).await;
    karmada.helm(&format!("{control_plane} {flags} {}", pod.port_flag())).await.unwrap();
    karmada.until_registered().await;
    karmada.until(JOBS, |reply| reply.is_whole("30")).await;
    assert_eq!(karmada.get("/apis/metrics.k8s.io/v1beta1/pods").await.items().len(), 1);
    until("the Lease", async || karmada.object("lease/fleet-metrics").await, serde_json::Value::is_object)
        .await;
    assert!(karmada.object("deployment/fleet-metrics").await.is_null());
    assert_eq!(host.kubectl(&format!("get {OURS} -o name")).await, "");
    assert!(!host.may(super::ACCOUNT, "create tokenreviews.authentication.k8s.io").await);
}
