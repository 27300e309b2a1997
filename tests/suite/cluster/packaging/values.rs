//! What the chart's values switch on, and which it refuses.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::ACCOUNT;
use super::pod::Pod;
use crate::cluster::control_plane::Cluster;
use crate::support::{Lab, run};

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn rights_follow_the_features_and_the_server_takes_every_flag() {
    let lab = Lab::new();
    let hub = Cluster::start(&lab.pki).await;
    for (flags, complaint) in [
        ("--set takeover=true", "takeover"),
        ("--set tls.mode=none", "cert-manager"),
        ("--set tls.mode=own", "tls.caBundle"),
        (&format!("--set-file tls.caBundle={}", lab.pki.path("ca.key").display()), "caBundle"),
        ("--set image.repository=", "set image.repository"),
        ("--set 'members.sources={cluster-profile}'", "clusterProfileProviders"),
        ("--set-json 'merge=[\"queue_depth=max\"]'", "merge"),
        ("--set 'members.sources={rancher}'", "cluster-profile"),
        ("--set members.ocm.proxyUrl=https://localhost", "needs the source ocm"),
        ("--set prometheus.service=http://prometheus:9090", "service"),
        ("--set 'controllers={none,fleet-metric}'", "both none and a kind"),
        ("--set 'controllers={knative-metric}'", "needs allowScrape"),
    ] {
        let refusal = hub.helm(flags).await.unwrap_err();
        assert!(refusal.contains(complaint), "{flags}: {refusal}");
    }

    hub.define_foreign_kinds().await;
    let everything = format!(
        "-f tests/suite/cluster/packaging/everything.yaml --set-file members.ocm.proxyCaBundle={}",
        lab.pki.path("ca.crt").display()
    );
    let levels = ["--set 'controllers={none}'", "--reset-values", &everything];
    // Each right, and the first of those levels that has it.
    let rights = [
        ("create subjectaccessreviews.authorization.k8s.io", 0),
        ("create leases.coordination.k8s.io fleet-metrics", 1),
        ("create events.events.k8s.io", 1),
        ("watch fleetmetrics.fleetmetrics.dev", 1),
        ("watch fleetpodautoscalers.fleetmetrics.dev", 1),
        ("patch fleetworkloads.fleetmetrics.dev", 1),
        ("delete fleetworkloads.fleetmetrics.dev", levels.len()),
        ("watch fleetworkloads.fleetmetrics.dev", 1),
        ("watch horizontalpodautoscalers.autoscaling", 1),
        ("watch metrics.autoscaling.internal.knative.dev", 2),
        ("watch stagepodautoscalers.serving.knative.dev", 2),
        ("watch clusters.cluster.karmada.io", 2),
        ("watch clusters.cluster.x-k8s.io default", 2),
        ("watch managedclusters.cluster.open-cluster-management.io", 2),
        ("watch clusterprofiles.multicluster.x-k8s.io default", 2),
        ("watch secrets kube-public", 2),
        ("watch secrets kube-node-lease", 2),
    ];
    for (level, flags) in levels.into_iter().enumerate() {
        hub.helm(flags).await.unwrap();
        for (right, first) in rights {
            assert_eq!(hub.may(ACCOUNT, right).await, level >= first, "{right}, with {flags}");
        }
        // For members that join, unless members.namespaces sends the sources elsewhere.
        assert_eq!(hub.may(ACCOUNT, "watch secrets fleet-metrics").await, level < 2, "with {flags}");
        Pod::start(&lab, &hub).await;
    }
    hub.kubectl("get -n fleet-metrics servicemonitor,networkpolicy,pdb fleet-metrics").await;
    let rules = hub.object("prometheusrule/fleet-metrics").await;
    assert_eq!(rules["spec"]["groups"][0]["rules"][0]["alert"], "FleetMetricsMemberDown");
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn the_certificate_can_be_your_own_or_cert_managers() {
    let lab = Lab::new();
    let hub = Cluster::start(&lab.pki).await;
    let (api_service, pki) = ("apiservice/v1beta2.custom.metrics.k8s.io", hub.path("pki"));
    let pki = pki.to_str().unwrap();
    run(&["certs", "--out-dir", pki]).await.unwrap();
    hub.helm(&format!("--set tls.mode=own --set-file tls.caBundle={pki}/ca.crt")).await.unwrap();
    let authority = BASE64_STANDARD.encode(std::fs::read(hub.path("pki/ca.crt")).unwrap());
    assert_eq!(hub.object(api_service).await["spec"]["caBundle"], authority);
    assert!(hub.object("secret/fleet-metrics-tls").await.is_null());

    hub.define_foreign_kinds().await;
    hub.helm("--set tls.mode=cert-manager").await.unwrap();
    let api_service = hub.object(api_service).await;
    // It is cert-manager's field now, and an upgrade must not blank it.
    assert!(api_service["spec"]["caBundle"].is_null());
    let source = api_service["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].as_str().unwrap();
    let mut certificate = hub.object(&source.replace("fleet-metrics/", "certificate/")).await["spec"].take();
    assert_eq!(certificate["dnsNames"][0], "fleet-metrics.fleet-metrics.svc");
    assert_eq!(certificate["secretName"], "fleet-metrics-tls");
    let issuer = |certificate: &serde_json::Value| format!("issuer/{}", certificate["issuerRef"]["name"]);
    let signer = hub.object(&issuer(&certificate)).await["spec"]["ca"]["secretName"].take();
    certificate = hub.object("certificate/fleet-metrics-ca").await["spec"].take();
    assert_eq!(certificate["secretName"], signer);
    assert!(hub.object(&issuer(&certificate)).await["spec"]["selfSigned"].is_object());
}
