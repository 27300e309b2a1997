//! What each side of a TLS handshake demands of the other.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_name;
use rustls::crypto::verify_tls13_signature_with_raw_key;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme};
use x509_parser::prelude::X509Version;

use super::{PROVIDER, Purpose, Roots, parse};

/// How we judge a server's certificate.
#[derive(Debug)]
pub enum ServerCheck {
    /// It must name the server, and lead to one of these sets of roots.
    Verify(Vec<Arc<Roots>>),
    /// `insecure-skip-tls-verify`.
    Skip,
}

/// Asks for a client certificate, and checks only that the client holds its key. Whom it is from is judged for each
/// request, because there are two CAs with different powers.
#[derive(Debug)]
pub struct AnyClient;

type Proof = Result<HandshakeSignatureValid, Error>;

// Both work on the bare key where they must, because rustls cannot parse an X.509 v1 certificate.
fn verify_tls13(message: &[u8], der: &CertificateDer<'_>, signature: &DigitallySignedStruct) -> Proof {
    let certificate = parse(der).ok_or(CertificateError::BadEncoding)?;
    let key = certificate.public_key().raw.into();
    verify_tls13_signature_with_raw_key(message, &key, signature, &PROVIDER.signature_verification_algorithms)
}

fn verify_tls12(message: &[u8], der: &CertificateDer<'_>, signature: &DigitallySignedStruct) -> Proof {
    let supported = &PROVIDER.signature_verification_algorithms;
    let Some(certificate) = parse(der).filter(|parsed| parsed.version() == X509Version::V1) else {
        return rustls::crypto::verify_tls12_signature(message, der, signature, supported);
    };
    let key = &certificate.public_key().subject_public_key.data;
    let for_scheme = supported.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
    let mut algorithms = for_scheme.flat_map(|(_, algorithms)| *algorithms);
    if algorithms.any(|algorithm| algorithm.verify_signature(key, message, signature.signature()).is_ok()) {
        return Ok(HandshakeSignatureValid::assertion());
    }
    Err(CertificateError::BadSignature.into())
}

/// The methods that rustls' two verifier traits have in common.
macro_rules! prove_key_possession {
    () => {
        fn verify_tls12_signature(
            &self,
            text: &[u8],
            by: &CertificateDer<'_>,
            sig: &DigitallySignedStruct,
        ) -> Proof {
            verify_tls12(text, by, sig)
        }

        fn verify_tls13_signature(
            &self,
            text: &[u8],
            by: &CertificateDer<'_>,
            sig: &DigitallySignedStruct,
        ) -> Proof {
            verify_tls13(text, by, sig)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            PROVIDER.signature_verification_algorithms.supported_schemes()
        }
    };
}

impl ServerCertVerifier for ServerCheck {
    prove_key_possession!();

    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Self::Verify(sets) = self {
            let verdicts = sets.iter().map(|roots| roots.verify(Purpose::Server, leaf, intermediates, now));
            verdicts.reduce(Result::or).unwrap_or(Err(CertificateError::UnknownIssuer.into()))?;
            verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for AnyClient {
    prove_key_possession!();

    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        Ok(ClientCertVerified::assertion())
    }
}
