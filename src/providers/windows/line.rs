//! One sample's line in Prometheus text.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub(super) struct Line<'a> {
    /// Empty if it stands in quotes among the labels.
    name: &'a str,
    /// What is between the braces.
    labels: &'a str,
    pub value: f64,
    after_value: &'a str,
}

pub(super) struct Malformed;

impl<'a> Line<'a> {
    pub fn split(line: &'a str) -> Option<Self> {
        let (name, rest) = line.split_at(line.find(|c: char| c == '{' || c.is_whitespace())?);
        let (labels, rest) = match rest.trim_start().strip_prefix('{') {
            Some(inside) => split_unquoted(inside, b'}')?,
            None => ("", rest),
        };
        let rest = rest.trim_start();
        let (value, after_value) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        Some(Self { name, labels, value: value.parse().ok()?, after_value })
    }

    /// If it is a series of `metric`, a hash that is the same for every spelling of that series. Other metrics' labels
    /// are not looked into.
    pub fn id_in(&self, metric: &str) -> Result<Option<u64>, Malformed> {
        if !self.name.is_empty() && self.name != metric {
            return Ok(None);
        }
        let (mut name, mut labels) = (self.name, Vec::new());
        let mut rest = self.labels.trim();
        while !rest.is_empty() {
            let (entry, after) = split_unquoted(rest, b',').unwrap_or((rest, ""));
            match split_unquoted(entry, b'=') {
                Some((key, value)) => {
                    labels.push((unquoted(key).unwrap_or(key.trim()), unquoted(value).ok_or(Malformed)?));
                }
                None if name.is_empty() => name = unquoted(entry).ok_or(Malformed)?,
                None => return Err(Malformed),
            }
            rest = after.trim_start();
        }
        if name.is_empty() || !self.ends_well() {
            return Err(Malformed);
        }
        // To Prometheus, a label with no value is no label.
        labels.retain(|(_, value)| !value.is_empty());
        labels.sort_unstable();
        Ok((name == metric).then(|| BuildHasherDefault::<DefaultHasher>::new().hash_one(labels)))
    }

    /// Only a timestamp and an exemplar may follow the value. Anything else could be a sample that is being missed.
    fn ends_well(&self) -> bool {
        let timestamp = self.after_value.split('#').next().unwrap_or_default().trim();
        timestamp.is_empty() || timestamp.parse::<f64>().is_ok()
    }
}

/// At the first `separator` that is outside quotes.
fn split_unquoted(text: &str, separator: u8) -> Option<(&str, &str)> {
    let (mut bytes, mut is_quoted) = (text.bytes().enumerate(), false);
    loop {
        match bytes.next()? {
            (_, b'\\') if is_quoted => _ = bytes.next(),
            (_, b'"') => is_quoted = !is_quoted,
            (index, byte) if byte == separator && !is_quoted => {
                return Some((&text[..index], &text[index + 1..]));
            }
            _ => {}
        }
    }
}

/// Escapes stay, as each character has only one.
fn unquoted(text: &str) -> Option<&str> {
    text.trim().strip_prefix('"')?.strip_suffix('"')
}
