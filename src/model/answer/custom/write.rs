//! Writing custom metrics as JSON, in either version.

use std::fmt;

use super::plain::needs_escapes;
use super::{About, Item};
use crate::base::timestamp::Timestamp;
use crate::model::answer::Sample;

/// Writes the items of one list. What an item shares with the last is not encoded again.
pub struct ItemWriter {
    is_v1beta1: bool,
    about_id: Option<u32>,
    before_name: Vec<u8>,
    after_uid: Vec<u8>,
    /// The last timestamp and window, and the JSON from them up to the value.
    times: Option<(Option<Timestamp>, Option<i64>)>,
    before_value: Vec<u8>,
}

impl ItemWriter {
    pub fn new(version: &str) -> Self {
        Self {
            is_v1beta1: version == "v1beta1",
            about_id: None,
            before_name: Vec::new(),
            after_uid: Vec::new(),
            times: None,
            before_value: Vec::new(),
        }
    }

    /// `relabel` may give another selector for the item's own, both as JSON.
    pub fn write(
        &mut self,
        json: &mut Vec<u8>,
        item: Item<'_>,
        sample: Sample,
        relabel: impl FnOnce(&str) -> serde_json::Result<Option<String>>,
    ) -> serde_json::Result<()> {
        if self.about_id.replace(item.about_id()) != Some(item.about_id()) {
            let about = item.about();
            let selector = if about.selector.is_empty() { "null" } else { about.selector };
            self.describe(About { selector: relabel(selector)?.as_deref().unwrap_or(selector), ..about })?;
        }
        let times = (sample.timestamp, sample.window_seconds);
        if self.times.replace(times) != Some(times) {
            self.date(sample)?;
        }
        json.extend_from_slice(&self.before_name);
        string(json, item.name)?;
        field(json, r#","uid":"#, item.uid(), "")?;
        json.extend_from_slice(&self.after_uid);
        json.extend_from_slice(&self.before_value);
        sample.value.write_to(&mut Appending(json)).map_err(serde::ser::Error::custom)?;
        json.extend_from_slice(br#""}"#);
        Ok(())
    }

    fn describe(&mut self, about: About<'_>) -> serde_json::Result<()> {
        let Self { before_name, after_uid, .. } = self;
        before_name.clear();
        before_name.extend_from_slice(br#"{"describedObject":{"#);
        field(before_name, r#""kind":"#, about.kind, ",")?;
        field(before_name, r#""namespace":"#, about.namespace, ",")?;
        before_name.extend_from_slice(br#""name":"#);
        after_uid.clear();
        field(after_uid, r#","apiVersion":"#, about.api_version, "")?;
        field(after_uid, r#","resourceVersion":"#, about.resource_version, "")?;
        field(after_uid, r#","fieldPath":"#, about.field_path, "")?;
        let (opening, closing) =
            if self.is_v1beta1 { (r#"},"metricName":"#, ",") } else { (r#"},"metric":{"name":"#, "},") };
        after_uid.extend_from_slice(opening.as_bytes());
        string(after_uid, about.metric)?;
        after_uid.extend_from_slice(br#","selector":"#);
        after_uid.extend_from_slice(about.selector.as_bytes());
        after_uid.extend_from_slice(closing.as_bytes());
        Ok(())
    }

    fn date(&mut self, sample: Sample) -> serde_json::Result<()> {
        let json = &mut self.before_value;
        json.clear();
        json.extend_from_slice(br#""timestamp":"#);
        serde_json::to_writer(&mut *json, &sample.timestamp)?;
        if let Some(window) = sample.window_seconds {
            json.extend_from_slice(if self.is_v1beta1 { br#","window":"# } else { br#","windowSeconds":"# });
            serde_json::to_writer(&mut *json, &window)?;
        }
        json.extend_from_slice(br#","value":""#);
        Ok(())
    }
}

struct Appending<'a>(&'a mut Vec<u8>);

impl fmt::Write for Appending<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.extend_from_slice(text.as_bytes());
        Ok(())
    }
}

/// One that is empty is left out.
#[inline]
fn field(json: &mut Vec<u8>, key: &str, text: &str, separator: &str) -> serde_json::Result<()> {
    if !text.is_empty() {
        json.extend_from_slice(key.as_bytes());
        string(json, text)?;
        json.extend_from_slice(separator.as_bytes());
    }
    Ok(())
}

#[inline]
fn string(json: &mut Vec<u8>, text: &str) -> serde_json::Result<()> {
    if needs_escapes(text.as_bytes()) {
        return serde_json::to_writer(json, text);
    }
    json.push(b'"');
    json.extend_from_slice(text.as_bytes());
    json.push(b'"');
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_character_is_escaped_wherever_it_stands() {
        for (before, after) in (0..40).flat_map(|before| (0..40).map(move |after| (before, after))) {
            for odd in ['"', '\\', '\u{1f}', 'é'] {
                let (text, mut json) =
                    (format!("{}{odd}{}", "a".repeat(before), "b".repeat(after)), Vec::new());
                super::string(&mut json, &text).unwrap();
                assert_eq!(json, serde_json::to_vec(&text).unwrap());
            }
        }
    }
}
