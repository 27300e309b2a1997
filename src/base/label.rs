//! What Kubernetes accepts as a label key, a label value and a namespace.

/// What Knative marks a revision's pods with.
pub const REVISION_LABEL: &str = "serving.knative.dev/revision";
/// Its value says which installation owns a VPA, or has set an autoscaler's minimum.
pub const INSTALLATION_LABEL: &str = "fleetmetrics.dev/installation";
/// How Knative averages a Metric.
pub const ALGORITHM_ANNOTATION: &str = "autoscaling.knative.dev/metric-aggregation-algorithm";
pub const MAX_VALUE_LENGTH: usize = 63;
const MAX_PREFIX_LENGTH: usize = 253;

pub fn is_key(key: &str) -> bool {
    let (prefix_is_valid, name) = match key.split_once('/') {
        Some((prefix, name)) => {
            (prefix.len() <= MAX_PREFIX_LENGTH && prefix.split('.').all(is_dns_word), name)
        }
        None => (true, key),
    };
    prefix_is_valid && !name.is_empty() && is_value(name)
}

pub fn is_value(value: &str) -> bool {
    value.len() <= MAX_VALUE_LENGTH && value.chars().all(is_value_char) && trim_edges(value) == value
}

pub fn is_value_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// Drops what a value may not begin or end with.
pub fn trim_edges(text: &str) -> &str {
    text.trim_matches(|c: char| !c.is_ascii_alphanumeric())
}

pub fn is_namespace(name: &str) -> bool {
    name.len() <= MAX_VALUE_LENGTH && is_dns_word(name)
}

fn is_dns_word(word: &str) -> bool {
    !word.is_empty()
        && word.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && trim_edges(word) == word
}
