//! Certificates: reading, checking and issuing them.

mod handshake;
mod issue;
mod roots;

use std::sync::{Arc, LazyLock};

use anyhow::{Context, anyhow, ensure};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_parser::prelude::{FromDer, X509Certificate};

pub use handshake::{AnyClient, ServerCheck};
pub use issue::{Authority, Pair};
pub use roots::{Purpose, Roots};

pub static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(aws_lc_rs::default_provider()));

pub fn parse<'a>(certificate: &'a CertificateDer<'_>) -> Option<X509Certificate<'a>> {
    X509Certificate::from_der(certificate).ok().map(|(_, parsed)| parsed)
}

/// When the first of these certificates expires, in Unix seconds.
pub fn earliest_expiry(certificates: &[CertificateDer<'_>]) -> Option<i64> {
    certificates.iter().filter_map(parse).map(|parsed| parsed.validity().not_after.timestamp()).min()
}

/// As in Go, a damaged block costs only itself. The PEM reader's errors quote its input, which may be a key, so they
/// are not passed on.
fn certificates(pem: &[u8]) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    const BEGIN: &str = "-----BEGIN ";
    let text = format!("\n{}", crate::base::text::decode(pem).0);
    let read = |block| CertificateDer::from_pem_slice(format!("{BEGIN}{block}\n").as_bytes()).ok();
    let found: Vec<_> = text.split(&format!("\n{BEGIN}")).skip(1).filter_map(read).collect();
    ensure!(!found.is_empty(), "no valid PEM certificate found");
    Ok(found)
}

/// A chain and its key, which are checked to belong together.
pub fn certified_key(chain_pem: &[u8], key_pem: &[u8]) -> anyhow::Result<Arc<CertifiedKey>> {
    let chain = certificates(chain_pem)?;
    let key = PrivateKeyDer::from_pem_slice(key_pem)
        .map_err(|_| anyhow!("no unencrypted PEM private key found"))?;
    let key = PROVIDER.key_provider.load_private_key(key).context("the private key is unusable")?;
    // Compared here, since rustls' own check refuses the X.509 v1 certificates that older openssl makes.
    let leaf = chain.first().and_then(parse).context("the certificate is malformed")?;
    let matches = key.public_key().is_none_or(|public| public.as_ref() == leaf.public_key().raw);
    ensure!(matches, "the private key does not belong to the certificate");
    drop(leaf);
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_block_costs_only_itself() {
        let new = |name| Authority::new(name, std::time::Duration::from_hours(1)).unwrap();
        let [good, other] = ["good", "other"].map(|name| new(name).pair().certificate.clone());
        let wanted = certificates(good.as_bytes()).unwrap();
        for damaged in [
            other.replacen("MII", "M!I", 1),
            other.replace("-----END CERTIFICATE-----", ""),
            other.replace("END CERTIFICATE", "END CERT"),
            other.replacen("-----\n", "--\n", 1),
            other.replacen("-----\n", "-----\nProc-Type: 4,ENCRYPTED\n\n", 1),
            format!("# {other}"),
        ] {
            for bundle in
                [format!("{damaged}{good}"), format!("\u{feff}{good}{damaged}").replace('\n', "\r\n")]
            {
                assert_eq!(Roots::from_pem(bundle.as_bytes()).unwrap().certificates(), wanted, "{bundle}");
            }
            assert!(Roots::from_pem(damaged.as_bytes()).is_err(), "{damaged}");
        }
    }
}
