//! What is shipped beside the binary: the chart, the scripts, the alerts and the examples.

mod chart;
mod doctor;
mod examples;
mod join;
mod monitoring;
mod pod;
mod tutorial;
mod upgrade;
mod values;

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::control_plane::Cluster;
use crate::support::PATIENCE;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ACCOUNT: &str = "system:serviceaccount:fleet-metrics:fleet-metrics";

/// Other projects' kinds that the chart or an example has, as CRD name, version and kind.
const FOREIGN_KINDS: [(&str, &str, &str); 7] = [
    ("certificates.cert-manager.io", "v1", "Certificate"),
    ("federatedhpas.autoscaling.karmada.io", "v1alpha1", "FederatedHPA"),
    ("issuers.cert-manager.io", "v1", "Issuer"),
    ("prometheusrules.monitoring.coreos.com", "v1", "PrometheusRule"),
    ("propagationpolicies.policy.karmada.io", "v1alpha1", "PropagationPolicy"),
    ("scaledobjects.keda.sh", "v1alpha1", "ScaledObject"),
    ("servicemonitors.monitoring.coreos.com", "v1", "ServiceMonitor"),
];

impl Cluster {
    /// Runs a line of shell in the project's root, with this cluster as the current context. Gives its standard
    /// output if it succeeds, and else its standard error.
    pub async fn shell(&self, line: &str) -> Result<String, String> {
        let mut command = Command::new("bash");
        command
            .args(["-o", "pipefail", "-c", line])
            .current_dir(ROOT)
            .env("KUBECONFIG", self.path("kubeconfig"))
            .env("KUBECACHEDIR", self.path("cache"))
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let output = tokio::time::timeout(PATIENCE, command.output()).await.expect(line).unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    /// Installs the chart, or upgrades it.
    async fn helm(&self, flags: &str) -> Result<String, String> {
        self.shell(&format!(
            "helm upgrade --install fleet-metrics ./apiservice -n fleet-metrics --create-namespace \
             --set image.repository=registry.example.com/fleet-metrics {flags}"
        ))
        .await
    }

    async fn uninstall(&self) {
        self.shell("helm uninstall fleet-metrics -n fleet-metrics").await.unwrap();
    }

    async fn object(&self, name: &str) -> Value {
        let line = format!("kubectl get -n fleet-metrics -o json --ignore-not-found {name}");
        serde_json::from_str(&self.shell(&line).await.unwrap()).unwrap_or_default()
    }

    /// `action` is a verb, then a resource with its group, then optionally a namespace.
    async fn may(&self, user: &str, action: &str) -> bool {
        let words: Vec<_> = action.split(' ').collect();
        let (resource, group) = words[1].split_once('.').unwrap_or((words[1], ""));
        let attributes =
            json!({"verb": words[0], "resource": resource, "group": group, "namespace": words.get(2)});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
                            "spec": {"user": user, "resourceAttributes": attributes}});
        let create = ["create", "--validate=false", "-f", "-", "-o", "jsonpath={.status.allowed}"];
        self.kubectl_with(&create, &review.to_string()).await.unwrap().parse().unwrap()
    }

    async fn define_foreign_kinds(&self) {
        for (name, version, kind) in FOREIGN_KINDS {
            self.install_crd(&format!("{name}.yaml"), name, version, kind).await;
        }
    }

    /// Fills in the Secrets that ask for a ServiceAccount's token, until it is dropped.
    fn run_token_controller(&self) -> Child {
        let flags = "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false --root-ca-file=ca.crt \
                     --service-account-private-key-file=server.key --controllers=serviceaccount-token-controller";
        let mut command = Command::new("kube-controller-manager");
        command.args(flags.split(' ')).current_dir(self.path("")).stderr(Stdio::null());
        command.kill_on_drop(true).spawn().unwrap()
    }
}
