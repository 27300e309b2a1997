//! A quick way through a long list.
//!
//! An adapter's items mostly differ only inside three strings: name, timestamp and value. So once one item has been
//! parsed, the next is read by comparing the bytes around those strings. An item that differs elsewhere is parsed in
//! full and becomes the pattern. At anything else this gives up, and the plain parser has the last word.

#[cfg(test)]
mod tests;

use std::ops::Range;

use serde::de::IgnoredAny;

use super::{EXPECTED, List, Reader, WireItem, timestamp};
use crate::model::answer::{Sample, json};

/// Below this, there are too few items to gain by.
const SHORTEST_BODY: usize = 1024;
/// What stands before and after the items is copied, to be parsed on its own.
const LONGEST_ENVELOPE: usize = 4096;
const OPENING: &str = r#""items":["#;

#[derive(Clone, Copy)]
enum Field {
    Name,
    Timestamp,
    Value,
}

struct Pattern<'a> {
    /// Each string that may vary, with the text that leads up to it.
    holes: Vec<(&'a str, Field)>,
    tail: &'a str,
    /// The last that were seen. Most items repeat the timestamp.
    sample: Sample,
    timestamp: &'a str,
}

pub(super) fn read(text: &str, mut reader: Reader<'_>) -> Option<List> {
    let key =
        text.get(SHORTEST_BODY..).and_then(|_| text.find(OPENING)).filter(|key| *key < LONGEST_ENVELOPE)?;
    let (head, mut rest) = text.split_at(key + OPENING.len());
    // Only the list's own `items` is closed by exactly these two.
    if !text[..key].ends_with([',', '{'])
        || serde_json::from_str::<IgnoredAny>(&format!("{head}]}}")).is_err()
    {
        return None;
    }
    let mut pattern: Option<Pattern<'_>> = None;
    loop {
        if let Some((name, sample, after)) = pattern.as_mut().and_then(|pattern| pattern.read(rest)) {
            reader.add_alike(name, sample).ok()?;
            rest = after;
        } else {
            let mut items = serde_json::Deserializer::from_str(rest).into_iter::<WireItem<'_>>();
            let wire = items.next()?.ok()?;
            let (item, after) = rest.split_at_checked(items.byte_offset())?;
            (pattern, rest) = (Pattern::of(item, &wire, reader.add(&wire).ok()?), after);
        }
        match rest.strip_prefix(',') {
            Some(next) => rest = next,
            None if rest.len() > LONGEST_ENVELOPE => return None,
            None => {
                return json::read_list(&format!("{head}{rest}"), &EXPECTED, |_: IgnoredAny| {
                    Err(String::new())
                })
                .ok()
                .map(|()| reader.list);
            }
        }
    }
}

/// Where `part` lies in `whole`, if it was borrowed from there.
fn place_of(part: &str, whole: &str) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (!part.is_empty() && start + part.len() <= whole.len()).then(|| start..start + part.len())
}

impl<'a> Pattern<'a> {
    fn of(item: &'a str, wire: &WireItem<'_>, sample: Sample) -> Option<Self> {
        let value = wire.value.get().strip_prefix('"')?.strip_suffix('"')?;
        let mut places = vec![
            (place_of(&wire.described_object.name, item)?, Field::Name),
            (place_of(value, item)?, Field::Value),
        ];
        let time = wire.timestamp.as_deref().and_then(|text| place_of(text, item));
        places.extend(time.clone().map(|place| (place, Field::Timestamp)));
        places.sort_by_key(|(place, _)| place.start);
        let mut end = 0;
        let holes = places.into_iter().map(|(place, field)| {
            Some((item.get(std::mem::replace(&mut end, place.end)..place.start)?, field))
        });
        let holes = holes.collect::<Option<_>>()?;
        Some(Self { holes, tail: item.get(end..)?, sample, timestamp: item.get(time.unwrap_or_default())? })
    }

    /// The name and sample of the item that `text` begins with, and what follows it.
    fn read(&mut self, mut text: &'a str) -> Option<(&'a str, Sample, &'a str)> {
        let mut name = "";
        for (lead, field) in &self.holes {
            text = text.strip_prefix(lead)?;
            if matches!(field, Field::Timestamp)
                && text.strip_prefix(self.timestamp).is_some_and(|after| after.starts_with('"'))
            {
                text = &text[self.timestamp.len()..];
                continue;
            }
            // What comes next begins with a quote, so a string with an escape or a control character does not match.
            let string;
            (string, text) =
                text.split_at(text.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?);
            match field {
                Field::Name => name = string,
                Field::Value => self.sample.value = json::parse_quantity(string).ok()?,
                Field::Timestamp => {
                    (self.sample.timestamp, self.timestamp) = (Some(timestamp(string).ok()?), string);
                }
            }
        }
        Some((name, self.sample, text.strip_prefix(self.tail)?))
    }
}
