//! The rights that the server's flags need on the hub, and asking a cluster whether someone has them.

use std::collections::BTreeMap;
use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::{Check, Finding, Subject};
use crate::admin::remote::{Reference, Remote};
use crate::admin::setup::installation;
use crate::admin::setup::installation::Installation;
use crate::cluster::objects::Collection;
use crate::fleet::held::sharing::SECRET_NAME;
use crate::model::answer::Failure;

const REVIEWS_AT_ONCE: usize = 8;
const FOLLOW: &str = "list watch";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Right {
    pub verb: String,
    pub group: String,
    /// With any subresource after a slash.
    pub resource: String,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part =
            |before, text: Option<&String>| text.map(|text| format!("{before}{text}")).unwrap_or_default();
        let group = part(".", Some(&self.group).filter(|group| !group.is_empty()));
        let (name, namespace) = (part(" named ", self.name.as_ref()), part(" in ", self.namespace.as_ref()));
        let (resource, below) =
            self.resource.split_at(self.resource.find('/').unwrap_or(self.resource.len()));
        write!(f, "{} {resource}{group}{below}{name}{namespace}", self.verb)
    }
}

/// Those of `rights` that a ServiceAccount lacks, or with `None` the caller.
pub async fn denied(
    cluster: &Remote,
    account: Option<(&str, &str)>,
    rights: &[Right],
) -> Result<Vec<String>, Failure> {
    let review = async |right: &Right| {
        let (resource, subresource) = right.resource.split_once('/').unwrap_or((&right.resource, ""));
        let mut spec = json!({"resourceAttributes": {"verb": right.verb, "group": right.group, "resource": resource,
                              "subresource": subresource, "namespace": right.namespace, "name": right.name}});
        let mut kind = "SelfSubjectAccessReview";
        if let Some((namespace, name)) = account {
            kind = "SubjectAccessReview";
            spec["user"] = format!("system:serviceaccount:{namespace}:{name}").into();
            spec["groups"] = json!([
                "system:authenticated",
                "system:serviceaccounts",
                format!("system:serviceaccounts:{namespace}")
            ]);
        }
        let api_version = "authorization.k8s.io/v1";
        let reviews = Collection::new(api_version, None, &format!("{}s", kind.to_lowercase()));
        let answer =
            cluster.post(&reviews, &json!({"apiVersion": api_version, "kind": kind, "spec": spec})).await?;
        Ok::<_, Failure>((answer["status"]["allowed"] != Value::Bool(true)).then(|| right.to_string()))
    };
    let answers: Vec<_> = stream::iter(rights).map(review).buffered(REVIEWS_AT_ONCE).try_collect().await?;
    Ok(answers.into_iter().flatten().collect())
}

pub(super) async fn check(Subject { hub, installation, .. }: &Subject<'_>) -> anyhow::Result<Vec<Finding>> {
    if !installation.is_found() {
        return Ok(vec![Check::Rights.skipped("the server's flags are not known")]);
    }
    let (namespace, mut account) = (installation.namespace.as_str(), installation.account());
    if installation.is_hosted() {
        // The one that the chart's control-plane layout makes.
        account = installation::NAME;
        if hub.get(&Reference::new("v1", "ServiceAccount", Some(namespace), account)).await?.is_none() {
            return Ok(vec![
                Check::Rights.skipped("the server has a kubeconfig of its own, whose user is not known"),
            ]);
        }
    }
    let mut findings = Vec::new();
    for (purpose, rights) in needs(installation).0 {
        let missing = denied(hub, Some((namespace, account)), &rights).await?;
        findings.push(if missing.is_empty() {
            Check::Rights.passed(format!("it has the rights for {purpose}"))
        } else {
            Check::Rights.failed(
                format!("for {purpose}, the account {namespace}/{account} may not: {}", missing.join(", ")),
                "Apply this version's chart or manifests. The chart grants only what its values switch on, not extraArgs.",
            )
        });
    }
    Ok(findings)
}

/// By what they are for.
#[derive(Default)]
pub struct Needs(pub BTreeMap<String, Vec<Right>>);

impl Needs {
    /// `resource` is written as in `deployments.apps/scale`.
    fn add(
        &mut self,
        purpose: &str,
        verbs: &str,
        resource: &str,
        namespace: Option<&str>,
        name: Option<&str>,
    ) {
        let (kind, below) = resource.split_at(resource.find('/').unwrap_or(resource.len()));
        let (plural, group) = kind.split_once('.').unwrap_or((kind, ""));
        self.0.entry(purpose.into()).or_default().extend(verbs.split(' ').map(|verb| Right {
            verb: verb.into(),
            group: group.into(),
            resource: format!("{plural}{below}"),
            namespace: namespace.map(str::to_owned),
            name: name.map(str::to_owned),
        }));
    }

