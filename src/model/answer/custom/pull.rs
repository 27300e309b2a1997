//! Pulling values out of JSON, for a reader that knows which fields it wants. Strings are borrowed unless they have
//! escapes.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, NumberInt, Peek};

/// Why, and for bad syntax the index in the parser's `tail`. Boxed, so that a result fits in registers.
pub(super) struct Malformed(Box<(String, Option<usize>)>);

impl Malformed {
    pub fn within(self, part: &str) -> Self {
        let (why, place) = *self.0;
        Self(Box::new((format!("{part} is malformed: {why}"), place)))
    }
}

impl From<JiterError> for Malformed {
    #[cold]
    fn from(error: JiterError) -> Self {
        Self(Box::new((error.error_type.to_string(), Some(error.index))))
    }
}

impl From<String> for Malformed {
    #[cold]
    fn from(why: String) -> Self {
        Self(Box::new((why, None)))
    }
}

pub(super) type Read<T = ()> = Result<T, Malformed>;

pub(super) struct Parser<'a> {
    text: &'a str,
    /// The end of `text`, from where `json` began. Its indexes count from there.
    tail: &'a [u8],
    json: Jiter<'a>,
}

enum Key {
    /// With its place among them.
    Known(usize),
    Other,
}

impl<'a> Parser<'a> {
    /// `read` must take all of `text`.
    pub fn document(text: &'a str, read: impl FnOnce(&mut Self) -> Read) -> Result<(), String> {
        let mut parser = Self { text, tail: text.as_bytes(), json: Jiter::new(text.as_bytes()) };
        read(&mut parser).and_then(|()| Ok(parser.json.finish()?)).map_err(|Malformed(error)| match *error {
            (why, Some(index)) => format!("{why} at index {}", text.len() - parser.tail.len() + index),
            (why, None) => why,
        })
    }

    #[inline]
    fn resume_at(&mut self, tail: &'a [u8]) {
        (self.tail, self.json) = (tail, Jiter::new(tail));
    }

    #[inline]
    fn index(&self) -> usize {
        self.text.len() - self.tail.len() + self.json.current_index()
    }

    /// Gives `each` the place of every field that is `known`, and skips the others. Returns which were there.
    #[expect(clippy::inline_always, reason = "the keys are then compared as constants")]
    #[inline(always)]
    pub fn object<const N: usize>(
        &mut self,
        known: &Keys<N>,
        mut each: impl FnMut(&mut Self, usize) -> Read,
    ) -> Read<[bool; N]> {
        let (mut found, mut is_first) = ([false; N], true);
        loop {
            let unread = self.tail.get(self.json.current_index()..).unwrap_or_default();
            let key = if let Some((field, value)) = known.next_in(unread, is_first) {
                self.resume_at(value);
                Some(Key::Known(field))
            } else if !is_first && let [b'}', after @ ..] = unread {
                self.resume_at(after);
                None
            } else {
                self.any_key(&known.names, is_first)?
            };
            match key {
                Some(Key::Known(field)) if std::mem::replace(&mut found[field], true) => {
                    return Err(format!("duplicate field `{}`", known.names[field]).into());
                }
                Some(Key::Known(field)) => each(self, field)?,
                Some(Key::Other) => self.skip()?,
                None => return Ok(found),
            }
            is_first = false;
        }
    }

    /// For what [`Keys::next_in`] leaves. `None` at the object's end.
    #[inline(never)]
    fn any_key(&mut self, known: &[&str], is_first: bool) -> Read<Option<Key>> {
        let key = if is_first { self.json.next_object()? } else { self.json.next_key()? };
        Ok(key.map(|key| known.iter().position(|known| *known == key).map_or(Key::Other, Key::Known)))
    }

    /// An object whose keys do not matter.
    pub fn map(&mut self, mut each: impl FnMut(&mut Self) -> Read) -> Read {
        let mut has_more = self.json.next_object()?.is_some();
        while has_more {
            each(self)?;
            has_more = self.json.next_key()?.is_some();
        }
        Ok(())
    }

    pub fn array(&mut self, mut each: impl FnMut(&mut Self) -> Read) -> Read {
        let mut next = self.nullable(|parser| Ok(parser.json.next_array()?))?.flatten();
        while next.is_some() {
            each(self)?;
            next = self.json.array_step()?;
        }
        Ok(())
    }

    #[inline]
    pub fn nullable<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<Option<T>> {
        if self.json.peek()? == Peek::Null {
            Ok(self.json.known_null().map(|()| None)?)
        } else {
            read(self).map(Some)
        }
    }

