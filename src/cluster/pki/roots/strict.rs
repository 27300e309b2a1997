//! What Go's `crypto/x509` demands of one certificate, and x509-parser and webpki let pass.

use std::collections::HashSet;

use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};
use rustls::pki_types::CertificateDer;
use x509_cert::certificate::{CertificateInner, Raw, TbsCertificateInner};
use x509_cert::der::Decode;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::ext::pkix;
use x509_parser::asn1_rs::{Any, Class, Oid, Tag};
use x509_parser::oid_registry as oids;
use x509_parser::prelude::{
    GeneralName, NameConstraints, ParsedExtension, X509Certificate, X509Extension, X509Version,
};
use x509_parser::x509::{SubjectPublicKeyInfo, X509Name};

const ANY_POLICY: &[u8] = &[0x55, 29, 32, 0];

/// The certificate, if it is well formed.
pub fn parse<'a>(der: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    let parsed = crate::cluster::pki::parse(der)?;
    let is_sound = is_der(der)
        && (parsed.version() == X509Version::V3 || parsed.extensions().is_empty())
        && parsed.raw_serial().first().is_some_and(|byte| *byte < 0x80)
        && parsed.signature_value.unused_bits == 0
        && [parsed.subject(), parsed.issuer()].into_iter().all(is_all_text)
        && is_known_key(parsed.public_key())
        && parsed.extensions_map().is_ok()
        && parsed.extensions().iter().all(|extension| is_oid(&extension.oid) && is_well_formed(extension));
    is_sound.then_some(parsed)
}

/// x509-parser skips tags, and ends a name or a list where it stops making sense. x509-cert does neither.
fn is_der(der: &[u8]) -> bool {
    fn decodes<'a, T: Decode<'a> + AssociatedOid>(body: &'a TbsCertificateInner<Raw>) -> bool {
        body.get_extension::<T>().is_ok()
    }
    CertificateInner::<Raw>::from_der(der).is_ok_and(|certificate| {
        let body = certificate.tbs_certificate();
        body.signature() == certificate.signature_algorithm()
            && decodes::<pkix::AuthorityInfoAccessSyntax>(body)
            && decodes::<pkix::AuthorityKeyIdentifier>(body)
            && decodes::<pkix::BasicConstraints>(body)
            && decodes::<pkix::CertificatePolicies>(body)
            && decodes::<pkix::CrlDistributionPoints>(body)
            && decodes::<pkix::ExtendedKeyUsage>(body)
            && decodes::<pkix::InhibitAnyPolicy>(body)
            && decodes::<pkix::KeyUsage>(body)
            && decodes::<pkix::NameConstraints>(body)
            && decodes::<pkix::PolicyConstraints>(body)
            && decodes::<pkix::PolicyMappings>(body)
            && decodes::<pkix::SubjectAltName>(body)
            && decodes::<pkix::SubjectKeyIdentifier>(body)
    })
}

/// Whether it may be part of a chain: we can honour all that it demands.
pub fn is_understood(certificate: &X509Certificate<'_>) -> bool {
    certificate.extensions().iter().all(is_honoured)
}

fn is_known_key(key: &SubjectPublicKeyInfo<'_>) -> bool {
    let kinds: [&dyn VerificationAlgorithm; 5] = [
        &signature::ECDSA_P256_SHA256_ASN1,
        &signature::RSA_PKCS1_2048_8192_SHA256,
        &signature::ECDSA_P384_SHA384_ASN1,
        &signature::ECDSA_P521_SHA512_ASN1,
        &signature::ED25519,
    ];
    let is_compressed = key.algorithm.algorithm == oids::OID_KEY_TYPE_EC_PUBLIC_KEY
        && !key.subject_public_key.data.starts_with(&[4]);
    !is_compressed && kinds.into_iter().any(|kind| ParsedPublicKey::new(kind, key.raw).is_ok())
}

fn is_honoured(extension: &X509Extension<'_>) -> bool {
    match extension.parsed_extension() {
        // Policies are not evaluated, so nothing may depend on them.
        ParsedExtension::PolicyConstraints(limits) => limits.require_explicit_policy.is_none(),
        ParsedExtension::PolicyMappings(all) => all.mappings.iter().all(|mapping| {
            mapping.issuer_domain_policy.as_bytes() != ANY_POLICY
                && mapping.subject_domain_policy.as_bytes() != ANY_POLICY
        }),
        _ if !extension.critical => true,
        ParsedExtension::SubjectAlternativeName(names) => names.general_names.iter().any(is_known_kind),
        ParsedExtension::NameConstraints(limits) => subtrees(limits).all(is_known_kind),
        ParsedExtension::BasicConstraints(_)
        | ParsedExtension::CertificatePolicies(_)
        | ParsedExtension::CRLDistributionPoints(_)
        | ParsedExtension::ExtendedKeyUsage(_)
        | ParsedExtension::InhibitAnyPolicy(_)
        | ParsedExtension::KeyUsage(_) => true,
        _ => false,
    }
}

