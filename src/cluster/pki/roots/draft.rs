//! Certificates put together field by field, since rcgen writes neither X.509 v1 nor anything malformed.

use std::sync::LazyLock;

use rcgen::{KeyPair, PKCS_ECDSA_P256_SHA256, PublicKeyData, SigningKey};
use rustls::pki_types::CertificateDer;

pub const SUBJECT_KEY_ID: u8 = 14;
pub const KEY_USAGE: u8 = 15;
pub const ALT_NAMES: u8 = 17;
pub const BASIC_CONSTRAINTS: u8 = 19;
pub const NAME_CONSTRAINTS: u8 = 30;
pub const POLICIES: u8 = 32;
pub const POLICY_MAPPINGS: u8 = 33;
pub const POLICY_CONSTRAINTS: u8 = 36;
pub const PURPOSES: u8 = 37;
pub const UNKNOWN: u8 = 99;

pub const UTF8: u8 = 0x0c;
pub const PRINTABLE: u8 = 0x13;
pub const EMAIL: u8 = 0x81;
pub const DNS: u8 = 0x82;
pub const URI: u8 = 0x86;
pub const IP: u8 = 0x87;
pub const REGISTERED_ID: u8 = 0x88;

#[derive(Clone, Copy)]
pub enum Key {
    Root,
    Middle,
    Leaf,
    Stranger,
}

static KEYS: LazyLock<[KeyPair; 4]> =
    LazyLock::new(|| [(); 4].map(|()| KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap()));

pub fn tagged(tag: u8, content: &[u8]) -> Vec<u8> {
    let header = match u16::try_from(content.len()).unwrap().to_be_bytes() {
        [0, low @ ..0x80] => vec![tag, low],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&header, content].concat()
}

pub fn sequence(parts: &[Vec<u8>]) -> Vec<u8> {
    tagged(0x30, &parts.concat())
}

pub fn oid(encoded: &[u8]) -> Vec<u8> {
    tagged(6, encoded)
}

pub fn common_name(string_type: u8, text: &[u8]) -> Vec<u8> {
    sequence(&[tagged(0x31, &sequence(&[oid(&[0x55, 4, 3]), tagged(string_type, text)]))])
}

/// 2 is SHA-256, which is what the keys sign with, and 3 is SHA-384.
pub fn ecdsa_with(hash: u8) -> Vec<u8> {
    sequence(&[oid(&[0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, hash])])
}

pub fn ca(path_length: Option<u8>) -> Vec<u8> {
    sequence(&[tagged(1, &[0xff]), path_length.map(|length| tagged(2, &[length])).unwrap_or_default()])
}

#[derive(Clone)]
pub struct Draft {
    pub version: u8,
    pub serial: u8,
    pub algorithm: Vec<u8>,
    pub issuer: Vec<u8>,
    /// It is valid from the start of one to the start of the other.
    pub years: [u8; 2],
    pub subject: Vec<u8>,
    pub key: Key,
    /// Each has the last number of its OID under 2.5.29, and whether it is critical.
    pub extensions: Vec<(u8, bool, Vec<u8>)>,
    pub signer: Key,
    /// Added after the certificate's end.
    pub trailer: Vec<u8>,
}

impl Draft {
    pub fn self_signed(name: &str, key: Key) -> Self {
        let subject = common_name(UTF8, name.as_bytes());
        Self {
            version: 3,
            serial: 1,
            algorithm: ecdsa_with(2),
            issuer: subject.clone(),
            years: [20, 40],
            subject,
            key,
            extensions: Vec::new(),
            signer: key,
            trailer: Vec::new(),
        }
    }

    pub fn issue_by(&mut self, issuer: &Self) {
        (self.issuer, self.signer) = (issuer.subject.clone(), issuer.key);
    }

    pub fn remove(&mut self, id: u8) {
        self.extensions.retain(|(other, ..)| *other != id);
    }

    pub fn set(&mut self, id: u8, value: Vec<u8>) {
        self.remove(id);
        self.extensions.push((id, false, value));
    }

    pub fn set_critical(&mut self, id: u8, value: Vec<u8>) {
        self.remove(id);
        self.extensions.push((id, true, value));
    }

    pub fn sign(&self) -> CertificateDer<'static> {
        let extensions = self.extensions.iter().map(|(id, is_critical, value)| {
            let flag = if *is_critical { tagged(1, &[0xff]) } else { Vec::new() };
            sequence(&[oid(&[0x55, 29, *id]), flag, tagged(4, value)])
        });
        let extensions: Vec<_> = extensions.collect();
        let body = sequence(&[
            if self.version == 1 { Vec::new() } else { tagged(0xa0, &tagged(2, &[self.version - 1])) },
            tagged(2, &[self.serial]),
            self.algorithm.clone(),
            self.issuer.clone(),
            sequence(&self.years.map(|year| tagged(0x17, format!("{year}0101000000Z").as_bytes()))),
            self.subject.clone(),
            KEYS[self.key as usize].subject_public_key_info(),
            if extensions.is_empty() { Vec::new() } else { tagged(0xa3, &sequence(&extensions)) },
        ]);
        let signature = [vec![0], KEYS[self.signer as usize].sign(&body).unwrap()].concat();
        [sequence(&[body, ecdsa_with(2), tagged(3, &signature)]), self.trailer.clone()].concat().into()
    }
}
