//! The flags for the hub, authentication and authorization.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tracing::warn;

use crate::base::duration;
use crate::cli::values::{GoArg, given, list};
use crate::cluster::http::{Client, Endpoint};
use crate::cluster::hub;
use crate::cluster::kubeconfig::{self, Kubeconfig};
use crate::cluster::objects::ApiServer;
use crate::cluster::pki::Roots;
use crate::model::query::InstallationId;
use crate::runtime::reload::Reloader;
use crate::runtime::tasks::Tasks;
use crate::server::auth::{
    AccessReviews, Authenticator, Authorizer, FrontProxy, IdentityHeaders, MASTERS, TokenReviews, TrustStore,
    follow_configmap,
};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "The hub, authentication and authorization")]
pub(super) struct Flags {
    /// The hub [default: the pod's cluster]. With no hub, only --client-ca-file certificates in system:masters get in
    #[arg(long, go_path())]
    kubeconfig: Option<PathBuf>,
    /// Where tokens are reviewed and the CAs are read [default: the hub]
    #[arg(long, go_path())]
    authentication_kubeconfig: Option<PathBuf>,
    /// Where rights are reviewed [default: the hub]
    #[arg(long, go_path())]
    authorization_kubeconfig: Option<PathBuf>,
    /// Do not read the ConfigMap kube-system/extension-apiserver-authentication
    #[arg(long, go_bool())]
    authentication_skip_lookup: bool,
    /// Start even if the hub cannot be read
    #[arg(long, go_bool())]
    authentication_tolerate_lookup_failure: bool,
    /// How long a token's review is remembered
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    authentication_token_webhook_cache_ttl: Duration,
    /// The CA of client certificates, in place of the ConfigMap's; reloaded on change
    #[arg(long, go_path())]
    client_ca_file: Option<PathBuf>,
    /// The CA of the front proxy; reloaded on change. With it, the --requestheader flags replace the ConfigMap's keys
    #[arg(long, go_path())]
    requestheader_client_ca_file: Option<PathBuf>,
    /// The common names that a front proxy may have [default: any]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    requestheader_allowed_names: Vec<String>,
    /// Headers with the user's name
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "x-remote-user")]
    requestheader_username_headers: Vec<String>,
    /// Headers with the user's UID
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    requestheader_uid_headers: Vec<String>,
    /// Headers with the user's groups
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "x-remote-group")]
    requestheader_group_headers: Vec<String>,
    /// Prefixes of headers with the user's extra fields
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "x-remote-extra-")]
    requestheader_extra_headers_prefix: Vec<String>,
    /// Paths that anyone may get; a trailing * makes one a prefix
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "/healthz,/readyz,/livez")]
    authorization_always_allow_paths: Vec<String>,
    /// How long a right that was granted is remembered
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    authorization_webhook_cache_authorized_ttl: Duration,
    /// How long a denial is remembered
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    authorization_webhook_cache_unauthorized_ttl: Duration,
}

pub(super) struct Access {
    pub id: InstallationId,
    pub hub: Option<Hub>,
    pub authenticator: Authenticator,
    pub authorizer: Authorizer,
}

pub(super) struct Hub {
    pub client: kube::Client,
    /// The same, for what is shared with members.
    pub server: ApiServer,
    /// Our own.
    pub namespace: String,
}

/// A client, and the namespace of the kubeconfig context that it came from.
type Connection = (Client, Option<String>);