fn is_well_formed(extension: &X509Extension<'_>) -> bool {
    match extension.parsed_extension() {
        // A limit that we cannot read must not go unnoticed.
        ParsedExtension::ParseError { .. } => {
            !matches!(extension.oid.as_bytes(), [0x55, 29, 17 | 30 | 33 | 36])
        }
        ParsedExtension::SubjectAlternativeName(names) => names.general_names.iter().all(is_name),
        ParsedExtension::NameConstraints(limits) => {
            subtrees(limits).next().is_some() && subtrees(limits).all(is_subtree)
        }
        ParsedExtension::CertificatePolicies(policies) => {
            let mut seen = HashSet::new();
            policies.iter().all(|policy| seen.insert(policy.policy_id.as_bytes()))
        }
        _ => true,
    }
}

fn subtrees<'a>(limits: &'a NameConstraints<'_>) -> impl Iterator<Item = &'a GeneralName<'a>> {
    limits.permitted_subtrees.iter().chain(&limits.excluded_subtrees).flatten().map(|subtree| &subtree.base)
}

fn is_known_kind(name: &GeneralName<'_>) -> bool {
    use GeneralName::{DNSName, IPAddress, RFC822Name, URI};
    matches!(name, DNSName(_) | IPAddress(_) | RFC822Name(_) | URI(_))
}

fn is_name(name: &GeneralName<'_>) -> bool {
    match name {
        GeneralName::DNSName(text) | GeneralName::RFC822Name(text) => text.is_ascii(),
        GeneralName::IPAddress(address) => matches!(address.len(), 4 | 16),
        GeneralName::URI(text) => is_uri(text),
        GeneralName::Invalid(..) => false,
        _ => true,
    }
}

fn is_subtree(base: &GeneralName<'_>) -> bool {
    match base {
        GeneralName::DNSName(text) | GeneralName::RFC822Name(text) | GeneralName::URI(text) => {
            text.is_empty() || is_domain(text.strip_prefix('.').unwrap_or(text))
        }
        GeneralName::IPAddress(range) => {
            let mask = &range[range.len() / 2..];
            let bits = mask.iter().flat_map(|byte| (0..8).map(move |bit| byte >> bit & 1).rev());
            matches!(range.len(), 8 | 32) && bits.rev().is_sorted()
        }
        other => is_name(other),
    }
}

fn is_domain(text: &str) -> bool {
    text.split('.').all(|label| !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_graphic()))
}

fn is_uri(text: &str) -> bool {
    let is_made_of =
        |text: &str, extra: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c));
    let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let (scheme, rest) = text.split_once(':').unwrap_or(("none", text));
    let authority = rest.strip_prefix("//").and_then(|rest| rest.split(['/', '?', '#']).next());
    let has_sound_host = authority.filter(|authority| !authority.is_empty()).is_none_or(|authority| {
        let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
        is_domain(host) && is_made_of(host, "-._~@") && port.bytes().all(|byte| byte.is_ascii_digit())
    });
    scheme.starts_with(|c: char| c.is_ascii_alphabetic())
        && is_made_of(scheme, "+-.")
        && has_sound_host
        && rest.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && rest.split('%').skip(1).all(is_escape)
}

/// Each number is in its shortest form, and fits in 31 bits.
fn is_oid(oid: &Oid<'_>) -> bool {
    let mut numbers = oid.as_bytes().split_inclusive(|byte| *byte < 0x80);
    numbers.all(|number| !matches!(number, [0x80, ..] | [0x88..=0xff, _, _, _, _] | [_, _, _, _, _, _, ..]))
}

fn is_all_text(name: &X509Name<'_>) -> bool {
    name.iter_attributes().all(|attribute| is_oid(attribute.attr_type()) && is_text(attribute.attr_value()))
}

fn is_text(value: &Any<'_>) -> bool {
    let is_printable = |byte: &u8| byte.is_ascii_alphanumeric() || b" &'()*+,-./:=?".contains(byte);
    let is_character =
        |pair: &[u8]| !matches!(pair, [_] | [0xd8..=0xdf, _] | [0xfd, 0xd0..=0xef] | [0xff, 0xfe | 0xff]);
    let is_plain = value.class() == Class::Universal && value.header.is_primitive();
    is_plain
        && match value.tag() {
            Tag::Utf8String => str::from_utf8(value.data).is_ok(),
            Tag::PrintableString => value.data.iter().all(is_printable),
            Tag::Ia5String => value.data.is_ascii(),
            Tag::NumericString => value.data.iter().all(|byte| matches!(byte, b' ' | b'0'..=b'9')),
            Tag::BmpString => value.data.chunks(2).all(is_character),
            tag => tag == Tag::T61String,
        }
}
