//! JSON that its owner reads with Go's `encoding/json`: a field's name ignores case, and the last spelling wins.

use hashlink::LinkedHashMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// The fields of a Go struct, or of each in a list. A field with none of its own is taken as it is, so a map's keys
/// keep their case.
pub(super) struct Fields(pub &'static [(&'static str, Fields)]);

pub(super) const ANY: Fields = Fields(&[]);

impl Fields {
    /// With only these fields, spelt as they are here.
    pub fn read(&self, json: &[u8]) -> serde_json::Result<Value> {
        self.respell(serde_json::from_slice(json)?, true)
    }

    fn respell(&self, json: &RawValue, may_be_list: bool) -> serde_json::Result<Value> {
        let text = json.get();
        if !self.0.is_empty() && may_be_list && text.starts_with('[') {
            let entries: Vec<&RawValue> = serde_json::from_str(text)?;
            return entries.into_iter().map(|entry| self.respell(entry, false)).collect();
        }
        if self.0.is_empty() || !text.starts_with('{') {
            return serde_json::from_str(text);
        }
        let mut object = Map::new();
        for (key, value) in serde_json::from_str::<LinkedHashMap<String, &RawValue>>(text)? {
            let field = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(&key));
            if let Some((name, fields)) = field.filter(|_| value.get() != "null") {
                object.insert((*name).into(), fields.respell(value, true)?);
            }
        }
        Ok(object.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn fields_ignore_case_and_the_keys_of_maps_do_not() {
        const FIELDS: Fields = Fields(&[("roleARN", ANY), ("list", Fields(&[("env", ANY)]))]);
        let text = br#" {"rolearn": "old", "RoleArn": "new", "ROLEARN": null, "List": [{"ENV": {"Env": 1}}], "x": 1}"#;
        assert_eq!(FIELDS.read(text).unwrap(), json!({"roleARN": "new", "list": [{"env": {"Env": 1}}]}));
    }
}
