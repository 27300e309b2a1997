//! Where an API server is and how to get in: the one description that every source of members produces.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, anyhow, bail, ensure};
use http::uri::{Authority, Scheme};
use http::{HeaderName, HeaderValue, Uri};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use rustls::pki_types::ServerName;

use super::ExecPlugin;
use super::session::Credentials;
use crate::base::file;

/// How the TLS name in Teleport's kubeconfigs begins.
const TELEPORT_NAME: &str = "kube-teleport-proxy-alpn.";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    pub server: Server,
    pub trust: Trust,
    /// The name to expect in the server's certificate, in place of its host.
    pub server_name: Option<ServerName<'static>>,
    pub proxy: Option<Proxy>,
    pub identity: Option<Identity>,
    pub authorization: Option<Authorization>,
    pub impersonation: Vec<(HeaderName, HeaderValue)>,
    pub disables_compression: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    SystemRoots,
    Authority(Material),
    Unverified,
}

/// A client certificate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub certificate: Material,
    pub key: Material,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Authorization {
    Bearer(Material),
    /// `USER:PASSWORD`.
    Basic(Secret),
    Exec(Box<ExecPlugin>),
}

/// Bytes that are given outright, or are in a file that is read again as it changes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Material {
    Inline(Secret),
    File(PathBuf),
}

/// Bytes that `Debug` does not show.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret(pub Vec<u8>);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

impl Material {
    pub fn inline(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Inline(Secret(bytes.into()))
    }

    pub fn read(&self) -> anyhow::Result<Vec<u8>> {
        match self {
            Self::Inline(secret) => Ok(secret.0.clone()),
            Self::File(path) => file::read(path),
        }
    }
}

impl Endpoint {
    /// No credentials, the system's roots, and the environment's proxy.
    pub fn anonymous(server: Server) -> Self {
        Self {
            server,
            trust: Trust::SystemRoots,
            server_name: None,
            proxy: None,
            identity: None,
            authorization: None,
            impersonation: Vec::new(),
            disables_compression: false,
        }
    }

    /// Reads its files and parses its certificates, to report early what would fail later. It runs no plugin.
    pub fn check(&self) -> anyhow::Result<()> {
        Credentials::read(self)?.tls.dialer(self).map(drop)
    }

    /// Equal for two endpoints that are sure to reach the same cluster. One URL can lead to several clusters, chosen
    /// by credentials, TLS name or proxy.
    pub fn destination(&self) -> impl std::hash::Hash + Eq + '_ {
        (self.route(), &self.identity, &self.authorization)
    }

    /// Equal for two endpoints that differ at most in who calls. To Teleport, the credentials also say which cluster.
    pub fn route(&self) -> impl std::hash::Hash + Eq + '_ {
        let is_teleport =
            self.server_name.as_ref().is_some_and(|name| name.to_str().starts_with(TELEPORT_NAME));
        (
            &self.server,
            &self.server_name,
            &self.proxy,
            is_teleport.then_some((&self.identity, &self.authorization)),
        )
    }

    pub(super) fn plugin(&self) -> Option<&ExecPlugin> {
        match &self.authorization {
            Some(Authorization::Exec(plugin)) => Some(plugin),
            _ => None,
        }
    }

    pub(super) fn uses_files(&self) -> bool {
        let is_file = |material: &Material| matches!(material, Material::File(_));
        matches!(&self.trust, Trust::Authority(ca) if is_file(ca))
            || matches!(&self.authorization, Some(Authorization::Bearer(token)) if is_file(token))
            || self
                .identity
                .as_ref()
                .is_some_and(|identity| is_file(&identity.certificate) || is_file(&identity.key))
    }
}

/// A server's URL, which may have a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Server {
    scheme: Scheme,
    authority: Authority,
    prefix: String,
}

impl Server {
    pub fn is_tls(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    /// It is a Service of the cluster that we run in, and no proxy with many clusters below it.
    pub fn is_service(&self) -> bool {
        self.prefix.is_empty() && self.authority.host().split('.').nth(2) == Some("svc")
    }

    pub(super) fn join(&self, path: &Uri) -> http::Result<Uri> {
        let builder = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone());
        match path.path_and_query() {
            Some(path) if self.prefix.is_empty() => builder.path_and_query(path.clone()),
            _ => builder.path_and_query(format!("{}{path}", self.prefix)),
        }
        .build()
    }
}

// The errors do not quote the URL, which may hold a password.
impl FromStr for Server {
    type Err = anyhow::Error;

    fn from_str(url: &str) -> anyhow::Result<Self> {
        let uri: Uri = url.parse().map_err(|error| anyhow!("not a URL: {error}"))?;
        let (Some(scheme), Some(authority)) = (uri.scheme(), uri.authority()) else { bail!("not a URL") };
        ensure!([Scheme::HTTPS, Scheme::HTTP].contains(scheme), "the scheme must be https or http");
        ensure!(!authority.as_str().contains('@'), "a URL may not hold a user or password");
        ensure!(!authority.host().is_empty(), "the URL has no host");
        let default_port = if *scheme == Scheme::HTTPS { 443 } else { 80 };
        let authority = match authority.port_u16() {
            Some(port) if port == default_port => authority.host().parse()?,
            None if authority.as_str() != authority.host() => bail!("the URL's port is invalid"),
            _ => authority.clone(),
        };
        Ok(Self { scheme: scheme.clone(), authority, prefix: uri.path().trim_end_matches('/').to_owned() })
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.prefix)
    }
}

/// An `http`, `https` or `socks5` proxy's URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Proxy {
    pub url: Secret,
    /// Sent with CONNECT, and never to the server.
    pub headers: Vec<(HeaderName, HeaderValue)>,
}

impl Proxy {
    pub(super) fn url(&self) -> String {
        String::from_utf8_lossy(&self.url.0).into_owned()
    }

    /// An explicit proxy is used whatever `NO_PROXY` says.
    pub(super) fn route(&self, destination: &Uri) -> anyhow::Result<Intercept> {
        let route = Matcher::builder().all(self.url()).build().intercept(destination);
        route
            .filter(|route| matches!(route.uri().scheme_str(), Some("http" | "https" | "socks5" | "socks5h")))
            .context("the proxy must be an http, https or socks5 URL")
    }
}
