//! Throwaway certificates for servers on loopback, and kubeconfigs that use them.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::http::{Client, Endpoint, Identity, Material, Trust};
use crate::cluster::pki::{Authority, Pair};
use crate::server::auth::MASTERS;

/// What [`LocalPki::context`] sends to members.
pub const TOKEN: &str = "simulated-member-token";

/// A CA, with `ca`, `server` and `admin` pairs in a directory that is removed on drop.
pub struct LocalPki {
    directory: TempDir,
    pub authority: Authority,
    pub serving: Pair,
    pub admin: Pair,
}

impl LocalPki {
    pub const LIFETIME: Duration = Duration::from_hours(24 * 30);

    pub fn new() -> anyhow::Result<Self> {
        let authority = Authority::new("fleet-metrics local CA", Self::LIFETIME)?;
        let pki = Self {
            directory: TempDir::with_prefix("fleet-metrics-")?,
            serving: authority.server(&["localhost", "127.0.0.1"], Self::LIFETIME)?,
            admin: authority.client("admin", Some(MASTERS), Self::LIFETIME)?,
            authority,
        };
        for (pair, name) in [(pki.authority.pair(), "ca"), (&pki.serving, "server"), (&pki.admin, "admin")] {
            pair.write(&pki.path(name))?;
        }
        // A file of its own, so that it can change while members are still trusted.
        std::fs::copy(pki.path("ca.crt"), pki.path("client-ca.crt"))?;
        Ok(pki)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The flags for a server on a free loopback port that admits our `admin`.
    pub fn serving_flags(&self) -> Vec<String> {
        let files = [
            ("tls-cert-file", "server.crt"),
            ("tls-private-key-file", "server.key"),
            ("client-ca-file", "client-ca.crt"),
        ];
        let files = files.map(|(flag, name)| format!("--{flag}={}", self.path(name).display()));
        files.into_iter().chain(["--bind-address=127.0.0.1".into(), "--secure-port=0".into()]).collect()
    }

    pub fn client(&self, address: SocketAddr, identity: Option<&Pair>) -> anyhow::Result<Client> {
        let identity = identity.cloned().map(|Pair { certificate, key }| Identity {
            certificate: Material::inline(certificate),
            key: Material::inline(key),
        });
        let trust = Trust::Authority(Material::inline(self.authority.pair().certificate.clone()));
        Ok(Client::new(
            Endpoint { trust, identity, ..Endpoint::anonymous(format!("https://{address}").parse()?) }.into(),
        ))
    }

    /// The sections of one context, for [`kubeconfig`].
    pub fn context(&self, name: &str, server: &str) -> Value {
        let cluster = json!({"server": server, "certificate-authority": self.path("ca.crt")});
        json!({"name": name, "cluster": cluster, "user": {"token": TOKEN}, "context": {"cluster": name, "user": name}})
    }

    pub fn admin_context(&self, name: &str, server: &str) -> Value {
        let mut context = self.context(name, server);
        context["user"] =
            json!({"client-certificate": self.path("admin.crt"), "client-key": self.path("admin.key")});
        context
    }
}

/// A kubeconfig whose current context is the first.
pub fn kubeconfig(contexts: &[Value]) -> String {
    let named = |section: &str| {
        contexts.iter().map(|c| json!({"name": c["name"], section: c[section]})).collect::<Value>()
    };
    let document = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": contexts.first().map(|first| &first["name"]),
        "clusters": named("cluster"), "users": named("user"), "contexts": named("context"),
    });
    format!("{document:#}\n")
}
