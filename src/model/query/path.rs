//! URL paths, decoded and encoded the way Go's API servers do it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::QueryError;

const MAX_SEGMENT_LENGTH: usize = 1024;
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'*').remove(b':').remove(b'@');

/// A path that is decoded before it is split, so that `%2F` separates here just as it would in a member.
#[derive(Debug)]
pub struct Segments(String);

impl Segments {
    pub fn decode(path: &str) -> Result<Self, QueryError> {
        let decoded = percent_decode_str(path).decode_utf8();
        decoded
            .map(|path| Self(path.into_owned()))
            .map_err(|_| QueryError::Invalid("the path is not UTF-8".into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_vec(&self) -> Vec<&str> {
        self.0.strip_prefix('/').unwrap_or(&self.0).split_terminator('/').collect()
    }
}

/// Whether a name stays one segment however often a proxy decodes or cleans the path.
pub fn is_safe_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= MAX_SEGMENT_LENGTH
        && !name.contains(|c: char| c == '/' || c == '%' || c.is_control())
}

pub fn encode(segments: &[&str]) -> String {
    segments
        .iter()
        .flat_map(|segment| std::iter::once("/").chain(utf8_percent_encode(segment, ESCAPED)))
        .collect()
}
