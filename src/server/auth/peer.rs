//! The client certificate of a connection, and what each CA makes of it.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, UnixTime};
use x509_parser::x509::AttributeTypeAndValue;

use super::{Trust, User};
use crate::cluster::pki::{self, Purpose, Roots};

/// The subject attribute in which Kubernetes keeps a user's UID.
const UID_ATTRIBUTE: &str = "1.3.6.1.4.1.57683.2";
/// A verdict is reached again this often, for a certificate that was not valid yet and a CA that has expired.
const VERDICT_SECONDS: u64 = 30;

/// The handshake has shown that the peer holds the key of this chain, and nothing more.
pub struct Peer {
    chain: Vec<CertificateDer<'static>>,
    verdict: Mutex<Option<Arc<Verdict>>>,
}

pub(super) struct Verdict {
    pub trust: Arc<Trust>,
    good_until: u64,
    pub is_front_proxy: bool,
    /// Whom the client CA vouches for.
    pub client: Option<Arc<User>>,
}

impl Peer {
    pub fn new(chain: Vec<CertificateDer<'static>>) -> Self {
        Self { chain, verdict: Mutex::default() }
    }

    /// `None` without a certificate. A connection outlasts neither its certificate nor the CA that vouched for it.
    pub(super) fn verdict(&self, trust: Arc<Trust>) -> Option<Arc<Verdict>> {
        let (leaf, intermediates) = self.chain.split_first()?;
        let (now, mut cached) = (UnixTime::now(), self.verdict.lock());
        if cached
            .as_ref()
            .is_some_and(|old| Arc::ptr_eq(&old.trust, &trust) && now.as_secs() <= old.good_until)
        {
            return cached.clone();
        }
        let subject = subject(leaf);
        let vouches = |roots: &Roots| roots.verify(Purpose::Client, leaf, intermediates, now).is_ok();
        let is_front_proxy = trust.front_proxy.as_ref().is_some_and(|proxy| {
            (proxy.allowed_names.is_empty() || proxy.allowed_names.contains(&subject.name))
                && vouches(&proxy.roots)
        });
        let is_client = !subject.name.is_empty() && trust.clients.as_deref().is_some_and(vouches);
        let expiry = pki::earliest_expiry(&self.chain).unwrap_or_default().max(0).cast_unsigned();
        *cached = Some(Arc::new(Verdict {
            trust,
            good_until: expiry.min(now.as_secs() + VERDICT_SECONDS),
            is_front_proxy,
            client: is_client.then(|| Arc::new(subject.authenticated())),
        }));
        cached.clone()
    }
}

fn subject(certificate: &CertificateDer<'_>) -> User {
    let Some(certificate) = pki::parse(certificate) else { return User::default() };
    let subject = certificate.subject();
    let text = |attribute: &AttributeTypeAndValue<'_>| attribute.as_str().ok().map(str::to_owned);
    User {
        // Of several common names, Go takes the last.
        name: subject.iter_common_name().last().and_then(text).unwrap_or_default(),
        uid: subject
            .iter_attributes()
            .find(|found| found.attr_type().to_id_string() == UID_ATTRIBUTE)
            .and_then(text),
        groups: subject.iter_organization().filter_map(text).collect(),
        ..User::default()
    }
}
