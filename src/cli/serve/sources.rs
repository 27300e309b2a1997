//! The flags that say who the members are.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};
use tokio::sync::watch;
use tracing::warn;

use super::access::Hub;
use crate::base::label;
use crate::base::selector::Selector;
use crate::cluster::http::{Endpoint, Material, Server, Trust};
use crate::cluster::kubeconfig::Guard;
use crate::fleet::members::inventory::hub::{
    ArgoCd, ClusterApi, ClusterProfiles, ClusterProxy, Follower, InSecrets, Karmada, KubeconfigSecrets,
    MemberSource, Ocm, Providers,
};
use crate::fleet::members::inventory::{Files, Inventory, Parts};
use crate::runtime::tasks::Tasks;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
enum Kind {
    Karmada,
    ClusterApi,
    Argocd,
    Secrets,
    ClusterProfile,
    Ocm,
}

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Members")]
pub(super) struct Flags {
    /// A kubeconfig, or a directory of them, reloaded on change. Every context is a member; repeatable
    #[arg(long, value_name = "PATH")]
    member_kubeconfig: Vec<PathBuf>,
    /// An inventory on the hub to take members from; repeatable
    #[arg(long, value_name = "KIND", value_enum, value_delimiter = ',')]
    member_source: Vec<Kind>,
    /// Only entries whose labels match are members, from files and every source [default: all]
    #[arg(long, value_name = "SELECTOR")]
    member_selector: Option<Selector>,
    /// Where the Secret and ClusterProfile sources look; repeatable [default: the pod's, else that of the hub's context]
    #[arg(long, value_name = "NS", value_delimiter = ',', value_parser = namespace)]
    member_namespace: Vec<String>,
    /// Which Secrets the secrets source reads
    #[arg(long, value_name = "SELECTOR", default_value = "sigs.k8s.io/multicluster-runtime-kubeconfig=true")]
    member_secret_selector: Selector,
    /// A command that a Secret's credentials may run, with any arguments; repeatable
    #[arg(long, value_name = "COMMAND")]
    allow_exec_plugin: Vec<String>,
    /// The plugins that get credentials for ClusterProfiles, as JSON
    #[arg(long, value_name = "PATH")]
    clusterprofile_provider_file: Option<PathBuf>,
    /// The user server of Open Cluster Management's cluster-proxy [default: members are dialled directly]
    #[arg(long, value_name = "URL")]
    ocm_proxy_url: Option<String>,
    /// The CA of that server; reloaded on change [default: the system's roots]
    #[arg(long, value_name = "PATH")]
    ocm_proxy_ca_file: Option<PathBuf>,
    /// The ManagedServiceAccount whose token is used in each ManagedCluster
    #[arg(long, value_name = "NAME", default_value = "fleet-metrics", value_parser = account)]
    ocm_service_account: String,
}

fn account(name: &str) -> Result<String, &'static str> {
    name.split('.').all(label::is_namespace).then(|| name.to_owned()).ok_or("not an account's name")
}

fn namespace(name: &str) -> Result<String, &'static str> {
    label::is_namespace(name).then(|| name.to_owned()).ok_or("not a namespace's name")
}

/// What has been read from files.
pub(super) struct Opened {
    files: Files,
    providers: Arc<Providers>,
    cluster_proxy: Option<ClusterProxy>,
}

impl Flags {
    pub fn open(&self) -> anyhow::Result<Opened> {
        ensure!(
            !self.member_secret_selector.is_empty(),
            "--member-secret-selector cannot be empty: it would match every Secret"
        );
        let mut providers = Providers::default();
        if self.member_source.contains(&Kind::ClusterProfile) {
            let path = self.clusterprofile_provider_file.as_ref();
            let path =
                path.context("--member-source=cluster-profile needs --clusterprofile-provider-file")?;
            providers = Providers::load(path)
                .with_context(|| format!("--clusterprofile-provider-file {}", path.display()))?;
        }
        let files = Files::open(&self.member_kubeconfig)?;
        if files.inventory().members.is_empty() && self.member_source.is_empty() {
            warn!("there are no members: --member-kubeconfig and --member-source add them");
        }
        Ok(Opened { files, providers: providers.into(), cluster_proxy: self.cluster_proxy()? })
    }

    fn cluster_proxy(&self) -> anyhow::Result<Option<ClusterProxy>> {
        let authority = self.ocm_proxy_ca_file.clone().map(Material::File);
        let Some(url) = &self.ocm_proxy_url else {
            ensure!(authority.is_none(), "--ocm-proxy-ca-file needs --ocm-proxy-url");
            return Ok(None);
        };
        ensure!(self.member_source.contains(&Kind::Ocm), "--ocm-proxy-url needs --member-source=ocm");
        let server: Server = url.parse().context("--ocm-proxy-url")?;
        ensure!(server.is_tls(), "--ocm-proxy-url must be https, since members' tokens are sent to it");
        let trust = authority.map_or(Trust::SystemRoots, Trust::Authority);
        let endpoint = Endpoint { trust: trust.clone(), ..Endpoint::anonymous(server.clone()) };
        endpoint.check().context("--ocm-proxy-ca-file")?;
        Ok(Some(ClusterProxy { server, trust }))
    }

    /// Files come first, and then sources in a fixed order, which settles a tie for a name.
    pub fn start(
        &self,
        opened: Opened,
        hub: Option<&Hub>,
        tasks: &mut Tasks,
    ) -> anyhow::Result<watch::Receiver<Inventory>> {
        let mut started =
            Started { parts: Parts::new(self.member_selector.clone().unwrap_or_default()), tasks };
        started.tasks.spawn_singleton("member-files", opened.files.publishing_to(started.parts.add()));
        for kind in self.member_source.iter().collect::<BTreeSet<_>>() {
            let Hub { server, namespace: own, .. } =
                hub.context("--member-source needs a hub: pass --kubeconfig")?;
            if *kind == Kind::Karmada {
                started.follow(Karmada::new(server), None);
            }
            if *kind == Kind::Ocm {
                started
                    .follow(Ocm::new(opened.cluster_proxy.clone(), &self.ocm_service_account, server), None);
            }
            let given = self.member_namespace.iter();
            for namespace in
                given.chain(self.member_namespace.is_empty().then_some(own)).collect::<BTreeSet<_>>()
            {
                let (guard, index) =
                    (Guard { commands: self.allow_exec_plugin.clone() }, Some(namespace.as_str()));
                match kind {
                    Kind::Karmada | Kind::Ocm => {}
                    Kind::ClusterApi => started.follow(ClusterApi::new(guard, server, namespace), index),
                    Kind::Argocd => {
                        let format = ArgoCd { guard, hub_trust: server.client.endpoint().trust.clone() };
                        started.follow(InSecrets::new(format, server, namespace), index);
                    }
                    Kind::Secrets => {
                        let format =
                            KubeconfigSecrets { selector: self.member_secret_selector.to_string(), guard };
                        started.follow(InSecrets::new(format, server, namespace), index);
                    }
                    Kind::ClusterProfile => started.follow(
                        ClusterProfiles::new(Arc::clone(&opened.providers), server, namespace),
                        index,
                    ),
                }
            }
        }
        Ok(started.parts.subscribe())
    }
}

struct Started<'a> {
    parts: Parts,
    tasks: &'a mut Tasks,
}

impl Started<'_> {
    fn follow(&mut self, source: impl MemberSource, namespace: Option<&str>) {
        self.tasks.spawn_singleton("member-sources", Follower::new(source, namespace, self.parts.add()));
    }
}
