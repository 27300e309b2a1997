//! ClusterProfiles. They hold no credentials: a plugin from the operator's provider file supplies those.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::discovered::Discovered;
use super::go_json::{ANY, Fields};
use super::{MemberSource, Metadata, Trouble, current};
use crate::base::file;
use crate::base::text::quoted;
use crate::cluster::http::Endpoint;
use crate::cluster::kubeconfig::{self, Node, check_variable, document};
use crate::cluster::objects::{ApiServer, Key, Object};
use crate::fleet::members::inventory::MemberSpec;

const GROUP: &str = "multicluster.x-k8s.io";
const API: &str = "clusterprofiles.multicluster.x-k8s.io";
const ARGS_EXTENSION: &str = "clusterprofiles.multicluster.x-k8s.io/exec/additional-args";
const ENV_EXTENSION: &str = "clusterprofiles.multicluster.x-k8s.io/exec/additional-envs";

const PROVIDER_FILE: Fields = Fields(&[(
    "providers",
    Fields(&[
        ("name", ANY),
        ("execConfig", EXEC_CONFIG),
        ("profileSourcedCLIArgsPolicy", ANY),
        ("profileSourcedEnvVarsPolicy", ANY),
    ]),
)]);
const EXEC_CONFIG: Fields = Fields(&[
    ("apiVersion", ANY),
    ("command", ANY),
    ("args", ANY),
    ("env", Fields(&[("name", ANY), ("value", ANY)])),
    ("installHint", ANY),
    ("interactiveMode", ANY),
    ("provideClusterInfo", ANY),
]);

/// `--clusterprofile-provider-file`.
#[derive(Default, Deserialize)]
pub struct Providers {
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Provider {
    name: String,
    exec_config: Value,
    #[serde(default, rename = "profileSourcedCLIArgsPolicy")]
    args_policy: ArgsPolicy,
    #[serde(default, rename = "profileSourcedEnvVarsPolicy")]
    env_policy: EnvPolicy,
}

#[derive(Default, PartialEq, Deserialize)]
enum ArgsPolicy {
    #[default]
    #[serde(alias = "")]
    Ignore,
    Append,
}

#[derive(Default, PartialEq, Deserialize)]
enum EnvPolicy {
    #[default]
    #[serde(alias = "")]
    Ignore,
    AppendIfNotExists,
    Replace,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Profile {
    metadata: Metadata,
    status: Status,
}

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    access_providers: Value,
    /// The older name, which the newer overrides.
    credential_providers: Value,
}

impl Object for Profile {
    fn is_kept(&self) -> bool {
        self.metadata.deletion_timestamp.is_none()
    }
}

impl Providers {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let bytes = file::read(path)?;
        let text = document::text(&bytes)?;
        let file: Self =
            serde_json::from_value(PROVIDER_FILE.read(text.as_bytes()).context("it is not JSON")?)?;
        ensure!(!file.providers.is_empty(), "it lists no providers");
        for provider in &file.providers {
            ensure!(
                provider.exec_config.is_object(),
                "provider {} has no execConfig",
                quoted(&provider.name)
            );
            let checked = provider.endpoint(Node::new(&json!({"server": "https://localhost"})));
            checked.with_context(|| format!("provider {}", quoted(&provider.name)))?;
        }
        Ok(file)
    }

    /// Through the first of ours that the profile lists.
    fn endpoint(
        &self,
        Status { access_providers, credential_providers }: &Status,
    ) -> anyhow::Result<Endpoint> {
        let offers =
            [access_providers, credential_providers].into_iter().filter_map(Value::as_array).flatten();
        let matched = self
            .providers
            .iter()
            .find_map(|ours| Some((ours, offers.clone().find(|offer| offer["name"] == *ours.name)?)));
        let (provider, offer) =
            matched.context("it has no access provider that --clusterprofile-provider-file lists")?;
        provider.endpoint(Node::new(offer).section("cluster")?)
    }
}

impl Provider {
    fn endpoint(&self, offered: Node<'_>) -> anyhow::Result<Endpoint> {
        let (mut exec, ours) = (self.exec_config.clone(), Node::new(&self.exec_config));
        if self.args_policy == ArgsPolicy::Append {
            let more = json!({ARGS_EXTENSION: offered.extension(ARGS_EXTENSION)?.value()});
            exec["args"] = [ours.texts("args")?, Node::new(&more).texts(ARGS_EXTENSION)?].concat().into();
        }
        let mut env: Vec<_> = ours.sections("env")?.into_iter().map(|entry| entry.value().clone()).collect();
        let more = offered.extension(ENV_EXTENSION)?;
        for name in more.keys().filter(|_| self.env_policy != EnvPolicy::Ignore) {
            check_variable(name)?;
            // Of two with one name, the later counts.
            let index = if self.env_policy == EnvPolicy::Replace { env.len() } else { 0 };
            env.insert(index, json!({"name": name, "value": more.value()[name]}));
        }
        exec["env"] = env.into();
        // As upstream, nothing else is taken. Above all, no file path.
        let taken = ["server", "certificate-authority-data", "proxy-url", "extensions"];
        let cluster = taken.into_iter().map(|field| (field, offered.value()[field].clone())).collect();
        kubeconfig::endpoint_of(&cluster, &json!({"exec": exec}))
    }
}

pub struct ClusterProfiles {
    providers: Arc<Providers>,
    profiles: Discovered<Profile>,
}

impl ClusterProfiles {
    pub fn new(providers: Arc<Providers>, hub: &ApiServer, namespace: &str) -> Self {
        Self { providers, profiles: Discovered::new(hub, GROUP, "clusterprofiles", namespace) }
    }
}

impl MemberSource for ClusterProfiles {
    const NAME: &'static str = "cluster-profile";
    type Entry = Profile;

    async fn list(&mut self) -> Result<Vec<(Key, Profile)>, Trouble> {
        let listed = self.profiles.read(|state| {
            Ok(current(state, API)?.iter().map(|(key, profile)| (key.clone(), profile.clone())).collect())
        });
        listed.await.map_err(|failure| Trouble::undiscovered(API, &failure))?
    }

    async fn changed(&self) {
        self.profiles.changed().await;
    }

    fn translate(&self, key: &Key, profile: &Profile) -> MemberSpec {
        let member = profile.metadata.member(&key.name, Self::NAME, "ClusterProfile", key);
        member.with_endpoint(self.providers.endpoint(&profile.status))
    }
}
