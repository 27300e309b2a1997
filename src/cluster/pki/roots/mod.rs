//! Whether a certificate chain leads to a trusted root, by the rules of Go, which the rest of a cluster follows.

#[cfg(test)]
mod draft;
mod strict;
#[cfg(test)]
mod tests;

use std::sync::{Arc, LazyLock};

use anyhow::ensure;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::{CertificateError, Error, OtherError};
use webpki::{EndEntityCert, KeyUsage, VerifiedPath};
use x509_parser::prelude::{ASN1Time, AlgorithmIdentifier, FromDer, X509Certificate, X509Version};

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
    /// Like Go, it leaves out those that are malformed.
    fn new(mut certificates: Vec<CertificateDer<'static>>) -> Self {
        certificates.retain(|der| strict::parse(der).is_some());
        Self { certificates }
    }

    pub fn from_pem(pem: &[u8]) -> anyhow::Result<Self> {
        let roots = Self::new(certificates(pem)?);
        ensure!(!roots.certificates.is_empty(), "the CA certificate is malformed");
        Ok(roots)
    }

    /// The operating system's roots. The first call reads files.
    pub fn system() -> Arc<Self> {
        static SYSTEM: LazyLock<Arc<Roots>> =
            LazyLock::new(|| Arc::new(Roots::new(rustls_native_certs::load_native_certs().certs)));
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
        let parsed = strict::parse(leaf).ok_or(CertificateError::BadEncoding)?;
        if !strict::is_understood(&parsed) {
            return Err(CertificateError::UnhandledCriticalExtension.into());
        }
        // webpki trusts whatever it is given as a root, and reads no issuer's key usage.
        let may_vouch = |issuer: &X509Certificate<'_>| {
            may_issue(issuer) && strict::is_understood(issuer) && !is_twin(issuer, &parsed)
        };
        let roots = self.certificates.iter().filter_map(|der| Some((der, parse(der)?)));
        let roots: Vec<_> =
            roots.filter(|(_, root)| may_vouch(root) && is_fit(root, purpose, time)).collect();
        let mut issuers = Vec::new();
        for der in intermediates {
            if may_vouch(&strict::parse(der).ok_or(CertificateError::BadEncoding)?) {
                issuers.push(CertificateDer::from(der.as_ref()));
            }
        }
        let Err(error) = build_path(purpose, leaf, &issuers, &roots, now) else { return Ok(()) };
        // Go also takes a leaf that is itself in the bundle, is X.509 v1, or is flagged as a CA; plain `openssl`
        // commands make all three. We follow it where no chain needs building: the issuer is one of the roots.
        let is_unusual = parsed.version() == X509Version::V1 || parsed.is_ca();
        let is_vouched_for = self.certificates.iter().any(|root| root == leaf)
            || is_unusual && roots.iter().any(|(_, root)| issued(root, &parsed));
        if is_vouched_for && is_fit(&parsed, purpose, time) { Ok(()) } else { Err(reason(error).into()) }
    }
}

/// On webpki itself, because rustls does not show the path, whose length its root may limit.
fn build_path(
    purpose: Purpose,
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &[(&CertificateDer<'_>, X509Certificate<'_>)],
    now: UnixTime,
) -> Result<(), webpki::Error> {
    let limited = roots.iter().filter_map(|(der, root)| {
        let limit = root.basic_constraints().ok()?.and_then(|found| found.value.path_len_constraint);
        Some((webpki::anchor_from_trusted_cert(der).ok()?, limit.map_or(usize::MAX, |limit| limit as usize)))
    });
    let (anchors, limits): (Vec<_>, Vec<_>) = limited.unzip();
    let is_short_enough = |path: &VerifiedPath<'_>| {
        let length = path.intermediate_certificates().count();
        let fits =
            anchors.iter().zip(&limits).any(|(anchor, limit)| anchor == path.anchor() && length <= *limit);
        fits.then_some(()).ok_or(webpki::Error::PathLenConstraintViolated)
    };
    let usage = match purpose {
        Purpose::Server => KeyUsage::server_auth(),
        Purpose::Client => KeyUsage::client_auth(),
    };
    let algorithms = PROVIDER.signature_verification_algorithms.all;
    EndEntityCert::try_from(leaf)?
        .verify_for_usage(algorithms, &anchors, intermediates, now, usage, None, Some(&is_short_enough))
        .map(drop)
}

/// rustls has plainer words, and the right alert, for the common ones.
fn reason(error: webpki::Error) -> CertificateError {
    match error {
        webpki::Error::CertExpired { time, not_after } => {
            CertificateError::ExpiredContext { time, not_after }
        }
        webpki::Error::CertNotValidYet { time, not_before } => {
            CertificateError::NotValidYetContext { time, not_before }
        }
        webpki::Error::InvalidSignatureForPublicKey => CertificateError::BadSignature,
        webpki::Error::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        other => CertificateError::Other(OtherError(Arc::new(other))),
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

/// Go takes two such certificates in one chain for a loop.
fn is_twin(one: &X509Certificate<'_>, other: &X509Certificate<'_>) -> bool {
    let [names, others] =
        [one, other].map(|it| it.subject_alternative_name().ok().flatten().map(|it| it.value));
    one.subject().as_raw() == other.subject().as_raw()
        && one.public_key().raw == other.public_key().raw
        && names == others
}

/// By the algorithms that webpki takes, and so never by SHA-1.
fn issued(root: &X509Certificate<'_>, leaf: &X509Certificate<'_>) -> bool {
    let key = root.public_key();
    let mut algorithms = PROVIDER.signature_verification_algorithms.all.iter().filter(|algorithm| {
        is_same(&algorithm.public_key_alg_id(), &key.algorithm)
            && is_same(&algorithm.signature_alg_id(), &leaf.signature_algorithm)
    });
    let (signed, signature) = (leaf.tbs_certificate.as_ref(), &leaf.signature_value.data);
    matches!(root.name_constraints(), Ok(None))
        && root.subject().as_raw() == leaf.issuer().as_raw()
        && algorithms.any(|it| it.verify_signature(&key.subject_public_key.data, signed, signature).is_ok())
}

/// rustls keeps an identifier without the header of its sequence.
fn is_same(content: &[u8], identifier: &AlgorithmIdentifier<'_>) -> bool {
    u8::try_from(content.len()).is_ok_and(|length| {
        let der = [&[0x30, length], content].concat();
        AlgorithmIdentifier::from_der(&der).is_ok_and(|(_, known)| known == *identifier)
    })
}
