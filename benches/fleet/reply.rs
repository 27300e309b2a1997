//! Reads a reply to check it. An HPA asks for protobuf first, which the peer gives, and accepts JSON, which ours does.

use prost::Message;
use serde::Deserialize;

/// Whether the body is a list whose items, each an object's name and a value, pass `check`.
pub fn has_items(body: &[u8], check: impl FnOnce(&[(&str, &str)]) -> bool) -> bool {
    if let Some(envelope) = body.strip_prefix(b"k8s\0") {
        let Ok(Envelope { list }) = Envelope::decode(envelope) else { return false };
        let items = list.items.iter().map(|item| (&*item.described_object.name, &*item.value.text));
        check(&items.collect::<Vec<_>>())
    } else {
        let Ok(JsonList { items }) = serde_json::from_slice(body) else { return false };
        check(&items.iter().map(|item| (item.described_object.name, item.value)).collect::<Vec<_>>())
    }
}

/// Of values, or of discovery's resources.
#[derive(Deserialize)]
struct JsonList<'a> {
    #[serde(borrow, alias = "resources")]
    items: Vec<JsonItem<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JsonItem<'a> {
    #[serde(borrow, default)]
    described_object: JsonObject<'a>,
    #[serde(default)]
    value: &'a str,
}

#[derive(Default, Deserialize)]
struct JsonObject<'a> {
    name: &'a str,
}

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = "2")]
    list: List,
}

#[derive(Message)]
struct List {
    #[prost(message, repeated, tag = "2")]
    items: Vec<Item>,
}

#[derive(Message)]
struct Item {
    #[prost(message, required, tag = "1")]
    described_object: Object,
    #[prost(message, required, tag = "5")]
    value: Quantity,
}

#[derive(Message)]
struct Object {
    #[prost(string, tag = "3")]
    name: String,
}

#[derive(Message)]
struct Quantity {
    #[prost(string, tag = "1")]
    text: String,
}
