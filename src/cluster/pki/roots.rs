//! Whether a certificate chain leads to a trusted root.

use std::sync::{Arc, LazyLock};

use anyhow::ensure;
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{CertificateError, Error, RootCertStore};
use x509_parser::oid_registry as oids;
use x509_parser::prelude::{ASN1Time, X509Certificate, X509Version};

use super::{PROVIDER, certificates, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Server,
    Client,
}

#[derive(Debug)]
pub struct Roots {
    certificates: Vec<CertificateDer<'static>>,
}

impl Roots {
    pub fn from_pem(pem: &[u8]) -> anyhow::Result<Self> {
        let certificates = certificates(pem)?;
        ensure!(certificates.iter().any(|der| parse(der).is_some()), "the CA certificate is malformed");
        Ok(Self { certificates })
    }

    /// The operating system's roots. The first call reads files.
    pub fn system() -> Arc<Self> {
        static SYSTEM: LazyLock<Arc<Roots>> = LazyLock::new(|| {
            Arc::new(Roots { certificates: rustls_native_certs::load_native_certs().certs })
        });
        Arc::clone(&SYSTEM)
    }

    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.certificates
    }

    /// Checks the chain, its dates and its purpose, but not whom it names.
    pub fn verify(
        &self,
        purpose: Purpose,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<(), Error> {
        let time = ASN1Time::from_timestamp(now.as_secs().cast_signed())
            .map_err(|_| Error::FailedToGetCurrentTime)?;
        // webpki trusts whatever is in the store, even a root that has expired or is no CA.
        let parsed = self.certificates.iter().filter_map(|der| Some((der, parse(der)?)));
        let issuers: Vec<_> =
            parsed.filter(|(_, root)| may_issue(root) && is_fit(root, purpose, time)).collect();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(issuers.iter().map(|(der, _)| (*der).clone()));
        let verified = match purpose {
            Purpose::Server => ParsedCertificate::try_from(leaf).and_then(|leaf| {
                let algorithms = PROVIDER.signature_verification_algorithms.all;
                verify_server_cert_signed_by_trust_anchor(&leaf, &store, intermediates, now, algorithms)
            }),
            Purpose::Client => WebPkiClientVerifier::builder_with_provider(store.into(), PROVIDER.clone())
                .build()
                .map_err(|_| Error::from(CertificateError::UnknownIssuer))
                .and_then(|verifier| verifier.verify_client_cert(leaf, intermediates, now).map(drop)),
        };
        // Go also takes a leaf that is itself in the bundle, is X.509 v1, or is flagged as a CA; plain `openssl`
        // commands make all three. We follow it where no chain needs building: the issuer is one of the roots.
        let go_would_accept = || {
            let Some(parsed) = parse(leaf).filter(|leaf| is_fit(leaf, purpose, time) && is_understood(leaf))
            else {
                return false;
            };
            let is_unusual = parsed.version() == X509Version::V1 || parsed.is_ca();
            self.certificates.iter().any(|root| root == leaf)
                || is_unusual && issuers.iter().any(|(_, root)| issued(root, &parsed))
        };
        verified.or_else(|error| if go_would_accept() { Ok(()) } else { Err(error) })
    }
}

fn may_issue(root: &X509Certificate<'_>) -> bool {
    (root.is_ca() || root.version() == X509Version::V1)
        && root.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()))
}

fn is_fit(certificate: &X509Certificate<'_>, purpose: Purpose, now: ASN1Time) -> bool {
    let has_purpose = certificate.extended_key_usage().is_ok_and(|usage| {
        usage.is_none_or(|usage| match purpose {
            Purpose::Server => usage.value.any || usage.value.server_auth,
            Purpose::Client => usage.value.any || usage.value.client_auth,
        })
    });
    has_purpose && certificate.validity().is_valid_at(now)
}

fn is_understood(leaf: &X509Certificate<'_>) -> bool {
    let understood = [
        oids::OID_X509_EXT_BASIC_CONSTRAINTS,
        oids::OID_X509_EXT_KEY_USAGE,
        oids::OID_X509_EXT_EXTENDED_KEY_USAGE,
        oids::OID_X509_EXT_SUBJECT_ALT_NAME,
    ];
    leaf.extensions().iter().all(|extension| !extension.critical || understood.contains(&extension.oid))
}

fn issued(root: &X509Certificate<'_>, leaf: &X509Certificate<'_>) -> bool {
    let is_sha1 =
        [oids::OID_PKCS1_SHA1WITHRSA, oids::OID_SHA1_WITH_RSA].contains(&leaf.signature_algorithm.algorithm);
    matches!(root.name_constraints(), Ok(None))
        && root.subject().as_raw() == leaf.issuer().as_raw()
        && !is_sha1
        && leaf.verify_signature(Some(root.public_key())).is_ok()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair};

    use super::*;
    use crate::cluster::pki::{Authority, Pair};

    #[test]
    fn a_root_must_be_a_ca_in_date_and_fit_for_the_purpose() {
        let day = Duration::from_hours(24);
        let accepts = |change: fn(&mut CertificateParams)| {
            let mut params = crate::cluster::pki::issue::params("root", day);
            (params.is_ca, params.key_usages) = (IsCa::Ca(BasicConstraints::Unconstrained), Vec::new());
            change(&mut params);
            let key = KeyPair::generate().unwrap();
            let root =
                Pair { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() };
            let roots = Roots::from_pem(root.certificate.as_bytes()).unwrap();
            let leaf = Authority::from_pair(root).unwrap().client("ann", None, day).unwrap().certificate;
            roots
                .verify(Purpose::Client, &certificates(leaf.as_bytes()).unwrap()[0], &[], UnixTime::now())
                .is_ok()
        };
        assert!(accepts(|_| {}));
        assert!(!accepts(|root| root.is_ca = IsCa::ExplicitNoCa));
        assert!(!accepts(|root| root.not_after = root.not_before));
        assert!(!accepts(|root| root.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]));
    }

    #[test]
    fn a_leaf_flagged_as_a_ca_needs_the_right_issuer_purpose_and_date() {
        let day = Duration::from_hours(24);
        let [ours, namesake] = [(); 2].map(|()| Authority::new("ca", day).unwrap());
        let roots = Roots::from_pem(ours.pair().certificate.as_bytes()).unwrap();
        let leaf = |authority: &Authority| {
            let mut params = crate::cluster::pki::issue::params("leaf", day);
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
            certificates(authority.issue(&params).unwrap().certificate.as_bytes()).unwrap().remove(0)
        };
        let now = UnixTime::now();
        let later = UnixTime::since_unix_epoch(Duration::from_secs(now.as_secs()) + 2 * day);
        assert_eq!(roots.verify(Purpose::Client, &leaf(&ours), &[], now), Ok(()));
        assert!(roots.verify(Purpose::Server, &leaf(&ours), &[], now).is_err());
        assert!(roots.verify(Purpose::Client, &leaf(&ours), &[], later).is_err());
        assert!(roots.verify(Purpose::Client, &leaf(&namesake), &[], now).is_err());
    }
}