    fn everywhere(&mut self, purpose: &str, verbs: &str, resource: &str) {
        self.add(purpose, verbs, resource, None, None);
    }

    fn controller(&mut self, name: &str) {
        let hpas = "horizontalpodautoscalers.autoscaling";
        let (reconciled, followed): (_, &[_]) = match name {
            "fleet-metric" => (Some("fleetmetrics.fleetmetrics.dev"), &[]),
            "fleet-pod-autoscaler" => (Some("fleetpodautoscalers.fleetmetrics.dev"), &[]),
            "fleet-workload" => (Some("fleetworkloads.fleetmetrics.dev"), &[hpas]),
            "hpa-events" => (None, &[hpas]),
            "knative-metric" => (Some("metrics.autoscaling.internal.knative.dev"), &[]),
            "stage-pod-autoscaler" => (
                Some("stagepodautoscalers.serving.knative.dev"),
                &["podautoscalers.autoscaling.internal.knative.dev", "pods"],
            ),
            _ => return,
        };
        let purpose = &format!("the controller {name}");
        for resource in reconciled.iter().chain(followed) {
            self.everywhere(purpose, FOLLOW, resource);
        }
        if let Some(resource) = reconciled {
            self.everywhere(purpose, "patch", &format!("{resource}/status"));
        }
        if name == "fleet-workload" {
            self.everywhere(purpose, "patch", "fleetworkloads.fleetmetrics.dev");
            self.everywhere(purpose, "patch", "fleetworkloads.fleetmetrics.dev/scale");
        }
        if name == "hpa-events" {
            for kind in ["deployments", "replicasets", "statefulsets"] {
                self.everywhere(purpose, "get", &format!("{kind}.apps/scale"));
            }
        }
        self.everywhere(purpose, "create patch", "events.events.k8s.io");
    }

    /// Karmada's Secrets are wherever its Clusters say, so a lack of rights to those shows under members.
    fn source(&mut self, name: &str, installation: &Installation) {
        let (purpose, read) = (&format!("the source {name}"), "get list watch");
        match name {
            "karmada" => self.everywhere(purpose, FOLLOW, "clusters.cluster.karmada.io"),
            "ocm" => {
                self.everywhere(purpose, FOLLOW, "managedclusters.cluster.open-cluster-management.io");
                self.add(
                    purpose,
                    read,
                    "secrets",
                    None,
                    installation.value("ocm-service-account").as_deref(),
                );
            }
            _ => {}
        }
        let namespaced: &[_] = match name {
            "cluster-api" => &[(read, "secrets"), (FOLLOW, "clusters.cluster.x-k8s.io")],
            "argocd" | "secrets" => &[(read, "secrets")],
            "cluster-profile" => &[(FOLLOW, "clusterprofiles.multicluster.x-k8s.io")],
            _ => &[],
        };
        for namespace in installation.member_namespaces() {
            for (verbs, resource) in namespaced {
                self.add(purpose, verbs, resource, Some(&namespace), None);
            }
        }
    }
}

pub fn needs(installation: &Installation) -> Needs {
    let (mut needs, serving) = (Needs::default(), "serving");
    needs.everywhere(serving, "create", "tokenreviews.authentication.k8s.io");
    needs.everywhere(serving, "create", "subjectaccessreviews.authorization.k8s.io");
    needs.add(serving, "get", "namespaces", None, Some("kube-system"));
    let has_own_cas =
        ["client-ca-file", "requestheader-client-ca-file"].iter().all(|ca| installation.value(ca).is_some());
    if !has_own_cas && !installation.is_on("authentication-skip-lookup") {
        let name = Some("extension-apiserver-authentication");
        needs.add(serving, "get list watch", "configmaps", Some("kube-system"), name);
    }
    if installation.is_on("share-held") {
        let namespace = Some(installation.namespace.as_str());
        needs.add("sharing held answers", "list watch patch", "secrets", namespace, Some(SECRET_NAME));
    }
    if let Some(Reference { namespace, name, .. }) = installation.lease() {
        let (purpose, leases) = ("leader election", "leases.coordination.k8s.io");
        needs.add(purpose, "create", leases, namespace.as_deref(), None);
        needs.add(purpose, "get update", leases, namespace.as_deref(), Some(&name));
    }
    for controller in installation.controllers() {
        needs.controller(&controller);
    }
    for source in installation.sources() {
        needs.source(&source, installation);
    }
    needs
}
