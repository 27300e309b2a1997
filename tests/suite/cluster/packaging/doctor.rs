//! `doctor`. One installation is broken in each way in turn, and mended as the finding says.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use fleet_metrics::cluster::pki::{Authority, Pair};
use fleet_metrics::sim::{Adapter, Fault, kubeconfig};
use http::StatusCode;
use serde_json::{Value, json};

use super::pod::Pod;
use crate::absence::lost_series;
use crate::cluster::control_plane::{Cluster, free_address};
use crate::cluster::install::{OURS, bundle};
use crate::support::{JOBS, Lab, queue, replace, run, until};

const API: &str = "apiservice/v1beta2.custom.metrics.k8s.io";
const DEPLOYMENT: &str = "deployment/fleet-metrics -n fleet-metrics";
const TLS: &str = "secret/fleet-metrics-tls -n fleet-metrics";
const YEAR: Duration = Duration::from_hours(365 * 24);

impl Cluster {
    /// The findings that are not `ok`. The exit status must agree with them.
    async fn doctor(&self, flags: &[&str]) -> Vec<Value> {
        let hub = format!("--kubeconfig={}", self.path("kubeconfig").display());
        let named =
            if flags.iter().any(|flag| flag.starts_with("--kubeconfig")) { &[][..] } else { &[&*hub] };
        let ended = run(&[&["doctor", "-ojson"], named, flags].concat()).await;
        let (Ok(text) | Err(text)) = &ended;
        let report: Value = serde_json::Deserializer::from_str(text).into_iter().next().unwrap().expect(text);
        let findings = report["findings"].as_array().unwrap().iter();
        assert_eq!(ended.is_ok(), findings.clone().all(|finding| finding["result"] != "failed"), "{text}");
        assert_eq!(report["healthy"], ended.is_ok());
        findings.filter(|finding| finding["result"] != "ok").cloned().collect()
    }

    pub(super) async fn until_found(&self, check: &str, result: &str, text: &str) {
        until(text, async || self.doctor(&[]).await, |all| has(all, check, result, text)).await;
    }

    pub(super) async fn until_clear(&self, check: &str) {
        until(check, async || self.doctor(&[]).await, |all| all.iter().all(|one| one["check"] != check))
            .await;
    }

    async fn until_well(&self) {
        until("no findings", async || self.doctor(&[]).await, Vec::is_empty).await;
    }

    /// Sees a finding, runs the command that its remedy quotes, and sees it go.
    async fn run_remedy(&self, check: &str, result: &str, text: &str) {
        let found = until(text, async || self.doctor(&[]).await, |all| has(all, check, result, text)).await;
        let finding = found.iter().find(|one| one.to_string().contains(text)).unwrap();
        self.shell(finding["remedy"].as_str().unwrap().split('`').nth(1).unwrap()).await.unwrap();
        self.until_well().await;
    }

    /// Patches an object, sees each finding, and sees them go when the fields are put back.
    async fn with_patch(&self, object: &str, patch: &Value, findings: &[(&str, &str, &str)]) {
        let undo = undoing(patch, &self.object(object).await);
        self.patch(object, patch).await;
        let has_all =
            |all: &Vec<Value>| findings.iter().all(|(check, result, text)| has(all, check, result, text));
        until(&format!("{findings:?}"), async || self.doctor(&[]).await, has_all).await;
        self.patch(object, &undo).await;
        self.until_well().await;
    }

    /// Deletes an object, sees the finding, and sees it go when the object is applied again.
    async fn without(&self, object: &str, (check, result, text): (&str, &str, &str)) {
        let mut saved = self.object(object).await;
        saved["metadata"] =
            json!({"name": saved["metadata"]["name"], "namespace": saved["metadata"]["namespace"]});
        self.kubectl(&format!("delete -n fleet-metrics {object}")).await;
        self.until_found(check, result, text).await;
        self.kubectl_with(&["create", "-f", "-"], &saved.to_string()).await.unwrap();
        self.until_well().await;
    }

