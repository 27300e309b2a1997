//! A small certificate authority, for `certs`, `--cert-dir` and the demo.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Context;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};

use crate::base::file;

/// Certificates start this much early, for clocks that differ.
const BACKDATE: Duration = Duration::from_hours(1);

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

impl Pair {
    /// Reads `STEM.crt` and `STEM.key`.
    pub fn read(stem: &Path) -> anyhow::Result<Self> {
        let text = |extension| -> anyhow::Result<String> {
            Ok(String::from_utf8_lossy(&file::read(&stem.with_added_extension(extension))?).into_owned())
        };
        Ok(Self { certificate: text("crt")?, key: text("key")? })
    }

    /// Writes `STEM.crt` and `STEM.key`.
    pub fn write(&self, stem: &Path) -> anyhow::Result<()> {
        file::write_private(&stem.with_added_extension("key"), &self.key)?;
        file::write_private(&stem.with_added_extension("crt"), &self.certificate)
    }

    pub fn certified_key(&self) -> anyhow::Result<std::sync::Arc<rustls::sign::CertifiedKey>> {
        super::certified_key(self.certificate.as_bytes(), self.key.as_bytes())
    }
}

pub struct Authority {
    pair: Pair,
    issuer: Issuer<'static, KeyPair>,
}

impl Authority {
    pub fn new(name: &str, lifetime: Duration) -> anyhow::Result<Self> {
        let mut params = params(name, lifetime);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = KeyPair::generate()?;
        let pair = Pair { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() };
        Ok(Self { pair, issuer: Issuer::new(params, key) })
    }

    pub fn from_pair(pair: Pair) -> anyhow::Result<Self> {
        pair.certified_key()?;
        let issuer = Issuer::from_ca_cert_pem(&pair.certificate, KeyPair::from_pem(&pair.key)?)?;
        Ok(Self { pair, issuer })
    }

    pub fn pair(&self) -> &Pair {
        &self.pair
    }

    /// A serving certificate for these DNS names and IP addresses.
    pub fn server(&self, hosts: &[impl AsRef<str>], lifetime: Duration) -> anyhow::Result<Pair> {
        let hosts: Vec<String> = hosts.iter().map(|host| host.as_ref().to_owned()).collect();
        let mut params = params(hosts.first().context("a serving certificate needs a host")?, lifetime);
        params.subject_alt_names = CertificateParams::new(hosts)?.subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        self.issue(&params)
    }

    pub fn client(&self, user: &str, group: Option<&str>, lifetime: Duration) -> anyhow::Result<Pair> {
        let mut params = params(user, lifetime);
        if let Some(group) = group {
            params.distinguished_name.push(DnType::OrganizationName, group);
        }
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        self.issue(&params)
    }

    pub(super) fn issue(&self, params: &CertificateParams) -> anyhow::Result<Pair> {
        let key = KeyPair::generate()?;
        Ok(Pair { certificate: params.signed_by(&key, &self.issuer)?.pem(), key: key.serialize_pem() })
    }
}

pub(super) fn params(common_name: &str, lifetime: Duration) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.not_before = (SystemTime::now() - BACKDATE).into();
    params.not_after = (SystemTime::now() + lifetime).into();
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.use_authority_key_identifier_extension = true;
    params
}
