//! Reading kubeconfig files as leniently as kubectl does. Errors name a field and never quote its value.

pub(crate) mod document;
mod endpoint;
mod guard;
mod in_cluster;
mod node;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, bail, ensure};

pub use endpoint::EXEC_EXTENSION;
pub use guard::{Guard, check_variable};
pub use in_cluster::{in_cluster, pod_namespace};
pub use node::Node;

use crate::base::file;
use crate::base::text::quoted;
use crate::cluster::http::Endpoint;

/// One file, or several that are merged as kubectl merges them: the first to define a name wins.
pub struct Kubeconfig(Vec<Document>);

struct Document {
    root: serde_json::Value,
    /// What relative paths start from.
    directory: PathBuf,
}

/// A `cluster`, `user` or `context`, and the directory of its file.
#[derive(Clone, Copy)]
struct Section<'a> {
    node: Node<'a>,
    directory: &'a Path,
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

/// From a `cluster` and a `user` in a kubeconfig's spelling, which must already be trusted or vetted.
pub fn endpoint_of(cluster: &serde_json::Value, user: &serde_json::Value) -> anyhow::Result<Endpoint> {
    let section = |value| Section { node: Node::new(value), directory: Path::new("") };
    endpoint::resolve(section(cluster), section(user))
}

impl Kubeconfig {
    /// Parses `bytes` as the contents of `path`.
    pub fn parse(bytes: &[u8], path: &Path) -> anyhow::Result<Self> {
        let directory = std::path::absolute(path)?.parent().map(Path::to_owned).unwrap_or_default();
        Ok(Self(vec![Document { root: document::parse(bytes)?, directory }]))
    }

    /// For one whose writer is not trusted. It is vetted whole before anything in it is resolved.
    pub fn parse_guarded(bytes: &[u8], guard: &Guard) -> anyhow::Result<Self> {
        let kubeconfig = Self(vec![Document { root: document::parse(bytes)?, directory: PathBuf::new() }]);
        for (list, section) in [("clusters", "cluster"), ("users", "user")] {
            kubeconfig.named(list, section)?.iter().try_for_each(|(_, section)| guard.check(section.node))?;
        }
        Ok(kubeconfig)
    }

    /// What kubectl would use: this file; else those in `KUBECONFIG` that exist; else `~/.kube/config`.
    pub fn of_user(named: Option<&Path>) -> anyhow::Result<Self> {
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let paths: Vec<PathBuf> = match (named, listed) {
            (Some(path), _) => vec![path.into()],
            (None, Some(list)) => std::env::split_paths(&list).collect(),
            (None, None) => std::env::home_dir().into_iter().map(|home| home.join(".kube/config")).collect(),
        };
        let mut documents = Vec::new();
        for path in paths.iter().filter(|path| named.is_some() || path.exists()) {
            documents
                .extend(Self::parse(&file::read(path)?, path).with_context(|| path.display().to_string())?.0);
        }
        Ok(Self(documents))
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|document| document.root.is_null())
    }

    pub fn lists_contexts_or_is_empty(&self) -> bool {
        self.is_empty() || self.0.iter().any(|document| document.root.get("contexts").is_some())
    }

    /// The current context of a file, checked.
    pub fn load_current(path: &Path) -> anyhow::Result<Access> {
        let bytes = file::read(path)?;
        let access = Self::parse(&bytes, path).and_then(|kubeconfig| kubeconfig.access(None));
        access.with_context(|| format!("kubeconfig {}", path.display()))
    }

    /// The named context; else the current one, or the only one.
    pub fn access(&self, name: Option<&str>) -> anyhow::Result<Access> {
        let Context { name, settings, endpoint } = self.context(name)?;
        let endpoint = endpoint.and_then(|endpoint| endpoint.check().map(|()| endpoint));
        let endpoint = endpoint.with_context(|| format!("context {}", quoted(&name)))?;
        Ok(Access { endpoint, namespace: settings.text("namespace")? })
    }

    /// Likewise, and unchecked.
    pub fn context(&self, name: Option<&str>) -> anyhow::Result<Context<'_>> {
        let mut contexts = self.contexts()?;
        let current =
            self.0.iter().find_map(|document| Node::new(&document.root).text("current-context").transpose());
        let index = match name.map(str::to_owned).or(current.transpose()?) {
            Some(name) => {
                let index = contexts.iter().position(|context| context.name == name);
                index.with_context(|| format!("there is no context {}", quoted(&name)))?
            }
            None if contexts.len() == 1 => 0,
            None => bail!("current-context is not set"),
        };
        Ok(contexts.swap_remove(index))
    }

    /// In the file's order.
    pub fn contexts(&self) -> anyhow::Result<Vec<Context<'_>>> {
        let clusters: HashMap<_, _> = self.named("clusters", "cluster")?.into_iter().collect();
        let users: HashMap<_, _> = self.named("users", "user")?.into_iter().collect();
        let resolve = |context: Section<'_>| {
            let name = context.node.text("cluster")?.context("no cluster is set")?;
            let cluster =
                clusters.get(&name).with_context(|| format!("there is no cluster {}", quoted(&name)))?;
            let user = match context.node.text("user")? {
                Some(name) => {
                    *users.get(&name).with_context(|| format!("there is no user {}", quoted(&name)))?
                }
                None => Section { node: Node::EMPTY, ..context },
            };
            endpoint::resolve(*cluster, user)
        };
        let contexts = self.named("contexts", "context")?.into_iter();
        Ok(contexts
            .map(|(name, context)| Context { name, settings: context.node, endpoint: resolve(context) })
            .collect())
    }

    /// A list of `{name, SECTION}` entries.
    fn named(&self, list: &'static str, section: &str) -> anyhow::Result<Vec<(String, Section<'_>)>> {
        let (mut found, mut in_any_file) = (Vec::new(), HashSet::new());
        for Document { root, directory } in &self.0 {
            let (root, mut in_this_file) = (Node::new(root), HashSet::new());
            ensure!(root.text("kind")?.is_none_or(|kind| kind == "Config"), "kind is not Config");
            for entry in root.sections(list)? {
                let name = entry.text("name").context(list)?.unwrap_or_default();
                ensure!(
                    in_this_file.insert(name.clone()),
                    "{list}: the name {} is used twice",
                    quoted(&name)
                );
                if in_any_file.insert(name.clone()) {
                    found.push((name, Section { node: entry.section(section).context(list)?, directory }));
                }
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests;