    /// The JSON that `read` takes.
    #[inline]
    pub fn raw(&mut self, read: impl FnOnce(&mut Self) -> Read) -> Read<&'a str> {
        self.json.peek()?;
        let start = self.index();
        read(self)?;
        Ok(self.text.get(start..self.index()).unwrap_or_default())
    }

    pub fn skip(&mut self) -> Read {
        Ok(self.json.next_skip()?)
    }

    pub fn skip_string(&mut self) -> Read {
        Ok(self.json.next_str().map(drop)?)
    }

    /// As in Go, `null` is the empty one.
    #[expect(clippy::inline_always, reason = "its result otherwise goes through memory, for every field")]
    #[inline(always)]
    pub fn string(&mut self) -> Read<Cow<'a, str>> {
        if self.json.peek()? != Peek::String {
            return self.nullable(Self::skip_string).map(|_| Cow::default());
        }
        let start = self.index() + 1;
        let decoded = self.json.known_str()?;
        // The parser's own borrow ends with its next step.
        let in_place =
            self.text.get(start..start + decoded.len()).filter(|same| same.as_ptr() == decoded.as_ptr());
        Ok(in_place.map_or_else(|| Cow::Owned(decoded.into()), Cow::Borrowed))
    }

    pub fn integer(&mut self) -> Read<i64> {
        let NumberInt::Int(integer) = self.json.next_int()?;
        Ok(integer)
    }
}

/// The keys that a reader wants of one kind of object.
pub(super) struct Keys<const N: usize> {
    pub names: [&'static str; N],
    /// Each name's bytes as one integer, and the mask that selects them.
    packed: [(u128, u128); N],
}

impl<const N: usize> Keys<N> {
    /// For constants. A name has at most 16 bytes.
    pub const fn new(names: [&'static str; N]) -> Self {
        let (mut packed, mut place) = ([(0, 0); N], 0);
        while place < N {
            let (name, mut bytes) = (names[place].as_bytes(), [0; 16]);
            bytes.split_at_mut(name.len()).0.copy_from_slice(name);
            packed[place] = (u128::from_le_bytes(bytes), u128::MAX >> (128 - 8 * name.len()));
            place += 1;
        }
        Self { names, packed }
    }

    /// The place of the next key and the text after its colon, if it is one of these and written as encoders do. Most
    /// strings in a reply are such keys, and comparing them costs far less than scanning for their ends.
    #[inline]
    fn next_in<'a>(&self, unread: &'a [u8], is_first: bool) -> Option<(usize, &'a [u8])> {
        let mut key = unread.strip_prefix(if is_first { b"{" } else { b"," })?;
        while let [b' ' | b'\n', rest @ ..] = key {
            key = rest;
        }
        let name = key.strip_prefix(b"\"")?;
        let ahead = u128::from_le_bytes(*name.first_chunk()?);
        for (place, (bytes, mask)) in self.packed.iter().enumerate() {
            if ahead & mask == *bytes
                && let Some([b'"', b':', value @ ..]) = name.get(self.names[place].len()..)
            {
                return Some((place, value));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The strings that it finds, by key.
    fn read(text: &str) -> Result<[String; 3], String> {
        const KEYS: Keys<3> = Keys::new(["name", "namespace", "sixteenLettersOk"]);
        let mut found: [String; 3] = Default::default();
        let field =
            |parser: &mut Parser<'_>, place: usize| parser.string().map(|text| found[place] = text.into());
        Parser::document(text, |parser| parser.object(&KEYS, field).map(drop)).map(|()| found)
    }

    #[test]
    fn a_key_is_found_however_it_is_written_and_never_taken_for_a_longer_one() {
        let compact = r#"{"names":"x","namespace":"é","name\":":"x","sixteenLettersOkay":"x","sixteenLettersOk":"c","name":"a"}"#;
        let pretty =
            serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(compact).unwrap());
        let forms = [
            compact.to_owned(),
            pretty.unwrap(),
            compact.replace(',', "\t,\r\n").replace(r#"k":"#, r#"k" :"#),
            compact.replace("name", r"n\u0061me"),
        ];
        for text in forms {
            assert_eq!(read(&text).unwrap(), ["a", "é", "c"], "{text}");
        }
    }

    #[test]
    fn bad_syntax_is_refused_with_its_index_in_the_whole_document() {
        let start = r#"{"namespace":"a long enough value","name":"a""#;
        for (end, offset) in [
            (r#" "sixteenLettersOk":"c"}"#, 1),
            (r#",,"sixteenLettersOk":"c"}"#, 1),
            (r#"{"sixteenLettersOk":"c"}"#, 0),
            (r#","sixteenLettersOk":}"#, 20),
            (",\x0c\"sixteenLettersOk\":\"c\"}", 1),
            (",}", 1),
            ("}}", 1),
            ("", 0),
        ] {
            let why = read(&format!("{start}{end}")).unwrap_err();
            assert!(why.ends_with(&format!("at index {}", start.len() + offset)), "{end}: {why}");
        }
        let twice = format!(r#"{start},"n\u0061me":"b"}}"#);
        assert_eq!(read(&twice).unwrap_err(), "duplicate field `name`");
        assert!(read(r#","namespace":"a long enough value"}"#).is_err());
    }
}
