//! Opening a connection: TCP, a proxy if there is one, then TLS.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Context;
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use http::{HeaderMap, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tower::{BoxError, ServiceExt};

use super::{Endpoint, Trust};
use crate::cluster::pki::{self, PROVIDER, Roots, ServerCheck};

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The PEM that a connection's TLS is made from. When it changes, connections are replaced.
#[derive(Default, PartialEq, Eq)]
pub(super) struct TlsMaterial {
    pub authority: Option<Vec<u8>>,
    /// A certificate and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

pub(super) struct Dialer {
    destination: Uri,
    proxy: Option<(Intercept, Option<Tls>)>,
    proxy_headers: HeaderMap,
    tls: Option<Tls>,
}

struct Tls {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl TlsMaterial {
    pub fn dialer(&self, endpoint: &Endpoint) -> anyhow::Result<Dialer> {
        let destination = endpoint.server.join(&Uri::from_static("/"))?;
        let route = match &endpoint.proxy {
            Some(proxy) => Some(proxy.route(&destination)?),
            None => route_from_environment(&destination),
        };
        let proxy =
            route.map(|route| self.proxy_tls(endpoint, route.uri()).map(|tls| (route, tls))).transpose()?;
        let tls = endpoint.server.is_tls().then(|| self.server_tls(endpoint, &destination)).transpose()?;
        let proxy_headers = endpoint.proxy.iter().flat_map(|proxy| proxy.headers.iter().cloned()).collect();
        Ok(Dialer { destination, proxy, proxy_headers, tls })
    }

    fn server_check(&self, endpoint: &Endpoint) -> anyhow::Result<ServerCheck> {
        Ok(match (&endpoint.trust, &self.authority) {
            (Trust::Unverified, _) => ServerCheck::Skip,
            (_, Some(pem)) => {
                ServerCheck::Verify(vec![Roots::from_pem(pem).context("certificate authority")?.into()])
            }
            (_, None) => ServerCheck::Verify(vec![Roots::system()]),
        })
    }

    fn server_tls(&self, endpoint: &Endpoint, destination: &Uri) -> anyhow::Result<Tls> {
        let mut config = client_config(self.server_check(endpoint)?)?;
        if let Some((certificate, key)) = &self.identity {
            let identity = pki::certified_key(certificate, key).context("client certificate")?;
            config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
        }
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let name = endpoint.server_name.clone().map_or_else(|| host_name(destination), Ok)?;
        Ok(Tls { connector: Arc::new(config).into(), name })
    }

    /// An `https` proxy may have a certificate from the cluster's CA, which is all that Go accepts, or a public one.
    fn proxy_tls(&self, endpoint: &Endpoint, proxy: &Uri) -> anyhow::Result<Option<Tls>> {
        if proxy.scheme_str() != Some("https") {
            return Ok(None);
        }
        let mut check = self.server_check(endpoint)?;
        if let ServerCheck::Verify(sets) = &mut check {
            sets.push(Roots::system());
        }
        Ok(Some(Tls { connector: Arc::new(client_config(check)?).into(), name: host_name(proxy)? }))
    }
}

fn client_config(check: ServerCheck) -> anyhow::Result<ClientConfig> {
    let builder =
        ClientConfig::builder_with_provider(PROVIDER.clone()).with_safe_default_protocol_versions()?;
    let mut config =
        builder.dangerous().with_custom_certificate_verifier(Arc::new(check)).with_no_client_auth();
    // Connections last, so a session cache for each member would only cost memory.
    config.resumption = Resumption::disabled();
    Ok(config)
}

fn bare_host(uri: &Uri) -> &str {
    uri.host().unwrap_or_default().trim_matches(['[', ']'])
}

fn host_name(uri: &Uri) -> anyhow::Result<ServerName<'static>> {
    ServerName::try_from(bare_host(uri).to_owned()).context("the host is no DNS name or IP address")
}

/// Go's rules: `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` in either case, and never for loopback.
fn route_from_environment(destination: &Uri) -> Option<Intercept> {
    let host = bare_host(destination);
    if host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback()) {
        return None;
    }
    let variable = |name: &str| {
        let mut values = [name.to_owned(), name.to_lowercase()].into_iter().flat_map(std::env::var);
        values.find(|value| !value.is_empty()).unwrap_or_default()
    };
    let proxies = Matcher::builder().https(variable("HTTPS_PROXY")).http(variable("HTTP_PROXY"));
    proxies.no(exemptions(&variable("NO_PROXY"), destination)).build().intercept(destination)
}

/// hyper-util matches neither `*` against an IP address nor an entry that has a port, so those are rewritten.
fn exemptions(no_proxy: &str, destination: &Uri) -> String {
    let default_port = if destination.scheme_str() == Some("http") { 80 } else { 443 };
    let port = format!(":{}", destination.port_u16().unwrap_or(default_port));
    let entries = no_proxy.split(',').map(str::trim).map(|entry| match entry {
        "*" => bare_host(destination),
        _ if entry.parse::<IpAddr>().is_ok() => entry,
        _ => entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches('*').trim_matches(['[', ']']),
    });
    entries.collect::<Vec<_>>().join(",")
}

impl Dialer {
    /// The stream, and whether the server chose HTTP/2.
    pub async fn dial(&self) -> Result<(Box<dyn Stream>, bool), BoxError> {
        let stream = match &self.proxy {
            Some((route, tls)) => self.tunnel(route, tls.as_ref()).await?,
            None => tcp(self.destination.clone()).await?,
        };
        let Some(tls) = &self.tls else { return Ok((stream, false)) };
        let stream = tls.connector.connect(tls.name.clone(), stream).await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), is_http2))
    }

    async fn tunnel(&self, route: &Intercept, tls: Option<&Tls>) -> Result<Box<dyn Stream>, BoxError> {
        let is_socks = route.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks"));
        let address = match route.uri().port() {
            None if is_socks => {
                format!("socks5://{}:1080", route.uri().host().unwrap_or_default()).parse()?
            }
            _ => route.uri().clone(),
        };
        let mut stream = tcp(address).await.map_err(|error| format!("the proxy: {}", describe(&error)))?;
        if let Some(tls) = tls {
            stream = Box::new(tls.connector.connect(tls.name.clone(), stream).await?);
        }
        Ok(ask_proxy(stream, route, is_socks, self.proxy_headers.clone(), self.destination.clone())
            .await?
            .into_inner())
    }
}

