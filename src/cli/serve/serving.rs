//! The flags for ports, TLS and limits on callers.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use clap::builder::PossibleValue;
use tracing::warn;

use crate::base::duration;
use crate::cli::values::{BindAddress, GoArg, given, list, positive_duration};
use crate::cluster::pki::{self, Authority, Pair};
use crate::runtime::reload::Reloader;
use crate::runtime::tasks::Tasks;
use crate::server::listener::{ListenOptions, Listener};
use crate::server::tls::{ServingCertificate, TlsOptions};

const SELF_SIGNED_LIFETIME: Duration = Duration::from_hours(24 * 365);
const TLS_VERSIONS: [&str; 4] = ["VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"];

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Serving")]
pub(super) struct Flags {
    /// The address to serve HTTPS on
    #[arg(long, value_name = "IP", default_value = "0.0.0.0")]
    bind_address: IpAddr,
    /// The port to serve HTTPS on; 0 takes any that is free
    #[arg(long, value_name = "PORT", default_value_t = 443)]
    secure_port: u16,
    /// The serving certificate and its chain, reloaded on change
    #[arg(long, go_path())]
    tls_cert_file: Option<PathBuf>,
    /// Its key
    #[arg(long, go_path())]
    tls_private_key_file: Option<PathBuf>,
    /// Without those two: serve apiserver.crt and apiserver.key from here, self-signing them if they are missing
    #[arg(long, go_path())]
    cert_dir: Option<PathBuf>,
    /// Nothing below TLS 1.2 is ever served
    #[arg(long, value_name = "VERSION", default_value = "VersionTLS12", value_parser = tls_versions())]
    tls_min_version: String,
    /// The TLS 1.2 suites to allow, by Go's names
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tls_cipher_suites: Vec<String>,
    /// The key exchange groups to allow, by IANA's numbers
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    tls_curve_preferences: Vec<String>,
    /// Serve only HTTP/1.1
    #[arg(long, go_bool())]
    disable_http2_serving: bool,
    /// Let several processes listen on the port
    #[arg(long, go_bool())]
    permit_port_sharing: bool,
    /// Serve /metrics here over plain HTTP, without authentication; 0 is off
    #[arg(long, value_name = "[HOST]:PORT", default_value = "0")]
    metrics_bind_address: BindAddress,
    /// After SIGTERM, keep serving this long with readiness failing, while the Service stops sending requests
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::parse)]
    pub shutdown_delay_duration: Duration,
    /// Queries at once, beyond which the answer is 429; 0 is no limit. Probes and discovery are exempt
    #[arg(long, value_name = "COUNT", default_value_t = 400, help_heading = "Limits")]
    max_requests_inflight: u32,
    /// Requests at once on one connection [default: 1000]
    #[arg(long, value_name = "COUNT", help_heading = "Limits")]
    http2_max_streams_per_connection: Option<u32>,
    /// The time a client has for its TLS handshake, and again for a request's headers
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = positive_duration, help_heading = "Limits")]
    client_header_timeout: Duration,
}

/// As with any Go flag, the empty value is the default.
fn tls_versions() -> Vec<PossibleValue> {
    TLS_VERSIONS.map(PossibleValue::new).into_iter().chain([PossibleValue::new("").hide(true)]).collect()
}

impl Flags {
    pub fn certificate(&self, tasks: &mut Tasks) -> anyhow::Result<Arc<ServingCertificate>> {
        let paths = match (given(self.tls_cert_file.as_ref()), given(self.tls_private_key_file.as_ref())) {
            (Some(chain), Some(key)) => [chain.to_owned(), key.to_owned()],
            (None, None) => self.in_cert_dir(given(self.cert_dir.as_ref()).context(
                "there is no serving certificate: pass --tls-cert-file and --tls-private-key-file \
                 (`fleet-metrics certs` writes a pair), or --cert-dir to self-sign one",
            )?)?,
            _ => bail!("--tls-cert-file and --tls-private-key-file go together"),
        };
        let certificate = Arc::new(ServingCertificate::default());
        let serving = Arc::clone(&certificate);
        let apply =
            move |[chain, key]: &[Vec<u8>; 2]| pki::certified_key(chain, key).map(|pair| serving.set(pair));
        tasks.spawn_singleton(
            "serving-certificate",
            Reloader::start(paths, apply).context("serving certificate")?,
        );
        Ok(certificate)
    }

    fn in_cert_dir(&self, directory: &Path) -> anyhow::Result<[PathBuf; 2]> {
        let stem = directory.join("apiserver");
        let paths = ["crt", "key"].map(|extension| stem.with_added_extension(extension));
        if !paths.iter().any(|path| path.exists()) {
            std::fs::create_dir_all(directory)
                .with_context(|| format!("cannot create {}", directory.display()))?;
            let mut hosts = ["localhost", "127.0.0.1", "::1"].map(str::to_owned).to_vec();
            hosts.extend((!self.bind_address.is_unspecified()).then(|| self.bind_address.to_string()));
            let authority = Authority::new("fleet-metrics self-signed CA", SELF_SIGNED_LIFETIME)?;
            let pair = authority.server(&hosts, SELF_SIGNED_LIFETIME)?;
            // With its CA in it, the file also serves as the bundle that clients trust.
            Pair { certificate: pair.certificate + &authority.pair().certificate, key: pair.key }
                .write(&stem)?;
            warn!(file = %paths[0].display(), "self-signed a certificate for localhost, which a hub will not trust");
        }
        Ok(paths)
    }

    pub fn listen(&self, certificate: Arc<ServingCertificate>, grace: Duration) -> anyhow::Result<Listener> {
        let curves: Result<_, _> = list(&self.tls_curve_preferences).iter().map(|id| id.parse()).collect();
        let tls = TlsOptions {
            only_tls13: self.tls_min_version == "VersionTLS13",
            cipher_suites: list(&self.tls_cipher_suites),
            curves: curves.context("--tls-curve-preferences takes numbers, such as 29 for X25519")?,
            only_http1: self.disable_http2_serving,
        };
        let max_streams = self.http2_max_streams_per_connection.filter(|count| *count > 0);
        let options = ListenOptions {
            tls: Some(tls.server_config(certificate)?),
            header_timeout: self.client_header_timeout,
            max_streams: max_streams.unwrap_or(ListenOptions::default().max_streams),
            share_port: self.permit_port_sharing,
            grace,
            ..ListenOptions::default()
        };
        Listener::bind((self.bind_address, self.secure_port).into(), options)
    }

    pub fn metrics_address(&self) -> Option<SocketAddr> {
        self.metrics_bind_address.0
    }

    pub fn max_in_flight(&self) -> usize {
        if self.max_requests_inflight == 0 { usize::MAX } else { self.max_requests_inflight as usize }
    }
}
