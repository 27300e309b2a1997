//! One section of a kubeconfig. A field that is missing, null or empty counts as not set.

use anyhow::{Context, bail};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;

use crate::base::text::printable;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

#[derive(Clone, Copy)]
pub struct Node<'a>(&'a Value);

impl<'a> Node<'a> {
    pub(super) const EMPTY: Self = Self(&Value::Null);

    pub fn new(value: &'a Value) -> Self {
        Self(value)
    }

    pub fn is_set(self) -> bool {
        !self.0.is_null()
    }

    pub fn value(self) -> &'a Value {
        self.0
    }

    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        self.0.as_object().into_iter().flatten().map(|(key, _)| key.as_str())
    }

    pub fn section(self, key: &str) -> anyhow::Result<Self> {
        as_section(&self.0[key], key)
    }

    pub fn sections(self, key: &str) -> anyhow::Result<Vec<Self>> {
        self.list(key)?.iter().map(|entry| as_section(entry, &format!("each entry of {key}"))).collect()
    }

    pub fn text(self, key: &str) -> anyhow::Result<Option<String>> {
        as_text(&self.0[key], key).map(|text| Some(text).filter(|text| !text.is_empty()))
    }

    pub fn texts(self, key: &str) -> anyhow::Result<Vec<String>> {
        self.list(key)?.iter().map(|entry| as_text(entry, &format!("each entry of {key}"))).collect()
    }

    pub fn flag(self, key: &str) -> anyhow::Result<bool> {
        match self.text(key)?.map(|text| text.to_ascii_lowercase()).as_deref() {
            Some("true" | "yes" | "y" | "on") => Ok(true),
            Some("false" | "no" | "n" | "off") | None => Ok(false),
            Some(_) => bail!("{key} must be true or false"),
        }
    }

    /// Base64, which may be wrapped over lines.
    pub fn bytes(self, key: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let decode = |text: String| BASE64.decode(text.split_ascii_whitespace().collect::<String>()).ok();
        self.text(key)?.map(|text| decode(text).with_context(|| format!("{key} is not base64"))).transpose()
    }

    /// The entry of `extensions` with this name, whatever its shape.
    pub fn extension(self, name: &str) -> anyhow::Result<Self> {
        let found = self.list("extensions")?.iter().find(|entry| entry["name"] == name);
        Ok(found.map_or(Self::EMPTY, |entry| Self(&entry["extension"])))
    }

    fn list(self, key: &str) -> anyhow::Result<&'a [Value]> {
        match &self.0[key] {
            Value::Array(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            _ => bail!("{} must be a list", printable(key)),
        }
    }
}

fn as_section<'a>(value: &'a Value, what: &str) -> anyhow::Result<Node<'a>> {
    match value {
        Value::Object(_) | Value::Null => Ok(Node(value)),
        _ => bail!("{} must be a map", printable(what)),
    }
}

fn as_text(value: &Value, what: &str) -> anyhow::Result<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Null => Ok(String::new()),
        Value::Bool(flag) => Ok(flag.to_string()),
        // A fraction has lost its spelling by now: 1.10 would come back as 1.1.
        Value::Number(number) if !number.is_f64() => Ok(number.to_string()),
        _ => bail!("{} must be a string; put it in quotes", printable(what)),
    }
}