type Opened = TokioIo<Box<dyn Stream>>;

/// The future is boxed because the compiler cannot otherwise tell that it is `Send`.
fn ask_proxy(
    stream: Box<dyn Stream>,
    route: &Intercept,
    is_socks: bool,
    headers: HeaderMap,
    destination: Uri,
) -> BoxFuture<'static, Result<Opened, BoxError>> {
    // hyper-util's handshakes want a connector, so they get one that hands over the open stream.
    let mut stream = Some(TokioIo::new(stream));
    let opened = tower::service_fn(move |_: Uri| {
        std::future::ready(stream.take().ok_or_else(|| std::io::Error::other("connected twice")))
    });
    if is_socks {
        let mut socks = SocksV5::new(route.uri().clone(), opened);
        if let Some((user, password)) = route.raw_auth() {
            socks = socks.with_auth(user.to_owned(), password.to_owned());
        }
        socks.oneshot(destination).err_into().boxed()
    } else {
        let mut connect = Tunnel::new(route.uri().clone(), opened);
        if let Some(credentials) = route.basic_auth() {
            connect = connect.with_auth(credentials.clone());
        }
        if !headers.is_empty() {
            connect = connect.with_headers(headers);
        }
        connect.oneshot(destination).err_into().boxed()
    }
}

pub(super) fn describe(error: &BoxError) -> String {
    crate::base::text::with_causes(&**error)
}

async fn tcp(address: Uri) -> Result<Box<dyn Stream>, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    Ok(Box::new(connector.oneshot(address).await?.into_inner()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        let is_exempt = |no_proxy, url: &str| {
            let url = url.parse().unwrap();
            Matcher::builder()
                .all("http://proxy")
                .no(exemptions(no_proxy, &url))
                .build()
                .intercept(&url)
                .is_none()
        };
        assert!(is_exempt("*", "https://192.0.2.1:6443"));
        assert!(is_exempt("other, 192.0.2.1:6443", "https://192.0.2.1:6443"));
        assert!(is_exempt("*.example.com:443", "https://api.example.com"));
        assert!(!is_exempt("192.0.2.1:443", "https://192.0.2.1:6443"));
    }
}
