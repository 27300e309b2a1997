//! Where a page is within a pod. Whatever a spec or a redirect says, it stays below that pod's proxy path.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::model::query::{encode_path, is_safe_segment};

/// What may not stand in a URL's query. An escape that is already there stays one.
const NOT_IN_QUERY: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    /// The last is empty if the path ends in a slash.
    segments: Vec<String>,
    query: Option<String>,
}

impl Location {
    /// From `/PATH[?QUERY]`.
    pub fn parse(text: &str) -> Option<Self> {
        let (path, query) = split_query(text);
        Self::new(path.strip_prefix('/')?.split('/').collect(), query)
    }

    fn new(segments: Vec<&str>, query: Option<&str>) -> Option<Self> {
        let (last, inner) = segments.split_last()?;
        let is_safe =
            inner.iter().all(|one| is_safe_segment(one)) && (last.is_empty() || is_safe_segment(last));
        is_safe.then(|| Self {
            segments: segments.into_iter().map(str::to_owned).collect(),
            query: query.map(|query| utf8_percent_encode(query, NOT_IN_QUERY).collect()),
        })
    }

    /// Below `proxy`, the pod's proxy path.
    pub(super) fn url(&self, proxy: &str) -> String {
        let path = encode_path(&self.segments.iter().map(String::as_str).collect::<Vec<_>>());
        self.query.as_ref().map_or_else(|| format!("{proxy}{path}"), |query| format!("{proxy}{path}?{query}"))
    }

    /// Where a `Location` header leads, if that is in the same pod. The API server puts `proxy` before each absolute
    /// path of the pod's own, and leaves relative ones and other hosts' as they are.
    pub(super) fn redirected(&self, header: &str, proxy: &str) -> Option<Self> {
        let (path, query) = split_query(header.split('#').next()?);
        let path = percent_decode_str(path).decode_utf8().ok()?;
        let mut segments: Vec<_> = self.segments.iter().map(String::as_str).collect();
        if let Some((_, below)) = path.split_once(&format!("{proxy}/")) {
            segments = below.split('/').collect();
        } else if path.starts_with('/') || path.contains(':') {
            return None;
        } else if !path.is_empty() {
            segments.pop();
            for step in path.split('/') {
                match step {
                    "." => {}
                    ".." => _ = segments.pop()?,
                    name => segments.push(name),
                }
            }
        }
        Self::new(segments, query)
    }
}

pub(super) fn split_query(text: &str) -> (&str, Option<&str>) {
    text.split_once('?').map_or((text, None), |(path, query)| (path, Some(query)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROXY: &str = "/api/v1/namespaces/shop/pods/a:80/proxy";

    #[test]
    fn a_query_string_reaches_the_pod_as_text() {
        for (path, wanted) in [
            ("/", "/"),
            ("/sys/metrics?format=prometheus", "/sys/metrics?format=prometheus"),
            ("/m?a=/../..&b=%2F", "/m?a=/../..&b=%2F"),
            ("/federate?match[]={a=\"b c\"}#\r\n", "/federate?match[]=%7Ba=%22b%20c%22%7D%23%0D%0A"),
        ] {
            assert_eq!(Location::parse(path).unwrap().url(PROXY), format!("{PROXY}{wanted}"));
        }
        for bad in ["", "?a", "m", "/../m?a", "/..?a", "/%2e%2e/m", "//m"] {
            assert_eq!(Location::parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn a_redirect_is_followed_only_within_the_pod() {
        let from = Location::parse("/app/metrics?a=1").unwrap();
        for (header, wanted) in [
            ("PROXY/metrics/", Some("/metrics/")),
            ("https://gateway/k8s/clusters/c-1PROXY/m?b=2#top", Some("/m?b=2")),
            ("metrics/", Some("/app/metrics/")),
            ("../m", Some("/m")),
            ("?b=2", Some("/app/metrics?b=2")),
            ("../../m", None),
            ("PROXY/../../b:80/proxy/m", None),
            ("PROXY/%2e%2e/log", None),
            ("PROXY/%252e%252e/log", None),
            ("/api/v1/namespaces/shop/secrets", None),
            ("/api/v1/namespaces/shop/pods/b:80/proxy/m", None),
            ("https://login.example.com/", None),
        ] {
            let found = from.redirected(&header.replace("PROXY", PROXY), PROXY).map(|to| to.url(""));
            assert_eq!(found.as_deref(), wanted, "{header}");
        }
    }
}
