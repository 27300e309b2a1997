//! How the server is set up, as its Deployment tells.

use std::path::Path;

use serde_json::Value;

use crate::admin::remote::{Reference, Remote, items, text};

/// Of the Deployment, the Service and the account, and by default of their namespace.
pub const NAME: &str = "fleet-metrics";
const KARMADA_PROGRAM: &str = "karmada-metrics-adapter";

pub struct Installation {
    pub namespace: String,
    /// Null if it was not found, and then every flag has its default.
    pub deployment: Value,
    /// The definition of the server's command line.
    serve_flags: &'static clap::Command,
}

impl Installation {
    pub fn reference(namespace: &str, name: &str) -> Reference {
        Reference::new("apps/v1", "Deployment", Some(namespace), name)
    }

    pub fn unknown(namespace: &str, serve_flags: &'static clap::Command) -> Self {
        Self { namespace: namespace.into(), deployment: Value::Null, serve_flags }
    }

    /// With the Deployment of this name, if there is one.
    pub async fn read(&self, cluster: &Remote, name: &str) -> anyhow::Result<Self> {
        let deployment = cluster.get(&Self::reference(&self.namespace, name)).await?.unwrap_or_default();
        Ok(Self { deployment, ..Self::unknown(&self.namespace, self.serve_flags) })
    }

    pub fn is_found(&self) -> bool {
        !self.deployment.is_null()
    }

    fn pod(&self) -> &Value {
        &self.deployment["spec"]["template"]["spec"]
    }

    /// A sidecar may come before it.
    fn container(&self) -> &Value {
        let all = items(&self.pod()["containers"]);
        let named = all.iter().find(|one| [NAME, KARMADA_PROGRAM].contains(&text(&one["name"])));
        named.unwrap_or(&self.pod()["containers"][0])
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        ["command", "args"].into_iter().flat_map(|key| items(&self.container()[key])).map(text)
    }

    /// A flag of `serve`: its values, or else its defaults. The command line is not parsed whole, since it may have
    /// `$(VARIABLE)`s, and flags of another version.
    pub fn values(&self, flag: &str) -> Vec<String> {
        let Some(definition) = self.serve_flags.get_arguments().find(|arg| arg.get_long() == Some(flag))
        else {
            return Vec::new();
        };
        let (mut words, mut given) = (self.words(), Vec::new());
        while let Some(word) = words.next() {
            match word.strip_prefix("--").and_then(|word| word.strip_prefix(flag)) {
                Some("") if definition.is_require_equals_set() => given.push("true"),
                Some("") => given.extend(words.next()),
                rest => given.extend(rest.and_then(|rest| rest.strip_prefix('='))),
            }
        }
        if given.is_empty() {
            given.extend(definition.get_default_values().iter().filter_map(|value| value.to_str()));
        }
        let split =
            given.iter().flat_map(|value| value.split(|c| Some(c) == definition.get_value_delimiter()));
        split.filter(|value| !value.is_empty()).map(str::to_owned).collect()
    }

    pub fn value(&self, flag: &str) -> Option<String> {
        self.values(flag).pop()
    }

    pub fn is_on(&self, switch: &str) -> bool {
        let is_true = |value: String| ["y", "yes", "t", "true", "on", "1"].contains(&&*value.to_lowercase());
        self.value(switch).is_some_and(is_true)
    }

    pub fn controllers(&self) -> Vec<String> {
        self.values("controllers").into_iter().filter(|name| name != "none").collect()
    }

    pub fn sources(&self) -> Vec<String> {
        let stands_in =
            self.words().next().is_some_and(|program| Path::new(program).ends_with(KARMADA_PROGRAM));
        self.values("member-source").into_iter().chain(stands_in.then(|| "karmada".into())).collect()
    }

    pub fn member_namespaces(&self) -> Vec<String> {
        let named = self.values("member-namespace");
        if named.is_empty() { vec![self.namespace.clone()] } else { named }
    }

    /// `None` if it does not elect a leader.
    pub fn lease(&self) -> Option<Reference> {
        let namespace = self.value("leader-elect-resource-namespace").unwrap_or(self.namespace.clone());
        let name = self.value("leader-elect-resource-name")?;
        (self.is_on("leader-elect") && !self.controllers().is_empty())
            .then(|| Reference::new("coordination.k8s.io/v1", "Lease", Some(&namespace), &name))
    }

    /// Whether its hub is another cluster than that of its pods, as on Karmada.
    pub fn is_hosted(&self) -> bool {
        ["kubeconfig", "authentication-kubeconfig"].iter().any(|flag| self.value(flag).is_some())
    }

    pub fn account(&self) -> &str {
        self.pod()["serviceAccountName"].as_str().unwrap_or("default")
    }

    /// The Secret that is mounted at or above `path`, and the key that is at `path`, which is empty for the whole.
    pub fn secret_at(&self, path: &str) -> Option<(Reference, String)> {
        let below = items(&self.container()["volumeMounts"]).iter().filter_map(|mount| {
            Some((mount, Path::new(path).strip_prefix(mount["mountPath"].as_str()?).ok()?.to_str()?))
        });
        let (mount, rest) = below.min_by_key(|(_, rest)| rest.len())?;
        let volume = items(&self.pod()["volumes"]).iter().find(|volume| volume["name"] == mount["name"])?;
        let file = Path::new(text(&mount["subPath"])).join(rest);
        let renamed =
            items(&volume["secret"]["items"]).iter().find(|item| Path::new(text(&item["path"])) == file);
        let key = renamed.map_or(file.to_str()?.trim_end_matches('/'), |item| text(&item["key"]));
        Some((Reference::secret(&self.namespace, volume["secret"]["secretName"].as_str()?), key.into()))
    }
}