impl Flags {
    pub async fn connect(
        &self,
        own_cluster: Option<Endpoint>,
        owns_objects: bool,
        tasks: &mut Tasks,
    ) -> anyhow::Result<Access> {
        let trust = self.trust_from_files(tasks)?;
        let authentication = load(self.authentication_kubeconfig.as_ref(), "--authentication-kubeconfig")?;
        let authorization = load(self.authorization_kubeconfig.as_ref(), "--authorization-kubeconfig")?;
        // The cluster that authenticates our callers is the one that aggregates us, even from a pod elsewhere.
        let named = load(self.kubeconfig.as_ref(), "--kubeconfig")?
            .or(authentication.clone())
            .or(authorization.clone());
        let hub = named.or_else(|| own_cluster.map(|endpoint| (Client::new(endpoint.into()), None)));
        let or_hub = |own: Option<Connection>| own.or(hub.clone()).map(|(client, _)| client);
        let (authentication, authorization) = (or_hub(authentication), or_hub(authorization));
        let (hub, context_namespace) = hub.unzip();

        let from_files = trust.current();
        let needs_lookup = from_files.clients.is_none() || from_files.front_proxy.is_none();
        let tolerate = self.authentication_tolerate_lookup_failure;
        match authentication.clone() {
            Some(client) if needs_lookup && !self.authentication_skip_lookup => {
                tasks.spawn("the hub's CAs", follow_configmap(client, Arc::clone(&trust), tolerate).await?);
            }
            Some(_) => {}
            None => warn!(
                "there is no hub (--kubeconfig), so only --client-ca-file certificates in {MASTERS} get in"
            ),
        }
        let namespace =
            kubeconfig::pod_namespace().or(context_namespace.flatten()).unwrap_or_else(|| "default".into());
        let tokens = authentication
            .map(|hub| TokenReviews::new(hub.to_kube(), self.authentication_token_webhook_cache_ttl));
        let (allowed_ttl, denied_ttl) = (
            self.authorization_webhook_cache_authorized_ttl,
            self.authorization_webhook_cache_unauthorized_ttl,
        );
        Ok(Access {
            id: hub::installation_id(hub.as_ref(), &namespace, tolerate, owns_objects).await?,
            hub: hub.map(|hub| Hub { client: hub.to_kube(), server: ApiServer::hub(hub), namespace }),
            authenticator: Authenticator { trust, tokens },
            authorizer: Authorizer {
                open_paths: list(&self.authorization_always_allow_paths),
                reviews: authorization.map(|hub| AccessReviews::new(hub.to_kube(), allowed_ttl, denied_ttl)),
            },
        })
    }

    fn trust_from_files(&self, tasks: &mut Tasks) -> anyhow::Result<Arc<TrustStore>> {
        let trust = Arc::new(TrustStore::default());
        if let Some(path) = given(self.client_ca_file.as_ref()) {
            let store = Arc::clone(&trust);
            let apply =
                move |[pem]: &[Vec<u8>; 1]| Roots::from_pem(pem).map(|roots| store.set_clients(roots));
            tasks.spawn_singleton(
                "client-ca",
                Reloader::start([path.into()], apply).context("--client-ca-file")?,
            );
        }
        if let Some(path) = given(self.requestheader_client_ca_file.as_ref()) {
            let (store, allowed_names) = (Arc::clone(&trust), list(&self.requestheader_allowed_names));
            let headers = IdentityHeaders {
                username: list(&self.requestheader_username_headers),
                uid: list(&self.requestheader_uid_headers),
                group: list(&self.requestheader_group_headers),
                extra_prefixes: list(&self.requestheader_extra_headers_prefix),
            };
            let apply = move |[pem]: &[Vec<u8>; 1]| {
                let (allowed_names, headers) = (allowed_names.clone(), headers.clone());
                Roots::from_pem(pem)
                    .map(|roots| store.set_front_proxy(FrontProxy { roots, allowed_names, headers }))
            };
            let follow = Reloader::start([path.into()], apply).context("--requestheader-client-ca-file")?;
            tasks.spawn_singleton("front-proxy-ca", follow);
        }
        Ok(trust)
    }
}

fn load(path: Option<&PathBuf>, flag: &'static str) -> anyhow::Result<Option<Connection>> {
    let access = given(path).map(Kubeconfig::load_current).transpose().context(flag)?;
    Ok(access.map(|access| (Client::new(access.endpoint.into()), access.namespace)))
}
