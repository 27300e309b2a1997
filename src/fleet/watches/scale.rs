//! A workload in one cluster, through its scale subresource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use serde::Deserialize;

use crate::base::selector::Selector;
use crate::cluster::objects::{ApiServer, Collection};
use crate::model::answer::{Cause, Failure};
use crate::model::query::{encode_path, is_safe_segment};
use crate::scaling::hpa::Target;

/// Each costs a call, and a member says how many there are.
const MAX_VERSIONS: usize = 16;

/// How a server has a target's kind.
pub enum Served {
    Not,
    WithoutScale,
    /// With the path of the target's scale.
    At(String),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Scale {
    spec: ScaleSpec,
    status: ScaleStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScaleSpec {
    /// Zero is left out.
    replicas: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScaleStatus {
    /// A Scale of `extensions/v1beta1`, such as a DeploymentConfig's, has a map here, and the text in `targetSelector`.
    selector: serde_json::Value,
    target_selector: String,
}

struct Discovered {
    api_version: String,
    kind: String,
    plural: String,
    has_scale: bool,
}

#[derive(Deserialize)]
struct Discovery {
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct Resource {
    name: String,
    kind: String,
}

impl Scale {
    pub fn replicas(&self) -> u32 {
        self.spec.replicas
    }

    /// Never the empty one, which would match every pod in the namespace.
    pub fn selector(&self) -> Option<Selector> {
        self.status
            .selector
            .as_str()
            .unwrap_or(&self.status.target_selector)
            .parse()
            .ok()
            .filter(|selector: &Selector| !selector.is_empty())
    }
}

impl Target {
    fn version(&self) -> &str {
        if self.api_version.is_empty() { "v1" } else { &self.api_version }
    }

    /// Whether its parts can stand in a path.
    pub fn is_possible(&self) -> bool {
        self.version().splitn(2, '/').chain([self.name.as_str()]).all(is_safe_segment)
    }

    pub fn collection(&self, namespace: &str, plural: &str) -> Collection {
        Collection::new(self.version(), Some(namespace), plural)
    }

    /// For one that [`Self::is_possible`].
    pub async fn find(&self, server: &ApiServer, namespace: &str) -> Result<Served, Failure> {
        Ok(match self.discover(server).await? {
            None => Served::Not,
            Some(Discovered { has_scale: false, .. }) => Served::WithoutScale,
            Some(Discovered { api_version, plural, .. }) => Served::At(
                Collection::new(&api_version, Some(namespace), &plural).path_of(&[&self.name, "scale"]),
            ),
        })
    }

    /// With its kind and version as the server spells them. Kubernetes' own kinds are often named with none, or an old one.
    pub async fn as_served(&self, server: &ApiServer) -> Result<Self, Failure> {
        let in_apps = Self { api_version: "apps/v1".into(), ..self.clone() };
        let may_be_in_apps = matches!(self.group(), "" | "extensions");
        for candidate in
            [self].into_iter().chain(may_be_in_apps.then_some(&in_apps)).filter(|it| it.is_possible())
        {
            if let Some(Discovered { api_version, kind, has_scale: true, .. }) =
                candidate.discover(server).await?
            {
                return Ok(Self { api_version, kind, name: self.name.clone() });
            }
        }
        Err(Failure::new(
            Cause::Configuration,
            &format!("no kind {} of {:?} can be scaled", self.kind, self.api_version),
        ))
    }

    /// Its resource as a query for a custom metric names that, if the server has its kind.
    pub async fn resource(&self, server: &ApiServer) -> Result<Option<String>, Failure> {
        let named =
            |found: Discovered| format!("{}.{}", found.plural, self.group()).trim_end_matches('.').to_owned();
        Ok(self.discover(server).await?.map(named))
    }

    /// As to the HPA controller, only the group and the kind matter, so a version that the server has dropped is no
    /// obstacle.
    async fn discover(&self, server: &ApiServer) -> Result<Option<Discovered>, Failure> {
        if let Some(found) = self.discover_in(server, self.version().into()).await? {
            return Ok(Some(found));
        }
        for api_version in self.other_versions(server).await? {
            if let Some(found) = self.discover_in(server, api_version).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Of its group, in the server's order of preference.
    async fn other_versions(&self, server: &ApiServer) -> Result<Vec<String>, Failure> {
        let mut versions = vec!["v1".to_owned()];
        if !self.group().is_empty() {
            let group: Option<APIGroup> = server.object(encode_path(&["apis", self.group()])).await?;
            let listed = group.into_iter().flat_map(|group| group.versions).map(|one| one.version);
            let listed = listed.filter(|version| is_safe_segment(version)).take(MAX_VERSIONS);
            versions = listed.map(|version| format!("{}/{version}", self.group())).collect();
        }
        versions.retain(|version| version != self.version());
        Ok(versions)
    }

    async fn discover_in(
        &self,
        server: &ApiServer,
        api_version: String,
    ) -> Result<Option<Discovered>, Failure> {
        let discovery: Option<Discovery> =
            server.object(Collection::new(&api_version, None, "").discovery_path()).await?;
        let resources = discovery.map(|discovery| discovery.resources).unwrap_or_default();
        // That also passes over subresources, whose names hold a slash.
        let found = resources
            .iter()
            .find(|resource| self.is_of_kind(&resource.kind) && is_safe_segment(&resource.name));
        Ok(found.map(|Resource { name: plural, kind }| Discovered {
            api_version,
            kind: kind.clone(),
            plural: plural.clone(),
            has_scale: resources.iter().any(|resource| resource.name == format!("{plural}/scale")),
        }))
    }
}
