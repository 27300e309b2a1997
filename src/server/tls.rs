//! The server's side of TLS.

use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwapOption;
use rustls::crypto::CryptoProvider;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{NamedGroup, ServerConfig, SupportedCipherSuite, version};

use crate::cluster::pki::{self, AnyClient, PROVIDER};

/// The serving certificate, which can be replaced while connections are being accepted.
#[derive(Debug, Default)]
pub struct ServingCertificate(ArcSwapOption<CertifiedKey>);

impl ServingCertificate {
    pub fn set(&self, key: Arc<CertifiedKey>) {
        self.0.store(Some(key));
    }

    pub fn expiry(&self) -> Option<i64> {
        pki::earliest_expiry(&self.0.load_full()?.cert)
    }
}

impl ResolvesServerCert for ServingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.load_full()
    }
}

#[derive(Debug, Default)]
pub struct TlsOptions {
    pub only_tls13: bool,
    /// Go's names. As in Go, they limit TLS 1.2 alone.
    pub cipher_suites: Vec<String>,
    /// IANA's numbers.
    pub curves: Vec<u16>,
    pub only_http1: bool,
}

impl TlsOptions {
    pub fn server_config(&self, certificate: Arc<ServingCertificate>) -> anyhow::Result<Arc<ServerConfig>> {
        let mut provider = CryptoProvider::clone(&PROVIDER);
        provider.cipher_suites.retain(|suite| self.allows(*suite));
        let has_tls12 = provider.cipher_suites.iter().any(|suite| suite.tls13().is_none());
        ensure!(
            has_tls12 || self.only_tls13,
            "--tls-cipher-suites names no ECDHE suite with AES-GCM or ChaCha20"
        );
        if !self.curves.is_empty() {
            provider
                .kx_groups
                .retain(|group| self.curves.iter().any(|id| NamedGroup::from(*id) == group.name()));
        }
        let versions = if self.only_tls13 { &[&version::TLS13] } else { rustls::ALL_VERSIONS };
        let builder = ServerConfig::builder_with_provider(provider.into()).with_protocol_versions(versions);
        let builder = builder.context("--tls-curve-preferences names no supported curve")?;
        let mut config =
            builder.with_client_cert_verifier(Arc::new(AnyClient)).with_cert_resolver(certificate);
        config.alpn_protocols.extend((!self.only_http1).then(|| b"h2".to_vec()));
        config.alpn_protocols.push(b"http/1.1".to_vec());
        Ok(Arc::new(config))
    }

    fn allows(&self, suite: SupportedCipherSuite) -> bool {
        // Go also takes the ChaCha20 suites without their last part.
        let is_named = |name: &str| {
            self.cipher_suites
                .iter()
                .any(|given| given == name || name.strip_suffix("_SHA256") == Some(given))
        };
        self.cipher_suites.is_empty()
            || suite.tls13().is_some()
            || suite.suite().as_str().is_some_and(is_named)
    }
}
