//! Loop detection: the installations that a request has passed through.

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::base::digest::Digest;

pub const VIA_HEADER: HeaderName = HeaderName::from_static("fleetmetrics-via");
const MAX_HUBS: usize = 8;
const MAX_ID_LENGTH: usize = 128;

/// What all replicas of one installation have in common.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstallationId(String);

impl InstallationId {
    pub fn new(hub: &str, namespace: &str) -> Self {
        Self(format!("{hub}/{namespace}").chars().filter(|c| is_id_char(*c)).take(MAX_ID_LENGTH).collect())
    }

    /// Whether a cluster with this UID is the hub.
    pub fn is_on(&self, uid: &str) -> bool {
        self.0.split('/').next() == Some(uid)
    }

    /// A label value that stands for it, to mark what it owns in members.
    pub fn mark(&self) -> String {
        Digest::of(&self.0).short(16)
    }

    /// For a process that has no hub, and so no replicas.
    pub fn random() -> Self {
        Self(format!("{:032x}", fastrand::u128(..)))
    }
}

fn is_id_char(c: char) -> bool {
    c.is_ascii_graphic() && c != ','
}

/// The header's value on calls to members: the hubs before us, then us.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Via(Option<HeaderValue>);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ViaError {
    /// Hubs of every release know each other's refusal by these words.
    #[error("this request has already passed through this installation of fleet-metrics")]
    Loop,
    #[error("Fleetmetrics-Via must list fewer than {MAX_HUBS} ids of at most {MAX_ID_LENGTH} characters")]
    Malformed,
}

impl Via {
    /// For a call that starts here.
    pub fn origin(own: &InstallationId) -> Self {
        Self(HeaderValue::from_str(&own.0).ok())
    }

    /// For a call made on behalf of a request that came with these headers.
    pub fn onward(received: &HeaderMap, own: &InstallationId) -> Result<Self, ViaError> {
        let mut ids = Vec::new();
        for value in received.get_all(VIA_HEADER) {
            let text = value.to_str().map_err(|_| ViaError::Malformed)?;
            ids.extend(text.split(',').map(str::trim).filter(|id| !id.is_empty()));
        }
        if ids.contains(&own.0.as_str()) {
            return Err(ViaError::Loop);
        }
        if ids.len() >= MAX_HUBS
            || ids.iter().any(|id| id.len() > MAX_ID_LENGTH || !id.chars().all(is_id_char))
        {
            return Err(ViaError::Malformed);
        }
        ids.push(&own.0);
        HeaderValue::try_from(ids.join(", ")).map(|value| Self(Some(value))).map_err(|_| ViaError::Malformed)
    }

    /// The inverse of [`Self::text`].
    pub fn from_text(text: &str) -> Option<Self> {
        (!text.is_empty()).then(|| HeaderValue::from_str(text)).transpose().ok().map(Self)
    }

    pub fn text(&self) -> &str {
        self.0.as_ref().and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn header(&self) -> Option<&HeaderValue> {
        self.0.as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn onward(received: &str) -> Result<Via, ViaError> {
        let headers = HeaderMap::from_iter([(VIA_HEADER, received.parse().unwrap())]);
        Via::onward(&headers, &InstallationId::new("uid", "ns"))
    }

    #[test]
    fn our_id_is_added_once_and_the_chain_is_bounded() {
        assert_eq!(onward("a,uid/ns2").unwrap().header().unwrap(), "a, uid/ns2, uid/ns");
        assert_eq!(onward("a, uid/ns"), Err(ViaError::Loop));
        assert_eq!(onward("1,2,3,4,5,6,7,8"), Err(ViaError::Malformed));
    }
}
