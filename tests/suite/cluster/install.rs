//! Setting a cluster up as a hub or as a member, with the manifests in `apiservice/`.

use base64::prelude::{BASE64_STANDARD, Engine};
use fleet_metrics::server::tls::TlsOptions;
use fleet_metrics::sim::{Adapter, LocalPki, SimulatedMember, kubeconfig};
use serde_json::{Value, json};

use super::control_plane::Cluster;
use crate::support::{Lab, Subject, replace, run, until};

pub const OURS: &str = "apiservices -l app.kubernetes.io/name=fleet-metrics";

impl Cluster {
    /// A cluster with our manifests applied. No pod runs in it, so the server is a local process.
    pub async fn hub(lab: &Lab) -> Self {
        Self::start(&lab.pki).await.into_hub(lab).await
    }

    pub async fn into_hub(self, lab: &Lab) -> Self {
        let hub = self;
        hub.kubectl("apply -k apiservice").await;
        // Only the source `secrets` may need this role, and `serve` starts without that source.
        hub.kubectl("delete rolebinding/fleet-metrics-secrets -n fleet-metrics").await;
        hub.kubectl("wait --for=condition=Established crd --all").await;
        let context = hub.context_as(&lab.pki, "hub", "fleet-metrics", "fleet-metrics").await;
        replace(&hub.path("account"), kubeconfig(&[context]));
        lab.pki.authority.pair().write(&hub.path("ca")).unwrap();
        run(&["certs", "--renew", "--host=127.0.0.1", "--out-dir", hub.path("").to_str().unwrap()])
            .await
            .unwrap();
        hub
    }

    /// A replica that runs as the manifests' ServiceAccount, and takes both CAs from the hub.
    pub async fn serve(&self, lab: &Lab, flags: &[&str]) -> Subject {
        let files =
            [("kubeconfig", "account"), ("tls-cert-file", "tls.crt"), ("tls-private-key-file", "tls.key")];
        let files = files.map(|(flag, name)| format!("--{flag}={}", self.path(name).display()));
        let all: Vec<_> = files
            .iter()
            .map(String::as_str)
            .chain(["--client-ca-file="])
            .chain(flags.iter().copied())
            .collect();
        Subject::start(&lab.pki, &all).await.ready().await
    }

    /// Points the manifests' APIServices at a replica.
    pub async fn register(&self, lab: &Lab, replica: &Subject) {
        let spec =
            json!({"spec": {"caBundle": bundle(&lab.pki), "service": {"port": replica.address.port()}}});
        for api_service in self.kubectl(&format!("get {OURS} -o name")).await.lines() {
            self.patch(api_service, &spec).await;
        }
        self.route_service_to_loopback().await;
        self.until_registered().await;
    }

    pub async fn route_service_to_loopback(&self) {
        self.kubectl("delete service fleet-metrics -n fleet-metrics").await;
        self.kubectl("create service externalname fleet-metrics -n fleet-metrics --external-name=localhost")
            .await;
    }

    pub async fn until_registered(&self) {
        self.kubectl(&format!("wait {OURS} --for=condition=Available --timeout=50s")).await;
        // Being available and being in the hub's discovery come at different times.
        for api_service in
            self.kubectl(&format!("get {OURS} -o jsonpath={{..metadata.name}}")).await.split(' ')
        {
            let (version, group) = api_service.split_once('.').unwrap();
            self.until(&format!("/apis/{group}/{version}"), |reply| reply.code == 200).await;
        }
        let discover = async || self.kubectl_with(&["api-resources"], "").await.ok();
        until("clean discovery", discover, |listed| {
            listed.as_ref().is_some_and(|text| text.contains("fleetmembers"))
        })
        .await;
    }

    /// A cluster that aggregates a simulated adapter, as the Service `default/adapter`.
    pub async fn with_adapter(lab: &Lab, adapter: Adapter) -> (Self, SimulatedMember) {
        let cluster = Self::start(&lab.pki).await;
        let versions = adapter.group_versions();
        let serving = lab.pki.authority.server(&["adapter.default.svc"], LocalPki::LIFETIME).unwrap();
        let adapter = SimulatedMember::start_with(&serving, &TlsOptions::default(), adapter).unwrap();
        cluster.kubectl("create service externalname adapter --external-name=localhost").await;
        let api_services = versions.iter().map(|(group, version)| {
            let service = json!({"namespace": "default", "name": "adapter", "port": adapter.address.port()});
            json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
                   "metadata": {"name": format!("{version}.{group}")},
                   "spec": {"group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
                            "caBundle": bundle(&lab.pki), "service": service}})
        });
        cluster.apply(&api_services.collect::<Vec<_>>()).await;
        for (group, version) in versions {
            cluster.until(&format!("/apis/{group}/{version}"), |reply| reply.code == 200).await;
        }
        (cluster, adapter)
    }
}

pub fn bundle(pki: &LocalPki) -> String {
    BASE64_STANDARD.encode(&pki.authority.pair().certificate)
}

/// A real API server that aggregates a simulated adapter.
pub struct RealMember {
    pub adapter: SimulatedMember,
    /// With the account and role of `apiservice/member`.
    pub context: Value,
    _cluster: Cluster,
}

impl RealMember {
    pub async fn start(lab: &Lab, name: &str, adapter: Adapter) -> Self {
        let (cluster, adapter) = Cluster::with_adapter(lab, adapter).await;
        cluster.kubectl("apply -f apiservice/member").await;
        let context = cluster.context_as(&lab.pki, name, "fleet-metrics-member", "hub").await;
        Self { adapter, context, _cluster: cluster }
    }
}
