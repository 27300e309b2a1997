//! From a file's bytes to its first YAML or JSON document.

use std::borrow::Cow;

use anyhow::{anyhow, ensure};
use serde_json::Value;
use serde_saphyr::{DuplicateKeyPolicy, Options};

use crate::base::text::decode;

pub fn parse(bytes: &[u8]) -> anyhow::Result<Value> {
    let text = text(bytes)?;
    let document = serde_json::from_str(&text).or_else(|_| parse_yaml(&text))?;
    ensure!(
        matches!(document, Value::Object(_) | Value::Null),
        "not a kubeconfig: its top level is not a map"
    );
    Ok(document)
}

pub fn text(bytes: &[u8]) -> anyhow::Result<Cow<'_, str>> {
    let (text, is_malformed) = decode(bytes);
    ensure!(!is_malformed, "the text is neither UTF-8 nor UTF-16");
    Ok(text)
}

fn parse_yaml(text: &str) -> anyhow::Result<Value> {
    let mut options = Options::default();
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    // A name such as `no`, `007` or `1_0` must stay as it was written.
    options.strict_booleans = true;
    options.leading_zero_numbers_as_strings = true;
    options.underscored_numbers_as_strings = true;
    // Generated files share one anchor among all their clusters. The size of what aliases expand to stays bounded.
    if let Some(budget) = &mut options.budget {
        budget.enforce_alias_anchor_ratio = false;
    }
    // A snippet would put the neighbouring lines, tokens and all, in the log.
    options.with_snippet = false;
    let first = serde_saphyr::read_with_options(&mut text.as_bytes(), options).next();
    first.unwrap_or(Ok(Value::Null)).map_err(|error| anyhow!("invalid YAML: {error}"))
}
