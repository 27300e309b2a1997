//! A workload in one cluster, through its scale subresource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIGroup;
use serde::Deserialize;

use crate::base::selector::Selector;
use crate::cluster::objects::{ApiServer, Collection};
use crate::model::answer::Failure;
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
#[serde(default)]
struct ScaleStatus {
    selector: String,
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
        self.status.selector.parse().ok().filter(|selector: &Selector| !selector.is_empty())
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

    /// For one that [`Self::is_possible`]. As to the HPA controller, only the group and the kind matter, so a version
    /// that the server has dropped is no obstacle.
    pub async fn find(&self, server: &ApiServer, namespace: &str) -> Result<Served, Failure> {
        let mut served = self.find_in_version(server, namespace).await?;
        if matches!(served, Served::Not) {
            for api_version in self.other_versions(server).await? {
                served = Self { api_version, ..self.clone() }.find_in_version(server, namespace).await?;
                if !matches!(served, Served::Not) {
                    break;
                }
            }
        }
        Ok(served)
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

    async fn find_in_version(&self, server: &ApiServer, namespace: &str) -> Result<Served, Failure> {
        let discovery: Option<Discovery> =
            server.object(self.collection(namespace, "").discovery_path()).await?;
        let resources = discovery.map(|discovery| discovery.resources).unwrap_or_default();
        // That also passes over subresources, whose names hold a slash.
        let found =
            resources.iter().find(|resource| resource.kind == self.kind && is_safe_segment(&resource.name));
        let Some(Resource { name: plural, .. }) = found else { return Ok(Served::Not) };
        Ok(if resources.iter().any(|resource| resource.name == format!("{plural}/scale")) {
            Served::At(self.collection(namespace, plural).path_of(&[&self.name, "scale"]))
        } else {
            Served::WithoutScale
        })
    }
}
