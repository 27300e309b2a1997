//! Every kind of chain that is accepted, beside its nearest wrong ones. Each verdict is also that of Go 1.26.

use std::time::Duration;

use rustls::client::danger::ServerCertVerifier;

use super::draft::*;
use super::*;
use crate::cluster::pki::ServerCheck;

/// In 2030.
const NOW: UnixTime = UnixTime::since_unix_epoch(Duration::from_hours(530_000));
const HOST: &str = "api.example.com";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Plain,
    UnderIntermediate,
    // webpki alone refuses the rest.
    FlaggedAsCa,
    Version1,
    Pinned,
    PinnedCa,
}

use Kind::{FlaggedAsCa, Pinned, PinnedCa, Plain, UnderIntermediate, Version1};

const ALL: &[Kind] = &[Plain, UnderIntermediate, FlaggedAsCa, Version1, Pinned, PinnedCa];
const WITH_EXTENSIONS: &[Kind] = &[Plain, UnderIntermediate, FlaggedAsCa, Pinned, PinnedCa];
const ISSUED: &[Kind] = &[Plain, UnderIntermediate, FlaggedAsCa, Version1];
const ISSUED_BY_ROOT: &[Kind] = &[Plain, FlaggedAsCa, Version1];

struct Chain {
    purpose: Purpose,
    root: Draft,
    /// Sent along with the leaf.
    middle: Vec<Draft>,
    leaf: Draft,
    /// The leaf itself is in the bundle.
    is_pinned: bool,
}

fn purposes(purpose: Purpose) -> Vec<u8> {
    sequence(&[oid(&[0x2b, 6, 1, 5, 5, 7, 3, if purpose == Purpose::Server { 1 } else { 2 }])])
}

fn names(extra: &[Vec<u8>]) -> Vec<u8> {
    sequence(&[tagged(DNS, HOST.as_bytes()), extra.concat()])
}

fn permitted(kind: u8, name: &[u8]) -> Vec<u8> {
    sequence(&[tagged(0xa0, &sequence(&[tagged(kind, name)]))])
}

fn excluded(kind: u8, name: &[u8]) -> Vec<u8> {
    sequence(&[tagged(0xa1, &sequence(&[tagged(kind, name)]))])
}

fn policies(count: usize) -> Vec<u8> {
    sequence(&vec![sequence(&[oid(&[0x2a, 3])]); count])
}

impl Chain {
    fn new(kind: Kind, purpose: Purpose) -> Self {
        let mut root = Draft::self_signed("root", Key::Root);
        root.set_critical(BASIC_CONSTRAINTS, ca(None));
        let mut leaf = Draft::self_signed("leaf", Key::Leaf);
        if kind == Version1 {
            leaf.version = 1;
        } else {
            leaf.set(ALT_NAMES, names(&[]));
            leaf.set(PURPOSES, purposes(purpose));
        }
        if matches!(kind, FlaggedAsCa | PinnedCa) {
            leaf.set_critical(BASIC_CONSTRAINTS, ca(None));
        }
        let is_pinned = matches!(kind, Pinned | PinnedCa);
        let mut chain = Self { purpose, root, middle: Vec::new(), leaf, is_pinned };
        if kind == UnderIntermediate {
            chain.add_intermediate();
        } else if !is_pinned {
            chain.leaf.issue_by(&chain.root);
        }
        chain
    }

    fn add_intermediate(&mut self) -> &mut Draft {
        let mut middle = Draft::self_signed("middle", Key::Middle);
        middle.set_critical(BASIC_CONSTRAINTS, ca(None));
        middle.issue_by(&self.root);
        self.leaf.issue_by(&middle);
        self.middle.push_mut(middle)
    }

    fn other_purpose(&self) -> Vec<u8> {
        purposes(if self.purpose == Purpose::Server { Purpose::Client } else { Purpose::Server })
    }