    pub(super) async fn add_member_secret(&self, lab: &Lab, name: &str, url: &str) {
        let mut context = lab.pki.context(name, url);
        context["cluster"] = json!({"server": url, "certificate-authority-data": bundle(&lab.pki)});
        let labels = json!({"sigs.k8s.io/multicluster-runtime-kubeconfig": "true"});
        self.apply(&[
            json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"kubeconfig": kubeconfig(&[context])},
                            "metadata": {"name": name, "namespace": "fleet-metrics", "labels": labels}}),
        ])
        .await;
    }
}

fn has(findings: &[Value], check: &str, result: &str, text: &str) -> bool {
    findings
        .iter()
        .any(|one| one["check"] == check && one["result"] == result && one.to_string().contains(text))
}

fn undoing(patch: &Value, before: &Value) -> Value {
    let undo = |(key, field): (&String, &Value)| (key.clone(), undoing(field, &before[key]));
    patch.as_object().map_or_else(|| before.clone(), |fields| fields.iter().map(undo).collect())
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane: run tests/run"]
async fn each_fault_is_found_and_goes_with_its_remedy() {
    let lab = Lab::new();
    let hub = Cluster::start(&lab.pki).await;
    let found = hub.doctor(&[]).await;
    assert!(has(&found, "deployment", "failed", "Install the chart"), "{found:?}");
    assert!(has(&found, "api-services", "failed", "no APIService"), "{found:?}");
    assert!(has(&found, "members", "warning", "apiServices.status"), "{found:?}");

    let pod = hub.install(&lab, "").await;
    hub.until_found("deployment", "warning", "0 of 2 pods").await;
    let status = format!("{DEPLOYMENT} --subresource=status");
    hub.patch(&status, &json!({"status": {"replicas": 3, "readyReplicas": 2, "updatedReplicas": 1}})).await;
    hub.until_found("deployment", "warning", "not replaced 2 old").await;
    hub.patch(&status, &json!({"status": {"replicas": 2, "updatedReplicas": 2}})).await;
    hub.until_found("members", "failed", "there are no members").await;
    let east = lab.member(queue("30"));
    hub.add_member_secret(&lab, "east", &east.url()).await;
    hub.until_well().await;
    let text = run(&["doctor", &format!("--kubeconfig={}", hub.path("kubeconfig").display())]).await.unwrap();
    assert!(text.contains("Members\n  ok    east is Ready") && text.contains(" 0 failed"), "{text}");

    east.fail("queue_depth", Fault::Status(StatusCode::INTERNAL_SERVER_ERROR, "\x1b[2Jbroken".into()));
    hub.get(JOBS).await;
    hub.until_found("members", "failed", "metrics adapter").await;
    east.heal();
    hub.until(JOBS, |reply| reply.is_whole("30")).await;
    east.fail("queue_depth", lost_series());
    hub.get(JOBS).await;
    hub.until_found("members", "warning", "Restore its metric").await;
    east.heal();
    hub.until(JOBS, |reply| reply.is_whole("30")).await;
    members(&lab, &hub, &east.url()).await;
    callers(&lab, &hub).await;
    api_services(&lab, &hub).await;
    certificates(&lab, &hub).await;
    flags_and_rights(&hub).await;
    the_server_stops(&lab, &hub, pod).await;
}

async fn members(lab: &Lab, hub: &Cluster, sound: &str) {
    let (bare, refusing) = (lab.member(Adapter::default()), lab.member(queue("1")));
    refusing.fail("", Fault::Status(StatusCode::UNAUTHORIZED, "expired".into()));
    let faults = [
        ("down", format!("https://{}", free_address()), "failed", "hub's pods can reach it"),
        ("expired", refusing.url(), "failed", "renew the credentials in Secret fleet-metrics/expired"),
        ("twin", sound.into(), "warning", "Remove Secret fleet-metrics/twin"),
        ("unusable", "ftp://127.0.0.1".into(), "failed", "Correct or remove Secret fleet-metrics/unusable"),
        ("bare", bare.url(), "warning", "serves no metrics API"),
    ];
    bare.fail("metrics.k8s.io", Fault::Status(StatusCode::NOT_FOUND, "none".into()));
    for (name, url, result, text) in &faults {
        hub.add_member_secret(lab, name, url).await;
        hub.until_found("members", result, text).await;
    }
    hub.kubectl("delete secrets -n fleet-metrics down expired twin unusable bare").await;
    hub.until_well().await;
}

/// What is wrong with the way that `doctor` itself was run.
async fn callers(lab: &Lab, hub: &Cluster) {
    let found = hub.doctor(&["--namespace=default"]).await;
    assert!(has(&found, "api-services", "failed", "--namespace=fleet-metrics"), "{found:?}");
    let contexts = [
        lab.pki.context("down", &format!("https://{}", free_address())),
        hub.context_as(&lab.pki, "weak", "fleet-metrics", "fleet-metrics").await,
        lab.pki.admin_context("admin", &hub.url()),
    ];
    replace(&hub.path("others"), kubeconfig(&contexts));
    let others = format!("--kubeconfig={}", hub.path("others").display());
    assert!(has(&hub.doctor(&[&others]).await, "hub", "failed", "cannot connect"));
    let hosted = async |host| hub.doctor(&[&others, "--context=admin", "--host-context", host]).await;
    assert!(has(&hosted("down").await, "hub", "failed", "the host"));
    assert!(hosted("admin").await.is_empty());
    let found = hub.doctor(&[&others, "--context=weak"]).await;
    assert!(has(&found, "api-services", "failed", "as a user who has that right"), "{found:?}");
}

async fn api_services(lab: &Lab, hub: &Cluster) {
    let unverified = json!({"spec": {"caBundle": null, "insecureSkipTLSVerify": true}});
    hub.with_patch(API, &unverified, &[("api-services", "warning", "does not verify")]).await;
    let distrusted =
        [("api-services", "failed", "does not trust"), ("certificate", "failed", "does not vouch")];
    hub.with_patch(API, &json!({"spec": {"caBundle": bundle(&lab.pki)}}), &distrusted).await;
    hub.with_patch(
        API,
        &json!({"spec": {"caBundle": null}}),
        &[("certificate", "failed", "holds no certificate")],
    )
    .await;
    let closed = json!({"spec": {"service": {"port": free_address().port()}}});
    hub.with_patch(API, &closed, &[("api-services", "failed", "firewalls")]).await;
    let taken = json!({"spec": {"service": {"name": "other"}}});
    let rival = json!({"group": "custom.metrics.k8s.io", "version": "v2", "groupPriorityMinimum": 100, "versionPriority": 1,
                       "service": {"namespace": "default", "name": "other"}});
    hub.apply(&[json!({"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
                       "metadata": {"name": "v2.custom.metrics.k8s.io"}, "spec": rival})])
        .await;
    hub.run_remedy("api-services", "failed", "is served by default/other").await;
    let port = hub.object(API).await["spec"]["service"]["port"].take();
    hub.kubectl("delete service fleet-metrics -n fleet-metrics").await;
    hub.kubectl(&format!("create service clusterip fleet-metrics -n fleet-metrics --tcp={port}")).await;
    hub.until_found("api-services", "failed", "Get a pod ready").await;
    hub.route_service_to_loopback().await;
    hub.until_well().await;
    hub.without("service/fleet-metrics", ("api-services", "failed", "restore the Service")).await;

    let older = API.replace("v1beta2", "v1beta1");
    hub.patch(&older, &taken).await;
    hub.patch(API, &taken).await;
    hub.until_found("api-services", "warning", "no metrics API is registered").await;
    for api in [&older, API] {
        hub.patch(api, &json!({"spec": {"service": {"name": "fleet-metrics"}}})).await;
    }
    hub.until_well().await;
}

async fn certificates(lab: &Lab, hub: &Cluster) {
    let data = |pair: Pair| json!({"data": {"tls.crt": BASE64_STANDARD.encode(pair.certificate), "tls.key": BASE64_STANDARD.encode(pair.key)}});
    let service = "fleet-metrics.fleet-metrics.svc";
    for (host, lifetime, result, text) in [
        ("fleet-metrics.default.svc", YEAR, "failed", "is not for fleet-metrics.fleet-metrics.svc"),
        (service, YEAR / 52, "warning", "tls expires in"),
        (service, Duration::ZERO, "failed", "tls has expired"),
    ] {
        let pair = lab.pki.authority.server(&[host], lifetime).unwrap();
        hub.with_patch(TLS, &data(pair), &[("certificate", result, text)]).await;
    }
    let expired = BASE64_STANDARD.encode(&Authority::new("old", Duration::ZERO).unwrap().pair().certificate);
    hub.with_patch(
        API,
        &json!({"spec": {"caBundle": expired}}),
        &[("certificate", "failed", "k8s.io has expired")],
    )
    .await;
    hub.without("secret/fleet-metrics-tls", ("certificate", "failed", "missing or unusable")).await;
}

async fn flags_and_rights(hub: &Cluster) {
    let mut containers = hub.object(DEPLOYMENT).await["spec"]["template"]["spec"]["containers"].take();
    let more = ["--member-source=ocm", "--controllers=stage-pod-autoscaler", "--apis=external"];
    containers[0]["args"].as_array_mut().unwrap().extend(more.map(Value::from));
    let findings = [
        ("rights", "failed", "list managedclusters.cluster.open-cluster-management.io"),
        ("rights", "failed", "patch stagepodautoscalers.serving.knative.dev/status"),
        ("api-services", "failed", "Add custom to --apis"),
    ];
    hub.with_patch(
        DEPLOYMENT,
        &json!({"spec": {"template": {"spec": {"containers": containers}}}}),
        &findings,
    )
    .await;
    hub.patch(DEPLOYMENT, &json!({"spec": {"replicas": 0}})).await;
    hub.run_remedy("deployment", "warning", "scaled to 0").await;
    hub.without("rolebinding/fleet-metrics-secrets", ("rights", "failed", "watch secrets in fleet-metrics"))
        .await;
    hub.without("secret/fleet-metrics-held", ("sharing", "warning", "cannot share")).await;

    let crd = "crd/fleetmetrics.fleetmetrics.dev";
    let mut versions = hub.object(crd).await["spec"]["versions"].take();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]
        .as_object_mut()
        .unwrap()
        .remove("expect");
    hub.with_patch(crd, &json!({"spec": {"versions": versions}}), &[("crds", "warning", "spec.expect")])
        .await;
    hub.without("crd/fleetworkloads.fleetmetrics.dev", ("crds", "failed", "FleetWorkload is not installed"))
        .await;
}

async fn the_server_stops(lab: &Lab, hub: &Cluster, pod: Pod) {
    drop(pod);
    // As it will be once the others have waited for the leader.
    hub.patch(
        "lease/fleet-metrics -n fleet-metrics",
        &json!({"spec": {"leaseDurationSeconds": 1, "renewTime": "2020-01-01T00:00:00.000000Z"}}),
    )
    .await;
    hub.until_found("lease", "failed", "no replica leads").await;

    // Only a server that starts without these roles has never loaded its source, or read what is shared.
    hub.kubectl("delete rolebindings -n fleet-metrics fleet-metrics-secrets fleet-metrics-held").await;
    let pod = Pod::start(lab, hub).await;
    hub.until_clear("lease").await;
    for api in hub.kubectl(&format!("get {OURS} -o name")).await.lines() {
        hub.patch(api, &json!({"spec": {"service": {"port": pod.server.address.port()}}})).await;
    }
    hub.until_found("members", "failed", "grant its role").await;
    hub.until_found("sharing", "warning", "cannot share").await;
    hub.kubectl("apply -f apiservice/manifests/source-rbac.yaml").await;
    hub.until_clear("members").await;
}
