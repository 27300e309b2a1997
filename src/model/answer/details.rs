//! What an answer's warnings say, as data. It is sent only to callers that ask, since proxies refuse large headers.

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};
use serde::{Deserialize, Serialize};

/// On a request it asks for the details, and on the reply it holds them, as percent-encoded JSON.
pub const DETAILS_HEADER: HeaderName = HeaderName::from_static("fleetmetrics-details");
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    pub failed: Vec<FailedMember>,
    /// The warnings that are not about one failed member.
    pub remarks: Vec<String>,
    /// Whether the replica shares its held answers: `working`, `failing` or `off`.
    pub sharing: Option<String>,
    /// The members that have no value, and are not missed for that.
    pub without_value: Option<SomeMembers>,
}

/// As many names as a header has room for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default)]
pub struct SomeMembers {
    pub names: Vec<String>,
    /// Including those that are not named.
    pub count: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FailedMember {
    pub member: String,
    /// The name of a [`super::Cause`].
    pub cause: Option<String>,
    pub message: String,
    /// The age of what stands in for it, as in `47s`. With none, it is left out.
    pub held_age: Option<String>,
}

impl FailedMember {
    pub fn warning(&self) -> String {
        let Self { member, message, .. } = self;
        match &self.held_age {
            Some(age) => format!("member {member} is held ({age} old): {message}"),
            None => format!("member {member} is left out: {message}"),
        }
    }
}

impl Details {
    /// Empty only if there is nothing to tell.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.failed.iter().map(FailedMember::warning).chain(self.remarks.iter().cloned())
    }

    /// Adds another answer's, and keeps at most `most` of each kind. Members that are left out go first.
    pub fn absorb(&mut self, other: Self, most: usize) {
        self.failed.extend(other.failed);
        self.failed.sort_by(|a, b| (a.held_age.is_some(), a).cmp(&(b.held_age.is_some(), b)));
        self.failed.dedup();
        self.failed.truncate(most);
        self.remarks.extend(other.remarks);
        self.remarks.sort();
        self.remarks.dedup();
        self.remarks.truncate(most);
    }

    pub fn to_header(&self) -> Option<HeaderValue> {
        percent_encode(&serde_json::to_vec(self).ok()?, ESCAPED).to_string().try_into().ok()
    }

    pub fn from_headers(headers: &HeaderMap) -> Option<Self> {
        let json: Vec<u8> = percent_decode(headers.get(DETAILS_HEADER)?.as_bytes()).collect();
        serde_json::from_slice(&json).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_comes_back_from_the_header_as_it_was() {
        let message = "is held: \"é\" 100%\r\nX: y\u{7f}".to_owned();
        let failed = FailedMember { member: "west".into(), message: message.clone(), ..Default::default() };
        let details = Details { failed: vec![failed], remarks: vec![message], ..Details::default() };
        let header = details.to_header().unwrap();
        assert!(header.as_bytes().is_ascii());
        assert_eq!(Details::from_headers(&HeaderMap::from_iter([(DETAILS_HEADER, header)])), Some(details));
    }
}
