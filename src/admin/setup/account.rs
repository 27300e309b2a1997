//! The hub's account in a member: its manifests, its token, and who uses it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::ValueEnum;
use serde_json::{Value, json};

use super::poll;
use crate::admin::remote::{Reference, Remote, decoded, items, text};
use crate::base::digest::Digest;
use crate::base::text::printable;
use crate::cluster::objects::Collection;
use crate::model::promql::PrometheusService;

pub const NAMESPACE: &str = "fleet-metrics-member";
const NAME: &str = "hub";
const TOKEN_SECRET: &str = "hub-token";
const PROMETHEUS_ROLE: &str = "fleet-metrics-prometheus";
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const CLAIM_PREFIX: &str = "joined.fleetmetrics.dev/";
/// For a controller in the member to do its part.
const CONTROLLER_WAIT: Duration = Duration::from_secs(45);

/// A role on top of the right to read metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Grant {
    Scale,
    Floor,
    Autoscaler,
    Scrape,
    Vpa,
}

/// The objects of a grant, or with `None` those of the account itself.
pub fn manifests(grant: Option<Grant>) -> anyhow::Result<Vec<Value>> {
    let yaml = match grant {
        None => include_str!("../../../apiservice/member/rbac.yaml"),
        Some(Grant::Scale) => include_str!("../../../apiservice/member/optional/scale-rbac.yaml"),
        Some(Grant::Floor) => include_str!("../../../apiservice/member/optional/floor-rbac.yaml"),
        Some(Grant::Autoscaler) => include_str!("../../../apiservice/member/optional/autoscaler-rbac.yaml"),
        Some(Grant::Scrape) => include_str!("../../../apiservice/member/optional/scrape-rbac.yaml"),
        Some(Grant::Vpa) => include_str!("../../../apiservice/member/optional/vpa-rbac.yaml"),
    };
    Ok(serde_saphyr::from_multiple(yaml)?)
}

/// A value of `--prometheus` that the server will accept.
#[derive(Clone)]
pub struct Prometheus(pub String);

impl std::str::FromStr for Prometheus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<PrometheusService>().map(|_| Self(text.trim().into()))
    }
}

impl Prometheus {
    /// The right to reach this Service and no other.
    pub fn manifests(&self) -> [Value; 2] {
        let (scheme, rest) = self.0.strip_prefix("https:").map_or(("", &*self.0), |rest| ("https:", rest));
        let mut segments = rest.split('/');
        let metadata = json!({"name": PROMETHEUS_ROLE, "namespace": segments.next()});
        // RBAC compares the name with the proxy's path, which has the scheme and the port in it.
        let service = format!("{scheme}{}", segments.next().unwrap_or_default());
        let rule = json!({"apiGroups": [""], "resources": ["services/proxy"], "resourceNames": [service], "verbs": ["get"]});
        [
            json!({"apiVersion": RBAC, "kind": "Role", "metadata": metadata, "rules": [rule]}),
            json!({"apiVersion": RBAC, "kind": "RoleBinding", "metadata": metadata,
                   "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": PROMETHEUS_ROLE},
                   "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": NAMESPACE}]}),
        ]
    }
}

/// What the member's token controller has issued.
pub struct Token {
    pub bearer: String,
    /// The cluster's own CA.
    pub authority: Option<Vec<u8>>,
}

/// An annotation on the account, by which one hub's `leave` knows that another still needs it.
#[derive(PartialEq, Eq)]
pub struct Claim {
    pub key: String,
    pub holder: String,
}

impl Claim {
    /// The Deployment can be made anew and the hub's URL can change, so the hub is known by its `kube-system`.
    pub async fn of_hub(hub: &Remote, namespace: &str, name: &str) -> Self {
        let id = hub.cluster_uid().await.unwrap_or_else(|| hub.to_string());
        Self::new(&format!("{id}/{namespace}/{name}"), format!("{name} of {hub}, namespace {namespace}"))
    }

    pub fn of_print(name: &str) -> Self {
        Self::new(name, format!("{name}, whose kubeconfig was printed"))
    }

    /// For an account that `join` did not make. Nothing tells who else uses it, so it is never deleted.
    pub fn of_others() -> Self {
        let holder = format!(
            "whoever made it without join (to remove it, delete what `join --dry-run` lists, with its namespace {NAMESPACE})"
        );
        Self::new("/", holder)
    }

    fn new(id: &str, holder: String) -> Self {
        Self { key: format!("{CLAIM_PREFIX}{}", Digest::of(id).short(8)), holder }
    }
}

/// The conditions that keep a namespace from being deleted.
fn obstacles(namespace: &Value) -> impl Iterator<Item = &Value> {
    items(&namespace["status"]["conditions"]).iter().filter(|condition| condition["status"] == "True")
}

fn awaits_only_discovery(namespace: &Value) -> bool {
    obstacles(namespace).map(|condition| text(&condition["type"])).eq(["NamespaceDeletionDiscoveryFailure"])
}

pub struct Account<'a>(pub &'a Remote);