    fn is_accepted(&self) -> bool {
        let leaf = self.leaf.sign();
        let bundle = std::iter::once(self.root.sign()).chain(self.is_pinned.then(|| leaf.clone()));
        let middle: Vec<_> = self.middle.iter().map(Draft::sign).collect();
        accepts(bundle.collect(), self.purpose, &leaf, &middle)
    }
}

/// As a member's certificate is judged, or a caller's.
fn accepts(
    bundle: Vec<CertificateDer<'static>>,
    purpose: Purpose,
    leaf: &CertificateDer<'_>,
    middle: &[CertificateDer<'_>],
) -> bool {
    let roots = Roots::new(bundle);
    match purpose {
        Purpose::Client => roots.verify(purpose, leaf, middle, NOW).is_ok(),
        Purpose::Server => ServerCheck::Verify(vec![roots.into()])
            .verify_server_cert(leaf, middle, &HOST.try_into().unwrap(), &[], NOW)
            .is_ok(),
    }
}

type Change = (&'static str, fn(&mut Chain));

/// Makes each change alone to a sound chain of each kind.
fn check(purposes: &[Purpose], kinds: &[Kind], is_right: bool, changes: &[Change]) {
    let mut misjudged = Vec::new();
    for (what, change) in changes {
        for (&kind, &purpose) in kinds.iter().flat_map(|kind| purposes.iter().map(move |p| (kind, p))) {
            let mut chain = Chain::new(kind, purpose);
            change(&mut chain);
            // X.509 v1 has no place for a host's name.
            let can_serve = kind != Version1 || purpose == Purpose::Client;
            if chain.is_accepted() != (is_right && can_serve) {
                misjudged.push(format!("{what}: {kind:?}, {purpose:?}"));
            }
        }
    }
    assert!(misjudged.is_empty(), "{misjudged:#?}");
}

fn accepted(kinds: &[Kind], changes: &[Change]) {
    check(&[Purpose::Server, Purpose::Client], kinds, true, changes);
}

fn refused(kinds: &[Kind], changes: &[Change]) {
    check(&[Purpose::Server, Purpose::Client], kinds, false, changes);
}

#[test]
fn a_leaf_must_be_in_date_and_for_the_purpose() {
    accepted(ALL, &[("as it is", |_| {}), ("for any purpose", |c| c.leaf.remove(PURPOSES))]);
    refused(ALL, &[("expired", |c| c.leaf.years = [20, 30]), ("not yet valid", |c| c.leaf.years = [31, 40])]);
    refused(WITH_EXTENSIONS, &[("another purpose", |c| c.leaf.set(PURPOSES, c.other_purpose()))]);
}

#[test]
fn a_member_must_be_named_among_the_alternative_names() {
    let wildcard: Change =
        ("a wildcard", |c| c.leaf.set(ALT_NAMES, sequence(&[tagged(DNS, b"*.example.com")])));
    check(&[Purpose::Server], WITH_EXTENSIONS, true, &[wildcard]);
    let wrong: &[Change] = &[
        ("another name", |c| c.leaf.set(ALT_NAMES, sequence(&[tagged(DNS, b"www.example.com")]))),
        ("a wildcard too high", |c| c.leaf.set(ALT_NAMES, sequence(&[tagged(DNS, b"*.com")]))),
        ("only a common name", |c| {
            c.leaf.remove(ALT_NAMES);
            c.leaf.subject = common_name(UTF8, HOST.as_bytes());
        }),
    ];
    check(&[Purpose::Server], ALL, false, wrong);
}

#[test]
fn a_leaf_must_be_in_the_bundle_or_signed_by_its_issuer() {
    refused(&[Pinned, PinnedCa], &[("not in the bundle", |c| c.is_pinned = false)]);
    refused(
        &[Pinned, PinnedCa],
        &[("a namesake in the bundle", |c| {
            (c.root, c.is_pinned) = (c.leaf.clone(), false);
            (c.leaf.key, c.leaf.signer) = (Key::Stranger, Key::Stranger);
        })],
    );
    refused(
        ISSUED,
        &[
            ("a forged signature", |c| c.leaf.signer = Key::Stranger),
            ("signed by itself", |c| c.leaf.signer = Key::Leaf),
            ("another issuer's name", |c| c.leaf.issuer = common_name(UTF8, b"other")),
            ("a namesake of the root", |c| (c.root.key, c.root.signer) = (Key::Stranger, Key::Stranger)),
        ],
    );
    refused(
        ISSUED_BY_ROOT,
        &[("the root's own name and key", |c| {
            (c.leaf.subject, c.leaf.key) = (c.root.subject.clone(), Key::Root);
            c.leaf.remove(ALT_NAMES);
        })],
    );
}

#[test]
fn a_root_must_be_a_ca_in_date_and_for_the_purpose() {
    accepted(
        ISSUED,
        &[
            ("X.509 v1", |c| (c.root.version, c.root.extensions) = (1, Vec::new())),
            ("the same purpose", |c| c.root.set(PURPOSES, purposes(c.purpose))),
            ("signs certificates", |c| c.root.set_critical(KEY_USAGE, tagged(3, &[2, 0x04]))),
            ("an unknown extension", |c| c.root.set(UNKNOWN, sequence(&[]))),
            ("critical policies", |c| c.root.set_critical(POLICIES, policies(1))),
        ],
    );
    refused(
        ISSUED,
        &[
            ("expired", |c| c.root.years = [20, 30]),
            ("not yet valid", |c| c.root.years = [31, 40]),
            ("another purpose", |c| c.root.set(PURPOSES, c.other_purpose())),
            ("flagged as no CA", |c| c.root.set(BASIC_CONSTRAINTS, sequence(&[]))),
            ("not flagged", |c| c.root.remove(BASIC_CONSTRAINTS)),
            ("signs no certificates", |c| c.root.set_critical(KEY_USAGE, tagged(3, &[7, 0x80]))),
            ("an unknown critical extension", |c| c.root.set_critical(UNKNOWN, sequence(&[]))),
            ("a negative serial number", |c| c.root.serial = 0x80),
        ],
    );
}

#[test]
fn a_root_limits_the_length_of_the_chain() {
    let no_intermediate: Change = ("none allowed", |c| c.root.set(BASIC_CONSTRAINTS, ca(Some(0))));
    accepted(ISSUED_BY_ROOT, &[no_intermediate]);
    refused(&[UnderIntermediate], &[no_intermediate]);
    accepted(
        ISSUED,
        &[("one allowed, and the root sent along", |c| {
            c.root.set(BASIC_CONSTRAINTS, ca(Some(1)));
            c.middle.push(c.root.clone());
        })],
    );
}

#[test]
fn a_root_limits_names() {
    accepted(
        &[Plain, UnderIntermediate],
        &[("within", |c| c.root.set_critical(NAME_CONSTRAINTS, permitted(DNS, b"example.com")))],
    );
    refused(
        &[Plain, UnderIntermediate, FlaggedAsCa],
        &[
            ("outside", |c| c.root.set_critical(NAME_CONSTRAINTS, permitted(DNS, b"example.org"))),
            ("excluded", |c| c.root.set(NAME_CONSTRAINTS, excluded(DNS, HOST.as_bytes()))),
            ("an address outside", |c| {
                c.root.set(NAME_CONSTRAINTS, permitted(IP, &[192, 0, 2, 0, 255, 255, 255, 0]));
                c.leaf.set(ALT_NAMES, names(&[tagged(IP, &[198, 51, 100, 1])]));
            }),
        ],
    );
    refused(
        ISSUED,
        &[
            ("an unknown kind", |c| c.root.set_critical(NAME_CONSTRAINTS, excluded(REGISTERED_ID, &[0x2a]))),
            ("empty", |c| c.root.set(NAME_CONSTRAINTS, sequence(&[]))),
            ("a short range", |c| c.root.set(NAME_CONSTRAINTS, excluded(IP, &[192, 0, 2, 0]))),
        ],
    );
}

#[test]
fn only_a_ca_may_stand_between_leaf_and_root() {
    let wrong: &[Change] = &[
        ("a leaf as issuer", |c| c.add_intermediate().set(BASIC_CONSTRAINTS, sequence(&[]))),
        ("not flagged", |c| c.add_intermediate().remove(BASIC_CONSTRAINTS)),
        ("an X.509 v1 leaf as issuer", |c| {
            let middle = c.add_intermediate();
            (middle.version, middle.extensions) = (1, Vec::new());
        }),
        ("expired", |c| c.add_intermediate().years = [20, 30]),
        ("not yet valid", |c| c.add_intermediate().years = [31, 40]),
        ("a forged signature", |c| c.add_intermediate().signer = Key::Stranger),
        ("signs no certificates", |c| c.add_intermediate().set(KEY_USAGE, tagged(3, &[7, 0x80]))),
        ("an unknown critical extension", |c| c.add_intermediate().set_critical(UNKNOWN, sequence(&[]))),
        ("a negative serial number", |c| c.add_intermediate().serial = 0x80),
        ("another purpose", |c| {
            let other = c.other_purpose();
            c.add_intermediate().set(PURPOSES, other);
        }),
        ("demands a policy", |c| {
            c.add_intermediate().set(POLICY_CONSTRAINTS, sequence(&[tagged(0x80, &[0])]));
        }),
        ("maps any policy", |c| {
            let mapping = sequence(&[oid(&[0x55, 29, 32, 0]), oid(&[0x2a, 3])]);
            let middle = c.add_intermediate();
            middle.set(POLICIES, policies(1));
            middle.set(POLICY_MAPPINGS, sequence(&[mapping]));
        }),
    ];
    refused(ISSUED_BY_ROOT, wrong);
}

#[test]
fn a_leaf_must_be_well_formed() {
    accepted(
        ALL,
        &[
            ("a serial number of zero", |c| c.leaf.serial = 0),
            ("a printable name", |c| c.leaf.subject = common_name(PRINTABLE, b"system:a-b *")),
            ("a name in Latin-1", |c| c.leaf.subject = common_name(0x14, b"Ren\xe9")),
            ("unsorted groups in one set", |c| {
                let group = |name| sequence(&[oid(&[0x55, 4, 10]), tagged(UTF8, name)]);
                c.leaf.subject = sequence(&[tagged(0x31, &[group(b"b"), group(b"a")].concat())]);
            }),
            ("a name in UCS-2", |c| c.leaf.subject = common_name(0x1e, b"\0a")),
        ],
    );
    refused(
        ALL,
        &[
            ("a negative serial number", |c| c.leaf.serial = 0x80),
            ("an unknown version", |c| c.leaf.version = 4),
            ("two signature algorithms", |c| c.leaf.algorithm = ecdsa_with(3)),
            ("bytes after its end", |c| c.leaf.trailer = vec![0]),
            ("an unprintable name", |c| c.leaf.subject = common_name(PRINTABLE, b"a_b")),
            ("a name that is not UTF-8", |c| c.leaf.subject = common_name(UTF8, b"\xff")),
            ("half a character of UCS-2", |c| c.leaf.subject = common_name(0x1e, b"a")),
            ("a name that breaks off", |c| {
                c.leaf.subject = sequence(&[c.leaf.subject[2..].to_vec(), oid(&[0x2a])]);
            }),
            ("a padded OID", |c| {
                let attribute = sequence(&[oid(&[0x55, 4, 0x80, 3]), tagged(UTF8, b"a")]);
                c.leaf.subject = sequence(&[tagged(0x31, &attribute)]);
            }),
            ("a name that is no string", |c| c.leaf.subject = common_name(4, b"a")),
            ("a malformed one sent along", |c| c.middle.push(Draft { version: 4, ..c.root.clone() })),
        ],
    );
}

#[test]
fn a_leafs_extensions_must_be_well_formed_and_understood() {
    accepted(
        WITH_EXTENSIONS,
        &[
            ("an unknown one", |c| c.leaf.set(UNKNOWN, sequence(&[]))),
            ("a key id", |c| c.leaf.set(SUBJECT_KEY_ID, tagged(4, b"id"))),
            ("a policy", |c| c.leaf.set(POLICIES, policies(1))),
            ("critical names", |c| c.leaf.set_critical(ALT_NAMES, names(&[]))),
            ("an address", |c| c.leaf.set(ALT_NAMES, names(&[tagged(IP, &[192, 0, 2, 1])]))),
            ("an email address", |c| c.leaf.set(ALT_NAMES, names(&[tagged(EMAIL, b"a@example.com")]))),
            ("a URL", |c| c.leaf.set(ALT_NAMES, names(&[tagged(URI, b"spiffe://example.com/a%20b")]))),
            ("a URN", |c| c.leaf.set(ALT_NAMES, names(&[tagged(URI, b"urn:example:a")]))),
        ],
    );
    refused(
        WITH_EXTENSIONS,
        &[
            ("an unknown critical one", |c| c.leaf.set_critical(UNKNOWN, sequence(&[]))),
            ("one twice", |c| c.leaf.extensions.extend(vec![(UNKNOWN, false, sequence(&[])); 2])),
            ("a critical key id", |c| c.leaf.set_critical(SUBJECT_KEY_ID, tagged(4, b"id"))),
            ("a malformed key id", |c| c.leaf.set(SUBJECT_KEY_ID, sequence(&[]))),
            ("a flag that is no boolean", |c| c.leaf.set(BASIC_CONSTRAINTS, sequence(&[tagged(1, &[1])]))),
            ("a malformed key usage", |c| c.leaf.set(KEY_USAGE, sequence(&[]))),
            ("malformed purposes", |c| c.leaf.set(PURPOSES, tagged(4, b""))),
            ("malformed names", |c| c.leaf.set(ALT_NAMES, tagged(4, b""))),
            ("a policy twice", |c| c.leaf.set(POLICIES, policies(2))),
            ("a short address", |c| c.leaf.set(ALT_NAMES, names(&[tagged(IP, &[192, 0, 2])]))),
            ("a name beyond ASCII", |c| c.leaf.set(ALT_NAMES, names(&[tagged(DNS, "é.com".as_bytes())]))),
            ("a URL with a bad host", |c| c.leaf.set(ALT_NAMES, names(&[tagged(URI, b"spiffe://a..b/c")]))),
            ("a URL with a bad port", |c| c.leaf.set(ALT_NAMES, names(&[tagged(URI, b"spiffe://a:b/c")]))),
            ("a URL with a bad escape", |c| c.leaf.set(ALT_NAMES, names(&[tagged(URI, b"spiffe://a/%zz")]))),
            ("critical names of an unknown kind", |c| {
                c.leaf.set_critical(ALT_NAMES, sequence(&[tagged(REGISTERED_ID, &[0x2a])]));
            }),
        ],
    );
    refused(
        &[Plain, UnderIntermediate, FlaggedAsCa],
        &[("demands a policy", |c| c.leaf.set(POLICY_CONSTRAINTS, sequence(&[tagged(0x80, &[0])])))],
    );
}

#[test]
fn what_openssl_makes_is_judged_by_its_algorithm_and_key() {
    let found = certificates(include_bytes!("openssl.pem")).unwrap();
    let (roots, leaves) = found.split_at(3);
    let verdicts = leaves.iter().map(|leaf| {
        let name = parse(leaf).unwrap().subject().to_string();
        format!("{name} {}", accepts(roots.to_vec(), Purpose::Client, leaf, &[]))
    });
    assert_eq!(
        verdicts.collect::<Vec<_>>(),
        [
            "CN=rsa-sha256 true",
            "CN=rsa-sha1 false",
            "CN=rsa-pss true",
            "CN=ecdsa-sha512 true",
            "CN=ecdsa-sha1 false",
            "CN=compressed-key false",
            "CN=ed25519-key true",
            "CN=p384-key true",
            "CN=p521-key true",
            "CN=secp256k1-key false",
        ]
    );
}
