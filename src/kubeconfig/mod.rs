//! Reading kubeconfig files as leniently as kubectl does. Errors name a field and never quote its value.

mod document;
mod endpoint;
mod in_cluster;
mod node;

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context as _, bail, ensure};

pub use in_cluster::{in_cluster, pod_namespace};
pub use node::Node;

use crate::client::Endpoint;
use crate::file;
use crate::syntax::text::quoted;

pub struct Kubeconfig {
    document: serde_json::Value,
    /// What relative paths start from.
    directory: std::path::PathBuf,
}

pub struct Context<'a> {
    pub name: String,
    /// The `context` section.
    pub settings: Node<'a>,
    /// One context that is broken does not spoil the others.
    pub endpoint: anyhow::Result<Endpoint>,
}

/// A cluster to talk to, and the namespace that is meant when none is given.
pub struct Access {
    pub endpoint: Endpoint,
    pub namespace: Option<String>,
}

impl Kubeconfig {
    /// Parses `bytes` as the contents of `path`.
    pub fn parse(bytes: &[u8], path: &Path) -> anyhow::Result<Self> {
        let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self { document: document::parse(bytes)?, directory })
    }

    /// The current context of a file, checked.
    pub fn load_current(path: &Path) -> anyhow::Result<Access> {
        let bytes = file::read(path)?;
        let access = Self::parse(&bytes, path).and_then(|kubeconfig| kubeconfig.access(None));
        access.with_context(|| format!("kubeconfig {}", path.display()))
    }

    /// The named context; else the current one, or the only one.
    pub fn access(&self, name: Option<&str>) -> anyhow::Result<Access> {
        let mut contexts = self.contexts()?;
        let place = match name.map(str::to_owned).or(self.root().text("current-context")?) {
            Some(name) => {
                let place = contexts.iter().position(|context| context.name == name);
                place.with_context(|| format!("there is no context {}", quoted(&name)))?
            }
            None if contexts.len() == 1 => 0,
            None => bail!("current-context is not set"),
        };
        let Context { name, settings, endpoint } = contexts.swap_remove(place);
        let endpoint = endpoint.and_then(|endpoint| endpoint.check().map(|()| endpoint));
        let endpoint = endpoint.with_context(|| format!("context {}", quoted(&name)))?;
        Ok(Access { endpoint, namespace: settings.text("namespace")? })
    }

    /// In the file's order.
    pub fn contexts(&self) -> anyhow::Result<Vec<Context<'_>>> {
        ensure!(self.root().text("kind")?.is_none_or(|kind| kind == "Config"), "kind is not Config");
        let clusters: HashMap<_, _> = self.named("clusters", "cluster")?.into_iter().collect();
        let users: HashMap<_, _> = self.named("users", "user")?.into_iter().collect();
        let resolve = |settings: Node<'_>| {
            let name = settings.text("cluster")?.context("no cluster is set")?;
            let cluster =
                clusters.get(&name).with_context(|| format!("there is no cluster {}", quoted(&name)))?;
            let user = match settings.text("user")? {
                Some(name) => {
                    *users.get(&name).with_context(|| format!("there is no user {}", quoted(&name)))?
                }
                None => Node::EMPTY,
            };
            endpoint::resolve(*cluster, user, &self.directory)
        };
        let contexts = self.named("contexts", "context")?.into_iter();
        Ok(contexts.map(|(name, settings)| Context { name, settings, endpoint: resolve(settings) }).collect())
    }

    fn root(&self) -> Node<'_> {
        Node::new(&self.document)
    }

    /// A list of `{name, SECTION}` entries.
    fn named(&self, list: &str, section: &str) -> anyhow::Result<Vec<(String, Node<'_>)>> {
        let mut names = std::collections::HashSet::new();
        let entries = self.root().sections(list)?.into_iter().map(|entry| {
            let name = entry.text("name")?.unwrap_or_default();
            ensure!(names.insert(name.clone()), "the name {} is used twice", quoted(&name));
            Ok((name, entry.section(section)?))
        });
        entries.collect::<anyhow::Result<_>>().with_context(|| list.to_owned())
    }
}

#[cfg(test)]
mod tests;