impl Account<'_> {
    fn reference() -> Reference {
        Reference::new("v1", "ServiceAccount", Some(NAMESPACE), NAME)
    }

    pub fn namespace() -> Reference {
        Reference::new("v1", "Namespace", None, NAMESPACE)
    }

    /// After a `leave`, nothing can be made in the namespace until it has gone.
    pub async fn until_not_terminating(&self) -> anyhow::Result<()> {
        let namespace = Self::namespace();
        let terminating = async || {
            let found = self
                .0
                .get(&namespace)
                .await?
                .filter(|found| !found["metadata"]["deletionTimestamp"].is_null());
            if let Some(mut emptied) = found.clone().filter(awaits_only_discovery) {
                // It is about to be made again, so nothing in the API that is down would be left without a namespace.
                emptied["spec"]["finalizers"] = json!([]);
                _ = self.0.put(&namespace, "finalize", &emptied).await;
            }
            anyhow::Ok(found)
        };
        let Some(stuck) = poll(CONTROLLER_WAIT, terminating, |seen| !matches!(seen, Ok(Some(_)))).await?
        else {
            return Ok(());
        };
        let causes: Vec<_> =
            obstacles(&stuck).map(|one| format!(": {}", printable(text(&one["message"])))).collect();
        bail!("{namespace} is still being deleted in {}{}", self.0, causes.concat())
    }

    /// An aggregated API that is down. Until it is back, no namespace can be deleted.
    pub async fn unavailable_api(&self) -> Option<String> {
        let all =
            self.0.list(&Collection::new("apiregistration.k8s.io/v1", None, "apiservices")).await.ok()?;
        let is_down = |one: &Value| one["type"] == "Available" && one["status"] == "False";
        let down = all.iter().find(|service| items(&service["status"]["conditions"]).iter().any(is_down))?;
        Some(printable(text(&down["metadata"]["name"])))
    }

    pub async fn token(&self) -> anyhow::Result<Option<Token>> {
        let secret = self.0.get(&Reference::secret(NAMESPACE, TOKEN_SECRET)).await?.unwrap_or_default();
        let bearer = decoded(&secret["data"]["token"]).and_then(|bytes| String::from_utf8(bytes).ok());
        Ok(bearer.map(|bearer| Token { bearer, authority: decoded(&secret["data"]["ca.crt"]) }))
    }

    pub async fn until_token(&self) -> anyhow::Result<Token> {
        let token =
            poll(CONTROLLER_WAIT, async || self.token().await, |seen| !matches!(seen, Ok(None))).await?;
        token.with_context(|| {
            format!(
                "Secret {NAMESPACE}/{TOKEN_SECRET} has no token after {CONTROLLER_WAIT:?}: \
                 the token controller of the member's kube-controller-manager fills it in"
            )
        })
    }

    /// Each claim's holder, by its key.
    pub async fn claims(&self) -> anyhow::Result<BTreeMap<String, String>> {
        let account = self.0.get(&Self::reference()).await?.unwrap_or_default();
        let annotations = account["metadata"]["annotations"].as_object().into_iter().flatten();
        let claims = annotations.filter(|(key, _)| key.starts_with(CLAIM_PREFIX));
        Ok(claims.map(|(key, holder)| (key.clone(), printable(text(holder)))).collect())
    }

    /// It is there, and no `join` has touched it.
    pub async fn is_foreign(&self) -> anyhow::Result<bool> {
        Ok(self.0.get(&Self::reference()).await?.is_some() && self.claims().await?.is_empty())
    }

    pub async fn claim(&self, Claim { key, holder }: &Claim) -> anyhow::Result<()> {
        self.annotate(json!({key: holder})).await
    }

    pub async fn release(&self, key: &str) -> anyhow::Result<()> {
        self.annotate(json!({key: null})).await
    }

    async fn annotate(&self, annotations: Value) -> anyhow::Result<()> {
        self.0.merge(&Self::reference(), &json!({"metadata": {"annotations": annotations}})).await.map(drop)
    }

    /// All that any `join` has made and that is still there, in the order to delete it in.
    pub async fn objects(&self) -> anyhow::Result<Vec<Reference>> {
        let mut all = Vec::new();
        let named = Collection::new(RBAC, None, "rolebindings");
        for binding in self.0.list(&named.with_fields(&format!("metadata.name={PROMETHEUS_ROLE}"))).await? {
            // apiservice/prometheus-role also makes one for other accounts.
            let is_ours = |subject: &Value| subject["name"] == NAME && subject["namespace"] == NAMESPACE;
            if items(&binding["subjects"]).iter().all(is_ours) {
                let namespace = binding["metadata"]["namespace"].as_str();
                // The binding goes last, since a second run finds the role by it.
                all.extend(
                    ["Role", "RoleBinding"]
                        .map(|kind| Reference::new(RBAC, kind, namespace, PROMETHEUS_ROLE)),
                );
            }
        }
        for grant in Grant::value_variants().iter().copied().map(Some).chain([None]) {
            all.extend(manifests(grant)?.iter().rev().map(Reference::of));
        }
        let mut present = Vec::new();
        for object in all {
            if self
                .0
                .get(&object)
                .await?
                .is_some_and(|found| found["metadata"]["deletionTimestamp"].is_null())
            {
                present.push(object);
            }
        }
        Ok(present)
    }
}
