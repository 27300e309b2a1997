//! Reading Kubernetes lists from members, which may send anything.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Failure;
use crate::base::quantity::Quantity;
use crate::base::text::quoted;

const MAX_ITEM_SIZE: usize = 512 * 1024;

/// A string that borrows from the reply where it can. As in Go, `null` is the empty string.
#[derive(Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] Option<Borrowed<'a>>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        self.0.as_ref().map_or("", |text| &text.0)
    }
}

/// A member's value is a string or a bare number, with `null` for zero.
pub(super) fn quantity_text(json: &str) -> &str {
    match json {
        "null" => "0",
        json => json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).map_or(json, str::trim),
    }
}

pub(super) fn quantity(raw: &RawValue) -> Result<Quantity, String> {
    quantity_of(raw.get())
}

pub(super) fn quantity_of(json: &str) -> Result<Quantity, String> {
    let text = quantity_text(json);
    match text.parse::<Quantity>() {
        Ok(value) if let Some(meant) = value.disguises() => {
            Err(format!("the value {text} is {meant} in disguise"))
        }
        Ok(value) => Ok(value),
        Err(error) => Err(format!("the value {} is {error}", quoted(text))),
    }
}

/// Reads one item whose parts are all kept. A few bytes of JSON can stand for many of memory, so its size is bounded.
pub(super) fn item<'de, T: Deserialize<'de>>(json: &'de str) -> Result<T, String> {
    if json.len() > MAX_ITEM_SIZE {
        return Err(format!("an item is larger than {MAX_ITEM_SIZE} bytes"));
    }
    serde_json::from_str(json).map_err(|error| format!("an item is malformed: {error}"))
}

pub(super) fn text(body: &[u8]) -> Result<&str, Failure> {
    simdutf8::basic::from_utf8(body).map_err(|_| Failure::invalid("it is not UTF-8"))
}

/// The message of a `Status`, if the body is one.
pub fn status_message(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Status {
        message: String,
    }
    serde_json::from_slice::<Status>(body).ok().map(|status| status.message)
}

/// Items and a count of the memory that they take.
#[derive(Debug)]
pub struct List<T> {
    pub(super) items: Vec<T>,
    pub(super) weight: usize,
}

impl<T> List<T> {
    pub(super) fn new() -> Self {
        Self { items: Vec::new(), weight: 0 }
    }

    /// Adds an item that has `on_heap` bytes elsewhere. A small reply can stand for large items, hence the bound.
    pub(super) fn push(&mut self, item: T, on_heap: usize, max_weight: usize) -> Result<(), String> {
        self.weight += size_of::<T>() + on_heap;
        check_weight(self.weight, max_weight)?;
        self.items.push(item);
        Ok(())
    }
}

pub(super) fn check_weight(weight: usize, max_weight: usize) -> Result<(), String> {
    if weight > max_weight {
        Err(format!("its items take more than {max_weight} bytes of memory"))
    } else {
        Ok(())
    }
}

/// What a list must say of itself.
pub(super) struct Expected<'a> {
    pub kind: &'static str,
    pub api_version: &'a dyn Fn(&str) -> bool,
    /// The key of the array.
    pub entries: &'static str,
}

/// Checks a list's type and hands over its entries one at a time, so that the first bad one ends the work.
pub(super) fn read_list<'de, T: Deserialize<'de>>(
    text: &'de str,
    expected: &Expected<'_>,
    each: impl FnMut(T) -> Result<(), String>,
) -> Result<(), Failure> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let visitor = ListVisitor { expected, entries: Some(Entries { each, entry: PhantomData }) };
    deserializer.deserialize_map(visitor).and_then(|()| deserializer.end()).map_err(Failure::invalid)
}

struct ListVisitor<'a, T, F> {
    expected: &'a Expected<'a>,
    entries: Option<Entries<T, F>>,
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), String>> Visitor<'de> for ListVisitor<'_, T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a {}", self.expected.kind)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let (mut kind, mut api_version) = (Text::default(), Text::default());
        while let Some(Borrowed(key)) = map.next_key()? {
            match &*key {
                "kind" => kind = map.next_value()?,
                "apiVersion" => api_version = map.next_value()?,
                key if key == self.expected.entries => {
                    let entries = self
                        .entries
                        .take()
                        .ok_or_else(|| de::Error::duplicate_field(self.expected.entries))?;
                    map.next_value_seed(entries)?;
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        if &*kind == self.expected.kind && (self.expected.api_version)(&api_version) {
            return Ok(());
        }
        let (kind, api_version) = (quoted(&kind), quoted(&api_version));
        Err(de::Error::custom(format!("expected a {}, not {kind} of {api_version}", self.expected.kind)))
    }
}

struct Entries<T, F> {
    each: F,
    entry: PhantomData<T>,
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), String>> DeserializeSeed<'de> for Entries<T, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<(), String>> Visitor<'de> for Entries<T, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array or null")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some(entry) = entries.next_element()? {
            (self.each)(entry).map_err(de::Error::custom)?;
        }
        Ok(())
    }
}
